"""Expressions of the spec language, as the tracer builds them. Their axes are not final until it ends."""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from opsmith.torch.tracing.axes import Axis

Operand: TypeAlias = "Term | float"

CONDITIONS = ("<", "<=", ">", ">=", "==", "!=", "&", "|", "~")
REDUCTIONS = ("Sum", "Mean", "MaxOver", "MinOver", "ProdOver", "ArgMax", "ArgMin")
_NO_GRADIENT = (*CONDITIONS, "StopGradient", "ArgMax", "ArgMin", "ArgTop")


class Inexpressible(Exception):
    """The language cannot say this. The recorder adds the op and the user's line."""


def _infix(op: str, reflected: bool = False) -> Callable[["Term", Operand], "Term"]:
    return lambda a, b: binary(op, b, a) if reflected else binary(op, a, b)


@dataclass(frozen=True, eq=False)
class Term:
    """`op` is an operator or a function as a spec spells it, or one of number, input, param and index.

    `detail` is the number, the input, the param or a cast's type.
    """

    op: str
    args: tuple["Term", ...] = ()
    axes: tuple["Axis", ...] = ()
    detail: Any = None

    __add__, __radd__ = _infix("+"), _infix("+", True)
    __sub__, __rsub__ = _infix("-"), _infix("-", True)
    __mul__, __rmul__ = _infix("*"), _infix("*", True)
    __truediv__, __rtruediv__ = _infix("/"), _infix("/", True)
    __pow__, __rpow__ = _infix("**"), _infix("**", True)
    __floordiv__, __mod__, __rmod__ = _infix("//"), _infix("%"), _infix("%", True)
    __lt__, __le__, __gt__, __ge__ = _infix("<"), _infix("<="), _infix(">"), _infix(">=")
    __and__, __or__ = _infix("&"), _infix("|")
    equals, differs = _infix("=="), _infix("!=")

    def __neg__(self) -> "Term":
        return as_term(-self.detail) if self.op == "number" else call("negative", self)

    def __invert__(self) -> "Term":
        return call("~", self)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value")

    def is_number(self, value: float) -> bool:
        return self.op == "number" and self.detail == value


def as_term(value: Operand) -> Term:
    if isinstance(value, Term):
        return value
    if not isinstance(value, int | float):
        raise Inexpressible(f"a spec has no values of type {type(value).__name__}")
    return Term("number", detail=int(value) if isinstance(value, bool) else value)


def call(op: str, *args: Operand, axes: Iterable["Axis"] = (), detail: Any = None) -> Term:
    return Term(op, tuple(map(as_term, args)), tuple(axes), detail)


_FOLDED: dict[str, Callable[[Any, Any], Any]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
}


_COMPARED = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _always_holds(term: Term) -> bool:
    """As the bounds of a dimension of length 1 do."""
    is_constant = term.op in _COMPARED and all(side.op == "number" for side in term.args)
    return is_constant and _COMPARED[term.op](*(side.detail for side in term.args))


def binary(op: str, left: Operand, right: Operand) -> Term:
    """Leaves out the neutral operands that default arguments bring, such as `alpha=1`."""
    a, b = as_term(left), as_term(right)
    if op in _FOLDED and a.op == b.op == "number":
        return as_term(_FOLDED[op](a.detail, b.detail))
    if op == "&" and (_always_holds(a) or _always_holds(b)):
        return b if _always_holds(a) else a
    if (op in ("+", "-") and b.is_number(0)) or (op in ("*", "/", "**") and b.is_number(1)):
        return a
    if (op == "+" and a.is_number(0)) or (op == "*" and a.is_number(1)):
        return b
    if op == "+" and b.op == "number" and b.detail < 0:
        return call("-", a, -b)
    if op == "*" and a.op == "/" and a.args[0].is_number(1):  # PyTorch spells c / x as reciprocal(x) * c.
        return b / a.args[1] if b.op == "number" else call(op, a, b)
    if op == "/" and b.is_number(0):  # The parser refuses a division by the constant 0.
        return a * float("inf")
    return call(op, a, b)


def truth(value: Operand) -> Term:
    term = as_term(value)
    is_flag = term.op == "input" and term.detail.is_bool
    return term if term.op in CONDITIONS or is_flag else term.differs(0)


def where(condition: Term, chosen: Operand, otherwise: Operand) -> Term:
    if _always_holds(condition):
        return as_term(chosen)
    return call("Piecewise", truth(condition), chosen, otherwise)


def walk(roots: Iterable[Term]) -> Iterator[Term]:
    """Each term once, after its operands."""
    seen: set[Term] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        term, is_ready = pending.pop()
        if is_ready:
            yield term
        elif term not in seen:
            seen.add(term)
            pending += [(term, True), *((arg, False) for arg in reversed(term.args))]


def differentiable(roots: Iterable[Term]) -> set[Term]:
    """The terms that a gradient passes through on its way to an input."""
    found: set[Term] = set()
    for term in walk(roots):
        is_source = term.op == "input" and term.detail.dtype.is_floating_point
        is_cut = term.op in _NO_GRADIENT or (term.op == "Cast" and not term.detail.is_floating_point)
        if is_source or (not is_cut and not found.isdisjoint(term.args)):
            found.add(term)
    return found


def without_gradient(term: Term) -> Term:
    return call("StopGradient", term) if term in differentiable([term]) else term
