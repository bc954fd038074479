"""Small ONNX models, each of which tries one thing."""

import json
import subprocess

import numpy as np
import pytest
import tritonclient.http as triton
from harness import FOREVER, SPIN, Reply, Server, command, environment, triton_inputs
from tritonclient.utils import InferenceServerException


def spinning(x, turns=0):
    return {"x": x, "spin": np.full(len(x), turns)}


def occupy(server, x):
    """Keeps a server's only stream busy until the connection is closed."""
    connection = server.begin_inference(spinning(x, FOREVER))
    server.wait_for(batches=1, queued_requests=0)
    return connection


def run_together(server, cases):
    blocker = occupy(server, cases[0])
    pending = [server.enqueue(spinning(case)) for case in cases]
    blocker.close()
    return [Reply(connection) for connection in pending]


def test_only_like_shapes_are_merged_and_a_bad_one_fails_alone(model):
    path = model(f"""(int64[N, L] x, int64[N] spin) => (float[N, L] y, int64[N] spun) {{ {SPIN}
        table = Constant<value = float[3] {{10, 20, 30}}>()
        y = Gather(table, x) }}""")
    with Server("--model", path, "--streams", 1, "--max-batch", 32) as server:
        assert "up to 32 rows" in server.banner
        cases = [np.array(x) for x in ([[0, 1]], [[2]], [[1, 2], [2, 0]], [[2, 1, 0]], [[1], [0]])]
        for case, reply in zip(cases, run_together(server, cases), strict=True):
            np.testing.assert_array_equal(reply.output("y"), case * 10 + 10)
        assert server.stats()["total_merged_requests"] == 4

        replies = run_together(server, [np.array([[index]]) for index in (0, 7, 1, 2)])
        replies.pop(1).expect_error(400, "out of data bounds")
        assert [reply.output("y").item() for reply in replies] == [10, 20, 30]


ROWS = "(float[N, 2] x, int64[N] spin) => (float[M, 2] y, int64[N] spun)"


def test_requests_are_not_merged_unless_the_operator_asks(model):
    # This mixes rows only when a value is over 1,000, which no trial run could be sure to find.
    path = model(f"""{ROWS} {{ {SPIN}
        most = ReduceMax<keepdims = 0>(x)
        floor = Constant<value = float {{1000}}>()
        scale = Max(most, floor)
        y = Div(x, scale) }}""")
    with Server("--model", path, "--streams", 1) as server:
        cases = [np.array([[1, most]], np.float32) for most in (10, 5000, 20, 8000)]
        for case, reply in zip(cases, run_together(server, cases), strict=True):
            np.testing.assert_allclose(reply.output("y"), case / max(case.max(), 1000), 1e-6)
        assert server.stats()["total_merged_requests"] == 0


def test_outputs_that_cannot_be_split_are_computed_separately(model, rng):
    path = model(f"{ROWS} {{ {SPIN} y = Concat<axis = 0>(x, x) }}")
    with Server("--model", path, "--streams", 1, "--max-batch", 32) as server:
        cases = [rng.random((2, 2), np.float32) for _ in range(3)]
        for case, reply in zip(cases, run_together(server, cases), strict=True):
            np.testing.assert_array_equal(reply.output("y"), np.vstack([case, case]))


def test_a_model_with_no_rows_to_merge_refuses_max_batch(model):
    path = model("(float[N] x) => (float y) { y = ReduceMax<keepdims = 0>(x) }")
    arguments = command("--model", path, "--max-batch", 2)
    ended = subprocess.run(arguments, env=environment(), capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2 and "'y' has no dynamic first dimension" in ended.stderr


def test_the_engines_blocks_have_room_for_its_kernels_to_overrun(model):
    # The input, the output and their two headers of 64 bytes come to the whole budget.
    path = model("(int8[N] x) => (int8[N] y) { y = Neg(x) }")
    with Server("--model", path, "--tenant-limit", "128KiB") as server:
        server.infer({"x": np.ones(2**16 - 64, np.int8)}).expect_error(413, "budget")
        assert server.infer({"x": np.ones(2**16 - 128, np.int8)}).status == 200


def test_the_servers_own_deadline_stops_the_engine(model):
    path = model(f"(float[N] x, int64[N] spin) => (int64[N] spun) {{ {SPIN} }}")
    with Server("--model", path, "--timeout", 100) as server:
        reply = server.infer(spinning(np.zeros(1, np.float32), FOREVER), timeout=2**63)
        reply.expect_error(504, "deadline")


THREES = """(int64[1] n) => (float y) {
    ones = ConstantOfShape<value = float[1] {1}>(n)
    twos = Add(ones, ones)
    threes = Add(ones, twos)
    y = ReduceMax<keepdims = 0>(threes) }"""


def test_needs_that_differ_for_one_shape_are_not_learnt_again_and_again(model):
    with Server("--model", model(THREES)) as server:

        def shortfalls_after(*counts):
            for count in counts:
                assert server.infer({"n": np.array([count])}).output("y") == 3
            return server.stats()["total_shortfalls"]

        at_first = shortfalls_after(300_000)
        assert shortfalls_after(*[100_000, 300_000] * 10) == at_first > 0
        assert shortfalls_after(1, 300_000) > at_first  # It does not keep far more than it needs.


def test_a_need_that_depends_on_the_data_is_retried_or_refused(model):
    with Server("--model", model(THREES), "--limit", "32MiB") as server:
        for count in (1, 10**3, 10**6, 10, 10**5):
            assert server.infer({"n": np.array([count])}).output("y") == 3
        shortfalls = server.stats()["total_shortfalls"]
        assert shortfalls > 0
        assert server.infer({"n": np.array([10**5])}).output("y") == 3
        assert server.stats()["total_shortfalls"] == shortfalls
        for count in (3 * 10**6, 10**7, 10**15):
            server.infer({"n": np.array([count])}).expect_error(413, "budget of 16.00 MiB")


def test_every_datatype_makes_the_round_trip(model):
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    types = {name: np.dtype(name) for name in [*integers, "bool", "float16", "double"]}
    types["float"] = np.dtype("float32")
    inputs = ", ".join(f"{name}[N] in_{name}" for name in types)
    nodes = " ".join(f"out_{name} = Identity(in_{name})" for name in types)
    path = model(f"({inputs}) => ({inputs.replace('in_', 'out_')}) {{ {nodes} }}")

    def extremes(kind):
        info = {"f": np.finfo, "i": np.iinfo, "u": np.iinfo}.get(kind.kind)
        return np.array([info(kind).min, info(kind).max, 1] if info else [True, False, True], kind)

    arrays = {f"in_{name}": extremes(kind) for name, kind in types.items()}
    with Server("--model", path) as server:
        reply = server.infer(arrays)
        for name in types:
            np.testing.assert_array_equal(reply.output(f"out_{name}"), arrays[f"in_{name}"])

        half = {"in_float16": arrays.pop("in_float16")}
        names = [name.replace("in_", "out_") for name in arrays]
        wanted = [triton.InferRequestedOutput(name, binary_data=False) for name in names]

        def as_json(outputs):
            given = triton_inputs(arrays, binary=False) + triton_inputs(half)
            return server.client().infer("small", given, outputs=outputs)

        result = as_json(wanted)
        for name, array in zip(names, arrays.values(), strict=True):
            np.testing.assert_array_equal(result.as_numpy(name), array)
        with pytest.raises(InferenceServerException, match="FP16, so ask for it as binary"):
            as_json([triton.InferRequestedOutput("out_float16", binary_data=False)])


def test_json_is_refused_where_it_would_change_a_value(model):
    path = model("(uint8[N] x) => (float[N] y) { f = Cast<to = 1>(x) y = Log(f) }")
    with Server("--model", path) as server:

        def post(value):
            given = {"name": "x", "datatype": "UINT8", "shape": [1], "data": [value]}
            return server.post({"inputs": [given]})

        assert json.loads(post(1).body)["outputs"][0]["data"] == [0]
        post(0).expect_error(400, "holds -inf")
        for value in (256, -1, 1.5, True):
            post(value).expect_error(400, "not a value of UINT8")


def test_models_that_cannot_be_served_are_named(model, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    for path, words in [
        (model("(string[N] x) => (string[N] y) { y = Identity(x) }"), "'x' is not a tensor of"),
        (tmp_path / "text.onnx", "text.onnx"),
    ]:
        ended = subprocess.run(
            command("--model", path), env=environment(), capture_output=True, text=True, timeout=60
        )
        assert ended.returncode == 1 and words in ended.stderr


def test_inputs_count_against_a_tenant_at_their_size_once_read(model):
    path = model(f"(int64[M] x, int64[N] spin) => (int64[N] spun) {{ {SPIN} }}")
    with Server("--model", path, "--streams", 1) as server:
        blocker = occupy(server, np.zeros(1, np.int64))
        zeros = {"x": np.zeros(15 * 2**17, np.int64), "spin": np.zeros(1, np.int64)}
        pending = [blocker, *(server.enqueue(zeros) for _ in range(4))]
        # Beside those 60 MiB, there is room for this as 2 MiB of text, but not as 5 MiB of values.
        zeros["x"] = zeros["x"][: 5 * 2**17]
        with pytest.raises(InferenceServerException, match="64.00 MiB of requests"):
            server.client().infer("small", triton_inputs(zeros, binary=False))
        for connection in pending:
            connection.close()
