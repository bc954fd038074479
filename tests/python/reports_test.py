"""Figures, snapshots, history and the profiler."""

import pickle

import pytest
import torch
from machine import MIB, empty, held
from torch.cuda import _memory_viz


def test_memory_stats_count_tensors_by_size():
    torch.cuda.init()
    torch.cuda.reset_accumulated_memory_stats()
    before = torch.cuda.memory_stats()
    small, large = empty(1000), empty(30 * MIB)
    empty(2048)
    now = torch.cuda.memory_stats()
    grown = {name: now[name] - before[name] for name in now if name in before}
    assert grown["allocation.all.current"] == 2
    assert (grown["allocation.all.allocated"], grown["allocation.all.freed"]) == (3, 1)
    assert grown["allocated_bytes.small_pool.current"] == 1024
    assert grown["allocated_bytes.large_pool.current"] == large.nbytes
    assert grown["requested_bytes.all.current"] == small.nbytes + large.nbytes
    assert grown["reserved_bytes.large_pool.current"] == 30 * MIB
    assert now["reserved_bytes.all.current"] == sum(
        now[f"reserved_bytes.{size}_pool.current"] for size in ("small", "large")
    )
    assert grown["segment.all.current"] >= 1 and grown["num_device_alloc"] >= 1


def test_a_tensor_that_waits_for_a_stream_is_active_and_not_allocated():
    side = torch.cuda.Stream()
    tensor = empty(30 * MIB)
    with held(side):
        tensor.record_stream(side)
        del tensor
        now = torch.cuda.memory_stats()
    assert now["active_bytes.all.current"] - now["allocated_bytes.all.current"] == 30 * MIB


@pytest.mark.parametrize("interface", [torch.cuda, torch.accelerator], ids=lambda it: it.__name__)
def test_peaks_rise_and_are_reset(interface):
    kept = empty(MIB)
    interface.reset_peak_memory_stats()
    allocated, reserved = interface.memory_allocated(), interface.memory_reserved()
    assert allocated >= kept.nbytes
    empty(100 * MIB)
    interface.empty_cache()
    assert interface.max_memory_allocated() == allocated + 100 * MIB
    assert interface.max_memory_reserved() == reserved + 100 * MIB
    interface.reset_peak_memory_stats()
    assert interface.max_memory_allocated() == allocated
    assert interface.max_memory_reserved() == reserved


def test_a_peak_adds_a_pools_tensors_to_the_others():
    pool = torch.cuda.MemPool()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with torch.cuda.use_mem_pool(pool):
        inside = empty(30 * MIB)
    empty(40 * MIB)
    del inside
    empty(50 * MIB)
    assert torch.cuda.max_memory_allocated() == before + 70 * MIB


def test_memory_summary_shows_the_tensors():
    tensor = empty(300 * MIB)
    allocated = torch.cuda.memory_allocated()
    assert allocated >= tensor.nbytes
    row = next(each for each in torch.cuda.memory_summary().splitlines() if "Allocated m" in each)
    assert f"{allocated // 1024} KiB" in row


def test_a_snapshot_adds_up_to_the_figures():
    pool, side = torch.cuda.MemPool(), torch.cuda.Stream()
    tensors = [empty(100), empty(30 * MIB)]
    with torch.cuda.use_mem_pool(pool):
        tensors.append(empty(40 * MIB))
    with torch.cuda.stream(side):
        tensors.append(empty(50 * MIB))

    segments = torch.cuda.memory_snapshot()
    assert sum(each["total_size"] for each in segments) == torch.cuda.memory_reserved()
    assert sum(each["allocated_size"] for each in segments) == torch.cuda.memory_allocated()
    live = {
        block["address"]: (block["requested_size"], each["stream"], each["segment_pool_id"])
        for each in segments
        for block in each["blocks"]
        if block["state"] == "active_allocated"
    }
    assert [live[each.data_ptr()] for each in tensors] == [
        (100, 0, (0, 0)),
        (30 * MIB, 0, (0, 0)),
        (40 * MIB, 0, pool.id),
        (50 * MIB, side.cuda_stream, (0, 0)),
    ]


def make_named_tensor(size):
    return empty(size)


def functions_in(entry):
    return [frame["name"] for frame in entry["frames"]]


def test_history_has_python_stacks_and_opens_in_the_viewer(tmp_path, room):
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=1000)
    pool = torch.cuda.MemPool()
    kept = make_named_tensor(30 * MIB)
    with torch.cuda.use_mem_pool(pool):
        pooled = make_named_tensor(40 * MIB)
    make_named_tensor(50 * MIB)
    torch.cuda.empty_cache()
    room(MIB)
    with pytest.raises(torch.OutOfMemoryError):
        make_named_tensor(60 * MIB)

    torch.cuda.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    history = snapshot["device_traces"][0]
    told = [each for each in history if each["action"] in ("alloc", "free_requested", "oom")]
    assert [(each["action"], each["size"] // MIB) for each in told] == [
        ("alloc", 30),
        ("alloc", 40),
        ("alloc", 50),
        ("free_requested", 50),
        ("oom", 60),
    ]
    assert all("make_named_tensor" in functions_in(each) for each in told[:3])
    blocks = {block["address"]: block for each in snapshot["segments"] for block in each["blocks"]}
    for each in kept, pooled:
        assert "make_named_tensor" in functions_in(blocks[each.data_ptr()])

    signs = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
    assert sum(signs.get(each["action"], 0) * each["size"] for each in history) == 70 * MIB
    assert "total_reserved" in _memory_viz.segsum(snapshot)
    assert "<html>" in _memory_viz.trace_plot(snapshot)


def test_history_keeps_only_its_latest_entries():
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=10)
    for size in range(1, 100):
        empty(size)
    history = torch.cuda.memory._snapshot()["device_traces"][0]
    assert len(history) == 10
    assert [each["size"] for each in history if each["action"] == "alloc"][-1] == 99


def test_the_profiler_sees_allocations():
    cpu = torch.profiler.ProfilerActivity.CPU
    with torch.profiler.profile(activities=[cpu], profile_memory=True) as profile:
        tensor = empty(30 * MIB)
        del tensor
    used = {each.key: each.device_memory_usage for each in profile.key_averages()}
    assert (used["aten::empty"], used["[memory]"]) == (30 * MIB, -30 * MIB)
