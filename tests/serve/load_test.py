"""Many clients, with the built-in model on the CPU."""

import http.client
import os
import select
import signal
import socket
import struct
from contextlib import ExitStack, suppress

import pytest
from harness import PATIENCE, Reply, Server, overload, wait_until
from nearest import check_reply, queries

MIB = 2**20


def test_200_clients_under_a_limit_of_four_batches(rng):
    # The vectors take a page of 2 MiB, and a full batch as much. Clients outpace one stream.
    with Server("--limit", "10MiB", "--streams", 1, "--max-batch", 62) as server:
        overload(server, [queries(rng, rows) for rows in range(1, 48, 2)], check_reply)


def json_body(data):
    return (
        b'{"inputs": [{"name": "queries", "datatype": "FP32", "shape": [32768, 32], "data": %b}]}'
        % data
    )


def flood_with_json(server):
    """Has one tenant's 24 long bodies arrive together. Each earns a 400 once it has been read."""
    body = json_body(b"[" + b"0," * MIB + b"0]")
    flood = [http.client.HTTPConnection("127.0.0.1", server.port, PATIENCE) for _ in range(24)]
    for connection in flood:
        headers = {"X-Tenant": "flood", "Content-Length": len(body)}
        connection.request("POST", server.infer_path, body[:-1], headers)
    for connection in flood:
        connection.send(body[-1:])
    return flood


def answered(connections):
    return len(select.select([each.sock for each in connections], [], [], 0)[0])


def test_a_quiet_tenant_overtakes_a_flood_that_waits_to_be_read(rng):
    with Server() as server:
        flood, inputs = flood_with_json(server), queries(rng)
        wait_until(lambda: server.stats()["requests"] + answered(flood) >= 24, "the flood")
        reply = server.infer(inputs, tenant="quiet")
        assert answered(flood) < 12
        check_reply(inputs, reply)

        # Those that hang up leave the queue without waiting for a worker.
        for connection in flood[12:]:
            connection.close()
        wait_until(lambda: server.stats()["requests"] <= 12, "them to leave")
        assert answered(flood[:12]) < 12
        for connection in flood[:12]:
            Reply(connection).expect_error(400, "the shape calls for")


def test_the_servers_deadline_passes_in_the_queue_to_be_read():
    with Server("--timeout", 1) as server:
        replies = [Reply(connection) for connection in flood_with_json(server)]
        late = [reply for reply in replies if reply.status != 400]
        assert late
        for reply in late:
            reply.expect_error(504, "queued for a worker")


def test_clients_that_hang_up_at_any_point_leak_nothing(rng):
    with Server("--limit", "4MiB") as server:
        for client in range(300):
            if client % 3 == 0:
                connection = server.socket()
                head = f"POST {server.infer_path} HTTP/1.1\r\nContent-Length: 99\r\n\r\n{{"
                connection.sendall(head[: rng.integers(len(head) + 1)].encode())
            else:
                connection = server.begin_inference(queries(rng, 8), tenant=f"t{client % 7}").sock
            for _ in range(rng.integers(3)):
                server.stats()  # Lets the request get a little further.
            if client % 2 == 0:  # A reset, rather than an orderly end.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            connection.close()
        server.wait_until_idle()
        inputs = queries(rng)
        check_reply(inputs, server.infer(inputs))


def test_a_reset_before_a_connection_is_accepted_does_not_end_the_server(rng):
    with Server() as server:
        server.process.send_signal(signal.SIGSTOP)
        with server.socket() as gone:
            gone.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        server.process.send_signal(signal.SIGCONT)
        inputs = queries(rng)
        check_reply(inputs, server.infer(inputs))


@pytest.mark.parametrize(
    ("files", "served", "most"), [("256:2048", 900, 1000), ("512:512", 440, 488)]
)
def test_connections_are_bounded(files, served, most):
    with Server(launcher=["prlimit", f"--nofile={files}"]) as server:
        with ExitStack() as idle:
            for _ in range(served):
                idle.enter_context(server.socket())
            server.get("/v2").expect_error(503, f"{served} connections")
            for path in ("/v2/health/live", "/v2/health/ready", "/v2/models/nearest/ready"):
                assert server.get(path).status == 200
            assert server.metrics().total("troupe_serve_connections") > served
            for _ in range(most - served + 50):
                idle.enter_context(server.socket())
            assert idle.enter_context(server.socket()).recv(1) == b""

        def serves_again():
            try:
                return server.get("/v2").status == 200
            except ConnectionError:
                return False

        wait_until(serves_again, "the connections to close")


def test_a_failure_to_accept_is_logged_and_passes():
    preload = {
        "LD_PRELOAD": os.environ["SERVE_FAILING_ACCEPTS"],
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }
    with Server(env=preload) as server:
        server.expected_log = "[^\n]*cannot accept connections for now: Too many open files\n"
        assert server.get("/v2").status == 200


@pytest.mark.parametrize(
    ("start", "repeated", "status"),
    [
        (b"[", b"{},", 413),
        (b"[0,", b"{},", 400),
        (b"[", b"[],", 400),
        (b"[", b"0,", 400),
        (b"[", b'"",', 400),
        (b"", b"\n", 413),
        (b'"', b"a", 413),
    ],
)
def test_parsing_takes_a_small_multiple_of_the_body(start, repeated, status):
    with Server() as server:
        before = server.peak_resident_bytes()
        assert server.post(bytes(8 * MIB)).status == 400
        # A sanitizer's own memory grows with the program's, so the body itself is the measure.
        body_bytes = max(server.peak_resident_bytes() - before, 8 * MIB)
        reply = server.post(json_body(start + repeated * (8 * MIB // len(repeated)) + b"?]"))
        assert reply.status == status
        assert server.peak_resident_bytes() - before < 5 * body_bytes


def test_bodies_that_never_end_are_bounded():
    with Server() as server:
        with ExitStack() as stalled:
            head = f"POST {server.infer_path} HTTP/1.1\r\nContent-Length: {16 * MIB}\r\n\r\n"
            for _ in range(16):
                stalled.enter_context(server.socket()).sendall(head.encode() + bytes(16 * MIB - 1))
            wait_until(lambda: server.post(bytes(17)).status == 503, "the bodies to be read")
            assert server.get("/v2/health/ready").status == 200
        wait_until(lambda: server.post(bytes(MIB)).status == 400, "the bodies to be dropped")


def test_refused_bodies_are_bounded():
    with Server() as server:
        with ExitStack() as refused:
            head = f"POST {server.infer_path} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
            for _ in range(6):
                connection = refused.enter_context(server.socket())
                with suppress(ConnectionError):
                    connection.sendall(f"{head}{17 * MIB:x}\r\n".encode() + bytes(17 * MIB))
                    assert connection.recv(12) == b"HTTP/1.1 413"
            # Each holds a little over 16 MiB for as long as it is open. One more is for this.
            assert server.metrics().total("troupe_serve_connections") == 3 + 1
        wait_until(lambda: server.metrics().total("troupe_serve_connections") == 1, "them to close")
        server.post(bytes(MIB) for _ in range(64)).expect_error(413, "over 16.00 MiB")
