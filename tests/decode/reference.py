"""A random GPT-2 in NumPy, in double precision and with no cache, and its checkpoint."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Model:
    def __init__(self, seed: int, layers: int, width: int, heads: int, vocabulary: int) -> None:
        self.config: dict[str, Any] = {
            "n_layer": layers,
            "n_embd": width,
            "n_head": heads,
            "n_positions": 300,
            "vocab_size": vocabulary,
            "layer_norm_epsilon": 0.01,
        }
        self.rng = np.random.default_rng(seed)
        self.tensors: dict[str, Array] = {
            "wte.weight": self.random(0, 0.5, vocabulary, width),
            "wpe.weight": self.random(0, 1, 300, width),
        }
        self.add_norm("ln_f", width)
        self.tensors["ln_f.weight"] -= 1  # Or each token would predict itself.
        for h in range(layers):
            self.add_norm(f"h.{h}.ln_1", width)
            self.add_norm(f"h.{h}.ln_2", width)
            self.add_linear(f"h.{h}.attn.c_attn", width, 3 * width)
            self.tensors[f"h.{h}.attn.c_attn.weight"] *= 2  # So that answers hang on the cache.
            self.add_linear(f"h.{h}.attn.c_proj", width, width)
            self.add_linear(f"h.{h}.mlp.c_fc", width, 4 * width)
            self.add_linear(f"h.{h}.mlp.c_proj", 4 * width, width)

    def random(self, mean: float, spread: float, *shape: int) -> Array:
        return self.rng.normal(mean, spread, shape).astype(np.float32).astype(np.float64)

    def add_norm(self, name: str, width: int) -> None:
        self.tensors[f"{name}.weight"] = self.random(1, 0.2, width)
        self.tensors[f"{name}.bias"] = self.random(0, 0.02, width)

    def add_linear(self, name: str, rows: int, columns: int) -> None:
        self.tensors[f"{name}.weight"] = self.random(0, rows**-0.5, rows, columns)
        self.tensors[f"{name}.bias"] = self.random(0, 0.1, columns)

    def norm(self, name: str, x: Array) -> Array:
        spread = np.sqrt(x.var(-1, keepdims=True) + self.config["layer_norm_epsilon"])
        unit: Array = (x - x.mean(-1, keepdims=True)) / spread
        return unit * self.tensors[f"{name}.weight"] + self.tensors[f"{name}.bias"]

    def linear(self, name: str, x: Array) -> Array:
        return x @ self.tensors[f"{name}.weight"] + self.tensors[f"{name}.bias"]

    def scores(self, tokens: list[int]) -> Array:
        """Row i scores each token as the successor of tokens[: i + 1]."""
        n = len(tokens)
        x = self.tensors["wte.weight"][tokens] + self.tensors["wpe.weight"][:n]
        for h in range(self.config["n_layer"]):
            qkv = self.linear(f"h.{h}.attn.c_attn", self.norm(f"h.{h}.ln_1", x))
            q, k, v = qkv.reshape(n, 3, self.config["n_head"], -1).transpose(1, 2, 0, 3)
            shares = np.tril(np.exp(q @ k.transpose(0, 2, 1) / np.sqrt(q.shape[-1])))
            mixed = shares / shares.sum(-1, keepdims=True) @ v
            x = x + self.linear(f"h.{h}.attn.c_proj", mixed.transpose(1, 0, 2).reshape(n, -1))
            y = self.linear(f"h.{h}.mlp.c_fc", self.norm(f"h.{h}.ln_2", x))
            y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
            x = x + self.linear(f"h.{h}.mlp.c_proj", y)
        return self.norm("ln_f", x) @ self.tensors["wte.weight"].T

    def assert_greedy(self, prompt: list[int], answer: list[int]) -> None:
        best = self.scores(prompt + answer)[len(prompt) - 1 : -1].argmax(-1)
        assert answer == best.tolist()

    def save(self, folder: Path, prefix: str = "") -> Path:
        header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
        data = bytearray()
        for name, values in sorted(self.tensors.items()):
            start = len(data)
            data += values.astype("<f4").tobytes()
            offsets = [start, len(data)]
            header[prefix + name] = {"dtype": "F32", "shape": values.shape, "data_offsets": offsets}
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        (folder / "model.safetensors").write_bytes(pack(header, bytes(data)))
        return folder


def pack(header: dict[str, Any], data: bytes) -> bytes:
    text = json.dumps(header).encode()
    text += b" " * (1 - len(text) % 2)  # As in gpt2's file, the floats are not aligned.
    return struct.pack("<Q", len(text)) + text + data


def unpack(file: bytes) -> tuple[dict[str, Any], bytes]:
    (length,) = struct.unpack_from("<Q", file)
    return json.loads(file[8 : 8 + length]), file[8 + length :]
