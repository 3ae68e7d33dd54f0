"""The adjoints of reads, scatters, scans and ranks, against PyTorch's autograd."""

import pytest

from opsmith.derive import vjp
from opsmith.ir.forms import Scatter, SumOver
from support.moving_specs import assert_derivatives, program_of

# Each with the axes that its backward sums over, but for the weights' gradients.
READS = {
    "b, t: y = At(x, t, t - 1) * x": "",
    "b, t: y = At(sin(x), t, t + shift, 1.5)": "",
    "b, t: y = At(x * a, t, Size(t) - 1 - t)": "",
    "b, t: y = At(x**2, t, (t - shift) % Size(t))": "",
    "b, t: y = At(x**2, t, t + label)": "",
    "b, t: y = At(x**2, t, Abs(t - 2))": "",
    "b, t: y = At(x**2, t, t + 1 - 2 * (t % 2))": "",
    "b, up: y = At(x**2, t, up // 2)": "",
    "b, t: u = Sum(w * At(x, t, t - k), k); y = u * sigmoid(u)": "k",
    "b, o: y = Sum(w * At(x, t, o * stride + k * dilation - pad), k)": "k",
    "b, o: y = MaxOver(At(x, t, o * stride + k - pad, -oo), k)": "k",
    "b, o, k: y = At(exp(x), t, o * stride + k)": "k",
    "b, t: y = x / (2 + Mean(At(x**2, t, t + i - 1), i))**0.75": "i",
    "c, oh, ov: y = Mean(At(At(image, h, oh * stride + i - pad), v, 2 * ov + j), i, j)**2": "ij",
    "c, oh, ov: y = MaxOver(At(At(image, h, oh * stride + i - pad, -oo), v, 2 * ov + j, -oo), i, j)": "ij",
    "c, h, v: y = At(image**2, v, 2 * pair + side + 1)": "",
}
OTHERS = [
    "flat: y = At(At(x**2, b, flat // Size(t)), t, flat % Size(t))",
    "b, n: y = At(x, t, ids) * g",
    "b, n: y = At(tanh(x), t, ids, 2) * At(a, t, ids)",
    "b, n, h, v: y = At(image, c, ids)**2",
    "b, h, v: y = Sum(g * At(image, c, ids % 2), n)**2",
    "b, n: y = At(At(x**2, t, ids), n, n - 1)",
    "b, n: y = At(At(x**2, t, t + 1), t, ids)",
    "b, t: y = At(x**2, t, t * t)",
    "b, up: y = At(x**2, t, up // stride)",
    "b, up: y = At(x**2, t, Min(Max(up - 3, 0), Size(t) - 1))",
    "b, n: p = Abs(g) * 4; l = floor(p); y = At(x, t, l) * (1 - (p - l)) + At(x, t, l + 1) * (p - l)",
    "b, t: y = Scatter(g**2, n, t, ids) * x",
    "t: y = Scatter(exp(g), (b, n), t, ids) / Max(Scatter(1, (b, n), t, ids), 1)",
    "b, t: y = Scatter(x * a, t, t, t // 2)**2",
    "b, t: y = CumSum(x, t)**2",
    "b, t: y = CumSum(Sum(w, k) * x, t) / (t + 1)",
    "b, t: y = At(CumSum(At(x * a, t, Size(t) - 1 - t), t), t, Size(t) - 1 - t)",
    "b, t: y = log(CumSum(exp(x), t))",
    "b, t: y = Recurrence(a, x, t)",
    "b, t: y = Recurrence(x, x * (t == 0), t)",
    "b, t: s = sigmoid(a); y = tanh(Recurrence(s, (1 - s) * x, t)) * x",
    "b, t: y = Recurrence(Mean(a, t), x, t) + Recurrence(a, 1, t)",
    "b: y = Sum(Recurrence(a, CumSum(x, t), t), t)",
    "b: y = At(Recurrence(a, x, t), t, Size(t) - 1)",
    "c, h, v: y = CumSum(CumSum(image, v), h)**2",
    "b, k: top = ArgTop(x, t, k); e = exp(At(x, t, top)); y = e / Sum(e, k)",
    "b, t: y = At(x, t, ArgTop(x, t, t)) * a",
    "b: y = At(x * a, t, ArgMax(x, t)) * At(x, t, ArgMin(a, t))",
    "b, t: y = x**2 * (x >= At(x, t, ArgTop(x, t, 2)))",
    "b, t: top = ArgTop(x, t, k); y = Scatter(At(x**2, t, top), k, t, top)",
    "b, t: y = a * (x + StopGradient(round(x) - x))**2",
    "b, t: y = a * Cast(x * a, float16) * Cast(4 * x, int8)",
    "b, t: y = x * StopGradient(CumSum(x, t))",
]


@pytest.mark.parametrize("formula", [*READS, *OTHERS])
def test_the_first_and_second_derivatives(formula):
    assert_derivatives(program_of(formula))


@pytest.mark.parametrize(("formula", "windows"), READS.items())
def test_the_adjoint_of_an_affine_read_is_a_read(formula, windows):
    backward = vjp(program_of(formula))
    lines = [line.expr for line in backward.forward if line.name != "dw"]
    assert not any(line.has(Scatter) for line in lines)
    assert {axis for line in lines for total in line.atoms(SumOver) for axis in total.axes} == set(windows)
