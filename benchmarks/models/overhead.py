"""What is outside the limit: each session's own memory, and the optimiser's while it runs."""

from . import process
from .catalog import MIB, Model
from .clients import Request, ask
from .server import Server
from .setting import Setting, print_table

# docs/performance.md states these.
SESSION_MIB = 16
MARGIN_FILES = 3

COPIES = 4


def stated_margin(server: Server, model: Model) -> float:
    """The optimiser is the server's own program, so it starts as large as a bare server."""
    return server.bare_private_mib + MARGIN_FILES * model.file_mib


def outside_mib(server: Server) -> float:
    return server.resident_mib() - server.metric("model_bytes") / MIB


def measure(setting: Setting, model: Model) -> tuple[list[str], bool, str]:
    first, *others = [Request(name, model) for name in setting.copy([model], COPIES)]
    with setting.serve() as server:
        optimiser: list[float] = []
        with process.repeating(lambda: optimiser.append(server.optimiser_mib()), 0.002):
            ask(server, first)  # It also brings in the engine's code, which the others share.
        before = outside_mib(server)
        seconds = min(ask(server, request).seconds for request in others)
        session = (outside_mib(server) - before) / len(others)
        region = server.metric("model_bytes", model=first.name) / MIB
    if max(optimiser) == 0:
        raise RuntimeError("the optimiser's process was never seen")
    margin = max(optimiser) - model.file_mib  # That much is set aside from the limit.
    stated = stated_margin(server, model)
    sizes = (f"{mib:.1f} MiB" for mib in (model.file_mib, region, session, margin))
    return (
        [model.name, *sizes, f"{seconds:.2f} s"],
        session <= SESSION_MIB and margin <= stated,
        f"{model.name} takes {session:.1f} MiB for a session (at most {SESSION_MIB}), and a margin "
        f"of {margin:.0f} MiB to load (at most {stated:.0f}, of which a bare server is "
        f"{server.bare_private_mib:.0f})",
    )


def run(setting: Setting) -> None:
    found = [measure(setting, model) for model in setting.models]
    heads = ["Model", "File", "Region", "Each session", "Margin of a load", "First request"]
    print_table(heads, (row for row, _, _ in found))
    for _, met, claim in found:
        setting.check(met, claim)
