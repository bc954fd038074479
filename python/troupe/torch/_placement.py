"""Puts one layer's bytes in a region, and makes the tensors over them."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from .._host import Buffer
from ._cursor import this_thread
from ._layers import Layer, PagedModel
from ._survey import Extent, Weight
from ._tensor import PagedTensor

# The CPU's kernels choose their code, and so their rounding, by an address modulo this. So a weight
# that stays on the CPU keeps that remainder, and any other is aligned as PyTorch would align it.
ALIGNMENT = 64


@dataclass
class _Run:
    """Extents in one buffer. A large buffer loads with one read, into huge pages."""

    file: tuple[Path, int] | None = None
    size: int = 0
    extents: list[tuple[Extent, int]] = field(default_factory=list)

    def add(self, extent: Extent, remainder: int) -> None:
        offset = self.size + (remainder - self.size) % ALIGNMENT
        self.extents.append((extent, offset))
        self.size = offset + extent.size

    def continues_at(self, file: tuple[Path, int], remainder: int) -> bool:
        assert self.file is not None
        is_next = file == (self.file[0], self.file[1] + self.size)
        return is_next and self.size % ALIGNMENT == remainder


def place_layer(
    model: PagedModel, name: str, extents: list[Extent]
) -> tuple[Layer, dict[Weight, PagedTensor]]:
    runs = _runs_of(extents, on_host=model.gpu is None)
    buffers = [_buffer_for(model, run) for run in runs]
    layer = Layer(model, name, buffers)
    made = {}
    for run, buffer in zip(runs, buffers, strict=True):
        for extent, start in run.extents:
            for weight, offset in extent.weights:
                raw = _tensor_at(buffer.data + start + offset, weight, model.device)
                made[weight] = PagedTensor(raw, layer, buffer)
        if run.file is None:
            _fill(layer, buffer, run, made)
    return layer, made


def _runs_of(extents: list[Extent], on_host: bool) -> list[_Run]:
    remainder = {each: each.host_address % ALIGNMENT if on_host else 0 for each in extents}
    runs: list[_Run] = []
    in_files = [(extent.file, extent) for extent in extents if extent.file is not None]
    for (path, offset), extent in sorted(in_files, key=lambda each: each[0]):
        if not runs or not runs[-1].continues_at((path, offset), remainder[extent]):
            runs.append(_Run((path, offset - remainder[extent])))  # A mapping begins at a page.
        runs[-1].add(extent, remainder[extent])

    # A forward may change a module's buffers, and then only those have to be saved again.
    parameters, others = _Run(), _Run()
    for extent in extents:
        if extent.file is None:
            is_parameter = isinstance(extent.weights[0][0].tensor, nn.Parameter)
            (parameters if is_parameter else others).add(extent, remainder[extent])
    return runs + [each for each in (parameters, others) if each.extents]


def _buffer_for(model: PagedModel, run: _Run) -> Buffer:
    if run.file is None:
        return model.region.allocate(run.size)
    return model.region.load(run.file[0], offset=run.file[1], size=run.size)


def _tensor_at(address: int, like: Weight, device: torch.device) -> torch.Tensor:
    storage = torch._C._construct_storage_from_data_pointer(address, device, like.span)
    empty = torch.empty(0, dtype=like.tensor.dtype, device=device)
    return empty.set_(storage, 0, like.tensor.shape, like.tensor.stride())


def _bytes_of(tensor: torch.Tensor, size: int) -> torch.Tensor:
    empty = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    start = int(tensor.storage_offset()) * tensor.element_size()
    return empty.set_(tensor.untyped_storage(), start, (size,))


def _fill(layer: Layer, buffer: Buffer, run: _Run, made: dict[Weight, PagedTensor]) -> None:
    with this_thread.cursor.covering(layer.alone, frozenset([buffer])):
        for extent, _ in run.extents:
            for weight, _ in extent.weights:
                raw = made[weight]._raw
                if extent.converted_from is not None:
                    raw.copy_(extent.converted_from.read())
                else:  # As bytes, since `copy_` refuses a target that has been expanded.
                    _bytes_of(raw, weight.span).copy_(_bytes_of(weight.tensor, weight.span))
