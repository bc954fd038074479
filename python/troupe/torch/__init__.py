"""troupe under PyTorch: as its CUDA allocator, and to run models that do not fit.

troupe.torch.install()
model = troupe.torch.page(model, runtime.device("cuda:0"))
"""

from ._budget import BudgetStats, budget
from ._compile import InstallError
from ._install import install
from ._page import page, region_of, sleep, wake

__all__ = ["BudgetStats", "InstallError", "budget", "install", "page", "region_of", "sleep", "wake"]
