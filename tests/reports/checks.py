"""What the viewers demand of a snapshot and of a timeline, from their documented formats."""

import io
import json
import pickle
import pickletools
from collections import defaultdict
from decimal import Decimal

VIEWERS_OPCODES = {
    *("PROTO", "STOP", "MARK", "MEMOIZE", "BINGET", "EMPTY_DICT", "SETITEMS", "EMPTY_LIST"),
    *("APPENDS", "TUPLE2", "SHORT_BINUNICODE", "BININT", "LONG1", "NEWTRUE", "NEWFALSE"),
    "BINUNICODE",
}
PAGE = 4096


def pages(address, size):
    return set(range(address // PAGE, (address + size) // PAGE))


def load_snapshot(path):
    data = path.read_bytes()
    assert {opcode.name for opcode, _, _ in pickletools.genops(io.BytesIO(data))} <= VIEWERS_OPCODES
    snapshot = pickle.loads(data)
    for segment in snapshot["segments"]:
        address = segment["address"]
        for block in segment["blocks"]:
            assert block["address"] == address and block["requested_size"] <= block["size"]
            address += block["size"]
        assert address == segment["address"] + segment["total_size"] < 2**53
    return snapshot


def blocks(snapshot, *states):
    return [b for each in snapshot["segments"] for b in each["blocks"] if b["state"] in states]


def label_of(segment):
    """Whose pages they are, or None for a heap's. Such a segment has no history."""
    names = [frame["name"] for frame in segment["blocks"][0]["frames"]]
    return next((name for name in names if name.startswith(("the region", "a sparse"))), None)


def undo_history(snapshot):
    """Goes back from the final state, as the viewer does, and must arrive at nothing."""
    heaps = {"segments": [each for each in snapshot["segments"] if not label_of(each)]}
    mapped = set().union(*(pages(s["address"], s["total_size"]) for s in heaps["segments"]))
    in_use = blocks(heaps, "active_allocated", "active_pending_free")
    active = {block["address"]: block["requested_size"] for block in in_use}
    for event in reversed(snapshot["device_traces"][-1]):
        action, address, size = event["action"], event.get("addr"), event["size"]
        if action == "alloc":
            assert active.pop(address) == size
        elif action == "free_requested":
            assert active[address] == size
        elif action == "free_completed":
            assert address not in active and address // PAGE in mapped
            active[address] = size
        elif action in ("segment_alloc", "segment_map"):
            assert pages(address, size) <= mapped
            mapped -= pages(address, size)
        elif action in ("segment_free", "segment_unmap"):
            assert not pages(address, size) & mapped
            mapped |= pages(address, size)
        elif action == "evict":
            assert address == 0 and size > 0
        else:
            assert action == "oom" and event["device_free"] >= 0
    assert not active and not mapped


class Timeline:
    """Slices must not overlap on a track, and each end of an arrow must lie inside one."""

    def __init__(self, path):
        events = json.loads(path.read_bytes().decode(), parse_float=Decimal)["traceEvents"]
        self.phases = defaultdict(list)
        for event in events:
            assert event["ph"] in "MXsfCbei" and event["ts"] >= 0 and event["name"]
            assert isinstance(event["pid"], int) and isinstance(event["tid"], int)
            self.phases[event["ph"]].append(event)

        named = [event for event in self.phases["M"] if event["name"] == "thread_name"]
        self.tracks = {event["tid"]: event["args"]["name"] for event in named}
        ends = dict.fromkeys(self.tracks, -1)
        for event in self.phases["X"]:
            assert event["ts"] > ends[event["tid"]] and event["dur"] > 0
            ends[event["tid"]] = event["ts"] + event["dur"]

        starts = {event["id"]: event for event in self.phases["s"]}
        self.arrows = [(self.around(starts.pop(e["id"])), self.around(e)) for e in self.phases["f"]]
        assert not starts and all(event["bp"] == "e" for event in self.phases["f"])
        assert all(source["ts"] + source["dur"] < target["ts"] for source, target in self.arrows)

        self.open_waits = {(e["name"], e["id2"]["local"]): e for e in self.phases["b"]}
        self.waits = [self.open_waits.pop((e["name"], e["id2"]["local"])) for e in self.phases["e"]]

    def around(self, point):
        (found,) = (
            each
            for each in self.phases["X"]
            if each["tid"] == point["tid"] and 0 < point["ts"] - each["ts"] < each["dur"]
        )
        return found

    def slices(self, track):
        return [event for event in self.phases["X"] if self.tracks[event["tid"]] == track]

    def counter(self, name, group=None):
        samples = (event["args"] for event in self.phases["C"] if group in (None, event["name"]))
        return [each[name] for each in samples if name in each]
