"""Lists a module's tensors, divides them into layers, and finds where their bytes come from."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from ._checkpoint import StoredTensor, match_names, read_checkpoint
from ._mappings import FileMappings
from ._tensor import PagedTensor


class MissingWeight(ValueError):
    """The checkpoint lacks one of the model's tensors."""


@dataclass(eq=False)
class Weight:
    """One parameter or buffer. One that is tied has several names."""

    tensor: torch.Tensor
    layer: int
    names: list[str] = field(default_factory=list)
    is_saved: list[bool] = field(default_factory=list)  # Whether `state_dict` has each name.

    @property
    def span(self) -> int:
        """The bytes from its first element to the end of its last."""
        tensor = self.tensor
        last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        return (last + 1) * tensor.element_size() if tensor.numel() else 0


@dataclass(eq=False)
class Extent:
    """Bytes that stay together: one weight, or several that overlap."""

    size: int
    weights: list[tuple[Weight, int]]  # With their offsets.
    file: tuple[Path, int] | None = None  # If a file has exactly these bytes.
    converted_from: StoredTensor | None = None
    host_address: int = 0  # If they are in host memory now.

    @property
    def layer(self) -> int:
        return min(weight.layer for weight, _ in self.weights)


class Survey:
    """A layer is a largest module of at most `layer_bytes`, or a larger one's own tensors."""

    def __init__(self, model: nn.Module, layer_bytes: int) -> None:
        self.layer_names: list[str] = []
        self.entries: dict[nn.Module, None] = {}  # The layers and the modules above them.
        self._model = model
        self._weights: dict[int, Weight] = {}
        self._computed: set[str] = set()  # The attributes of buffers that are not persistent.
        for name, _, _, tensor in _tensors_of(model, ""):
            _check_pageable(name, tensor)
        self._divide(model, "", layer_bytes)
        for name, owner, attribute, tensor in _tensors_of(model, ""):
            self._weights[id(tensor)].names.append(name)
            is_computed = attribute in owner._non_persistent_buffers_set
            self._weights[id(tensor)].is_saved.append(not is_computed)
            self._computed |= {attribute} if is_computed else set()

    @property
    def weights(self) -> list[Weight]:
        return list(self._weights.values())

    def extents(self, checkpoint: Path | None, strict: bool) -> list[Extent]:
        stored = self._match(checkpoint, strict) if checkpoint is not None else {}
        found = []
        in_memory = []
        for weight in self.weights:
            if weight.span == 0:
                continue
            if weight in stored:
                found.append(_extent_in_checkpoint(weight, stored[weight]))
            elif weight.tensor.is_meta:
                raise ValueError(_advice_for_meta(weight, checkpoint))
            else:
                in_memory.append(weight)
        return found + _extents_in_memory(in_memory)

    def _divide(self, module: nn.Module, name: str, layer_bytes: int) -> None:
        def unplaced(recurse: bool) -> list[torch.Tensor]:
            every = (*module.parameters(recurse), *module.buffers(recurse))
            return [each for each in every if id(each) not in self._weights]

        is_layer = sum(each.nbytes for each in unplaced(True)) <= layer_bytes
        if own := unplaced(is_layer):
            self._weights |= {id(each): Weight(each, len(self.layer_names)) for each in own}
            self.layer_names.append(name or type(module).__name__)
        if next(_tensors_of(module, ""), None) is not None:
            self.entries[module] = None
        for child_name, child in () if is_layer else module.named_children():
            self._divide(child, f"{name}.{child_name}" if name else child_name, layer_bytes)

    def _match(self, checkpoint: Path, strict: bool) -> dict[Weight, StoredTensor]:
        stored = read_checkpoint(checkpoint)
        saved = {
            name: weight
            for weight in self.weights
            for name in itertools.compress(weight.names, weight.is_saved)
        }
        key_of = match_names(saved, stored)
        keys_of: dict[Weight, list[str]] = defaultdict(list)
        for name, weight in saved.items():
            keys_of[weight] += [key_of[name]] if name in key_of else []

        for weight, keys in keys_of.items():
            if keys:
                _check_stored(weight, {key: stored[key] for key in keys}, checkpoint)
            elif strict or weight.tensor.is_meta:
                raise MissingWeight(_advice_for_missing(weight, checkpoint))
        unused = sorted(filter(self._must_be_used, stored.keys() - key_of.values()))
        if unused and strict:
            more = f" and {len(unused) - 1} more" if unused[1:] else ""
            raise ValueError(
                f'{checkpoint} has "{unused[0]}"{more}, which the model does not. If it is meant '
                "to use only a part of the checkpoint, pass strict=False."
            )
        return {weight: stored[keys[0]] for weight, keys in keys_of.items() if keys}

    def _must_be_used(self, key: str) -> bool:
        """Old checkpoints have buffers that are now computed, and transformers lists others."""
        listed = getattr(self._model, "_keys_to_ignore_on_load_unexpected", None) or ()
        return key.rpartition(".")[2] not in self._computed and not any(
            re.search(pattern, key) for pattern in listed
        )


def _check_stored(weight: Weight, stored: dict[str, StoredTensor], checkpoint: Path) -> None:
    (key, first), *others = stored.items()
    name, tensor = weight.names[0], weight.tensor
    if first.shape != tensor.shape:
        raise ValueError(
            f'"{name}" has the shape {list(tensor.shape)} in the model, and {list(first.shape)} '
            f"in {checkpoint}"
        )
    # Integers and small floats stand for quantised values, which mean nothing without their scales.
    is_real = [each.is_floating_point and each.itemsize > 1 for each in (first.dtype, tensor.dtype)]
    if first.dtype != tensor.dtype and not all(is_real):
        raise ValueError(
            f'"{name}" has the type {tensor.dtype} in the model, and {first.dtype} in '
            f"{checkpoint}. Only floating-point types of 16 bits or more are converted."
        )
    for other_key, other in others:
        if not first.equals(other):
            raise ValueError(
                f'"{key}" and "{other_key}" are tied in the model, and differ in {checkpoint}'
            )


def _advice_for_missing(weight: Weight, checkpoint: Path) -> str:
    kind = "parameter" if isinstance(weight.tensor, nn.Parameter) else "buffer"
    advice = "" if weight.tensor.is_meta else " To keep the model's value, pass strict=False."
    return (
        f'{checkpoint} has no {kind} "{weight.names[0]}". If it is tied to another, tie them '
        f"first.{advice}"
    )


def _tensors_of(
    model: nn.Module, prefix: str
) -> Iterator[tuple[str, nn.Module, str, torch.Tensor]]:
    for path, module in model.named_modules(prefix=prefix, remove_duplicate=False):
        for attribute, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None:
                yield f"{path}.{attribute}" if path else attribute, module, attribute, tensor


def _check_pageable(name: str, tensor: torch.Tensor) -> None:
    if isinstance(tensor, PagedTensor):
        raise ValueError(
            f'"{name}" is paged already. Page models that share a tensor together, in a ModuleList.'
        )
    if isinstance(tensor, nn.parameter.UninitializedTensorMixin):
        raise ValueError(f'"{name}" has no shape yet. Run the lazy module once before paging it.')
    if type(tensor) not in (torch.Tensor, nn.Parameter):
        raise TypeError(f'cannot page "{name}", which is a {type(tensor).__name__}')
    special = tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg()
    if special or tensor.layout != torch.strided:
        raise TypeError(f'cannot page "{name}", which is not a plain dense tensor')


def _advice_for_meta(weight: Weight, checkpoint: Path | None) -> str:
    if checkpoint is None:
        return f'"{weight.names[0]}" is on the meta device, and has no value. Pass checkpoint=.'
    return (
        f'the buffer "{weight.names[0]}" is on the meta device, and is not in {checkpoint}. Build '
        "the model with real buffers, as accelerate.init_empty_weights() does."
    )


def _extent_in_checkpoint(weight: Weight, stored: StoredTensor) -> Extent:
    if stored.dtype == weight.tensor.dtype and weight.tensor.is_contiguous():
        return Extent(weight.span, [(weight, 0)], file=(stored.path, stored.offset))
    return Extent(weight.span, [(weight, 0)], converted_from=stored)


def _extents_in_memory(weights: list[Weight]) -> list[Extent]:
    by_device = defaultdict(list)
    for weight in weights:
        by_device[weight.tensor.device].append(weight)

    found: list[Extent] = []
    for device, own in by_device.items():
        starts: dict[Extent, int] = {}
        start = end = 0
        for weight in sorted(own, key=lambda each: each.tensor.data_ptr()):
            address = weight.tensor.data_ptr()
            if address >= end:
                found.append(Extent(0, []))
                starts[found[-1]] = start = address
            end = max(end, address + weight.span)
            found[-1].size = end - start
            found[-1].weights.append((weight, address - start))
        if device.type == "cpu":
            mappings = FileMappings()
            for extent, start in starts.items():
                extent.file, extent.host_address = mappings.find(start, extent.size), start
    return found
