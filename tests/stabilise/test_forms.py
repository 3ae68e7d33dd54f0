"""What is rewritten, what is left alone, and how the user is told."""

from dataclasses import replace

import pytest
import torch

from opsmith.compile import compile_specs, plan_op
from opsmith.derive import derive, stabilised
from opsmith.errors import SpecWarning
from opsmith.explain import as_text, explain
from opsmith.ir.printing import to_text
from opsmith.spec import parse_spec
from support.small_specs import spec_text
from support.statements import run_derivation


def last_line(forward):
    return stabilised(parse_spec(spec_text(forward)).variants[0]).forward[-1]


@pytest.mark.parametrize(
    ("forward", "stable"),
    [
        ("e = exp(-x); d = e + 1; y = z / d", "z * sigmoid(x)"),
        ("y = x / 2 + x * erf(x) / 2", "x * erfc(-x) / 2"),
        ("y = a * exp(x / a) - a", "a * expm1(x / a)"),
        ("y = 10**x - 1", "expm1(x * log(10))"),
        ("g = (x - z) / p; y = exp(-g) / (1 + exp((z - x) / p))", "sigmoid((z - x) / p)"),
        ("y = (1 - exp(-2 * x)) / (1 + exp(-2 * x))", "tanh(x)"),
        ("y = (E**x - E**-x) / (E**x + E**-x)", "tanh(x)"),
        ("square = x * x; root = (1 + square)**0.5; total = root + x; y = log(total)", "asinh(x)"),
        ("y = log(hypot(x, 1) - x)", "asinh(-x)"),
        ("g = 1 / (1 + exp(-x)); y = log(1 - g)", "-softplus(x)"),
        ("y = 0.5 * log((1 + x) / (1 - x))", "atanh(x)"),
        ("y = log(1 + x**2 + z**2)", "log1p(x**2 + z**2)"),
        ("m = Mean(x, col); r = Mean(x * x, col) - m * m", "Mean((x - Mean(x, col))**2, col)"),
    ],
)
def test_a_form_is_found_in_any_spelling(forward, stable):
    assert to_text(last_line(forward).expr) == stable


@pytest.mark.parametrize(
    "forward",
    [
        "e = exp(x - MaxOver(x, col)); y = e / Sum(e, col)",
        "e = exp((x - MaxOver(x, col)) / p); y = e / Sum(e, col)",
        "g = x - MaxOver(x, col); y = g - log(Sum(exp(g), col))",
        "g = x if mask else -oo; e = exp(g - MaxOver(g, col)); y = e / Sum(e, col)",
        "m = Max(MaxOver(x, col), v); e = exp(x - m); y = e / (Sum(e, col) + exp(v - m))",
        "e = exp(x - MaxOver(x, col)); g = e / Sum(e, col); c = Sum(g * z, row) / (Sum(g, row) + 1)",
        "y = Max(x, 0) - x * z + log1p(exp(-Abs(x)))",
        "y = Max(x, z) + log1p(exp(-Abs(x - z)))",
        "y = Piecewise((log(-expm1(x)), x > -0.69), (log1p(-exp(x)), True))",
        "y = Piecewise((0, x == 0), (x * log(x), True))",
        "y = x * rsqrt(Mean(x**2, col) + eps) * w",
        "g = (x - z) / p; y = exp(-g**2 / 2)",
        # The order of these sums keeps their digits.
        "y = log(1 - x + 1e-7)",
        "y = (1 - z) - sigmoid(x)",
        # Nothing would cancel the shift.
        "r = Sum(exp(x), col)",
    ],
)
def test_a_stable_form_is_left_alone(forward):
    (variant,) = parse_spec(spec_text(forward)).variants
    assert stabilised(variant).forward == variant.forward


def test_the_forward_is_stable_through_a_saved_tensor():
    text = spec_text("g = sigmoid(x); y = log(g)") + "saved: {g: [row, col]}"
    assert to_text(stabilised(parse_spec(text).variants[0]).forward[-1].expr) == "-softplus(-x)"


@pytest.mark.parametrize(
    "forward",
    [
        "r = log(Sum(w * exp(x), col))",
        "r = log(Sum(x * exp(w), col))",
        "r = log(Sum(v * exp(w), col)) + Sum(x, col)",
        "s = log(Sum(exp(x), row, col))",
        "y = exp(x) / Sum(exp(x), row)",
        "y = exp(x) / (exp(x) + Sum(exp(z), col))",
        "r = Mean(x * w, col) - Mean(x, col) * Mean(w, col)",
        "y = x + log(exp(Sum(z, row, col)))",
    ],
)
def test_rewriting_keeps_the_c_signature(forward):
    spec = parse_spec(spec_text(forward))
    as_written = replace(spec, variants=(replace(spec.variants[0], rewrite=False),))
    assert last_line(forward).rewrites
    assert plan_op(spec).forward_needs_workspace == plan_op(as_written).forward_needs_workspace


def test_explain_and_the_generated_code_show_what_was_rewritten():
    spec = parse_spec(spec_text("y = log(exp(x) + exp(z)) / w"))
    text = " ".join(as_text(explain(spec, spec.variants)).split())
    assert "y = logaddexp(x, z) / w by logaddexp" in text
    assert "by quotient first" in text
    code = compile_specs([spec])["hip/ops/sample.hip"]
    assert "// y = log(exp(x) + exp(z)) / w, rewritten (logaddexp) as y = logaddexp(x, z) / w" in code


def test_an_op_that_fits_only_as_it_is_written_is_still_generated():
    lines = [f"g{k + 1} = exp(g{k}) / Sum(exp(g{k}), col)" for k in range(33)]
    spec = parse_spec(spec_text("; ".join(["g0 = x", *lines, "y = g33"])) + "backward: {wrt: []}")
    with pytest.warns(SpecWarning, match="computed as it is written"):
        (variant,) = plan_op(spec).variants
    assert len(variant.passes["forward"].steps[0].stages) == 33


@pytest.mark.parametrize(
    "forward", ["y = x * tanh(exp(x))", "y = exp(-(x + exp(-x)))", "y = 3 / (2 + exp(x))"]
)
def test_a_slope_is_not_infinity_times_zero(forward):
    derivation = derive(parse_spec(spec_text(forward)).variants[0])
    x = torch.tensor([[-100.0, 100.0]])
    found = run_derivation(derivation, {"x": x, "dy": 1}, {"row": 1, "col": 2}, torch.float32)["dx"]
    assert found.flatten().tolist() == pytest.approx([0, 1 if "tanh" in forward else 0], abs=1e-30)


def test_the_softmax_at_a_label_that_is_not_there_is_0_and_has_no_slope():
    (variant,) = parse_spec(spec_text("g = exp(x) / Sum(exp(x), col); r = -log(At(g, col, target))")).variants
    given = {"x": torch.tensor([[0.0, 200]] * 2), "target": torch.tensor([[0], [2]]), "dr": 1}
    found = run_derivation(derive(variant), given, {"row": 2, "col": 2}, torch.float32)
    assert found["r"].flatten().tolist() == [200, torch.inf]
    assert found["dx"].tolist() == [[-1, 1], [0, 0]]


def test_a_saved_norm_still_spares_the_backward_its_sum():
    text = spec_text("n = sqrt(Sum(x**2, col)); y = x / n") + "saved: {n: [row]}\nbackward: {reads: [y, n]}"
    backward = derive(parse_spec(text).variants[0]).backward
    assert sum(to_text(line.expr).count("Sum(") for line in backward) == 1
