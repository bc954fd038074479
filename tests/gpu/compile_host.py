"""Compiles the bundle's extension module for this Python, which need not be the builder's."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
NANOBIND = SOURCES / "nanobind"
PACKAGE = SOURCES.parent / "python" / "troupe"


def main() -> int:
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    folders = SOURCES, SOURCES / "include", NANOBIND / "include", NANOBIND / "ext/robin_map/include"
    options = [
        *("-std=c++20", "-Os", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"),
        *(f"-I{folder}" for folder in (*folders, sysconfig.get_path("include"))),
    ]
    with tempfile.TemporaryDirectory() as work:
        own = Path(work, "host.cpp")
        files = sorted(SOURCES.glob("python/host/*.cpp"))
        own.write_text("".join(f"#include <python/host/{each.name}>\n" for each in files))
        sources = own, NANOBIND / "src/nb_combined.cpp"
        objects = {each: f"{work}/{each.stem}.o" for each in sources}
        jobs = [
            subprocess.Popen([*compiler, *options, "-c", source, "-o", made])
            for source, made in objects.items()
        ]
        if any([each.wait() for each in jobs]):
            return 1
        module = PACKAGE / f"_host{sysconfig.get_config_var('EXT_SUFFIX')}"
        library = PACKAGE / "lib" / "libtroupe.so.0"
        link = ["-shared", "-Wl,-rpath,$ORIGIN/lib", *objects.values(), library, "-o", module]
        return subprocess.run([*compiler, *link]).returncode


if __name__ == "__main__":
    sys.exit(main())
