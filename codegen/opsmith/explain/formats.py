"""A document as one HTML page, and as LaTeX."""

from functools import partial

from opsmith.explain.chart import chart_of
from opsmith.explain.document import Document
from opsmith.explain.notation import Latex, MathMl, latex_text
from opsmith.explain.typeset import typeset
from opsmith.render.environment import render_template


def as_html(document: Document) -> str:
    """It loads nothing: the maths is MathML, and the plots are inline SVG."""
    maths = partial(typeset, notation=MathMl())
    return render_template("explain/page.html.j2", document=document, maths=maths, chart_of=chart_of)


def as_latex(document: Document) -> str:
    maths = partial(typeset, notation=Latex())
    return render_template(
        "explain/page.tex.j2", document=document, maths=maths, chart_of=chart_of, text=latex_text
    )
