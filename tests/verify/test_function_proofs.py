"""What the prover knows of each function: its textbook slopes, and the identities between functions."""

import pytest

import opsmith
from opsmith.spec import parse_spec
from opsmith.verify import verify_variant
from support.small_specs import gap_in, spec_text, variant_of

# A forward, a slope in x that is right, and one that is nearly so.
SLOPES = [
    ("tan(x)", "1/cos(x)**2", "1/cos(x)"),
    ("tan(2*x)", "2 + 2*y**2", "2 - 2*y**2"),
    ("asin(x)", "1/sqrt(1 - x**2)", "1/sqrt(1 + x**2)"),
    ("asin(x)", "1/cos(y)", "1/sin(y)"),
    ("acos(x/p)", "-1/sqrt(p**2 - x**2)", "1/sqrt(p**2 - x**2)"),
    ("cos(acos(x) + a)", "cos(a) + x*sin(a)/sqrt(1 - x**2)", "cos(a) - x*sin(a)/sqrt(1 - x**2)"),
    ("atan(x)", "cos(y)**2", "cos(x)**2"),
    ("atan2(x, z)", "z/(x**2 + z**2)", "x/(x**2 + z**2)"),
    ("asinh(x)", "1/sqrt(x**2 + 1)", "sign(x)/sqrt(x**2 + 1)"),
    ("asinh(x)", "1/cosh(y)", "1/cosh(x)"),
    ("acosh(x)", "1/sqrt(x**2 - 1)", "1/sqrt(x**2 + 1)"),
    ("acosh(x)", "1/sinh(y)", "1/cosh(y)"),
    ("atanh(x)", "1/(1 - x**2)", "1/(x**2 - 1)"),
    ("hypot(x, z)", "x/y", "Abs(x)/y"),
    ("hypot(hypot(x, z), w)", "x/sqrt(x**2 + z**2 + w**2)", "x/hypot(x, z)"),
    ("asin(x/sqrt(z))", "1/sqrt(z - x**2)", "1/sqrt(1 - x**2/z)"),
    ("exp2(x)", "2**x*log(2)", "x*2**(x - 1)"),
    ("log2(x)", "1/(x*log(2))", "log(2)/x"),
    ("logaddexp(x, z)", "exp(x - y)", "exp(z - y)"),
    ("logaddexp(x, z)", "1/(1 + exp(z - x))", "x > z"),
    ("erfc(x)", "-2/sqrt(pi)*exp(-x**2)", "2/sqrt(pi)*exp(-x**2)"),
    ("erfcx(x)", "2*x*y - 2/sqrt(pi)", "2*x*y + 2/sqrt(pi)"),
    ("erfinv(x)", "sqrt(pi)/2*exp(y**2)", "sqrt(pi)/2*exp(x**2)"),
    ("loggamma(x)", "digamma(x)", "digamma(x + 1)"),
    ("loggamma(x + 1)", "digamma(x) + 1/x", "digamma(x) - 1/x"),
    ("loggamma(x) + loggamma(z) - loggamma(x + z)", "digamma(x) - digamma(z + x)", "digamma(x) - digamma(z)"),
    ("digamma(x)", "trigamma(x + 1) + 1/x**2", "polygamma(2, x)"),
    ("floor(x) + ceil(x) + round(x) + trunc(x) + x // z", "0", "1"),
    ("x % z", "1", "sign(z)"),
    ("z % x", "-floor(z/x)", "-trunc(z/x)"),
    ("z % x", "(y - z)/x", "-ceil(z/x)"),
    ("x*round(z)", "-round(-z)", "trunc(z + 0.5)"),
    ("x*ceil(z)", "floor(z) + (z > floor(z))", "round(z)"),
    ("(x - floor(x))**2", "2*(x % 1)", "2*(x - trunc(x))"),
    ("x*(col % 2)", "col - 2*(col // 2)", "col % 3"),
    ("x*(k // 2)", "ceil((k - 1)/2)", "trunc(k/2)"),
]
# The second has a value wherever the first has, and the same.
IDENTITIES = [
    ("log(exp(z) + exp(w))", "logaddexp(z, w)"),
    ("logaddexp(z, w)", "Max(z, w) + log1p(exp(-Abs(z - w)))"),
    ("logaddexp(z, -oo)", "z"),
    ("log(1 + erf(z))", "log(erfc(-z))"),
    ("log(erfc(z))", "log(erfcx(z)) - z**2"),
    ("sqrt(z**2 + w**2)", "hypot(w, -z)"),
    ("log(z + sqrt(z**2 + 1))", "asinh(z)"),
    ("log(sqrt(z**2 + 1) - z)", "-asinh(z)"),
    ("asinh(z)", "sign(z)*asinh(Abs(z))"),
    ("log(z + sqrt(z**2 + p**2))", "asinh(z/p) + log(p)"),
    ("asinh(sinh(z))", "z"),
    ("log(z + sqrt(z**2 - 1))", "acosh(z)"),
    ("log((1 + z)/(1 - z))", "2*atanh(z)"),
    ("tanh(atanh(z))", "z"),
    ("log(cosh(z))", "Abs(z) + softplus(-2*Abs(z)) - log(2)"),
    ("1 - cos(z)", "2*sin(z/2)**2"),
    ("cosh(z) - 1", "2*sinh(z/2)**2"),
    ("log(p*exp(z)*erfc(w))", "log(p) + z + log(erfc(w))"),
    ("log(exp(z) - 1)", "z + log(-expm1(-z))"),
    ("log(Sum(exp(z), col))", "MaxOver(z, col) + log(Sum(exp(z - MaxOver(z, col)), col))"),
    ("log(2**z + 2**w, 2)", "log2(exp2(z) + exp2(w))"),
    ("asin(z) + acos(z)", "pi/2"),
    ("atan(z) + atan(1/z)", "sign(z)*pi/2"),
    ("sin(atan2(z, w))*hypot(z, w)", "z"),
    ("erf(erfinv(z))", "z"),
    ("erfinv(-erf(z))", "-z"),
    ("loggamma(p + 1)", "loggamma(p) + log(p)"),
    ("floor(z + k + 2)", "floor(z) + k + 2"),
    ("floor(sigmoid(z))", "0"),
    ("z % p", "Abs(z - p*(z // p))"),
]
# Each pair is equal over a wide range, or but for some points.
NEAR_IDENTITIES = [
    ("atan(tan(z))", "z"),
    ("asin(sin(z))", "z"),
    ("acosh(cosh(z))", "z"),
    ("atan(z) + atan(1/z)", "pi/2"),
    ("atan2(z, w)", "atan(z/w)"),
    ("hypot(z, 0)", "z"),
    ("log(-z - sqrt(z**2 - 1))", "acosh(z)"),
    ("z", "sin(asin(z))"),
    ("z", "erf(erfinv(z))"),
    ("loggamma(z + 1)", "loggamma(z) + log(z)"),
    ("1", "1 + 0*loggamma(k)"),
    ("1", "1 + 0*digamma(floor(z))"),
    ("1", "floor(z)/floor(z)"),
    ("1", "(atan(tan(z)) - z)/(atan(tan(z)) - z)"),
    ("floor(-z)", "-floor(z) - 1"),
    ("floor(z + w)", "floor(z) + floor(w)"),
    ("round(z)", "floor(z + 0.5)"),
    ("round(z + 1)", "round(z) + 1"),
    ("k // 2 * 2", "k"),
    ("z % w", "Abs(z % w)"),
]


@pytest.mark.parametrize(("forward", "right", "wrong"), SLOPES)
def test_a_textbook_slope(forward, right, wrong):
    spec = parse_spec(spec_text(f"y = {forward}"))
    verdicts = [opsmith.verify_formula(spec, f"dx = dy*({slope})")[0].verdict for slope in (right, wrong)]
    assert verdicts == ["proved", "wrong"]


def gap_between(first, second):
    return gap_in(variant_of(f"y = x*({first}) + 0*z*w", f"dx = dy*({second})"))


@pytest.mark.parametrize(("first", "second"), IDENTITIES)
def test_an_identity_is_proved(first, second):
    assert gap_between(first, second) is None


@pytest.mark.parametrize(("first", "second"), NEAR_IDENTITIES)
def test_what_is_nearly_one_is_not(first, second):
    assert gap_between(first, second) is not None


def test_a_slope_that_is_lost_at_the_edge_of_a_domain_is_a_warning():
    """Where x > 1 the argument is 1, and the chain rule multiplies infinity by 0."""
    (finding,) = verify_variant(parse_spec(spec_text("y = acos(1 % x)")).variants[0])
    assert finding.verdict == "agrees"
    assert any("gives NaN" in warning for warning in finding.warnings)
