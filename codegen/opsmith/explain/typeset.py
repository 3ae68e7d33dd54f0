"""Typesets an expression.

It works from the expression's text, so that terms come in the same order, and means show as means, in every
format.
"""

import ast
from enum import IntEnum
from functools import partial, reduce

from sympy import Expr, Symbol

from opsmith.explain.document import Equation
from opsmith.explain.notation import OPERATORS, Notation
from opsmith.ir.expr import Condition
from opsmith.ir.forms import FORMS, Reduce
from opsmith.ir.functions import FUNCTIONS
from opsmith.ir.printing import to_text

# Put before each of the spec's names, which may be a keyword or the name of a function or constant.
_MARK = "_"


class _Level(IntEnum):
    LOGIC = 0
    COMPARISON = 1
    SUM = 2
    CASES = 3
    PRODUCT = 4
    FRACTION = 5
    ATOM = 6


_SIGNS: dict[type, tuple[str, _Level]] = {
    ast.Add: ("+", _Level.SUM),
    ast.Sub: ("-", _Level.SUM),
    ast.USub: ("-", _Level.SUM),
    ast.Mult: ("*", _Level.PRODUCT),
    ast.Invert: ("~", _Level.PRODUCT),
    ast.BitAnd: ("&", _Level.LOGIC),
    ast.BitOr: ("|", _Level.LOGIC),
}
_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=", ast.NotEq: "!="}
_WORDS = {f.spellings[0]: f.typeset or f.spellings[0] for f in FUNCTIONS.values()}
_WORDS |= {form.spelling: form.typeset for form in FORMS} | {
    "ArgMax": "ArgMax",
    "ArgMin": "ArgMin",
    "Draw": "Draw",
    "Mean": "mean",
    "Size": "size",
    "Uniform": "Uniform",
}
_REDUCTIONS = {"Mean", *(form.spelling for form in FORMS if issubclass(form, Reduce))}


def typeset(maths: Expr | Equation, notation: Notation) -> str:
    if isinstance(maths, Equation):
        sides = [typeset(side, notation) for side in (maths.left, maths.right)]
        if isinstance(maths.left, Condition):
            sides = [notation.fenced(side) for side in sides]
        where = (
            [notation.word("   where "), typeset(maths.where, notation)] if maths.where is not None else []
        )
        return notation.row(sides[0], notation.operator(maths.sign), sides[1], *where)
    marked = maths.xreplace({name: Symbol(_MARK + name.name) for name in maths.free_symbols})
    return _Typesetter(notation).at_least(_Level.LOGIC, ast.parse(to_text(marked), mode="eval").body)


class _Typesetter:
    def __init__(self, notation: Notation) -> None:
        self.notation = notation

    def at_least(self, level: int, node: ast.expr) -> str:
        """The node, in parentheses if it holds together less tightly than this."""
        text, own = self._set(node)
        return text if own >= level else self.notation.fenced(text)

    def _free(self, node: ast.expr) -> str:
        return self._set(node)[0]

    def _set(self, node: ast.expr) -> tuple[str, _Level]:
        write = self.notation
        match node:
            case ast.Name("oo" | "zoo"):
                return write.operator("oo"), _Level.ATOM
            case ast.Name(name):
                return write.name(name.removeprefix(_MARK)), _Level.ATOM
            case ast.BinOp(above, ast.Div(), below):
                return write("fraction", self._free(above), self._free(below)), _Level.FRACTION
            case ast.BinOp(above, ast.FloorDiv(), below):
                return self._call("floor", [ast.BinOp(above, ast.Div(), below)])
            case ast.BinOp(base, ast.Pow(), exponent):
                return write("power", self.at_least(_Level.ATOM, base), self._free(exponent)), _Level.FRACTION
            case ast.BinOp(left, operation, right):
                sign, level = _SIGNS[type(operation)]
                # A leading minus needs no parentheses, but `a & b | c` reads better with them.
                first = self._free(left) if isinstance(left, ast.UnaryOp) else self.at_least(level or 1, left)
                return write.row(first, write.operator(sign), self.at_least(level + 1, right)), level
            case ast.UnaryOp(operation, operand):
                sign, level = _SIGNS[type(operation)]
                return write.row(write.operator(sign), self.at_least(_Level.CASES, operand)), level
            case ast.Compare(left, [relation], [right]):
                first, second = (self.at_least(_Level.SUM, side) for side in (left, right))
                return write.row(first, write.operator(_RELATIONS[type(relation)]), second), _Level.COMPARISON
            case ast.Call(ast.Name("Piecewise"), branches):
                return write(
                    "cases", reduce(partial(write, "above"), map(self._branch, branches))
                ), _Level.CASES
            case ast.Call(ast.Name(function), arguments):
                return self._call(function, arguments)
            case ast.Tuple(axes):
                return write.fenced(self._listed([*map(self._free, axes)])), _Level.ATOM
            case ast.Constant():
                return self._number(ast.unparse(node))
        raise NotImplementedError(ast.unparse(node))

    def _number(self, text: str) -> tuple[str, _Level]:
        write = self.notation
        if text.isalpha():
            return write.word(text.lower()), _Level.ATOM
        digits, _, exponent = text.partition("e")
        if not exponent:
            return write("number", digits), _Level.ATOM
        scale = write(
            "power", write("number", "10"), self._free(ast.parse(str(int(exponent)), mode="eval").body)
        )
        parts = [scale] if digits == "1" else [write("number", digits), write.operator("*"), scale]
        return write.row(*parts), _Level.PRODUCT

    def _branch(self, branch: ast.expr) -> str:
        write = self.notation
        value, condition = (part for part in ast.iter_child_nodes(branch) if isinstance(part, ast.expr))
        when = write.row(write.word("if "), self._free(condition))
        return write(
            "case",
            self._free(value),
            write.word("otherwise") if isinstance(condition, ast.Constant) else when,
        )

    def _call(self, function: str, arguments: list[ast.expr]) -> tuple[str, _Level]:
        write = self.notation
        first, *others = map(self._free, arguments)
        if function == "sqrt":
            return write("root", first), _Level.FRACTION
        if function == "Abs":
            return write.fenced(first, "||"), _Level.ATOM
        word = _WORDS[function]
        name = write.operator(word) if word in OPERATORS else write.word(word)
        if function in _REDUCTIONS:
            return write.row(write("under", name, self._listed(others)), write.fenced(first)), _Level.FRACTION
        return write.row(name, write.fenced(self._listed([first, *others]))), _Level.ATOM

    def _listed(self, items: list[str]) -> str:
        comma = self.notation.operator(",")
        return self.notation.row(*[part for item in items for part in (comma, item)][1:])
