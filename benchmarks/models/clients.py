"""Requests, and clients that each send the next as soon as they have an answer."""

import http.client
import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import tritonclient.http as triton
from numpy.typing import NDArray
from tritonclient.utils import np_to_triton_dtype

from .catalog import Model, Tensors
from .server import Server

CLIENTS = 16


def triton_inputs(tensors: Tensors) -> list[Any]:
    return [
        triton.InferInput(name, each.shape, np_to_triton_dtype(each.dtype)).set_data_from_numpy(
            each
        )
        for name, each in tensors.items()
    ]


class Request:
    def __init__(self, name: str, model: Model, case: int = 0) -> None:
        self.name, self.model, self.inputs = name, model, model.cases[case]
        self.body, self.json_bytes = triton.InferenceServerClient.generate_request_body(
            triton_inputs(self.inputs)
        )


@dataclass
class Answer:
    request: Request
    sent: float
    received: float
    status: int
    json_bytes: int
    body: bytes

    @property
    def seconds(self) -> float:
        return self.received - self.sent

    def output(self) -> NDArray[Any]:
        if self.status != 200:
            raise RuntimeError(f"{self.request.name}: {self.status} {self.body!r}")
        result = triton.InferResult.from_response_body(self.body, header_length=self.json_bytes)
        array: NDArray[Any] = result.as_numpy(self.request.model.output)
        return array


def every_request(copies: dict[str, Model]) -> dict[str, list[Request]]:
    return {
        name: [Request(name, model, case) for case in range(len(model.cases))]
        for name, model in copies.items()
    }


def choose(
    chooser: random.Random, requests: dict[str, list[Request]], count: int, skewed: bool = True
) -> list[Request]:
    """Skewed choices follow Zipf's law: the nth model is asked for 1/n as often as the first."""
    weights = [1 / rank if skewed else 1 for rank in range(1, len(requests) + 1)]
    models = chooser.choices(list(requests.values()), weights, k=count)
    return [chooser.choice(cases) for cases in models]


def exchange(connection: http.client.HTTPConnection, request: Request) -> Answer:
    length = "Inference-Header-Content-Length"
    sent = time.perf_counter()
    path = f"/v2/models/{request.name}/infer"
    connection.request("POST", path, request.body, {length: str(request.json_bytes)})
    response = connection.getresponse()
    body = response.read()
    received = time.perf_counter()
    return Answer(
        request, sent, received, response.status, int(response.getheader(length, 0)), body
    )


def play(server: Server, requests: Sequence[Request], clients: int = CLIENTS) -> list[Answer]:
    """Gives the answers, failures too, in the order in which the requests were sent."""

    def act_as_client(remaining: Iterator[Request]) -> list[Answer]:
        with server.connect() as connection:
            return [exchange(connection, request) for request in remaining]

    with ThreadPoolExecutor(clients) as pool:
        parts = list(pool.map(act_as_client, [iter(requests)] * clients))
    return sorted((answer for part in parts for answer in part), key=lambda answer: answer.sent)


def succeed(server: Server, requests: Sequence[Request], clients: int = CLIENTS) -> list[Answer]:
    """As `play`, but a failure ends the run."""
    answers = play(server, requests, clients)
    for answer in answers:
        if answer.status != 200:
            raise RuntimeError(f"{answer.request.name}: {answer.status} {answer.body!r}")
    return answers


def ask(server: Server, request: Request) -> Answer:
    return succeed(server, [request], 1)[0]


def load_all(server: Server, copies: dict[str, Model]) -> None:
    succeed(server, [Request(name, model) for name, model in copies.items()], 1)


def rate(answers: Sequence[Answer]) -> float:
    return len(answers) / (max(answer.received for answer in answers) - answers[0].sent)
