"""troupe, a device runtime built from actors. `troupe.torch` makes it PyTorch's CUDA allocator."""

from ._library import LIBRARY_PATH
from ._version import __version__

__all__ = ["LIBRARY_PATH", "__version__"]
