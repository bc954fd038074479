"""Regions and sparse buffers, whose memory is not always there."""

import numpy as np
import pytest
import torch
import troupe
from host_support import MIB, until


@pytest.fixture
def region(device):
    return device.make_region("weights")


@pytest.fixture
def sparse(stream):
    made = stream.allocate_sparse("1GiB")
    made.commit((0, "4MiB")).get()
    stream.fill(troupe.write(made, size="4MiB"), 7)
    return made


def test_tasks_read_a_file_that_is_larger_than_the_limit(cpu, host, tmp_path):
    np.repeat(np.arange(12, dtype=np.uint8), 4 * MIB).tofile(tmp_path / "weights")
    model, seen = cpu.make_region("model"), []
    for index in range(12):
        layer = model.load(tmp_path / "weights", offset=index * 4 * MIB, size="4MiB")
        host.submit(lambda task, view: seen.append(np.from_dlpack(view)[-1]), troupe.read(layer))
    host.sync().get()
    assert seen == list(range(12))
    assert (model.stats().loaded_bytes, model.stats().saved_bytes) == (48 * MIB, 0)


def test_changes_survive_an_eviction(device, stream, region):
    buffer = region.allocate("2MiB")
    stream.fill(buffer, 3)
    assert region.evict().get() == 2 * MIB
    assert [(each.region, each.bytes) for each in device.evictions()] == [("weights", 2 * MIB)]
    region.restore(timeout=30).get()
    assert region.stats().resident_bytes == 2 * MIB
    assert stream.download(buffer).get() == b"\3" * 2 * MIB


def test_an_array_needs_a_hold_and_then_keeps_its_buffer(runtime, stream, region):
    buffer, other = region.allocate("2MiB"), region.allocate("2MiB")
    stream.fill(buffer, 3)
    with pytest.raises(troupe.InvalidArgument, match="hold the region"):
        torch.from_dlpack(buffer)
    with region.hold().get():
        tensor = torch.from_dlpack(buffer)
    buffer.close()
    assert region.evict().get() == other.size
    runtime.shutdown()
    assert tensor.cpu().eq(3).all()


def test_an_export_does_not_wait_for_an_eviction(stream, region, gate):
    buffer, other = region.allocate("2MiB"), region.allocate("2MiB")
    with region.hold().get():
        stream.submit(gate, troupe.read(other))
        evicted = region.evict()
        tensor = torch.from_dlpack(buffer)
    gate.open()
    assert evicted.get() == other.size
    assert tensor.cpu().eq(0).all()


@pytest.mark.parametrize("start", ["submit", "run"])
def test_an_array_from_a_task_keeps_its_buffer_resident(cpu, host, start):
    region, kept = cpu.make_region("weights"), []
    buffer = region.allocate(MIB)
    getattr(host, start)(lambda task, view: kept.append(np.from_dlpack(view)), troupe.write(buffer))
    assert region.evict().get() == 0
    kept[0][:] = 8
    kept.clear()
    assert region.evict().get() == MIB
    assert host.download(buffer).get() == b"\x08" * MIB


def test_a_task_may_overwrite_what_was_discarded(cpu, host):
    region = cpu.make_region("cache", on_eviction="discard")
    buffer = region.allocate(MIB)
    host.fill(buffer, 1)
    region.evict().get()
    with pytest.raises(troupe.ContentsLost):
        host.run(pytest.fail, troupe.read(buffer))
    host.run(lambda task, view: np.from_dlpack(view).fill(2), troupe.overwrite(buffer))
    assert host.download(buffer).get() == b"\2" * MIB


def test_a_whole_region_has_no_array(stream, region):
    def work(task, view):
        assert region.stats().resident_bytes == buffer.size
        view.__dlpack__(max_version=(1, 0))

    buffer = region.allocate("2MiB")
    with pytest.raises(troupe.InvalidArgument, match="no one address"):
        stream.run(work, troupe.read(region))
    with pytest.raises(troupe.InvalidArgument, match="no offset"):
        troupe.read(region, offset=1)
    with pytest.raises(troupe.InvalidArgument, match='"overwrite"'):
        region.hold("change")


def test_only_committed_bytes_have_an_array(sparse):
    assert sparse.committed_bytes == 4 * MIB
    assert torch.from_dlpack(sparse.view(shape=[4 * MIB])).cpu().eq(7).all()
    for uncommitted in sparse, sparse.view(shape=[2], offset=4 * MIB - 1):
        with pytest.raises(troupe.InvalidArgument, match="not all committed"):
            torch.from_dlpack(uncommitted)
    with pytest.raises(troupe.InvalidArgument, match="outside"):
        sparse.decommit(("1GiB", 1))
    with pytest.raises(TypeError, match="offset, size"):
        sparse.commit(0, 4096)


def test_a_decommit_waits_for_the_arrays_on_it(device, sparse):
    view = sparse.view(shape=[2 * MIB])
    tensor = torch.from_dlpack(view)
    sparse.decommit((0, "2MiB"), ("2MiB", "2MiB"))
    until(lambda: sparse.committed_bytes == 2 * MIB)
    with pytest.raises(troupe.InvalidArgument, match="not all committed"):
        torch.from_dlpack(view)
    device.trim().get()
    assert tensor.cpu().eq(7).all()
    del tensor
    until(lambda: sparse.committed_bytes == 0)


def test_a_commit_takes_back_a_decommit_that_waits(stream, sparse):
    tensor = torch.from_dlpack(sparse.view(shape=[16]))
    sparse.decommit((0, "4MiB"))
    sparse.commit(("2MiB", "2MiB")).get()
    del tensor
    until(lambda: sparse.committed_bytes == 2 * MIB)
    assert stream.download(troupe.read(sparse, offset="2MiB", size=1)).get() == b"\7"


def test_a_task_sees_what_is_decommitted_behind_it(host, gate):
    sparse, kept = host.allocate_sparse("1GiB"), []
    sparse.commit((0, MIB)).get()
    host.submit(gate)

    def work(task, view):
        kept.append(memoryview(view.view(shape=[MIB])))

    before = host.submit(work, troupe.use(sparse))
    sparse.decommit((0, MIB))
    after = host.submit(work, troupe.use(sparse))
    gate.open()
    before.sync().get()
    with pytest.raises(troupe.TaskFailed, match="not all committed"):
        after.sync().get()
    kept[0][-1] = 1
    assert sparse.committed_bytes == MIB
    kept.clear()
    until(lambda: sparse.committed_bytes == 0)


def test_an_array_of_a_sparse_buffer_outlasts_the_runtime(runtime, sparse):
    tensor = torch.from_dlpack(sparse.view(shape=[4 * MIB]))
    sparse.decommit((0, "4MiB"))
    sparse.close()
    runtime.shutdown()
    assert tensor.cpu().eq(7).all()
