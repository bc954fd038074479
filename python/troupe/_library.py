"""The copy of libtroupe that the package carries."""

import ctypes
import functools
from pathlib import Path

PACKAGE = Path(__file__).parent
LIBRARY_PATH = str(PACKAGE / "lib" / "libtroupe.so.0")


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(LIBRARY_PATH)
    loaded.troupe_last_error.restype = ctypes.c_char_p
    return loaded


def parse_size(text: str, whole: int) -> int:
    """Reads "512MiB", "1.5 GB" or "80%" of `whole`. Raises ValueError."""
    size = ctypes.c_size_t()
    if library().troupe_parse_size(c_string(text), ctypes.c_size_t(whole), ctypes.byref(size)):
        raise ValueError(library().troupe_last_error().decode(errors="replace"))
    return size.value


def c_string(text: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{text!r} has a NUL character")
    return text.encode()
