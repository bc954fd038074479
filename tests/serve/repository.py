"""A folder of small models for `--models`, and a server for it."""

import fcntl
import json
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import onnx.parser
from harness import FOREVER, SPIN, Reply, Server, wait_until

MIB = 2**20
WIDTH = 256
HEAD = '<ir_version: 9, opset_import: ["" : 17]> g '


def save(proto, path, external=False):
    """Replaces the file at once, as a deployment would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name("draft")
    onnx.save(proto, draft, "protobuf", save_as_external_data=external, location="weights.bin")
    draft.replace(path)


class Model:
    """Looks rows up in one half of its weights, and multiplies them by the other half, which the
    engine repacks. The weights are small random integers, so answers are exact and its own."""

    def __init__(self, path, rng, mib, external):
        self.path, self.bytes = path, int(mib * MIB)
        rows = self.bytes // (8 * WIDTH)
        self.table = rng.integers(-8, 8, (rows, WIDTH), np.int8).astype(np.float32)
        self.matrix = rng.integers(-8, 8, (WIDTH, rows), np.int8).astype(np.float32)
        proto = onnx.parser.parse_model(f"""{HEAD}
            (int64[N] x, int64[N] spin) => (float[N, {rows}] y, int64[N] spun) {{ {SPIN}
            found = Gather(table, x)
            y = MatMul(found, matrix) }}""")
        for name in ("table", "matrix"):
            proto.graph.initializer.append(onnx.numpy_helper.from_array(getattr(self, name), name))
        save(proto, path, external)

    def check(self, reply, x=(1,)):
        np.testing.assert_array_equal(reply.output("y"), self.table[list(x)] @ self.matrix)


class Repository:
    def __init__(self, path, rng):
        self.path, self.rng = path, rng
        path.mkdir()

    def file(self, name, version=1):
        path = self.path / name / str(version) / "model.onnx"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def add(self, name, version=1, mib=0.25, external=False):
        return Model(self.file(name, version), self.rng, mib, external)

    def add_text(self, name, graph):
        save(onnx.parser.parse_model(HEAD + graph), self.file(name))

    def add_broken(self, name, version=1):
        draft = self.file(name, version).with_name("draft")
        draft.write_text("not a model")
        draft.replace(self.file(name, version))

    def serve(self, *arguments, **options):
        return RepositoryServer("--models", self.path, *arguments, **options)


@contextmanager
def slow_disk(model):
    """Blocks whoever opens a model's external data, by means of a lease on the file. Gives a
    function that waits for that to happen."""
    with model.path.with_name("weights.bin").open("rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end this process.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: wait_until(
            lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the load to begin"
        )


def inputs(x=(1,), turns=0):
    return {"x": np.array(x), "spin": np.full(len(x), turns)}


class RepositoryServer(Server):
    def holds_only_weights(self, stats):
        return stats["live_bytes"] == stats["paged_bytes"]

    def send(self, name, x=(1,), turns=0, **options):
        return self.begin_inference(inputs(x, turns), model=name, **options)

    def ask(self, name, x=(1,), **options):
        return Reply(self.send(name, x, **options))

    def accept(self, name, x=(1,), **options):
        """For a request that cannot be answered yet. Returns once it is waiting."""
        waiting = self.waiting()
        connection = self.send(name, x, **options)
        wait_until(lambda: self.waiting() == waiting + 1, "the request to wait")
        return connection

    def waiting(self):
        stats = self.stats()
        return stats["queued_requests"] + stats["requests_waiting_for_model"]

    def occupy(self, name, **options):
        """Keeps a stream and a model busy until the connection is closed."""
        self.wait_for(batches=0)
        connection = self.send(name, turns=FOREVER, **options)
        self.wait_for(batches=1, batches_waiting_for_memory=0, queued_requests=0)
        return connection

    def begin_control(self, name, action, body=b""):
        body = json.dumps(body) if isinstance(body, dict) else body
        return self.begin("POST", f"/v2/repository/models/{name}/{action}", body)

    def control(self, name, action, body=b""):
        return Reply(self.begin_control(name, action, body))

    def index(self):
        listed = self.client().get_model_repository_index()
        return {(each["name"], each["version"]): each for each in listed}

    def state(self, name, version="1"):
        return self.index()[name, version]["state"]

    def count(self, metric, model=None):
        labels = {"model": model} if model else {}
        return self.metrics().total(f"troupe_serve_model_{metric}", **labels)

    def children(self):
        found = []
        for listing in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
                found += map(int, listing.read_text().split())
        return found
