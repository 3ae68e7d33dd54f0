"""What the walks of the tables in ir/ ask of each function and form."""

import re
from xml.etree import ElementTree

import opsmith
from opsmith.derive import derive
from opsmith.explain import as_html, as_latex, as_text, explain
from opsmith.explain.notation import MathMl
from opsmith.explain.typeset import typeset
from opsmith.ir.printing import to_text
from opsmith.spec.interop import to_sympy
from opsmith.verify import verify_variant


def assert_printed(expr, text):
    assert to_text(expr) == text
    assert to_sympy(expr).free_symbols == expr.free_symbols
    names = {element.text for element in ElementTree.fromstring(typeset(expr, MathMl())).iter("mi")}
    assert names == {symbol.name for symbol in expr.free_symbols}


def assert_verified(spec):
    """The derived backward matches differences, is proved when written out, and is wrong when doubled."""
    (variant,) = spec.variants
    assert {finding.verdict for finding in verify_variant(variant)} == {"agrees"}
    for factor, verdict in ((1, "proved"), (2, "wrong")):
        lines = [f"{line.name} = {to_text(line.expr)}" for line in derive(variant).backward]
        formula = re.sub(r"\bdy\b", f"({factor} * dy)", "\n".join(lines))
        assert {finding.verdict for finding in opsmith.verify_formula(spec, formula)} == {verdict}


def assert_explained(spec):
    document = explain(spec, spec.variants)
    for write in (as_text, as_html, as_latex):
        assert "Adjoint steps" in write(document)
