"""ONNX's own test models for each operator, and awkward inputs for them."""

import itertools
import math
import warnings

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

# The newest that ONNX Runtime 1.24 loads.
IR_VERSION, OPSET = 13, 25
MOST_ELEMENTS = 2**16


CARRIED = {
    helper.np_dtype_to_tensor_dtype(np.dtype(code)) for code in "?bBhHiIqQefd"
}  # The types that the protocol has.


def feed(nodes, name, kind, value):
    """Gives the plain tensors from which `nodes` are made to compute an input of any type."""
    if kind.HasField("optional_type"):
        fed = feed(nodes, f"{name}_", kind.optional_type.elem_type, value)
        nodes.append(helper.make_node("Optional", [f"{name}_"], [name]))
        return fed
    if kind.HasField("sequence_type"):
        parts, fed = [f"{name}_{index}" for index in range(len(value))], {}
        for part, each in zip(parts, value, strict=True):
            fed |= feed(nodes, part, kind.sequence_type.elem_type, each)
        nodes.append(helper.make_node("SequenceConstruct", parts, [name]))
        return fed
    array = numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)
    element = kind.tensor_type.elem_type
    if element in CARRIED:
        return {name: array}
    nodes.append(helper.make_node("Cast", [f"{name}_"], [name], to=element))
    numbers = np.ones(array.shape) if element == TensorProto.STRING else array
    return {f"{name}_": numbers.astype(np.float32)}


def expose(nodes, port):
    """Gives a plain output that depends on this one."""
    kind = port.type.WhichOneof("value")
    if kind == "tensor_type" and port.type.tensor_type.elem_type in CARRIED:
        return helper.make_tensor_value_info(port.name, port.type.tensor_type.elem_type, None)
    operator = {"sequence_type": "SequenceLength", "optional_type": "OptionalHasElement"}
    nodes.append(helper.make_node(operator.get(kind, "Size"), [port.name], [f"{port.name}_"]))
    return helper.make_empty_tensor_value_info(f"{port.name}_")


class BackendModel:
    """A test model, made to take and give plain tensors whose dimensions are all the client's."""

    def __init__(self, case):
        self.name, self.original, self.good = case.name, case.model, {}
        graph, self.nodes = case.model.graph, []
        self.operators = {node.op_type for node in graph.node}
        for port, value in zip(graph.input, case.data_sets[0][0], strict=True):
            if value is not None:
                self.good |= feed(self.nodes, port.name, port.type, value)
        self.nodes += graph.node
        self.outputs = [expose(self.nodes, port) for port in graph.output]

    def versions(self, inputs):
        """The model for these inputs, with the rest as weights. The engine may lack a kernel for
        only an operator's latest version, so this gives it in older opsets too."""
        ports = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
            )
            for name, array in inputs.items()
        ]
        weights = [numpy_helper.from_array(x, n) for n, x in self.good.items() if n not in inputs]
        weights += self.original.graph.initializer
        graph = helper.make_graph(self.nodes, self.name, ports, self.outputs, weights)
        domains = {each.domain: each.version for each in self.original.opset_import}
        own = max(domains.get("", OPSET), 7)
        for opset in dict.fromkeys(min(own, most) for most in (OPSET, 21, 17, 13)):
            imports = [helper.make_opsetid(*each) for each in (domains | {"": opset}).items()]
            yield helper.make_model(graph, ir_version=IR_VERSION, opset_imports=imports)


def backend_models():
    with warnings.catch_warnings(action="ignore"):
        return [BackendModel(case) for case in load_model_tests(kind="node")]


def extremes(kind):
    if kind.kind == "b":
        return [False, True]
    if kind.kind == "f":
        info = np.finfo(kind)
        middling = [each for each in (1e4, -1e4, 3e9, -3e9) if abs(each) < float(info.max)]
        return [0, -1, info.min, info.max, info.tiny, np.inf, -np.inf, np.nan, *middling]
    info = np.iinfo(kind)
    middling = [-1, 1, 10**4, -(10**4), 2**31 - 1, -(2**31), 2**32, 2**62, -(2**62)]
    return [0, info.min, info.max, *(each for each in middling if info.min < each < info.max)]


def resized(array, axes, size):
    shape = [size if i in axes else own for i, own in enumerate(array.shape)]
    return np.resize(array, shape) if math.prod(shape) <= MOST_ELEMENTS else array


def awkward_inputs(good):
    """Gives a description and the inputs, for each way to make `good` empty, zero or extreme."""
    for size in (0, 1, 67):
        for name, array in good.items():
            for axis in range(array.ndim):
                yield (
                    f"{name} has {size} in axis {axis}",
                    good | {name: resized(array, [axis], size)},
                )
        # Inputs must often agree in a dimension to get past an operator's own checks.
        for axis in range(max((array.ndim for array in good.values()), default=0)):
            yield (
                f"all have {size} in axis {axis}",
                {name: resized(array, [axis], size) for name, array in good.items()},
            )
        for old in {each for array in good.values() for each in array.shape}:
            yield (
                f"each dimension of {old} is {size}",
                {
                    name: resized(array, np.flatnonzero(np.equal(array.shape, old)), size)
                    for name, array in good.items()
                },
            )

    for name, array in good.items():
        places = range(array.size) if 1 < array.size <= 8 else [array.size - 1] * (array.size > 8)
        for value in extremes(array.dtype):
            yield f"{name} is all {value}", good | {name: np.full_like(array, value)}
            for place in places:
                changed = array.copy()
                changed.flat[place] = value
                yield f"{name}[{place}] is {value}", good | {name: changed}

    yield "all are zero", {name: np.zeros_like(array) for name, array in good.items()}
    signed = {name: array for name, array in good.items() if array.dtype.kind == "i"}
    for (a, first), (b, second) in itertools.combinations(signed.items(), 2):
        corners = [(np.iinfo(x.dtype).min, -1, np.iinfo(x.dtype).max) for x in (first, second)]
        for x, y in itertools.product(*corners):
            changed = {a: np.full_like(first, x), b: np.full_like(second, y)}
            yield f"{a} is all {x} and {b} all {y}", good | changed
