"""`ProdOver` where the walk of the table does not go: proofs, long rows, integers and empty axes."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import opsmith
from opsmith.check import Checker
from opsmith.check.cases import Case
from opsmith.spec import parse_spec
from support.small_specs import spec_text

PLAIN = "r = ProdOver(x, col)"
COUNTED = "n = Sum(x == 0, col); rest = ProdOver(x if x != 0 else 1, col); "
SPEC = parse_spec(spec_text(PLAIN))


@pytest.fixture(scope="module")
def op():
    return opsmith.load(SPEC)


@pytest.mark.parametrize(
    ("forward", "formula", "verdict"),
    [
        (PLAIN, "dx = dr * r / x", "proved"),
        (PLAIN, COUNTED + "dx = dr * (rest / x if n == 0 else rest * (x == 0) * (n == 1))", "proved"),
        (PLAIN, COUNTED + "dx = dr * (rest / x if n == 0 else rest * (x == 0))", "wrong"),
        (PLAIN, "dx = dr * r / x if x != 0 else 0", "wrong"),
        ("r = ProdOver(x * z, col)", "dx = dr * ProdOver(x, col) * ProdOver(z, col) / x", "proved"),
        ("r = ProdOver(2 * x, col)", "dx = 2 * dr * ProdOver(x, col) / x", "wrong"),
        ("r = ProdOver(1 - w * x, col)", "dw = -Sum(dr * r * x / (1 - w * x), row)", "proved"),
    ],
)
def test_formulas(forward, formula, verdict):
    (finding,) = opsmith.verify_formula(parse_spec(spec_text(forward)), formula)
    assert finding.verdict == verdict


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("columns", [0, 1, 7, 67, 1032, 40000])
def test_rows_with_up_to_three_zeros(op, columns, order):
    rng = np.random.default_rng(columns)
    x = rng.choice([-1, 1], (8, columns)) * np.exp(rng.normal(size=(8, columns)) / 100)
    for number, row in enumerate(x):
        row[rng.permutation(columns)[: number % 4]] = 0
    x, dr = x.astype(np.float32, order), np.arange(1, 9, dtype=np.float32)
    leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    (dx,) = torch.autograd.grad(product := leaf.prod(1), leaf, torch.tensor(dr).double())
    assert_allclose(op.forward(x).r, product.detach(), rtol=1e-4)
    assert_allclose(op.backward(dr, x=x).dx, dx, rtol=1e-4)


def test_a_product_of_integers_is_exact():
    op = opsmith.load(
        parse_spec("""
            op: volume
            axes: {row: "n.shape[:1]", col: "n.shape[1:]"}
            inputs: {n: {axes: [row, col], dtype: int32}}
            outputs: {total: {axes: [row], dtype: int64}}
            forward: total = ProdOver(n, col)
        """)
    )
    rows = [[3**19, -(3**19), 3, 1], [2**30, 2**30, 2**30, 0]]
    assert op.forward(np.int32(rows)).total.tolist() == [math.prod(row) for row in rows]


def test_opsmith_test_sees_a_small_error(op):
    case = Case((99, 9), "float32")
    other = parse_spec(spec_text("r = ProdOver(1.0001 * x, col)"))
    assert not Checker(op, SPEC).check_case(SPEC.variants[0], case).failures
    assert Checker(op, other).check_case(other.variants[0], case).failures
