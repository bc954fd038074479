"""Wrong files, requests and options are refused by name, before anything runs."""

import json
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from program import Request, Run
from reference import Model, pack, unpack

MODEL = Model(1, layers=1, width=16, heads=2, vocabulary=50)
GOOD: Request = {"model": "m", "tenant": "chat", "prompt": [1, 2], "max_tokens": 2}


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    return MODEL.save(tmp_path / "m")


def test_a_file_from_windows_is_read(folder: Path) -> None:
    run = Run(f"\ufeff{json.dumps(GOOD)}\r\n\r\n{json.dumps(GOOD)}", f"--model={folder}/")
    assert (run.code, run.column("line"), run.column("status")) == (0, [1, 3], ["done"] * 2)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_missing_file(folder: Path, name: str) -> None:
    (folder / name).unlink()
    Run([GOOD], "--model", folder).assert_refused(f"{name}: No such file")


def test_no_requests(folder: Path) -> None:
    Run(folder / "absent", "--model", folder).assert_refused("absent: No such file")
    Run(folder, "--model", folder).assert_refused("Is a directory")
    Run("\n", "--model", folder).assert_refused("there are no requests")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda file: b"", "cut short: it has 0 bytes"),
        (lambda file: file[:100], "cut short: it has 100 bytes"),
        (lambda file: file[:-1], "wte.weight: the file is cut short"),
        (lambda file: b"version https://git-lfs.github.com/spec/v1\n", "not a safetensors file"),
        (lambda file: struct.pack("<Q", 2**64 - 1) + file[8:], "not a safetensors file"),
        (lambda file: struct.pack("<Q", 20) + file[8:], "its header: parse error"),
    ],
)
def test_a_damaged_file(folder: Path, damage: Callable[[bytes], bytes], words: str) -> None:
    path = folder / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    Run([GOOD], "--model", folder).assert_refused("model.safetensors: ", words)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (None, "there is no tensor h.0.attn.c_attn.bias"),
        ({"dtype": "F16"}, "is F16 [48], not F32 [48]"),
        ({"dtype": 4}, "must be string"),
        ({"shape": [6, 8]}, "is F32 [6, 8], not F32 [48]"),
        ({"shape": [-48]}, "an extent must be a whole number"),
        ({"data_offsets": [0, 188]}, "has 188 bytes, and its shape needs 192"),
        ({"data_offsets": [4, 196]}, "overlap"),
        ({"data_offsets": [192, 0]}, "its second offset must be"),
        ({"data_offsets": [0, 2**64 - 1]}, "cut short"),
        ({"data_offsets": [0]}, "out of range"),
    ],
)
def test_a_wrong_tensor(folder: Path, change: dict[str, Any] | None, words: str) -> None:
    path, name = folder / "model.safetensors", "h.0.attn.c_attn.bias"
    header, data = unpack(path.read_bytes())
    entry = header.pop(name)
    if change:
        header[name] = entry | change
    path.write_bytes(pack(header, data))
    Run([GOOD], "--model", folder).assert_refused("model.safetensors: ", name, words)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"n_head": 0}, "config.json: n_head must be a whole number from 1"),
        ({"n_head": 3}, "config.json: n_embd must be a multiple of n_head"),
        ({"n_layer": 2}, "there is no tensor h.1.ln_1.weight"),
        ({"activation_function": "relu"}, 'activation_function must be "gelu_new"'),
    ],
)
def test_a_wrong_config(folder: Path, change: dict[str, Any], words: str) -> None:
    (folder / "config.json").write_text(json.dumps(MODEL.config | change))
    Run([GOOD], "--model", folder).assert_refused(words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (GOOD | {"prompt": [50]}, "a token id must be a whole number from 0 to 49, not 50"),
        (GOOD | {"prompt": [-1]}, "not -1"),
        (GOOD | {"prompt": [2**32]}, "not 4294967296"),
        (GOOD | {"prompt": [2**64 - 1]}, "not 18446744073709551615"),
        (GOOD | {"prompt": [1.5]}, "not 1.5"),
        (GOOD | {"prompt": "Hello"}, "prompt must be a list of 1 to 299 token ids"),
        (GOOD | {"prompt": []}, "prompt must be a list"),
        (GOOD | {"max_tokens": 299}, "max_tokens must be a whole number from 1 to 298"),
        (GOOD | {"model": "other"}, 'there is no model "other"'),
        (GOOD | {"tenant": "other"}, 'there is no tenant "other"'),
        (GOOD | {"tokens": 3}, '"tokens" is none of'),
        ({"model": "m"}, "'tenant' not found"),
        ("1 2 3", "parse error"),
    ],
)
def test_a_wrong_request(folder: Path, line: Request | str, words: str) -> None:
    text = f"{json.dumps(GOOD)}\n{line if isinstance(line, str) else json.dumps(line)}\n"
    Run(text, "--model", folder).assert_refused("/dev/stdin:2: ", words)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--tenant=chat", "--tenant chat: write NAME=SIZE"),
        ("--limit=plenty", "--limit: "),
        ("--tenant=chat=100%", "the limit is 400.00 MiB: raise it, or give them less"),
    ],
)
def test_a_wrong_option(folder: Path, option: str, words: str) -> None:
    Run([GOOD], "--model", folder, option).assert_refused(words)
