"""What the earlier lines of a program say about an expression, whatever its spelling."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from sympy import Add, Expr, Mul, Pow, S, Symbol, exp, log, sqrt

from opsmith.ir import signs
from opsmith.ir.algebra import is_negative, node_count, product, ungroup
from opsmith.ir.expr import Axes, Group, Select, axes_of, group, operands_of
from opsmith.ir.forms import MaxOver
from opsmith.ir.functions import FUNCTIONS, KINKED, Cast, Exp2, Hypot, Maximum, StopGradient
from opsmith.spec.model import Statement, Variant, gradient_name

# These keep the work on each line bounded, however the names nest.
_NAMES_DEEP = 6
_MOST_NODES = 200
_MOST_FACTORS = 16
_HIGHEST_POWER = 8


@lru_cache(maxsize=1 << 14)
def _is_constant(expr: Expr) -> bool:
    return not expr.free_symbols


class Factor(NamedTuple):
    """`base**exponent`, out of the factor `origin` as it was written. An exponential's base is e."""

    base: Expr
    exponent: Expr
    origin: Expr

    @property
    def value(self) -> Expr:
        return (
            exp(ungroup(self.exponent)) if self.base is S.Exp1 else group(self.base) ** group(self.exponent)
        )

    @property
    def is_number(self) -> bool:
        return _is_constant(self.base) and _is_constant(self.exponent)

    @property
    def logarithm(self) -> Expr | None:
        """That of an exponential, to any constant base."""
        if not _is_constant(self.base) or _is_constant(self.exponent) or not self.base.is_positive:
            return None
        return ungroup(product(self.exponent, log(self.base)))


class Context:
    """No form is sought through an `opaque` name, but what is known of its value still counts."""

    def __init__(self, variant: Variant, opaque: Collection[str]) -> None:
        self.scope = dict(variant.scope)
        self._taken = {axis.name for axis in variant.axes} | {mode for mode, _ in variant.choices}
        self._taken |= {line.name for formula in variant.documented for line in formula.statements}
        self._opaque = opaque
        self._definitions: dict[Expr, Expr] = {}
        self._split: dict[Expr, Expr] = {}
        self._keys: dict[Expr, Expr] = {}
        self._factors: dict[tuple[Expr, bool], list[Factor]] = {}
        self._depths: dict[Expr, int] = {}
        self._kinds: dict[Expr, frozenset[type]] = {}
        self._signs = {Symbol(param.name): signs.ASSUMED[param.assume] for param in variant.params}
        self._signs |= dict.fromkeys(map(Symbol, variant.loops), signs.NONNEGATIVE)
        self._signs |= {Symbol(t.name): signs.NONNEGATIVE for t in variant.inputs if t.dtype == "bool"}

    def define(self, line: Statement) -> None:
        name, expr = Symbol(line.name), ungroup(line.expr)
        self.scope[line.name] = line.axes
        if not line.is_float:
            return
        self._definitions[name], self._signs[name] = expr, self.signs(expr)
        if line.name in self._opaque or line.is_shift:
            return
        self._kinds[name] = self.kinds(expr)
        depth = 1 + max((self._depths.get(symbol, 0) for symbol in expr.free_symbols), default=0)
        if depth <= _NAMES_DEEP and node_count(key := self.key(expr)) <= _MOST_NODES:
            self._keys[name], self._depths[name] = key, depth

    def declare(self, wanted: str, axes: Axes) -> Symbol:
        name, count = wanted, 1
        while name in self.scope or name in self._taken or gradient_name(name) in self.scope:
            name = f"{wanted}_{(count := count + 1)}"
        self.scope[name] = axes
        return Symbol(name)

    def axes(self, expr: Expr) -> Axes:
        return axes_of(expr, self.scope)

    def note_split(self, branches: Expr, whole: Expr) -> None:
        """An outer form may yet need the expression that a rule has split into branches."""
        self._split[branches] = whole

    def is_split(self, expr: Expr) -> bool:
        return expr in self._split

    def definition(self, expr: Expr) -> Expr:
        """What stands behind parentheses and names, opaque ones too."""
        while (expr := ungroup(expr)) in self._definitions:
            expr = self._definitions[expr]
        return expr

    def opened(self, expr: Expr, is_unsplit: bool = True) -> Expr:
        """What stands behind parentheses and names, and with `is_unsplit` behind a rule's branches."""
        while True:
            expr = ungroup(expr)
            if expr in self._kinds and expr.is_Symbol and expr in self._definitions:
                expr = self._definitions[expr]
            elif is_unsplit and expr in self._split:
                expr = self._split[expr]
            elif is_unsplit and isinstance(expr, Hypot):
                return sqrt(Group(Add(*(group(side) ** 2 for side in expr.args))))
            else:
                return expr

    def factors(self, expr: Expr, is_unsplit: bool = True) -> list[Factor]:
        if (expr, is_unsplit) not in self._factors:
            self._factors[expr, is_unsplit] = [
                Factor(base, exponent, origin)
                for origin in Mul.make_args(ungroup(expr))
                for base, exponent in self._powers(origin, is_unsplit, _NAMES_DEEP)
            ]
        return self._factors[expr, is_unsplit]

    def _powers(self, expr: Expr, is_unsplit: bool, depth: int) -> list[tuple[Expr, Expr]]:
        opened = self.opened(expr, is_unsplit)
        if isinstance(opened, exp):
            return [(S.Exp1, opened.args[0])]
        if isinstance(opened, Exp2):
            return [(S(2), opened.args[0])]
        if opened.is_Mul and depth:
            inner = [power for part in opened.args for power in self._powers(part, is_unsplit, depth - 1)]
            return inner if len(inner) <= _MOST_FACTORS else [(ungroup(expr), S.One)]
        if not (opened.is_Pow and depth):
            return [(opened if opened.is_Number else ungroup(expr), S.One)]
        base, exponent = opened.args
        inner = self._powers(base, is_unsplit, depth - 1)
        is_whole = exponent.is_Integer and abs(exponent) <= _HIGHEST_POWER
        if base.free_symbols and (is_whole or all(own is S.Exp1 for own, _ in inner)):
            return [(own, ungroup(product(power, exponent))) for own, power in inner]
        return [(base if base.is_number else ungroup(base), exponent)]

    def terms(self, expr: Expr, depth: int = _NAMES_DEEP) -> list[Expr]:
        """The terms of a sum, through parentheses and names."""
        opened = self.opened(expr)
        if not (opened.is_Add and depth):
            return [ungroup(expr)]
        terms = [term for part in opened.args for term in self.terms(part, depth - 1)]
        return terms if len(terms) <= _MOST_FACTORS else list(opened.args)

    def key(self, expr: Expr) -> Expr:
        """The same for most spellings of one value. It is only ever compared."""
        if expr not in self._keys:
            self._keys[expr] = self._key(self._split.get(ungroup(expr), ungroup(expr)))
        return self._keys[expr]

    def _key(self, expr: Expr) -> Expr:
        if not expr.args:
            return self._keys.get(expr, expr)
        keys = [self.key(argument) for argument in expr.args]
        if expr.is_Add:
            return Add(*keys)
        if expr.is_Mul:
            return Mul(*(part for key in keys for part in _with_sign_apart(key)))
        if expr.is_Pow and keys[1].is_Integer and abs(keys[1]) <= _HIGHEST_POWER:
            return Mul(*(Pow(part, keys[1]) for part in _with_sign_apart(keys[0])))
        if expr.is_Pow:
            return expr if expr.is_number else Pow(Group(keys[0]), keys[1])
        return expr.func(*keys, evaluate=False)

    def same(self, first: Expr, second: Expr) -> bool:
        return first == second or bool(self.key(first) == self.key(second))

    def kinds(self, expr: Expr) -> frozenset[type]:
        """The classes of the nodes that it is made of. They rule most patterns out at a glance."""
        if expr.is_Atom:
            return self._kinds.get(expr, frozenset())
        if expr not in self._kinds:
            inner = [self.kinds(operand) for operand in operands_of(expr)]
            is_exponential = isinstance(expr, Exp2) or (
                expr.is_Pow and expr.base.is_number and not expr.is_number
            )
            own = {exp} if is_exponential else {Pow, Add} if isinstance(expr, Hypot) else set()
            self._kinds[expr] = frozenset([type(expr), *own]).union(*inner)
        return self._kinds[expr] | self.kinds(self._split[expr]) if expr in self._split else self._kinds[expr]

    def signs(self, expr: Expr) -> signs.Signs:
        if expr not in self._signs:
            whole = self._split.get(expr, expr)
            self._signs[expr] = signs.ANY if expr.is_Symbol else signs.of_node(whole, self.signs)
        return self._signs[expr]

    def is_positive(self, expr: Expr) -> bool:
        return self.signs(expr) == signs.POSITIVE

    def is_nonnegative(self, expr: Expr) -> bool:
        return -1 not in self.signs(expr)

    def is_plain(self, expr: Expr) -> bool:
        """Whether it has no function such as `exp`, whose value can be far smaller than its neighbours."""
        return all(kind not in FUNCTIONS or kind in KINKED for kind in self.kinds(expr))

    def is_maximum(self, expr: Expr, depth: int = _NAMES_DEEP) -> bool:
        """Whether it is a maximum, perhaps scaled, guarded, or added to as in a log-sum-exp."""
        expr = self.definition(expr)
        if isinstance(expr, MaxOver | Maximum):
            return True
        return bool(depth) and any(self.is_maximum(part, depth - 1) for part in self._leading_parts(expr))

    def is_shifted(self, exponent: Expr, depth: int = _NAMES_DEEP) -> bool:
        """Whether a maximum has been subtracted from it."""
        exponent = self.definition(exponent)
        if exponent.is_Add and any(is_negative(term) and self.is_maximum(-term) for term in exponent.args):
            return True
        parts = self._leading_parts(exponent)
        return bool(depth and parts) and all(self.is_shifted(part, depth - 1) for part in parts)

    def _leading_parts(self, expr: Expr) -> list[Expr]:
        """Those that can make it large: its branches, its terms without a minus, or its widest factors."""
        if expr.is_Add or isinstance(expr, Select):
            return [part for part in expr.args[isinstance(expr, Select) :] if not is_negative(part)]
        if isinstance(expr, StopGradient | Cast):
            return [expr.args[0]]
        if expr.is_Mul and not is_negative(expr):
            return [part for part in expr.args if self.axes(part) == self.axes(expr)]
        return []

    def is_bounded(self, exponent: Expr) -> bool:
        """Whether its exponential cannot overflow."""
        return 1 not in self.signs(exponent) or self.is_shifted(exponent)


def _with_sign_apart(key: Expr) -> tuple[Expr, ...]:
    return (S.NegativeOne, -key) if key.is_Add and key.could_extract_minus_sign() else (key,)


def product_of(factors: Iterable[Factor], out_of: Collection[Factor] = ()) -> Expr:
    """What is left whole of the factors `out_of` keeps its spelling."""
    by_origin: dict[Expr, list[Factor]] = {}
    for factor in factors:
        by_origin.setdefault(factor.origin, []).append(factor)
    parts = []
    for origin, own in by_origin.items():
        is_whole = own == [factor for factor in out_of if factor.origin == origin]
        parts += [origin] if is_whole else [factor.value for factor in own]
    return ungroup(product(*parts))


def exponent_of(factors: Iterable[Factor]) -> Expr:
    """The logarithm of a product of exponentials."""
    return ungroup(Add(*(group(factor.logarithm) for factor in factors)))
