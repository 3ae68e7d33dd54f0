"""NVIDIA's compute-sanitizer on every schedule."""

import sys

import pytest

from support.catalogue_ops import catalogue_ops
from support.processes import CHECKOUT, run
from support.toolchains import require_program

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_schedules_are_clean(tool, target):
    if target != "nvidia":
        pytest.skip("compute-sanitizer is NVIDIA's")
    require_program("compute-sanitizer")
    catalogue_ops()  # builds the library, which the child then finds in the cache
    script = CHECKOUT / "tests/sanitizers/run_schedules.py"
    done = run("compute-sanitizer", "--tool", tool, "--error-exitcode", "9", sys.executable, script)
    assert "0 errors" in done.stdout
