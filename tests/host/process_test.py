"""Ctrl-C, exit, fork and the shared runtime, each in a process of its own."""

import signal
import textwrap

import pytest
import troupe
from host_support import outcome_of, output_of

START = """
import os, signal, sys, threading, time
import troupe
runtime = troupe.Runtime(limit="32MiB", shared={shared})
device = runtime.device("{place}")
stream = device.make_stream()
buffer = stream.allocate("1MiB")
"""


@pytest.fixture
def program(device):
    return lambda rest, shared=False: output_of(
        START.format(place=device.place, shared=shared) + textwrap.dedent(rest)
    )


def test_every_wait_answers_ctrl_c(program):
    assert (
        program("""
        opened = threading.Event()
        held, busy = device.make_region("held"), device.make_region("busy").allocate("24MiB")
        hold = held.hold().get()
        stream.fill(busy, 1).sync().get()
        done = stream.submit(lambda *_: opened.wait(), troupe.use(buffer), troupe.write(busy))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for wait in (
            done.sync().get,
            done.sync().wait,
            lambda: stream.run(print),
            buffer.__dlpack__,
            lambda: held.allocate("24MiB"),
            runtime.shutdown,
        ):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                wait()
            except KeyboardInterrupt:
                print("interrupted", end=" ")
        opened.set()
        """).split()
        == ["interrupted"] * 6
    )


def test_ctrl_c_is_not_lost_in_an_error():
    assert (
        output_of("""
        import signal, troupe
        cpu = troupe.Runtime(limit="4MiB").device("cpu")
        troupe.OutOfMemory.__init__ = lambda *_: signal.raise_signal(signal.SIGINT)
        try:
            cpu.allocate("1GiB")
        except KeyboardInterrupt:
            print("interrupted")
        """)
        == "interrupted"
    )


def test_a_finalizer_at_exit_gets_troupes_errors():
    assert (
        output_of("""
        import troupe

        class Engine:
            cpu = troupe.Runtime().device("cpu")

            def __del__(self):
                try:
                    self.cpu.allocate(1)
                except troupe.ShutDown:
                    print("shut down")

        engine = Engine()
        """)
        == "shut down"
    )


def test_exit_runs_the_work_that_is_queued(program):
    assert (
        program("""
        import atexit
        exiting = threading.Event()
        atexit.register(exiting.set)
        stream.submit(lambda task: exiting.wait())
        stream.upload(buffer, bytes(1 << 20))
        stream.submit(lambda task, view: print("ran"), troupe.read(buffer))
        full = stream.allocate("24MiB")
        request = stream.async_allocate("24MiB")
        """)
        == "ran"
    )


@pytest.mark.parametrize("shared", [False, True])
def test_exit_is_clean_with_arrays_and_holds_alive(program, shared):
    assert (
        program(
            """
            region = device.make_region("r")
            paged, held = region.allocate(4096), region.hold().get()
            sparse = stream.allocate_sparse("1GiB")
            sparse.commit((0, 4096)).get()
            views = [buffer, paged, sparse.view(shape=[16])]
            sys.capsules = [each.__dlpack__() for each in views]
            sparse.decommit((0, 4096))
            imported = troupe.from_dlpack(buffer, stream)
            stream.fill(imported, 1)
            print("done")
            """,
            shared,
        )
        == "done"
    )


@pytest.mark.parametrize("shared", [False, True])
def test_exit_is_clean_with_daemon_threads_at_work(program, shared):
    assert (
        program(
            """
            def repeat(act, has_acted):
                while True:
                    try:
                        act()
                    except troupe.Error:
                        pass
                    has_acted.set()

            for act in (
                lambda: stream.allocate(256),
                lambda: device.pressure().wait(0.001),
                lambda: stream.run(lambda task: time.sleep(0)),
                lambda: stream.submit(lambda task: time.sleep(0)).sync().get(),
                buffer.__dlpack__,
            ):
                has_acted = threading.Event()
                threading.Thread(target=repeat, args=(act, has_acted), daemon=True).start()
                has_acted.wait()
            print("done")
            """,
            shared,
        )
        == "done"
    )


def test_ctrl_c_ends_an_exit_that_waits_for_a_task():
    done = outcome_of("""
        import signal, threading, troupe
        stream = troupe.Runtime().device("cpu").make_stream()

        def interrupt_the_exit(task):
            while True:
                try:
                    stream.submit(print)
                except troupe.ShutDown:
                    signal.raise_signal(signal.SIGINT)
                    threading.Event().wait()
                except troupe.QueueFull:
                    pass

        stream.submit(interrupt_the_exit)
        """)
    assert done.returncode == 128 + signal.SIGINT
    assert "KeyboardInterrupt" in done.stderr


def test_exit_is_clean_with_tensors_alive(gpu):
    assert (
        output_of("""
        import torch, troupe
        runtime = troupe.Runtime()
        kept = []
        for name in "cpu", "cuda:0":
            stream = runtime.device(name).make_stream()
            kept.append(torch.from_dlpack(stream.allocate("1MiB")))
            kept.append(troupe.from_dlpack(torch.empty(16, device=name), stream))
            stream.fill(kept[-1], 1)
        print(len(kept))
        """)
        == "4"
    )


def test_a_shutdown_fails_the_command_that_waits_for_a_hold(runtime, device, stream):
    held, other = device.make_region("held"), device.make_region("other")
    buffers = held.allocate("24MiB"), other.allocate("24MiB")
    with held.hold().get():
        pressure = device.pressure()
        waiting = stream.submit(pytest.fail, troupe.read(buffers[1])).sync()
        pressure.get()
        runtime.shutdown()
    assert isinstance(waiting.error(), troupe.ShutDown)


def test_a_child_of_fork_gets_errors_and_may_start_afresh(program):
    assert program("""
        import asyncio, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        stream.fill(buffer, 1)
        pinned = device.allocate_pinned(16)
        array = memoryview(pinned)
        array[0] = 42
        opened = threading.Event()
        pending = stream.submit(lambda task: opened.wait()).sync()
        pending.wait(0.001)

        async def wait():
            await pending

        if (child := os.fork()) == 0:
            for misuse in (
                pending.get,
                lambda: asyncio.run(wait()),
                lambda: stream.allocate(1),
                lambda: stream.run(print),
                buffer.__dlpack__,
                runtime.device,
            ):
                try:
                    misuse()
                except troupe.ShutDown as refusal:
                    print("fork" in str(refusal), end=" ")
            runtime.shutdown()
            own = troupe.Runtime().device("cpu").make_stream()
            own.submit(lambda task: print(array[0], end=" "))
            sys.exit()
        print(os.waitpid(child, 0)[1], end=" ")
        opened.set()
        print(stream.download(buffer).get()[0])
        """).split() == ["True"] * 6 + ["42", "0", "1"]


@pytest.mark.parametrize("start", ["submit", "run"])
def test_a_child_that_a_task_forks_is_in_no_task(start):
    assert (
        output_of(f"""
        import os, troupe, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def fork(task):
            if (child := os.fork()) == 0:
                own = troupe.Runtime().device("cpu").make_stream()
                own.run(lambda task, view: os._exit(view.size), troupe.read(own.allocate(7)))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

        troupe.Runtime().device("cpu").make_stream().{start}(fork)
        """)
        == "7"
    )


def test_the_shared_runtime_is_that_of_the_c_interface():
    assert output_of("""
        import ctypes, troupe
        c = ctypes.CDLL(troupe.LIBRARY_PATH)
        with troupe.Runtime(limit="8MiB", shared=True) as runtime:
            cpu = runtime.device("cpu")
        handle, pointer = ctypes.c_void_p(), ctypes.c_void_p()
        assert c.troupe_open_device(b"cpu", ctypes.byref(handle)) == 0
        assert c.troupe_allocate(handle, ctypes.c_size_t(4096), None, ctypes.byref(pointer)) == 0
        print(cpu.stats().live_bytes, cpu.stats().limit_bytes >> 20, cpu.shared)

        troupe._host._share_by_default()
        print(troupe.Runtime(limit="4MiB").device("cpu") == cpu, cpu.stats().limit_bytes >> 20)
        print(troupe.Runtime(shared=False).device("cpu").shared)
        try:
            troupe.Runtime(caching=False)
        except troupe.InvalidArgument as refusal:
            print("too late to set caching" in str(refusal))
        """).split() == ["4096", "8", "True", "True", "4", "False", "True"]
