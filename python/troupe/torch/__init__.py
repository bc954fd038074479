"""troupe as PyTorch's CUDA allocator.

import torch, troupe.torch
troupe.torch.install()
"""

from ._budget import BudgetStats, budget
from ._compile import InstallError
from ._install import install

__all__ = ["BudgetStats", "InstallError", "budget", "install"]
