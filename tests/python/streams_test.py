"""Several streams, threads and GPUs."""

import contextlib
import ctypes
import queue
import random
from concurrent.futures import ThreadPoolExecutor

import machine
import pytest
import torch
from machine import MIB, empty, external_stream, filled, held, holds

two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is one GPU")


def read_late(side, record):
    """Frees a tensor that `side` has yet to read, and fills the next few. Gives the reading."""
    ones, twos, seen = filled(MIB, 1), filled(MIB, 2), empty(MIB)
    spare = [empty(MIB) for _ in range(16)]  # So that nothing below needs the driver.
    del spare
    with held(side):
        tensor = ones.clone()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            seen.copy_(tensor)
        if record:
            tensor.record_stream(side)
        del tensor
        later = [twos.clone() for _ in range(12)]
        torch.cuda.current_stream().synchronize()
    side.synchronize()
    assert all(holds(each, 2) for each in later)
    return seen


@pytest.mark.parametrize("external", [False, True])
def test_record_stream_keeps_a_tensor_for_a_late_reader(external):
    with external_stream() if external else contextlib.nullcontext(torch.cuda.Stream()) as side:
        assert holds(read_late(side, record=True), 1)


def test_leaving_out_record_stream_is_caught():
    assert holds(read_late(torch.cuda.Stream(), record=False), 2)
    if machine.SIMULATED:
        assert any("is not ordered after" in each for each in machine.take_violations())


def test_a_recorded_tensor_is_reused_once_its_reader_is_through(room):
    room(100 * MIB)
    side = torch.cuda.Stream()
    for _ in range(20):
        tensor = empty(40 * MIB)
        tensor.record_stream(side)
        del tensor
    assert torch.cuda.memory_stats()["allocation.all.freed"] >= 20


def test_a_stream_reuses_its_own_memory_without_waiting():
    side = torch.cuda.Stream()
    source = filled(8 * MIB, 1)
    with torch.cuda.stream(side):
        source.clone()
        reserved = torch.cuda.memory_reserved()
        with held(side):
            for _ in range(50):
                source.clone()
    assert torch.cuda.memory_reserved() == reserved


def test_record_stream_ignores_another_librarys_memory():
    owner = filled(MIB, 7)
    borrowed = torch.from_dlpack(torch.utils.dlpack.to_dlpack(owner))
    borrowed.record_stream(torch.cuda.Stream())
    del borrowed
    assert holds(owner, 7)


def test_a_tensor_may_outlive_the_external_stream_that_made_it():
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    for _ in range(3):
        with external_stream() as other, torch.cuda.stream(other):
            tensor = filled(4 * MIB, 8)
        assert holds(tensor, 8)
        del tensor
        torch.cuda.empty_cache()
        assert torch.cuda.memory_reserved() == before


def test_an_external_streams_memory_serves_others_only_once_its_work_has_finished(room):
    source, seen = filled(60 * MIB, 1), empty(60 * MIB)
    room(100 * MIB)
    with external_stream() as other:
        with torch.cuda.stream(other):
            tensor = source.clone()
            for _ in range(100):
                seen.copy_(tensor)
        del tensor
        assert holds(filled(80 * MIB, 2), 2) and other.query()
    assert holds(seen, 1)


def test_an_external_streams_cache_does_not_grow():
    kept, side = [], torch.cuda.Stream()
    before = torch.cuda.memory_reserved()
    with external_stream() as other, torch.cuda.stream(other):
        for _ in range(20):
            kept.append(empty(512))
            empty(20 * MIB).record_stream(side)
            torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= before + 2 * MIB


def test_threads_hand_tensors_to_each_other(seed):
    handed = queue.SimpleQueue()

    def work(number):
        choose = random.Random(seed + number)
        with torch.cuda.stream(torch.cuda.Stream()):
            own = torch.cuda.current_stream()
            for _ in range(100):
                value = choose.randrange(256)
                made = filled(int(2 ** choose.uniform(0, 21)), value).clone()
                handed.put((made, value, own.record_event()))
                del made
                theirs, value, ready = handed.get()
                own.wait_event(ready)
                theirs.record_stream(own)
                copy = theirs.clone()
                del theirs
                assert holds(copy, value)

    before = torch.cuda.memory_allocated()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert torch.cuda.memory_allocated() == before


@two_gpus
def test_copies_between_gpus_reach_old_and_new_memory():
    for size in 100, 3 * MIB, 70 * MIB:
        there = filled(size, 9, "cuda:0").to("cuda:1")
        assert holds(there, 9) and holds(there.to("cuda:0"), 9)


@two_gpus
def test_a_kernel_reaches_the_other_gpus_memory():
    filled(1, 0, "cuda:1").to("cuda:0").to("cuda:1")  # PyTorch opens peer access at a first copy.
    for own, other in (0, 1), (1, 0):
        target = filled(30 * MIB, 1, f"cuda:{other}")
        with torch.cuda.device(own):
            # The one kernel that the simulated GPU runs.
            pointer, size = ctypes.c_void_p(target.data_ptr()), ctypes.c_size_t(target.numel())
            assert not machine.runtime.cudaMemsetAsync(pointer, 2, size, None)
            torch.cuda.synchronize()
        assert holds(target, 2)


@two_gpus
def test_record_stream_takes_another_gpus_stream():
    far = torch.cuda.Stream("cuda:1")
    with held(far):
        tensor = empty(4 * MIB, "cuda:0")
        address = tensor.data_ptr()
        tensor.record_stream(far)
        del tensor
        assert address not in [each.data_ptr() for each in [empty(4 * MIB) for _ in range(8)]]
