"""troupe-replay's --plot and --find-limit."""

import json
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest

MIB = 2**20
HEADER = "Action,Pointer,Size,Stream\n"
SVG = "{http://www.w3.org/2000/svg}"


def replay(*arguments, log=None, code=0, **variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TROUPE_")}
    command = [os.environ["REPLAY_PROGRAM"], *map(str, arguments)]
    ended = subprocess.run(command, input=log, capture_output=True, text=True, env=kept | variables)
    assert ended.returncode == code, ended.stdout + ended.stderr
    return ended


def report(log, *flags, **options):
    return json.loads(replay("-", "--json", *flags, log=log, **options).stdout)


def pair(size, stream=0, freed_on=0):
    return f"allocate,0x1,{size},{stream}\nfree,0x1,{size},{freed_on}\n"


def churn(rng, streams):
    rows, live = [HEADER], []
    for pointer in range(1, 150):
        live.append(f"{pointer:#x},{rng.randrange(1, 2 ** rng.randrange(16, 24))}")
        rows.append(f"allocate,{live[-1]},{rng.randrange(streams)}\n")
        if len(live) > 16:
            rows.append(f"free,{live.pop(rng.randrange(17))},{rng.randrange(streams)}\n")
    return "".join(rows)


def three_times(log):
    """For a log on one stream. Each pass ends by freeing what is left."""
    rows, live = log.splitlines(keepends=True)[1:], {}
    for action, block in (row.split(",", 1) for row in rows):
        live[block] = action == "allocate"
    return HEADER + 3 * "".join(rows + [f"free,{block}" for block, left in live.items() if left])


class Picture:
    def __init__(self, text):
        self.root = ElementTree.fromstring(text)
        self.texts = [each.text for each in self.root.iter(SVG + "text")]
        self.paths = {each.get("id"): each.get("d") for each in self.root.iter(SVG + "path")}

    def peak(self, name):
        """In MiB, as a reader would take it from the curve and the axis."""
        ticks = {each.text: float(each.get("y", 0)) for each in self.root.iter(SVG + "text")}
        top = min(map(float, re.findall(r"V([\d.]+)", self.paths[name])))
        return pytest.approx(32 * (ticks["0 B"] - top) / (ticks["0 B"] - ticks["32.00 MiB"]), 0.01)


def test_a_long_log_makes_a_small_picture_that_keeps_a_spike_of_one_event(rng):
    noise = "".join(pair(rng.randrange(MIB)) for _ in range(20_000))
    ended = replay("-", "--plot", "-", log=HEADER + noise + pair(40 * MIB) + noise)
    assert len(ended.stdout) < 50_000 and "Replayed 80002 events" in ended.stderr
    picture = Picture(ended.stdout)
    assert picture.peak("live") == 40 and picture.peak("reserved") == 42
    assert {"live, peak 40.00 MiB", "pending, peak 0 B"} <= set(picture.texts)
    assert "limit" not in picture.paths


def test_pending_bytes_are_drawn():
    # Under this threshold, a block that misses its own heap stays pending.
    log = HEADER + "".join(pair(40 * MIB, 0, 1) for _ in range(200))
    ended = replay("-", "--plot", "-", "--limit", "64MiB", log=log, TROUPE_RELEASE_THRESHOLD="1G")
    assert Picture(ended.stdout).peak("pending") == 40


def test_a_replay_that_runs_out_is_drawn_as_far_as_it_got(tmp_path):
    log = tmp_path / "<b>&\x01\udcff.csv"
    log.write_text(HEADER + pair(40 * MIB) + pair(90 * MIB))
    replay(log, "--plot", tmp_path / "out.svg", "--limit", "64MiB", code=1)
    picture = Picture((tmp_path / "out.svg").read_bytes())
    assert "<b>&\ufffd\ufffd.csv on cpu: out of memory at line 4" in picture.texts
    assert picture.peak("live") == 40 and "limit 64.00 MiB" in picture.texts


def test_an_empty_log_has_a_picture_and_a_limit():
    assert not re.search("nan|inf", replay("-", "--plot", "-", "--find-limit", log=HEADER).stdout)


def test_a_refusal_changes_no_file(tmp_path):
    kept = tmp_path / "kept.csv"
    kept.write_text(HEADER)
    assert "is the input" in replay(kept, "--plot", kept, code=2).stderr
    assert "header" in replay("-", "--plot", kept, log="nonsense", code=2).stderr
    assert "cannot write" in replay(kept, "--plot", tmp_path / "no/a.svg", code=2).stderr
    assert "No space" in replay(kept, "--plot", "/dev/full", code=3).stderr
    assert "standard output" in report(HEADER, "--plot", "-", code=2)["error"]
    assert kept.read_text() == HEADER and os.listdir(tmp_path) == ["kept.csv"]


@pytest.mark.parametrize("virtual_memory", ["on", "off"])
def test_the_limit_found_fits_and_no_smaller_one_does(rng, virtual_memory):
    log, settings = churn(rng, 1), {"TROUPE_VIRTUAL_MEMORY": virtual_memory}
    found = report(log, "--find-limit", **settings)
    limit = found["smallest_limit_bytes"]
    assert found["exhaustive"] and found["limit_bytes"] == limit
    report(three_times(log), "--limit", limit, **settings)
    for smaller in range(limit - 2 * MIB, found["peak_live_bytes"] - 1, -2 * MIB):
        report(three_times(log), "--limit", smaller, code=1, **settings)
        report(log, "--find-limit", "--limit", smaller, code=1, **settings)


def test_the_search_says_what_its_limit_costs_in_remapping():
    assert report(HEADER + pair(40 * MIB), "--find-limit")["last_pass_driver_calls"] == 0

    # No hole can take the large block, so each pass has to move the holes' memory.
    rows = [f"allocate,{each},{256 * MIB},0\n" for each in range(1, 5)]
    rows += [f"free,{each},{256 * MIB},0\n" for each in (1, 3)]
    rows += [f"allocate,5,{512 * MIB},0\n", f"free,5,{512 * MIB},0\n"]
    rows += [f"free,{each},{256 * MIB},0\n" for each in (2, 4)]
    log = HEADER + "".join(rows) + pair(1024 * MIB)  # The last block gathers it again.
    found = report(log, "--find-limit")
    calls = found["last_pass_driver_calls"]
    assert found["smallest_limit_bytes"] == 1024 * MIB and calls > 0
    assert f"the last one {calls} driver calls" in replay("-", "--find-limit", log=log).stdout

    twice, thrice = (
        report(HEADER + passes * log.removeprefix(HEADER), "--limit", "1GiB") for passes in (2, 3)
    )
    assert calls == thrice["driver_calls"] - twice["driver_calls"]


def test_the_limit_found_for_racing_streams_fits_every_time(rng):
    log = churn(rng, 4)
    advice = re.search(r"(--limit) (\w+)\n", replay("-", "--find-limit", log=log).stdout).groups()
    for flags in [(), ("--verify",)] * 4:
        report(log, *advice, *flags)


def test_the_search_records_only_the_last_replay(tmp_path):
    report(HEADER + pair(3 * MIB), "--find-limit", TROUPE_RECORDING=str(tmp_path))
    assert [each.name for each in tmp_path.iterdir()] == ["run-1"]


def test_the_search_goes_past_the_hosts_memory_but_not_past_a_limit():
    log = HEADER + pair(300 * 2**30)
    assert report(log, "--find-limit")["smallest_limit_bytes"] == 300 * 2**30
    for failed in (
        report(log, "--find-limit", "--limit", "1GiB", code=1),
        report(log, "--find-limit", code=1, TROUPE_LIMIT="1GiB"),
    ):
        assert failed["line"] == 2 and "smallest_limit_bytes" not in failed
