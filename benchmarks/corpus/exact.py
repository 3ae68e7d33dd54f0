"""A formula's true values and slopes, from its text, in mpmath. It shares no code with opsmith or SymPy."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import mpmath

Number = Any
Point = Mapping[str, Sequence[Number]]
Place = tuple[str, int]

mp = mpmath.MPContext()
# Beyond this, an exponential is 0 or infinite for every purpose, and mpmath would not finish.
_FAR = 2**400


def _exp(x: Number) -> Number:
    return mp.exp(x * mp.inf if abs(x) > _FAR else x)


def _power(base: Number, exponent: Number) -> Number:
    if base == 0 and exponent < 0:
        return mp.inf
    return base**exponent if base >= 0 or mp.isint(exponent) else mp.nan


def _log(x: Number, base: Number = None) -> Number:
    return (mp.log(x) if x >= 0 else mp.nan) / (mp.log(base) if base else 1)


def _passing_nan(function: Callable[..., Number]) -> Callable[..., Number]:
    return lambda *values: mp.nan if any(map(mp.isnan, values)) else function(*values)


_FUNCTIONS: dict[str, Callable[..., Number]] = {
    **{name: getattr(mp, name) for name in ("tanh", "cosh", "sin", "atan", "erf", "erfc", "erfinv", "sign")},
    "exp": _exp,
    "log": _log,
    "sqrt": lambda x: mp.sqrt(x) if x >= 0 else mp.nan,
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "loggamma": lambda x: mp.loggamma(x) if x > 0 else mp.nan,
    "Abs": abs,
    "Max": max,
    "Min": min,
}
_REDUCTIONS: dict[str, Callable[..., Number]] = {
    "Sum": lambda *terms: mp.fsum(terms),
    "Mean": lambda *terms: mp.fsum(terms) / len(terms),
    "ProdOver": lambda *terms: mp.fprod(terms),
    "MaxOver": max,
}
_OPERATORS: dict[type, Callable[..., Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: a / b if b else a * mp.inf,
    ast.Pow: _passing_nan(_power),
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
    ast.Eq: operator.eq,
}


def evaluate(lines: Mapping[str, ast.expr], point: Point, outputs: int) -> list[Number]:
    """The first elements of `y`. An input of one element stands for the whole row."""
    width = max(map(len, point.values()))

    @cache
    def value(node: ast.expr, at: int) -> Number:
        match node:
            case ast.Constant(number):
                return mp.mpf(repr(number + 0))  # type: ignore[operator]
            case ast.Name(name) if name in lines:
                return value(lines[name], at)
            case ast.Name(name) if name in point:
                return point[name][at % len(point[name])]
            case ast.Name(name):
                return +{"pi": mp.pi, "E": mp.e, "c": mp.mpf(at)}[name]
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand, at)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return mp.mpf(_OPERATORS[type(op)](value(left, at), value(right, at)))
            case ast.IfExp(condition, chosen, otherwise):
                return value(chosen if value(condition, at) else otherwise, at)
            case ast.Call(ast.Name("Piecewise"), branches):
                pairs = (branch.elts for branch in branches if isinstance(branch, ast.Tuple))
                return next(value(body, at) for body, condition in pairs if value(condition, at))
            case ast.Call(ast.Name("Size")):
                return mp.mpf(width)
            case ast.Call(ast.Name("At"), [body, _, index]):
                return value(body, int(value(index, at)))
            case ast.Call(ast.Name(name), [body, _]) if name in _REDUCTIONS:
                terms = (value(body, column) for column in range(width))
                return value(node, 0) if at else _passing_nan(_REDUCTIONS[name])(*terms)
            case ast.Call(ast.Name(name), arguments):
                return _passing_nan(_FUNCTIONS[name])(*(value(argument, at) for argument in arguments))
        raise ValueError(f"the reference does not know `{ast.unparse(node)}`")

    return [value(lines["y"], at) for at in range(outputs)]


class Exact:
    """`tops` names the inputs that take gradients, each with the upper end of its domain."""

    def __init__(self, forward: str, upstream: Sequence[float], tops: Mapping[str, float], bits: int) -> None:
        assignments = [line for line in ast.parse(forward).body if isinstance(line, ast.Assign)]
        self._lines = {ast.unparse(line.targets[0]): line.value for line in assignments}
        self._upstream, self._tops, self._bits = upstream, tops, bits

    def results(self, point: Point) -> dict[Place, tuple[float, float, float]]:
        """For each element of `y` and of the gradients: its least and its largest right value, and its size.

        The two differ at a kink. A gradient's size is that of the terms that the upstream gradient weighs.
        """
        with mp.workprec(self._bits):
            point = {name: [mp.mpf(x) for x in row] for name, row in point.items()}
            values = self._values(point)
            found = {("y", at): (float(y), float(y), abs(float(y))) for at, y in enumerate(values)}
            for name in self._tops:
                for at in range(len(point[name])):
                    found[f"d{name}", at] = self._slopes(point, values, name, at)
        return found

    def _values(self, point: Point) -> list[Number]:
        """Where the formula has none, as 0 * log(0), its limit, if two approaches agree on one."""
        values = evaluate(self._lines, point, len(self._upstream))
        if not any(map(mp.isnan, values)):
            return values
        near, nearer = (evaluate(self._lines, self._inside(point, way), len(values)) for way in (0, 1))
        limits = (
            b if (a == b and mp.isinf(b)) or abs(a - b) < 2**-200 * (1 + abs(b)) else mp.nan
            for a, b in zip(near, nearer, strict=True)
        )
        return [limit if mp.isnan(value) else value for value, limit in zip(values, limits, strict=True)]

    def _inside(self, point: Point, way: int) -> Point:
        moved, step = dict(point), mp.ldexp(1, -self._bits * (9 + way) // 24)
        for name, top in self._tops.items():
            moved[name] = []
            for x in point[name]:
                step *= 1.25 + way
                far = -_FAR / mp.mpf(2 - way) ** 8 / 256
                moved[name] = [*moved[name], far if x == -mp.inf else x + (-step if x == top else step)]
        return moved

    def _slopes(self, point: Point, values: list[Number], name: str, at: int) -> tuple[float, float, float]:
        x, slopes, size = point[name][at], [], 0.0
        step = mp.ldexp(abs(x) if x and mp.isfinite(x) else 2**-100, -self._bits // 6)
        for shift in (-step, step):
            row = [*point[name][:at], x + shift, *point[name][at + 1 :]]
            moved = evaluate(self._lines, {**point, name: row}, len(values))
            terms = [dy * (b - a) / shift for dy, a, b in zip(self._upstream, values, moved, strict=True)]
            if not math.isnan(slope := float(mp.fsum(terms))):
                slopes.append(slope)
                size = float(mp.fsum(terms, absolute=True))
        is_finite = slopes and all(map(math.isfinite, slopes))
        return (min(slopes), max(slopes), size) if is_finite else (math.nan,) * 3
