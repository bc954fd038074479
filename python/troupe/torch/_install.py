"""Checks that troupe can become PyTorch's allocator, and then makes it so."""

import ctypes
import os
import threading

import torch

from .._host import _share_by_default
from .._library import library
from ._compile import InstallError, compiled_module

# The allocator's base class changes between releases in ways that still compile.
TESTED_RELEASES = ((2, 11), (2, 16))

_installing = threading.Lock()
_module: ctypes.CDLL | None = None


def install() -> None:
    """Makes troupe PyTorch's CUDA allocator, for the rest of the process.

    Call it before anything uses a GPU. It does not start CUDA itself, and a second call does
    nothing. The first call on a machine compiles a small module, which is then cached.
    Raises InstallError, which says what to do, and then nothing has changed.
    """
    global _module
    with _installing:
        if _module is not None:
            return
        check_release()
        check_process()
        library()  # The module finds it loaded, wherever the package lies.
        path = compiled_module()
        try:
            loaded = ctypes.CDLL(str(path))
        except OSError as why:
            raise InstallError(f"cannot load the allocator: {why}. Delete {path}.") from why
        loaded.troupe_torch_install.restype = ctypes.c_char_p
        loaded.troupe_torch_tenant_stats.restype = ctypes.c_char_p
        loaded.troupe_torch_make_tenant.restype = ctypes.c_void_p
        if refusal := loaded.troupe_torch_install():
            raise InstallError(refusal.decode(errors="replace"))
        _share_by_default()
        _module = loaded


def is_installed() -> bool:
    return _module is not None


def installed_module() -> ctypes.CDLL:
    if _module is None:
        raise RuntimeError("troupe is not PyTorch's allocator. Call troupe.torch.install() first.")
    return _module


def check_release() -> None:
    major, minor = map(int, torch.__version__.split(".")[:2])
    if torch.version.cuda is None:
        raise InstallError(
            f"PyTorch {torch.__version__} is not built for CUDA. Install a build that is."
        )
    if (major, minor) not in TESTED_RELEASES:
        tested = " or ".join(f"{each[0]}.{each[1]}" for each in TESTED_RELEASES)
        raise InstallError(
            f"troupe has not been tested with PyTorch {torch.__version__}. Install PyTorch "
            f"{tested}, or use troupe's functions for CUDAPluggableAllocator."
        )


def check_process() -> None:
    if torch.cuda.is_initialized():
        raise InstallError(
            "PyTorch has started CUDA already. Call troupe.torch.install() right after importing "
            "torch, or run the script with python -m troupe.torch."
        )
    for prefix in "TORCH_", "":
        variable = f"{prefix}NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"
        if os.environ.get(variable, "0").lower() not in ("", "0", "n", "no", "f", "false"):
            raise InstallError(
                f"{variable} is set, and NCCL would not hear when troupe unmaps the memory that it "
                "has registered. Unset it, and register a MemPool instead."
            )
