"""troupe-small-server, the example in examples/serve."""

import contextlib
import http.client
import os
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

PROGRAM = os.environ["SMALL_SERVER_PROGRAM"]
PATIENCE = 60  # Seconds before a test that hangs is failed.
MIB = 1 << 20


def matrix(rng, rows):
    """Its values are small integers, so products are exact in any order."""
    return rng.integers(-8, 8, (rows, 256), dtype=np.int8).astype(np.float32)


class Server:
    def __init__(self, process):
        banner = process.stdout.readline()
        self.port = int(re.fullmatch(r"Serving at http://127\.0\.0\.1:(\d+)\n", banner)[1])

    def connection(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def ask(self, path, body, tenant="search", method="POST"):
        with contextlib.closing(self.connection()) as connection:
            connection.request(method, path, bytes(body), {"X-Tenant": tenant})
            response = connection.getresponse()
            return response.status, response.read()

    def check(self, name, weights, queries, tenant="search"):
        status, body = self.ask(f"/{name}", queries, tenant)
        assert status == 200, body
        np.testing.assert_array_equal(
            np.frombuffer(body, np.float32), (queries @ weights.T).ravel()
        )


@contextlib.contextmanager
def serving(folder, limit, **models):
    for name, weights in models.items():
        weights.tofile(folder / f"{name}.f32")
    command = [PROGRAM, folder, limit, "0", "search", "chat"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def test_serves_models_worth_four_times_the_limit(tmp_path, rng):
    models = {f"m{number}": matrix(rng, 4096) for number in range(12)}
    (tmp_path / "notes.txt").write_text("Not a model")
    cases = [
        (name, models[name], matrix(rng, 1), tenant)
        for name in models
        for tenant in ("search", "chat")
    ]
    with serving(tmp_path, "12MiB", **models) as server, ThreadPoolExecutor(4) as clients:
        list(clients.map(lambda at: server.check(*cases[at]), rng.permutation(len(cases))))


def test_a_tenant_that_has_spent_its_budget_waits_and_holds_up_no_other(tmp_path, rng):
    weights, queries = matrix(rng, 8192), matrix(rng, 256)  # Their products take 8 MiB.
    with serving(tmp_path, "40MiB", books=weights) as server:
        # The answer stays in the budget until this client, which has a small window, reads it.
        slow = server.connection()
        slow.sock = socket.socket()
        slow.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        slow.sock.settimeout(PATIENCE)
        slow.sock.connect(("127.0.0.1", server.port))
        slow.request("POST", "/books", queries.tobytes(), {"X-Tenant": "search"})
        unread = slow.getresponse()
        assert unread.status == 200

        server.check("books", weights, queries[:1], "chat")
        status, cause = server.ask("/books", queries[:64])
        assert status == 504 and b"search" in cause, cause

        assert len(unread.read()) == 8 * MIB
        slow.close()
        server.check("books", weights, queries[:64])


def test_names_the_cause_of_each_refusal(tmp_path, rng):
    small, query = matrix(rng, 1024), matrix(rng, 1)
    with serving(tmp_path, "4MiB", small=small, cut=small, huge=matrix(rng, 5120)) as server:
        os.truncate(tmp_path / "cut.f32", 1024)
        for (status, cause), wanted, words in [
            (server.ask("/absent", query), 404, b"NAME.f32"),
            (server.ask("/small", query, method="PUT"), 404, b"POST"),
            (server.ask("/small", query, "stranger"), 403, b"X-Tenant"),
            (server.ask("/small", b""), 400, b"rows of 256"),
            (server.ask("/small", bytes(1025)), 400, b"rows of 256"),
            (server.ask("/small", matrix(rng, 256)), 413, b"search"),
            (server.ask("/huge", query), 503, b"4.00 MiB"),
            (server.ask("/cut", query), 503, b"cut.f32"),
        ]:
            assert status == wanted and words in cause, cause
        server.check("small", small, query)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "FOLDER LIMIT PORT TENANT"),
        (["absent", "4MiB", "0", "search"], "absent"),
        (["empty", "plenty", "0", "search"], "plenty"),
        (["empty", "4MiB", "70000", "search"], "uint16"),
        (["odd", "4MiB", "0", "search"], "odd/model.f32 does not hold rows"),
    ],
)
def test_refuses_to_start(tmp_path, arguments, words):
    (tmp_path / "empty").mkdir()
    (tmp_path / "odd").mkdir()
    (tmp_path / "odd/model.f32").write_bytes(bytes(100))
    ended = subprocess.run(
        [PROGRAM, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
    )
    assert ended.returncode == 1 and words in ended.stderr, ended.stderr
