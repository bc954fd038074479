"""Sends empty, zero and extreme inputs to each of ONNX's test models, and names those that end or
hang troupe-serve, or whose good inputs get another answer than ONNX Runtime's own.

Usage: SERVE_PROGRAM=build/release/bin/troupe-serve sweep_operators.py [PATTERN]
"""

import http.client
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import harness
import numpy as np
import onnxruntime
from backend_models import awkward_inputs, backend_models

STATUSES = {200, 400, 413, 504}


def first_that_loads(versions):
    for model in versions:
        try:
            return model, onnxruntime.InferenceSession(model.SerializeToString())
        except Exception:  # The engine's errors have no one base.
            continue
    return None, None


def start(path):
    return harness.Server("--model", path, "--limit", "64MiB", "--streams", 1, "--timeout", 2000)


def check_answer(server, session, good):
    reply = server.infer(good)
    try:
        expected = session.run(None, good)
    except Exception:
        assert reply.status == 400, reply.body
        return
    for port, array in zip(session.get_outputs(), expected, strict=True):
        np.testing.assert_allclose(reply.output(port.name), array, rtol=1e-3, atol=1e-6)


def sweep(path, session, good, counts):
    """Gives what went wrong."""
    server = start(path)
    try:
        check_answer(server, session, good)
    except AssertionError as wrong:
        yield f"good inputs: {wrong}"
    for what, inputs in awkward_inputs(good):
        try:
            status = server.infer(inputs).status
            counts[status] += 1
            assert status in STATUSES, status
            if status == 504:
                server.wait_until_idle()
        except (AssertionError, OSError, http.client.HTTPException) as failure:
            yield f"{what}: {failure!r}"
            server.close()
            server = start(path)
    with server:
        pass


def main(pattern=""):
    onnxruntime.set_default_logger_severity(4)
    harness.PATIENCE = 10
    counts, swept, met = Counter(), set(), set()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for each in backend_models():
            if not re.search(pattern, each.name):
                continue
            met |= each.operators
            # Weights send the engine down other paths, so the model also runs on one input alone.
            for count in {len(each.good), min(len(each.good), 1)}:
                good = dict(list(each.good.items())[:count])
                model, session = first_that_loads(each.versions(good))
                if session is None:
                    continue
                path.write_bytes(model.SerializeToString())
                swept |= each.operators
                counts["models"] += 1
                try:
                    failures = list(sweep(path, session, good, counts))
                except AssertionError as failure:
                    failures = [f"at the start or the end: {failure}"]
                for failure in failures:
                    print(f"{each.name} with {count} inputs: {failure}", flush=True)
                counts["failures"] += len(failures)
    print(f"{len(swept)} operators: {dict(counts)}")
    print("ONNX Runtime loads no model of:", *sorted(met - swept))
    return counts["failures"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
