"""Runs the checks that are named, or all of them. Exits with 1 if a target is missed."""

import argparse
import os
import random
import sys
import tempfile
from pathlib import Path

from . import arena, capacity, catalog, compatibility, evicted, ordering, overhead, stopping
from .setting import Setting

CHECKS = {
    "overhead": overhead.run,
    "capacity": capacity.run,
    "evicted": evicted.run,
    "ordering": ordering.run,
    "arena": arena.run,
    "compatibility": compatibility.run,
    "stopping": stopping.run,
}


def main() -> int:
    parser = argparse.ArgumentParser("scripts/run models", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--seed", type=int, default=random.getrandbits(32))
    for name in ("--server", "--perf-analyzer", "--cache"):  # scripts/run gives these.
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in options.checks:
        if name not in CHECKS:
            parser.error(f"there is no check '{name}'")

    print(f"Seed {options.seed}, {os.cpu_count()} cores")
    models = catalog.download(options.cache, options.seed)
    missed: list[str] = []
    for name in options.checks or CHECKS:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(dir=options.cache) as folder:
            setting = Setting(
                options.server,
                options.perf_analyzer,
                Path(folder).resolve(),
                models,
                random.Random(options.seed),
            )
            CHECKS[name](setting)
            missed += setting.missed
    print("\nMissed:" if missed else "\nEvery target was met.", *missed, sep="\n- ")
    return 1 if missed else 0


sys.exit(main())
