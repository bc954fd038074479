"""What ONNX's test models leave out: ranks that a client chooses, and the engine's operators."""

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import Server
from onnx import helper, numpy_helper


def ones(*shape, kind=np.float32):
    return np.ones(shape, kind)


def ints(values):
    return np.array(values, np.int32)


def longs(values):
    return np.array(values, np.int64)


class Node:
    """An operator, and good inputs in its order. One whose name is in capitals is a weight."""

    def __init__(self, name, inputs, outputs=1, opset=21, **attributes):
        domain, _, operator = name.rpartition(".")
        names = [key if value is not None else "" for key, value in inputs.items()]
        self.name, self.outputs = name, [f"out{index}" for index in range(outputs)]
        self.node = helper.make_node(operator, names, self.outputs, domain=domain, **attributes)
        self.opsets = {"": opset, "com.microsoft": 1, "ai.onnx.ml": 3}
        self.weights = [numpy_helper.from_array(inputs[key], key) for key in names if key.isupper()]
        self.good = {key: inputs[key] for key in names if key.islower()}

    def save(self, path):
        """The model leaves each input's rank open."""
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in self.good.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.outputs]
        graph = helper.make_graph([self.node], "g", ports, outputs, self.weights)
        imports = [helper.make_opsetid(*each) for each in self.opsets.items()]
        onnx.save(helper.make_model(graph, ir_version=11, opset_imports=imports), path)
        return path

    def check_answer(self, server, path, inputs):
        reply = server.infer(inputs)
        expected = onnxruntime.InferenceSession(path).run(self.outputs[:1], inputs)[0]
        if self.name != "Multinomial":
            np.testing.assert_allclose(reply.output(self.outputs[0]), expected, 1e-5, 1e-6)
        assert reply.status == 200


IMAGE, ROWS, TOKEN = ones(1, 2, 4, 4), ones(2, 3), ones(2, 1, 8)
BYTE, BYTES, KERNEL = (ones(*each, kind=np.uint8) for each in [(), (1, 2, 4, 4), (2, 2, 3, 3)])

ATTENTION = Node(
    "com.microsoft.Attention",
    dict(x=ones(2, 3, 8), W=ones(8, 24), B=ones(24), mask=ints([2, 3])),
    num_heads=2,
)
QUANTIZED = Node(
    "com.microsoft.QAttention",
    dict(x=ones(2, 3, 8, kind=np.uint8), W=ones(8, 24, kind=np.uint8), B=ones(24))
    | dict(S=ones(), T=ones(), mask=ints([2, 3])),
    num_heads=2,
)
MULTI_HEAD = Node(
    "com.microsoft.MultiHeadAttention",
    dict(q=TOKEN, k=TOKEN, v=TOKEN, bias=None, mask=ints([1, 1])),
    num_heads=2,
)
BEAMS = Node(
    "com.microsoft.MultiHeadAttention",
    dict(q=TOKEN, k=TOKEN, v=TOKEN, bias=None, mask=None, scores=None)
    | dict(keys=ones(2, 2, 4, 4), values=ones(2, 2, 4, 4), length=ints([3]))
    | dict(beams=ones(1, 2, 4, kind=np.int32)),
    outputs=3,
    num_heads=2,
)
GROUPED = Node(
    "com.microsoft.GroupQueryAttention",
    dict(q=ones(1, 2, 32), k=ones(1, 2, 16), v=ones(1, 2, 16))
    | dict(keys=ones(1, 1, 3, 16), values=ones(1, 1, 3, 16), last=ints([4]), total=ints(5))
    | dict(COS=ones(8, 8), SIN=ones(8, 8), positions=longs([[3, 4]])),
    outputs=3,
    num_heads=2,
    kv_num_heads=1,
    do_rotary=1,
)
NO_PAST = dict(keys=ones(1, 1, 0, 16), values=ones(1, 1, 0, 16))
PROMPT = NO_PAST | dict(last=ints([1]), total=ints(2), positions=longs([[0, 1]]))
EMBED = Node(
    "com.microsoft.EmbedLayerNormalization",
    dict(ids=ints([[1, 2]]), types=ints([[0, 1]]), W=ones(5, 4), P=ones(5, 4), T=ones(2, 4))
    | dict(G=ones(4), B=ones(4), mask=ints([[1, 1]]), positions=ints([[0, 4]])),
    outputs=2,
)
CROP = Node(
    "com.microsoft.CropAndResize", dict(x=IMAGE, r=ones(1, 4), batch=ints([0]), size=ints([2, 2]))
)
FEATURES = Node("ai.onnx.ml.FeatureVectorizer", dict(a=ROWS, b=ROWS), inputdimensions=[3, 3])
SUPPORT = dict(coefficients=[1.0] * 3, rho=[0.0], kernel_params=[0.0] * 3)

RANKED = [
    Node("AveragePool", dict(x=IMAGE), kernel_shape=[2, 2]),
    Node("ConvInteger", dict(x=BYTES, W=KERNEL)),
    Node("DFT", dict(x=ones(1, 4, 1))),
    Node("Einsum", dict(a=ROWS, b=ones(4, 3, 2)), equation="ij, ...jk -> ...ik"),
    Node("GRU", dict(x=ones(2, 2, 3), W=ones(1, 6, 3), R=ones(1, 6, 2)), hidden_size=2),
    Node("GatherND", dict(x=ROWS, indices=longs([[1]]))),
    Node("LpPool", dict(x=IMAGE), kernel_shape=[2, 2]),
    Node("MaxRoiPool", dict(x=IMAGE, regions=0 * ones(1, 5)), pooled_shape=[2, 2]),
    Node("Multinomial", dict(x=ROWS)),
    Node(
        "QLinearConv", dict(x=BYTES, A=ones(), B=BYTE, W=KERNEL, C=ones(), D=BYTE, E=ones(), F=BYTE)
    ),
    Node("RNN", dict(x=ones(2, 2, 3), W=ones(1, 2, 3), R=ones(1, 2, 2)), hidden_size=2),
    Node("ReverseSequence", dict(x=ones(2, 2), lengths=longs([1, 1]))),
    Node("RoiAlign", dict(x=IMAGE, regions=ones(1, 4), batch=longs([0]))),
    Node(
        "RotaryEmbedding",
        dict(x=IMAGE, C=ones(8, 2), S=ones(8, 2), at=longs([[0, 1, 2, 3]])),
        opset=23,
    ),
    Node("STFT", dict(x=ones(1, 8, 1), step=longs(2), window=ones(4))),
    Node("ai.onnx.ml.Normalizer", dict(x=ROWS), norm="L1"),
    Node("ai.onnx.ml.SVMClassifier", dict(x=ROWS), 2, classlabels_ints=[0], **SUPPORT),
    Node("ai.onnx.ml.SVMRegressor", dict(x=ROWS), **SUPPORT),
    Node("com.microsoft.SkipLayerNormalization", dict(x=TOKEN, skip=TOKEN, G=ones(8))),
    Node("com.microsoft.SkipSimplifiedLayerNormalization", dict(x=TOKEN, skip=TOKEN, G=ones(8))),
    CROP,
    EMBED,
    FEATURES,
    GROUPED,
]


def name_of(value):
    return value.name if isinstance(value, Node) else ""


@pytest.mark.parametrize("node", RANKED, ids=name_of)
def test_no_rank_ends_the_server(node, tmp_path):
    path = node.save(tmp_path / "model.onnx")
    with Server("--model", path) as server:
        for name, array in node.good.items():
            for rank in range(array.ndim + 2):
                changed = np.resize(array, (*array.shape, 1)[:rank])
                assert server.infer(node.good | {name: changed}).status in (200, 400)
        node.check_answer(server, path, node.good)


def test_a_squeeze_that_meets_a_batch_of_one_is_refused(model):
    path = model("""(float[N, 1, 3] x) => (float[N, 2] y)
        <float[3, 2] weights = {1, 2, 3, 4, 5, 6}> {
        rows = Squeeze(x)
        y = Einsum<equation = "ij,jk->ik">(rows, weights) }""")
    with Server("--model", path) as server:
        server.infer({"x": ones(1, 1, 3)}).expect_error(400, "fewer dimensions")
        assert server.infer({"x": ones(2, 1, 3)}).output("y").tolist() == [[9, 12]] * 2


@pytest.mark.parametrize(
    ("node", "refused", "served"),
    [
        (ATTENTION, [dict(mask=ints([2, -1]))], [dict(mask=ints([[1, 1, -1], [1, 0, 0]]))]),
        (QUANTIZED, [dict(mask=ints([2, -1]))], []),
        (MULTI_HEAD, [dict(mask=ints([1, -1]))], []),
        (BEAMS, [dict(length=ints([4])), dict(beams=2 * ones(1, 2, 4, kind=np.int32))], []),
        (
            GROUPED,
            [
                dict(last=ints([5])),
                dict(last=ints([0])),
                dict(last=ints([5]), total=ints(6)),
                dict(last=ints([4, 4])),
                dict(positions=longs([[3, 8]])),
                dict(positions=longs([[-1, 4]])),
                PROMPT | dict(last=ints([2])),
                PROMPT | dict(positions=longs([[7, 0]])),
            ],
            [dict(last=ints([[2]]), total=ints(3)), PROMPT],
        ),
        (EMBED, [dict(positions=ints([[0, -1]]))], []),
        (CROP, [dict(batch=ints([1])), dict(batch=ints([-1]))], []),
        (FEATURES, [dict(b=ones(3, 3))], []),
    ],
    ids=name_of,
)
def test_a_length_or_position_outside_its_tensor_is_refused(node, refused, served, tmp_path):
    path = node.save(tmp_path / "model.onnx")
    with Server("--model", path) as server:
        for change in refused:
            server.infer(node.good | change).expect_error(400, "Guard")
        for change in [{}, *served]:
            node.check_answer(server, path, node.good | change)


def test_a_padded_prompt_is_served(tmp_path):
    with Server("--model", GROUPED.save(tmp_path / "model.onnx")) as server:
        reply = server.infer(GROUPED.good | PROMPT | dict(last=ints([0])))
        assert (reply.output("out0")[0, 0] == 1).all()
