"""Inputs on which ONNX Runtime's kernels trap, hang or reach outside a tensor."""

import numpy as np
import onnx
import pytest
from backend_models import awkward_inputs, backend_models
from harness import Server
from sweep_operators import check_answer, first_that_loads

LEAST, MOST = np.iinfo(np.int64).min, np.iinfo(np.int64).max

# What sweep_operators.py finds without the guards, in its words.
FATAL = {
    "affine_grid_3d": ["size[0] is 10000", "theta has 1 in axis 1"],
    "attention_3d_attn_mask": ["K has 1 in axis 2", "V has 1 in axis 1", "Q has 67 in axis 1"],
    "attention_4d": ["all have 0 in axis 1"],
    "basic_conv_with_padding": ["all have 0 in axis 1"],
    "col2im": ["block_shape is all 0", f"block_shape is all {MOST}", "image_shape[0] is 10000"],
    "convtranspose_output_shape": ["X has 0 in axis 2", "X has 1 in axis 2"],
    "dft_inverse": ["x has 0 in axis 1", "axis is all -1"],
    "div_uint8": ["y[59] is 0"],
    "einsum_batch_matmul": ["x has 0 in axis 1", "all have 0 in axis 0"],
    "gathernd_example_int32_batch_dim1": ["data has 0 in axis 0", "indices has 1 in axis 0"],
    "gridsample_border_padding": ["X has 0 in axis 2"],
    "gru_defaults": ["X has 0 in axis 0", "X has 0 in axis 1"],
    "instancenorm_example": ["x has 0 in axis 2"],
    "l2normalization_axis_0": ["x has 0 in axis 0"],
    "lrn": ["x has 0 in axis 1"],
    "lstm_defaults": ["X has 0 in axis 1", "X has 67 in axis 2", "R has 1 in axis 1"],
    "matmul_1d_1d": ["a has 67 in axis 0"],
    "maxunpool_export_with_output_shape": ["xI[0] is 10000"],
    "maxunpool_export_without_output_shape": ["each dimension of 2 is 1"],
    "mod_mixed_sign_int64": ["y[3] is 0", f"x is all {LEAST} and y all -1"],
    "onehot_without_axis": ["indices has 0 in axis 0"],
    "quantizelinear_blocked_symmetric": ["all have 0 in axis 1"],
    "reflect_pad": ["pads[2] is 10000"],
    "resize_downsample_scales_cubic": ["scales has 67 in axis 0"],
    "reversesequence_time": ["sequence_lens[1] is 0"],
    "roialign_aligned_true": ["batch_indices[0] is 2147483647", "rois is all 3000000000.0"],
    "rotary_embedding": ["position_ids[0] is 10000", "position_ids[0] is -10000"],
    "rotary_embedding_with_rotary_dim_expanded": ["input has 0 in axis 3"],
    "sequence_insert_at_front": ["position has 0 in axis 0"],
    "simple_rnn_defaults": ["X has 0 in axis 0"],
    "stft": ["frame_length is all 0"],
    "top_k": ["x has 0 in axis 0"],
    "triu_neg": [f"k is all {LEAST}"],
    "unique_sorted_with_axis": ["X has 0 in axis 1"],
}


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    """Gives a function that starts a server for a test model, and checks its usual answer."""
    by_name = {each.name.removeprefix("test_"): each for each in backend_models()}
    path = tmp_path_factory.mktemp("backend") / "model.onnx"

    def serve(name):
        source = by_name[name]
        model, session = first_that_loads(source.versions(source.good))
        onnx.save(model, path)
        server = Server("--model", path, "--limit", "64MiB")
        check_answer(server, session, source.good, source)
        return server, dict(awkward_inputs(source.good))

    return serve


@pytest.mark.parametrize("name", FATAL)
def test_what_a_kernel_cannot_take_is_refused(backend, name):
    server, cases = backend(name)
    with server:
        for what in FATAL[name]:
            server.infer(cases[what]).expect_error(400, "Guard")


@pytest.mark.parametrize(
    ("name", "what"),
    [
        ("basic_conv_with_padding", "x has 0 in axis 0"),
        ("roialign_aligned_true", "each dimension of 3 is 0"),
        ("concat_2d_axis_0", "value0 has 0 in axis 0"),
        ("loop16_seq_none", "trip_count is all 0"),
    ],
)
def test_an_empty_tensor_is_served_where_it_has_a_meaning(backend, name, what):
    server, cases = backend(name)
    with server:
        assert server.infer(cases[what]).status == 200


def test_a_tensor_that_becomes_empty_inside_the_model_is_refused(model):
    path = model("""(float[N, 10] x, bool[N] keep) => (float[M, 3] y) {
        kept = Compress<axis = 0>(x, keep)
        odds = Softmax(kept)
        k = Constant<value = int64[1] {3}>()
        y, places = TopK(odds, k) }""")
    with Server("--model", path) as server:
        for rows in (0, 2):
            inputs = {"x": np.ones((rows, 10), np.float32), "keep": np.zeros(rows, bool)}
            server.infer(inputs).expect_error(400, "TopK: its input is empty")
        assert server.infer(inputs | {"keep": np.ones(2, bool)}).output("y").shape == (2, 3)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Div(a, b) }",
        """yes = Constant<value = bool {1}>() once = Size(a)
        y = Loop(once, yes, a) <body = turn (int64 i, bool go, int64[N] s)
            => (bool more, int64[N] t) { more = Identity(go) t = Div(a, b) }> }""",
        """y = own.Ratio(a, b) }
        <domain: "own", opset_import: ["" : 17]> Ratio (p, q) => (r) { r = Div(p, q) }""",
    ],
    ids=["graph", "subgraph", "function"],
)
def test_integer_division_is_guarded_wherever_it_is(model, nodes):
    with Server("--model", model("(int64[N] a, int64[M] b) => (int64[N] y) {" + nodes)) as server:

        def divide(a, b):
            return server.infer({"a": np.array(a), "b": np.array(b)})

        divide([6, 7], [3, 0]).expect_error(400, "divided by zero")
        divide([6, LEAST], [3, -1]).expect_error(400, "divided by -1")
        divide([6, LEAST], [-1]).expect_error(400, "divided by -1")
        assert divide([6, LEAST], [-1, 2]).output("y").tolist() == [-6, LEAST // 2]


def test_weights_in_a_subgraph_and_in_another_file_survive_the_rewrite(model, tmp_path):
    numbers = ", ".join(map(str, range(1, 1001)))
    path = model(f"""(int64[N] x, bool divides) => (int64[M] y)
        <int64[1000] outer = {{{numbers}}}> {{
        y = If(divides) <
            then_branch = a () => (int64[M] p) <int64[1000] inner = {{{numbers}}}> {{
                p = Div(inner, x) }},
            else_branch = b () => (int64[M] q) {{ q = Mod(outer, x) }}> }}""")
    whole = onnx.load(path)
    for each in whole.graph.initializer:
        each.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(each), each.name))
    onnx.save(whole, path, save_as_external_data=True, location="data")
    (scratch := tmp_path / "scratch").mkdir()

    with Server("--model", path, env={"TMPDIR": str(scratch)}) as server:
        assert (tmp_path / "data").stat().st_size == 8000 and not any(scratch.iterdir())
        for divides, operator in [(True, np.floor_divide), (False, np.mod)]:
            inputs = {"x": np.array([7]), "divides": np.array(divides)}
            assert (server.infer(inputs).output("y") == operator(np.arange(1, 1001), 7)).all()
            server.infer(inputs | {"x": np.array([0])}).expect_error(400, "divided by zero")
