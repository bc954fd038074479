"""Shortages, the memory fraction, the cache and budgets."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from machine import MIB, empty, external_stream, filled, held, holds


def test_a_shortage_raises_pytorchs_error_and_leaves_the_gpu_usable():
    shortages = torch.cuda.memory_stats().get("num_ooms", 0)
    with pytest.raises(torch.OutOfMemoryError, match="^CUDA out of memory. Tried to allocate"):
        empty(2 * torch.cuda.mem_get_info()[1])
    assert torch.cuda.memory_stats()["num_ooms"] == shortages + 1
    assert holds(filled(MIB, 1), 1)


def test_observers_hear_of_a_shortage_and_may_take_a_snapshot(room):
    heard = []

    def observe(device, size, _limit, _free):
        heard.append((device, size, len(torch.cuda.memory._snapshot())))

    torch.cuda.init()
    torch._C._cuda_attach_out_of_memory_observer(observe)
    room(10 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        empty(20 * MIB)
    assert [each[:2] for each in heard] == [(0, 20 * MIB)]


def test_the_memory_fraction_is_a_limit_that_can_change():
    total = torch.cuda.mem_get_info()[1]
    size = total // 100
    try:
        torch.cuda.set_per_process_memory_fraction(0.025)
        assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(0.025)
        kept = [empty(size), empty(size)]
        with pytest.raises(torch.OutOfMemoryError):
            empty(size)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    kept.append(empty(size))


def test_one_streams_cache_serves_anothers_shortage(room):
    room(100 * MIB)
    for value in range(6):
        with torch.cuda.stream(torch.cuda.Stream()):
            assert holds(filled(80 * MIB, value), value)


def test_empty_cache_gives_back_what_is_idle_and_nothing_else():
    kept = filled(MIB, 1)
    before = torch.cuda.memory_reserved()
    tensors = [empty(size * MIB) for size in (3, 30, 300)]
    tensors[0].record_stream(torch.cuda.Stream())
    del tensors
    assert torch.cuda.memory_reserved() >= before + 333 * MIB
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == before and holds(kept, 1)


def test_empty_cache_waits_for_a_stream_that_nobody_recorded():
    tensor, seen = filled(30 * MIB, 1), empty(30 * MIB)
    with external_stream() as reader:
        with torch.cuda.stream(reader):
            for _ in range(200):
                seen.copy_(tensor)
        del tensor
        torch.cuda.empty_cache()
        assert reader.query()
    assert holds(seen, 1)


@pytest.fixture
def budget(request):
    """troupe.torch.budget, with names that no other case has."""
    import troupe.torch

    return lambda name, limit: troupe.torch.budget(f"{name} of {request.node.name}", limit)


@pytest.mark.troupe_only
class TestBudgets:
    def test_one_tenants_shortage_leaves_the_others_serving(self, budget):
        full = threading.Event()
        served = threading.Event()

        def greedy():
            with budget("greedy", "16MiB"):
                kept = empty(12 * MIB)
                try:
                    with pytest.raises(torch.OutOfMemoryError, match='budget "greedy'):
                        empty(8 * MIB)
                finally:
                    full.set()
                served.wait()
                del kept
                empty(16 * MIB)

        def modest():
            full.wait()
            try:
                with budget("modest", 64 * MIB):
                    return holds(filled(40 * MIB, 2), 2) and holds(filled(60 * MIB, 3), 3)
            finally:
                served.set()

        with ThreadPoolExecutor(2) as threads:
            first, second = threads.submit(greedy), threads.submit(modest)
            assert first.result() is None and second.result()

    def test_a_tensor_stays_charged_until_it_is_freed_anywhere(self, budget):
        with budget("search", "8MiB") as tenant:
            tensors = [empty(3 * MIB)]
        unbudgeted = empty(20 * MIB)
        assert budget("search", "8 mib").stats() == (8 * MIB, 3 * MIB, 3 * MIB)
        with ThreadPoolExecutor(1) as other:
            other.submit(tensors.clear).result()
        assert tenant.stats() == (8 * MIB, 0, 3 * MIB)
        del unbudgeted

    def test_a_tenant_runs_ahead_of_its_stream(self, budget):
        side = torch.cuda.Stream()
        with budget("busy", "8MiB") as tenant, torch.cuda.stream(side):
            empty(6 * MIB)
            with held(side):
                for _ in range(20):
                    empty(6 * MIB)
        assert tenant.stats().peak_used_bytes == 6 * MIB

    def test_the_innermost_is_charged(self, budget):
        with budget("outer", "8MiB") as outer:
            with budget("inner", "8MiB") as inner:
                first = empty(MIB)
            second = empty(2 * MIB)
        assert (inner.stats().used_bytes, outer.stats().used_bytes) == (first.nbytes, second.nbytes)

    def test_gradients_are_charged(self, budget):
        weights = torch.ones(MIB, device="cuda", requires_grad=True)
        with budget("training", "64MiB") as tenant:
            (weights * weights).sum().backward()
        assert tenant.stats().used_bytes == weights.grad.nbytes
        assert torch._C._is_multithreading_enabled()

    def test_pools_and_external_streams_are_charged(self, budget):
        pool = torch.cuda.MemPool()
        with budget("pooled", "32MiB"), external_stream() as other:
            for place in torch.cuda.use_mem_pool(pool), torch.cuda.stream(other):
                with place, pytest.raises(torch.OutOfMemoryError, match='budget "pooled'):
                    empty(40 * MIB)

    def test_an_external_streams_cache_is_nobodys(self, budget):
        with external_stream() as other, torch.cuda.stream(other):
            with budget("large", "256MiB") as large:
                empty(200 * MIB)
            with budget("small", "2MiB"):
                empty(2 * MIB)
                with pytest.raises(torch.OutOfMemoryError):
                    empty(200 * MIB)
        assert large.stats().used_bytes == 0

    def test_a_memory_fraction_does_not_shrink_a_budget(self, budget, room):
        room(100 * MIB)
        assert budget("roomy", "1GiB").stats().limit_bytes == 1024 * MIB

    def test_a_share_is_of_the_limit(self, budget):
        total = torch.cuda.mem_get_info()[1]
        assert budget("quarter", "25%").stats().limit_bytes == pytest.approx(total / 4, abs=256)

    @pytest.mark.parametrize(
        ("name", "limit", "error", "words"),
        [
            ("a", "lots", ValueError, "is not a size"),
            ("a", -1, ValueError, "is not a size"),
            ("a", "200%", ValueError, "100%"),
            ("a", 0.5, TypeError, "2GiB"),
            ("a" * 300, "1GiB", ValueError, "256 bytes"),
            ("a\0b", "1GiB", ValueError, "NUL"),
        ],
    )
    def test_bad_arguments_are_refused(self, name, limit, error, words):
        import troupe.torch

        with pytest.raises(error, match=words):
            troupe.torch.budget(name, limit)

    def test_a_name_keeps_its_limit(self, budget):
        budget("fixed", "1GiB")
        with pytest.raises(ValueError, match="1GiB already"):
            budget("fixed", "2GiB")


@pytest.mark.troupe_only
@pytest.mark.parametrize("pooled", [False, True])
def test_one_tenant_never_sees_anothers_bytes(budget, pooled):
    pool = torch.cuda.MemPool()
    addresses = set()
    for name in "first reader", "second reader", "first reader":
        where = torch.cuda.use_mem_pool(pool) if pooled else contextlib.nullcontext()
        with budget(name, "64MiB"), where:
            tensor = empty(4 * MIB)
        assert not (tensor.cpu() == 0x5E).any()
        tensor.copy_(torch.full((4 * MIB,), 0x5E, dtype=torch.uint8))
        addresses.add(tensor.data_ptr())
        del tensor
    assert len(addresses) == 1
