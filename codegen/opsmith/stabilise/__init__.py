"""Puts a program into forms that neither overflow nor cancel, such as `1/(1 + exp(-x))` into a sigmoid.

`rules` is the table of forms, `matching` finds them in what `context` knows of the lines, and `shift` takes
the largest term out of a sum of exponentials. `rewriter` applies both.
"""

from collections.abc import Collection

from opsmith.spec.model import Statement, Variant
from opsmith.stabilise.rewriter import Rewriter
from opsmith.stabilise.rules import Purpose

__all__ = ["Purpose", "in_stable_forms"]


def in_stable_forms(
    variant: Variant, lines: tuple[Statement, ...], purpose: Purpose, opaque: Collection[str] = ()
) -> tuple[Statement, ...]:
    """Every line keeps its name and its value. A form may span several, but not through an `opaque` name."""
    return Rewriter(variant, purpose, opaque).rewritten(lines) if variant.rewrite else lines
