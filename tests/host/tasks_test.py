"""Python functions as tasks."""

import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import troupe
from host_support import MIB, PATIENCE, until


@pytest.fixture(params=["submit", "run"])
def start(request):
    """Gives a stream a task in one of the two ways, and waits for it."""

    def start_and_wait(stream, *arguments, **options):
        try:
            getattr(stream, request.param)(*arguments, **options).sync().get()
        except troupe.TaskFailed as failure:
            raise failure.__cause__ from None

    return start_and_wait


def test_accesses_order_tasks_across_streams(cpu, host, gate):
    def square(task, source, target):
        np.square(np.from_dlpack(source.view("int32")), out=np.from_dlpack(target.view("int32")))

    other = cpu.make_stream()
    x, y = host.allocate(12), host.allocate(12)
    host.submit(gate)
    host.upload(x, np.int32([1, 2, 3]))
    done = other.submit(square, troupe.read(x), troupe.overwrite(y))
    x.close()
    assert not done.finished()
    gate.open()
    assert np.from_dlpack(y.view("int32")).tolist() == [1, 4, 9]
    until(lambda: cpu.stats().live_bytes == 256)


def test_run_is_on_the_callers_thread_and_submit_is_not(stream):
    threads = []
    stream.submit(lambda task: threads.append(threading.get_ident()))
    stream.run(lambda task: threads.append(threading.get_ident()))
    assert [each == threading.get_ident() for each in threads] == [False, True]


def test_a_task_knows_its_stream_and_budget(device, stream, start):
    tenant = device.make_budget("tenant", "2MiB")

    def work(task):
        assert (task.device, task.place) == (device, device.place)
        assert task.native_stream == stream.native
        assert task.temporary(MIB) and task.workspace(256) and not task.stop_requested()
        with pytest.raises(troupe.OverBudget):
            stream.allocate("3MiB")

    start(stream, work, budget=tenant)
    assert tenant.stats().peak_used_bytes >= MIB


def test_a_failure_reaches_the_mark_and_the_readers(stream):
    def divide(task, view):
        return 1 / 0

    buffer = stream.allocate(16)
    done = stream.submit(divide, troupe.overwrite(buffer), name="divide")
    with pytest.raises(troupe.TaskFailed, match="divide.*ZeroDivisionError") as failed:
        done.sync().get()
    assert "return 1 / 0" in failed.value.__cause__.__notes__[0]
    with pytest.raises(troupe.DependencyFailed) as skipped:
        stream.run(pytest.fail, troupe.read(buffer))
    assert skipped.value.__cause__ is failed.value.__cause__
    stream.fill(buffer, 1)
    assert stream.download(buffer).get() == b"\1" * 16


def test_run_raises_what_its_function_raises(stream):
    buffer = stream.allocate(16)
    with pytest.raises(troupe.OutOfMemory):
        stream.run(lambda task, view: task.temporary("1GiB"), troupe.write(buffer))
    with pytest.raises(troupe.DependencyFailed) as skipped:
        stream.download(buffer).get()
    assert skipped.value.root is troupe.OutOfMemory
    buffer.close()
    stream.sync().get()


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, UnicodeError])
def test_any_exception_is_only_a_failure(host, kind):
    def work(task):
        raise kind("\udc80")

    with pytest.raises(troupe.TaskFailed, match=kind.__name__):
        host.submit(work).sync().get()


def test_an_exception_that_cannot_be_printed_is_a_failure(host):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    def work(task):
        raise Unprintable

    with pytest.raises(troupe.TaskFailed, match="cannot be described"):
        host.submit(work).sync().get()


def test_a_failure_does_not_keep_the_buffer_that_it_wrote(cpu, host):
    def fail_on(buffer):
        def work(task, view):
            array = np.from_dlpack(view)
            raise RuntimeError(array.size + buffer.size)

        return host.submit(work, troupe.write(buffer))

    with pytest.raises(troupe.TaskFailed):
        fail_on(host.allocate(MIB)).sync().get()
    until(lambda: cpu.stats().live_bytes == 0)


def test_a_skipped_task_lets_go_of_what_it_had(device, stream, gate):
    def work(task, view):
        pytest.fail("it ran")

    stop, watched = troupe.StopSource(), weakref.ref(work)
    stream.submit(gate)
    stopped = stream.submit(work, troupe.read(stream.allocate(MIB)), stop=stop)
    late = stream.submit(work, troupe.read(stream.allocate(MIB)), deadline=time.monotonic())
    del work
    stop.request_stop()
    gate.open()
    with pytest.raises(troupe.Cancelled):
        stopped.sync().get()
    with pytest.raises(troupe.TimedOut):
        late.sync().get()
    with pytest.raises(troupe.Cancelled):
        stream.run(pytest.fail, stop=stop)
    until(lambda: watched() is None and device.stats().live_bytes == 0)
    stream.run(lambda task: None, deadline=time.monotonic() + PATIENCE)


def test_a_task_and_its_views_end_with_the_call(device, stream, start):
    kept = []
    with stream.allocate(MIB) as buffer:
        start(stream, lambda task, view: kept.extend([task, view.view()]), troupe.write(buffer))
    task, view = kept
    for misuse in task.stop_requested, lambda: task.temporary(1), view.view, view.__dlpack__:
        with pytest.raises(troupe.InvalidArgument, match="has returned"):
            misuse()
    assert device.stats().live_bytes == 0


def test_a_task_belongs_to_its_thread(stream, start):
    def work(task):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(task.temporary, 1).result()

    with pytest.raises(troupe.InvalidArgument, match="thread"):
        start(stream, work)


def test_a_task_may_submit_but_not_wait(stream, start):
    ran = []

    def work(task):
        later = stream.submit(ran.append)
        for wait in later.sync().get, lambda: stream.run(print):
            with pytest.raises(troupe.WouldBlock):
                wait()

    start(stream, work)
    stream.sync().get()
    assert len(ran) == 1


def test_a_finalizer_cannot_wait_for_the_task_that_drops_it(host, gate):
    refusals = []

    class Engine:
        def step(self, task):
            pass

        def __del__(self):
            try:
                host.sync().get()
            except troupe.WouldBlock as refusal:
                refusals.append(refusal)

    host.submit(gate)
    done = host.submit(Engine().step)
    gate.open()
    done.sync().get()
    assert len(refusals) == 1


def test_a_task_with_a_whole_region_allocates_resident_buffers(device, stream, start):
    region = device.make_region("cache")

    def work(task, whole):
        added = region.allocate("2MiB")
        assert region.stats().resident_bytes == added.size

    start(stream, work, troupe.write(region))


def test_a_task_may_shut_its_runtime_down(runtime, device, stream, start):
    start(stream, lambda task: runtime.shutdown())
    runtime.shutdown()
    assert device.health() == "shut_down"


def test_what_is_no_task_is_refused(host):
    async def coroutine(task):
        pass

    def generator(task):
        yield

    for never_runs in (coroutine, generator):
        with pytest.raises(TypeError, match="plain function"):
            host.submit(never_runs)
    with pytest.raises(TypeError, match="troupe.read"):
        host.run(print, host.allocate(1))


def test_threads_may_race_on_one_buffer(device):
    """The library wants a writer alone. Whatever the order, no increment may be lost."""
    buffer, inside, count = device.allocate(256), threading.Lock(), [0]

    def increment(task, view):
        assert inside.acquire(blocking=False)
        seen = count[0]
        time.sleep(0)
        count[0] = seen + 1
        inside.release()

    def race(_):
        stream = device.make_stream()
        for _ in range(40):
            stream.submit(increment, troupe.write(buffer))
            stream.download(buffer)
            stream.run(increment, troupe.write(buffer))
            buffer.idle()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, range(4)))
    assert count == [4 * 40 * 2]


def test_a_close_may_race_with_any_use(runtime, device):
    shared = [device.allocate(256), device.make_stream()]
    rounds = 150

    def use(act):
        for _ in range(rounds):
            try:
                act(*shared)
            except troupe.InvalidArgument as refusal:
                assert (
                    "closed" in str(refusal) or "empty" in str(refusal) or "dropped" in str(refusal)
                )

    def replace(buffer, stream):
        shared[:] = device.allocate(256), device.make_stream()
        buffer.close()
        stream.close()

    acts = [
        replace,
        lambda buffer, stream: buffer.__dlpack__(),
        lambda buffer, stream: stream.run(lambda task, view: view.data, troupe.write(buffer)),
        lambda buffer, stream: stream.copy(stream.allocate(256), buffer),
    ]
    with ThreadPoolExecutor(len(acts)) as pool:
        list(pool.map(use, acts))
    shared.clear()
    until(lambda: device.stats().live_bytes == 0)
