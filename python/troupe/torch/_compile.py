"""Compiles the allocator for the PyTorch at hand, whose C++ interface changes with each release."""

import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch

from .._library import LIBRARY_PATH, PACKAGE

SOURCES = PACKAGE / "torch" / "source"


class InstallError(RuntimeError):
    """troupe could not become PyTorch's allocator. Nothing has changed."""


def compiled_module() -> Path:
    """Compiles it, unless the cache has it already."""
    fingerprint = hashlib.sha256(f"{torch.version.git_version} {platform.libc_ver()}".encode())
    for path in [*sorted(SOURCES.iterdir()), PACKAGE / "include/troupe/troupe.h", Path(__file__)]:
        fingerprint.update(path.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "troupe"
    name = f"torch-{torch.__version__}-{platform.machine()}-{fingerprint.hexdigest()[:16]}.so"
    module = cache / name
    if module.exists():
        return module

    command = compiler() + options()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        # Several processes may compile at once, and none must load half a file.
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            built = Path(folder) / name
            run_compiler([*command, "-o", str(built)])
            built.replace(module)
    except OSError as why:
        raise InstallError(
            f"cannot keep the compiled allocator in {cache}: {why}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from why
    return module


def compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(command[0]) is None:
        raise InstallError(
            f"there is no C++ compiler called {command[0]}, and the allocator is compiled at its "
            "first use. Install g++, or name a C++20 compiler in CXX."
        )
    return command


def options() -> list[str]:
    pytorch = Path(torch.__file__).parent
    return [
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden"),
        *(f"-I{folder}" for folder in (SOURCES, PACKAGE / "include")),
        *(f"-isystem{folder}" for folder in (pytorch / "include", *cuda_headers())),
        *("-x", "c++", "-", "-x", "none"),
        *(LIBRARY_PATH, str(pytorch / "lib/libc10_cuda.so"), str(pytorch / "lib/libc10.so")),
    ]


def cuda_headers() -> list[Path]:
    """Those of the runtime that PyTorch came with go first, then a toolkit's."""
    nvidia = importlib.util.find_spec("nvidia")
    wheels = [Path(root) for root in (nvidia.submodule_search_locations or [])] if nvidia else []
    major = str(torch.version.cuda).split(".")[0]
    names = ["cuda_runtime", "cu13"] if major == "12" else [f"cu{major}"]
    folders = [root / name / "include" for name in names for root in wheels]
    folders.append(Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "include")
    for header, wheel in (("cuda_runtime.h", "runtime"), ("crt/host_defines.h", "crt")):
        if not any((folder / header).exists() for folder in folders):
            raise InstallError(
                f"cannot find CUDA's header {header}. Run pip install nvidia-cuda-{wheel}, "
                "or name a CUDA Toolkit in CUDA_HOME."
            )
    return folders


def run_compiler(command: list[str]) -> None:
    # As one unit, since PyTorch's headers take far longer than the code does.
    unit = "".join(f"#include <{path.name}>\n" for path in sorted(SOURCES.glob("*.cpp")))
    done = subprocess.run(command, input=unit, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise InstallError(
            f"{command[0]} could not compile the allocator. It needs C++20, as in GCC 11 or later; "
            f"name another compiler in CXX.\n{done.stderr[-4000:]}"
        )
