"""Graphs and pools."""

import copy
import ctypes
import gc
import threading

import machine
import pytest
import torch
from machine import MIB, empty, filled, holds
from torch import nn


def small_model():
    return nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64)).cuda()


def pool_bytes(pool_id):
    segments = torch.cuda.memory_snapshot()
    return sum(each["total_size"] for each in segments if each["segment_pool_id"] == pool_id)


def test_a_replay_leaves_later_tensors_alone():
    source = filled(3 * MIB, 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = source.clone().clone()  # The first clone is freed inside the capture.
    torch.cuda.empty_cache()
    later = [filled(3 * MIB, 9) for _ in range(4)]
    source.copy_(filled(3 * MIB, 2))
    graph.replay()
    assert holds(result, 2) and all(holds(each, 9) for each in later)


def test_a_graphs_memory_counts_and_comes_back():
    source = filled(30 * MIB, 1)
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = source.clone()
    assert torch.cuda.memory_allocated() >= allocated + 30 * MIB
    assert pool_bytes(graph.pool()) >= 30 * MIB
    graph.replay()
    del graph
    torch.cuda.empty_cache()
    assert holds(result, 1)  # A tensor may outlive its pool's last reference.
    del result
    torch.cuda.empty_cache()
    assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == (allocated, reserved)


def test_graphs_share_a_pool_whose_handle_serves_again_later():
    source = filled(30 * MIB, 1)
    handle = torch.cuda.graph_pool_handle()
    for _ in range(2):
        graphs = [torch.cuda.CUDAGraph() for _ in range(3)]
        for each in graphs:
            with torch.cuda.graph(each, pool=handle):
                source.clone()
        assert 30 * MIB <= pool_bytes(handle) < 60 * MIB
        del each, graphs
        torch.cuda.empty_cache()
        assert pool_bytes(handle) == 0


def test_a_capture_allocates_records_and_frees_on_a_stream_that_joins_it():
    source, ordinary = filled(MIB, 1), filled(MIB, 4)
    side = torch.cuda.Stream(priority=-1)  # No allocator has seen it.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        first = source.clone()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            second = first.clone()
        first.record_stream(side)
        ordinary.record_stream(side)
        del first, ordinary
        third = source.clone()
        torch.cuda.current_stream().wait_stream(side)
    source.copy_(filled(MIB, 2))
    graph.replay()
    assert holds(second, 2) and holds(third, 2)


def test_frees_just_before_a_capture_do_not_spoil_it():
    source = filled(1024, 1)
    origin, side = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    for _ in range(50):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(side):
            doomed = empty(1024)
        with torch.cuda.stream(origin):
            empty(1024).record_stream(side)
            graph.capture_begin()
            del doomed
            side.wait_stream(origin)
            result = source.clone()
            origin.wait_stream(side)
            graph.capture_end()
            graph.replay()
            assert holds(result, 1)


def test_another_library_may_capture_a_stream_that_has_just_freed_a_tensor():
    side, relaxed, graph = torch.cuda.Stream(), 2, ctypes.c_void_p()
    for _ in range(200):
        with torch.cuda.stream(side):
            empty(1024)
        assert not machine.runtime.cudaStreamBeginCapture(machine.handle(side), relaxed)
        assert not machine.runtime.cudaStreamEndCapture(machine.handle(side), ctypes.byref(graph))
        assert not machine.runtime.cudaGraphDestroy(graph)


def test_another_thread_serves_during_a_capture():
    source = filled(MIB, 1)
    served = []

    def serve():
        with torch.cuda.stream(torch.cuda.Stream()):
            served.extend(holds(filled(size * MIB, size).clone(), size) for size in range(1, 9))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = source.clone()
        other = threading.Thread(target=serve)
        other.start()
        other.join()
    graph.replay()
    assert holds(result, 1) and served == [True] * 8


def test_make_graphed_callables_trains(compare):
    model = small_model()
    eager = copy.deepcopy(model)
    graphed = torch.cuda.make_graphed_callables(model, (torch.randn(8, 64).cuda(),))
    figures = set()
    for _ in range(3):
        batch = torch.randn(8, 64).cuda()
        for each in graphed, eager:
            each.zero_grad()
            each(batch).square().sum().backward()
        figures.add(torch.cuda.memory_allocated())
        compare(model[0].weight.grad)
        if not machine.SIMULATED:
            torch.testing.assert_close(model[0].weight.grad, eager[0].weight.grad)
    assert len(figures) == 1


def test_reduce_overhead_records_branches_and_restores_checkpoints(compare):
    from torch._inductor import cudagraph_trees

    def compiled(function):
        return torch.compile(function, mode="reduce-overhead", dynamic=False)

    model = small_model()
    first, left, right = compiled(model), compiled(lambda x: x + 1), compiled(lambda x: x * 2)
    with torch.no_grad():
        for turn in [left] * 3 + [right] * 3 + [left, right]:
            torch.compiler.cudagraph_mark_step_begin()
            batch = torch.randn(8, 64).cuda()
            middle = first(batch)
            result = turn(middle)
            compare(middle, result)
            if not machine.SIMULATED:
                expected = model(batch) + 1 if turn is left else model(batch) * 2
                torch.testing.assert_close(result, expected)
    assert cudagraph_trees.get_manager(0).debug_checkpointing_counter > 0

    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        model.zero_grad()
        first(torch.randn(8, 64).cuda()).sum().backward()
        compare(model[0].weight.grad)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
    del middle, result
    torch._dynamo.reset()


def test_a_mempool_takes_this_threads_tensors_and_gives_its_memory_back():
    before = torch.cuda.memory_reserved()
    pool = torch.cuda.MemPool()
    strangers = []
    with torch.cuda.use_mem_pool(pool):
        inside = filled(30 * MIB, 1)
        assert pool.use_count() == 2
        other = threading.Thread(target=lambda: strangers.append(empty(40 * MIB)))
        other.start()
        other.join()
    assert pool.use_count() == 1
    assert [each["allocated_size"] for each in pool.snapshot()] == [30 * MIB]
    assert holds(inside, 1)

    strangers.clear()
    torch.cuda.empty_cache()
    del inside, pool
    gc.collect()
    assert torch.cuda.memory_reserved() == before


def test_record_stream_keeps_a_pools_tensor():
    pool, side = torch.cuda.MemPool(), torch.cuda.Stream()
    with torch.cuda.use_mem_pool(pool):
        tensor = empty(1024)
        address = tensor.data_ptr()
        with machine.held(side):
            tensor.record_stream(side)
            del tensor
            assert empty(1024).data_ptr() != address


def test_pools_count_towards_the_limit(room):
    room(100 * MIB)
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        inside = empty(60 * MIB)
        with pytest.raises(torch.OutOfMemoryError):
            empty(60 * MIB)
    with pytest.raises(torch.OutOfMemoryError):
        empty(60 * MIB)
    del inside


def test_a_pool_that_offers_to_serves_a_shortage(room):
    pool = torch.cuda.MemPool(use_on_oom=True)
    with torch.cuda.use_mem_pool(pool):
        empty(60 * MIB)
    room(10 * MIB)
    assert empty(40 * MIB).numel() == 40 * MIB


def test_a_dead_graphs_memory_serves_a_shortage(room):
    source = filled(60 * MIB, 1)
    room(100 * MIB)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        source.clone()
    del graph
    assert empty(80 * MIB).numel() == 80 * MIB
