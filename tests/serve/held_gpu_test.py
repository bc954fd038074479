"""The built-in model on the stand-in GPU, which these tests hold to put events in order."""

import os
import select
import signal
import socket
from contextlib import closing

import numpy as np
import pytest
from harness import PATIENCE, Reply, Server, wait_until
from nearest import check_reply, queries


class GpuServer(Server):
    def __init__(self, *arguments):
        self.control, theirs = socket.socketpair()
        env = {
            "LD_LIBRARY_PATH": os.environ["SERVE_STANDINS"],
            "TROUPE_CUDA_LIBRARY": os.environ["SERVE_REMOTE_CONTROL"],
            "TROUPE_TEST_CONTROL": str(theirs.fileno()),
        }
        with theirs:
            fds = [theirs.fileno()]
            super().__init__("--device", "cuda", "--streams", 1, *arguments, env=env, pass_fds=fds)

    def tell(self, command):
        self.control.send(command[0].encode())
        self.control.recv(1)

    def occupy(self, inputs, **options):
        """Holds the GPU, with a batch of this request on it."""
        self.tell("pause")
        before = self.stats()["pinned_live_bytes"]
        connection = self.begin_inference(inputs, **options)
        products = len(inputs["queries"]) * 8192 * 4
        wait_until(lambda: self.stats()["pinned_live_bytes"] >= before + products, "its launch")
        return connection


@pytest.fixture(scope="module")
def shared():
    with GpuServer("--timeout", 600000) as running:
        yield running


@pytest.fixture
def server(shared):
    yield shared
    shared.tell("resume")
    shared.wait_until_idle()


def test_queued_requests_run_as_one_batch(server, rng):
    cases = [queries(rng, rows) for rows in (1, 2, 5, 1, 30, 3)]
    merged = server.stats()["total_merged_requests"]
    pending = [server.occupy(cases[0])] + [server.enqueue(case) for case in cases[1:]]
    assert server.get("/v2/health/ready").status == 200
    server.tell("resume")
    for case, connection in zip(cases, pending, strict=True):
        check_reply(case, Reply(connection))
    assert server.stats()["total_merged_requests"] == merged + 4  # The 30 rows do not fit.


def test_metrics_show_the_queues_while_the_device_is_held(server, rng):
    inputs, before = queries(rng), server.metrics()
    pending = [server.occupy(inputs, tenant="held")]
    pending += [server.enqueue(inputs, tenant="held") for _ in range(3)]
    held = server.metrics()
    assert held.total("troupe_serve_queued_requests") == 3
    assert held.total("troupe_serve_active_batches") == 1
    assert held.total("troupe_serve_tenant_queued_requests", tenant="held") == 3
    assert held.total("troupe_serve_tenant_active_requests", tenant="held") == 4
    assert held.total("troupe_serve_tenant_used_bytes", tenant="held") > 0
    assert held.total("troupe_memory_live_bytes", memory="pinned") > 0

    pending.pop().close()
    server.wait_for(requests=3)
    server.tell("resume")
    assert [Reply(each).status for each in pending] == [200] * 3
    after = server.metrics()
    assert after.total("troupe_serve_requests_total", tenant="held", code="499") == 1
    for name, more in (("batch_requests_count", 2), ("batch_requests_sum", 3)):
        assert after.total(f"troupe_serve_{name}") == before.total(f"troupe_serve_{name}") + more


def test_a_bad_request_fails_alone(server, rng):
    cases = [queries(rng, 2) for _ in range(6)]
    cases[3]["queries"][1, 5] = np.nan
    pending = [server.occupy(cases[0])] + [server.enqueue(case) for case in cases[1:]]
    server.tell("resume")
    Reply(pending.pop(3)).expect_error(400, "not finite")
    for case, connection in zip(cases[:3] + cases[4:], pending, strict=True):
        check_reply(case, Reply(connection))


def test_deadlines_pass_while_the_device_is_busy(server, rng):
    inputs = queries(rng)
    running = server.occupy(inputs)
    server.infer(inputs, timeout=50_000).expect_error(504, "queued")
    server.infer(inputs, timeout=50_000, tenant="other").expect_error(504, "deadline")
    assert server.stats()["queued_requests"] == 0
    server.tell("resume")
    check_reply(inputs, Reply(running))


def test_a_client_that_hangs_up_is_withdrawn_at_once(server, rng):
    inputs = queries(rng)
    running, gone, kept = server.occupy(inputs), server.enqueue(inputs), server.enqueue(inputs)
    running.close()
    gone.close()
    server.wait_for(requests=1, queued_requests=1)
    server.tell("resume")
    check_reply(inputs, Reply(kept))


def test_a_tenant_and_the_server_shed_what_is_over_their_bounds(server, rng):
    inputs = queries(rng)
    server.tell("pause")
    pending = [server.begin_inference(inputs, tenant="t0") for _ in range(128)]
    server.wait_for(requests=128)
    refused = server.infer(inputs, tenant="t0")
    refused.expect_error(429, "this tenant has 128 requests")
    assert refused.headers["Retry-After"] == "1"

    pending += [server.begin_inference(inputs, tenant=f"t{1 + i % 63}") for i in range(384)]
    server.wait_for(requests=512)
    server.infer(inputs, tenant="t1").expect_error(503, "the server has 512 requests")
    server.infer(inputs, tenant="new").expect_error(503, "64 tenants")

    for connection in pending:
        connection.close()
    server.wait_for(requests=0)
    server.tell("resume")
    server.wait_until_idle()
    check_reply(inputs, server.infer(inputs, tenant="new"))


def test_batches_wait_for_memory_and_leave_the_queue_when_abandoned(rng):
    # The vectors and the workspace take 6 MiB. This leaves room for one such batch.
    with GpuServer("--limit", "12MiB", "--tenant-limit", "100%") as server:
        inputs = queries(rng, 110)
        running = server.occupy(inputs, tenant="first")
        gone = server.begin_inference(inputs, tenant="second")
        kept = server.begin_inference(inputs, tenant="third")
        server.wait_for(batches_waiting_for_memory=2)
        gone.close()
        server.wait_for(batches_waiting_for_memory=1, batches=2)
        server.tell("resume")
        check_reply(inputs, Reply(running))
        check_reply(inputs, Reply(kept))


def test_a_lost_device_fails_requests_and_readiness(rng):
    with GpuServer() as server:
        server.expected_log = ".*no longer ready: .*cuda:0.*"
        pending = [server.occupy(queries(rng)), server.enqueue(queries(rng))]
        server.tell("fault")
        for connection in pending:
            Reply(connection).expect_error(503, "cuda:0")
        client = server.client()
        assert client.is_server_live()
        assert not client.is_server_ready() and not client.is_model_ready("nearest")
        server.infer(queries(rng)).expect_error(503, "lost")
        assert [s.value for s in server.metrics().samples if s.name == "troupe_serve_ready"] == [0]
        wait_until(lambda: "no longer ready" in server.errors(), "the log")
        server.process.terminate()
        server.process.wait(PATIENCE)


def test_a_device_that_hangs_does_not_prevent_the_exit(rng):
    with closing(GpuServer("--exit-timeout", 1)) as server:
        stuck = server.occupy(queries(rng))
        server.process.terminate()
        assert stuck.sock.recv(1) == b""
        assert server.process.wait(PATIENCE) == 1
        assert "work still on the device" in server.errors()


def test_sigterm_finishes_what_is_under_way(rng):
    with GpuServer() as server, server.socket():  # An idle connection does not keep it.
        cases = [queries(rng), queries(rng, 2)]
        pending = [server.occupy(cases[0]), server.enqueue(cases[1])]
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.get("/v2/health/ready").status == 400, "readiness to end")
        server.process.send_signal(signal.SIGTERM)  # As timeout(1) does.
        server.infer(cases[0]).expect_error(503, "shutting down")
        assert select.select([each.sock for each in pending], [], [], 0)[0] == []
        server.control.send(b"r")
        for case, connection in zip(cases, pending, strict=True):
            check_reply(case, Reply(connection))
        server.process.wait(PATIENCE)
