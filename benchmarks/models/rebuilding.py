"""The alternative to paging: drop a session for room, and make it again when it is next needed.

It runs in this process, so unlike the server it pays nothing for HTTP.
"""

import time
from collections.abc import Sequence
from typing import Any

import onnxruntime  # type: ignore[import-untyped]
from numpy.typing import NDArray

from . import process
from .catalog import Model
from .clients import Request


def make_session(model: Model) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # As in the server.
    return onnxruntime.InferenceSession(model.path, options, ["CPUExecutionProvider"])


def answer(request: Request) -> tuple[float, NDArray[Any]]:
    """The seconds to make a session and run it once, and its output."""
    start = time.perf_counter()
    session = make_session(request.model)
    (output,) = session.run([request.model.output], request.inputs)
    return time.perf_counter() - start, output


def rate(requests: Sequence[Request], limit_mib: float, cold: bool) -> float:
    """Answers in arrival order, and keeps the most recently used sessions whose files fit."""
    sessions: dict[str, tuple[float, Any]] = {}
    start = time.perf_counter()
    for request in requests:
        model = request.model
        kept = sessions.pop(request.name, None)
        if kept is None:
            while sum(mib for mib, _ in sessions.values()) + model.file_mib > limit_mib:
                del sessions[next(iter(sessions))]
            if cold:
                process.drop_from_page_cache(model.path)
            kept = model.file_mib, make_session(model)
        sessions[request.name] = kept
        kept[1].run([model.output], request.inputs)
    return len(requests) / (time.perf_counter() - start)
