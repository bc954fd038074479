"""Lists a module's tensors, divides them into layers, and finds where each one's bytes come from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from ._checkpoint import StoredTensor, match_names, read_checkpoint
from ._mappings import FileMappings
from ._tensor import PagedTensor


@dataclass(eq=False)
class Weight:
    """One parameter or buffer. One that is tied has several names."""

    tensor: torch.Tensor
    layer: int
    names: list[str] = field(default_factory=list)
    owners: list[tuple[nn.Module, str]] = field(default_factory=list)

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
        self._weights: dict[int, Weight] = {}
        for name, _, _, tensor in _tensors_of(model, ""):
            _check_pageable(name, tensor)
        self._divide(model, "", layer_bytes)
        for name, owner, attribute, tensor in _tensors_of(model, ""):
            self._weights[id(tensor)].names.append(name)
            self._weights[id(tensor)].owners.append((owner, attribute))

    @property
    def weights(self) -> list[Weight]:
        return list(self._weights.values())

    def extents(self, checkpoint: Path | None) -> list[Extent]:
        stored = self._match(checkpoint) if checkpoint is not None else {}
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

    def _match(self, checkpoint: Path) -> dict[Weight, StoredTensor]:
        stored = read_checkpoint(checkpoint)
        saved = [
            name
            for weight in self.weights
            for name, (owner, attribute) in zip(weight.names, weight.owners, strict=True)
            if attribute not in owner._non_persistent_buffers_set
        ]
        key_of = match_names(saved, stored)
        matched = {}
        for weight in self.weights:
            if keys := [key_of[name] for name in weight.names if name in key_of]:
                matched[weight] = stored[keys[0]]
                if matched[weight].shape != weight.tensor.shape:
                    raise ValueError(
                        f'"{weight.names[0]}" has the shape {list(weight.tensor.shape)} in the '
                        f"model, and {list(matched[weight].shape)} in {checkpoint}"
                    )
            elif isinstance(weight.tensor, nn.Parameter):
                raise ValueError(
                    f'{checkpoint} has no parameter "{weight.names[0]}". If it is tied to another, '
                    "tie them first, as model.tie_weights() does."
                )
        return matched


def _tensors_of(
    model: nn.Module, prefix: str
) -> Iterator[tuple[str, nn.Module, str, torch.Tensor]]:
    for path, module in model.named_modules(prefix=prefix, remove_duplicate=False):
        for attribute, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None:
                yield f"{path}.{attribute}" if path else attribute, module, attribute, tensor


def _check_pageable(name: str, tensor: torch.Tensor) -> None:
    if isinstance(tensor, PagedTensor):
        raise ValueError(f'"{name}" is paged already')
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
