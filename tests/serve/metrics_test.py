"""/metrics, as Prometheus's own parser reads it."""

from harness import Server
from nearest import queries


def test_requests_batches_and_memory_are_counted(rng):
    with Server("--limit", "64MiB", "--tenant-limit", "8MiB") as server:
        assert server.metrics().total("troupe_serve_requests_total") == 0
        for rows in (1, 3, 20):
            assert server.infer(queries(rng, rows), tenant="search").status == 200
        assert server.post(b"{").status == 400
        assert server.post(b"", {"Content-Length": 2**30}).status == 413
        server.wait_until_idle()

        found, stats = server.metrics(), server.stats()
        assert found.total("troupe_serve_requests_total") == 4
        assert found.total("troupe_serve_requests_total", tenant="search", code="200") == 3
        assert found.total("troupe_serve_requests_total", tenant="default", code="400") == 1
        assert found.total("troupe_serve_unread_requests_total", code="413") == 1
        assert found.total("troupe_serve_request_duration_seconds_count", code="200") == 3
        assert 0 < found.total("troupe_serve_request_duration_seconds_sum", code="200") < 60
        assert found.total("troupe_serve_batch_rows_sum") == 24
        assert found.total("troupe_serve_batch_rows_bucket", le="4") == 2
        assert found.total("troupe_serve_batch_requests_sum") == 3
        assert found.total("troupe_serve_tenant_budget_bytes") == 8 * 2**20
        assert found.total("troupe_serve_ready") == 1
        assert found.tenants("troupe_serve_tenant_used_bytes") == {"search", "default", "(other)"}
        for name in ("limit_bytes", "reserved_bytes", "peak_reserved_bytes", "live_bytes"):
            assert found.total(f"troupe_memory_{name}", memory="device") == stats[name] > 0


def test_clients_cannot_add_series_or_lines_at_will(rng):
    with Server() as server:
        for name in ('a"} 1', "back\\slash", "é", "(other)", "x" * 65):
            assert server.infer(queries(rng), tenant=name).status == 400
        for number in range(130):
            assert server.infer(queries(rng), tenant=f"t{number % 120}").status == 200

        found = server.metrics()
        expected = {f"t{number}" for number in range(100)} | {"(other)"}
        assert found.tenants("troupe_serve_requests_total") == expected
        assert found.tenants("troupe_serve_tenant_used_bytes") == expected
        assert found.total("troupe_serve_requests_total", tenant="t0") == 2
        assert found.total("troupe_serve_requests_total", tenant="(other)") == 25
