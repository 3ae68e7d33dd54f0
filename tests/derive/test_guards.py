"""A branch that is taken only where two values are equal has no slope of its own across that point."""

import math

import pytest
import torch

XLOGY = "y = Piecewise((0, x == 0), (x*log(t), True))"


@pytest.mark.parametrize(
    ("forward", "x", "slope"),
    [
        (XLOGY, 0, math.log(2)),
        ("y = Piecewise((x*log(t), x != 0), (0, True))", 0, math.log(2)),
        ("zero = x == 0; u = x*log1p(t); y = Piecewise((0, zero), (u, True))", 0, math.log(3)),
        ("y = x*t*(x != 0)", 0, 2),
        ("y = Piecewise((1, x == 0), (expm1(t*x)/(t*x), True))", 0, 1),
        ("y = Piecewise((1, x == 1), (log(x)/(x - 1), True))", 1, -0.5),
        ("y = Piecewise((log(t), x == 0), ((t**x - 1)/x, True))", 0, math.log(2) ** 2 / 2),
        ("y = Piecewise((t, x == t), ((x + t)/2, True))", 2, 0.5),
        ("y = Piecewise((t*x, x > 0), (t*x, x < 0), (0, True))", 0, 2),
        ("u = x*t; h = u/3; y = Piecewise((2, h == 2), (h, True))", 3, 2 / 3),
        ("y = Piecewise((0, exp(x) == 1), (x*t, True))", 0, 2),
        ("y = Piecewise((2, x**2 == 4), (Abs(x), True))", -2, -1),
        ("y = Piecewise((1, Abs(x) == 1), (x**2, True))", 1, 2),
        ("y = Piecewise((4*t, sqrt(x) == 2), (x*t, True))", 4, 2),
        ("y = Piecewise((0, x == 0), (x**(t - 1), True))", 0, 1),
        ("y = Piecewise((0, x == 0), (x**t, True))", 0, 0),
        ("u = x**(t - 1); y = Piecewise((1, u == 0), (expm1(u)/u, True))", 0, 0.5),
        ("y = Piecewise((0, x*x - x == 0), (x*(x - 1), True))", 1, 1),
        ("y = Piecewise((0, x + x**3 == 0), (x, True))", 0, 1),
        ("y = sign(x)*log1p(Abs(x))", 0, 1),
        ("y = Piecewise((5, x == 0), (x*t, True))", 0, 0),
        ("y = Piecewise((0, x == 0), (Abs(x)*t, True))", 0, 0),
        ("y = Piecewise((0, x == 0), (x*log(x*t), True))", 0, 0),
        ("y = Piecewise((0, x <= 0), (x*t, True))", 0, 0),
    ],
)
def test_slope_at_a_guard(small_op, forward, x, slope):
    values = small_op(forward, inputs="t: [row, col]").run([x], t=2)
    assert values["dx"].item() == pytest.approx(slope, rel=1e-12)


def test_xlogy_is_that_of_pytorch(small_op):
    x = torch.tensor([[0, 0, 0, 0, 3.0]], dtype=torch.float64, requires_grad=True)
    t = torch.tensor([[2, 0.5, 0, -1, 2]], dtype=torch.float64)
    torch.xlogy(x, t).sum().backward()
    values = small_op(XLOGY, inputs="t: [row, col]").run(x.detach(), t=t)
    torch.testing.assert_close(values["dx"], x.grad)
    assert values["dt"].tolist() == [[0, 0, 0, 0, 1.5]]
