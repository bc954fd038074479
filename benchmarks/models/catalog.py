"""Three real models, and inputs for them."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from . import resnet

MIB = 2**20
CASES = 24  # Different inputs for each model.

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Model:
    name: str
    path: Path
    output: str
    cases: list[Tensors]

    @property
    def file_mib(self) -> float:
        return self.path.stat().st_size / MIB


def sentence(rng: np.random.Generator) -> Tensors:
    tokens = rng.integers(1000, 30000, (1, rng.integers(8, 33)))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def syllable(rng: np.random.Generator) -> Tensors:
    count = rng.integers(3, 6)
    return {
        "input": rng.integers(14, 60, (1, count)),
        "input_lengths": np.array([count]),
        "scales": np.array([0, 1, 0], np.float32),  # With no noise, an answer can be repeated.
    }


def image(rng: np.random.Generator) -> Tensors:
    return {"image": rng.standard_normal((1, 3, 96, 96), np.float32)}


def fetch(repository: str, file: str) -> Path:
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as why:  # The client's errors have no one base.
        raise SystemExit(f"Cannot download {file} of {repository}: {why}") from why


def write_minilm(path: Path) -> None:
    shutil.copyfile(fetch("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def write_piper(path: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(fetch("rhasspy/piper-voices", voice), path)


def write_resnet(path: Path) -> None:
    onnx.save(resnet.convert(fetch("timm/resnet18.a1_in1k", "model.safetensors")), path, "protobuf")


def download(cache: Path, seed: int) -> list[Model]:
    """MiniLM comes first."""
    rng = np.random.default_rng(seed)
    cache.mkdir(parents=True, exist_ok=True)

    def model(
        name: str,
        write: Callable[[Path], None],
        output: str,
        case: Callable[[np.random.Generator], Tensors],
    ) -> Model:
        path = cache / f"{name}.onnx"
        if not path.exists():
            write(path.with_suffix(".part"))
            path.with_suffix(".part").rename(path)
        return Model(name, path, output, [case(rng) for _ in range(CASES)])

    return [
        model("minilm", write_minilm, "last_hidden_state", sentence),
        model("piper", write_piper, "output", syllable),
        model("resnet18", write_resnet, "logits", image),
    ]
