"""What the checker reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sympy import Expr

from opsmith.errors import Location

Verdict = Literal["proved", "agrees", "wrong", "undecided"]
DERIVATION = "the derivation"
FORWARD = "the forward"


@dataclass(frozen=True)
class Counterexample:
    """Tensors are nested lists in the order of their axes. One that is shorter than `sizes` says repeats its
    last element. A number that no float can hold is None in JSON; `text` has both values in full.
    """

    sizes: Mapping[str, int]
    params: Mapping[str, float]
    inputs: Mapping[str, Any]
    index: Mapping[str, int]
    expected: float | None
    found: float | None
    text: tuple[str, ...]

    def describe(self) -> list[str]:
        return list(self.text)


@dataclass(frozen=True)
class Finding:
    """The verdict on one gradient of one formula, or with `is_forward` the warnings on a kernel's arithmetic.

    `difference` is the formula minus the gradient, where that is short; `reason` says why a verdict is
    not `proved` or what a proof left out, and `holds_for` for which params a wrong formula is right.
    """

    op: str
    modes: Mapping[str, str]
    label: str
    gradient: str
    source: str
    verdict: Verdict
    counterexample: Counterexample | None = None
    warnings: tuple[str, ...] = ()
    reason: str = ""
    difference: Expr | None = None
    holds_for: tuple[str, ...] = ()
    expected_wrong: bool = False
    is_derivation: bool = False
    is_forward: bool = False
    location: Location | None = field(default=None, compare=False)

    @property
    def is_formula(self) -> bool:
        return not (self.is_derivation or self.is_forward)

    def passes(self, strict: bool = False) -> bool:
        if self.expected_wrong:
            return self.verdict == "wrong"
        # All but a formula is only ever compared numerically, so `agrees` is the best that it can get.
        return self.verdict == "proved" or (self.verdict == "agrees" and not (self.is_formula and strict))

    def details(self) -> list[str]:
        """The lines that belong under the verdict."""
        lines = self.counterexample.describe() if self.counterexample else []
        lines += [self.reason] if self.reason else []
        if self.expected_wrong and self.verdict != "wrong":
            lines.append("the spec says `expect: wrong`, but no counterexample was found")
        return lines + [f"warning: {warning}" for warning in self.warnings]
