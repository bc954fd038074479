"""A running troupe-serve."""

import http.client
import os
import subprocess
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from . import process

PATIENCE = 300  # Seconds. At the start, a request can wait for every other model's session.


class Server:
    def __init__(self, program: Path, models: Path, scratch: Path, options: Sequence[str]) -> None:
        self.process = subprocess.Popen(
            [program, "--port", "0", "--timeout", f"{PATIENCE}000", "--models", models, *options],
            env=os.environ | {"TMPDIR": str(scratch), "TROUPE_SPILL_DIRECTORY": str(scratch)},
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout is not None
        banner = self.process.stdout.readline()
        if not banner:
            raise SystemExit("The server did not start.")
        self.pid = self.process.pid
        self.address = banner.strip().rsplit("/", 1)[1]
        self.bare_private_mib = process.memory_mib(self.pid)["RssAnon"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.communicate()

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection(self.address, timeout=2 * PATIENCE))

    def get(self, path: str) -> str:
        with self.connect() as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series of `troupe_serve_<name>` that have these labels."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics"))
            for sample in family.samples
            if sample.name == f"troupe_serve_{name}" and labels.items() <= sample.labels.items()
        ]
        if not values:
            raise LookupError(f"the server has no metric {name} for {labels}")
        return sum(values)

    def resident_mib(self) -> float:
        return process.memory_mib(self.pid)["VmRSS"]

    def peak_mib(self) -> float:
        return process.memory_mib(self.pid)["VmHWM"]

    def optimiser_mib(self) -> float:
        """The child's memory now, but for files such as the libraries that the two share."""
        sizes = map(process.memory_mib, process.children(self.pid))
        return sum(each.get("RssAnon", 0) + each.get("RssShmem", 0) for each in sizes)
