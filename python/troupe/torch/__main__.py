"""Runs a script or a module as python would, with troupe as PyTorch's CUDA allocator."""

import os
import runpy
import sys

from . import InstallError, install

USAGE = f"""{__doc__}

  python -m troupe.torch SCRIPT [ARGUMENT...]
  python -m troupe.torch -m MODULE [ARGUMENT...]"""


def main() -> None:
    words = sys.argv[1:]
    if words[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    as_module = words[:1] == ["-m"]
    words = words[as_module:]
    if not words or words[0].startswith("-"):
        print(USAGE, file=sys.stderr)
        sys.exit(2)
    if not as_module and not os.path.exists(words[0]):
        print(f"troupe.torch: there is no file {words[0]}", file=sys.stderr)
        sys.exit(2)

    try:
        install()
    except InstallError as why:
        sys.exit(f"troupe.torch: {why}")

    sys.argv = words
    if as_module:
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(words[0]))
    runpy.run_path(os.path.abspath(words[0]), run_name="__main__")


if __name__ == "__main__":
    main()
