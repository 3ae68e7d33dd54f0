"""What SymPy and PyYAML would do to a spec if they were let, followed through to the kernels' results."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import opsmith
from opsmith.compile import compile_specs
from opsmith.errors import SpecError
from opsmith.spec import load_spec, parse_spec
from support.catalogue_ops import TARGET

TRAPS = Path(__file__).with_name("library_traps.yaml")


@pytest.fixture(scope="module")
def op():
    return opsmith.load(TRAPS, TARGET)


@pytest.mark.parametrize(
    ("output", "x", "want"),
    [
        ("off", [1000, 1000], [0.5, 0.5]),
        ("tenth", [40001, 40003], [0.1, 0.3]),
        ("is_nan", [math.nan, 1], [1, 0]),
        ("is_zero", [0, 1], [1, 0]),
        ("guarded", [-1, math.e], [0, 2]),
        ("ratio", [2, -1], [3 * math.pi, 0.75 * math.pi]),
        ("named", [0, 1e5], [22, 23]),
    ],
)
def test_forward(op, output, x, want):
    assert op.named(op.forward(x=np.float32([x])))[output][0] == pytest.approx(want, rel=1e-6)


@pytest.mark.parametrize(
    ("output", "x", "want"),
    [
        ("centred", [3, 5], [0.5, -0.5]),
        ("off", [1000, 1000], [0.25, -0.25]),
        ("guarded", [0, 1], [0, 0]),
        ("rectified", [0, 1], [0.5, 0]),
    ],
)
def test_gradient_of_the_first_element(op, output, x, want):
    gradients = op.call("backward", {"x": np.float32([x]), f"d{output}": np.float32([[1, 0]])})
    assert gradients.dx[0] == pytest.approx(want, rel=1e-6)


def test_the_printed_arithmetic_has_no_pow_for_a_square_and_no_bare_double():
    source = compile_specs([load_spec(TRAPS)])["hip/ops/library_traps.hip"]
    code = re.sub(r"//.*", "", source.partition("OPSMITH_HOST_PASS")[0])
    assert "Real(3.14159" in code
    assert not re.search(r"M_PI|pow[f(]|(?<!Real\()(?<![\w.])\d+\.\d+", code)


def test_a_repeated_key_is_refused_and_not_dropped():
    with pytest.raises(SpecError, match="gamma"):
        parse_spec(TRAPS.read_text().replace("  lambda:", "  gamma:"))
