import gc
import hashlib
import json
import os
import random

# Both are read when CUDA starts. The first makes cuBLAS repeat its results. Without the second,
# streams share queues in the GPU, and one that is held can hold up another.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")

import machine
import pytest
import torch

digests = {}


def pytest_addoption(parser):
    parser.addoption("--allocator", choices=["troupe", "pytorch"], default="troupe")
    parser.addoption("--digests", help="a file for the hashes of what the cases computed")


def pytest_configure(config):
    config.addinivalue_line("markers", "troupe_only: PyTorch's allocator has nothing like it")
    if config.option.allocator == "troupe":
        import troupe.torch

        troupe.torch.install()
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.backends.cudnn.enabled = not machine.SIMULATED


def pytest_report_header(config):
    gpu = torch.cuda.get_device_name()
    if machine.SIMULATED:
        gpu += f" with TROUPE_SIM_SEED={machine.driver.troupe_sim_seed()}"
    return f"PyTorch {torch.__version__}, allocator {torch.cuda.get_allocator_backend()}, {gpu}"


def pytest_collection_modifyitems(config, items):
    if config.option.allocator != "troupe":
        left_out = [each for each in items if each.get_closest_marker("troupe_only")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [each for each in items if each not in left_out]


def pytest_sessionfinish(session):
    if path := session.config.option.digests:
        with open(path, "w") as file:
            json.dump(digests, file)


@pytest.fixture(autouse=True)
def clean_gpu():
    torch.manual_seed(0)
    yield
    torch.cuda.memory._record_memory_history(enabled=None)
    for index in range(torch.cuda.device_count()):
        torch.cuda.synchronize(index)
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    assert machine.take_violations() == []


@pytest.fixture
def compare(request):
    """Takes tensors that must be the same, bit for bit, under both allocators on a real GPU."""

    def add(*tensors):
        for each in tensors if not machine.SIMULATED else ():
            values = each.detach().cpu().contiguous().flatten()
            assert values.isfinite().all()
            digest = hashlib.sha256(values.view(torch.uint8).numpy()).hexdigest()
            digests.setdefault(request.node.name, []).append(digest)

    return add


@pytest.fixture
def seed():
    chosen = int(os.environ.get("TROUPE_TEST_SEED") or random.getrandbits(32))
    print(f"TROUPE_TEST_SEED={chosen}")
    return chosen


@pytest.fixture
def room():
    """Gives a function that limits the GPU to what is reserved now and that many bytes more."""

    def limit(more):
        total = torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + more) / total)

    yield limit
    torch.cuda.set_per_process_memory_fraction(1.0)
