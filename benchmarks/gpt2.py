"""Runs transformers' GPT-2 under PyTorch's two allocators and under troupe, a process for each."""

import argparse
import contextlib
import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

ALLOCATORS = {"default": "", "expandable": "expandable_segments:True", "troupe": ""}
WORKLOADS = {
    "fixed": "Training, 4 x 256 tokens",
    "varying": "Training, 4 x 32 to 512 tokens",
    "decoding": "Decoding, 8 rows",
    "streams": "Inference, 8 streams in turn",
}
MEMORY_CALLS = (
    *("cudaMalloc", "cudaFree", "cuMemAddressReserve", "cuMemAddressFree", "cuMemCreate"),
    *("cuMemRelease", "cuMemMap", "cuMemUnmap", "cuMemSetAccess"),
)
LENGTHS = [32 + turn * 197 % 481 for turn in range(16)]
WORDS = 50257

Figures = dict[str, float]


def make_step(workload: str) -> Callable[[int], None]:
    """A pass is the steps numbered from 0 to 15, and every pass is the same."""
    import torch
    import transformers

    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    model.train(workload in ("fixed", "varying"))
    optimizer = torch.optim.AdamW(model.parameters())
    streams = [torch.cuda.Stream() for _ in range(8)]
    cache = None
    torch.cuda.synchronize()

    def words(rows: int, length: int) -> Any:
        return torch.randint(WORDS, (rows, length), device="cuda")

    def train(turn: int) -> None:
        batch = words(4, 256 if workload == "fixed" else LENGTHS[turn])
        model(batch, labels=batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def decode(turn: int) -> None:
        nonlocal cache
        if turn == 0:
            cache = None
        with torch.no_grad():
            cache = model(words(8, 1 if turn else 256), past_key_values=cache).past_key_values

    def serve(turn: int) -> None:
        with torch.no_grad(), torch.cuda.stream(streams[turn % len(streams)]):
            model(words(4, LENGTHS[turn]))

    return {"decoding": decode, "streams": serve}.get(workload, train)


def measure(allocator: str, workload: str) -> Figures:
    import torch

    if allocator == "troupe":
        import troupe.torch

        troupe.torch.install()
    step = make_step(workload)

    def one_pass() -> tuple[float, float]:
        wall, cpu = time.perf_counter(), time.process_time()
        for turn in range(len(LENGTHS)):
            step(turn)
        torch.cuda.synchronize()
        return time.perf_counter() - wall, time.process_time() - cpu

    for _ in range(2):
        one_pass()
    walls, cpus = zip(*(one_pass() for _ in range(3)), strict=True)
    figures = {
        "allocated_mib": torch.cuda.max_memory_allocated() / 2**20,
        "reserved_mib": torch.cuda.max_memory_reserved() / 2**20,
        "step_ms": 1000 * statistics.median(walls) / len(LENGTHS),
        "cpu_ms": 1000 * statistics.median(cpus) / len(LENGTHS),
    }
    with contextlib.suppress(AttributeError):  # Only the simulated driver counts its calls.
        calls = ctypes.CDLL("libcuda.so.1").troupe_sim_calls
        figures["memory_calls"] = sum(calls(name.encode()) for name in MEMORY_CALLS)
        figures["events_per_step"] = calls(b"cudaEventRecord") / (5 * len(LENGTHS))
    return figures


def run_alone(allocator: str, workload: str) -> Figures:
    plain = {k: v for k, v in os.environ.items() if not k.endswith("_ALLOC_CONF")}
    done = subprocess.run(
        [sys.executable, __file__, "--only", allocator, workload],
        env=plain | {"PYTORCH_ALLOC_CONF": ALLOCATORS[allocator]},
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        sys.exit(f"{allocator} failed in {workload}, with code {done.returncode}:\n{done.stderr}")
    figures: Figures = json.loads(done.stdout.splitlines()[-1])
    return figures


def table(results: dict[str, dict[str, Figures]]) -> str:
    columns = {
        "allocated_mib": ("Live MiB", ".0f"),
        "reserved_mib": ("Reserved MiB", ".0f"),
        "memory_calls": ("Memory calls", ".0f"),
        "events_per_step": ("Events a step", ".0f"),
        "cpu_ms": ("CPU ms a step", ".1f"),
        "step_ms": ("ms a step", ".1f"),
    }
    lines = []
    for workload, rows in results.items():
        shown = {key: it for key, it in columns.items() if key in rows["troupe"]}
        lines.append(f"{WORKLOADS[workload]:32}" + "".join(f"{it:>15}" for it, _ in shown.values()))
        for allocator, figures in rows.items():
            cells = (f"{figures[key]:15{form}}" for key, (_, form) in shown.items())
            lines.append(f"  {allocator:30}" + "".join(cells))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench pytorch", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print {workload: {allocator: ...}}")
    parser.add_argument("--only", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.only:
        print(json.dumps(measure(*given.only)))
        return
    results = {load: {each: run_alone(each, load) for each in ALLOCATORS} for load in WORKLOADS}
    print(json.dumps(results, indent=1) if given.json else table(results))


if __name__ == "__main__":
    main()
