"""The protocol, with the built-in model on the CPU."""

import json
import subprocess
import time

import numpy as np
import pytest
import tritonclient.http as triton
from harness import PATIENCE, Reply, Server, command, environment, triton_inputs
from nearest import VECTORS, check_nearest, check_reply, queries
from tritonclient.utils import InferenceServerException

MIB = 2**20
LENGTH = "Inference-Header-Content-Length"


@pytest.fixture(scope="module")
def server():
    with Server("--limit", "9MiB") as running:
        yield running


def request(top=None, **changes):
    """A good request, with some members of its input changed."""
    given = {"name": "queries", "datatype": "FP32", "shape": [1, 32], "data": [0] * 32} | changes
    return {"inputs": [given]} | (top or {})


def exchange(server, sent):
    with server.socket() as connection:
        connection.sendall(sent)
        return connection.makefile("rb").read()


def test_health_and_metadata(server):
    client = server.client()
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("nearest") and client.is_model_ready("nearest", "1")
    assert not client.is_model_ready("other") and not client.is_model_ready("nearest", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("nearest", "1") == {
        "name": "nearest",
        "versions": ["1"],
        "platform": "troupe",
        "inputs": [{"name": "queries", "datatype": "FP32", "shape": [-1, 32]}],
        "outputs": [
            {"name": "indices", "datatype": "INT64", "shape": [-1, 5]},
            {"name": "distances", "datatype": "FP32", "shape": [-1, 5]},
        ],
    }


def test_health_routes_say_so_in_json(server):
    for path, body in [
        ("/v2/health/live", {"live": True}),
        ("/v2/health/ready", {"ready": True}),
        ("/v2/models/nearest/ready", {"name": "nearest", "ready": True}),
    ]:
        assert json.loads(server.get(path).body) == body


@pytest.mark.parametrize(
    ("spelt", "plain"),
    [
        ("/v2/", "/v2"),
        ("/v2/health/ready/?probe=1", "/v2/health/ready"),
        ("/v2/models/n%65ar%65st/versions/%31/", "/v2/models/nearest"),
        ("http://localhost/v2", "/v2"),
    ],
)
def test_a_path_may_be_spelt_in_other_ways(server, spelt, plain):
    reply = server.get(spelt)
    assert (reply.status, reply.body) == (200, server.get(plain).body)


def test_a_name_may_need_percent_encoding(rng):
    name, inputs = "größe 100%", queries(rng)
    with Server("--name", name) as server:
        assert server.client().get_model_metadata(name)["name"] == name
        result = server.client().infer(name, triton_inputs(inputs))
        check_nearest(inputs, result.as_numpy("indices"), result.as_numpy("distances"))


@pytest.mark.parametrize("none", [0, "", None, False])
def test_a_parameter_that_asks_for_nothing_is_not_refused(server, none):
    parameters = {"sequence_id": none, "sequence_start": False, "sequence_end": False}
    assert server.post(request({"parameters": parameters})).status == 200


def test_spaces_around_a_headers_value_mean_nothing(server):
    head = sized(128)
    headers = {LENGTH: f" {len(head)}\t ", "X-Tenant": "\tspaced ", "Content-Encoding": "Identity "}
    assert server.post(head + bytes(128), headers).status == 200
    assert "spaced" in server.metrics().tenants("troupe_serve_requests_total")


def test_a_request_cannot_name_two_tenants(server):
    head = f"POST {server.infer_path} HTTP/1.1\r\nConnection: close\r\nX-Tenant: a\r\nX-Tenant: b"
    assert b"given twice" in exchange(server, f"{head}\r\n\r\n".encode())


def test_values_may_be_laid_out_and_spelt_as_json_allows(server):
    values = ["-0", "1E-1", "1e-60", "1e-999", "-2.5e+0", *["0"] * 27]
    data = "[\n [ " + " ,\r\n\t".join(values) + " ] ]"
    body = '{"inputs": [ {"d\\u0061ta": DATA, "name": "queries", "shape": [ 1 , 32 ], '
    reply = server.post(body.replace("DATA", data) + '"datatype": "FP32"} ], "id": "\\"[1]"}')
    top = {"id": '"[1]'}
    assert reply.status == 200
    assert reply.body == server.post(request(top, data=list(map(float, values)))).body


@pytest.mark.parametrize("path", ["/v2/health/live", "/v2/health/ready", "/v2/models/nearest"])
def test_head_is_get_without_the_body(server, path):
    head, get = (
        exchange(server, f"{method} {path} HTTP/1.1\r\nConnection: close\r\n\r\n".encode())
        for method in ("HEAD", "GET")
    )
    assert head.startswith(b"HTTP/1.1 200 ") and head + server.get(path).body == get


@pytest.mark.parametrize("binary", [(a, b, c) for a in (0, 1) for b in (0, 1) for c in (0, 1)])
def test_tritonclient_gets_right_answers(server, rng, binary):
    inputs = queries(rng, 1 + sum(binary) * 3)
    result = server.client().infer(
        "nearest",
        triton_inputs(inputs, bool(binary[0])),
        model_version="1",
        outputs=[
            triton.InferRequestedOutput("distances", bool(binary[1])),
            triton.InferRequestedOutput("indices", bool(binary[2])),
        ],
        request_id='a "quoted" \\ [id] é',
        priority=2,
        timeout=60_000_000,
        parameters={"own": 1},
        response_compression_algorithm="gzip",
    )
    check_nearest(inputs, result.as_numpy("indices"), result.as_numpy("distances"))
    assert result.get_response()["id"] == 'a "quoted" \\ [id] é'
    assert ("data" not in result.get_output("indices")) == binary[2]


def test_nested_data_and_one_output(server):
    top = {"outputs": [{"name": "indices"}], "id": "[" * 100}
    reply = server.post(request(top, shape=[2, 32], data=VECTORS[[7, 4000]].tolist()))
    (output,) = json.loads(reply.body)["outputs"]
    assert output["data"][::5] == [7, 4000]
    assert reply.headers["Content-Type"] == "application/json" and LENGTH not in reply.headers


def test_a_body_in_chunks(server, rng):
    inputs = queries(rng, 3)
    head = sized(3 * 128, shape=[3, 32])
    chunks = [head, *(row.tobytes() for row in inputs["queries"])]
    outputs = json.loads(server.post(iter(chunks), {LENGTH: len(head)}).body)["outputs"]
    check_nearest(inputs, *(np.reshape(each["data"], each["shape"]) for each in outputs))


def test_compression_is_refused(server, rng):
    with pytest.raises(InferenceServerException, match=r"\[415\].*'gzip'"):
        server.client().infer(
            "nearest", triton_inputs(queries(rng)), request_compression_algorithm="gzip"
        )


def sized(size, **changes):
    return json.dumps(request(data=None, parameters={"binary_data_size": size}, **changes)).encode()


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "not JSON"),
        (b'{"id": "\xff"}', 400, "not JSON"),
        (b'{"id": 1e999}', 400, "not JSON"),
        (b"[]", 400, "must be a JSON object"),
        (b"[" * 100000, 400, "nested more than 32"),
        ({}, 400, "'inputs' is missing"),
        ({"inputs": []}, 400, "'queries' is missing"),
        ({"inputs": [3]}, 400, "'name' is missing"),
        ({"inputs": request()["inputs"] * 2}, 400, "given twice"),
        (request(name="é" * 31 + "x" + "é" * 9999), 400, "no input"),
        (request(datatype="FP64"), 400, "takes FP32"),
        (request(shape=[1, 31]), 400, "takes [-1, 32]"),
        (request(shape=[32]), 400, "takes [-1, 32]"),
        (request(shape=[-1, 32]), 400, "whole number"),
        (request(shape=[2**63, 32]), 400, "whole number"),
        (request(shape=[1] * 17), 400, "16 dimensions"),
        (request(shape=[2**59 + 1, 32]), 413, "more than 16777216 elements"),
        (request(shape=[0, 32], data=[]), 400, "at least one"),
        (request(data=[0] * 33), 400, "33 elements"),
        (request(data=[[0] * 16] * 2), 400, "not nested as"),
        (request(data=[[[0]] * 32]), 400, "element 0 is not a value of FP32"),
        (request(data=[0] * 31 + ["1"]), 400, "element 31"),
        (request(data=[1e39] * 32), 400, "element 0"),
        (request(data=[1e30] * 32), 400, "too long to measure"),
        (request(data=[{}] * 32), 400, "an object in place of a value"),
        (request(data=[float("nan")] * 32), 400, "element 0"),
        (request(data=[[0] * 32, [0] * 32]), 400, "not nested as"),
        (json.dumps(request()).replace("0, 0", "0 0"), 400, "lacks a comma"),
        (json.dumps(request()).replace("0]", "0,]"), 400, "element 32"),
        (json.dumps(request())[:-9], 400, "not JSON"),
        (request({"id": "x" * 2**18}), 413, "over 256.00 KiB"),
        (request(data=None), 400, "either 'data' or"),
        (request(parameters={"shared_memory_region": "a"}), 400, "not supported"),
        (request({"id": 7}), 400, "'id' must be a JSON string"),
        (request({"parameters": {"timeout": -1}}), 400, "not negative"),
        (request({"parameters": {"sequence_id": 4}}), 400, "not supported"),
        (request({"outputs": [{"name": "scores"}]}), 400, "no output 'scores'"),
        (request({"outputs": [{"name": "indices"}] * 2}), 400, "twice"),
        (request(shape=[200, 32], data=[0] * 6400), 413, "tenant's budget"),
        (sized(128), 400, "128 bytes short"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_bad_requests_are_told_why(server, body, status, words):
    server.post(body).expect_error(status, words)


def test_bad_binary_data(server):
    for head, tail, words in [(sized(64), 64, "calls for 128"), (sized(128), 130, "no input")]:
        server.post(head + bytes(tail), {LENGTH: len(head)}).expect_error(400, words)
    for length in ["4", "0", "-1", "1x", "", str(2**64)]:
        server.post(b"{ }", {LENGTH: length}).expect_error(400, LENGTH)


def test_bad_routes_and_tenants(server):
    server.get("/v1/models").expect_error(404, "/v1/models")
    server.get("/v2/models/").expect_error(404, "/v2/models")
    server.get("/v2/models/nearest%2Fready").expect_error(404, "no model 'nearest%2Fready'")
    server.get("/v2/models/%ff%0%").expect_error(404, "no model")
    server.get("/v2/models/nearest/trace").expect_error(404, "/trace")
    server.get(server.infer_path).expect_error(405, "POST")
    assert Reply(server.begin("POST", "/v2")).headers["Allow"] == "GET, HEAD"
    for name in ["", "a b", "x" * 65]:
        server.post(request(), {"X-Tenant": name}).expect_error(400, "tenant's name")


def test_oversized_http_is_answered(server):
    server.post(bytes(16 * MIB + 1)).expect_error(413, "over 16.00 MiB")
    server.post(bytes(MIB) for _ in range(17)).expect_error(413, "over 16.00 MiB")
    server.post(bytes(16 * MIB)).expect_error(400, "not JSON")
    server.post(request(), {"Padding": "x" * 20000}).expect_error(431, "headers")
    server.get("/" + "x" * 200000).expect_error(431, "path")
    assert exchange(server, b"hello\r\n\r\n").startswith(b"HTTP/1.1 400 ")


def test_a_client_that_expects_100_continue_gets_it(server):
    body = json.dumps(request()).encode()
    head = f"POST {server.infer_path} HTTP/1.1\r\nExpect: 100-Continue\r\nConnection: close\r\n"
    with server.socket() as connection, connection.makefile("rb") as replies:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert replies.read(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body)
        assert replies.read().startswith(b"HTTP/1.1 200 ")
    assert exchange(server, f"{head}Content-Length: {2**40}\r\n\r\n".encode())[9:12] == b"413"


def test_pipelined_and_upgrade_requests(server):
    plain = b"GET /v2 HTTP/1.1\r\n\r\n"
    upgrade = b"GET /v2 HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"
    assert exchange(server, plain * 3 + upgrade).count(b"HTTP/1.1 200 ") == 4


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--limit", "lots"], 2, "--limit"),
        (["--streams", "0"], 2, "--streams"),
        (["--host", "a name"], 2, "not an IP address"),
        (["--name", "a/b"], 2, "cannot be called"),
        (["--limit", "64KiB"], 1, "limit"),
        (["--tenant-limit", "0"], 1, "would have none"),
        (["--model", "absent.onnx"], 1, "troupe-serve: "),
    ],
)
def test_mistakes_at_the_start(arguments, code, words):
    ended = subprocess.run(
        command(*arguments), env=environment(), capture_output=True, text=True, timeout=60
    )
    assert (ended.returncode, ended.stdout) == (code, "") and words in ended.stderr


def test_a_port_that_is_taken_is_named(server):
    arguments = [command()[0], "--port", str(server.port)]
    ended = subprocess.run(arguments, env=environment(), capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1 and f"cannot listen on port {server.port}" in ended.stderr


def test_sigterm_may_be_repeated_to_the_very_end():
    with Server() as server:
        give_up = time.monotonic() + PATIENCE
        while server.process.poll() is None:
            assert time.monotonic() < give_up
            server.process.terminate()


def test_a_request_that_is_still_arriving_does_not_delay_the_exit():
    with Server() as server, server.socket() as stalled:
        head = f"POST {server.infer_path} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n"
        stalled.sendall(f"{head}\r\n".encode())
        assert stalled.recv(99).startswith(b"HTTP/1.1 100 ")
        server.process.terminate()
        assert stalled.recv(1) == b""
        server.process.wait(PATIENCE)


def test_answers_do_not_depend_on_earlier_mistakes(server):
    inputs = {"queries": VECTORS[:100].astype(np.float32)}
    check_reply(inputs, server.infer(inputs))
