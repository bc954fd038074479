"""Turns a module's tensor objects into paged ones, so that optimisers and aliases still have them.

`torch.utils.swap_tensors` refuses a tensor with a view or a weak reference, and drops its hooks.
"""

import contextlib
from collections.abc import Sequence

import torch
from torch import nn

from .._errors import NotSupported


def move_into(
    pairs: Sequence[tuple[torch.Tensor, torch.Tensor | None]], device: torch.device
) -> None:
    """Makes the first of each pair what the second is, or does nothing. None stands for empty."""
    prepared = [(old, _successor(old, new, device)) for old, new in pairs]
    with contextlib.ExitStack() as undo:
        for old, new in prepared:
            _swap(old, new)
            undo.callback(_swap, old, new)
        undo.pop_all()
    for _, left in prepared:
        if left.requires_grad and left._use_count() > 1:  # A graph or a view still has it.
            left._backward_hooks = None
            left.register_hook(_refuse_gradient)  # type: ignore[no-untyped-call, unused-ignore]


def _successor(old: torch.Tensor, new: torch.Tensor | None, device: torch.device) -> torch.Tensor:
    is_parameter = isinstance(old, nn.Parameter)
    if new is None:
        new = torch.empty(old.shape, dtype=old.dtype, device=device)
        new = nn.Parameter(new, False) if is_parameter else new
    elif is_parameter:
        vars(new)["_is_param"] = True
    vars(new).update(vars(old) | vars(new))  # Libraries leave notes on weights.
    if old.is_leaf:
        new.requires_grad_(old.requires_grad)
        if old.grad is not None and not old.grad.is_meta:
            new.grad = old.grad.to(device)
        for hooks in "_backward_hooks", "_post_accumulate_grad_hooks":
            if getattr(old, hooks) is not None:
                setattr(new, hooks, getattr(old, hooks))
    return new


def _swap(first: torch.Tensor, second: torch.Tensor) -> None:
    torch._C._swap_tensor_impl(first, second)  # type: ignore[attr-defined, unused-ignore]
    first.__class__, second.__class__ = second.__class__, first.__class__
    first.__dict__, second.__dict__ = second.__dict__, first.__dict__


def _refuse_gradient(gradient: torch.Tensor) -> None:
    raise NotSupported(
        "this gradient is for a weight as it was before troupe.torch.page(), and would be lost. "
        "Run the forward, or take the view, after paging."
    )
