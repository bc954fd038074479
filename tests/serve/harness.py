"""Runs troupe-serve on a free loopback port, and talks to it."""

import atexit
import http.client
import json
import os
import re
import signal
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

PATIENCE = 60  # Seconds before a test that hangs is failed.
BANNER = r"Serving (?:'(.*)'|\d+ models? from .*) on \S+ at http://127\.0\.0\.1:(\d+)\n"

# Beside its real work, a graph with this loops for as many turns as `spin` says.
SPIN = """
    turns = ReduceMax<keepdims = 0>(spin)
    yes = Constant<value = bool {1}>()
    spun = Loop(turns, yes, spin) <body = turn (int64 i, bool go, int64[N] s)
        => (bool more, int64[N] t) { more = Identity(go) t = Identity(s) }>
"""
FOREVER = 2**62


def command(*arguments):
    return [os.environ["SERVE_PROGRAM"], "--port", "0", *map(str, arguments)]


def environment(**more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("TROUPE_")}
    return kept | more


def wait_until(condition, what):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up, f"still waiting for {what}"
        time.sleep(0.002)


def triton_inputs(arrays, binary=True):
    return [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in arrays.items()
    ]


class Reply:
    def __init__(self, connection):
        response = connection.getresponse()
        self.status, self.headers, self.body = response.status, response.headers, response.read()
        connection.close()

    def output(self, name):
        assert self.status == 200, self.body
        json_bytes = int(self.headers["Inference-Header-Content-Length"])
        return triton.InferResult.from_response_body(self.body, header_length=json_bytes).as_numpy(
            name
        )

    def expect_error(self, status, words):
        assert self.status == status, self.body[:300]
        assert words in json.loads(self.body)["error"], self.body


class Metrics:
    def __init__(self, reply):
        assert reply.status == 200
        assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        families = list(text_string_to_metric_families(reply.body.decode()))
        assert all(each.documentation and each.type != "unknown" for each in families)
        self.samples = [sample for each in families for sample in each.samples]
        series = {(each.name, frozenset(each.labels.items())) for each in self.samples}
        assert len(series) == len(self.samples)

    def total(self, name, **labels):
        return sum(
            each.value
            for each in self.samples
            if each.name == name and labels.items() <= each.labels.items()
        )

    def tenants(self, name):
        return {each.labels["tenant"] for each in self.samples if each.name == name}


class Server:
    """On leaving `with`, it must hold nothing for any request, and end cleanly on SIGTERM."""

    def __init__(self, *arguments, env=None, pass_fds=(), launcher=()):
        self.log = tempfile.TemporaryFile("w+")
        self.expected_log = ""
        self.process = subprocess.Popen(
            [*launcher, *command(*arguments)],
            env=environment(**env or {}),
            pass_fds=pass_fds,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )
        atexit.register(self.process.kill)
        self.banner = "".join(self.process.stdout.readline() for _ in range(3))
        found = re.match(BANNER, self.banner)
        assert found, self.errors()
        self.name, self.port = found[1], int(found[2])
        self.infer_path = f"/v2/models/{self.name}/infer"
        self.weight_bytes = self.stats()["live_bytes"]

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if failure is None and self.process.poll() is None:
                self.wait_until_idle()
                self.process.send_signal(signal.SIGTERM)
            if failure is None:
                assert self.process.wait(PATIENCE) == 0
                assert re.fullmatch(self.expected_log, self.errors(), re.DOTALL)
        finally:
            self.close()

    def close(self):
        self.process.kill()
        self.process.communicate()
        atexit.unregister(self.process.kill)
        print(self.errors(), end="")
        self.log.close()

    def errors(self):
        self.log.seek(0)
        return self.log.read()

    def peak_resident_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024

    def client(self):
        return triton.InferenceServerClient(f"127.0.0.1:{self.port}", network_timeout=PATIENCE)

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def begin(self, method, path, body=None, headers=None):
        """Sends a request. Give the connection to `Reply`, or close it to hang up."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, body, headers or {})
        return connection

    def get(self, path):
        return Reply(self.begin("GET", path))

    def post(self, body, headers=None):
        body = json.dumps(body) if isinstance(body, dict) else body
        return Reply(self.begin("POST", self.infer_path, body, headers))

    def begin_inference(self, arrays, tenant="default", model=None, **parameters):
        body, json_bytes = triton.InferenceServerClient.generate_request_body(
            triton_inputs(arrays), **parameters
        )
        headers = {"Inference-Header-Content-Length": json_bytes, "X-Tenant": tenant}
        path = f"/v2/models/{model}/infer" if model else self.infer_path
        return self.begin("POST", path, body, headers)

    def infer(self, arrays, **options):
        return Reply(self.begin_inference(arrays, **options))

    def enqueue(self, arrays, **options):
        """For a tenant whose streams are all busy. Returns once the request is in its queue."""
        queued = self.stats()["queued_requests"]
        connection = self.begin_inference(arrays, **options)
        self.wait_for(queued_requests=queued + 1)
        return connection

    def stats(self):
        return json.loads(self.get("/stats").body)

    def metrics(self):
        return Metrics(self.get("/metrics"))

    def wait_for(self, **wanted):
        wait_until(lambda: wanted.items() <= self.stats().items(), wanted)

    def holds_only_weights(self, stats):
        return stats["live_bytes"] == self.weight_bytes

    def wait_until_idle(self):
        self.wait_for(
            requests=0,
            requests_waiting_for_model=0,
            queued_requests=0,
            batches=0,
            answer_bytes=0,
            promised_bytes=0,
            pinned_live_bytes=0,
        )
        wait_until(lambda: self.holds_only_weights(self.stats()), "memory to be freed")


def overload(server, cases, check):
    """Has 200 clients send `cases`, most of them as the tenant "flood", while a quiet tenant and a
    health check take turns. `check(case, reply)` judges each answer."""
    start, shed, stop = threading.Barrier(201), threading.Event(), threading.Event()
    answers, flood_answers, overtakers = [], [], []

    def client(number):
        tenant = "flood" if number < 170 else f"steady{number % 6}"
        statuses = Counter()
        start.wait()
        while not statuses or not stop.is_set():
            case = cases[(number + statuses.total()) % len(cases)]
            reply = server.infer(case, tenant=tenant, timeout=10_000_000)
            statuses[reply.status] += 1
            if reply.status == 200:
                (flood_answers if tenant == "flood" else answers).append((case, reply))
            else:
                assert reply.status in ((429, 504) if tenant == "flood" else (504,)), reply.body
                assert json.loads(reply.body)["error"]
                if reply.status == 429:
                    shed.set()
                stop.wait(0.25)
        return statuses

    def is_overloaded():
        stats = server.stats()
        return stats["requests"] >= 128 and stats["batches_waiting_for_memory"] > 0

    with ThreadPoolExecutor(200) as pool:
        clients = [pool.submit(client, number) for number in range(200)]
        try:
            start.wait()
            wait_until(lambda: shed.is_set() and is_overloaded(), "the flood to build up")
            for case in cases[:5]:
                connection = server.begin_inference(case, tenant="quiet")
                before = len(flood_answers)
                answers.append((case, Reply(connection)))
                overtakers.append(len(flood_answers) - before)
                assert server.get("/v2/health/ready").status == 200
                assert server.metrics().total("troupe_serve_requests_total", code="429") > 0
        finally:
            stop.set()
        statuses = sum((each.result() for each in clients), Counter())

    for case, reply in answers + flood_answers:
        check(case, reply)
    stats = server.stats()
    print(statuses, overtakers, json.dumps(stats, indent=1))
    # In one queue for all, each quiet request would wait for the flood's 128.
    assert statistics.median(overtakers) < 64
    assert statuses[200] > 0 and stats["total_merged_requests"] > 0
    assert stats["limit_bytes"] / 2 < stats["peak_reserved_bytes"] <= stats["limit_bytes"]
