"""Gives an expression's value in a case, as a polynomial."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import product

import sympy
from sympy import Expr, Symbol

from opsmith.ir import expr as nodes
from opsmith.ir import forms, signs
from opsmith.ir import functions as fn
from opsmith.verify.budget import spend
from opsmith.verify.program import NOT_REAL, Program, domain_of
from opsmith.verify.symbolic import functions
from opsmith.verify.symbolic.case import Case, MaybeUndefined, Undefined, Unsupported
from opsmith.verify.symbolic.compare import has_sign
from opsmith.verify.symbolic.poly import NOTHING, ONE, Kind, Poly
from opsmith.verify.symbolic.reductions import REDUCTIONS, Body
from opsmith.verify.symbolic.rules import RULES
from opsmith.verify.symbolic.zero import canonical

Sides = frozenset[tuple[str, int]]
_WANTED = {nodes.Less: signs.NEGATIVE, nodes.LessEqual: signs.NONPOSITIVE, nodes.Equal: signs.ZERO}


@dataclass(frozen=True)
class Translator:
    """An axis of size 2 is written out: `sides` holds the index on each.

    `is_forward` is set while the forward is read for its domain, where undefined terms cannot occur.
    `earlier` keeps whole sums and exponents, which would otherwise be compared only term by term.
    """

    program: Program
    earlier: dict[type, list[Poly]]
    sides: Sides
    is_forward: bool = False

    def on_every_side(self, loops: frozenset[str]) -> list["Translator"]:
        pairs = [loop for loop in self.program.variant.pair_loops if loop in loops]
        return [
            replace(self, sides=frozenset((dict(self.sides) | dict(zip(pairs, sides, strict=True))).items()))
            for sides in product((0, 1), repeat=len(pairs))
        ]

    def value(self, case: Case, expr: Expr) -> Poly:
        key = self._key(expr)
        if key not in case.values:
            spend(1)
            case.values[key] = self._value(case, expr)
        return case.values[key]

    def holds(self, case: Case, condition: Expr) -> bool:
        try:
            return has_sign(case, replace(self, is_forward=False).value(case, condition), signs.NONZERO)
        except Undefined:
            return True  # NaN is not 0.

    def _key(self, expr: Expr) -> Hashable:
        return expr, self.sides, self.is_forward

    def _has_sign(self, case: Case, value: Poly, wanted: signs.Signs) -> bool:
        return has_sign(case, value, wanted)

    def _index(self, case: Case, loop: str) -> Poly:
        side = dict(self.sides).get(loop)
        return case.rewrite(Poly.atom(case.atoms.index(loop))) if side is None else Poly.number(side)

    def _value(self, case: Case, expr: Expr) -> Poly:
        if expr.is_Rational:
            return Poly.number(Fraction(expr.p, expr.q))
        if expr.is_Symbol:
            return self._name(case, expr)
        if expr.is_Atom:
            return _constant(case, expr)
        if expr.is_Add or expr.is_Mul:
            return self._arithmetic(case, expr)
        if expr.is_Pow:
            return self._power(case, *expr.args)
        if isinstance(expr, nodes.Condition):
            return ONE if self._condition(case, expr) else NOTHING
        if isinstance(expr, nodes.AxisNode):
            return self._across_axes(case, expr)
        if isinstance(expr, nodes.Select):
            return self.value(case, expr.args[1 if self.holds(case, expr.args[0]) else 2])
        if isinstance(expr, nodes.Group | fn.StopGradient):
            return self.value(case, expr.args[0])
        if isinstance(expr, (fn.Maximum, fn.Minimum)):
            is_less = self._compare(case, expr, signs.NEGATIVE)
            return self.value(case, expr.args[is_less == isinstance(expr, fn.Maximum)])
        return self._function(case, expr)

    def _name(self, case: Case, symbol: Expr) -> Poly:
        name, program = symbol.name, self.program
        if name in program.definitions:
            value = self.value(case, program.definitions[name])
            if name in program.truncated and not value.is_integer:
                raise Unsupported(f"{name} is cut to an integer")
            return value
        if name in program.variant.loops:
            return self._index(case, name)
        is_bool, whole = program.kind(name) == "bool", program.integer_range(name)
        value = self._variable(
            case,
            symbol,
            signs=signs.NONNEGATIVE if is_bool else self.program.evident_signs(symbol),
            is_integer=is_bool or bool(whole),
            is_continuous=not (is_bool or whole),
            is_upstream=name in program.tensors and name != program.tensors[name].name,
            is_differentiated=name in program.variant.wrt,
        )
        # Among many bounds on indices, those of a wide type are costly and of no use.
        if whole and not (case.keeps_integers and program.element_type(name).bytes > 1):
            case.bounds.learn(value - Poly.number(whole.start), signs.NONNEGATIVE)
            case.bounds.learn(Poly.number(whole.stop) - value, signs.POSITIVE)
        return ONE if is_bool and case.holds(value, signs.POSITIVE) else value

    def _variable(self, case: Case, label: Expr, **traits: object) -> Poly:
        scope = self.program.variant.scope
        axes = scope[label.name] if label.is_Symbol else frozenset(label.axes)
        sides = {loop: side for loop, side in sorted(self.sides) if loop in axes}
        if sides:
            label = Symbol(f"{label}[{', '.join(f'{loop}={side}' for loop, side in sides.items())}]")
        return case.rewrite(Poly.atom(case.atoms.variable(label, axes.difference(sides), **traits)))

    def _signed(self, case: Case, expr: Expr) -> Poly:
        """A finite value whose sign will be asked for."""
        value = finite(self.value(case, expr))
        if len(value.terms) > 1 or value.contains(Kind.SUM, Kind.MAX):
            case.bounds.learn(value, self.program.evident_signs(expr))
        return value

    def _arithmetic(self, case: Case, expr: Expr) -> Poly:
        operands = [self.value(case, operand) for operand in expr.args]
        infinite = [operand for operand in operands if _infinite_sign(operand)]
        if not infinite:
            return Poly.total(operands) if expr.is_Add else Poly.product(operands)
        if expr.is_Add and len(set(infinite)) == 1:
            return infinite[0]
        bounded = Poly.product(operand for operand in operands if not _infinite_sign(operand))
        if expr.is_Mul and len(infinite) > 1:
            raise Unsupported("infinities are multiplied")
        if expr.is_Add or not case.holds(bounded, signs.NONZERO):
            raise Undefined
        return infinite[0] if case.holds(bounded, signs.POSITIVE) else -infinite[0]

    def _power(self, case: Case, base: Expr, exponent: Expr) -> Poly:
        if exponent.is_Integer and exponent > 0:
            return finite(self.value(case, base)) ** int(exponent)
        value, power = self._signed(case, base), self._signed(case, exponent)
        if any(atom.kind is Kind.INDICATOR and atom.argument.contains(Kind.MAX) for atom in value.deep_atoms):
            self._learn_ties(case, base)
        if power.is_number:
            return functions.power(case, value, power.constant)
        if not power.is_integer and case.holds(value, signs.NEGATIVE):
            # The forward's own power of a negative base shows that its exponent is an integer.
            whole = functions.parity(case, power).atoms
            if self.is_forward:
                case.is_null_set = True
                case.values[whole] = ONE
            elif not case.is_negligible() and whole not in case.values:
                raise MaybeUndefined
        return functions.real_power(case, value, power)

    def _learn_ties(self, case: Case, expr: Expr) -> None:
        """At least one element equals each maximum that the expression reads."""
        for node in self.program.nodes([expr]):
            if isinstance(node, forms.MaxOver):
                count = forms.SumOver.of(nodes.Equal(node.body, node), frozenset(node.axes))
                with suppress(Undefined, MaybeUndefined):
                    case.bounds.learn(self.value(case, count), signs.POSITIVE)

    def _condition(self, case: Case, expr: Expr) -> bool:
        if type(expr) in _WANTED:
            try:
                return replace(self, is_forward=False)._compare(case, expr, _WANTED[type(expr)])
            except Undefined:
                return False  # As every comparison with NaN is.
        if isinstance(expr, nodes.Negation):
            return not self.holds(case, expr.args[0])
        combine = {nodes.Both: all, nodes.Either: any}[expr.func]
        return combine(self.holds(case, operand) for operand in expr.args)

    def _compare(self, case: Case, expr: Expr, wanted: signs.Signs) -> bool:
        """Whether the first operand minus the second has one of these signs."""
        left, right = (_infinite_sign(self.value(case, operand)) for operand in expr.args)
        if left or right:
            return signs.of_number(left - right) <= wanted
        difference = self._signed(case, expr.args[0]) - self._signed(case, expr.args[1])
        return self._has_sign(case, difference, wanted)

    def _across_axes(self, case: Case, expr: nodes.AxisNode) -> Poly:
        if isinstance(expr, nodes.Size):
            return Poly.product(map(case.size, expr.axes))
        if isinstance(expr, forms.Partner):
            flipped = frozenset((loop, side ^ (loop in expr.axes)) for loop, side in self.sides)
            return replace(self, sides=flipped).value(case, expr.args[0])
        if isinstance(expr, nodes.Uniform):
            if any(self.value(case, operand).axes or operand.has(forms.Partner) for operand in expr.operands):
                raise Unsupported("a draw's seed varies along an axis")
            draw = self._variable(case, expr, signs=signs.NONNEGATIVE, is_continuous=True)
            case.bounds.learn(ONE - draw, signs.POSITIVE)
            return draw
        if expr.func not in REDUCTIONS:
            raise Unsupported(f"there is no rule for {expr.spelling}")
        total, *others = (side._reduction(case, expr) for side in self.on_every_side(frozenset(expr.axes)))
        for other in others:
            total = REDUCTIONS[expr.func].of_two(case, finite(total), finite(other))
        if isinstance(expr, forms.SumOver) and len(total.terms) > 1:
            case.bounds.learn(total, self.program.evident_signs(expr))
        return total

    def _reduction(self, case: Case, expr: Expr) -> Poly:
        pairs = self.program.variant.pair_loops
        axes = frozenset(axis for axis in expr.axes if axis not in pairs and case.size(axis) != ONE)

        def term(inner: Case) -> Poly:
            value = self.value(inner, expr.body)
            return value if isinstance(expr, forms.MaxOver) else finite(value)

        inside = case.without(axes)
        key = (expr, self.sides, self.is_forward, axes)
        if key not in inside.values:
            result = REDUCTIONS[expr.func].over(inside, axes, partial(self._unless_negligible, term, inside))
            inside.values[key] = self._canonical(inside, forms.Reduce, result)
        return case.rewrite(inside.values[key])

    def _unless_negligible(self, term: Body, whole: Case, case: Case) -> Poly | None:
        """A reduction's term in a case of its own, where it may lack a value that nothing depends on."""
        try:
            return term(case)
        except (Undefined, MaybeUndefined) as error:
            if case is whole:
                raise
            if isinstance(error, Undefined) if self.is_forward else case.is_negligible():
                return None
            raise MaybeUndefined from error

    def _function(self, case: Case, expr: Expr) -> Poly:
        kind, operand = expr.func, expr.args[0]
        if infinite := [sign for x in expr.args if (sign := _infinite_sign(self.value(case, x)))]:
            if infinite == [-1] and kind in (sympy.exp, fn.Exp2, fn.Sigmoid, fn.Softplus):
                return NOTHING
            if set(infinite) == {-1} and kind is fn.LogAddExp:
                values = [self.value(case, x) for x in expr.args]
                return min(values, key=lambda value: abs(_infinite_sign(value)))
            raise Unsupported("a function is applied to an infinity")
        if kind is fn.Magnitude:
            value = self._signed(case, operand)
            return value if has_sign(case, value, signs.NONNEGATIVE) else -value
        if (domain := domain_of(expr)) or kind in fn.JUMPING:
            arguments = [self._signed(case, x) for x in expr.args]
        else:
            arguments = [self._canonical(case, sympy.Function, self.value(case, x)) for x in expr.args]
        if kind in RULES:
            return RULES[kind](case, *arguments)
        if domain and not has_sign(case, self._signed(case, domain[0]), domain[1]):
            raise MaybeUndefined
        return functions.opaque(case, kind, *arguments)

    def _canonical(self, case: Case, kind: type, value: Poly) -> Poly:
        earlier = self.earlier.setdefault(kind, [])
        found = canonical(case, value, earlier)
        if found not in earlier:
            earlier.append(found)
        return found


def _constant(case: Case, expr: Expr) -> Poly:
    if expr is sympy.pi:
        return case.atoms.pi()
    if expr is sympy.E:
        return functions.exp(case, ONE)
    if expr in (sympy.oo, -sympy.oo):
        return Poly.atom(case.atoms.make(Kind.INFINITY)).scaled(1 if expr > 0 else -1)
    raise Undefined if expr in NOT_REAL else Unsupported(f"there is no rule for {expr}")


def _infinite_sign(value: Poly) -> int:
    """An infinite value is always the bare atom, with a sign."""
    return next((int(sum(value.terms.values())) for atom in value.atoms if atom.kind is Kind.INFINITY), 0)


def finite(value: Poly) -> Poly:
    if _infinite_sign(value):
        raise Unsupported("an infinity is summed or raised to a power")
    return value
