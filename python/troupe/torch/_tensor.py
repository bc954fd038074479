"""The tensor that stands for a paged weight. Each operator on it declares the memory first."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

from .._errors import NotSupported
from .._host import Buffer
from ._cursor import this_thread
from ._layers import Claim, Layer
from ._operators import is_per_tensor, is_pure_view, never_compiled, slice_arguments, written_by

NO_ADDRESS = (
    "a paged weight has memory only during PyTorch's operators, so its address and its storage "
    "cannot be used. Use a clone() of it."
)

# These return new tensors, and change none unless the argument named is set. So with autograd off
# they can be given plain tensors, which takes a tenth of the time that dispatching does.
READERS: dict[Callable[..., Any], str] = {
    functional.embedding: "max_norm",
    functional.batch_norm: "training",
    **dict.fromkeys(
        (
            *(functional.linear, functional.conv1d, functional.conv2d, functional.conv3d),
            *(functional.layer_norm, functional.group_norm, functional.rms_norm),
            *(torch.addmm, torch.matmul, torch.mm, torch.add, torch.mul),
            *(torch.Tensor.matmul, torch.Tensor.add, torch.Tensor.mul),
        ),
        "out",
    ),
}


class PagedTensor(torch.Tensor):  # type: ignore[misc, unused-ignore]
    """A parameter or a buffer in a region, or a view of one. What is computed from it is plain."""

    _raw: torch.Tensor  # Over the region's addresses. It must never reach the program.
    _layer: Layer
    _buffer: Buffer
    _claim: Claim
    _operand: torch.Tensor | None  # `_raw` as the READERS get it.

    @staticmethod
    def __new__(cls: type["PagedTensor"], raw: torch.Tensor, layer: Layer, buffer: Buffer) -> Any:
        with torch.inference_mode(False):  # Or a view could not share its base's version.
            made = torch.Tensor._make_wrapper_subclass(
                cls, raw.shape, raw.stride(), raw.storage_offset(), None, raw.dtype, raw.layout,
                raw.device,
            )  # fmt: skip
        with torch._C.DisableTorchFunctionSubclass():
            # Native code that goes round the dispatcher then throws, in place of reading null.
            storage = made.untyped_storage()
            torch._C._set_storage_data_ptr_access_error_msg(storage._cdata, NO_ADDRESS)
        made._raw, made._layer, made._buffer, made._operand = raw, layer, buffer, None
        made._claim = layer.model.claim()
        return made

    @classmethod
    @never_compiled
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        changes_if = READERS.get(func)
        if (
            changes_if is not None
            and (cursor := this_thread.cursor).is_open
            and not torch.is_grad_enabled()
            and (len(types) == 1 or all(each in (cls, torch.Tensor) for each in types))
            and (not kwargs or (setting := kwargs.get(changes_if)) is None or setting is False)
        ):
            layers = None
            operands = [*args, *kwargs.values()] if kwargs else [*args]
            index = 0  # This runs with cold caches, where each call costs a microsecond or two.
            for each in operands:
                if type(each) is cls:
                    operand = each._operand
                    operands[index] = each.as_operand() if operand is None else operand
                    own = each._layer.alone
                    layers = own if layers is None or layers is own else layers | own
                index += 1  # noqa: SIM113
            if layers is not None:
                if not (cursor.is_direct and layers <= cursor.layers):
                    cursor.cover(layers)
                if not kwargs:
                    return func(*operands)
                count = len(args)
                return func(*operands[:count], **dict(zip(kwargs, operands[count:], strict=True)))

        if func is torch._has_compatible_shallow_copy_type:
            return True  # So `Module.to` assigns to `data`, and is refused there.
        if func == _set_data:
            return _refuse_new_data(*args)
        if func in _set_requires_grad:
            args[0]._operand = None
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))

    @classmethod
    @never_compiled
    def __torch_dispatch__(  # type: ignore[override, unused-ignore]
        cls,
        func: torch._ops.OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if is_per_tensor(func) and len(parts := _split_by_layer(args, kwargs)) > 1:
            made = [cls.__torch_dispatch__(func, types, *each) for each in parts]
            return None if made[0] is None else [each for part in made for each in part]

        written = [each for each in written_by(func, args, kwargs) if isinstance(each, cls)]
        if func.overloadpacket is torch.ops.aten.set_ or (
            written and torch.Tag.inplace_view in func.tags
        ):
            raise NotSupported(f"{func} cannot change a paged weight's shape, or share its storage")

        # Each gets an alias, since an operator may resize what it writes to.
        paged = [each for each in tree_leaves((args, kwargs)) if isinstance(each, cls)]
        raw = {id(each): each._raw for each in paged}
        raw |= {id(each): each._raw.detach() for each in written}
        args, kwargs = tree_map_only(cls, lambda each: raw[id(each)], (args, kwargs))

        def protect(result: torch.Tensor) -> torch.Tensor:
            for each in paged:
                if result is raw[id(each)]:
                    return each
            for each in paged:
                if torch._C._is_alias_of(result, each._raw):
                    return PagedTensor(result, each._layer, each._buffer)
            return result

        if not paged:  # A part of a list may have none.
            return func(*args, **kwargs)
        if is_pure_view(func):
            return tree_map_only(torch.Tensor, protect, func(*args, **kwargs))
        layers = frozenset(each._layer for each in paged)
        with this_thread.cursor.covering(layers, frozenset(each._buffer for each in written)):
            results = func(*args, **kwargs)
        if any(raw[id(each)].shape != each._raw.shape for each in written):
            raise NotSupported(f"{func} cannot change a paged weight's shape")
        return tree_map_only(torch.Tensor, protect, results)

    def as_operand(self) -> torch.Tensor:
        """matmul chooses a kernel by `requires_grad`. Autocast would keep a leaf's conversion."""
        if self._operand is None:
            with torch.inference_mode(False), torch.enable_grad(), torch._C._DisableFuncTorch():
                leaf = torch.Tensor._make_subclass(torch.Tensor, self._raw, self.requires_grad)
                self._operand = leaf.view_as(leaf)
        return self._operand

    def _copy(self, device: torch.device | str) -> torch.Tensor:
        plain = self.detach().to(device, copy=True)
        if isinstance(self, nn.Parameter):
            return nn.Parameter(plain, self.requires_grad)
        return plain.requires_grad_(self.requires_grad)

    # PyTorch does the rest without its dispatcher.

    def data_ptr(self) -> int:
        if self._layer.model.hold is None:
            raise NotSupported(f"{NO_ADDRESS} After troupe.torch.wake(model), data_ptr() works.")
        self._layer.model.lent[self._buffer] = self._layer
        return int(self._raw.data_ptr())

    def numpy(self, *, force: bool = False) -> Any:
        array = self._copy("cpu" if force else self.device).numpy(force=force)
        array.flags.writeable = False  # A change would not reach the weight.
        return array

    def tolist(self) -> Any:
        return self._copy("cpu").tolist()

    def __dlpack__(self, **options: Any) -> Any:
        raise BufferError(NO_ADDRESS)

    def __repr__(self, *, tensor_contents: object = None) -> str:
        return repr(self._copy(self.device))

    def __format__(self, format_spec: str) -> str:
        return format(self.item(), format_spec) if self.dim() == 0 else f"{self!r:{format_spec}}"

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        plain = self._copy(self.device)
        plain.grad = copy.deepcopy(self.grad, memo) if self.is_leaf else None
        return plain

    def __reduce_ex__(self, protocol: Any) -> Any:
        return cast(Any, self._copy("cpu")).__reduce_ex__(protocol)


_set_data = cast(Any, torch.Tensor.data).__set__
_set_requires_grad = (torch.Tensor.requires_grad_, cast(Any, torch.Tensor.requires_grad).__set__)


def _split_by_layer(
    args: Sequence[Any], kwargs: dict[str, Any]
) -> list[tuple[list[Any], dict[str, Any]]]:
    """The arguments of several calls that do the work of one, since all its lists may not fit."""
    lists = [each for each in (*args, *kwargs.values()) if isinstance(each, list | tuple) and each]
    if len({len(each) for each in lists}) != 1:
        return []
    rows = zip(*lists, strict=True)
    layers = [{each._layer for each in row if isinstance(each, PagedTensor)} for row in rows]
    ends = itertools.accumulate(len(list(same)) for _, same in itertools.groupby(layers))
    return [slice_arguments(args, kwargs, slice(*each)) for each in itertools.pairwise([0, *ends])]


def _refuse_new_data(target: torch.Tensor, data: torch.Tensor) -> None:
    if not (
        isinstance(target, PagedTensor)
        and isinstance(data, PagedTensor)
        and target._raw.dtype == data._raw.dtype
        and target._raw.is_set_to(data._raw)
    ):
        raise NotSupported(
            "a paged weight cannot be moved, converted or given another tensor's memory. Call "
            "to() or half() before troupe.torch.page(), and change values with copy_()."
        )
