"""Large answers, and clients that do not read them."""

import json
import select
import socket
from collections import Counter

import numpy as np
import pytest
from harness import PATIENCE, Reply, Server

MIB = 2**20


@pytest.fixture
def path(model):
    return model("(int64[1] n) => (uint8[N] y) { y = ConstantOfShape<value = uint8[1] {7}>(n) }")


def ask(server, count, tenant="default"):
    return server.begin_inference({"n": np.array([count])}, tenant=tenant)


def stall(server, count, tenant):
    """Gives a connection whose answer has begun to arrive, and its status."""
    connection = ask(server, count, tenant)
    assert select.select([connection.sock], [], [], PATIENCE)[0]
    return connection, int(connection.sock.recv(12, socket.MSG_PEEK)[9:])


def test_unread_answers_are_bounded(path):
    with Server("--model", path, "--limit", "128MiB") as server:
        stalled = [stall(server, 40 * MIB, tenant) for tenant in "aaaabbbc"]
        assert [status for _, status in stalled] == [200, 200, 200, 429, 200, 200, 200, 503]
        assert 240 * MIB < server.stats()["answer_bytes"] <= 256 * MIB
        assert server.metrics().total("troupe_serve_answer_bytes") > 240 * MIB
        assert Reply(ask(server, 3, "a")).output("y").tolist() == [7] * 3

        assert Reply(stalled.pop(0)[0]).output("y").size == 40 * MIB
        assert Reply(ask(server, 40 * MIB, "c")).status == 200
        for connection, _ in stalled:
            connection.close()


def test_an_answer_counts_at_its_size_as_json(path):
    with Server("--model", path, "--limit", "256MiB") as server:
        given = {"name": "n", "datatype": "INT64", "shape": [1], "data": [60 * MIB]}
        server.post({"inputs": [given]}).expect_error(413, "the most is 256.00 MiB")
        reply = server.post({"inputs": [given | {"data": [2]}]})
        assert json.loads(reply.body)["outputs"][0]["data"] == [7, 7]


def test_outputs_are_bounded_before_they_are_copied_out_of_the_budget(path):
    with Server("--model", path, "--limit", "260MiB", "--tenant-limit", "100%") as server:
        Reply(ask(server, 257 * MIB)).expect_error(413, "the model's outputs take 257.00 MiB")


def test_unread_answers_do_not_prevent_the_exit(path):
    with Server("--model", path, "--exit-timeout", 100) as server:
        stalled = [stall(server, 40 * MIB, "a") for _ in range(2)]
        assert Counter(status for _, status in stalled) == {200: 2}
        server.process.terminate()
        server.process.wait(PATIENCE)
