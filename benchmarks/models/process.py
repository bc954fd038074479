"""What Linux tells of a process, and the page cache."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path


def memory_mib(pid: int) -> dict[str, float]:
    """VmRSS, VmHWM and so on. It is empty once the process has ended."""
    with suppress(FileNotFoundError, ProcessLookupError):
        status = Path(f"/proc/{pid}/status").read_text()
        return {name: int(kib) / 1024 for name, kib in re.findall(r"(\w+):\s*(\d+) kB", status)}
    return {}


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def children(pid: int) -> list[int]:
    found: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            found += map(int, listing.read_text().split())
    return found


def open_files(pid: int, folder: Path) -> list[Path]:
    """Paths that reach a process's files in a folder, even those that have no name."""
    found = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):  # It has been closed.
            if descriptor.readlink().parent == folder:
                found.append(descriptor)
    return found


def disk_reads_mib(pid: int) -> float:
    return int(re.findall(r"read_bytes: (\d+)", Path(f"/proc/{pid}/io").read_text())[0]) / 2**20


def drop_from_page_cache(*paths: Path) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `action` on another thread, with pauses of `seconds`."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    with ThreadPoolExecutor(1) as thread:
        repeated = thread.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeated.result()
