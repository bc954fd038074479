"""Tells the thread's cursor where a forward begins and ends."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch

from .._errors import NotSupported
from ._cursor import this_thread


class PagedForward:
    """Takes the place of a module's `forward`. A hook would miss its end after Ctrl-C."""

    def __init__(self, forward: Callable[..., Any]) -> None:
        self._forward = forward
        functools.update_wrapper(self, forward, updated=())  # Libraries read its signature.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        cursor = this_thread.cursor
        if cursor.is_open:
            return self._forward(*args, **kwargs)
        if torch._C._get_tracing_state() is not None:
            raise NotSupported("torch.jit.trace cannot record a paged model")
        has_finished = False
        try:
            cursor.open(entry=id(self))
            result = self._forward(*args, **kwargs)
            has_finished = True
            return result
        finally:
            cursor.close(has_finished)

    # A copy of a paged module is an ordinary one.

    def __deepcopy__(self, memo: dict[int, Any]) -> Callable[..., Any]:
        return copy.deepcopy(self._forward, memo)

    def __reduce__(self) -> Any:
        return functools.partial, (self._forward,)
