"""Prints expressions as C++, in the kernel's arithmetic type `Real`, with the author's grouping."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import sympy
from sympy import Expr, S

from opsmith.dtypes import FLOAT_FORMATS
from opsmith.ir import expr as nodes
from opsmith.ir.algebra import LONGEST_PRODUCT, is_negative, is_reciprocal, terms_in_order
from opsmith.ir.functions import FUNCTIONS, JUMPING, Cast, Saturate, Sigmoid, TypeName
from opsmith.ir.ordering import factors_in_order
from opsmith.plan.model import Number
from opsmith.plan.numbers import FLOAT_INTEGERS, AsReal, Epsilon, is_whole, number_of
from opsmith.plan.places import OfPlaces, Share, ShareIndex, SumWhere, Total
from opsmith.plan.tables import CountAbove, Load, SegmentSum, Shifted, TableRead, Within

_FUNCTIONS = {node: function.cpp for node, function in FUNCTIONS.items()} | {Epsilon: "epsilon"}
_COMPARISONS = {nodes.Less: "<", nodes.LessEqual: "<=", nodes.Equal: "=="}
# Of && and || nvcc makes branches, and then computes much again behind each.
_CONNECTIVES = {nodes.Both: "&", nodes.Either: "|"}
_TABLE_READS = {Load: "load", CountAbove: "count_above", SegmentSum: "segment_sum"}
_OF_PLACES = {Share: "share", ShareIndex: "share_index", Total: "total", SumWhere: "sum_where"}
_FUNCTION_SETS = {Number.REAL: "Fn", Number.INTEGER: "Integers"}


class _Binding(IntEnum):
    LOGIC = 0
    COMPARISON = 1
    SUM = 2
    PRODUCT = 3
    ATOM = 4


class _Text(NamedTuple):
    code: str
    binding: _Binding = _Binding.ATOM

    def at(self, binding: _Binding) -> str:
        return self.code if self.binding >= binding else f"({self.code})"


@dataclass(frozen=True)
class Printer:
    """`repeatable` rounds each product before it is added to, as products of random draws always are.

    `divides` keeps a quotient such as `x / 41` from becoming a product, which may miss a whole number.
    """

    identifiers: Mapping[str, str]
    numbers: Mapping[str, Number]
    definitions: Mapping[str, Expr]
    repeatable: bool = False
    divides: bool = False
    in_workspace: Collection[str] = ()  # The tables that are no tensors.

    def code(self, expr: Expr, number: Number = Number.REAL) -> str:
        """`expr` as a value of the given kind."""
        return (self._truth(expr) if number is Number.TRUTH else self._value(expr, number)).code

    def _value(self, expr: Expr, number: Number = Number.REAL) -> _Text:
        if isinstance(expr, nodes.Group | AsReal):
            return self._value(expr.args[0], number)
        if not expr.free_symbols and (constant := _constant(expr, number)):
            return constant
        own = number_of(expr, self.numbers)
        if own is Number.TRUTH:
            return _Text(f"{'Real' if number is Number.REAL else 'Index'}({self._truth(expr).code})")
        # Only a sum gains from being exact before it is rounded, and a product of sizes might overflow.
        is_exact = expr.is_Symbol or expr.is_Add or isinstance(expr, (TableRead, *JUMPING))
        if own is Number.INTEGER and number is Number.REAL and is_exact:
            return _Text(f"Real({self.code(expr, own)})")
        if expr.is_Symbol:
            return _Text(self.identifiers[expr.name])
        if expr.is_Add:
            return self._sum(expr, number)
        if expr.is_Mul or is_reciprocal(expr):
            return self._product(expr, number)
        if expr.is_Pow and number is Number.REAL:
            return self._power(expr.base, expr.exp)
        return self._function(expr, number)

    def _sum(self, expr: Expr, number: Number) -> _Text:
        first, *others = terms_in_order(expr)
        code = self._value(first, number).at(_Binding.SUM)
        for term in others:
            sign, size = ("-", -term) if is_negative(term) else ("+", term)
            code += f" {sign} {self._value(size, number).at(_Binding.PRODUCT)}"
        return _Text(code, _Binding.SUM)

    def _product(self, expr: Expr, number: Number) -> _Text:
        sign, expr = ("-", -expr) if is_negative(expr) else ("", expr)
        coefficient = expr.as_coeff_Mul()[0]
        if (
            self.divides
            and coefficient.is_Rational
            and coefficient.q.bit_count() > 1
            and max(coefficient.p, coefficient.q) <= FLOAT_INTEGERS
        ):
            dividend = self._value(expr * coefficient.q).at(_Binding.PRODUCT)
            return _Text(f"{sign}{dividend} / {coefficient.q}", _Binding.PRODUCT)
        factors = factors_in_order(expr, self.definitions)
        constants = [factor for factor in factors if factor.is_number and _constant(factor, number)]
        above = [self._value(sympy.Mul(*constants), number)] if constants else []
        below = []
        for factor in factors:
            if factor in constants:
                continue
            if is_reciprocal(factor):
                below.append(self._power(factor.base, -factor.exp))
            else:
                above.append(self._value(factor, number))
        code = sign + (" * ".join(factor.at(_Binding.ATOM) for factor in above) or "1")
        code += "".join(f" / {factor.at(_Binding.ATOM)}" for factor in below)
        product = _Text(code, _Binding.PRODUCT)
        is_random = any(isinstance(factor, nodes.Draw) for factor in factors)
        # A negation or a doubling is exact, so it rounds alike whether it is fused or not.
        is_doubling = coefficient.is_Integer and coefficient.p.bit_count() == 1
        is_exact = is_doubling and not below and len(factors) == 1 + (coefficient != 1)
        return self._rounded(product, is_random) if number is Number.REAL and not is_exact else product

    def _power(self, base: Expr, exponent: Expr) -> _Text:
        if exponent == 1:
            return self._value(base)
        if not exponent.is_Rational or exponent.q > 2 or exponent > LONGEST_PRODUCT:
            return self._call("pow", base, exponent)
        text = self._call("sqrt", base) if exponent.q == 2 else self._value(base)
        return text if exponent.p == 1 else self._rounded(_Text(f"Fn::power({text.code}, {exponent.p})"))

    def _rounded(self, product: _Text, is_random: bool = False) -> _Text:
        return _Text(f"Fn::unfused({product.code})") if self.repeatable or is_random else product

    def _function(self, expr: Expr, number: Number) -> _Text:
        if isinstance(expr, nodes.Select):
            test, chosen, otherwise = expr.args
            if (test, otherwise) == (nodes.LessEqual(chosen, S.Infinity), -S.Infinity):
                return self._call("least_if_nan", chosen)
            branches = f"{self.code(chosen, number)}, {self.code(otherwise, number)}"
            return _Text(f"{_FUNCTION_SETS[number]}::select({self._truth(test).code}, {branches})")
        if isinstance(expr, Saturate):
            value, least, largest = expr.args
            limits = f"{self.code(least, number)}, {self.code(largest, number)}"
            if is_whole(value, numbers=self.numbers):
                return _Text(f"Integers::clamp({self.code(value, number)}, {limits})")
            return _Text(f"Integers::truncate<Real>({replace(self, divides=True).code(value)}, {limits})")
        if isinstance(expr, Cast):
            value, to = expr.args
            target = f"{FLOAT_FORMATS[to.name].storage}{{}}" if isinstance(to, TypeName) else self._whole(to)
            return _Text(f"Fn::cast({replace(self, divides=True).code(value)}, {target})")
        if isinstance(expr, TableRead):
            return self._table_read(expr)
        if isinstance(expr, OfPlaces):
            return self._of_places(expr)
        if isinstance(expr, nodes.Draw):
            return _Text(f"Fn::uniform({', '.join(map(self._whole, expr.args))})")
        if isinstance(expr, Sigmoid) and is_negative(expr.args[0]):
            # Written so, it shares its exponential with the sigmoid of the opposite argument.
            return _Text(f"Fn::sigmoid(-{self._value(-expr.args[0]).at(_Binding.ATOM)})")
        if isinstance(expr, JUMPING):
            return replace(self, divides=True)._call(_FUNCTIONS[expr.func], *expr.args, number=number)
        return self._call("power" if expr.is_Pow else _FUNCTIONS[expr.func], *expr.args, number=number)

    def _table_read(self, expr: TableRead) -> _Text:
        name = expr.table.name
        is_integer = self.numbers[name] is Number.INTEGER
        element = ("Stored" if name in self.in_workspace else "Given") + ("Integer" if is_integer else "Real")
        arguments = [self._whole(argument) for argument in expr.args[1:]]
        if isinstance(expr, Load):
            arguments[1] = "true" if expr.is_there == 1 else self._truth(expr.is_there).code
        if not isinstance(expr, CountAbove):
            arguments.insert(0, f"{element}{{}}")
        return _Text(f"{self.identifiers[name]}.{_TABLE_READS[type(expr)]}({', '.join(arguments)})")

    def _of_places(self, expr: OfPlaces) -> _Text:
        first, *others = expr.args
        arguments = [f"{first.name}{{}}" if isinstance(first, TypeName) else self._whole(first)]
        arguments += map(self.code if expr.func is Share else self._whole, others)
        return _Text(f"places.{_OF_PLACES[expr.func]}({', '.join(arguments)})")

    def _call(self, function: str, *operands: Expr, number: Number = Number.REAL) -> _Text:
        arguments = ", ".join(self.code(operand, number) for operand in operands)
        return _Text(f"{_FUNCTION_SETS[number]}::{function}({arguments})")

    def _whole(self, expr: Expr) -> str:
        if isinstance(expr, Shifted):
            fields = [*map(self._whole, expr.args[:4]), *(self._truth(test).code for test in expr.args[4:])]
            return f"Shifted{{{', '.join(fields)}}}"
        if expr.is_Integer or is_whole(expr, numbers=self.numbers):
            return self.code(expr, Number.INTEGER)
        return f"Index({self.code(expr)})"

    def _truth(self, expr: Expr) -> _Text:
        if isinstance(expr, nodes.Less) and expr.args[1] == 0 and _is_inverse(expr.args[0]):
            return self._call("has_negative_reciprocal", expr.args[0].base)
        if expr.func in _COMPARISONS:
            number = Number.INTEGER if is_whole(*expr.args, numbers=self.numbers) else Number.REAL
            left, right = (self._value(side, number).at(_Binding.SUM) for side in expr.args)
            return _Text(f"{left} {_COMPARISONS[expr.func]} {right}", _Binding.COMPARISON)
        if isinstance(expr, Within):
            return _Text(f"is_within({', '.join(map(self._whole, expr.args))})")
        if expr.func in _CONNECTIVES:
            sides = (self._truth(side).at(_Binding.ATOM) for side in expr.args)
            return _Text(f" {_CONNECTIVES[expr.func]} ".join(sides), _Binding.LOGIC)
        if isinstance(expr, nodes.Negation):
            return _Text(f"!{self._truth(expr.args[0]).at(_Binding.ATOM)}")
        if expr.is_Symbol and self.numbers[expr.name] is Number.TRUTH:
            return _Text(self.identifiers[expr.name])
        return self._truth(nodes.Negation(nodes.Equal(expr, S.Zero)))


def _is_inverse(expr: Expr) -> bool:
    return bool(expr.is_Pow and expr.exp == -1)


def _constant(expr: Expr, number: Number) -> _Text | None:
    """A literal, unless the expression has nodes of ours, which only the kernel can evaluate."""
    binding = _Binding.PRODUCT if is_negative(expr) else _Binding.ATOM
    if expr.is_Integer and (number is Number.INTEGER or abs(expr) <= FLOAT_INTEGERS):
        # The least int64 has no literal.
        return _Text(f"({expr + 1} - 1)") if expr == -(2**63) else _Text(str(expr), binding)
    if number is Number.INTEGER:
        return None
    value = expr.evalf(30)
    if not value.is_Number:
        return None
    if abs(float(value)) == float("inf"):
        return _Text("-Fn::infinity()" if value < 0 else "Fn::infinity()", binding)
    return _Text(f"Real({float(value)!r})")
