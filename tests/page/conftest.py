"""These cases run in one process: on the CPU, and on the simulated GPU if it is there."""

import gc
import signal
import sys
from pathlib import Path

import pytest
import torch
import troupe
import troupe.torch

sys.path += [str(Path(__file__).parents[2] / each) for each in ("tests/python", "examples/python")]


def pytest_configure():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    torch.set_num_threads(1)
    if torch.cuda.is_available():
        troupe.torch.install()
        torch.backends.cudnn.enabled = False


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def cpu():
    """Has room for half of `models.stack()`."""
    with troupe.Runtime(shared=False, limit="8MiB") as runtime:
        device = runtime.device("cpu")
        yield device
        device.sync().get()  # No lease is left, and none has failed unseen.


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU; scripts/simulate gives one")
    import machine

    device = troupe.Runtime().device("cuda:0")
    limit = device.stats().limit_bytes
    yield device
    device.set_limit(limit)
    device.sync().get()
    torch.cuda.synchronize()
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    assert machine.take_violations() == []
