"""scripts/snapshot_to_trace.py, on snapshots that a toy allocator makes."""

import gzip
import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from replay_tools_test import MIB, report

SCRIPT = Path(__file__).parents[2] / "scripts/snapshot_to_trace.py"


class Torch:
    """Gives each block a segment of 4 MiB, which it keeps for that stream's next."""

    def __init__(self, device=0):
        self.device, self.segments, self.trace, self.live_after = device, [], [], []

    def note(self, action, segment, size):
        entry = {"action": action, "addr": segment["address"], "stream": segment["stream"]}
        self.trace.append(entry | {"size": size, "time_us": 3_723_000_004 + len(self.trace)})
        self.live_after.append(sum(each["blocks"][0]["requested_size"] for each in self.live()))

    def live(self):
        return [each for each in self.segments if each["blocks"][0]["state"] != "inactive"]

    def alloc(self, size, stream=0):
        idle = [s for s in self.segments if s["stream"] == stream and s not in self.live()]
        if not idle:
            idle = [{"address": (len(self.trace) + 1) << 22, "stream": stream}]
            self.note("segment_alloc", idle[0], 4 * MIB)
            self.segments.append(idle[0])
        used = {"size": 3 * MIB, "requested_size": size, "state": "active_allocated"}
        blocks = [used, {"size": MIB, "requested_size": 0, "state": "inactive"}]
        idle[0].update(device=self.device, total_size=4 * MIB, blocks=blocks)
        self.note("alloc", idle[0], size)
        return idle[0]

    def free(self, segment, completes=True):
        block = segment["blocks"][0]
        block["state"] = "active_pending_free"
        self.note("free_requested", segment, block["requested_size"])
        if completes:
            block["state"] = "inactive"
            self.note("free_completed", segment, block["requested_size"])

    def empty_cache(self):
        for segment in [each for each in self.segments if each not in self.live()]:
            self.segments.remove(segment)
            self.note("segment_free", segment, 4 * MIB)

    def snapshot(self, start=0):
        traces = [[]] * self.device + [self.trace[start:]]
        return {"segments": self.segments, "device_traces": traces}


def small():
    torch = Torch()
    torch.alloc(100)
    torch.free(torch.alloc(2000, stream=0x55D0))
    torch.empty_cache()
    return torch


def run(*arguments, code=0, **options):
    ended = subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, **options)
    assert ended.returncode == code, ended.stderr
    return ended.stdout.decode(), ended.stderr.decode()


def convert(snapshot, *flags, code=0):
    content = snapshot if isinstance(snapshot, bytes) else pickle.dumps(snapshot, 4)
    return run("-", "-", *flags, input=content, code=code)


def figure(summary, label):
    return int(re.search(label + r" .*\((\d+) bytes\)", summary)[1])


def test_the_log_and_what_pytorch_reserved(tmp_path):
    (tmp_path / "in.pickle").write_bytes(pickle.dumps(small().snapshot(start=2)))
    summary, _ = run(tmp_path / "in.pickle", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == (
        "Thread,Time,Action,Pointer,Size,Stream\n"
        "0,01:02:03.000007,allocate,0x400000,100,0\n"
        "0,01:02:03.000007,allocate,0xc00000,2000,0x55d0\n"
        "0,01:02:03.000009,free,0xc00000,2000,0x55d0\n"
    )
    assert figure(summary, "peak reserved") == 8 * MIB
    assert figure(summary, "final reserved") == 4 * MIB
    assert os.access(SCRIPT, os.X_OK)


def test_a_recording_that_began_anywhere_replays_with_the_true_peak(rng):
    torch, held = Torch(), []
    for step in range(200):
        if rng.random() < (0.7 if step < 100 else 0.4) or not held:
            held.append(torch.alloc(rng.randrange(1, 3 * MIB), rng.choice([0, 0x10, 0x20])))
        else:
            torch.free(held.pop(rng.randrange(len(held))), completes=rng.random() < 0.9)
        if step % 50 == 49:
            torch.empty_cache()
    for start in [1, len(torch.trace), *rng.sample(range(1, len(torch.trace)), 4)]:
        log, summary = convert(torch.snapshot(start))
        replayed = report(log)
        peak = max(torch.live_after[start - 1 :])
        assert replayed["peak_live_bytes"] == figure(summary, "peak live") == peak
        assert replayed["leaked_bytes"] == torch.live_after[-1]
        assert "missing" not in summary


def test_json_and_every_pickle_give_the_same_log():
    snapshot = small().snapshot()
    text = json.dumps(snapshot, indent=1).replace("\n", "\r\n").replace(": 2000", ": 2e3")
    forms = [pickle.dumps(snapshot, protocol) for protocol in (0, 1, 2, 5)]
    forms += [text.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16")]
    assert {convert(each) for each in forms} == {convert(snapshot)}


def test_the_busiest_device_is_the_default():
    busy = Torch(device=2)
    for _ in range(9):
        busy.free(busy.alloc(77))
    both = {
        "segments": small().segments + busy.segments,
        "device_traces": [small().trace, [], busy.trace],
    }
    log, summary = convert(both)
    assert report(log)["peak_live_bytes"] == 77 and "Other devices in the snapshot: 0." in summary
    assert convert(both, "--device", "0")[0] == convert(small().snapshot())[0]
    assert "only on 0, 2" in convert(both, "--device", "1", code=2)[1]


def test_failures_are_kept_and_remarks_are_not():
    torch = small()
    torch.trace += [{"action": "oom", "size": 2**40, "device_free": 5}, {"action": "snapshot"}]
    log, summary = convert(torch.snapshot())
    assert report(log)["skipped_failures"] == 1 and "out of memory: 1, of up to 1024" in summary


def test_expandable_segments_count_as_reserved():
    torch = small()
    for action in ("segment_map", "segment_unmap"):
        torch.note(action, torch.segments[0], 20 * MIB)
    assert figure(convert(torch.snapshot())[1], "peak reserved") == 24 * MIB


def test_without_a_history_the_log_is_the_final_state():
    for snapshot in ({"segments": small().segments}, small().segments):
        log, summary = convert(snapshot)
        assert report(log)["peak_live_bytes"] == 100 and "no history" in summary


def test_a_history_too_short_to_explain_the_cache_is_none(tmp_path):
    torch = Torch()
    for each in [torch.alloc(3 * MIB) for _ in range(4)]:
        torch.free(each)
    torch.alloc(2 * MIB)
    torch.free(torch.alloc(MIB))
    torch.alloc(MIB)
    failure = {"action": "oom", "size": 2**40}
    for events in (torch.trace[-1:], torch.trace[-2:], torch.trace[-5:], [failure, failure]):
        content = pickle.dumps({"segments": torch.segments, "device_traces": [events]})
        summary, _ = run("-", tmp_path / "log.csv", input=content)
        assert "no history" in summary and "Compare" not in summary
    for start in (0, 2):
        summary, _ = run("-", tmp_path / "log.csv", input=pickle.dumps(torch.snapshot(start)))
        assert "no history" not in summary and "Compare" in summary


def test_nor_does_a_long_history_of_small_blocks_explain_a_large_cache():
    torch = Torch()
    for each in [torch.alloc(3 * MIB) for _ in range(40)]:
        torch.free(each)
    start = len(torch.trace)
    for _ in range(300):
        torch.free(torch.alloc(3 * MIB))
    assert "no history" in convert(torch.snapshot(start))[1]


def test_the_replayer_names_the_converter_when_it_is_given_a_snapshot():
    forms = []
    for snapshot in (small().snapshot(), small().segments):
        forms += [pickle.dumps(snapshot, protocol) for protocol in range(6)]
        forms += [json.dumps(snapshot).encode(each) for each in ("utf-8", "utf-8-sig", "utf-16")]
    for content in forms:
        command = [os.environ["REPLAY_PROGRAM"], "-"]
        ended = subprocess.run(command, input=content, capture_output=True)
        assert ended.returncode == 2 and SCRIPT.name.encode() in ended.stderr, content[:8]
    assert report("[run 1] (draft)\n" + convert(small().snapshot())[0])["peak_live_bytes"] == 2100


@pytest.mark.parametrize("lost", [1, 3, 4, 6, 7])
def test_a_history_with_a_gap_still_ends_in_the_final_state(lost):
    torch = Torch()
    for size in (10, 20):
        torch.free(torch.alloc(size))
    torch.alloc(30)
    torch.free(torch.alloc(40))
    del torch.trace[lost]
    log, summary = convert(torch.snapshot())
    assert report(log)["leaked_bytes"] == 30
    assert ("missing from the history: 1" in summary) == (lost != 1)


def test_frees_that_were_only_requested_serve_when_completions_were_skipped():
    torch = small()
    torch.trace = [each for each in torch.trace if each["action"] != "free_completed"]
    log, summary = convert(torch.snapshot())
    assert report(log)["leaked_bytes"] == 100 and "missing" not in summary


def test_a_pickle_runs_no_code(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert "only plain data" in convert({"segments": [Maker()]}, code=2)[1]
    assert os.listdir(tmp_path) == []


def with_entry(**entry):
    return {"segments": [], "device_traces": [[{"action": "alloc", "addr": 8, "size": 1} | entry]]}


BAD = {
    "is empty": b"",
    "neither a pickle nor JSON": b"Thread,Time,Action\n",
    "archive": gzip.compress(b"{}"),
    "pickle is cut short": pickle.dumps(small().snapshot())[:-40],
    "JSON is cut short": json.dumps(small().snapshot()).encode()[:-40],
    "damaged": b"\x80\x02}r\xff\xff\xff\x7f.",
    "persistent id": b"\x80\x02NQ.",
    "not a memory snapshot": {"traceEvents": []},
    "no memory and no events": {"segments": [], "device_traces": [[]]},
    "segments is 3, not a list": {"segments": 3},
    "segments[0] has no 'total_size'": {"segments": [{"address": 8}]},
    "add up to 0 bytes, not 8": {"segments": [{"address": 8, "total_size": 8, "blocks": []}]},
    "another block's": {"segments": small().segments * 2},
    "'size' of device_traces[0][0] is '1,2'": with_entry(size="1,2"),
    "out of range": with_entry(stream=-1),
    "is null": with_entry(addr=0),
}


@pytest.mark.parametrize("words", BAD)
def test_a_wrong_file_is_refused_in_one_line(words):
    log, error = convert(BAD[words], code=2)
    assert words in error and error.count("\n") == 1 and log == ""


def test_a_failure_changes_no_file(tmp_path):
    files = {"a": pickle.dumps(small().snapshot()), "b.pickle": b"kept", "c.csv": b"kept"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for source, target, code, words in [
        ("a", "./a", 2, "is the input"),
        ("a", "b.pickle", 2, "named like a snapshot"),
        ("b.pickle", "c.csv", 2, "neither"),
        ("absent", "c.csv", 2, "No such file"),
        ("a", "absent/c.csv", 3, "No such file"),
        ("a", "/dev/full", 3, "No space"),
    ]:
        assert words in run(source, target, code=code, cwd=tmp_path)[1]
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == files
