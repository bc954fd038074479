"""Runs the cases here under PyTorch's allocator and under troupe's, and compares their results.

Arguments go to pytest. Exits with 0 if all is well, 1 if not, and 77 if nothing can run.
"""

import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

SKIPPED = 77
ALLOCATORS = "pytorch", "troupe"


def reason_to_skip() -> str | None:
    for module in "torch", "transformers", "pytest":
        if importlib.util.find_spec(module) is None:
            return f"{sys.executable} has no {module}"
    import torch

    return None if torch.cuda.is_available() else f"PyTorch {torch.__version__} has no GPU"


def main() -> int:
    if reason := reason_to_skip():
        print(f"Skipped: {reason}")
        return SKIPPED

    pytest = [sys.executable, "-B", "-m", "pytest", "-ra", "-p", "no:cacheprovider", *sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        # A process can choose its allocator only once.
        runs = {}
        for each in ALLOCATORS:
            with open(f"{folder}/{each}.log", "w") as log:
                runs[each] = subprocess.Popen(
                    [*pytest, f"--allocator={each}", f"--digests={folder}/{each}.json"],
                    cwd=Path(__file__).parent,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                )
        for each, run in runs.items():
            run.wait()
            print(Path(f"{folder}/{each}.log").read_text(), flush=True)
        if any(run.returncode != 0 for run in runs.values()):
            return 1
        theirs, ours = (json.loads(Path(f"{folder}/{it}.json").read_text()) for it in ALLOCATORS)

    differing = [case for case in theirs | ours if theirs.get(case) != ours.get(case)]
    if differing:
        print("Results differ between the allocators in", ", ".join(differing))
    elif ours:
        print(
            f"Results are bit-equal: {sum(map(len, ours.values()))} tensors of {len(ours)} cases."
        )
    else:
        print("Results were not compared, since only a real GPU computes any.")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
