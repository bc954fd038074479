"""What a check is given, and how it reports."""

import os
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .catalog import Model
from .server import Server


@dataclass
class Setting:
    program: Path
    perf_analyzer: Path
    folder: Path  # The check's own, on the disk that has the models.
    models: list[Model]
    chooser: random.Random
    missed: list[str] = field(default_factory=list)

    @property
    def scratch(self) -> Path:
        """Where servers put their temporary and spill files."""
        return self.folder / "scratch"

    def copy(self, models: Sequence[Model], times: int) -> dict[str, Model]:
        """Puts models in the repository, and gives them by their names there."""
        copies = {f"{model.name}-{number}": model for number in range(times) for model in models}
        for name, model in copies.items():
            version = self.folder / "models" / name / "1"
            version.mkdir(parents=True)
            os.link(model.path, version / "model.onnx")
        return copies

    def serve(self, *options: str) -> Server:
        self.scratch.mkdir(exist_ok=True)
        return Server(self.program, self.folder / "models", self.scratch, options)

    def check(self, met: bool, claim: str) -> None:
        print("met:   " if met else "MISSED:", claim, flush=True)
        if not met:
            self.missed.append(claim)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (heads, ["---"] + ["---:"] * (len(heads) - 1), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)
