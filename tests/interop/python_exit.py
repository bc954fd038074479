"""Ends an interpreter with imported tensors on their way to their deleters.

python python_exit.py BRIDGE numpy|torch dropped|queued|alive
"""

import ctypes
import importlib
import sys

# Its calls keep the interpreter's lock, so a deleter is still waiting for that at the end.
troupe = ctypes.PyDLL(sys.argv[1])
troupe.import_current.argtypes = [ctypes.c_void_p, ctypes.c_bool]
python = ctypes.pythonapi
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
python.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
python.PyCapsule_SetName.argtypes = [ctypes.py_object, ctypes.c_char_p]
USED_NAME = b"used_dltensor"


class Owner:
    """Drops the buffer as the interpreter takes its modules apart."""

    def __del__(self, troupe=troupe):
        troupe.drop()
        troupe.live_bytes()


sys.setswitchinterval(1000)
library = importlib.import_module(sys.argv[2])
capsule = library.ones(4, dtype=library.float32).__dlpack__()
tensor = python.PyCapsule_GetPointer(capsule, b"dltensor")
python.PyCapsule_SetName(capsule, USED_NAME)
assert troupe.import_current(tensor, False) == 0
del capsule
if sys.argv[3] == "alive":
    owner = Owner()
else:
    if sys.argv[3] == "queued":
        troupe.queue_doubling()
    troupe.drop()
    ctypes.PyDLL(None).usleep(100_000)  # Nothing says when the deleter has asked for the lock.
