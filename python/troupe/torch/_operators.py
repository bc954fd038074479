"""What PyTorch's schemas say that an operator does to its arguments."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves


@functools.cache
def is_pure_view(operator: OpOverload) -> bool:
    """Whether it never touches memory. A composite such as `reshape` may copy."""
    return operator.is_view and not operator.has_kernel_for_dispatch_key(
        torch._C.DispatchKey.CompositeImplicitAutograd
    )


def written_by(operator: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that this call may change."""
    names, declared, statistics = _arguments_of(operator)
    if not declared and not statistics:
        return []
    given = dict(zip(names, args, strict=False)) | kwargs
    # The normalisations update their running statistics, though their schemas do not say so.
    changed = declared + statistics if given.get("training", True) else declared
    return tree_leaves([given.get(name) for name in changed])


@functools.cache
def _arguments_of(operator: OpOverload) -> tuple[list[str], list[str], list[str]]:
    arguments = operator._schema.arguments
    names = [each.name for each in arguments]
    declared = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
    is_read_only = "no_training" in operator.name() or "backward" in operator.name()
    statistics = [name for name in names if name.startswith("running_") and not is_read_only]
    return names, declared, statistics
