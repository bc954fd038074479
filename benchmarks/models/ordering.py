"""With 8 models and room for 2, how often one is loaded, and how far a request is overtaken."""

from collections.abc import Sequence

from .catalog import MIB
from .clients import CLIENTS, Answer, choose, every_request, load_all, rate, succeed
from .setting import Setting, print_table

TARGET = 20  # Loads in 100 requests, with skewed choices.
BOUND = 100  # The default of --max-overtaking.
MODELS = 8
ROOM = 2
LIMIT_MIB = 192
REQUESTS = 1500


def loads_in_arrival_order(answers: Sequence[Answer]) -> int:
    """What a server would load that kept the most recently used models."""
    resident: list[str] = []
    loads = 0
    for name in (answer.request.name for answer in answers):
        loads += name not in resident
        resident = [*(other for other in resident if other != name), name][-ROOM:]
    return loads


def most_overtaken(answers: Sequence[Answer]) -> int:
    """The most requests that were sent after one and answered before it."""
    return max(
        sum(later.received < answer.received for later in answers[number + 1 :])
        for number, answer in enumerate(answers)
    )


def run(setting: Setting) -> None:
    copies = setting.copy(setting.models[:1], MODELS)
    requests = every_request(copies)
    rows, loads, seen = [], {}, 0
    with setting.serve("--limit", f"{LIMIT_MIB}MiB") as server:
        load_all(server, copies)
        size = server.metric("model_bytes") / MODELS
        room = LIMIT_MIB * MIB / size
        for choices in ("skewed", "uniform"):
            counters = ("model_loads_total", "model_loaded_bytes_total")
            before = [server.metric(name) for name in counters]
            chosen = choose(setting.chooser, requests, REQUESTS, choices == "skewed")
            answers = succeed(server, chosen)
            count, read = (
                server.metric(name) - start for name, start in zip(counters, before, strict=True)
            )
            loads[choices] = 100 * count / REQUESTS
            overtaken = most_overtaken(answers)
            seen = max(seen, overtaken)
            figures = (count, read / size, loads_in_arrival_order(answers))
            shares = (f"{100 * each / REQUESTS:.1f}" for each in figures)
            rows.append([choices, *shares, str(overtaken), f"{rate(answers):.0f}"])
        worst = server.metric("most_overtaken")

    heads = ["Loads", "Models' worth read", "In arrival order", "Most overtaken", "Requests/s"]
    print_table(["In 100 requests", *heads], rows)
    setting.check(int(room) == ROOM, f"there is room for {room:.1f} of {MODELS} models")
    setting.check(
        loads["skewed"] <= TARGET,
        f"{loads['skewed']:.1f} loads in 100 requests with skewed choices (at most {TARGET})",
    )
    setting.check(worst <= BOUND, f"{worst:.0f} requests were let past one (at most {BOUND})")
    # Requests that are let through together can finish, and be read, in any order.
    setting.check(
        seen <= BOUND + CLIENTS,
        f"by the clients' clocks, {seen} were answered past one (at most {BOUND} + {CLIENTS})",
    )
