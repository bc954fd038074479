"""Runs troupe-decode, and reads what it prints."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Request = dict[str, Any]
UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


class Run:
    def __init__(self, requests: Sequence[Request] | str | Path, *arguments: str | Path) -> None:
        """`requests` is a list, a file's text, or its path."""
        path = requests if isinstance(requests, Path) else Path("/dev/stdin")
        if not isinstance(requests, str | Path):
            requests = "".join(json.dumps(each) + "\n" for each in requests)
        ended = subprocess.run(
            [os.environ["DECODE_PROGRAM"], *arguments, path],
            input=requests if isinstance(requests, str) else "",
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        print(ended.stdout, ended.stderr)
        self.code = ended.returncode
        self.report = ended.stderr
        self.as_they_ended = [json.loads(line) for line in ended.stdout.splitlines()]
        self.answers = sorted(self.as_they_ended, key=lambda answer: answer["line"])

    def column(self, key: str) -> list[Any]:
        return [answer[key] for answer in self.answers]

    def row(self, name: str) -> list[float]:
        """The numbers in a row of the report, with sizes in bytes."""
        (text,) = re.findall(rf"^{name} +(\d.*)$", self.report, re.MULTILINE)
        return [float(n) * UNITS[unit or "B"] for n, unit in re.findall(r"([\d.]+) ?(\w*B)?", text)]

    def model(self, name: str) -> dict[str, float]:
        columns = "steps", "mean batch", "weights", "loaded", "evicted", "saved", "evictions"
        return dict(zip(columns, self.row(name), strict=True))

    def assert_refused(self, *words: str) -> None:
        assert (self.code, self.answers) == (1, [])
        for each in words:
            assert each in self.report
