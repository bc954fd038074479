"""Writes ResNet-18 as an ONNX graph around timm's trained weights, so that no PyTorch is needed."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def read_floats(path: Path) -> dict[str, onnx.TensorProto]:
    """The FP32 tensors of a safetensors file."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data = file.read()
    return {
        name: numpy_helper.from_array(
            np.frombuffer(data[slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"]), name
        )
        for name, entry in header.items()
        if entry.get("dtype") == "F32"
    }


def convert(safetensors: Path) -> onnx.ModelProto:
    weights = read_floats(safetensors)
    nodes: list[onnx.NodeProto] = []

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def convolve(x: str, kernel: str, norm: str, stride: int) -> str:
        padding = weights[f"{kernel}.weight"].dims[-1] // 2
        x = node("Conv", x, f"{kernel}.weight", strides=[stride] * 2, pads=[padding] * 4)
        parts = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", x, *(f"{norm}.{part}" for part in parts))

    def block(x: str, name: str) -> str:
        shrinks = f"{name}.downsample.0.weight" in weights
        y = node("Relu", convolve(x, f"{name}.conv1", f"{name}.bn1", 2 if shrinks else 1))
        y = convolve(y, f"{name}.conv2", f"{name}.bn2", 1)
        if shrinks:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        return node("Relu", node("Add", x, y))

    x = node("Relu", convolve("image", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for layer in range(1, 5):
        x = block(block(x, f"layer{layer}.0"), f"layer{layer}.1")
    x = node("Flatten", node("GlobalAveragePool", x))
    nodes.append(helper.make_node("Gemm", [x, "fc.weight", "fc.bias"], ["logits"], transB=1))

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["N", 3, "H", "W"])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["N", 1000])
    graph = helper.make_graph(nodes, "resnet18", [image], [logits], list(weights.values()))
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
