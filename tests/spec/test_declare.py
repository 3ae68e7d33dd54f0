"""An op declared in Python is the op that the same spec file gives."""

import pytest
import sympy
from sympy import Eq, Function, Piecewise, Rational, sqrt, symbols
from sympy.codegen.cfunctions import exp2, hypot, log2
from sympy.codegen.numpy_nodes import logaddexp

import opsmith
from opsmith.spec import parse_spec
from opsmith.spec.interop import from_sympy
from support.spec_text import expression

x, w, y, dx, dy, rstd, row, col = symbols("x w y dx dy rstd row col", real=True)
Mean = Function("Mean")
POINTWISE = {"axes": {"i": "x.shape[:]"}, "inputs": {"x": ["i"]}, "outputs": {"y": ["i"]}}


def test_declare_gives_the_spec_of_the_same_text():
    epsilon = sympy.Symbol("lambda")
    declared = opsmith.declare(
        "rms",
        axes={row: "x.shape[:-1]", col: "x.shape[-1:]"},
        inputs={x: [row, col]},
        params={epsilon: {"type": "float", "default": Rational(1, 100_000)}},
        outputs={y: (row, col)},
        saved={rstd: [row]},
        forward={rstd: 1 / sqrt(Mean(x**2, col) + epsilon), y: x * rstd},
        backward={"reads": [x, rstd], "documented": [{"source": "a guess", "formula": [Eq(dx, dy * rstd)]}]},
    )
    assert declared == parse_spec("""
        op: rms
        axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
        inputs: {x: [row, col]}
        params: {lambda: {type: float, default: 1e-5}}
        outputs: {y: [row, col]}
        saved: {rstd: [row]}
        forward: rstd = 1 / sqrt(Mean(x**2, col) + lambda); y = x * rstd
        backward: {reads: [x, rstd], documented: [{source: a guess, formula: dx = dy * rstd}]}
    """)


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (0.1 * x + sympy.E * w, "0.1 * x + E * w"),
        (x * 0.7978845608028654, "0.7978845608028654 * x"),
        (x // w * (x % w) * sympy.ceiling(x), "floor(x / w) * (x % w) * ceil(x)"),
        (sympy.digamma(x) * sympy.trigamma(w) * sympy.loggamma(x), "digamma(x) * trigamma(w) * loggamma(x)"),
        (exp2(x) * log2(w) * hypot(x, w), "exp2(x) * log2(w) * hypot(x, w)"),
        (logaddexp(w, x) * sympy.erfinv(x) * sympy.erfc(w), "logaddexp(w, x) * erfinv(x) * erfc(w)"),
        (sympy.tan(sympy.pi / 2 - x) * sympy.acos(x) * sympy.atanh(w), "acos(x) * atanh(w) / tan(x)"),
        (Rational(1, 3) * sympy.Max(x, 0), "Max(0, x) / 3"),
        (
            Piecewise((x, (x > 0) & Eq(w, 1)), (-sympy.oo, True)),
            "Piecewise((x, (w == 1) & (x > 0)), (-oo, True))",
        ),
    ],
)
def test_from_sympy(expr, text):
    assert expression(from_sympy(expr)) == expression(text)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"forward": {y: sympy.zeta(x)}}, "unknown function `zeta`"),
        ({"forward": {y: x * w}}, "undefined name `w`"),
        ({"forward": {y: print}}, "expected a SymPy expression"),
        ({"forward": "y = x", "saved": {"s": object()}}, "not `object`"),
        ({"froward": "y = x"}, "did you mean `forward`?"),
    ],
)
def test_mistakes(keys, words):
    with pytest.raises(opsmith.SpecError) as caught:
        opsmith.declare("bad", **POINTWISE, **keys)
    assert words in str(caught.value)
