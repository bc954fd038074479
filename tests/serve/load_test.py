"""Many clients, with the built-in model on the CPU."""

import http.client
import os
import select
import socket
import struct
from contextlib import ExitStack

from harness import PATIENCE, Reply, Server, overload, wait_until
from nearest import check_reply, queries

MIB = 2**20


def test_200_clients_under_a_limit_of_four_batches(rng):
    # The vectors take a page of 2 MiB, and a full batch as much. Clients outpace one stream.
    with Server("--limit", "10MiB", "--streams", 1, "--max-batch", 62) as server:
        overload(server, [queries(rng, rows) for rows in range(1, 48, 2)], check_reply)


def flood_with_json(server):
    """Has one tenant's 24 long bodies arrive together. Each earns a 400 once it has been read."""
    body = b'{"padding": [' + b"0," * MIB + b"0]}"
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
            Reply(connection).expect_error(400, "'inputs' is missing")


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


def test_a_reset_while_a_connection_is_accepted_does_not_end_the_server(rng):
    preload = {
        "LD_PRELOAD": os.environ["SERVE_VANISHING_PEERS"],
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }
    with Server(env=preload) as server:
        inputs = queries(rng)
        check_reply(inputs, server.infer(inputs))


def test_connections_are_bounded():
    with Server() as server:
        with ExitStack() as idle:
            for _ in range(900):
                idle.enter_context(server.socket())
            server.get("/v2").expect_error(503, "900 connections")
            for path in ("/v2/health/live", "/v2/health/ready", "/v2/models/nearest/ready"):
                assert server.get(path).status == 200
            assert server.metrics().total("troupe_serve_connections") > 900
            for _ in range(100):
                idle.enter_context(server.socket())
            assert idle.enter_context(server.socket()).recv(1) == b""

        def serves_again():
            try:
                return server.get("/v2").status == 200
            except ConnectionError:
                return False

        wait_until(serves_again, "the connections to close")


def test_bodies_that_never_end_are_bounded():
    with Server() as server:
        with ExitStack() as stalled:
            head = f"POST {server.infer_path} HTTP/1.1\r\nContent-Length: {16 * MIB}\r\n\r\n"
            for _ in range(16):
                stalled.enter_context(server.socket()).sendall(head.encode() + bytes(16 * MIB - 1))
            wait_until(lambda: server.post(bytes(17)).status == 503, "the bodies to be read")
            assert server.get("/v2/health/ready").status == 200
        wait_until(lambda: server.post(bytes(MIB)).status == 400, "the bodies to be dropped")
