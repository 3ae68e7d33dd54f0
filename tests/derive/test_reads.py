"""The backward is put in terms of `reads`, or refused."""

import pytest
import torch
import torch.nn.functional as F

from opsmith.derive import derive
from opsmith.errors import SpecError
from opsmith.ir.printing import to_text
from support.statements import run_statements

POSITIVE = "a: {type: float, assume: positive}"
NONNEGATIVE = "a: {type: float, assume: nonnegative}"
ANY = "a: {type: float}"
ELU = "y = Piecewise((x, x > 0), (a * (exp(x) - 1), True))"
LEAKY = "y = Piecewise((x, x > 0), (a * x, True))"
ROUND_NUMBERS = torch.tensor([[-7, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 3, 6, 7]])


@pytest.mark.parametrize(
    ("forward", "params", "function"),
    [
        ("y = exp(2 * x)", ANY, lambda x: torch.exp(2 * x)),
        ("y = expm1(x)", ANY, torch.expm1),
        ("y = 1 / (1 + exp(-x))", ANY, torch.sigmoid),
        ("y = 2 * sigmoid(x) - 1", ANY, lambda x: 2 * torch.sigmoid(x) - 1),
        ("y = tanh(x)", ANY, torch.tanh),
        ("y = a * tanh(x / 2)", ANY, lambda x: 1.5 * torch.tanh(x / 2)),
        ("y = sqrt(x + 9)", ANY, lambda x: torch.sqrt(x + 9)),
        ("y = 1 / sqrt(x + 9)", ANY, lambda x: torch.rsqrt(x + 9)),
        ("y = 1 / (x + 9)", ANY, lambda x: 1 / (x + 9)),
        ("y = log(x + 9)", ANY, lambda x: torch.log(x + 9)),
        ("y = log1p(x / 9)", ANY, lambda x: torch.log1p(x / 9)),
        ("y = log(1 + exp(a * x)) / a", POSITIVE, lambda x: F.softplus(x, 1.5)),
        ("y = -softplus(-x)", ANY, F.logsigmoid),
        ("y = Piecewise((x, x > 0), (0, True))", ANY, F.relu),
        ("y = x * (x > 0)", ANY, F.relu),
        ("off = x <= 0; y = Piecewise((0, off), (x, True))", ANY, F.relu),
        (LEAKY, NONNEGATIVE, lambda x: F.leaky_relu(x, 1.5)),
        (ELU, NONNEGATIVE, lambda x: F.elu(x, 1.5)),
        ("y = Piecewise((x, x > 0), (a * expm1(x / a), True))", POSITIVE, lambda x: F.celu(x, 1.5)),
        ("u = Piecewise((x, x > 0), (expm1(x), True)); y = a * u", POSITIVE, lambda x: 1.5 * F.elu(x)),
        ("y = Piecewise((0, x <= 0), (x, x < 6), (6, True))", ANY, F.relu6),
        ("y = Piecewise((-1, x <= -1), (1, x >= 1), (x, True))", ANY, F.hardtanh),
        ("y = Piecewise((x, x > a), (0, True))", NONNEGATIVE, lambda x: F.threshold(x, 1.5, 0)),
        (
            "y = Piecewise((x - a, x > a), (x + a, x < -a), (0, True))",
            POSITIVE,
            lambda x: F.softshrink(x, 1.5),
        ),
        ("y = exp(x) / Sum(exp(x), col)", ANY, lambda x: x.softmax(1)),
        ("m = MaxOver(x, col); y = exp(x - m) / Sum(exp(x - m), col)", ANY, lambda x: x.softmax(1)),
        (
            "z = x / a; e = exp(z - MaxOver(z, col)); r = 1 / Sum(e, col); y = e * r",
            ANY,
            lambda x: (x / 1.5).softmax(1),
        ),
        (
            "m = MaxOver(x, col); lse = m + log(Sum(exp(x - m), col)); y = exp(x - lse)",
            ANY,
            lambda x: x.softmax(1),
        ),
        ("m = MaxOver(x, col); y = x - m - log(Sum(exp(x - m), col))", ANY, lambda x: x.log_softmax(1)),
        (
            "m = MaxOver(x, col); lse = m + log(Sum(exp(x - m), col)); y = x - lse",
            ANY,
            lambda x: x.log_softmax(1),
        ),
        ("e = exp(x - MaxOver(x, col)); y = log(e / Sum(e, col))", ANY, lambda x: x.log_softmax(1)),
        ("y = x - log(Sum(exp(x), row, col))", ANY, lambda x: x - x.logsumexp((0, 1))),
    ],
)
def test_gradient_from_the_output_alone(small_op, forward, params, function):
    small_op(forward, params=params, backward="reads: [y]").assert_matches(function, ROUND_NUMBERS, a=1.5)


@pytest.mark.parametrize(
    ("forward", "function"),
    [
        ("s = sqrt(Sum(x**2, col)); y = x / s", F.normalize),
        ("s = 1 / sqrt(Mean(x**2, col) + 0.1); y = x * s", lambda x: F.rms_norm(x, [7], eps=0.1)),
        (
            "c = x - Mean(x, col); s = (Mean(c**2, col) + 0.1)**-0.5; y = c * s",
            lambda x: F.layer_norm(x, [7], eps=0.1),
        ),
    ],
)
def test_norms_from_the_output_and_a_statistic(small_op, forward, function):
    small_op(forward, saved="s: [row]", backward="reads: [y, s]").assert_matches(function)


def test_a_saved_mask_stands_for_its_condition(small_op):
    forward = "mask = x > 0; y = Piecewise((x, x > 0), (0, True))"
    op = small_op(forward, saved="mask: {axes: [row, col], dtype: bool}", backward="reads: [mask]")
    op.assert_matches(F.relu)


def test_elu_does_not_divide_by_alpha(small_op):
    (gradient,) = small_op(ELU, params=NONNEGATIVE, backward="reads: [y]").derivation.backward
    assert to_text(gradient.expr) == "Piecewise((dy, y > 0), (dy * (a + y), True))"


def test_a_param_that_the_formula_divides_by_may_be_zero(small_op):
    op = small_op("y = a * tanh(x)", params=ANY, backward="reads: [y]")
    assert op.run([1, 2], a=0)["dx"].tolist() == [[0, 0]]


def test_saved_statistics_are_used_as_given(small_op):
    forward = "mean = Mean(x, col); rstd = 1 / sqrt(Mean((x - mean)**2, col) + 1e-5); y = (x - mean) * rstd"
    op = small_op(forward, saved="mean: [row], rstd: [row]")
    x, dy = torch.randn(2, 3, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    mean, rstd = x.new_tensor([[0.3], [-2], [1]]), x.new_tensor([[-0.7], [0], [1.9]])
    given = {"x": x, "dy": dy, "mean": mean, "rstd": rstd}
    dx = run_statements(op.derivation.backward, given, {"row": 3, "col": 7})["dx"]
    unit = (x - mean) * rstd
    torch.testing.assert_close(dx, rstd * (dy - dy.mean(1, True) - unit * (dy * unit).mean(1, True)))


def test_a_saved_elementwise_value_is_not_computed_again(small_op):
    op = small_op("s = sigmoid(x); y = x * s", saved="s: [row, col]")
    assert "sigmoid" not in to_text(op.derivation.backward[-1].expr)
    op.assert_matches(F.silu)


@pytest.mark.parametrize(
    ("forward", "params"),
    [
        ("y = x**2", ANY),
        ("y = sin(x)", ANY),
        ("y = Abs(x)", ANY),
        ("y = x * sigmoid(x)", ANY),
        ("y = Max(x, 0)", ANY),
        ("y = Piecewise((x, x >= 0), (0, True))", ANY),
        ("y = Piecewise((x, x > a), (0, True))", ANY),
        ("y = x / sqrt(Mean(x**2, col))", ANY),
        (ELU, ANY),
        (LEAKY, ANY),
    ],
)
def test_a_gradient_that_the_output_does_not_determine_is_refused(small_op, forward, params):
    op = small_op(forward, params=params, backward="reads: [y]")
    with pytest.raises(SpecError, match=r"small\.yaml:7:\d+: error: dx of small needs 'x'"):
        _ = op.derivation


def test_dividing_by_a_tensor_is_refused_with_the_reason(small_op):
    op = small_op("y = x * w", inputs="w: [col]", backward="reads: [y, w]")
    with pytest.raises(SpecError, match=r"(?s)dw of small needs 'x'.*would divide by w"):
        _ = op.derivation


def test_a_documented_formula_replaces_only_its_own_gradients(small_op):
    documented = 'documented: [{source: here, formula: "twice = 2 * s\\ndx = dy * w * twice * (1 - s) / 2"}]'
    op = small_op("s = sigmoid(x); y = s * w", inputs="w: [col]", backward=documented)
    backward = derive(op.variant, op.variant.documented[0]).backward
    assert [(line.name, to_text(line.expr)) for line in backward] == [
        ("s", "sigmoid(x)"),
        ("twice", "2 * s"),
        ("dx", "dy * twice * w * sigmoid(-x) / 2"),
        ("dw", "Sum(dy * s, row)"),
    ]


def test_a_documented_formula_is_rewritten_to_be_readable(small_op):
    formula = "dx = dy - exp(x) * Sum(dy, col) / Sum(exp(x), col)"
    backward = f'reads: [y], documented: [{{source: here, formula: "{formula}"}}]'
    op = small_op("y = x - log(Sum(exp(x), col))", backward=backward)
    (gradient,) = derive(op.variant, op.variant.documented[0]).backward
    assert to_text(gradient.expr) == "dy - exp(y) * Sum(dy, col)"
