"""What a user of an AMD card does, in a process of its own: `user.py STEP RUNTIME [ARGUMENT]`."""

import ctypes
import gc
import sys
from pathlib import Path

import numpy as np
import pytest

import opsmith
from opsmith.build import devices
from opsmith.build.code_objects import bundled_code_objects
from opsmith.build.devices import Gpu
from opsmith.run import Library
from opsmith.run.memory import HipPythonMemory, memory_of, on_device

STEP, RUNTIME, *ARGUMENTS = sys.argv[1:]
CARDS = (Gpu("Instinct MI210", "gfx90a"), Gpu("Radeon RX 7900 XTX", "gfx1100"))


def variable(name):
    return ctypes.c_int.in_dll(ctypes.CDLL(RUNTIME), name)


def mapped_runtimes():
    return {line.split()[-1] for line in Path("/proc/self/maps").open() if "libamdhip64" in line}


def emulated_op():
    """The stub runs no kernel, but the emulator's can reach its memory."""
    op = opsmith.ops.leaky_relu
    return op.on(Library(op.library_for("emulator").path, "amd"))


def discover():
    assert devices.amd_gpus() == CARDS
    assert mapped_runtimes() == {RUNTIME}
    variable("cards").value = 0
    assert devices.amd_gpus.__wrapped__() == ()


def use_memory():
    op = emulated_op()
    memory = memory_of(op.library)
    assert isinstance(memory, HipPythonMemory)
    with on_device(memory, 1):
        assert variable("current").value == memory.current_device() == 1
    assert variable("current").value == 0

    x = np.arange(-30.0, 30.0, dtype=np.float32).reshape(6, 10)[::-1, ::2]
    np.testing.assert_array_equal(op.forward(x, negative_slope=0.5).y, np.where(x > 0, x, x / 2))
    with pytest.raises(opsmith.OpsmithError, match="hipMalloc failed: hipErrorOutOfMemory"):
        op.forward(np.broadcast_to(1.0, 1 << 22))
    gc.collect()
    assert variable("allocations").value >= 2 and variable("live_allocations").value == 0


def call(spec):
    op = opsmith.load(spec)
    assert op.library.target == "amd"
    assert all(bundled_code_objects(op.library.path, card.arch) for card in CARDS)
    variable("current").value = 1
    prepared = op.prepare("forward", {"x": np.ones(300, np.float32)})
    prepared.run()
    assert prepared.place.ordinal == 1 and prepared.fetch().y.shape == (300,)
    assert (variable("launches").value, variable("allocations").value) == (1, 2)
    print(type(memory_of(op.library)).__name__)


def doctor():
    from opsmith.cli import main

    main(["doctor"])


devices.AMD_DRIVER_FILES = (Path(RUNTIME),)
globals()[STEP](*ARGUMENTS)
