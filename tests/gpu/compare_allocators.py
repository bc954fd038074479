"""Trains a small transformer under PyTorch's allocator and under troupe's, and compares them.

Exits with 0 if they compute the same, 1 if not, and 77 if there is no PyTorch or no GPU.
"""

import argparse
import ctypes
import importlib.util
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

SKIPPED = 77
WARM_UP_STEPS = 2


class Stats(ctypes.Structure):
    """troupe_stats."""

    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("limit", "reserved", "peak_reserved", "live", "pending", "cached")
    ]


def use_troupe(path: str, on_gpu: bool) -> Callable[[], int]:
    """Installs the allocator, and returns a function that gives its peak reserved bytes."""
    import torch

    troupe = ctypes.CDLL(path)
    troupe.troupe_last_error.restype = ctypes.c_char_p
    record_stream = ctypes.cast(troupe.troupe_torch_record_stream, ctypes.c_void_p).value
    empty_cache = ctypes.cast(troupe.troupe_torch_empty_cache, ctypes.c_void_p).value
    if on_gpu:
        allocator = torch.cuda.memory.CUDAPluggableAllocator(
            path, "troupe_torch_allocate", "troupe_torch_free"
        )
        allocator.allocator().set_record_stream_fn(record_stream)
        allocator.allocator().set_reset_fn(empty_cache)
        torch.cuda.memory.change_current_allocator(allocator)

    def peak() -> int:
        device, stats = ctypes.c_void_p(), Stats()
        name = b"cuda:0" if on_gpu else b"cpu"
        if troupe.troupe_open_device(name, ctypes.byref(device)) or troupe.troupe_get_stats(
            device, ctypes.byref(stats), ctypes.c_size_t(ctypes.sizeof(stats))
        ):
            sys.exit(troupe.troupe_last_error().decode())
        return int(stats.peak_reserved)

    return peak


def train(on_gpu: bool) -> dict[str, Any]:
    """Each batch has its own length, and is made on a side stream as a data loader would."""
    import torch
    from torch import nn

    device, width, layers, steps = ("cuda", 512, 6, 40) if on_gpu else ("cpu", 16, 1, 2)
    words = 8 * width
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(on_gpu)
    block = nn.TransformerEncoderLayer(width, 8, 4 * width, dropout=0, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(words, width),
        nn.TransformerEncoder(block, layers, enable_nested_tensor=False),
        nn.Linear(width, words),
    ).to(device)
    side = torch.cuda.Stream() if on_gpu else None

    losses: list[torch.Tensor] = []
    start = 0.0
    for step in range(WARM_UP_STEPS + steps):
        if step == WARM_UP_STEPS:
            losses[-1].item()  # Waits for the device.
            start = time.perf_counter()
        length = 8 + step * 37 % (width // 2)
        if side is None:
            batch = torch.randint(words, (16, length))
        else:
            with torch.cuda.stream(side):
                batch = torch.randint(words, (16, length), device=device)
            torch.cuda.current_stream().wait_stream(side)
            batch.record_stream(torch.cuda.current_stream())
        loss = nn.functional.cross_entropy(model(batch).flatten(0, 1), batch.flatten())
        model.zero_grad()
        loss.backward()
        with torch.no_grad():
            for weights in model.parameters():
                weights -= 0.05 * weights.grad
        losses.append(loss.detach())

    outputs = torch.stack(losses).tolist()
    step_ms = 1000 * (time.perf_counter() - start) / steps
    outputs += [weights.double().norm().item() for weights in model.parameters()]
    return {"outputs": outputs, "step_ms": step_ms}


def measure(allocator: str, library: str, on_gpu: bool) -> int:
    import torch

    if on_gpu and not torch.cuda.is_available():
        print(f"Skipped: PyTorch {torch.__version__} has no GPU", file=sys.stderr)
        return SKIPPED
    peak = use_troupe(library, on_gpu) if allocator == "troupe" else torch.cuda.max_memory_reserved
    print(json.dumps({**train(on_gpu), "peak_bytes": peak()}))
    return 0


def compare(on_gpu: bool) -> int:
    if importlib.util.find_spec("torch") is None:
        print(f"Skipped: {sys.executable} has no PyTorch")
        return SKIPPED

    results = {}
    for allocator in "PyTorch", "troupe":  # A process can choose its allocator only once.
        child = subprocess.run(
            [sys.executable, *sys.argv, "--only", allocator],
            env={"CUBLAS_WORKSPACE_CONFIG": ":4096:8", **os.environ},  # To be deterministic.
            stdout=subprocess.PIPE,
            text=True,
        )
        if child.returncode == SKIPPED:
            return SKIPPED
        if child.returncode != 0:
            print(f"The run under {allocator}'s allocator ended with status {child.returncode}.")
            return 1
        results[allocator] = json.loads(child.stdout.splitlines()[-1])

    print(f"{'Allocator':10}{'Step':>12}{'Peak reserved':>16}")
    for allocator, result in results.items():
        print(f"{allocator:10}{result['step_ms']:9.2f} ms{result['peak_bytes'] / 2**20:12.0f} MiB")
    pairs = list(zip(results["PyTorch"]["outputs"], results["troupe"]["outputs"], strict=True))
    differing = sum(not math.isclose(theirs, ours, rel_tol=1e-6) for theirs, ours in pairs)
    print(f"{differing} of {len(pairs)} losses and weights' norms differ.")
    if on_gpu and results["troupe"]["peak_bytes"] == 0:
        print("PyTorch never called troupe.")
        return 1
    return 1 if differing else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=os.path.abspath, help="the path of libtroupe.so")
    parser.add_argument(
        "--cpu", action="store_true", help="try this script on the CPU, where neither is used"
    )
    parser.add_argument("--only", choices=["PyTorch", "troupe"], help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not os.path.isfile(given.library):
        parser.error(f"there is no file {given.library}")
    on_gpu = not given.cpu
    return measure(given.only, given.library, on_gpu) if given.only else compare(on_gpu)


if __name__ == "__main__":
    sys.exit(main())
