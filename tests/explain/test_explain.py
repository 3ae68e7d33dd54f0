"""`opsmith explain` in its three formats."""

import html
import math
import re
from fractions import Fraction
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from opsmith.derive import derive
from opsmith.explain import as_html, as_latex, as_text, explain
from opsmith.explain.notation import Latex
from opsmith.explain.plot import plots_of
from opsmith.explain.typeset import typeset
from opsmith.paths import SPECS, catalogue_paths
from opsmith.spec import load_spec, parse_spec
from support.processes import OPSMITH, run
from support.random_specs import RandomSpec
from support.toolchains import require_program

HOSTILE = r"</title><script>alert(1)</script> \input{x} $ & % # ^ ~ _ } é λ 漢"
AWKWARD = f"""
op: awk_ward
summary: '{HOSTILE}'
axes: {{element: "x.shape[:]"}}
inputs: {{x: [element]}}
params: {{lambda: {{type: float, default: 0.5, assume: positive}}, sin: {{type: float}}}}
outputs: {{y: [element]}}
forward: |
  my_u = sin * x + 1e-7
  y = Piecewise((my_u - lambda, my_u > lambda), (Abs(x) / (1 + exp(-x)), True))
backward:
  documented:
    - source: '{HOSTILE}'
      formula: dx = dy * sin
      expect: wrong
"""


def pointwise(forward):
    declarations = 'axes: {i: "x.shape[:]"}\ninputs: {x: [i]}\noutputs: {y: [i]}\n'
    params = "params: {a: {type: float, default: 2, assume: positive}, b: {type: float}}\n"
    return parse_spec(f"op: f\nsummary: s\n{declarations}{params}forward: y = {forward}\n")


def explained(spec):
    return explain(spec, spec.variants)


@pytest.fixture(scope="module")
def awkward():
    return explained(parse_spec(AWKWARD))


def test_text_tells_the_whole_derivation():
    text = run(*OPSMITH, "explain", "log_softmax").stdout
    for line in (
        "shifted = x - MaxOver(x, channel)",
        "dx += dshifted",
        "so its gradient is 0",
        "dx = dy - sum_dy * exp(y)",
        "MPSCNNLogSoftMaxGradient",
        "dx: proved",
        "moves 6 bytes an element",
    ):
        assert line in text


def test_a_wrong_formula_shows_its_counterexample():
    spec = load_spec(SPECS / "activation.yaml")
    text = as_text(explain(spec, [v for v in spec.variants if v.choices == (("mode", "power"),)]))
    assert re.search(r"lacks the factor dy:\n.*\n  dx: wrong as the spec expects\n    \S", text)


@pytest.mark.parametrize(
    ("forward", "kinks"),
    [
        ("Piecewise((x, x > 0), (a * expm1(x), True))", [("x = 0", "0", "a * dy * exp(x)", "a * dy", "dy")]),
        ("Piecewise((x, x >= 0), (a * x, True))", [("x = 0", "0", "a * dy", "dy", "dy")]),
        ("Abs(x - 1)", [("x - 1 = 0", "0", "-dy", None, "dy")]),
        ("Max(x, b)", [("x = b", "b", None, "dy / 2", "dy")]),
        (
            "Piecewise((x, (x > 0) & (x <= a)), (0, True))",
            [("x = 0", "0", None, None, "dy"), ("x = a", "a", "dy", "dy", None)],
        ),
    ],
)
def test_the_value_at_each_kink(forward, kinks):
    text = " ".join(as_text(explained(pointwise(forward))).split())
    for where, value, *sides in kinks:
        below, at, above = (f"dx += {side}" if side else "nothing" for side in sides)
        assert (
            f"{where} value: y = {value} just below: {below} at the kink: {at} just above: {above} " in text
        )


def test_the_plot_follows_the_function_and_breaks_at_kinks():
    (variant,) = pointwise("Piecewise((b * x, x > 3 * a), (sin(x), True))").variants
    (plot,) = plots_of(derive(variant), {"b": Fraction(3)})
    assert plot.held == {"a": 2, "b": 3}
    assert plot.derivative.at_kinks == ((6, pytest.approx(math.cos(6))),)
    for curve, functions in (
        (plot.function, (math.sin, lambda x: 3 * x)),
        (plot.derivative, (math.cos, lambda _: 3)),
    ):
        for piece, function in zip(curve.pieces, functions, strict=True):
            assert [y for _, y in piece] == pytest.approx([function(x) for x, _ in piece])


@pytest.mark.parametrize(
    "forward", ["log(x)", "1 / x", "exp(exp(exp(exp(x))))", "0 * x + 1", "sqrt(-1 - x**2)"]
)
def test_a_plot_has_only_finite_points(forward):
    document = explain(spec := pointwise(forward), spec.variants)
    assert not re.search(r'points="[^"]*(nan|inf)', as_html(document))


def test_ops_that_reduce_have_no_plot():
    assert plots_of(derive(load_spec(SPECS / "t5_layer_norm.yaml").variants[0]), {}) == []


@pytest.mark.parametrize(
    ("forward", "latex"),
    [
        ("a * (x - b)", r"a \cdot {\left(x - b\right)}"),
        ("a - (x - b)", r"a - {\left(x - b\right)}"),
        ("-(x + b) * a", r"- a \cdot {\left(b + x\right)}"),
        ("(x / a + 1)**b", r"{{\left(\frac{x}{a} + 1\right)}}^{b}"),
        ("sqrt(x) + 2.5e-7", r"\sqrt{x} + 2.5 \cdot {10}^{- 7}"),
        ("Abs(x) * pi", r"\pi \cdot {\left|x\right|}"),
    ],
)
def test_typesetting_keeps_the_meaning(forward, latex):
    assert typeset(pointwise(forward).variants[0].forward[0].expr, Latex()) == latex


def test_the_page_stands_alone_and_spec_text_stays_text(awkward):
    page, tags, attributes = as_html(awkward), set(), set()

    class Reader(HTMLParser):
        def handle_starttag(self, tag, pairs):
            tags.add(tag)
            attributes.update(name for name, _ in pairs)

    Reader().feed(page)
    assert {"math", "mfrac", "mtable", "svg", "polyline"} <= tags
    assert not tags & {"script", "link", "img"}
    assert not attributes & {"src", "href"}
    assert "url(" not in page
    assert html.unescape(page).count(HOSTILE) == 2
    for maths in re.findall("<math.*?</math>", page):
        assert ElementTree.fromstring(maths).find("mrow") is not None


def test_spec_text_stays_text_in_latex(awkward):
    assert r"\input" not in as_latex(awkward)


@pytest.mark.slow
def test_latex_compiles(awkward, tmp_path):
    pdflatex = require_program("pdflatex")
    specs = [*map(load_spec, catalogue_paths()), *(parse_spec(RandomSpec(seed, 2).text) for seed in range(4))]
    for document in (awkward, *map(explained, specs)):
        (tmp_path / "page.tex").write_text(as_latex(document), encoding="utf-8")
        run(pdflatex, "-halt-on-error", "-interaction=batchmode", "page.tex", cwd=tmp_path)


def test_the_suffix_picks_the_format(tmp_path):
    run(*OPSMITH, "explain", "gelu", "--mode", "approximate=tanh", "--out", tmp_path / "new" / "gelu.html")
    page = (tmp_path / "new" / "gelu.html").read_text(encoding="utf-8")
    assert page.startswith("<!DOCTYPE html>")
    assert "approximate = tanh" in page
    assert "approximate = none" not in page


@pytest.mark.parametrize(
    ("option", "message"), [("alpah=1", "did you mean `alpha`"), ("alpha=nan", "takes a finite number")]
)
def test_a_bad_plot_value_is_refused(option, message):
    assert message in run(*OPSMITH, "explain", "elu", "--plot-at", option, status=2).stderr
