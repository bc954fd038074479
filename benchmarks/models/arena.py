"""When all the models fit, the rate beside that with ONNX Runtime's own arena."""

from statistics import median, quantiles

from . import process
from .clients import choose, every_request, load_all, rate, succeed
from .setting import Setting, print_table

TARGET = 0.97
ROUNDS = 41
REQUESTS = 128  # In a round.


def run(setting: Setting) -> None:
    copies = setting.copy(setting.models, 1)
    requests = every_request(copies)
    with setting.serve("--own-arena") as arena, setting.serve("--limit", "1GiB") as troupe:
        servers = {"ONNX Runtime's arena": arena, "troupe": troupe}
        for server in servers.values():
            load_all(server, copies)
            succeed(server, [request for cases in requests.values() for request in cases])
        started = {server: process.cpu_seconds(server.pid) for server in servers.values()}
        rates: dict[str, list[float]] = {name: [] for name in servers}
        for number in range(ROUNDS):
            chosen = choose(setting.chooser, requests, REQUESTS)
            for name in sorted(servers, reverse=number % 2 == 1):
                rates[name].append(rate(succeed(servers[name], chosen)))
        rows = []
        for name, server in servers.items():
            cpu = (process.cpu_seconds(server.pid) - started[server]) / (ROUNDS * REQUESTS)
            rows.append([name, f"{median(rates[name]):.0f}", f"{cpu * 1000:.2f} ms"])
    print_table(["Memory from", "Requests/s", "CPU time for each"], rows)
    low, middle, high = quantiles(own / other for other, own in zip(*rates.values(), strict=True))
    setting.check(
        middle >= TARGET,
        f"the rate is {middle:.3f} of the arena's (at least {TARGET}), "
        f"with quartiles of {low:.2f} and {high:.2f}",
    )
