"""Formulas that are right as algebra must also be right in float32."""

import math

import pytest
import torch

from support.statements import run_statements

ELU = "y = Piecewise((x, x > 0), (exp(x) - 1, True))"
SIGMOIDS = [
    "y = 1 / (1 + exp(-x))",
    "y = exp(x) / (1 + exp(x))",
    "e = exp(-x); d = 1 + e; y = 1 / d",
    "e = exp(x); y = e / (e + 1)",
    "y = 1 - 1 / (1 + exp(x))",
    "y = 0.5 * (1 + tanh(x / 2))",
]
SIGMOID_SLOPE_AT_30 = math.exp(-30) / (1 + math.exp(-30)) ** 2


def in_float32(op, x, name="dx", **given):
    return op.run(x, torch.float32, **given)[name].flatten().tolist()


def close_to(expected):
    return pytest.approx(expected, rel=1e-5, abs=1e-37, nan_ok=True)


@pytest.mark.parametrize("forward", SIGMOIDS)
def test_sigmoid_keeps_its_digits_however_it_is_written(small_op, forward):
    op, x = small_op(forward), [-100, -30, 0, 30, 100]
    assert in_float32(op, x, "y") == close_to([0, math.exp(-30), 0.5, 1, 1])
    assert in_float32(op, x) == close_to([0, SIGMOID_SLOPE_AT_30, 0.25, SIGMOID_SLOPE_AT_30, 0])


@pytest.mark.parametrize(
    ("forward", "name", "x", "expected"),
    [
        (ELU, "dx", [100, -20], [1, 2.0612e-9]),
        (ELU, "y", [-1e-8], [-1e-8]),
        ("y = 2 * exp(x) - 2", "y", [1e-9], [2e-9]),
        ("y = x / (1 + exp(-x))", "dx", [-100, 0, 100], [0, 0.5, 1]),
        ("y = log(1 + exp(x))", "y", [-30, 100], [math.exp(-30), 100]),
        ("y = log(1 + exp(x))", "dx", [-100, 100], [0, 1]),
        ("y = log1p(exp(3 * x)) / 3", "dx", [-100, 100], [0, 1]),
        ("y = log(1 / (1 + exp(-x)))", "dx", [-200, 200], [1, 0]),
        ("y = log(1 + x)", "y", [1e-9], [1e-9]),
        ("y = tanh(x)", "dx", [-10, 100], [math.cosh(10) ** -2, 0]),
        ("y = (exp(2 * x) - 1) / (exp(2 * x) + 1)", "y", [-100, 100], [-1, 1]),
        ("y = x * tanh(log(1 + exp(x)))", "dx", [-200, 200], [0, 1]),
        ("y = Max(x, 0)", "y", [math.nan], [math.nan]),
    ],
)
def test_extreme_inputs(small_op, forward, name, x, expected):
    assert in_float32(small_op(forward), x, name) == pytest.approx(expected, rel=1e-4, abs=1e-37, nan_ok=True)


@pytest.mark.parametrize(("exponent", "slope"), [(2, 0), (1, 1), (0, 0), (0.5, math.inf)])
def test_power_at_zero(small_op, exponent, slope):
    assert in_float32(small_op("y = x**a", params="a: {type: float}"), [0], a=exponent) == [slope]


def test_silu_does_not_divide_by_x_when_it_may_read_y(small_op):
    op = small_op("y = x * sigmoid(x)", backward="reads: [x, y]")
    assert in_float32(op, [0]) == [0.5]


@pytest.mark.parametrize(
    "forward",
    [
        "y = Piecewise((sqrt(x), x > 0), (0, True))",
        "root = sqrt(x); y = Piecewise((root, x > 0), (0, True))",
        "root = sqrt(x); h = root / 2 + x * 0; y = Piecewise((2 * h, x > 0), (0, True))",
        "root = sqrt(x); y = Piecewise((root * root / root, x > 1), (root, x > 0), (0, True))",
    ],
)
def test_an_untaken_branch_leaves_no_nan(small_op, forward):
    assert in_float32(small_op(forward), [-1, 0, 4]) == [0, 0, 0.25]


def test_an_untaken_branch_leaves_no_nan_in_a_long_chain(small_op):
    chain = [
        f"h{k + 1} = Piecewise((h{k}, h{k} > {k + 1}), (h{k} + sin(h{k}), h{k} > 0), (0, True))"
        for k in range(12)
    ]
    op = small_op("; ".join(["h0 = sqrt(x)", *chain, "y = h12"]))
    assert in_float32(op, [-1, 0, 400]) == close_to([0, 0, 0.025])


def test_a_row_that_is_all_masked_leaves_no_nan(small_op):
    op = small_op("y = Piecewise((x / scale, x > 0), (0, True))", inputs="scale: [row]")
    assert in_float32(op, [-1, -2], "dscale", scale=0) == [0]


def test_layer_norm_of_a_large_mean(small_op):
    op = small_op("mean = Mean(x, col); y = 0.1 * (x - mean) / sqrt(Mean((x - mean)**2, col))")
    x, dy = [40000, 40001, 40002, 40003], [[1.0, 0, 0, 0]]
    assert in_float32(op, x, "y") == close_to([-0.1341641, -0.04472136, 0.04472136, 0.1341641])
    assert in_float32(op, x, dy=dy) == close_to([0.02683282, -0.03577709, -0.008944272, 0.01788854])


@pytest.mark.parametrize("reads", ["x", "y"])
def test_softmax_of_minus_infinity(small_op, reads):
    op = small_op("e = exp(x - MaxOver(x, col)); y = e / Sum(e, col)", backward=f"reads: [{reads}]")
    assert in_float32(op, [-math.inf, 0, 0], dy=[[5.0, 1, 0]]) == [0, 0.25, -0.25]


@pytest.mark.parametrize(("body", "slope"), [("x", 1), ("Abs(x)", 1), ("x / 3", 1 / 3)])
def test_a_rounded_maximum_still_finds_its_element(small_op, body, slope):
    op = small_op(f"top = MaxOver({body}, col); y = top", outputs="y: [row]", saved="top: [row]")
    x = torch.tensor([[0.1, 0.7, 0.7]], dtype=torch.float64)
    given = {"x": x, "dy": 1, "top": (slope * x).max().float()}
    dx = run_statements(op.derivation.backward, given, {"row": 1, "col": 3})["dx"]
    assert dx.flatten().tolist() == close_to([0, slope / 2, slope / 2])
