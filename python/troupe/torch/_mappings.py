"""Notices host memory that is only a view of a file, as `from_pretrained` leaves its weights."""

import os
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple


class _Mapping(NamedTuple):
    start: int
    end: int
    path: Path
    offset: int


class FileMappings:
    """The process's private mappings of files, at one moment, that it has not written to."""

    def __init__(self) -> None:
        self._all: list[_Mapping] = []
        try:
            lines = Path("/proc/self/smaps").read_bytes().splitlines()
        except OSError:
            return
        candidate: list[bytes] | None = None
        for line in lines:
            words = line.split(maxsplit=5)
            if not words[0].endswith(b":"):
                candidate = words if len(words) == 6 and words[1].endswith(b"p") else None
            elif words[0] in (b"Anonymous:", b"Swap:") and words[1] != b"0":
                candidate = None  # The kernel has copied a page, to let it be written.
            elif words[0] == b"VmFlags:" and candidate is not None:  # A mapping's last line.
                self._add(*candidate)

    def find(self, address: int, size: int) -> tuple[Path, int] | None:
        """The file and the offset that have these bytes."""
        index = bisect_right(self._all, address, key=lambda each: each.start) - 1
        if index < 0 or address + size > self._all[index].end:
            return None
        found = self._all[index]
        return found.path, found.offset + address - found.start

    def _add(self, *fields: bytes) -> None:
        addresses, _, offset, _, inode, name = fields
        path = Path(os.fsdecode(name))
        try:
            if not path.is_file() or path.stat().st_ino != int(inode):
                return  # It has been deleted or replaced.
        except OSError:
            return
        start, end = (int(each, 16) for each in addresses.split(b"-"))
        self._all.append(_Mapping(start, end, path, int(offset, 16)))
