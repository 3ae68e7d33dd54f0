"""The paths for a card's memory, with a `Memory` that the emulator can address."""

import ctypes
import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opsmith import CallError, ops
from opsmith.run import Library, places
from opsmith.run.dlpack import _contents

ROCM = 10


class RecordingMemory:
    def __init__(self):
        self.live = {}
        self.devices = [0]
        self.copies = []

    def allocate(self, size):
        block = np.full(size + 256, 0xFF, np.uint8)
        address = -(-block.ctypes.data // 256) * 256
        self.live[address] = block, size
        return address

    def free(self, address):
        del self.live[address]

    def copy(self, destination, source, size):
        self.copies.append(size)
        ctypes.memmove(destination, source, size)

    def current_device(self):
        return self.devices[-1]

    def select_device(self, ordinal):
        self.devices.append(ordinal)

    def holds(self, address):
        return any(start <= address < start + size for start, (_, size) in self.live.items())


class OnDevice:
    """Another library's array on AMD GPU 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return ROCM, 1

    def __dlpack__(self, *, stream):
        assert stream == 0
        return self.array.__dlpack__()


@pytest.fixture
def memory(monkeypatch):
    memory = RecordingMemory()
    monkeypatch.setattr(places, "memory_of", lambda _: memory)
    yield memory
    gc.collect()
    assert not memory.live


def on_amd(op):
    return op.on(Library(op.library_for("emulator").path, "amd"))


def test_arrays_travel_with_their_strides_and_alignment(memory):
    x = np.arange(-30.0, 31.0, dtype=np.float32)[1:].reshape(6, 10)[::-1, ::2]
    prepared = on_amd(ops.leaky_relu).prepare("forward", {"x": x, "negative_slope": 0.5})
    sent = prepared.call.tensors[0]
    assert memory.holds(sent.data) and sent.data % 256 == x.ctypes.data % 256
    assert sent.strides[:2] == [-10, 2]
    prepared.run()
    assert_array_equal(prepared.fetch().y, np.where(x > 0, x, x / 2))


def test_the_workspace_is_on_the_device_and_empty_arrays_need_no_copy(memory):
    op, x = on_amd(ops.prelu), -np.ones((500, 3), np.float32)
    prepared = op.prepare("backward", {"dy": x, "x": x, "weight": x[0]})
    assert memory.holds(prepared.call.workspace)
    prepared.run()
    assert_array_equal(prepared.fetch().dweight, [500] * 3)
    assert_array_equal(op.backward(x[:0], x=x[:0], weight=x[0]).dweight, [0] * 3)


def test_overlaps_are_the_same_on_the_device(memory):
    op, x = on_amd(ops.leaky_relu), np.array([-2.0, 2.0, -4.0])
    op.forward(x, negative_slope=0.5, out=x)
    assert_array_equal(x, [-1, 2, -2])
    with pytest.raises(CallError, match="overlap"):
        op.forward(x[:2], out=x[1:])


def test_what_lies_between_a_results_elements_is_not_written_back(memory):
    buffer = np.zeros(8)
    prepared = on_amd(ops.leaky_relu).prepare("forward", {"x": np.ones(4)}, out=buffer[::2])
    prepared.run()
    buffer[1::2] = 7
    prepared.fetch()
    assert_array_equal(buffer, [1, 7] * 4)


def test_dlpack_arrays_are_used_where_they_lie_and_results_can_be_shared(memory):
    op, x, target = on_amd(ops.soft_margin_loss), np.array([0.5, -1.0]), np.ones(2)
    dx = op.backward(2.0, x=OnDevice(x), target=OnDevice(target), reduction="sum").dx
    assert memory.copies == [8, 1], "only the number goes up, and one byte comes down as a wait"
    assert 1 in memory.devices and memory.devices[-1] == 0
    assert dx.__dlpack_device__() == (ROCM, 1)

    capsule = dx.__dlpack__(stream=0)
    del dx
    gc.collect()
    tensor, _ = _contents(capsule)
    assert memory.holds(tensor.data)
    assert (tensor.device_type, tensor.device_id, tensor.code, tensor.bits) == (ROCM, 1, 2, 64)
    assert_allclose((ctypes.c_double * 2).from_address(tensor.data)[:], -2 / (1 + np.exp(x)))


def test_arrays_on_two_devices_are_refused(memory):
    with pytest.raises(CallError, match="`up` is on the CPU, but `gate` is on amd GPU 1"):
        on_amd(ops.swiglu).forward(OnDevice(np.ones(2)), np.ones(2))
