#!/usr/bin/env python3
"""Turns a PyTorch memory snapshot into an allocation log for troupe-replay.

Record one with torch.cuda.memory._record_memory_history(), run the workload, and save it with
torch.cuda.memory._dump_snapshot("snapshot.pickle"). The same data as JSON will do too.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import pickle
import reprlib
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

MOST_FILE_BYTES = 2 << 30
MOST_BLOCKS = 10_000_000
HEADER = "Thread,Time,Action,Pointer,Size,Stream\n"
HOW_TO_SAVE = "save one with torch.cuda.memory._dump_snapshot"

PENDING_STATES = ("active_pending_free", "active_awaiting_free")
GROWTH = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
ACTIONS = {"alloc", "free", "free_requested", "free_completed", "oom", *GROWTH}


class BadInput(Exception):
    """Something that the user can put right. The message says what."""


class Block(NamedTuple):
    size: int
    stream: int


class Event(NamedTuple):
    action: str
    address: int
    block: Block
    time_us: int


@dataclass
class Device:
    """What a snapshot says of one device: its state at the end, and the events that led there."""

    events: list[Event] = field(default_factory=list)
    blocks: dict[int, Block] = field(default_factory=dict)  # The live ones, by address.
    reserved: int = 0
    has_pending_blocks: bool = False
    has_private_pools: bool = False


@dataclass
class Log:
    rows: list[Event]
    earlier_blocks: int  # That were live before the recording.
    gaps: int  # Events that the recording must have missed.


# Loading.


class PlainUnpickler(pickle.Unpickler):
    """A pickle can run code only through a class or function that it names."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise BadInput(
            f"it names the Python object {reprlib.repr(f'{module}.{name}')}, and a snapshot holds "
            f"only plain data; {HOW_TO_SAVE}"
        )


def bound_memory(file_bytes: int) -> None:
    """One damaged byte can make the unpickler clear a table of 64 GiB."""
    if sys.platform == "linux":
        import resource

        most = (1 << 30) + 100 * file_bytes
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or soft > most:
            resource.setrlimit(resource.RLIMIT_DATA, (most, hard))


def is_pickle(start: bytes) -> bool:
    """False for JSON. Refuses anything else."""
    if not start:
        raise BadInput("it is empty")
    if start.startswith((b"PK\3\4", b"\x1f\x8b")):
        raise BadInput(f"it is an archive, or from torch.save; unpack it, or {HOW_TO_SAVE}")
    if start.startswith(b"version https://git-lfs"):
        raise BadInput("it is a Git LFS pointer; fetch the file with 'git lfs pull'")
    if start.startswith((b"\x80", b"(d", b"}q")):
        return True
    if start.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n")[:1] in (b"{", b"[", b""):
        return False
    raise BadInput(f"it is neither a pickle nor JSON, but starts with {start[:24]!r}")


def load(path: str) -> Any:
    too_large = BadInput(f"a snapshot may have at most {format_bytes(MOST_FILE_BYTES)}")
    try:
        with open(0 if path == "-" else path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MOST_FILE_BYTES:
                raise too_large
            content = bytearray(file.read(4096))
            pickled = is_pickle(bytes(content))
            while chunk := file.read(1 << 20):
                content += chunk
                if len(content) > MOST_FILE_BYTES:
                    raise too_large
    except OSError as why:
        raise BadInput(f"cannot read it: {why.strerror}") from None

    bound_memory(len(content))
    try:
        return PlainUnpickler(io.BytesIO(content)).load() if pickled else json.loads(content)
    except BadInput:
        raise
    except MemoryError:
        raise BadInput("it is damaged, or needs more memory than there is") from None
    except Exception as why:  # The unpickler may raise nearly anything.
        kind, cause = "pickle" if pickled else "JSON", " ".join(str(why).split())
        raise BadInput(f"the {kind} is cut short or damaged: {cause[:200]}") from None


# Checking. `where` is the path to a record, for messages.


def member(record: Any, key: str, where: str, default: Any = None) -> Any:
    if not isinstance(record, dict):
        raise BadInput(f"{where} is {reprlib.repr(record)}, not a dictionary")
    value = record.get(key)
    if value is None and default is None:
        raise BadInput(f"{where} has no '{key}'")
    return default if value is None else value


def number(record: Any, key: str, where: str, default: int | None = None) -> int:
    value = member(record, key, where, default)
    if isinstance(value, float) and value.is_integer() and value <= 2**53:
        value = int(value)  # As some JSON writers leave it.
    if type(value) is not int or not 0 <= value < 2**64:
        shown = "out of range" if type(value) is int else reprlib.repr(value)
        raise BadInput(f"the '{key}' of {where} is {shown}; it must be a whole number of 64 bits")
    return value


def items(value: Any, where: str) -> Iterator[tuple[Any, str]]:
    if not isinstance(value, (list, tuple)):
        raise BadInput(f"{where} is {reprlib.repr(value)}, not a list")
    return ((each, f"{where}[{index}]") for index, each in enumerate(value))


def read_segment(segment: Any, where: str, device: Device) -> None:
    start, total = number(segment, "address", where), number(segment, "total_size", where)
    stream = number(segment, "stream", where, 0)
    device.reserved += total
    device.has_private_pools |= segment.get("segment_pool_id") not in (None, (0, 0), [0, 0])

    address = start  # Older versions give no block's address, but all list them in order.
    for block, place in items(member(segment, "blocks", where), f"{where}.blocks"):
        size, state = number(block, "size", place), member(block, "state", place)
        if state == "active_allocated" or state in PENDING_STATES:
            if address == 0 or address in device.blocks:
                raise BadInput(f"{place} is at {address:#x}, which is null or another block's")
            device.blocks[address] = Block(number(block, "requested_size", place, size), stream)
            device.has_pending_blocks |= state in PENDING_STATES
        elif state != "inactive":
            raise BadInput(f"{place} has the unknown state {reprlib.repr(state)}")
        address += size
    if address - start != total:
        raise BadInput(f"the blocks of {where} add up to {address - start} bytes, not {total}")


def read_events(entries: Any, where: str) -> Iterator[Event]:
    for entry, place in items(entries, where):
        action = member(entry, "action", place)
        if not isinstance(action, str):
            raise BadInput(f"the 'action' of {place} is {reprlib.repr(action)}, not text")
        if action in ACTIONS:  # The others are remarks, and new versions add more.
            address = 0 if action == "oom" else number(entry, "addr", place)
            if address == 0 and action != "oom":
                raise BadInput(f"the 'addr' of {place} is null")
            block = Block(number(entry, "size", place), number(entry, "stream", place, 0))
            yield Event(action, address, block, number(entry, "time_us", place, 0))


def read_devices(snapshot: Any) -> dict[int, Device]:
    """Those that have memory or events, by number."""
    if isinstance(snapshot, list):  # From torch.cuda.memory_snapshot().
        snapshot = {"segments": snapshot}
    if not isinstance(snapshot, dict) or "segments" not in snapshot:
        raise BadInput(f"it has no 'segments', so it is not a memory snapshot; {HOW_TO_SAVE}")

    devices: dict[int, Device] = {}
    blocks = 0
    for segment, where in items(snapshot["segments"], "segments"):
        device = devices.setdefault(number(segment, "device", where, 0), Device())
        read_segment(segment, where, device)
        blocks += len(segment["blocks"])
        if blocks > MOST_BLOCKS:
            raise BadInput(f"a snapshot may have at most {MOST_BLOCKS} blocks")
    traces = items(member(snapshot, "device_traces", "it", []), "device_traces")
    for index, (entries, where) in enumerate(traces):
        if events := list(read_events(entries, where)):
            devices.setdefault(index, Device()).events = events
    return devices


def choose(devices: dict[int, Device], wanted: int | None) -> int:
    if not devices:
        raise BadInput("it has no memory and no events on any device")
    if wanted is None:
        return max(sorted(devices), key=lambda n: (len(devices[n].events), devices[n].reserved))
    if wanted not in devices:
        raise BadInput(f"it has nothing on device {wanted}, only on {listed(sorted(devices))}")
    return wanted


# Converting.


def convert(device: Device) -> Log:
    """A block was live before the recording if its first event is a free, or if it is live at the
    end and has no event. Where events are missing, the log makes up for them as late as it can."""
    # Until a free completes, another stream may be using the block. But a recording may skip those.
    frees = {"free", "free_completed"}
    if not device.has_pending_blocks and not any(each.action in frees for each in device.events):
        frees = {"free_requested"}

    earlier: dict[int, Block] = {}
    live: dict[int, Block] = {}
    seen: set[int] = set()
    rows: list[Event] = []
    gaps = 0
    for action, address, block, time_us in device.events:
        if action == "oom":
            rows.append(Event("allocate failure", 0, block, time_us))
        elif action == "alloc":
            if address in live:
                gaps += 1
                rows.append(Event("free", address, live[address], time_us))
            live[address] = block
            seen.add(address)
            rows.append(Event("allocate", address, block, time_us))
        elif action in frees:
            if address not in seen:
                earlier[address] = live[address] = block
                seen.add(address)
            if address in live:
                rows.append(Event("free", address, live.pop(address), time_us))
            else:
                gaps += 1

    start_us, end_us = (rows[0].time_us, rows[-1].time_us) if rows else (0, 0)
    for address in sorted(live.keys() - device.blocks.keys()):
        gaps += 1
        rows.append(Event("free", address, live[address], end_us))
    for address in sorted(device.blocks.keys() - live.keys()):
        if address in seen:
            gaps += 1
            rows.append(Event("allocate", address, device.blocks[address], end_us))
        else:
            earlier[address] = device.blocks[address]

    opening = [Event("allocate", at, earlier[at], start_us) for at in sorted(earlier)]
    return Log(opening + rows, len(earlier), gaps)


def peak_live(log: Log) -> int:
    live = peak = 0
    for row in log.rows:
        live += {"allocate": row.block.size, "free": -row.block.size}.get(row.action, 0)
        peak = max(peak, live)
    return peak


def reserved_backwards(device: Device) -> Iterator[int]:
    """Found by undoing the events from the end, which is the one moment that is known."""
    reserved = device.reserved
    yield reserved
    for event in reversed(device.events):
        reserved -= GROWTH.get(event.action, 0) * event.block.size
        yield reserved


# A cache that is over this many times the peak of live bytes was made for other work.
WORST_FRAGMENTATION = 8


def has_history(device: Device, log: Log) -> bool:
    """False if the events could not even have used the cache that they began with. Then it was
    earlier work that needed the memory, and the log would fit in far less than the workload."""
    *_, reserved_at_start = reserved_backwards(device)
    live_at_start = sum(row.block.size for row in log.rows[: log.earlier_blocks])
    allocations = [each.block.size for each in device.events if each.action == "alloc"]
    return (
        len(device.events) > 1
        and bool(allocations)
        and live_at_start + sum(allocations) >= reserved_at_start
        and WORST_FRAGMENTATION * peak_live(log) >= reserved_at_start
    )


# Writing.


def lines_of(log: Log) -> Iterator[str]:
    yield HEADER
    for action, address, (size, stream), time_us in log.rows:
        seconds, micros = divmod(time_us, 1_000_000)
        time = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{micros:06}"
        pointer = hex(address) if address else "(nil)"
        yield f"0,{time},{action},{pointer},{size},{hex(stream) if stream else 0}\n"


def is_same_file(a: str, b: str) -> bool:
    return os.path.exists(a) and os.path.exists(b) and os.path.samefile(a, b)


def write(log: Log, name: str) -> None:
    """Replaces a file whole or not at all. Pipes and devices take the text as it comes."""
    if name == "-" or (os.path.exists(name) and not os.path.isfile(name)):
        with open(1 if name == "-" else name, "w", newline="", closefd=name != "-") as stream:
            stream.writelines(lines_of(log))
        return
    path = Path(os.path.realpath(name))
    draft = path.parent / f".troupe-{os.urandom(4).hex()}"
    try:
        with draft.open("x", newline="") as file:
            if path.exists():
                path.open("a").close()  # A rename would replace even a read-only file.
                shutil.copymode(path, draft)
            file.writelines(lines_of(log))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def format_bytes(count: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << power:
            return f"{count / (1 << power):.2f} {unit}"
    return f"{count} B"


def listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers))


def summary(devices: dict[int, Device], index: int, log: Log) -> Iterator[str]:
    def size(count: int) -> str:
        return f"{format_bytes(count)} ({count} bytes)"

    device = devices[index]
    yield f"Converted device {index}."
    yield f"  rows                      {len(log.rows)}"
    yield f"  streams                   {len({row.block.stream for row in log.rows})}"
    yield f"  blocks live at the start  {log.earlier_blocks}"
    yield f"  peak live                 {size(peak_live(log))}"
    yield f"  PyTorch's peak reserved   {size(max(reserved_backwards(device)))}"
    yield f"  PyTorch's final reserved  {size(device.reserved)}"
    if others := sorted(devices.keys() - {index}):
        yield f"Other devices in the snapshot: {listed(others)}. Choose one with --device."
    if not has_history(device, log):
        yield (
            "The snapshot has no history of the work that PyTorch reserved this memory for, so the "
            "log is little more than the blocks that were live at the end, and cannot show a "
            "saving. Call torch.cuda.memory._record_memory_history() before the workload."
        )
    if failures := [row.block.size for row in log.rows if row.action == "allocate failure"]:
        yield (
            f"Requests that ran out of memory: {len(failures)}, of up to "
            f"{format_bytes(max(failures))}. A replay skips them, so the workload needs more."
        )
    if log.gaps:
        yield f"Events missing from the history: {log.gaps}. The figures are approximate."
    if device.has_private_pools:
        yield "It has private pools, as CUDA graphs do. A replay reuses their free memory."


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="Exit codes: 0 converted, 2 bad input, 3 the log was not written.",
    )
    parser.add_argument("input", metavar="IN", help="the snapshot, or - for standard input")
    parser.add_argument("output", metavar="OUT", help="the log, or - for standard output")
    parser.add_argument("--device", type=int, metavar="N", help="default: the one with most events")
    chosen = parser.parse_args()
    source, target = chosen.input, chosen.output

    def fail(code: int, reason: str) -> int:
        print(f"{parser.prog}: {reason}", file=sys.stderr)
        return code

    if is_same_file("/dev/stdin" if source == "-" else source, target):
        return fail(2, f"{target!r} is the input; write to another file")
    if target.lower().endswith((".pickle", ".pkl", ".json")):  # As when *.pickle matches two.
        return fail(2, f"{target!r} is named like a snapshot; OUT is the log to write, a CSV file")
    if is_same_file(target, "/dev/stdout"):
        target = "-"

    try:
        devices = read_devices(load(source))
        index = choose(devices, chosen.device)
        log = convert(devices[index])
    except BadInput as why:
        return fail(2, f"{source!r}: {why}")
    except MemoryError:
        return fail(2, f"{source!r}: it needs more memory than there is")
    try:
        write(log, target)
    except OSError as why:
        return fail(3, f"cannot write {target!r}: {why.strerror}")

    report = sys.stderr if target == "-" else sys.stdout
    print(*summary(devices, index, log), sep="\n", file=report)
    if target != "-" and target.isprintable() and has_history(devices[index], log):
        print(f"Compare with: troupe-replay {shlex.quote(target)} --find-limit")
    return 0


if __name__ == "__main__":
    sys.exit(main())
