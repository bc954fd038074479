"""KServe's own Python client."""

import asyncio

import httpx
import pytest
from harness import Server
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput
from nearest import check_nearest, queries


@pytest.fixture(scope="module")
def ask():
    async def call(url, method, *arguments, **options):
        async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
            return await getattr(client, method)(url, *arguments, **options)

    with Server() as server:
        url = f"http://127.0.0.1:{server.port}"
        yield lambda *arguments, **options: asyncio.run(call(url, *arguments, **options))


def request(array, binary, **options):
    given = InferInput("queries", list(array.shape), "FP32")
    given.set_data_from_numpy(array, binary_data=binary)
    return InferRequest("nearest", [given], **options)


def test_health(ask):
    assert ask("is_server_live") is True and ask("is_server_ready") is True
    assert ask("is_model_ready", "nearest") and not ask("is_model_ready", "other")


@pytest.mark.parametrize("binary_input", [False, True])
@pytest.mark.parametrize("binary_output", [False, True])
def test_answers(ask, rng, binary_input, binary_output):
    inputs = queries(rng, 3)
    wanted = [
        RequestedOutput("indices", {"binary_data": binary_output}),
        RequestedOutput("distances"),
    ]
    asked = request(inputs["queries"], binary_input, request_id="7", request_outputs=wanted)
    result = ask("infer", asked, "nearest", headers={"X-Tenant": "search"})
    assert (result.id, result.model_name) == ("7", "nearest")
    check_nearest(inputs, *(each.as_numpy() for each in result.outputs))


def test_an_error_reaches_the_caller(ask, rng):
    with pytest.raises(httpx.HTTPStatusError, match=r"takes \[-1, 32\].*400"):
        ask("infer", request(queries(rng)["queries"][:, :5], False), "nearest")
