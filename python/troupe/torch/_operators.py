"""What an operator does to its arguments, by its schema, and how to keep the compiler from it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

Function = TypeVar("Function", bound=Callable[..., Any])


def never_compiled(function: Function) -> Function:
    """torch.compile leaves it and its callees alone, since compiled code takes weights' addresses.

    `torch.compiler.disable` would import the compiler, and slow each call.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    vars(function)["_torchdynamo_disable"] = True
    return function


@functools.cache
def is_pure_view(operator: OpOverload) -> bool:
    """Whether it never touches memory. A composite such as `reshape` may copy."""
    return operator.is_view and not operator.has_kernel_for_dispatch_key(
        torch._C.DispatchKey.CompositeImplicitAutograd
    )


@functools.cache
def is_per_tensor(operator: OpOverload) -> bool:
    """Whether it takes lists, and does the same at each of their places, as optimisers do."""
    name = operator.name().removeprefix("aten::")
    is_listed = name.startswith(("_foreach_", "_fused_adam", "_fused_adagrad", "_fused_sgd"))
    return is_listed and len(operator._schema.returns) <= 1


def slice_arguments(
    args: Sequence[Any], kwargs: dict[str, Any], part: slice
) -> tuple[list[Any], dict[str, Any]]:
    """For an operator that `is_per_tensor`."""

    def cut(each: Any) -> Any:
        return each[part] if isinstance(each, list | tuple) else each

    sliced = [cut(each) for each in args]
    if len(args) == 4 and isinstance(args[3], torch.Tensor):  # addcmul's list of scalars.
        sliced[3] = args[3][part]
    return sliced, {name: cut(each) for name, each in kwargs.items()}


def written_by(operator: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that this call may change."""
    names, declared, statistics = _arguments_of(operator)
    if not declared and not statistics:
        return []
    given = dict(zip(names, args, strict=False)) | kwargs
    # The normalisations update their running statistics, though their schemas do not say so.
    changed = declared + statistics if given.get("training", True) else declared
    return list(tree_leaves([given.get(name) for name in changed]))


@functools.cache
def _arguments_of(operator: OpOverload) -> tuple[list[str], list[str], list[str]]:
    arguments = operator._schema.arguments
    names = [each.name for each in arguments]
    declared = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
    is_read_only = "no_training" in operator.name() or "backward" in operator.name()
    statistics = [name for name in names if name.startswith("running_") and not is_read_only]
    return names, declared, statistics
