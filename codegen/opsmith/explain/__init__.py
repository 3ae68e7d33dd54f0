"""Tells how an op's backward comes about: as text, as LaTeX or as one HTML page.

`story` decides what is said, as a `Document`, and each format only decides how it looks.
"""

from opsmith.explain.formats import as_html, as_latex
from opsmith.explain.story import explain
from opsmith.explain.terminal import as_text

__all__ = ["as_html", "as_latex", "as_text", "explain"]
