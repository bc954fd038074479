import csv
import json
import os
import random
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from checks import Timeline, blocks, label_of, load_snapshot, undo_history

MIB = 1 << 20
TRACES = Path(__file__).parents[2] / "examples/traces"
IO = 'stream "i/o "\\\n\x01\ufffd\ufffd\ufffd\ufffd \xe9\U0001f600"'


@pytest.fixture(params=["cpu", "cpu, in segments", "cuda:1"])
def device(request, monkeypatch):
    """Chooses the device for the programs, and gives the stem of its files' names."""
    name = request.param.split(",")[0]
    if name != "cpu":
        monkeypatch.setenv("LD_LIBRARY_PATH", os.getenv("STANDINS") or pytest.skip("no stand-in"))
    monkeypatch.setenv("TROUPE_DEVICE", name)
    monkeypatch.setenv("TROUPE_VIRTUAL_MEMORY", "off" if "segments" in request.param else "on")
    return name.replace(":", "")


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TROUPE_RECORDING", "a folder/below")
    monkeypatch.setenv("TROUPE_DEVICE", "cpu")
    return tmp_path / "a folder/below/run-1"


def run(program, *words, **settings):
    environment = os.environ | {f"TROUPE_{key.upper()}": value for key, value in settings.items()}
    done = subprocess.run(
        [os.environ[program], *map(str, words)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def replay(log, **settings):
    return json.loads(run("REPLAY", "--json", log, **settings).stdout)


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_recording_replays_to_the_same_peaks(recording):
    first = replay(TRACES / "bert_serve.csv")
    second = replay(recording / "cpu.csv")
    for figure in ("events", "peak_live_bytes", "peak_reserved_bytes", "driver_calls"):
        assert second[figure] == first[figure] > 0

    timeline = Timeline(recording / "timeline.json")
    assert max(timeline.counter("reserved bytes")) == first["peak_reserved_bytes"]
    assert 0 <= max(timeline.counter("live bytes")) - first["peak_live_bytes"] < MIB / 8
    assert timeline.counter("live bytes")[-1] == 0
    assert (recording.parent / "run-2/cpu.csv").exists()


def test_the_log_has_every_request_and_the_stream_that_used_a_block_last(device, recording):
    run("WORKLOAD", "pipeline", limit="16MiB")
    log = rows(recording / f"{device}.csv")
    assert [(row["Action"], int(row["Size"]), row["Stream"]) for row in log][:9] == [
        ("allocate", 10 * MIB - 1, "0x1"),
        ("allocate", 1000, "0x2"),
        ("allocate", 300, "0x2"),
        ("free", 10 * MIB - 1, "0x2"),
        ("allocate failure", 32 * MIB, "0x1"),
        ("allocate failure", 12 * MIB, "0x1"),
        ("allocate", 12 * MIB, "0x2"),
        ("allocate", 77, "0x2"),
        ("free", 77, "0x2"),
    ]
    assert len({row["Thread"] for row in log[:7]}) == 1 and log[7]["Thread"] != log[0]["Thread"]
    assert all(re.fullmatch(r"\d\d:\d\d:\d\d\.\d{6}", row["Time"]) for row in log)
    replayed = replay(recording / f"{device}.csv")
    assert (replayed["peak_live_bytes"], replayed["leaked_blocks"]) == (12 * MIB + 1377, 0)


def test_the_timeline_has_names_arrows_counters_and_waits(device, recording):
    run("WORKLOAD", "pipeline", limit="16MiB")
    timeline = Timeline(recording / "timeline.json")
    assert [each["name"] for each in timeline.slices(IO)] == ["load", "fill"]
    layer, failed = timeline.slices('stream "compute"')
    assert layer["name"] == 'layer </script>"1"' and "error" not in layer["args"]
    assert failed["name"] == "task" and failed["args"]["error"].endswith('no "luck"')
    assert [(source["name"], target) for source, target in timeline.arrows] == [("fill", layer)]
    assert max(timeline.counter("pending bytes")) == 10 * MIB
    assert timeline.counter("pending bytes")[-1] == timeline.counter("live bytes")[-1] == 0
    waits = [each for each in timeline.waits if each["name"] == "waiting for memory"]
    assert [each["args"]["bytes"] for each in waits] == [12 * MIB] * 2 and not timeline.open_waits
    assert [each["args"]["bytes"] for each in timeline.phases["i"]] == [32 * MIB, 12 * MIB]

    assert rb"layer </script>\"1\"" in (recording / "timeline.json").read_bytes()

    (stuck,) = Timeline(Path("held.json")).phases["X"]
    assert stuck["name"] == "load" and stuck["args"]["unfinished"]


def test_a_recording_shows_which_tenant_held_and_which_waited(device, recording):
    run("WORKLOAD", "tenants", limit="16MiB")
    batch = 'b"\ufffd' + "\x01" * 253
    timeline = Timeline(recording / "timeline.json")
    for name, most in ("chat", 12 * MIB), (batch, 8 * MIB):
        assert (max(timeline.counter(name)), timeline.counter(name)[-1]) == (most, 0)
    assert not timeline.counter("gone")
    waits = [each["args"] for each in timeline.waits if each["name"] == "waiting for memory"]
    assert waits == [{"bytes": 8 * MIB, "budget": batch}, {"bytes": MIB, "budget": "chat"}]
    assert [each["args"] for each in timeline.phases["i"]] == [{"bytes": 9 * MIB, "budget": batch}]

    def holder(entry):
        return [json.loads(each["name"].removeprefix("budget ")) for each in entry["frames"][1:]]

    (held,) = blocks(load_snapshot(Path("held.pickle")), "active_allocated")
    assert holder(held) == ["chat"]
    history = load_snapshot(recording / f"{device}.pickle")["device_traces"][-1]
    holders = [holder(each) for each in history if each["action"] == "alloc"]
    assert holders == [["chat"], [batch], ["chat"], []]
    assert replay(recording / f"{device}.csv")["leaked_blocks"] == 0


@pytest.mark.parametrize("folder", ["", "."])
def test_a_snapshot_agrees_with_the_statistics(device, folder):
    done = run("WORKLOAD", "pipeline", limit="16MiB", recording=folder)
    reserved, live, pending = map(int, done.stdout.split())
    snapshot = load_snapshot(Path("held.pickle"))
    assert sum(each["total_size"] for each in snapshot["segments"]) == reserved
    assert sum(each["allocated_size"] for each in snapshot["segments"]) == live == 1536
    assert [each["size"] for each in blocks(snapshot, "active_pending_free")] == [pending]
    purposes = {b["frames"][0]["name"] for b in blocks(snapshot, "active_allocated")}
    assert purposes == {"buffer", "allocator"}

    (index,) = {each["device"] for each in snapshot["segments"]}
    assert index == (device == "cuda1") == len(snapshot["device_traces"]) - 1
    if folder:
        undo_history(snapshot)
    else:
        assert not any(snapshot["device_traces"]) and os.listdir() == ["held.pickle"]


with_paging = pytest.mark.parametrize("device", ["cpu", "cuda:1"], indirect=True)


@with_paging
def test_the_timeline_has_each_eviction_and_what_each_region_moved(device, recording):
    run("WORKLOAD", "paging", limit="16MiB")
    first = 'a"</script>\n\ufffd'
    timeline = Timeline(recording / "timeline.json")
    forced, asked = (each["args"] for each in timeline.phases["i"] if each["name"] == "eviction")
    assert (forced["region"], forced["bytes"]) == (first, 8 * MIB)
    assert '"read <b>\ufffd"' in forced["forced_by"] and '"second"' in forced["forced_by"]
    assert (asked["region"], asked["bytes"]) == ("second", 8 * MIB)
    for moved, of_second in ("evicted", [8 * MIB]), ("saved", []), ("loaded", []):
        assert timeline.counter(first, f"{moved} bytes of region") == [8 * MIB]
        assert timeline.counter("second", f"{moved} bytes of region") == of_second
    assert max(timeline.counter("paged bytes")) == 10 * MIB
    assert max(timeline.counter("live bytes")) == 10 * MIB + 1024
    assert max(timeline.counter("reserved bytes")) == 12 * MIB
    assert timeline.counter("paged bytes")[-1] == timeline.counter("live bytes")[-1] == 0

    replayed = replay(recording / f"{device}.csv")
    assert (replayed["peak_live_bytes"], replayed["leaked_blocks"]) == (1000, 0)


@with_paging
@pytest.mark.parametrize("folder", ["", "."])
def test_a_snapshot_has_pages_and_evictions(device, folder):
    done = run("WORKLOAD", "paging", limit="16MiB", recording=folder)
    reserved, live = map(int, done.stdout.split())
    snapshot = load_snapshot(Path("held.pickle"))
    assert sum(each["total_size"] for each in snapshot["segments"]) == reserved
    assert {each["device"] for each in snapshot["segments"]} == {device == "cuda1"}
    held = Counter()
    for each in snapshot["segments"]:
        held[label_of(each)] += each["allocated_size"]
    first = 'the region "a"</script>\ufffd\ufffd"'
    assert held == {first: 8 * MIB, "a sparse buffer": 2 * MIB, None: live - 10 * MIB}

    forced, asked = (each for each in snapshot["device_traces"][-1] if each["action"] == "evict")
    region, cause = (frame["name"] for frame in forced["frames"])
    assert region == first and cause.startswith('forced by the task "read <b>\ufffd"')
    assert asked["frames"][0]["name"] == 'the region "second"'
    assert forced["size"] == asked["size"] == 8 * MIB
    assert time.time() - 600 < forced["time_us"] / 1e6 <= asked["time_us"] / 1e6 < time.time()
    if folder:
        undo_history(snapshot)
        assert snapshot["device_traces"][-1][-1]["device_free"] == 16 * MIB - reserved


def test_snapshots_of_a_busy_device_agree_with_their_histories(device, recording):
    seed = int(os.getenv("TROUPE_TEST_SEED", random.getrandbits(32)))
    print(f"TROUPE_TEST_SEED={seed}")
    run("WORKLOAD", "churn", seed, limit="48MiB")
    for path in [*(Path(f"{taken}.pickle") for taken in range(10)), recording / f"{device}.pickle"]:
        undo_history(load_snapshot(path))
    assert Timeline(recording / "timeline.json").counter("live bytes")[-1] == 0
    assert replay(recording / f"{device}.csv")["leaked_blocks"] == 0


def test_a_full_recorder_keeps_the_start_and_says_so(recording):
    done = run("REPLAY", TRACES / "bert_serve.csv", max_recording="200KiB")
    assert "filled its max_recording" in done.stderr
    kept = [(row["Action"], row["Size"]) for row in rows(recording / "cpu.csv")]
    whole = [(row["Action"], row["Size"]) for row in rows(TRACES / "bert_serve.csv")]
    assert 500 < len(kept) < 4000 and kept == whole[: len(kept)]
    assert replay(recording / "cpu.csv")["ok"]
    assert Timeline(recording / "timeline.json").phases["i"][-1]["name"] == "the recording is full"
    assert load_snapshot(recording / "cpu.pickle")["device_traces"] == [[]]


def test_a_program_that_calls_exit_leaves_its_recording(device, recording):
    run("WORKLOAD", "exit")
    assert [row["Size"] for row in rows(recording / f"{device}.csv")] == ["123"]
