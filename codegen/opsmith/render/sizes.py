"""A computed axis's size as the formula that bindings carry, and that formula in C++."""

from collections.abc import Callable, Iterator
from functools import reduce

from sympy import Add, Expr, Mul, Pow, Symbol

from opsmith.ir.expr import Both, Either, Equal, Group, Less, LessEqual, Negation, Select, Size
from opsmith.ir.functions import FloorDivide, Magnitude, Maximum, Minimum, Remainder
from opsmith.signature import Formula
from opsmith.spec.model import Axis, Bound, Variant

_OPERATORS: dict[type, str] = {
    Mul: "*",
    Pow: "pow",
    FloorDivide: "//",
    Remainder: "%",
    Minimum: "min",
    Maximum: "max",
    Less: "<",
    LessEqual: "<=",
    Equal: "==",
    Both: "min",
    Either: "max",
}


def size_formula(variant: Variant, axis: Axis) -> Formula | None:
    return None if axis.size is None else _formula(variant, axis.size)


def _formula(variant: Variant, expr: Expr) -> Formula:
    if expr.is_Integer:
        return int(expr)
    if isinstance(expr, Symbol):
        return ("param", expr.name)
    if isinstance(expr, Size):
        return _loop_size(variant, expr.axes[0])
    if isinstance(expr, Add):
        first, *others = sorted(expr.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())
        total = _formula(variant, first)
        for term in others:
            sign, amount = ("-", -term) if term.could_extract_minus_sign() else ("+", term)
            total = (sign, total, _formula(variant, amount))
        return total
    operands = [_formula(variant, operand) for operand in expr.args]
    if isinstance(expr, Group):
        return operands[0]
    if isinstance(expr, Select):
        return ("if", *operands)
    if isinstance(expr, Negation):
        return ("==", operands[0], 0)
    if isinstance(expr, Magnitude):
        return ("abs", operands[0])
    return reduce(lambda left, right: (_OPERATORS[expr.func], left, right), operands)


def _bound(bound: Bound) -> Formula:
    if bound.param is None:
        return bound.offset
    return ("+", ("param", bound.param), bound.offset) if bound.offset else ("param", bound.param)


def _loop_size(variant: Variant, loop: str) -> Formula:
    axis = next(axis for axis in variant.axes if loop in axis.loops)
    whole: Formula = ("length", axis.name)
    if axis.split:
        return _bound(axis.split.size) if loop == axis.split.sized else ("//", whole, _bound(axis.split.size))
    if axis.clip:
        start = _bound(axis.clip.start)
        stop: Formula = ("+", start, ("min", _bound(axis.clip.length), ("-", whole, start)))
        return ("max", ("-", stop, ("max", start, 0)), 0)
    return whole


def names_read(formula: Formula, kind: str) -> Iterator[str]:
    """The names of its "param" or its "length" terms."""
    match formula:
        case (str(found), str(name)):
            yield from [name] if found == kind else []
        case (_, *operands):
            yield from (name for operand in operands for name in names_read(operand, kind))


def size_code(formula: Formula, term: Callable[[str, str], str], is_operand: bool = False) -> str:
    """In the arithmetic of runtime/host/validate/sizes.h. `term` spells a param or an axis's length."""

    def operand(own: Formula) -> str:
        return size_code(own, term, is_operand=True)

    match formula:
        case int():
            return f"Checked({formula})"
        case (str(kind), str(name)):
            return term(kind, name)
        case ("min" | "max" | "abs" | "pow" as function, *operands):
            return f"{function}({', '.join(size_code(own, term) for own in operands)})"
        case ("if", condition, chosen, otherwise):
            code = f"{operand(condition)} ? {operand(chosen)} : {operand(otherwise)}"
        case (str(operator), a, b):
            code = f"{operand(a)} {operator.replace('//', '/')} {b if isinstance(b, int) else operand(b)}"
        case _:
            raise AssertionError(f"{formula} is no formula of a size")
    return f"({code})" if is_operand else code
