"""NumPy and PyTorch read and write troupe's buffers through DLPack, and troupe theirs.

python dlpack_test.py BRIDGE
"""

import ctypes
import itertools
import subprocess
import sys
import threading
import unittest
import weakref
from pathlib import Path

import numpy as np
import torch

# Its calls give up the interpreter's lock, which NumPy's deleter takes on troupe's thread.
BRIDGE = sys.argv.pop(1)
troupe = ctypes.CDLL(BRIDGE)
troupe.has_versions.restype = troupe.queue_doubling.restype = ctypes.c_bool
troupe.export_current.restype = troupe.address.restype = ctypes.c_void_p
troupe.import_current.argtypes = [ctypes.c_void_p, ctypes.c_bool]
troupe.error_text.restype = ctypes.c_char_p
troupe.sum.restype = ctypes.c_float
troupe.live_bytes.restype = ctypes.c_size_t

python = ctypes.pythonapi
python.PyCapsule_New.restype = ctypes.py_object
python.PyCapsule_New.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
python.PyCapsule_GetPointer.argtypes = [ctypes.py_object, ctypes.c_char_p]
python.PyCapsule_SetName.argtypes = [ctypes.py_object, ctypes.c_char_p]

NAMES = {False: b"dltensor", True: b"dltensor_versioned"}
USED_NAMES = {False: b"used_dltensor", True: b"used_dltensor_versioned"}
VERSIONED = [False, True] if troupe.has_versions() else [False]
needs_versions = unittest.skipUnless(troupe.has_versions(), "this dlpack.h has no versions")


class Exported:
    """The bridge's buffer, as the array API's consumers want it."""

    def __init__(self, versioned, read_only=False):
        self.versioned, self.read_only = versioned, read_only

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **_):
        tensor = troupe.export_current(self.versioned, self.read_only)
        return python.PyCapsule_New(tensor, NAMES[self.versioned], None)


def take_tensor(array, versioned):
    capsule = array.__dlpack__(max_version=(1, 0) if versioned else None)
    tensor = python.PyCapsule_GetPointer(capsule, NAMES[versioned])
    python.PyCapsule_SetName(capsule, USED_NAMES[versioned])
    return tensor


def import_array(array, versioned):
    return troupe.import_current(take_tensor(array, versioned), versioned)


def address_of(array):
    return array.data_ptr() if isinstance(array, torch.Tensor) else array.ctypes.data


class Exchange(unittest.TestCase):
    def tearDown(self):
        troupe.release()
        troupe.drop()

    def test_they_read_and_write_a_troupe_buffer(self):
        for library, versioned in [(torch, v) for v in VERSIONED] + [(np, VERSIONED[-1])]:
            with self.subTest(library=library.__name__, versioned=versioned):
                troupe.hold()
                troupe.make(2, 3)
                troupe.queue_doubling()
                opener = threading.Timer(0.05, troupe.release)  # The export must wait for this.
                opener.start()
                array = library.from_dlpack(Exported(versioned))
                self.assertEqual(array.tolist(), [[0, 2, 4], [6, 8, 10]])
                opener.join()
                self.assertEqual(address_of(array), troupe.address())
                if library is torch or versioned:  # NumPy writes only where a flag allows it.
                    array[1, 2] = 100
                    self.assertEqual(troupe.sum(), 120)

    def test_an_export_keeps_the_buffer_until_its_last_view_goes(self):
        for library in np, torch:
            for versioned in VERSIONED:
                with self.subTest(library=library.__name__, versioned=versioned):
                    troupe.make(16, 16)
                    row = library.from_dlpack(Exported(versioned))[1]
                    troupe.drop()
                    self.assertEqual(troupe.live_bytes(), 1024)
                    self.assertEqual(row[0], 16)
                    del row
                    self.assertEqual(troupe.live_bytes(), 0)

    def test_troupe_reads_and_writes_theirs(self):
        for library in np, torch:
            for versioned in VERSIONED:
                with self.subTest(library=library.__name__, versioned=versioned):
                    array = library.arange(8, dtype=library.float32)
                    self.assertEqual(import_array(array[2:6], versioned), 0)
                    self.assertEqual(troupe.address(), address_of(array) + 8)
                    troupe.queue_doubling()
                    self.assertEqual(troupe.sum(), 28)
                    self.assertEqual(array.tolist(), [0, 1, 4, 6, 8, 10, 6, 7])

    def test_an_import_keeps_their_array_until_queued_work_is_through(self):
        for wrap in np.asarray, torch.from_numpy:
            with self.subTest(wrap=wrap.__name__):
                array, gone = np.ones(4, np.float32), threading.Event()
                weakref.finalize(array, gone.set)
                import_array(wrap(array), VERSIONED[-1])
                del array
                troupe.hold()
                troupe.queue_doubling()
                troupe.drop()
                self.assertFalse(gone.wait(0.05))
                troupe.release()
                self.assertTrue(gone.wait(60))

    def test_python_may_exit_with_an_import_alive_or_on_its_way_out(self):
        program = [sys.executable, Path(__file__).with_name("python_exit.py"), BRIDGE]
        for case in itertools.product(("numpy", "torch"), ("dropped", "queued", "alive")):
            with self.subTest(case=case):
                done = subprocess.run([*program, *case], capture_output=True, timeout=100)
                self.assertEqual((done.returncode, done.stderr), (0, b""))

    def test_every_layout_survives_the_round_trip(self):
        cube = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
        views = [cube.T, cube[:, ::-1, 1::2], cube[::-1, 2], cube[:0], cube[1, 1, 1, ...], cube > 5]
        for view in views:
            with self.subTest(shape=view.shape, strides=view.strides):
                self.assertEqual(import_array(view, False), 0)
                back = np.from_dlpack(Exported(False))
                np.testing.assert_array_equal(back, view, strict=True)
                self.assertTrue(view.size == 0 or address_of(back) == address_of(view))

    @needs_versions
    def test_read_only_goes_both_ways(self):
        troupe.make(1, 1)
        self.assertFalse(np.from_dlpack(Exported(True, read_only=True)).flags.writeable)
        self.assertEqual(import_array(np.broadcast_to(np.float32(1), (3, 3)), True), 1)
        self.assertFalse(troupe.queue_doubling())
        self.assertIn(b"imported as read-only", troupe.error_text())
        self.assertEqual(troupe.sum(), 1)

    @needs_versions
    def test_another_major_version_is_refused_and_deleted(self):
        array = np.ones(4)
        alive, tensor = weakref.ref(array), take_tensor(array, True)
        del array
        ctypes.c_uint32.from_address(tensor).value = 2
        self.assertEqual(troupe.import_current(tensor, True), -1)
        self.assertIn(b"major version is 2", troupe.error_text())
        self.assertIsNone(alive())


if __name__ == "__main__":
    unittest.main()
