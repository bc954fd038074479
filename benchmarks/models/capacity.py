"""Models worth four times the limit give the same answers as with no limit, within the limit."""

import statistics

import numpy as np

from . import process
from .catalog import MIB
from .clients import CLIENTS, choose, every_request, play, rate, succeed
from .overhead import SESSION_MIB, stated_margin
from .setting import Setting

LIMIT_MIB = 280
COPIES = 6
REQUESTS = 10_000


def run(setting: Setting) -> None:
    copies = setting.copy(setting.models, COPIES)
    requests = every_request(copies)
    with setting.serve() as server:
        distinct = [request for cases in requests.values() for request in cases]
        expected = {answer.request: answer.output() for answer in succeed(server, distinct)}
        unlimited_mib = server.peak_mib()

    with setting.serve("--limit", f"{LIMIT_MIB}MiB") as server:
        bare = server.resident_mib()
        together: list[float] = []
        with process.repeating(
            lambda: together.append(server.optimiser_mib() + server.resident_mib()), 0.02
        ):
            answers = play(server, choose(setting.chooser, requests, REQUESTS))
        peak = server.peak_mib()
        worth = server.metric("model_bytes") / MIB
        sessions = server.metric("model_sessions_total")
        loads = server.metric("model_loads_total")

    failed = [answer for answer in answers if answer.status != 200]
    for answer in failed[:5]:
        print(f"{answer.request.name}: {answer.status} {answer.body!r}")
    equal = sum(
        answer.status == 200 and np.array_equal(answer.output(), expected[answer.request])
        for answer in answers
    )
    percentiles = statistics.quantiles((answer.seconds * 1000 for answer in answers), n=100)
    print(
        f"{CLIENTS} clients: {rate(answers):.0f} requests/s, median {percentiles[49]:.0f} ms, "
        f"p99 {percentiles[98]:.0f} ms, {100 * loads / REQUESTS:.1f} loads in 100 requests. "
        f"With no limit, the process peaks at {unlimited_mib:.0f} MiB.\n"
    )
    setting.check(
        worth >= 4 * LIMIT_MIB and sessions == len(copies),
        f"{len(copies)} models of {worth:.0f} MiB are {worth / LIMIT_MIB:.1f} times the limit "
        f"(at least 4), and {sessions:.0f} sessions were made",
    )
    setting.check(
        equal == REQUESTS,
        f"{equal} of {REQUESTS} answers equal those with no limit, and {len(failed)} failed",
    )
    allowed = LIMIT_MIB + bare + SESSION_MIB * len(copies)
    setting.check(
        peak <= allowed,
        f"the process peaks at {peak:.0f} MiB: the limit of {LIMIT_MIB}, a bare server's "
        f"{bare:.0f}, and {(peak - LIMIT_MIB - bare) / len(copies):.1f} for each session "
        f"(at most {SESSION_MIB})",
    )
    allowed += max(stated_margin(server, model) for model in setting.models)
    setting.check(
        max(together) <= allowed,
        f"with its optimiser it peaks at {max(together):.0f} MiB (at most {allowed:.0f})",
    )
