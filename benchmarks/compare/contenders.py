"""The contenders' programs, and how each is run."""

import os
import subprocess
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path


class Failure(Exception):
    """A program did not finish its case."""


@dataclass
class Contender:
    name: str
    program: Path
    settings: dict[str, str] = field(default_factory=dict)

    @cached_property
    def cases(self) -> dict[str, str]:
        """Each with the rounds that it is played in: all, few or one."""
        return self._ask([], 10)

    def run(
        self, case: str, length_ms: int, traces: list[Path], seconds: float
    ) -> dict[str, float]:
        figures = self._ask([case, str(length_ms), *map(str, traces)], seconds)
        return {name: float(figure) for name, figure in figures.items()}

    def _ask(self, words: list[str], seconds: float) -> dict[str, str]:
        plain = {k: v for k, v in os.environ.items() if not k.startswith(("TROUPE_", "PYTORCH_"))}
        what = " in ".join([self.name, *words[:1]])
        try:
            done = subprocess.run(
                [self.program, *words],
                env=plain | self.settings,
                capture_output=True,
                text=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{what} was stopped after {seconds:.0f} s") from None
        if done.returncode != 0:
            raise Failure(f"{what} failed with code {done.returncode}: {done.stderr.strip()}")
        return dict(line.rsplit(" ", 1) for line in done.stdout.splitlines())


def find_gpu(folder: Path) -> dict[str, str] | None:
    """The variables under which the programs get CUDA's own runtime, if that finds a GPU."""
    real = folder / "real_cudart.txt"  # In a build. A bundle's programs load what the host has.
    settings = {"LD_PRELOAD": real.read_text()} if real.exists() else {}
    try:  # The stand-in has no pool for this one.
        Contender("probe", folder / "malloc_async", settings).run("startup", 0, [], 30)
    except (Failure, FileNotFoundError):
        return None
    return settings


def find_contenders(folder: Path, gpu: dict[str, str] | None) -> list[Contender]:
    expandable = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    everyone: list[tuple[str, str, dict[str, str]]] = [
        ("troupe", "troupe", {}),
        ("pytorch", "pytorch", {}),
        ("pytorch_expandable", "pytorch", expandable),
        ("rmm", "rmm", {}),
        ("cub", "cub", {}),
        ("asio_strand", "strand", {}),
        *([("cuda_malloc_async", "malloc_async", {})] if gpu is not None else []),
    ]
    return [
        Contender(name, folder / program, settings | (gpu or {}))
        for name, program, settings in everyone
        if (folder / program).exists()
    ]
