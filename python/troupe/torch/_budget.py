"""Tenants' budgets."""

import ctypes
import threading
from typing import NamedTuple

import torch

from .._library import c_string, parse_size
from ._install import installed_module

LONGEST_NAME = 256


class BudgetStats(NamedTuple):
    limit_bytes: int
    used_bytes: int
    peak_used_bytes: int


class _Tenant(NamedTuple):
    limit: str
    handle: ctypes.c_void_p


class _Entered(threading.local):
    def __init__(self) -> None:
        self.budgets: list[budget] = []
        self.had_autograd_threads = True


_tenants: dict[str, _Tenant] = {}
_making = threading.Lock()
_entered = _Entered()


class budget:
    """Charges the tensors that this thread makes inside a `with` block to a tenant.

    `limit` is bytes, or text such as "2GiB" or "25%" of troupe's limit, and holds on each GPU.
    A name stands for one tenant for the rest of the process, so it must come with the same limit
    each time. A tensor that would pass the limit raises torch.OutOfMemoryError.
    """

    def __init__(self, name: str, limit: int | str) -> None:
        if not isinstance(name, str) or isinstance(limit, bool) or not isinstance(limit, int | str):
            raise TypeError('a budget takes a name and a limit, such as ("search", "2GiB")')
        if len(c_string(name)) > LONGEST_NAME:
            raise ValueError(f"a budget's name may have {LONGEST_NAME} bytes at most")
        self.name = name
        self._tenant = _find_or_make(name, str(limit))

    def __enter__(self) -> "budget":
        if not _entered.budgets:
            # backward() would otherwise allocate on PyTorch's threads, which all tenants share.
            _entered.had_autograd_threads = torch._C._is_multithreading_enabled()
            torch._C._set_multithreading_enabled(False)
        _entered.budgets.append(self)
        installed_module().troupe_torch_set_tenant(self._tenant.handle)
        return self

    def __exit__(self, *exception: object) -> None:
        # Not always the innermost: generators may leave their blocks in any order.
        budgets = _entered.budgets
        if self not in budgets:
            raise RuntimeError("a budget's block must end on the thread that began it")
        del budgets[len(budgets) - 1 - budgets[::-1].index(self)]
        installed_module().troupe_torch_set_tenant(budgets[-1]._tenant.handle if budgets else None)
        if not budgets:
            torch._C._set_multithreading_enabled(_entered.had_autograd_threads)

    def stats(self, device: torch.device | str | int | None = None) -> BudgetStats:
        """What the tenant holds on one GPU, by default the current one."""
        index = torch.cuda._utils._get_device_index(device, optional=True)
        if not 0 <= index < torch.cuda.device_count():
            raise ValueError(f"there is no GPU {index}")
        figures = (ctypes.c_size_t * len(BudgetStats._fields))()
        failure = installed_module().troupe_torch_tenant_stats(
            self._tenant.handle, index, figures, ctypes.c_size_t(ctypes.sizeof(figures))
        )
        if failure:
            raise RuntimeError(failure.decode(errors="replace"))
        return BudgetStats(*figures)


def _find_or_make(name: str, limit: str) -> _Tenant:
    def sizes(text: str) -> tuple[int, int]:  # Two, to tell a share from bytes.
        return parse_size(text, 0), parse_size(text, 1 << 40)

    wanted = sizes(limit)
    with _making:
        if name not in _tenants:
            made = installed_module().troupe_torch_make_tenant(c_string(name), c_string(limit))
            _tenants[name] = _Tenant(limit, ctypes.c_void_p(made))
        tenant = _tenants[name]
    if sizes(tenant.limit) != wanted:
        raise ValueError(f'the budget "{name}" has a limit of {tenant.limit} already, not {limit}')
    return tenant
