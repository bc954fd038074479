"""Tests of the Python host. Each that takes `device` runs on the CPU and on a GPU."""

import ctypes
import faulthandler
import os
import signal

import pytest
import troupe
from host_support import PATIENCE, Gate

process = ctypes.CDLL(None)
SIMULATED = hasattr(process, "troupe_sim_take_violations")
if SIMULATED:
    process.troupe_sim_take_violations.restype = ctypes.c_char_p

STDERR = os.dup(2)

# A shell's background job starts with SIGINT ignored, and so would the programs that tests run.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def watched():
    """Ends a deadlock, even one on the GIL, and fails on what the simulated GPU reports."""
    faulthandler.dump_traceback_later(3 * PATIENCE, exit=True, file=STDERR)
    yield
    faulthandler.cancel_dump_traceback_later()
    assert not SIMULATED or process.troupe_sim_take_violations() == b""


@pytest.fixture
def runtime(watched):
    with troupe.Runtime(limit="32MiB") as running:
        yield running


@pytest.fixture
def cpu(runtime):
    return runtime.device("cpu")


@pytest.fixture
def gpu(runtime):
    if not SIMULATED and troupe.Place("cuda:0") not in runtime.devices():
        pytest.skip("there is no GPU; scripts/simulate gives one")
    return runtime.device("cuda:0")


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def stream(device):
    return device.make_stream()


@pytest.fixture
def host(cpu):
    """A stream of the CPU."""
    return cpu.make_stream()


@pytest.fixture
def gate(runtime):
    made = Gate()
    yield made
    made.open()
