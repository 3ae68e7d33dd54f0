"""Verdicts that turn on one point, one size or one index, or on a value that folding would have hidden."""

import math
import time

import pytest

from opsmith.errors import SpecError, SpecWarning
from opsmith.spec import parse_spec
from opsmith.verify import show_warnings, verify_variant
from support.processes import OPSMITH, run
from support.small_specs import documented_text, gap_in, spec_text, variant_of

XLOGY = "y = Piecewise((0, x == 0), (x*log(z), True))"
SILU = "y = x*sigmoid(x)", "dx = dy*(y + y/x*(1 - y))"


def finding_on(forward, formula):
    finding, *derivation = verify_variant(variant_of(forward, formula))
    assert all(own.passes() for own in derivation)
    return finding


def test_formula_that_copies_a_guard_is_wrong():
    example = finding_on(XLOGY, "dx = Piecewise((0, x == 0), (dy*log(z), True))").counterexample
    assert example.inputs == {"x": [[0]], "z": [[2]], "dy": [[1]]}
    assert (example.expected, example.found) == (pytest.approx(math.log(2)), 0)


@pytest.mark.parametrize(
    "formula",
    [
        "dx = 3*dy*exp(2*log(x))",
        "dx = 3*dy*x*sqrt(x)**2",
        "dx = 3*dy*x**2 + 0*log(x)",
        "dx = 3*dy*x**2 + log(x) - log(x)",
        "dx = 3*dy*x**2*1**sqrt(x)",
        "dx = 3*dy*x**1.5*x**0.5",
        "u = sqrt(x); dx = 3*dy*x**2*u/u",
        "dx = 3*dy*Mean(0*log(x), col) + 3*dy*x**2",
    ],
)
def test_formula_is_judged_as_written(formula):
    finding = finding_on("y = x**3", formula)
    assert (finding.verdict, finding.counterexample.found) == ("wrong", None)
    assert finding.counterexample.inputs["x"][0][0] < 0


@pytest.mark.parametrize(
    ("forward", "formula", "place"),
    [
        ("y = x", "m = exp(x*(Size(col) - 77)) - 1; i = 1/m; dx = dy*m*i", "Size(col) = 77"),
        ("y = x", "m = tanh(x*(k + 12)); dx = dy*m/m", "k = -12"),
        ("y = x", "m = x*(col - 41); dx = dy*m/m", "dx[41]"),
        ("y = x", "m = x**(Size(col) - 9) - 1; dx = dy*m/m", "Size(col) = 9"),
        ("y = x", "m = x - (k - 76)*Sum(x, col); dx = dy*m/m", "k = 77"),
        (
            "y = Piecewise((0, x == 0), (x**k, True))",
            "dx = Piecewise((0, x == 0), (dy*k*y/x, True))",
            "k = 1",
        ),
        ("y = x*(row*Size(col) + col < 2**31)", "dx = dy", "dx[1073741824, 0]"),
        ("r = Sum(x*col*(col < 70000), col)", "dx = dr*col", "dx[70000]"),
        ("y = x*(col < 100000)", "dx = dy", "dx[100000]"),
        ("y = x", "dx = dy*(col != 3000000000)", "dx[3000000000]"),
        ("r = Sum(x*(col < 70000), col)", "dx = dr", "dx[70000]"),
        ("y = x*byte", "dx = dy*Min(byte, 126)", "byte = 127"),
        ("y = x*byte", "dx = dy*Max(byte, -127)", "byte = -128"),
    ],
)
def test_formula_that_fails_at_one_integer_is_wrong(forward, formula, place):
    finding = finding_on(forward, formula)
    assert finding.verdict == "wrong"
    assert place in " ".join(finding.counterexample.text)


@pytest.mark.parametrize(
    ("forward", "formula"),
    [
        (XLOGY, "dx = Piecewise((0, (x == 0) & (z <= 0)), (dy*log(z), True))"),
        ("r = sqrt(Sum(x**2, col))", "dx = Piecewise((0, r == 0), (dr*x/r, True))"),
        ("y = Piecewise((a, x < a), (b, x > b), (x, True))", "dx = dy*((x >= a) & (x <= b))"),
        ("u = Max(x, a); y = Min(u, b)", "dx = dy*((x > a) + (x == a)/2)*((u < b) + (u == b)/2)"),
        ("y = x*byte", "dx = dy*Min(byte, 127)"),
        ("y = x*k", "dx = dy*k*(k < 2**31)"),
        ("y = x*(col < 1e30)", "dx = dy*(Size(col) < 2**63)"),
        ("y = exp(3*log(x))", "dx = 3*dy*exp(2*log(x))"),
    ],
)
def test_no_counterexample_lies_at_a_kink_or_outside_the_domain(forward, formula):
    assert finding_on(forward, formula).verdict == "proved"


@pytest.mark.parametrize(
    ("divisor", "is_proved"),
    [
        ("MaxOver(x, col)", True),
        ("MaxOver(Abs(x), col) + eps", True),
        ("Sum(x == MaxOver(x, col), col)", True),
        ("MaxOver(x, col) - x", False),
        ("MaxOver(x*(k - 31), col)", False),
        ("MaxOver(Max(x, 0), col)", False),
        ("Sum(x == MaxOver(x, col), col) - 1", False),
        ("x**(Size(col) - 9) - 1", False),
    ],
)
def test_prover_alone_tells_whether_a_divisor_is_almost_never_zero(divisor, is_proved):
    assert (gap_in(variant_of("y = x", f"m = {divisor}; dx = dy*m/m")) is None) == is_proved


def test_prover_alone_compares_values_where_a_negative_base_has_an_integer_exponent():
    variant = variant_of(
        "r = Sum(x**a, col)", "dx = Piecewise((0, (a == 0) | (x < -1)), (dr*a*x**(a - 1), True))"
    )
    assert gap_in(variant)


@pytest.mark.parametrize(("term", "verdict"), [("0*x", "proved"), ("x - x", "proved"), ("0*log(x)", "wrong")])
def test_term_that_cancels_may_have_more_axes_than_the_gradient(term, verdict):
    assert finding_on("y = x*w", f"t = {term}; dw = Sum(dy*x, row) + t").verdict == verdict


def test_verdict_does_not_depend_on_the_clock(monkeypatch):
    idle, hours = finding_on(*SILU), iter(range(0, 10**12, 3600))
    for clock in ("time", "monotonic", "perf_counter", "process_time"):
        monkeypatch.setattr(time, clock, lambda: next(hours))
    assert finding_on(*SILU) == idle


def test_generating_shows_the_warning_on_a_formula_in_use(tmp_path):
    (tmp_path / "sample.yaml").write_text(documented_text(*SILU, "use: true"))
    done = run(*OPSMITH, "generate", "sample.yaml", "--out", "out", cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert line.startswith("sample.yaml:")
    assert line.endswith(finding_on(*SILU).warnings[0])


def test_formulas_that_fold_alike_are_each_checked_before_use():
    def use(formula):
        show_warnings([parse_spec(documented_text("y = x**2", formula, "use: true"))])

    with pytest.warns(SpecWarning, match="gives NaN"):
        use("dx = 2*dy*x*x/x")
    with pytest.raises(SpecError, match="`wrong`"):
        use("dx = 2*dy*sqrt(x)**2")


def test_a_huge_term_does_not_hide_the_slope_of_a_small_one():
    (variant,) = parse_spec(spec_text("y = x + v**Size(col)")).variants
    assert [finding.verdict for finding in verify_variant(variant)] == ["agrees", "agrees"]
