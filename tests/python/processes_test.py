"""Installing, running a script, exiting, and the four functions. Each has a process of its own."""

import importlib.metadata
import os
import re
import textwrap
from pathlib import Path

import machine
import pytest
from machine import MIB, filled, run_python

pytestmark = pytest.mark.troupe_only

simulated = pytest.mark.skipif(not machine.SIMULATED, reason="it shapes the simulated machine")

INSTALLED = "import torch, troupe.torch\ntroupe.torch.install()\n"

PLUGGABLE = """
import ctypes, torch, troupe
library = ctypes.CDLL(troupe.LIBRARY_PATH)
allocator = torch.cuda.memory.CUDAPluggableAllocator(
    troupe.LIBRARY_PATH, "troupe_torch_allocate", "troupe_torch_free")
hooks = allocator.allocator()
hooks.set_record_stream_fn(ctypes.cast(library.troupe_torch_record_stream, ctypes.c_void_p).value)
hooks.set_reset_fn(ctypes.cast(library.troupe_torch_empty_cache, ctypes.c_void_p).value)
torch.cuda.memory.change_current_allocator(allocator)
"""


def run_after(prologue, code, expect=0, **variables):
    return run_python(prologue + textwrap.dedent(code), env=os.environ | variables, expect=expect)


@pytest.mark.parametrize(
    ("before", "variables", "words"),
    [
        ("torch.ones(1, device='cuda')", {}, "started CUDA already. Call .* right after"),
        ("torch.__version__ = '2.99.0'", {}, "not been tested with PyTorch 2.99.0. Install"),
        ("torch.version.cuda = None", {}, "not built for CUDA"),
        ("", {"CXX": "absent++", "XDG_CACHE_HOME": "{folder}"}, r"absent\+\+.*Install g\+\+"),
        ("", {"CXX": "false", "XDG_CACHE_HOME": "{folder}"}, "could not compile"),
        ("", {"XDG_CACHE_HOME": "/dev/null"}, "Set XDG_CACHE_HOME"),
        ("", {"TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK": "1"}, "Unset it"),
    ],
    ids=["late", "untested", "cpu", "no_compiler", "bad_compiler", "no_cache", "nccl_hook"],
)
def test_a_refusal_says_what_to_do_and_changes_nothing(before, variables, words, tmp_path):
    printed = run_after(
        "import torch, troupe.torch\n",
        f"""
        {before}
        try:
            troupe.torch.install()
        except troupe.torch.InstallError as why:
            print(why)
        assert torch.cuda.get_allocator_backend() == "native"
        assert torch.arange(4).cuda().cpu().tolist() == [0, 1, 2, 3]
        """,
        **{name: value.format(folder=tmp_path) for name, value in variables.items()},
    )
    assert re.search(words, printed)


def test_another_allocator_is_not_replaced():
    printed = run_after(PLUGGABLE, "import troupe.torch; troupe.torch.install()", expect=1)
    assert "can only replace the native one" in printed


def test_installing_again_needs_no_compiler_and_starts_nothing():
    run_after(
        INSTALLED,
        """
        troupe.torch.install()
        assert torch.cuda.get_allocator_backend() == "troupe" and not torch.cuda.is_initialized()
        with open("/proc/self/maps") as maps:
            carried = {line.split(None, 5)[5].strip() for line in maps if "libcaf" in line}
        assert carried and all(each.startswith(troupe.__path__[0]) for each in carried), carried
        """,
        CXX="absent++",
    )


def test_the_version_is_the_librarys():
    import troupe

    project = Path(__file__).parents[2] / "CMakeLists.txt"
    if not project.exists():
        pytest.skip("the bundle has no sources and no installed wheel")
    version = re.search(r"project\(troupe VERSION (\S+)", project.read_text())[1]
    assert troupe.__version__ == importlib.metadata.version("troupe") == version


def test_a_script_runs_unedited(tmp_path):
    (tmp_path / "sibling.py").write_text("import torch\nname = torch.cuda.get_allocator_backend()")
    script = tmp_path / "train.py"
    script.write_text(
        "import sibling, sys\nprint(__name__, sibling.name, sys.argv[1:])\nsys.exit(3)"
    )
    expected = "__main__ troupe ['-m', 'a b']"
    assert expected in run_python(["-m", "troupe.torch", str(script), "-m", "a b"], expect=3)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    as_module = ["-m", "troupe.torch", "-m", "train", "-m", "a b"]
    assert expected in run_python(as_module, env=os.environ | {"PYTHONPATH": path}, expect=3)
    assert "no file absent.py" in run_python(["-m", "troupe.torch", "absent.py"], expect=2)


def test_sharing_with_another_process_is_refused_by_name():
    from torch.multiprocessing.reductions import reduce_tensor

    with pytest.raises(RuntimeError, match="troupe cannot share a CUDA tensor with another proc"):
        reduce_tensor(filled(MIB, 1))


def test_the_operators_limit_binds_pools_and_fractions_whatever_pytorch_is_told():
    run_after(
        INSTALLED,
        """
        import pytest
        torch.cuda.set_per_process_memory_fraction(1.0)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            pooled = torch.zeros(40 << 20, dtype=torch.uint8, device="cuda")
        with pytest.raises(torch.OutOfMemoryError, match="limit 64.00 MiB"):
            torch.empty(40 << 20, dtype=torch.uint8, device="cuda")
        """,
        TROUPE_LIMIT="64MiB",
        PYTORCH_ALLOC_CONF="expandable_segments:True",
    )


def test_a_failed_capture_leaves_the_cache_working():
    run_after(
        INSTALLED + f"import sys; sys.path.append({os.path.dirname(__file__)!r})\n",
        """
        import machine, pytest
        from concurrent.futures import ThreadPoolExecutor

        def spoil_a_capture():
            with pytest.raises(RuntimeError), torch.cuda.graph(graph):
                machine.empty(1)
                torch.cuda.synchronize()

        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        ThreadPoolExecutor(1).submit(spoil_a_capture).result()
        machine.take_violations()
        for _ in range(10):
            machine.empty(40 << 20).record_stream(side)
        """,
        TROUPE_LIMIT="64MiB",
    )


def test_a_process_may_end_inside_a_capture():
    printed = run_after(
        INSTALLED,
        """
        graph = torch.cuda.CUDAGraph()
        torch.cuda.set_stream(torch.cuda.Stream())
        tensor = torch.ones(8, device="cuda")
        graph.capture_begin()
        del tensor
        import ctypes
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(graph))  # So that nothing ends the capture.
        raise SystemExit(5)
        """,
        expect=5,
    )
    assert "troupe" not in printed


def test_a_process_ends_quietly_with_tensors_graphs_and_work_in_flight():
    printed = run_after(
        INSTALLED,
        """
        tensor = torch.ones(1 << 20, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = tensor.clone()
        tensor.record_stream(torch.cuda.Stream())
        graph.replay()
        """,
    )
    assert printed == ""


@simulated
@pytest.mark.parametrize("peer_access", ["1", "0"])
@pytest.mark.parametrize("prologue", [INSTALLED, PLUGGABLE], ids=["installed", "pluggable"])
def test_copies_between_gpus_are_right_with_or_without_a_direct_path(prologue, peer_access):
    run_after(
        prologue,
        """
        for count in 5, 1 << 22:
            values = torch.arange(count)
            there = values.to("cuda:0").to("cuda:1")
            assert there.cpu().equal(values) and there.to("cuda:0").cpu().equal(values)
        """,
        TROUPE_SIM_PEER_ACCESS=peer_access,
    )


def test_the_four_functions_serve_a_model():
    printed = run_after(
        PLUGGABLE,
        """
        model = torch.nn.Linear(100, 100).cuda()
        batch = torch.randn(7, 100).cuda()
        batch.record_stream(torch.cuda.Stream())
        model(batch).sum().backward()
        torch.cuda.empty_cache()
        for each in batch, model.weight.grad:
            assert library.troupe_find_allocation(ctypes.c_void_p(each.data_ptr()), None, 0)
            assert each.data_ptr() % 512 == 0
        """,
    )
    assert "troupe" not in printed
