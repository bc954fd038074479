"""DLPack and the buffer protocol."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import troupe
from host_support import MIB, until


def test_a_buffer_is_bytes_to_every_consumer(host):
    buffer = host.allocate(4)
    host.upload(buffer, b"abcd")
    array, tensor, plain = np.from_dlpack(buffer), torch.from_dlpack(buffer), memoryview(buffer)
    assert (array.dtype, tensor.dtype, plain.format) == (np.uint8, torch.uint8, "B")
    assert array.ctypes.data == tensor.data_ptr() == buffer.data
    plain[0] = ord("z")
    assert host.download(buffer).get() == array.tobytes() == b"zbcd"
    assert bytes(host.allocate(0)) == b""


@pytest.mark.parametrize(
    "name",
    "uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 bfloat16 "
    "float8_e4m3fn float8_e5m2 complex64 complex128 bool".split(),
)
def test_a_view_has_a_type_and_a_shape(host, name):
    buffer = host.allocate(256)
    view = buffer.view(name, (2, 3), offset=32)
    tensor = torch.from_dlpack(view)
    assert (tensor.dtype, tensor.shape, tensor.nbytes) == (getattr(torch, name), (2, 3), view.size)
    assert tensor.data_ptr() == view.data == buffer.data + 32


@pytest.mark.parametrize(
    "arguments, words",
    [
        ({"dtype": "float"}, "float32"),
        ({"dtype": "int32"}, "whole number"),
        ({"dtype": "int32", "shape": [1], "offset": 2}, "aligned"),
        ({"shape": [11]}, "outside"),
        ({"offset": 11}, "outside"),
        ({"shape": [-1]}, "is -1"),
        ({"shape": [1 << 40, 1 << 40, 0]}, "overflows"),
        ({"shape": [1] * 65}, "64 dimensions"),
    ],
)
def test_a_bad_view_is_named(host, arguments, words):
    with pytest.raises(troupe.InvalidArgument, match=words):
        host.allocate(10).view(**arguments)


def test_a_read_is_read_only(host):
    def work(task, view):
        assert view.view().readonly and memoryview(view).readonly
        assert not np.from_dlpack(view).flags.writeable
        with pytest.raises(BufferError, match="read-only"):
            view.__dlpack__()

    host.run(work, troupe.read(host.allocate(8)))


def test_what_dlpack_cannot_give_is_refused(gpu):
    buffer = gpu.allocate(8)
    assert buffer.__dlpack_device__() == (2, 0)
    for options in {"copy": True}, {"dl_device": (1, 0)}:
        with pytest.raises(BufferError, match="without a copy"):
            buffer.__dlpack__(**options)
    with pytest.raises(troupe.InvalidArgument, match="no stream -2"):
        buffer.__dlpack__(stream=-2)
    with pytest.raises(BufferError, match="cuda:0"):
        memoryview(buffer)
    assert len(memoryview(gpu.allocate_pinned(8))) == 8


def test_an_array_has_the_failure_of_the_writer(stream):
    buffer = stream.allocate(8)
    stream.submit(lambda task, view: 1 / 0, troupe.write(buffer))
    with pytest.raises((troupe.TaskFailed, troupe.DependencyFailed), match="ZeroDivisionError"):
        torch.from_dlpack(buffer)


def test_an_array_keeps_its_memory(runtime, device, stream):
    with stream.allocate(MIB) as buffer:
        stream.fill(buffer, 5)
        tensor = torch.from_dlpack(buffer)
    stream.fill(stream.allocate(MIB), 6).sync().get()
    device.trim().get()
    assert device.stats().live_bytes == MIB
    runtime.shutdown()
    assert tensor.cpu().eq(5).all()


def test_the_memory_goes_with_the_last_array(device, stream):
    buffer = stream.allocate(MIB)
    tensor, unused = torch.from_dlpack(buffer), buffer.__dlpack__()
    del buffer, unused
    assert device.stats().live_bytes == MIB
    del tensor
    until(lambda: device.stats().live_bytes == 0)


def test_an_array_outlasts_its_task(cpu, host):
    kept = []
    with host.allocate(MIB) as buffer:
        host.fill(buffer, 5)
        host.submit(lambda task, view: kept.append(memoryview(view)), troupe.read(buffer))
    host.sync().get()
    cpu.trim().get()
    assert kept[0] == b"\5" * MIB


@pytest.mark.parametrize("consumer", [torch.cuda.default_stream, torch.cuda.Stream])
def test_the_consumers_stream_waits_for_a_python_task(gpu, gate, consumer):
    stream, own = gpu.make_stream(), consumer()
    adopted = gpu.adopt_stream(own.cuda_stream)
    buffer = stream.allocate(MIB)
    stream.submit(gate)
    stream.fill(buffer, 9)

    def read():
        with torch.cuda.stream(own):
            return torch.from_dlpack(buffer).cpu()

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(read)
        until(lambda: adopted.stats().unfinished_commands)
        gate.open()
        assert result.result().eq(9).all()


def test_threads_may_export_one_buffer_at_once(gpu, gate):
    adopted, buffer = gpu.adopt_stream(0), gpu.allocate(8)
    gpu.make_stream().submit(gate, troupe.write(buffer))
    with ThreadPoolExecutor(8) as pool:
        tensors = [pool.submit(torch.from_dlpack, buffer) for _ in range(8)]
        until(lambda: adopted.stats().unfinished_commands == 8)
        gate.open()
        assert {each.result().data_ptr() for each in tensors} == {buffer.data}


def test_later_commands_wait_for_the_consumers_work(gpu):
    stream = gpu.make_stream()
    buffer, source = stream.allocate(MIB), torch.full([MIB], 3, dtype=torch.uint8).pin_memory()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_dlpack(buffer)
        tensor.copy_(source, non_blocking=True)
    assert stream.download(buffer).get() == b"\3" * MIB


def test_a_record_waits_for_a_python_task(gpu, gate):
    stream, adopted = gpu.make_stream(), gpu.adopt_stream(0)
    buffer = stream.allocate(8)
    stream.submit(gate, troupe.write(buffer))
    recorder = threading.Thread(target=adopted.record, args=[troupe.read(buffer)])
    recorder.start()
    until(lambda: adopted.stats().unfinished_commands)
    assert recorder.is_alive()
    gate.open()
    recorder.join()


@pytest.mark.parametrize("start", ["submit", "run"])
def test_a_gpu_task_launches_on_its_own_stream(gpu, start):
    def work(task, source, target):
        with pytest.raises(troupe.InvalidArgument, match="task's stream"):
            torch.from_dlpack(source)
        with torch.cuda.stream(torch.cuda.ExternalStream(task.native_stream)):
            torch.from_dlpack(target).copy_(torch.from_dlpack(source))

    stream, other = gpu.make_stream(), gpu.make_stream()
    x, y = other.allocate(MIB), other.allocate(MIB)
    other.fill(x, 4)
    getattr(stream, start)(work, troupe.read(x), troupe.overwrite(y))
    other.fill(x, 5)
    assert other.download(y).get() == b"\4" * MIB


def test_another_librarys_array_becomes_a_buffer(device, stream):
    tensor = torch.arange(8, dtype=torch.uint8).to(str(device.place))
    buffer = troupe.from_dlpack(tensor[2:], stream)
    assert (buffer.data, buffer.size) == (tensor.data_ptr() + 2, 6)
    del tensor
    assert device.make_stream().download(buffer).get() == bytes(range(2, 8))


def test_an_imported_array_is_kept_for_its_commands(host, gate):
    array = np.zeros(8, np.uint8)
    watched = weakref.ref(array)
    host.submit(gate)
    host.fill(troupe.from_dlpack(array, host), 1)
    del array
    assert watched() is not None
    gate.open()
    until(lambda: watched() is None)


def test_a_read_only_array_stays_so(host):
    buffer = troupe.from_dlpack(np.frombuffer(b"abcd", np.uint8), host)
    assert host.download(buffer).get() == b"abcd" and memoryview(buffer).readonly
    for access in troupe.write, troupe.overwrite, troupe.use:
        with pytest.raises(troupe.InvalidArgument, match="read-only"):
            access(buffer)


def test_what_cannot_be_imported_is_named(gpu, host):
    with pytest.raises(troupe.InvalidArgument, match="contiguous"):
        troupe.from_dlpack(np.zeros(8)[::2], host)
    with pytest.raises(troupe.InvalidArgument, match="cuda:0"):
        troupe.from_dlpack(np.zeros(8), gpu.make_stream())
    with pytest.raises(TypeError, match="not list"):
        troupe.from_dlpack([], host)
