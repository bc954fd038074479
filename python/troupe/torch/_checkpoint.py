"""Finds a model's tensors in safetensors files, whose library does not tell where they lie."""

import json
import math
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import torch

LONGEST_HEADER = 100_000_000  # The format's own bound.
PIECE = 1 << 20

DTYPES = {
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "I8": torch.int8,
    "U16": torch.uint16,
    "I16": torch.int16,
    "U32": torch.uint32,
    "I32": torch.int32,
    "U64": torch.uint64,
    "I64": torch.int64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
    "C64": torch.complex64,
}


class StoredTensor(NamedTuple):
    path: Path
    offset: int
    size: int
    dtype: torch.dtype
    shape: tuple[int, ...]

    def read(self) -> torch.Tensor:
        data = bytearray(self.size)
        with self.path.open("rb") as file:
            file.seek(self.offset)
            if file.readinto(data) != self.size:
                raise ValueError(f"{self.path} was cut short while it was read")
        return torch.frombuffer(data, dtype=self.dtype).view(self.shape)

    def equals(self, other: "StoredTensor") -> bool:
        """Bit for bit. It has only a piece of each in memory at a time."""
        if (self.dtype, self.shape) != (other.dtype, other.shape):
            return False
        with self.path.open("rb") as ours, other.path.open("rb") as theirs:
            ours.seek(self.offset)
            theirs.seek(other.offset)
            pieces = (min(PIECE, self.size - done) for done in range(0, self.size, PIECE))
            return all(ours.read(size) == theirs.read(size) for size in pieces)


def read_checkpoint(path: Path) -> dict[str, StoredTensor]:
    """Reads the headers of a file, of the shards that an index names, or of a folder's model."""
    if path.is_dir():
        path = _choose_in(path)
    if path.suffix.lower() != ".json":
        return _read_header(path)
    try:
        shard_of = json.loads(path.read_bytes())["weight_map"]
        shards = {name: path.parent / name for name in shard_of.values()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as why:
        raise ValueError(f"{path} is not an index of safetensors files: {why!r}") from None
    headers = {name: _read_header(shard) for name, shard in shards.items()}
    for key, name in shard_of.items():
        if key not in headers[name]:
            raise ValueError(f'{path} says that "{key}" is in {name}, which does not have it')
    return {key: headers[name][key] for key, name in shard_of.items()}


def match_names(names: Collection[str], keys: Collection[str]) -> dict[str, str]:
    """Gives the checkpoint's key for each name that has one.

    A model with a head and one without differ by a prefix, such as "transformer.". So the names
    that are not keys may all lose one first component, or all gain one.
    """
    matched = {name: name for name in names if name in keys}
    lacking = {name for name in names if name not in matched}
    spare = {key for key in keys if key not in matched}
    votes: Counter[tuple[str, str]] = Counter()
    for head, dot, rest in (name.partition(".") for name in lacking):
        votes[head + dot, ""] += rest in spare
    for head, dot, rest in (key.partition(".") for key in spare):
        votes["", head + dot] += rest in lacking

    best = (+votes).most_common(2)
    if not best:
        return matched
    if len(best) == 2 and best[0][1] == best[1][1]:
        first, second = sorted("".join(prefixes) for prefixes, _ in best)
        raise ValueError(
            f'the checkpoint matches the model as well with the prefix "{first}" as with "{second}"'
        )
    lost, gained = best[0][0]
    renamed = {name: gained + name.removeprefix(lost) for name in lacking}
    return matched | {name: key for name, key in renamed.items() if key in spare}


def _choose_in(folder: Path) -> Path:
    for pattern in "model.safetensors", "*.safetensors.index.json", "*.safetensors":
        found = sorted(folder.glob(pattern))
        if len(found) > 1:
            raise ValueError(f"{folder} has both {found[0].name} and {found[1].name}; name one")
        if found:
            return found[0]
    raise FileNotFoundError(f"there is no safetensors file in {folder}")


def _read_header(path: Path) -> dict[str, StoredTensor]:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file")
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        end = path.stat().st_size
        try:
            if start > min(end, LONGEST_HEADER):
                raise ValueError("it does not begin with the length of a header")
            header = json.loads(file.read(start - 8))
            if not isinstance(header, dict):
                raise ValueError("its header is not an object")
            header.pop("__metadata__", None)
            return {key: _locate(key, each, path, start, end) for key, each in header.items()}
        except (ValueError, RecursionError) as why:
            raise ValueError(f"cannot read {path} as a safetensors file: {why}") from None


def _locate(key: str, described: Any, path: Path, start: int, end: int) -> StoredTensor:
    match described:
        case {"dtype": str(dtype), "shape": [*shape], "data_offsets": [first, last]} if all(
            type(each) is int and each >= 0 for each in (*shape, first, last)
        ):
            if dtype not in DTYPES:
                raise ValueError(f'"{key}" has the type {dtype}, which is not supported')
            if last - first != math.prod(shape) * DTYPES[dtype].itemsize:
                raise ValueError(f'"{key}" has {last - first} bytes, for {dtype} of {shape}')
            if start + last > end:
                raise ValueError(f'it ends before "{key}" does')
            return StoredTensor(path, start + first, last - first, DTYPES[dtype], tuple(shape))
    raise ValueError(f'"{key}" lacks a valid dtype, shape or data_offsets')
