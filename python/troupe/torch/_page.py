"""Pages a module's weights, and puts a paged model to sleep or wakes it."""

import itertools
import os
import warnings
from collections import defaultdict
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from .._errors import NotSupported, OutOfMemory, OverBudget
from .._host import Budget, Device, Region, format_bytes
from ._cursor import this_thread
from ._forward import PagedForward
from ._install import is_installed
from ._layers import PagedModel, short_name
from ._placement import place_layer
from ._survey import Extent, Survey, Weight
from ._tensor import PagedTensor

Module = TypeVar("Module", bound=nn.Module)

# A module is split into its children above either of these. Each layer costs two thread switches,
# and the limit must have room for the next ones beside it.
LAYER_BYTES = 32 << 20
LAYERS_IN_LIMIT = 4


def page(
    model: Module,
    device: Device,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    name: str | None = None,
    priority: int = 0,
    budget: Budget | None = None,
) -> Module:
    """Moves a module's parameters and buffers into a new region of `device`, and returns it.

    A forward then brings in each layer ahead of its use, and idle layers of any model make room.
    `checkpoint` is a safetensors file, an index of shards, or a folder with either. Its values
    replace the model's, which may be on the meta device. The other options are the region's.
    If this raises, the model is as it was.
    """
    _check_arguments(model, device)
    room = device.stats().limit_bytes
    if budget is not None:
        room = min(room, budget.stats().limit_bytes)
    survey = Survey(model, min(LAYER_BYTES, room // LAYERS_IN_LIMIT))
    extents: dict[int, list[Extent]] = defaultdict(list)
    for extent in survey.extents(None if checkpoint is None else Path(checkpoint)):
        extents[extent.layer].append(extent)
    if not extents:
        raise ValueError(f"this {type(model).__name__} has no parameters or buffers to page")
    for index, own in extents.items():
        _check_fits(survey.layer_names[index], sum(each.size for each in own), device, budget)

    name = short_name(type(model).__name__) if name is None else name
    paged = PagedModel(device, device.make_region(name, priority=priority, budget=budget))
    with torch.inference_mode(False), torch.no_grad():
        placed = [place_layer(paged, survey.layer_names[n], extents[n]) for n in sorted(extents)]
        for (layer, _), (following, _) in itertools.pairwise(placed):
            layer.next = following
        tensors = {weight: tensor for _, made in placed for weight, tensor in made.items()}
        for weight in survey.weights:
            empty = weight not in tensors
            _replace(weight, _empty_like(weight, paged.device) if empty else tensors[weight])
    for module in survey.entries:
        module.forward = PagedForward(module.forward)
    return model


def wake(model: nn.Module, *, timeout: float | None = None) -> None:
    """Brings all of a paged model in, and keeps it there until `sleep`.

    A CUDA graph of the model may be captured and replayed in that time. This waits for room, and
    raises troupe.OutOfMemory if the model can never fit, or troupe.TimedOut after so many seconds.
    """
    holds = [(each, each.region.hold("read", timeout=timeout).get()) for each in _paged_in(model)]
    for paged, hold in holds:
        paged.hold = hold


def sleep(model: nn.Module) -> int:
    """Gives up a paged model's memory, and returns the bytes. Its addresses stay its own.

    A forward still works, and brings in what it needs. Graphs are valid again after `wake`.
    """
    if this_thread.cursor.is_open:
        raise NotSupported("sleep() inside a paged model's forward would wait for that forward")
    freed = 0
    for paged in _paged_in(model):
        if paged.hold is not None and paged.gpu is not None:
            torch.cuda.synchronize(paged.gpu)  # troupe does not see a graph's replays.
        paged.hold = None
        freed += paged.region.evict().get()
    return freed


def region_of(model: nn.Module) -> Region:
    """The region that has a paged model's weights, for its `stats` or to `restore` it early."""
    first, *others = _paged_in(model)
    if others:
        raise ValueError(f"this {type(model).__name__} has parts that were paged separately")
    return first.region


def _paged_in(model: nn.Module) -> list[PagedModel]:
    _check_module(model)
    tensors = itertools.chain(model.parameters(), model.buffers())
    found = {each._layer.model: None for each in tensors if isinstance(each, PagedTensor)}
    if not found:
        raise ValueError(f"this {type(model).__name__} is not paged. Call troupe.torch.page first.")
    return list(found)


def _check_module(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be a torch.nn.Module, not {type(model).__name__}")


def _check_arguments(model: nn.Module, device: Device) -> None:
    _check_module(model)
    if not isinstance(device, Device):
        raise TypeError(
            f'the device must be troupe\'s, such as runtime.device("cuda:0"), not {device!r}'
        )
    if any(isinstance(each, torch.jit.ScriptModule) for each in model.modules()):
        raise NotSupported("a TorchScript module cannot be paged")
    if device.place.kind not in ("cpu", "cuda"):
        raise NotSupported(f"a model can be paged on the CPU or on CUDA, and not on {device.place}")
    if device.place.kind == "cuda":
        if not torch.cuda.is_available():
            raise NotSupported(f"PyTorch {torch.__version__} cannot use {device.place}")
        torch.cuda.init()
        if is_installed() and not device.shared:
            warnings.warn(
                "this model and PyTorch's tensors have separate limits. For one limit, make the "
                "Runtime after troupe.torch.install(), or with shared=True.",
                stacklevel=3,
            )


def _check_fits(layer: str, size: int, device: Device, budget: Budget | None) -> None:
    needs = f'the layer "{layer}" needs {format_bytes(size)} at once, which is more than'
    if size > (limit := device.stats().limit_bytes):
        raise OutOfMemory(f"{needs} the limit of {device.place}, of {format_bytes(limit)}")
    if budget is not None and size > (limit := budget.stats().limit_bytes):
        raise OverBudget(f'{needs} the budget "{budget.name}", of {format_bytes(limit)}')


def _empty_like(weight: Weight, device: torch.device) -> torch.Tensor:
    return torch.empty(weight.tensor.shape, dtype=weight.tensor.dtype, device=device)


def _replace(weight: Weight, tensor: torch.Tensor) -> None:
    if isinstance(weight.tensor, nn.Parameter):
        if isinstance(tensor, PagedTensor):
            vars(tensor.requires_grad_(weight.tensor.requires_grad))["_is_param"] = True
        else:
            tensor = nn.Parameter(tensor, weight.tensor.requires_grad)
    vars(tensor).update(vars(weight.tensor) | vars(tensor))  # Libraries leave notes on weights.
    for owner, attribute in weight.owners:
        setattr(owner, attribute, tensor)
