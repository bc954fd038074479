"""A request to an evicted model, beside making that model's session again."""

import time
from contextlib import nullcontext
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from . import process, rebuilding
from .catalog import MIB
from .clients import CLIENTS, Request, ask, choose, every_request, load_all, rate, succeed
from .server import Server
from .setting import Setting, print_table

TARGET = 3
LIMIT_MIB = 200
COPIES = 3
ROUNDS = 15
REQUESTS = 100  # For throughput.
CACHES = {"warm": False, "cold": True}


class Times(NamedTuple):
    resident: float
    plain_read: float
    evicted: float
    rebuilt: float


def drop_spill_file(setting: Setting, server: Server) -> None:
    process.drop_from_page_cache(*process.open_files(server.pid, setting.scratch))


def evict(server: Server, name: str, others: list[Request]) -> None:
    for other in others:
        if server.metric("model_resident_bytes", model=name) == 0:
            return
        ask(server, other)
    raise RuntimeError(f"{name} is still resident")


def read_plainly(path: Path) -> float:
    """The seconds to read a file and keep none of it, which no restore can beat by much."""
    chunk = bytearray(MIB)
    start = time.perf_counter()
    with path.open("rb", buffering=0) as file:
        while file.readinto(chunk):
            pass
    return time.perf_counter() - start


def time_once(setting: Setting, server: Server, request: Request, cold: bool) -> Times:
    if cold:
        drop_spill_file(setting, server)
    before = process.disk_reads_mib(server.pid)
    paged = ask(server, request)
    if cold and process.disk_reads_mib(server.pid) - before < request.model.file_mib / 2:
        raise RuntimeError("the spill file cannot be dropped from the page cache")
    resident = ask(server, request)
    if cold:
        process.drop_from_page_cache(request.model.path)
    reading = read_plainly(request.model.path)
    if cold:
        process.drop_from_page_cache(request.model.path)
    rebuilt, output = rebuilding.answer(request)
    np.testing.assert_allclose(paged.output(), output, rtol=0, atol=1e-3)
    return Times(resident.seconds, reading, paged.seconds, rebuilt)


def compare_latency(setting: Setting, server: Server, requests: list[Request]) -> None:
    rows, claims = [], []
    for request in requests[: len(setting.models)]:
        others = [other for other in requests if other is not request]
        rounds: dict[str, list[Times]] = {cache: [] for cache in CACHES}
        for _ in range(ROUNDS):
            for cache in ("cold", "warm"):  # The one fills the page cache for the other.
                evict(server, request.name, others)
                rounds[cache].append(time_once(setting, server, request, CACHES[cache]))
        for cache, found in rounds.items():
            times = Times(*map(median, zip(*found, strict=True)))
            ratio = times.rebuilt / times.evicted
            label = f"{request.model.name}, {cache}"
            rows.append([label, *(f"{each * 1000:.0f} ms" for each in times), f"{ratio:.1f}"])
            claim = f"{label}: {ratio:.1f} times as fast as a new session (at least {TARGET})"
            claims.append((ratio >= TARGET, claim))
    print_table(["Page cache", "Resident", "Plain read", "Evicted", "New session", "Ratio"], rows)
    for met, claim in claims:
        setting.check(met, claim)


def compare_throughput(setting: Setting, server: Server, requests: list[Request]) -> None:
    rows, claims = [], []
    succeed(server, requests)
    for model in setting.models:
        read_plainly(model.path)
    for cache, cold in CACHES.items():
        dropping = process.repeating(lambda: drop_spill_file(setting, server), 0.05)
        with dropping if cold else nullcontext():
            alone, many = (rate(succeed(server, requests, count)) for count in (1, CLIENTS))
        rebuilt = rebuilding.rate(requests, LIMIT_MIB, cold)
        rows.append([cache, *(f"{each:.1f}" for each in (alone, many, rebuilt))])
        claim = (
            f"{cache}: {alone / rebuilt:.1f} times the rate of new sessions with one client "
            f"(at least {TARGET}), and {many / rebuilt:.1f} with {CLIENTS}"
        )
        claims.append((alone / rebuilt >= TARGET, claim))
    print()
    print_table(["Requests/s", "1 client", f"{CLIENTS} clients", "New sessions"], rows)
    for met, claim in claims:
        setting.check(met, claim)


def run(setting: Setting) -> None:
    copies = setting.copy(setting.models, COPIES)
    requests = every_request(copies)
    with setting.serve("--limit", f"{LIMIT_MIB}MiB", "--streams", "1") as server:
        for _ in range(2):  # Each is then in the spill file, and no eviction has to write.
            load_all(server, copies)
        compare_latency(setting, server, [cases[0] for cases in requests.values()])
        compare_throughput(setting, server, choose(setting.chooser, requests, REQUESTS))
