"""Serves all-MiniLM-L6-v2 with memory from troupe and from ONNX Runtime's arena, and compares.

Usage: minilm.py TROUPE_SERVE [ROUNDS]
"""

import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import tritonclient.http as triton
from huggingface_hub import hf_hub_download

CLIENTS = 32
TENANTS = 2
REQUESTS = 256  # In a round.
LENGTHS = (16, 32, 64, 128)
CONTENDERS = {
    "ONNX Runtime's arena": ["--own-arena"],
    "troupe, `--tenant-limit 16MiB`": ["--tenant-limit", "16MiB"],
    "troupe, with no bounds": [],
    "troupe, `--limit 110MiB`": ["--limit", "110MiB"],
}

Request = tuple[bytes, dict[str, str]]


def make_request(chooser: random.Random) -> Request:
    length = chooser.choice(LENGTHS)
    tokens = np.array([chooser.choices(range(1000, 30000), k=length)])
    arrays = {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }
    body, json_bytes = triton.InferenceServerClient.generate_request_body(
        [
            triton.InferInput(name, array.shape, "INT64").set_data_from_numpy(array)
            for name, array in arrays.items()
        ]
    )
    tenant = f"tenant{chooser.randrange(TENANTS)}"
    return body, {"Inference-Header-Content-Length": str(json_bytes), "X-Tenant": tenant}


class Server:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout is not None
        banner = self.process.stdout.readline()
        if not banner:
            sys.exit("The server did not start.")
        self.port = int(banner.rsplit(":", 1)[1])
        self.rates: list[float] = []
        self.latencies: list[float] = []
        self.loading_mib = self.peak_mib()
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # Starts a new peak.
        self.idle_mib = self.peak_mib()

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) / 1024

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection("127.0.0.1", self.port))

    def shortfalls(self) -> int:
        with self.connect() as connection:
            connection.request("GET", "/stats")
            return int(json.load(connection.getresponse())["total_shortfalls"])

    def act_as_client(self, requests: Iterator[Request]) -> None:
        with self.connect() as connection:
            for body, headers in requests:
                start = time.perf_counter()
                connection.request("POST", "/v2/models/model/infer", body, headers)
                response = connection.getresponse()
                answer = response.read()
                if response.status != 200:
                    raise RuntimeError(answer)
                self.latencies.append(time.perf_counter() - start)

    def play(self, requests: list[Request]) -> None:
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(self.act_as_client, [iter(requests)] * CLIENTS))
        self.rates.append(len(requests) / (time.perf_counter() - start))


def report(servers: dict[str, Server]) -> None:
    arena = next(iter(servers.values()))
    print("| Memory from | Requests/s | Of the arena's | p99 | Loading | Idle | Serving |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name, server in servers.items():
        ratios = [own / other for own, other in zip(server.rates, arena.rates, strict=True)]
        print(
            f"| {name} | {statistics.median(server.rates):.0f} "
            f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
            f"| {statistics.quantiles(server.latencies, n=100)[-1] * 1000:.0f} ms "
            f"| {server.loading_mib:.0f} MiB | {server.idle_mib:.0f} MiB "
            f"| {server.peak_mib():.0f} MiB |"
        )
    print("\nBatches that were run again:", [server.shortfalls() for server in servers.values()])


def main(program: str, rounds: str = "15") -> None:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    common = [program, "--port", "0", "--model", model, "--max-batch", "32"]
    chooser = random.Random(1)
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(closing(Server([*common, *options])))
            for name, options in CONTENDERS.items()
        }
        for number in range(int(rounds) + 1):
            requests = [make_request(chooser) for _ in range(REQUESTS)]
            for server in chooser.sample(list(servers.values()), len(servers)):
                server.play(requests)
                if number == 0:  # A warm-up, which counts only towards memory.
                    server.rates.clear()
                    server.latencies.clear()
        report(servers)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
