"""The nodes by which a row's places meet (teams.py). runtime/schedules/direct/ranking.h computes them."""

from sympy import Function

from opsmith.ir.forms import Monoid

RANKED = Monoid("Ranked", lambda column, _: column)


class OfPlaces(Function):
    """A call of the maths' member `places`."""


class Share(OfPlaces):
    """`Share(slot, value)`: puts each place's value in a slot, and is that slot."""


class ShareIndex(Share):
    """The same for an index."""


class Total(OfPlaces):
    """`Total(monoid, slot)`: the reduction of its values. The monoid is the `TypeName` of its struct."""


class SumWhere(OfPlaces):
    """`SumWhere(values, indices, target)`: the sum of the values whose index is `target`."""
