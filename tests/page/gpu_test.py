"""Paging on CUDA. The simulated GPU computes nothing, so values are checked through copies."""

import concurrent.futures

import pytest
import torch
import troupe
from models import MIB, WIDTH, Calls, batch, same_state, stack, stats, twins
from torch import nn
from troupe.torch import page, sleep, wake

SIDE = 1024  # A square weight has 4 MiB.


def copier(layers=8, after_each=lambda: None):
    """Its forward gives the last row of each weight."""

    def body(self, x):
        rows = []
        for layer in self.layers:
            layer(x)
            rows.append(layer.weight[-1].clone())
            after_each()
        return rows

    return Calls(body, layers=nn.ModuleList(nn.Linear(SIDE, SIDE, False) for _ in range(layers)))


def copies_right(paged, plain):
    with torch.no_grad():
        rows = paged(torch.empty(2, SIDE, device="cuda"))
    pairs = zip(rows, plain.layers, strict=True)
    return all(torch.equal(row.cpu(), layer.weight[-1]) for row, layer in pairs)


@pytest.fixture
def room(gpu):
    """Limits the GPU to what cuBLAS has taken, and that many MiB more."""
    nn.functional.linear(*torch.empty(2, 8, 8, device="cuda"))
    torch.cuda.empty_cache()
    taken = gpu.stats().reserved_bytes
    return lambda more: gpu.set_limit(taken + more * MIB)


def test_models_above_the_limit_take_turns(gpu, room):
    room(24)
    gpu.reset_peaks()
    pairs = [twins(copier(), gpu) for _ in range(2)]
    for plain, paged in pairs * 2:
        assert copies_right(paged, plain) and same_state(paged, plain)
    assert gpu.stats().peak_reserved_bytes <= gpu.stats().limit_bytes
    assert all(each.device.type == "cuda" for each in paged.parameters())


def test_threads_run_on_streams_of_their_own(gpu):
    plain, paged = twins(copier(), gpu, budget=gpu.make_budget("weights", "8MiB"))

    def run(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            return copies_right(paged, plain)

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert all(threads.map(run, range(6), timeout=120))


@torch.no_grad()
def test_an_eviction_waits_for_kernels_that_are_still_queued(gpu):
    import machine

    plain, paged = twins(copier(2), gpu)
    assert copies_right(paged, plain)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        x = torch.empty(2, SIDE, device="cuda")
        paged(x)
        with machine.held(stream):
            rows = paged(x)
            evicted = troupe.torch.region_of(paged).evict()
            assert not evicted.wait(0.2)
        assert evicted.get() == 8 * MIB
        assert torch.equal(rows[1].cpu(), plain.layers[1].weight[-1])


def test_a_tensor_evicts_weights_that_must_be_saved_first(gpu, room):
    room(40)
    plain = copier()
    paged = page(copier(), gpu)
    paged.load_state_dict(plain.state_dict())
    large = torch.empty(30 * MIB, dtype=torch.uint8, device="cuda")
    assert stats(paged).resident_bytes <= 10 * MIB
    assert copies_right(paged, plain)
    del large


def test_a_forward_may_allocate_what_its_own_weights_have(gpu, room):
    sizes = [0]
    room(44)
    allocate = lambda: torch.empty(sizes[-1] * MIB, dtype=torch.uint8, device="cuda")  # noqa: E731
    plain, paged = twins(copier(after_each=allocate), gpu)
    assert copies_right(paged, plain) and copies_right(paged, plain)
    sizes.append(24)
    assert copies_right(paged, plain) and copies_right(paged, plain)
    sizes.append(1024)
    with pytest.raises(torch.OutOfMemoryError):
        copies_right(paged, plain)


def test_a_forward_may_empty_the_cache(gpu):
    plain, paged = twins(copier(2, after_each=torch.cuda.empty_cache), gpu)
    assert copies_right(paged, plain)


@torch.no_grad()
def test_a_graph_stays_valid_across_sleep_and_wake(gpu):
    plain, paged = twins(copier(3), gpu)
    x = torch.empty(2, SIDE, device="cuda")
    paged(x)
    with pytest.raises(troupe.NotSupported, match="wake"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.clone()
        paged(x)

    wake(paged)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        rows = paged(x)
    for _ in range(2):
        graph.replay()
        assert sleep(paged) == 12 * MIB
        nn.init.normal_(plain.layers[2].weight)
        paged.load_state_dict(plain.state_dict())
        sleep(paged)
        wake(paged)
        graph.replay()
        assert torch.equal(rows[2].cpu(), plain.layers[2].weight[-1])


def test_a_training_step_runs(gpu):
    _, paged = twins(stack(8).train(), gpu, budget=gpu.make_budget("weights", "4MiB"))
    optimizer = torch.optim.SGD(paged.parameters(), lr=0.1)
    paged(batch().cuda()).sum().backward()
    saved = stats(paged).saved_bytes
    optimizer.step()
    sleep(paged)
    assert paged[0][0].weight.grad.shape == (WIDTH, WIDTH)
    assert stats(paged).saved_bytes - saved >= 8 * MIB


def test_a_runtime_with_a_limit_of_its_own_is_warned_of(gpu):
    with troupe.Runtime(shared=False) as runtime, pytest.warns(match="separate limits"):
        page(stack(1), runtime.device("cuda:0"))
