"""Wrong gradients that other libraries shipped. Each is refuted, and its right form is proved."""

import math

import pytest
import torch

import opsmith
from opsmith.verify import verify_variant
from support.formulas import ADD_RMS, LOG_SOFTMAX, SOFTPLUS, elu
from support.small_specs import variant_of
from support.statements import run_statements

POWER = "y = (p + q*x)**a"
RMS_OF = "t*({0} - y*Mean({0}*y, col))".format
SOFTPLUS_ON = "dx = Piecewise((dy, p*{} > q), (dy*(1 - exp(-p*y)), True))".format
ELU_ON = "dx = Piecewise((dy, {} > 0), (dy*(y + a), True))".format
LOG_SOFTMAX_RIGHT = "dx = dy - exp(y)*Sum(dy, col)"
LOG_SOFTMAX_INPUT = {"x": [[0, math.log(3)]], "dy": [[1, 0]]}

# The forward, the wrong and the right formula, an input that tells them apart, and the gradient there.
FAULTS = [
    (LOG_SOFTMAX, "dx = dy - Sum(dy*y, col)", LOG_SOFTMAX_RIGHT, LOG_SOFTMAX_INPUT, [0.75, -0.75]),
    (LOG_SOFTMAX, "dx = exp(y) + dy", LOG_SOFTMAX_RIGHT, LOG_SOFTMAX_INPUT, [0.75, -0.75]),
    (
        ADD_RMS,
        f"dx = {RMS_OF('(dy + dh)')}",
        f"dx = dh + {RMS_OF('dy')}",
        {"x": [[3, 4]], "z": [[0, 0]], "eps": 0, "dy": [[1, 0]], "dh": [[0, 1]]},
        [0.181019, 0.864235],
    ),
    (elu("a"), ELU_ON("y"), ELU_ON("x"), {"a": -2, "x": [[-1]], "dy": [[1]]}, [-0.735759]),
    (
        SOFTPLUS,
        SOFTPLUS_ON("y"),
        SOFTPLUS_ON("x"),
        {"p": 3, "q": 1, "x": [[0.2736]], "dy": [[1]]},
        [0.694406],
    ),
    (
        POWER,
        "dx = q*a*y/(p + q*x)",
        "dx = dy*q*a*(p + q*x)**(a - 1)",
        {"p": 1, "q": 2, "a": 3, "x": [[1]], "dy": [[2]]},
        [108],
    ),
]


@pytest.mark.parametrize(("forward", "wrong", "right", "given", "gradient"), FAULTS)
def test_shipped_fault(forward, wrong, right, given, gradient):
    def dx(variant, values, sizes):
        return run_statements([*variant.forward, *variant.documented[0].statements], values, sizes)["dx"]

    wrong, right = variant_of(forward, wrong), variant_of(forward, right)
    assert verify_variant(right)[0].verdict == "proved"
    assert dx(right, given, {"row": 1, "col": len(gradient)})[0].tolist() == pytest.approx(gradient, abs=1e-6)

    finding = verify_variant(wrong)[0]
    assert finding.verdict == "wrong"
    example = finding.counterexample
    assert math.prod(example.sizes.values()) <= 2
    values = {name: torch.tensor(value) for name, value in (example.params | example.inputs).items()}
    assert all(torch.equal(value * 10, (value * 10).round()) for value in values.values())
    element = tuple(example.index.values())
    assert dx(right, values, example.sizes)[element] == pytest.approx(example.expected, abs=1e-6)
    assert dx(wrong, values, example.sizes)[element] == pytest.approx(example.found, abs=1e-6)


def test_elu_from_its_output_holds_only_for_a_nonnegative_alpha():
    finding = verify_variant(variant_of(elu("a"), ELU_ON("y")))[0]
    assert finding.holds_for == ("a >= 0",)
    assert finding.counterexample.params["a"] < 0


def test_rope_backward_is_not_the_forward_with_minus_sine():
    (finding,) = opsmith.verify_formula("rope", "dx = dy*cos - (2*side - 1)*Partner(dy, side)*sin")
    assert finding.verdict == "wrong"
    first, second = torch.tensor(finding.counterexample.inputs["sin"]).flatten().tolist()
    assert first != second


def test_silu_gradient_written_with_a_quotient_is_proved_with_a_warning():
    (finding,) = opsmith.verify_formula("silu", "dx = dy*(y + y/x*(1 - y))")
    assert finding.verdict == "proved"
    assert "gives NaN: at x = 0, dy = 1, dx should be 0.5" in finding.warnings[0]
