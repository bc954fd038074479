"""Runtimes, allocation, budgets and the commands that move bytes."""

import gc
import pickle
import weakref
from pathlib import Path

import pytest
import troupe
from host_support import MIB, until


@pytest.mark.parametrize("size, expected", [(0, 0), (7, 7), ("4096", 4096), ("1.5 MB", 1500000)])
def test_a_size_is_an_int_or_text(stream, size, expected):
    buffer = stream.allocate(size)
    assert (buffer.size, buffer.place, buffer.stream) == (expected, stream.device.place, stream)


@pytest.mark.parametrize(
    "size, kind, words",
    [
        (-1, troupe.InvalidArgument, "not -1"),
        (1 << 70, troupe.InvalidArgument, "from 0 to"),
        (1 << 60, troupe.OutOfMemory, "cpu"),
        ("50%", troupe.InvalidArgument, "only a limit"),
        ("much", troupe.InvalidArgument, "much"),
        (0.5, TypeError, "not float"),
        (True, TypeError, "not bool"),
    ],
)
def test_a_bad_size_is_named(host, size, kind, words):
    with pytest.raises(kind, match=words):
        host.allocate(size)


def test_a_buffer_goes_with_close_or_its_last_reference(device):
    with device.allocate(MIB) as buffer:
        assert device.stats().live_bytes == MIB
    assert buffer.closed and device.stats().live_bytes == 0
    device.allocate(MIB)
    assert device.stats().live_bytes == 0


def test_a_closed_buffer_is_refused(stream):
    buffer = stream.allocate(16)
    access = troupe.write(buffer)
    buffer.close()
    buffer.close()
    for misuse in (
        lambda: buffer.data,
        buffer.idle,
        buffer.view,
        buffer.__dlpack__,
        lambda: memoryview(buffer),
        lambda: troupe.read(buffer),
        lambda: stream.fill(access, 0),
        lambda: stream.submit(print, access),
        lambda: stream.run(print, access),
    ):
        with pytest.raises(troupe.InvalidArgument, match="closed"):
            misuse()


def test_closed_streams_and_budgets_are_refused(device):
    stream, budget = device.make_stream(), device.make_budget("gone", MIB)
    budget.close()
    for call, first in (stream.allocate, 1), (device.make_region, "r"), (stream.submit, print):
        with pytest.raises(troupe.InvalidArgument, match="closed"):
            call(first, budget=budget)
    stream.close().get()
    for misuse in lambda: stream.allocate(1), lambda: stream.run(print), stream.sync:
        with pytest.raises(troupe.InvalidArgument, match="empty"):
            misuse()


def test_commands_move_bytes(device, stream):
    other = device.make_stream()
    x, y = stream.allocate(8), device.allocate_pinned(8)
    stream.upload(x, bytearray(b"abcdefgh"))
    other.fill(y, ord("."))
    other.copy(troupe.write(y, offset=5), troupe.read(x, offset=1, size=2))
    assert stream.download(y).get() == b".....bc."
    with pytest.raises(troupe.InvalidArgument, match="0 to 255"):
        stream.fill(x, 256)
    with pytest.raises(troupe.InvalidArgument, match="outside"):
        troupe.read(x, offset=4, size=5)
    with pytest.raises(TypeError, match="Buffer or an Access"):
        stream.fill(b"", 0)


@pytest.mark.parametrize("kind", [bytes, bytearray])
def test_an_upload_does_not_depend_on_its_source(stream, gate, kind):
    buffer, source = stream.allocate(MIB), kind([7]) * MIB
    stream.submit(gate)
    stream.upload(buffer, source)
    assert stream.stats().staged_bytes == (0 if kind is bytes else MIB)
    if kind is bytearray:
        source[:] = b""
    del source
    gate.open()
    assert stream.download(buffer).get() == b"\7" * MIB


def test_a_budget_limits_its_tenant(device, stream):
    tenant = device.make_budget("tenant", "25%")
    kept = stream.allocate("8MiB", budget=tenant)
    assert stream.try_allocate(1, budget=tenant) is None
    pressure = device.pressure()
    with pytest.raises(troupe.OverBudget, match="tenant"):
        stream.allocate(1, budget=tenant)
    assert (pressure.get().budget, pressure.get().over_budget) == (tenant, True)
    tenant.set_limit("9MiB")
    assert stream.try_allocate(1, budget=tenant).size == 1
    assert tenant.stats().used_bytes == kept.size


def test_a_reservation_ends_with_its_block(device, stream):
    tenant = device.make_budget("tenant", "16MiB")
    with tenant.reserve("4MiB").get() as reservation:
        reservation.resize("8MiB").get()
        assert tenant.stats().used_bytes == 8 * MIB
        assert stream.allocate("8MiB", budget=reservation).size == 8 * MIB
    until(lambda: tenant.stats().used_bytes == 0)


def test_settings_are_laid_over_the_environment(monkeypatch):
    monkeypatch.setenv("TROUPE_LIMIT", "8MiB")
    for settings, expected in [
        ({}, 8),
        ({"limit": "4MiB", "hold_back_time": 0.5, "log_level": "error"}, 4),
        ({"limits": {"cpu": 6 * MIB}, "devices": ["cpu"]}, 6),
    ]:
        with troupe.Runtime(**settings) as runtime:
            assert runtime.device().stats().limit_bytes == expected * MIB


@pytest.mark.parametrize(
    "settings, kind, words",
    [
        ({"limt": 1}, TypeError, "limt"),
        ({"max_backlog": "many"}, TypeError, "max_backlog"),
        ({"max_backlog": 0}, troupe.InvalidArgument, "max_backlog"),
        ({"hold_back_time": float("inf")}, troupe.InvalidArgument, "hold_back_time"),
        ({"log_level": "loud"}, troupe.InvalidArgument, '"debug"'),
        ({"\udc80": 1}, UnicodeError, "surrogates"),
        ({"recording": "a\0b"}, ValueError, "null"),
    ],
)
def test_a_bad_setting_is_named(settings, kind, words):
    with pytest.raises(kind, match=words):
        troupe.Runtime(**settings)


def test_handles_outlast_the_runtime(runtime, device, stream):
    buffer = stream.allocate(16)
    runtime.shutdown()
    assert (buffer.data, device.health()) == (0, "shut_down")
    for misuse in (
        lambda: stream.allocate(16),
        lambda: stream.fill(buffer, 0),
        lambda: stream.run(print),
        buffer.__dlpack__,
        runtime.device,
    ):
        with pytest.raises(troupe.ShutDown):
            misuse()


def test_a_runtime_lasts_without_a_reference():
    device = troupe.Runtime(limit="4MiB").device("cpu")
    gc.collect()
    assert device.allocate(1).size == 1


def test_reports_reach_python(tmp_path):
    with troupe.Runtime(recording=tmp_path) as runtime:
        cpu = runtime.device(troupe.Place("cpu"))
        buffer = cpu.allocate(1000)
        live = [each for each in cpu.blocks() if each.state == "live"]
        assert [(each.address, each.requested_bytes) for each in live] == [(buffer.data, 1000)]
        assert "live_bytes=1024" in repr(cpu.stats())
        assert cpu.properties().virtual_memory
        assert any(Path(runtime.save_recording()).iterdir())
        cpu.save_snapshot(tmp_path / "snapshot")
        assert pickle.loads((tmp_path / "snapshot").read_bytes())["segments"]
        with pytest.raises(FileNotFoundError):
            cpu.save_snapshot(tmp_path / "absent" / "snapshot")
        with pytest.raises(troupe.NoSuchDevice):
            runtime.device("cuda:99")


def test_an_access_keeps_its_buffer(host):
    buffer = host.allocate(16)
    watched, access = weakref.ref(buffer), troupe.overwrite(buffer, size=8)
    del buffer
    assert (access.mode, access.size) == ("write", 8)
    del access
    assert watched() is None
