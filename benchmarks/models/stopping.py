"""SIGTERM and SIGKILL while a model is being loaded and others are in the spill file."""

import os
import select
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from . import process
from .catalog import MIB, Model
from .clients import Request, load_all, play
from .server import PATIENCE
from .setting import Setting


def stop_during_a_load(setting: Setting, copies: dict[str, Model], how: signal.Signals) -> None:
    last, *others = copies
    with setting.serve("--limit", "100MiB") as server, ThreadPoolExecutor(1) as client:
        load_all(server, {name: copies[name] for name in others})
        files = process.open_files(server.pid, setting.scratch)
        spilled = sum(file.stat().st_size for file in files) / MIB
        pending = client.submit(play, server, [Request(last, copies[last])], 1)
        while not (children := process.children(server.pid)):
            if pending.done():
                raise RuntimeError("the optimiser's process was never seen")
            time.sleep(0.001)
        child = os.pidfd_open(children[0])
        server.process.send_signal(how)
        status = server.process.wait(PATIENCE)
        child_ended = bool(select.select([child], [], [], 5)[0])
        os.close(child)
        answered = pending.exception() is None and pending.result()[0].status == 200

    if how == signal.SIGTERM:
        setting.check(
            status == 0 and answered,
            f"SIGTERM during a load gives exit status {status}, "
            f"and the request is {'answered' if answered else 'lost'}",
        )
    left = list(setting.scratch.iterdir())
    setting.check(
        spilled > 0 and child_ended and not left,
        f"{how.name} with {spilled:.0f} MiB spilled leaves {len(left)} files "
        f"and {'no' if child_ended else 'a'} child",
    )


def run(setting: Setting) -> None:
    copies = setting.copy(setting.models, 1)
    for how in (signal.SIGTERM, signal.SIGKILL):
        stop_during_a_load(setting, copies, how)
