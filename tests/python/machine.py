"""What the cases need from the GPU under them, be it real or simulated."""

import contextlib
import ctypes
import subprocess
import sys
import textwrap
import threading

import torch

MIB = 1 << 20

driver = ctypes.CDLL("libcuda.so.1")
SIMULATED = hasattr(driver, "troupe_sim_hold")
if SIMULATED:
    driver.troupe_sim_take_violations.restype = ctypes.c_char_p
    driver.troupe_sim_seed.restype = ctypes.c_uint64

# The runtime that PyTorch calls, or the simulator's functions in front of it.
runtime = ctypes.CDLL(None)


def handle(stream):
    return ctypes.c_void_p(stream.cuda_stream)


def take_violations():
    return driver.troupe_sim_take_violations().decode().splitlines() if SIMULATED else []


@contextlib.contextmanager
def held(stream):
    """Keeps the stream from starting what it is given inside the block, until the block ends."""
    if SIMULATED:
        driver.troupe_sim_hold(handle(stream))
        try:
            yield
        finally:
            driver.troupe_sim_release(handle(stream))
        return

    gate = torch.zeros(1, dtype=torch.int32).pin_memory()
    at_least = 0
    assert not driver.cuStreamWaitValue32_v2(
        handle(stream), ctypes.c_void_p(gate.data_ptr()), 1, at_least
    )
    watchdog = threading.Timer(10, gate.fill_, [1])  # So that a wait for it fails, and not hangs.
    watchdog.start()
    try:
        yield
        assert not gate.item(), "something waited for the held stream"
    finally:
        watchdog.cancel()
        gate.fill_(1)
        stream.synchronize()


@contextlib.contextmanager
def external_stream():
    """Another library's stream, which is destroyed when the block ends."""
    made, non_blocking = ctypes.c_void_p(), 1
    assert not runtime.cudaStreamCreateWithFlags(ctypes.byref(made), non_blocking)
    try:
        yield torch.cuda.ExternalStream(made.value)
    finally:
        assert not runtime.cudaStreamSynchronize(made)
        assert not runtime.cudaStreamDestroy(made)


def empty(size, device="cuda"):
    return torch.empty(size, dtype=torch.uint8, device=device)


def filled(size, value, device="cuda"):
    """By a copy, since the simulated GPU's kernels do nothing."""
    return torch.full((size,), value, dtype=torch.uint8).to(device)


def holds(tensor, value):
    return bool((tensor.cpu() == value).all())


def run_python(code, *, env=None, expect=0):
    """In a process of its own, over the same GPU. Gives all that it printed."""
    done = subprocess.run(
        [sys.executable, *(code if isinstance(code, list) else ["-c", textwrap.dedent(code)])],
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=180,
    )
    assert done.returncode == expect, done.stdout
    return done.stdout
