"""Runs troupe beside its peers, each case in a process of its own, in interleaved rounds.

"scripts/bench pytorch" runs GPT-2 under PyTorch instead.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from verdicts import Figures, table

SAMPLES = Path(__file__).parents[2] / "examples/traces"
PAGE = 2 << 20

TIMED = (
    *("pair_ns", "two_streams", "shared_stream_pairs_per_s", "cross_stream_ns", "submit_ns"),
    *("pointer_pair_ns", "no_shortcut_pair_ns", "commands_per_s", "cross_stream_wait_us"),
    *("cross_stream_read_ns", "completion_us", "startup_us"),
)
TIMED_ON_TRACES = ("replay_ns", "four_streams_replay_ns")


@dataclass
class Contender:
    name: str
    program: Path
    settings: dict[str, str] = field(default_factory=dict)

    def run(self, case: str, length_ms: int, *traces: Path, **more: str) -> dict[str, float]:
        plain = {k: v for k, v in os.environ.items() if not k.startswith(("TROUPE_", "PYTORCH_"))}
        done = subprocess.run(
            [self.program, case, str(length_ms), *traces],
            env=plain | self.settings | more,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            sys.exit(f"{self.name} failed in {case}, with code {done.returncode}:\n{done.stderr}")
        return {name: float(figure) for name, figure in map(str.split, done.stdout.splitlines())}


def find_contenders(folder: Path, on_gpu: bool) -> list[Contender]:
    expandable = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    everyone = [
        Contender("troupe", folder / "troupe"),
        Contender("pytorch", folder / "pytorch"),
        Contender("pytorch_expandable", folder / "pytorch", expandable),
        Contender("rmm", folder / "rmm"),
        Contender("cub", folder / "cub"),
        Contender("asio_strand", folder / "strand"),
        *([Contender("cuda_malloc_async", folder / "malloc_async")] if on_gpu else []),
    ]
    return [each for each in everyone if each.program.exists()]


def find_real_runtime(folder: Path) -> dict[str, str]:
    """The variable that puts CUDA's own runtime in place of the stand-in, if it finds a GPU."""
    real = {"LD_PRELOAD": (folder / "real_cudart.txt").read_text()}
    probe = [str(folder / "malloc_async"), "startup_us", "0"]
    found = subprocess.run(probe, env=os.environ | real, capture_output=True).returncode == 0
    return real if found else {}


def time_cases(
    contenders: list[Contender], traces: list[Path], rounds: int, length_ms: int, **runtime: str
) -> Figures:
    """Medians over the rounds. A case on traces gives the mean of theirs."""
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(rounds):
        for case in TIMED + TIMED_ON_TRACES:
            for each in random.sample(contenders, len(contenders)):
                if case in TIMED:
                    runs = [each.run(case, length_ms, **runtime)]
                else:
                    runs = [each.run(case, length_ms // len(traces), t, **runtime) for t in traces]
                for name in runs[0]:
                    samples[name, each.name].append(statistics.mean(run[name] for run in runs))

    figures: Figures = defaultdict(dict)
    for (name, contender), values in samples.items():
        figures[name][contender] = statistics.median(values)
    return figures


def smallest_device(
    contender: Contender, trace: Path, unlimited: dict[str, float]
) -> tuple[int, float]:
    """By bisection over whole pages: its bytes, and the driver calls of a pass there."""
    too_few = int(unlimited["peak_live"] - 1) // PAGE
    enough, calls = -int(-unlimited["reserved"] // PAGE), unlimited["calls"]
    while enough - too_few > 1:
        pages = (too_few + enough) // 2
        seen = contender.run("memory", 0, trace, INSTANT_CUDART_BYTES=str(pages * PAGE))
        if "calls" in seen:
            enough, calls = pages, seen["calls"]
        else:
            too_few = pages
    return enough * PAGE, calls


def measure_memory(contenders: list[Contender], traces: list[Path]) -> Figures:
    """Always over the stand-in, which counts. Sizes are multiples of the peak of live bytes."""
    figures: Figures = defaultdict(dict)
    for trace in traces:
        for each in contenders:
            if each.name == "cuda_malloc_async" or not (seen := each.run("memory", 0, trace)):
                continue
            spread = each.run("four_streams_memory", 0, trace)
            if "calls_again" not in seen or "reserved" not in spread:
                sys.exit(f"{each.name} cannot fit {trace} in the stand-in's 80 GiB")
            smallest, calls = smallest_device(each, trace, seen)
            for name, figure in {
                "reserved": seen["reserved"] / seen["peak_live"],
                "smallest_device": smallest / seen["peak_live"],
                "second_pass_calls": seen["calls_again"],
                "smallest_device_calls": calls,
                "four_streams_reserved": spread["reserved"] / seen["peak_live"],
            }.items():
                figures[f"{name}:{trace.stem}"][each.name] = figure
    return dict(sorted(figures.items()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("programs", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("traces", nargs="*", type=Path, help="RMM logs, in place of the samples")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    parser.add_argument("--json", action="store_true", help="print {case: {contender: figure}}")
    given = parser.parse_intermixed_args()

    runtime = find_real_runtime(given.programs)
    contenders = find_contenders(given.programs, on_gpu=bool(runtime))
    traces = given.traces or sorted(SAMPLES.glob("*.csv"))
    if len({each.stem for each in traces}) < len(traces):
        parser.error("the logs' file names must differ, since they name the rows")
    print("Timing over", "a GPU" if runtime else "a stand-in for CUDA", file=sys.stderr)
    rounds, length_ms = (5, 40) if given.quick else (15, 100)
    memory = measure_memory(contenders, traces)  # First, since it finds what is wrong with a log.
    figures = time_cases(contenders, traces, rounds, length_ms, **runtime) | memory
    names = [each.name for each in contenders]
    print(json.dumps(figures, indent=1) if given.json else table(figures, names))


if __name__ == "__main__":
    main()
