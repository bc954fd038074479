"""Pages a module's weights, and puts a paged model to sleep or wakes it."""

import contextlib
import itertools
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from .._errors import NotSupported, OutOfMemory, OverBudget
from .._host import Budget, Device, Future, Region, Residency, format_bytes
from ._cursor import outwait, this_thread, wait_for_room
from ._identity import move_into
from ._install import is_installed
from ._layers import PagedModel, short_name
from ._methods import wrap_methods
from ._placement import place_layer
from ._survey import Extent, MissingWeight, Survey
from ._tensor import PagedTensor

Module = TypeVar("Module", bound=nn.Module)

# A module is split into its children above either of these. Each layer costs two thread switches,
# and the limit must have room for the next ones beside it. That room is counted after the largest
# tensor, or fetching ahead would push an embedding out in every forward.
LAYER_BYTES = 32 << 20
LAYERS_IN_LIMIT = 6


def page(
    model: Module,
    device: Device,
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    strict: bool = True,
    name: str | None = None,
    priority: int = 0,
    budget: Budget | None = None,
) -> Module:
    """Moves a module's parameters and buffers into a new region of `device`, and returns it.

    A forward then brings in each layer ahead of its use, and idle layers of any model make room.
    `checkpoint` is a safetensors file, an index of shards, or a folder with either. Its values
    replace the model's, which may be on the meta device. With `strict`, each must have all of the
    other's tensors. The other options are the region's. If this raises, the model is as it was.
    """
    _check_arguments(model, device)
    room = device.stats().limit_bytes
    if budget is not None:
        room = min(room, budget.stats().limit_bytes)
    path = None if checkpoint is None else Path(checkpoint)
    with _ties_undone_on_failure(model):
        survey, extents = _survey(model, _layer_bytes(model, room), path, strict)
        _place(model, survey, extents, device, name, priority, budget)
    wrap_methods(model, survey.entries, room)
    return model


def wake(model: nn.Module, *, timeout: float | None = None) -> None:
    """Brings all of a paged model in, and keeps it there until `sleep`.

    A CUDA graph of the model may be captured and replayed in that time. This waits for room, and
    raises troupe.TimedOut after so many seconds. It raises troupe.OutOfMemory if the model can
    never fit or, with no timeout, if nothing that is running will make the room.
    """
    for paged, hold in [(each, _hold(each, timeout)) for each in _paged_in(model)]:
        paged.hold = hold
        paged.streams.awake.add(paged)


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
        for buffer, layer in list(paged.lent.items()):  # Nor a write through `data_ptr()`.
            with this_thread.cursor.covering(layer.alone, frozenset([buffer])):
                del paged.lent[buffer]
        paged.hold = None
        paged.streams.awake.discard(paged)
        outwait(paged.streams, evicted := paged.region.evict())
        freed += evicted.get()
    return freed


def region_of(model: nn.Module) -> Region:
    """The region that has a paged model's weights, for its `stats` or to `restore` it early."""
    first, *others = _paged_in(model)
    if others:
        raise ValueError(f"this {type(model).__name__} has parts that were paged separately")
    return first.region


def _hold(paged: PagedModel, timeout: float | None) -> Residency:
    request = paged.region.hold("read", timeout=timeout)

    def again() -> Future[Residency]:
        nonlocal request
        if request.cancel():
            request = paged.region.hold("read")
        return request

    try:
        if timeout is None:
            wait_for_room(paged.streams, request, again, f'the model "{paged.region.name}"')
        else:
            outwait(paged.streams, request)
        return request.get()
    finally:
        request.cancel()  # A traceback would keep it waiting.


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


def _layer_bytes(model: nn.Module, room: int) -> int:
    tensors = itertools.chain(model.parameters(), model.buffers())
    sizes = (each.numel() * each.itemsize for each in tensors if not nn.parameter.is_lazy(each))
    return int(min(LAYER_BYTES, max(room - max(sizes, default=0), 0) // LAYERS_IN_LIMIT))


def _survey(
    model: nn.Module, layer_bytes: int, checkpoint: Path | None, strict: bool
) -> tuple[Survey, list[Extent]]:
    """`accelerate.init_empty_weights` unties a model's weights, of which its checkpoint has one."""
    try:
        survey = Survey(model, layer_bytes)
        return survey, survey.extents(checkpoint, strict)
    except MissingWeight:
        if not callable(tie_weights := getattr(model, "tie_weights", None)):
            raise
    tie_weights()
    survey = Survey(model, layer_bytes)
    return survey, survey.extents(checkpoint, strict)


@contextlib.contextmanager
def _ties_undone_on_failure(model: nn.Module) -> Iterator[None]:
    before = [(module, dict(module._parameters)) for module in model.modules()]
    try:
        yield
    except BaseException:
        for module, parameters in before:
            module._parameters.update(parameters)
        raise


def _place(
    model: nn.Module,
    survey: Survey,
    found: list[Extent],
    device: Device,
    name: str | None,
    priority: int,
    budget: Budget | None,
) -> None:
    extents: dict[int, list[Extent]] = defaultdict(list)
    for extent in found:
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
        move_into([(each.tensor, tensors.get(each)) for each in survey.weights], paged.device)
