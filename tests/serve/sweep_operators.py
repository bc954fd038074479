"""Sends empty, zero and extreme inputs to each of ONNX's test models, and names those that end or
hang troupe-serve, or whose good inputs get another answer than ONNX Runtime's own.

Usage: SERVE_PROGRAM=build/release/bin/troupe-serve sweep_operators.py [PATTERN]
"""

import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import harness
import numpy as np
import onnxruntime
from backend_models import awkward_inputs, backend_models
from tritonclient.http import InferenceServerClient

STATUSES = {200, 400, 413, 504}
RANDOM = {"Bernoulli", "Dropout", "RandomUniformLike"}
# For an empty sequence, which these good inputs have, the engine's own answer is unwritten memory.
REFUSED = {"test_reversesequence_batch"}


def first_that_loads(versions):
    for model in versions:
        try:
            return model, onnxruntime.InferenceSession(model.SerializeToString())
        except Exception:  # The engine's errors have no one base.
            continue
    return None, None


def start(path):
    return harness.Server("--model", path, "--limit", "64MiB", "--streams", 1, "--timeout", 2000)


def status_of(connection, inputs):
    """Takes a fraction of the time of an HTTP library and a new connection."""
    body, json_bytes = InferenceServerClient.generate_request_body(harness.triton_inputs(inputs))
    connection.write(
        b"POST /v2/models/model/infer HTTP/1.1\r\nContent-Length: %d\r\n" % len(body)
        + b"Inference-Header-Content-Length: %d\r\n\r\n%b" % (json_bytes or len(body), body)
    )
    connection.flush()
    head = b""
    while (line := connection.readline()) != b"\r\n":
        assert line, "the server hung up"
        head += line
    connection.read(int(re.search(rb"\nContent-Length: (\d+)", head)[1]))
    return int(head[9:12])


def check_answer(server, session, good, source):
    reply = server.infer(good)
    try:
        expected = session.run(None, good)
    except Exception:
        expected = None
    if expected is None or source.name in REFUSED:
        assert reply.status == 400, reply.body
        return
    for port, array in zip(session.get_outputs(), expected, strict=True):
        answer = reply.output(port.name)
        assert answer.shape == array.shape
        if not source.operators & RANDOM:
            np.testing.assert_allclose(answer, array, rtol=1e-3, atol=1e-6)


def sweep(path, session, good, source, counts):
    """Gives what went wrong."""
    server = start(path)
    try:
        check_answer(server, session, good, source)
    except AssertionError as wrong:
        yield f"good inputs: {wrong!r}"
    connection = server.socket().makefile("rwb")
    for what, inputs in awkward_inputs(good):
        try:
            status = status_of(connection, inputs)
            counts[status] += 1
            assert status in STATUSES, status
            if status == 504:
                server.wait_until_idle()
        except (AssertionError, OSError) as failure:
            yield f"{what}: {failure!r}"
            server.close()
            server = start(path)
            connection = server.socket().makefile("rwb")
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
            for count in {len(each.good), 1} if each.good else ():
                good = dict(list(each.good.items())[:count])
                model, session = first_that_loads(each.versions(good))
                if session is None:
                    continue
                path.write_bytes(model.SerializeToString())
                swept |= each.operators
                counts["models"] += 1
                try:
                    failures = list(sweep(path, session, good, each, counts))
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
