"""What a DLPack producer may hand over. NumPy makes the capsules."""

import ctypes

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opsmith import CallError, ops

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Producer:
    def __init__(self, array, copy=None, version=(1, 0)):
        self.array, self.copy, self.version = array, copy, version

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, max_version):
        capsule = self.array.__dlpack__(max_version=max_version, copy=self.copy)
        address = capsule_pointer(capsule, b"dltensor_versioned")
        (ctypes.c_uint32 * 2).from_address(address)[:] = self.version
        return capsule


def test_a_copy_can_be_read_but_cannot_take_a_result():
    x, out = np.array([-2.0, 2.0]), np.zeros(2)
    ops.leaky_relu.forward(Producer(x, copy=True), negative_slope=0.5, out=Producer(out))
    assert_array_equal(out, [-1, 2])
    with pytest.raises(CallError, match="`y` gave a copy of itself"):
        ops.leaky_relu.forward(x, out=Producer(out, copy=True))


def test_only_the_major_version_must_match():
    x = np.ones(2)
    assert_array_equal(ops.leaky_relu.forward(Producer(x, version=(1, 99))).y, x)
    for major in (0, 2):
        with pytest.raises(
            CallError, match=rf"`x` cannot be shared through DLPack: it is of version {major}\.0"
        ):
            ops.leaky_relu.forward(Producer(x, version=(major, 0)))
