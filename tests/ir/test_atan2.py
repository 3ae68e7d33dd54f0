"""Where the walk of the table does not go: the axes, the origin, the cut and infinities."""

from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import opsmith
from opsmith.check import Checker
from opsmith.check.cases import Case
from opsmith.spec import parse_spec
from support.small_specs import spec_text

SPEC = parse_spec(spec_text("y = atan2(x, z)"))


@pytest.fixture(scope="module")
def op():
    return opsmith.load(SPEC)


def pairs(*values):
    return np.float32(list(product(values, repeat=2))).T[:, None].copy()


def test_signed_zeros_infinities_and_nan(op):
    x, z = pairs(0.0, -0.0, 2, -3, 1e-30, np.inf, -np.inf, np.nan)
    assert_allclose(op.forward(x, z).y, np.arctan2(x, z), rtol=1e-6)


def test_the_gradient_on_the_axes_and_at_the_origin(op):
    x, z = pairs(0.0, -0.0, 2, -3)
    leaves = [torch.tensor(value, requires_grad=True) for value in (x, z)]
    expected = torch.autograd.grad(torch.atan2(*leaves).sum(), leaves)
    for found, right in zip(op.backward(np.ones_like(x), x=x, z=z), expected, strict=True):
        assert_allclose(found, np.where((x == 0) & (z == 0), 0, right), rtol=1e-6)


@pytest.mark.parametrize(("sign", "verdict"), [("-", "proved"), ("", "wrong")])
def test_the_textbook_gradient(sign, verdict):
    (finding,) = opsmith.verify_formula(SPEC, f"dz = {sign}dy * x / (x**2 + z**2)")
    assert finding.verdict == verdict


@pytest.mark.parametrize("distribution", ["wide", "special"])
def test_opsmith_test_tells_it_from_its_mirror_image(op, distribution):
    case = Case((3, 99), "float32", distribution=distribution)
    mirrored = parse_spec(spec_text("y = atan2(x, -z)"))
    assert not Checker(op, SPEC).check_case(SPEC.variants[0], case).failures
    assert Checker(op, mirrored).check_case(mirrored.variants[0], case).failures


def test_a_guard_at_its_zero_keeps_the_slope_of_both_sides():
    op = opsmith.load(
        parse_spec(spec_text("y = Piecewise((z, x == 0), (z * atan2(x, 1) / x + 3 * x, True))"))
    )
    x = np.zeros((1, 1), np.float32)
    assert op.backward(x + 1, x=x, z=x + 2).dx == 3
