"""What takes the place of a paged module's `forward` and `state_dict`."""

import copy
import functools
import sys
import types
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .._errors import NotSupported
from ._cursor import this_thread
from ._operators import never_compiled
from ._tensor import PagedTensor

CANNOT_RECORD = (
    "torch.export, torch.jit.script and torch.jit.trace cannot record a paged model. Give them a "
    "copy.deepcopy() of it."
)

# These fuse their operators, and so round differently, unless a weight has `__torch_function__`.
FUSING = nn.TransformerEncoder, nn.TransformerEncoderLayer, nn.MultiheadAttention

# These take the address of every tensor in the `state_dict` at once. By package and function.
SAVERS = {
    ("huggingface_hub", "save_torch_model"),
    ("safetensors", "load_model"),
    ("safetensors", "save_model"),
    ("transformers", "save_pretrained"),
}


def wrap_methods(model: nn.Module, entries: Iterable[nn.Module], room: int) -> None:
    """`entries` are the modules at which a forward may begin, and `room` is the limit."""
    fusing = {each for each in model.modules() if isinstance(each, FUSING) and _fits(each, room)}
    for module in {*entries, *fusing}:
        own = vars(module)
        if module.forward != types.MethodType(nn.Module.forward, module):  # A container has none.
            own["forward"] = (FusingForward if module in fusing else Forward)(module, "forward")
        own["state_dict"] = StateDict(module, "state_dict")
    for module in model.modules():
        if type(module) is nn.Linear and "forward" not in vars(module):
            vars(module)["forward"] = LinearForward(module, "forward")


class Method:
    """Wraps one of a module's methods, and does not keep the module alive."""

    def __init__(self, module: nn.Module, name: str) -> None:
        method = getattr(module, name)
        is_own = isinstance(method, types.MethodType) and method.__self__ is module
        self._function = method.__func__ if is_own else method
        self._module = weakref.ref(module)
        self._name, self._is_own = name, is_own
        for fact in functools.WRAPPER_ASSIGNMENTS:
            if hasattr(method, fact):
                setattr(self, fact, getattr(method, fact))

    @property
    def __wrapped__(self) -> Any:  # Libraries read its signature.
        if not self._is_own:
            return self._function
        if (module := self._module()) is None:
            raise ReferenceError("a paged module's method was kept, and the module was not")
        return types.MethodType(self._function, module)

    # A copy of a paged module is an ordinary one.

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.__wrapped__, memo)

    def __reduce__(self) -> Any:
        if getattr(type(self._module()), self._name, None) is self._function:
            return getattr, (self._module(), self._name)  # Found before the module has its state.
        return functools.partial, (self.__wrapped__,)


class Forward(Method):
    """Tells the thread's cursor where a forward begins and ends. A hook would miss Ctrl-C."""

    @never_compiled
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        cursor = this_thread.cursor
        if cursor.is_open:
            if self._is_own and (module := self._module()) is not None:
                return self._function(module, *args, **kwargs)
            return self.__wrapped__(*args, **kwargs)
        if torch._C._get_tracing_state() is not None or torch.compiler.is_exporting():
            raise NotSupported(CANNOT_RECORD)
        has_finished = False
        try:
            cursor.open(entry=id(self))
            result = self.__wrapped__(*args, **kwargs)
            has_finished = True
            return result
        finally:
            cursor.close(has_finished)

    def __getattr__(self, name: str) -> Any:
        if name == "_torchscript_modifier":  # The first that TorchScript asks of a forward.
            raise NotSupported(CANNOT_RECORD)
        return getattr(self._function, name)


class FusingForward(Forward):
    @never_compiled
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        module = self._module()
        given = (*args, *kwargs.values())
        if module is None or module.training or torch.overrides.has_torch_function(given):
            return super().__call__(*args, **kwargs)
        with torch._C.DisableTorchFunctionSubclass():
            return super().__call__(*args, **kwargs)


class LinearForward(Forward):
    """Most of a transformer's uses of weights are these, so they skip PyTorch's slow way there."""

    @never_compiled
    def __call__(self, /, input: Any) -> Any:
        module = self._module()
        if module is not None and type(input) is torch.Tensor and this_thread.cursor.is_open:
            own = module._parameters
            weight, bias = own.get("weight"), own.get("bias", False)
            is_paged = type(weight) is PagedTensor and (bias is None or type(bias) is PagedTensor)
            if is_paged and not torch._C._is_torch_function_mode_enabled():
                operands = input, weight, bias
                return PagedTensor.__torch_function__(functional.linear, (PagedTensor,), operands)
        return super().__call__(input)


class StateDict(Method):
    """Gives copies to the SAVERS. Any other caller may change the weights through what it gets."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        state = self.__wrapped__(*args, **kwargs)
        caller = sys._getframe(1)
        package = caller.f_globals.get("__name__", "").partition(".")[0]
        if (package, caller.f_code.co_name) in SAVERS:
            copies: dict[object, torch.Tensor] = {}
            for name, each in state.items():
                if isinstance(each, PagedTensor):
                    same = each._raw.data_ptr(), each.shape, each.stride(), each.dtype
                    if same not in copies:
                        copies[same] = each.to("cpu", copy=True)
                    state[name] = copies[same]
        return state


def _fits(module: nn.Module, room: int) -> bool:
    """Whether each fused operator's weights do, with pages to spare for rounding."""
    parts = module.layers if isinstance(module, nn.TransformerEncoder) else [module]
    return all(sum(each.nbytes for each in part.parameters()) <= room * 7 // 8 for part in parts)
