"""Makes each atom once."""

import re
from collections.abc import Hashable
from typing import Any

import sympy
from sympy import Expr

from opsmith.ir.expr import Axes
from opsmith.ir.signs import ANY, NONNEGATIVE, NONZERO, POSITIVE, Signs
from opsmith.verify.symbolic.factors import Factors, factorize
from opsmith.verify.symbolic.poly import NOTHING, ODD_AND_INCREASING, ONE, Atom, Kind, Poly

_SIGNS = {Kind.EXP: POSITIVE, Kind.INFINITY: POSITIVE, Kind.PARITY: NONZERO, Kind.INDICATOR: NONNEGATIVE}

# Further indices along a loop have its name and a mark: for the gradient's element, for the upstream one, for
# a sum on the way between them, and `'` for a sum inside another. The last index runs over all integers.
HERE, THERE, SUMMED, UNBOUNDED = "@", "#", "+", "<step>"


def loop_of(index: str) -> str:
    return re.split(f"[{HERE}{THERE}{SUMMED}']", index)[0]


class Atoms:
    """The atoms of one proof, and what is known about them in every case."""

    def __init__(self) -> None:
        self._atoms: dict[Hashable, Atom] = {}
        self._factors: dict[Poly, Factors] = {}
        self.sizes: dict[str, Poly] = {UNBOUNDED: NOTHING}

    def index(self, name: str) -> Atom:
        """Its loop must have a size."""
        self.sizes.setdefault(name, self.sizes[loop_of(name)])
        axes = frozenset([] if name.endswith((HERE, THERE)) else [name])
        signs = ANY if name == UNBOUNDED else NONNEGATIVE
        return self.variable(sympy.Symbol(name), axes, signs=signs, is_integer=True)

    def of_kind(self, kind: Kind) -> list[Atom]:
        return [atom for atom in self._atoms.values() if atom.kind is kind]

    def factors(self, poly: Poly) -> Factors:
        if poly not in self._factors:
            self._factors[poly] = factorize(poly)
        return self._factors[poly]

    def pi(self) -> Poly:
        return Poly.atom(self.variable(sympy.pi, signs=POSITIVE))

    def variable(self, label: Expr, axes: Axes = frozenset(), **traits: Any) -> Atom:
        if label not in self._atoms:
            self._atoms[label] = Atom(len(self._atoms), Kind.VARIABLE, NOTHING, axes, label=label, **traits)
        return self._atoms[label]

    def make(
        self, kind: Kind, argument: Poly = NOTHING, bound: Axes = frozenset(), accepted: Signs = ANY
    ) -> Atom:
        key = (kind, argument, bound, accepted)
        if key in self._atoms:
            return self._atoms[key]
        relation = None
        if kind is Kind.SIN:
            relation = (2, ONE - Poly.atom(self.make(Kind.COS, argument), 2))
        atom = self._atoms[key] = Atom(
            serial=len(self._atoms),
            kind=kind,
            argument=argument,
            axes=argument.axes - bound,
            signs=_SIGNS.get(kind, ANY),
            bound=bound,
            accepted=accepted,
            inner=argument.deep_atoms.union(*(self.sizes[axis].atoms for axis in bound)),
            is_integer=kind in (Kind.INDICATOR, Kind.FLOOR) or (bool(bound) and argument.is_integer),
            is_upstream=any(inner.is_upstream for inner in argument.atoms),
            relation=relation,
        )
        if kind is Kind.ELEMENT:
            (tensor,) = (inner for inner in argument.atoms if inner.is_marker)
            atom.signs, atom.is_integer = tensor.signs, tensor.is_integer
        elif kind is Kind.BASE:
            atom.relation = (1, argument)
        elif kind is Kind.PARITY:
            atom.relation = (2, ONE)
        elif kind is Kind.INDICATOR:
            atom.relation = (2, Poly.atom(atom))
        if kind is Kind.LOG:
            atom.same_sign_as = argument - ONE
        elif kind is Kind.BASE or kind in ODD_AND_INCREASING:
            atom.same_sign_as = argument
        return atom
