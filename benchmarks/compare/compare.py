"""Runs troupe beside its peers, each case in a process of its own, in interleaved rounds.

"scripts/bench pytorch" runs GPT-2 under PyTorch instead.
"scripts/bench paging" checks the targets for regions and sparse buffers.
"scripts/bench python" checks those for the Python package.
"""

import argparse
import json
import math
import random
import re
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from contenders import Contender, Failure, find_contenders, find_gpu
from verdicts import Figures, table

SAMPLES = Path(__file__).resolve().parent / "../../examples/traces"
LONGEST_CASE_SECONDS = 60

# These are slow and do not depend on the driver, so they are the ones to lose if time runs out.
LAST = ("holes", "smallest_device", "waiters")


class Contest:
    def __init__(self, contenders: list[Contender], traces: list[Path], deadline: float) -> None:
        self.contenders, self.traces, self.deadline = contenders, traces, deadline
        self.samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.seconds: dict[str, float] = {}  # That each case took when it was last played.
        self.failures: dict[tuple[str, str], str] = {}
        self.left_out: list[str] = []

    def play(self, case: str, length_ms: int) -> None:
        start = time.monotonic()
        if start >= self.deadline:
            self.left_out += [] if case in self.seconds else [case]
            return
        for each in random.sample(self.contenders, len(self.contenders)):
            if case not in each.cases or (case, each.name) in self.failures:
                continue
            # A case that has begun may run a little past the deadline.
            seconds = min(LONGEST_CASE_SECONDS, self.deadline + 5 - time.monotonic())
            try:
                for row, figure in each.run(case, length_ms, self.traces, seconds).items():
                    self.samples[row][each.name].append(figure)
            except Failure as why:
                self.failures[case, each.name] = str(why)
        self.seconds[case] = time.monotonic() - start

    def play_rounds(self, cases: dict[str, str], rounds: int, length_ms: int, end: float) -> int:
        """Starts no round after the first that would pass `end`. Returns how many it played."""
        most = {"all": rounds, "few": math.ceil(rounds / 3), "one": 1}
        for played in range(rounds):
            due = [case for case, kind in cases.items() if played < most[kind]]
            due.sort(key=LAST.__contains__)
            expected = sum(self.seconds.get(case, 0) for case in due)
            if played > 0 and (not due or time.monotonic() + expected > end):
                return played
            for case in due:
                self.play(case, length_ms)
        return rounds

    def medians(self) -> Figures:
        return {
            row: {name: statistics.median(values) for name, values in self.samples[row].items()}
            for row in sorted(self.samples)
        }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("programs", type=Path, help=argparse.SUPPRESS)
    add("traces", nargs="*", type=Path, help="RMM logs, in place of the samples")
    add("--quick", action="store_true", help="fewer and shorter rounds")
    add("--json", action="store_true", help="print {row: {contender: figure}}")
    add("--list", action="store_true", help="name the cases, and who plays each")
    add("--only", default=".*", metavar="REGEX", help="the cases to run, such as 'pair|weights'")
    add("--except", dest="but", default="", metavar="REGEX", help="the cases to leave out")
    add("--contenders", default=".*", metavar="REGEX", help="who plays, such as 'troupe|cub'")
    add("--rounds", type=int, metavar="N", help="the most rounds (default: 12, or 3 with --quick)")
    add("--seconds", type=float, default=math.inf, help="begin no case after this long")
    add("--gpu", action="store_true", help="exit with 77 if there is no GPU")
    given = parser.parse_intermixed_args()

    for pattern in (given.only, given.but, given.contenders):
        try:
            re.compile(pattern)
        except re.error as why:
            parser.error(f"{pattern!r} is not a regular expression: {why}")
    if given.rounds is not None and given.rounds < 1:
        parser.error("--rounds must be at least 1")
    given.traces = given.traces or sorted(SAMPLES.glob("*.csv"))
    if len({each.stem for each in given.traces}) < len(given.traces):
        parser.error("the logs' file names must differ, since they name the rows")
    return given


def main() -> int:
    start = time.monotonic()
    given = parse_arguments()
    gpu = find_gpu(given.programs)
    if given.gpu and gpu is None:
        print("Skipped: there is no GPU")
        return 77
    contenders = [
        each
        for each in find_contenders(given.programs, gpu)
        if re.fullmatch(given.contenders, each.name)
    ]
    cases = {
        case: kind
        for each in contenders
        for case, kind in each.cases.items()
        if re.fullmatch(given.only, case) and not re.fullmatch(given.but, case)
    }
    if not cases:
        print("No case matches. Try --list.", file=sys.stderr)
        return 2
    if given.list:
        for case in cases:
            print(f"{case:<22}", *(each.name for each in contenders if case in each.cases))
        return 0

    rounds, length_ms, seconds = (3, 30, 55) if given.quick else (12, 100, 220)
    contest = Contest(contenders, given.traces, start + given.seconds)
    end = start + (seconds if math.isinf(given.seconds) else given.seconds)
    played = contest.play_rounds(cases, given.rounds or rounds, length_ms, end)

    source = "Modelled, on a stand-in with an H100's prices" if gpu is None else "Measured on a GPU"
    caption = f"{source}. Rounds: {played}, in {time.monotonic() - start:.0f} s."
    print(caption, file=sys.stderr if given.json else sys.stdout)
    figures, names = contest.medians(), [each.name for each in contenders]
    print(json.dumps(figures, indent=1) if given.json else table(figures, names), flush=True)
    if contest.left_out:
        print("There was no time for:", *contest.left_out, file=sys.stderr)
    for failure in contest.failures.values():
        print(failure, file=sys.stderr)
    return 1 if contest.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
