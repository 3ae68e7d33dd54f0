"""Shows how an op's backward is derived: as text, as LaTeX or as one HTML page.

`derivation` decides what is said, as a `Document`, and each format only decides how it looks.
"""

from functools import partial

from opsmith.explain.chart import chart_of
from opsmith.explain.derivation import explain
from opsmith.explain.document import Document
from opsmith.explain.notation import Latex, MathMl, latex_text
from opsmith.explain.text import as_text
from opsmith.explain.typeset import typeset
from opsmith.render.environment import render_template

__all__ = ["as_html", "as_latex", "as_text", "explain"]
_render = partial(render_template, chart_of=chart_of)


def as_html(document: Document) -> str:
    """It loads nothing: the maths is MathML, and the plots are inline SVG."""
    return _render("explain/page.html.j2", document=document, maths=partial(typeset, notation=MathMl()))


def as_latex(document: Document) -> str:
    maths = partial(typeset, notation=Latex())
    return _render("explain/page.tex.j2", document=document, maths=maths, text=latex_text)
