"""Cases: assumptions about signs, made on demand.

Code that needs a sign that is not known raises `Split`, and `explore` runs it again under each possibility.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import NoReturn, TypeVar

from opsmith.ir.expr import Axes
from opsmith.ir.signs import NONNEGATIVE, NONZERO, POSITIVE, ZERO, Signs, of_number
from opsmith.verify.budget import OutOfSteps, spend
from opsmith.verify.symbolic.atoms import UNBOUNDED, Atoms
from opsmith.verify.symbolic.bounds import Bounds, Impossible
from opsmith.verify.symbolic.poly import HALF, NOTHING, ONE, Atom, Kind, Poly

Result = TypeVar("Result")
MAX_ASSUMPTIONS = 40
STEPS_PER_CASE = 50


class Split(Exception):
    """The sign of this polynomial is needed."""

    def __init__(self, poly: Poly) -> None:
        self.poly = poly


class Undefined(Exception):
    """An expression has no real value anywhere in this case."""


class MaybeUndefined(Exception):
    """An expression may lack a real value in a part of this case."""


class Unsupported(Exception):
    """The prover has no rule for this."""


@dataclass(eq=False)
class Case:
    """Assumptions about one element, at whichever indices. `is_null_set`: they leave a set of measure zero.

    `restate` applies a case's equalities and settles its indicators. `excludes` says whether a case lies
    outside of what is claimed. With `keeps_integers`, no integer is solved for as a quotient.
    """

    atoms: Atoms
    restate: Callable[["Case", Poly], Poly]
    excludes: Callable[["Case"], bool]
    root: "Case | None" = None
    assumptions: tuple[tuple[Poly, int], ...] = ()
    solved: dict[Atom, Poly] = field(default_factory=dict)
    is_null_set: bool = False
    keeps_integers: bool = False

    def __post_init__(self) -> None:
        self.bounds = Bounds(self.atoms, lambda axes: self.without(axes).bounds)
        self.values: dict[Hashable, Poly] = {}
        self._children: dict[tuple[Poly, int], Case] = {}

    def signs(self, poly: Poly) -> Signs:
        return self.bounds.signs(poly)

    def rewrite(self, poly: Poly) -> Poly:
        return self.restate(self, poly)

    def size(self, axis: str) -> Poly:
        return self.rewrite(self.atoms.sizes[axis])

    def index(self, name: str) -> Poly:
        """Its range becomes a fact only here, since unused facts slow every question down."""
        value = self.rewrite(Poly.atom(self.atoms.index(name)))
        if name != UNBOUNDED:
            self.bounds.record(value, NONNEGATIVE)
            self.bounds.record(self.size(name) - value, POSITIVE)
        return value

    def is_negligible(self) -> bool:
        """Whether a formula may lack a value here. Asking for the domain can show this to be a null set."""
        return self.is_null_set or self.excludes(self) or self.is_null_set

    def is_at_kink(self) -> bool:
        zeros = (poly for poly, sign in self.assumptions if sign == 0 and is_almost_never_zero(poly))
        return any(atom.is_differentiated for poly in zeros for atom in poly.deep_atoms)

    def holds(self, poly: Poly, wanted: Signs) -> bool:
        """Whether the polynomial's sign is among those wanted."""
        possible = self.signs(poly)
        if possible <= wanted or not possible & wanted:
            return possible <= wanted
        self.split(poly)

    def split(self, poly: Poly) -> NoReturn:
        """Ask for the sign of the first factor that leaves the polynomial's sign open."""
        bases = [base for base, _ in self.atoms.factors(poly).powers if len(self.signs(base)) > 1]
        base = max(bases, key=lambda base: self.signs(base) >= NONZERO, default=poly)
        if len(base.terms) == 1 and (simpler := base.atoms[0].same_sign_as) is not None:
            self.split(simpler)
        if base != poly and base.terms and len(self.atoms.factors(base).powers) > 1:
            self.split(base)
        raise Split(base)

    def without(self, axes: Axes) -> "Case":
        """The case inside a reduction, where what was assumed of one index does not hold for the others."""
        case = self.root or self
        for poly, sign in self.assumptions:
            if not poly.axes & axes:
                case = case.assume(poly, sign)
        return case

    def forget_cases(self) -> None:
        """Make later cases start from all that this one has learnt."""
        self._children.clear()
        self.values.clear()

    def assume(self, poly: Poly, sign: int) -> "Case":
        if (poly, sign) in self._children:
            return self._children[poly, sign]
        spend(STEPS_PER_CASE)
        if len(self.assumptions) == MAX_ASSUMPTIONS:
            raise OutOfSteps
        child = replace(self, root=self.root or self, solved=dict(self.solved))
        child.assumptions += ((poly, sign),)
        child.bounds.facts = self.bounds.facts | {poly: frozenset([sign])}
        # Registered early, for rewriting a fact may come back to this case through `without`.
        self._children[poly, sign] = child
        try:
            if sign == 0:
                child.is_null_set |= is_almost_never_zero(poly)
                child._solve(self._rewritten(poly))
            elif self.keeps_integers and poly.is_integer:
                child._tighten(self._rewritten(poly).scaled(sign) - ONE)
            child._rewrite_facts()
        except BaseException:
            del self._children[poly, sign]
            raise
        return child

    def _rewritten(self, poly: Poly) -> Poly:
        try:
            return self.rewrite(poly)
        except (Split, Undefined):
            return poly

    def _tighten(self, slack: Poly) -> None:
        """Draw what follows from an integer's not being negative."""
        if slack.scaled(HALF).is_integer:
            slack = slack.scaled(HALF)
        if self.signs(slack) == ZERO:
            return self._solve(slack)
        for atom in slack.atoms:
            slope = slack.terms.get(((atom, 1),), 0)
            if atom.kind is Kind.FLOOR and slope and len(slack.by_power(atom)[1].terms) == 1:
                # In terms of the dividend, which multiplies the bound through by the divisor.
                bound = atom.argument - Poly.atom(atom) - (NOTHING if slope > 0 else ONE)
                self.bounds.learn(slack + bound.scaled(slope), NONNEGATIVE if slope > 0 else POSITIVE)

    def _solve(self, poly: Poly) -> None:
        """Turn `poly = 0` into a value for one atom, where it is linear in one."""
        terms = (Poly({monomial: factor}) for monomial, factor in poly.terms.items())
        if len(poly.terms) > 1 and all(self.signs(term) <= NONNEGATIVE for term in terms):
            # A sum of squares is 0 only where each is.
            for monomial in poly.terms:
                if len(monomial) == 1 and monomial[0][1] > 1:
                    self._solve(Poly.atom(monomial[0][0]))
            if not self.solved.keys().isdisjoint(poly.atoms):
                return
        for atom in sorted(poly.atoms, key=_order_of_solving):
            coefficients = poly.by_power(atom)
            slope, rest = coefficients.get(1, NOTHING), coefficients.get(0, NOTHING)
            if (
                atom.kind in (Kind.VARIABLE, Kind.ELEMENT, Kind.SUM, Kind.MAX, Kind.FLOOR)
                and atom not in self.solved
                and not (atom.label is not None and atom.label.is_number)
                and set(coefficients) <= {0, 1}
                and atom not in slope.deep_atoms | rest.deep_atoms
                and len(slope.terms) == 1
                and 0 not in self.signs(slope)
                and not (self.keeps_integers and atom.is_integer and not (rest * slope**-1).is_integer)
            ):
                self.bounds.record(Poly.atom(atom), atom.signs)
                self.solved[atom] = -rest * slope**-1
                return

    def _rewrite_facts(self) -> None:
        if not self.solved:
            return
        for poly, possible in list(self.bounds.facts.items()):
            if (rewritten := self._rewritten(poly)) == poly:
                continue
            if rewritten.is_number and not of_number(rewritten.constant) <= possible:
                raise Impossible
            self.bounds.learn(rewritten, possible)


def _order_of_solving(atom: Atom) -> tuple[int, ...]:
    return atom.is_integer, -len(atom.axes), atom.kind is Kind.ELEMENT, -atom.serial


def is_almost_never_zero(poly: Poly) -> bool:
    """Whether the polynomial is zero only on a set of measure zero, whatever the sizes and other integers.

    That takes one that is smooth in a real variable, and that no value of the integers can make constant.
    """
    if poly.contains(Kind.ELEMENT) and any(_is_free_in(poly, atom) for atom in poly.atoms):
        return True
    is_opaque = any(atom.bound and atom.kind is not Kind.SUM for atom in poly.deep_atoms)
    if is_opaque or poly.contains(Kind.INDICATOR, Kind.OPAQUE, Kind.FLOOR) or not _reals_in(poly):
        return False
    # Inverse functions cancel in ways that the polynomials do not show, as in atan(tan(x)) - x.
    if poly.contains(Kind.ATAN, Kind.ERFINV):
        return False
    if _reals_in(poly) == {atom for atom in poly.deep_atoms if atom.label and not atom.label.is_number}:
        return True
    for atom in filter(_varies, poly.atoms):
        others = [other for other in poly.atoms if other is not atom]
        if atom.kind is Kind.VARIABLE:
            # These can come to a power of it, as exp(n * log(x)) and a sum of one term do.
            others = [o for o in poly.deep_atoms if o.kind in (Kind.LOG, Kind.BASE, Kind.SUM)]
        if _reals_in(Poly.atom(atom)) - _reals_in(Poly.total(map(Poly.atom, others))):
            slopes = [slope for power, slope in poly.by_power(atom).items() if power]
            if any(map(_is_seldom_zero, slopes)):
                return True
    return False


def _is_free_in(poly: Poly, atom: Atom) -> bool:
    """Whether the polynomial is linear in this real variable, which nothing else in it depends on."""
    own = _reals_in(Poly.atom(atom))
    if not (atom.is_continuous or _is_real_element(atom)) or len(own) != 1:
        return False
    parts = poly.by_power(atom)
    is_alone = all(own.isdisjoint(part.deep_atoms) for part in parts.values())
    return is_alone and parts.keys() - {0} == {1} and _is_seldom_zero(parts[1])


def _is_real_element(atom: Atom) -> bool:
    return atom.kind is Kind.ELEMENT and any(inner.is_continuous for inner in atom.argument.atoms)


def _reals_in(poly: Poly) -> set[Atom]:
    """The elements of one tensor count as one, since their indices may be equal."""
    return {atom for atom in poly.deep_atoms if atom.is_continuous}


def _varies(atom: Atom) -> bool:
    if atom.kind is Kind.ELEMENT:
        return _is_real_element(atom)
    return atom.is_continuous or is_almost_never_zero(atom.argument)


def _is_seldom_zero(poly: Poly) -> bool:
    if len(poly.terms) > 1:
        return is_almost_never_zero(poly)
    ((monomial, _),) = poly.terms.items()
    return all(power < 0 or 0 not in atom.signs or _varies(atom) for atom, power in monomial)


def branches(case: Case, poly: Poly) -> Iterator[tuple[int, Case]]:
    """The cases for each sign that the polynomial can have, its boundary last."""
    possible = case.signs(poly)
    for sign in (1, -1, 0):
        if sign in possible:
            try:
                child = case.assume(poly, sign)
            except Impossible:
                continue
            yield sign, child


def explore(case: Case, compute: Callable[[Case], Result]) -> Iterator[tuple[Case, Result]]:
    """The result in each of a set of cases that together cover this one."""
    try:
        result = compute(case)
    except Impossible:
        return
    except Split as split:
        needed = split.poly
    else:
        yield case, result
        return
    for _, child in branches(case, needed):
        yield from explore(child, compute)
