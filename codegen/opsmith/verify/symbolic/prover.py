"""Proves that a formula equals the derived gradient in every case."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from sympy import Expr, S, Symbol

from opsmith.ir import expr as nodes
from opsmith.ir import signs
from opsmith.verify.budget import OutOfSteps, limited
from opsmith.verify.program import DERIVED, FORMULA, SIZE_LIMIT, Program, domain_of
from opsmith.verify.symbolic import display
from opsmith.verify.symbolic.atoms import HERE, THERE, Atoms
from opsmith.verify.symbolic.bounds import Impossible
from opsmith.verify.symbolic.case import Case, MaybeUndefined, Split, Undefined, Unsupported, explore
from opsmith.verify.symbolic.indexed import IndexedTranslator
from opsmith.verify.symbolic.paths import Path, Paths
from opsmith.verify.symbolic.poly import NOTHING, Kind, Poly
from opsmith.verify.symbolic.rewrite import rewrite
from opsmith.verify.symbolic.translate import Translator
from opsmith.verify.symbolic.zero import is_zero

PROOF_STEPS = 100_000
# Each read by index has cases of its own, at the ends of its axis.
INDEXED_SHARE = 10
MAX_SHOWN_TERMS = 12

Side = Callable[[Case], Poly]


@dataclass(frozen=True)
class Gap:
    """Why a proof fell short. `difference` is the formula minus the gradient, in the case `where`."""

    reason: str
    difference: Expr | None = None
    where: tuple[Expr, ...] = ()


TOO_LARGE = Gap("the algebra grows too large")


def find_gap(
    program: Program,
    gradient: str,
    *,
    given: Expr = S.One,
    with_kinks: bool = True,
    with_any_labels: bool = False,
    steps: int = PROOF_STEPS,
) -> Gap | None:
    """None if the formula for this gradient is proved wherever the condition `given` holds."""
    try:
        with limited(steps=steps * (INDEXED_SHARE if program.indexing else 1)):
            if program.indexing:
                return _IndexedProof(program, given, with_kinks).gap(gradient)
            admitted = S.One if with_any_labels else program.admitted
            return _Proof(program, given, admitted, with_kinks).gap(gradient)
    except (OutOfSteps, RecursionError):
        return TOO_LARGE
    except Unsupported as error:
        return Gap(str(error))
    except Impossible:
        return Gap("the forward has no value anywhere")


class _Proof:
    def __init__(self, program: Program, given: Expr, admitted: Expr, with_kinks: bool) -> None:
        self._program = program
        self._given = given
        self._admitted = admitted
        self._with_kinks = with_kinks
        self._root = Case(Atoms(), rewrite, self._is_excluded, keeps_integers=bool(program.indexing))
        self._translator, self._forward = self._translators()
        self._declare_axes()
        self._learn_domain()

    def _translators(self) -> tuple[Translator, list[Translator]]:
        """One for the gradients, and those that show where the forward has a value."""
        variant = self._program.variant
        own = Translator(self._program, {}, frozenset((loop, 0) for loop in variant.pair_loops))
        return own, replace(own, is_forward=True).on_every_side(frozenset(variant.loops))

    def gap(self, gradient: str) -> Gap | None:
        units = self._units()
        gap = next(self._gaps(gradient), None)
        if gap and units != self._units():
            # Only now are the atoms known in which others are to be written, such as the smallest angles.
            self._root.forget_cases()
            return next(self._gaps(gradient), None)
        return gap

    def _units(self) -> int:
        return sum(len(self._root.atoms.of_kind(kind)) for kind in (Kind.COS, Kind.OPAQUE))

    def _gaps(self, gradient: str) -> Iterator[Gap]:
        for translator in self._translator.on_every_side(self._program.variant.scope[gradient]):
            right, claimed = (
                partial(translator.value, expr=Symbol(s + gradient)) for s in (DERIVED, FORMULA)
            )
            found = explore(self._root, partial(self._gap_in_case, translator, right, claimed))
            yield from (gap for _, gap in found if gap)

    def _gap_in_case(self, translator: Translator, derived: Side, formula: Side, case: Case) -> Gap | None:
        if not translator.holds(case, self._given):
            return None
        right = None
        try:
            right = derived(case)
            difference = formula(case) - right
            if is_zero(case, difference, where_claimed=True):
                return None
        except (Undefined, MaybeUndefined) as error:
            # Where the chain rule itself gives no value, as at sqrt(0), nothing is claimed.
            is_unclaimed = right is None and isinstance(error, Undefined)
            if is_unclaimed or all(result for _, result in explore(case, Case.is_negligible)):
                return None
            return self._gap("it may have no value where the forward has one", case)
        if all(is_excluded for _, is_excluded in explore(case, self._is_excluded)):
            return None
        return self._gap("its difference from the gradient did not reduce to zero", case, difference)

    def _gap(self, reason: str, case: Case, difference: Poly | None = None) -> Gap:
        shown = None
        if difference is not None and len(difference.terms) <= MAX_SHOWN_TERMS:
            shown = display.factored_expression(case.atoms.factors(difference))
        where = tuple(display.condition(poly, frozenset([sign])) for poly, sign in case.assumptions)
        return Gap(reason, shown, where)

    def _is_excluded(self, case: Case) -> bool:
        if not self._with_kinks and case.is_at_kink():
            return True
        try:
            for forward in self._forward:
                if not forward.holds(case, self._admitted):
                    return True
                for output in self._program.outputs:
                    forward.value(case, output)
        except (Undefined, MaybeUndefined) as error:
            return isinstance(error, Undefined)
        return False

    def _declare_axes(self) -> None:
        root, atoms, tied = self._root, self._root.atoms, self._program.tied_sizes
        for loop in (*(loop for loop in self._program.variant.loops if loop not in tied), *tied):
            size = None
            if loop in tied:
                with suppress(Split, Undefined):
                    size = self._translator.value(root, tied[loop])
            # The number of windows along an axis seldom matters, and its bounds are costly.
            if size is None or not size.is_integer or (root.keeps_integers and size.contains(Kind.FLOOR)):
                label = nodes.Size(Symbol(loop))
                size = Poly.atom(atoms.variable(label, signs=signs.POSITIVE, is_integer=True))
            atoms.sizes[loop] = size
            root.bounds.learn(size, signs.POSITIVE)
            self._declare_index(loop)

    def _declare_index(self, loop: str) -> None:
        self._root.bounds.record(Poly.number(SIZE_LIMIT) - self._root.size(loop), signs.POSITIVE)
        self._root.index(loop)

    def _learn_domain(self) -> None:
        """What every element must satisfy for the forward to have a value, such as x > 0 under log(x)."""
        for operand, needed in filter(None, map(domain_of, self._program.unconditional)):
            for forward in self._forward if needed != signs.ANY else []:
                with suppress(Split, Undefined, MaybeUndefined):
                    self._root.bounds.learn(forward.value(self._root, operand), needed)
        self._root.forget_cases()


class _IndexedProof(_Proof):
    """For a program that reads by index. It makes no use of the labels' being valid."""

    def __init__(self, program: Program, given: Expr, with_kinks: bool) -> None:
        self._paths = Paths(program)
        super().__init__(program, given, S.One, with_kinks)

    def _translators(self) -> tuple[Translator, list[Translator]]:
        self._own = IndexedTranslator(self._program, {}, frozenset(), placed=self._paths.placed)
        return self._own, [replace(self._own, is_forward=True)]

    def _declare_index(self, loop: str) -> None:
        """Its range is recorded where it is used, and so are the facts that its size has brought."""
        self._root.bounds.forget(Kind.FLOOR)
        self._root.values.clear()

    def _gaps(self, gradient: str) -> Iterator[Gap]:
        program, forward = self._program, replace(self._own, is_forward=True)
        loops = sorted(program.variant.scope[gradient])
        derived = self._paths.of(Symbol(DERIVED + gradient), loops)
        self._paths.partial.clear()
        formula = self._paths.of(Symbol(FORMULA + gradient), loops)
        self._forward = [forward]
        for factor in self._paths.partial:
            yield from self._unequal(lambda _: NOTHING, partial(self._own.value, expr=factor))
        for upstream in dict.fromkeys(path.upstream for path in derived + formula):
            here = self._places(loops, HERE)
            there = self._places(program.tensors[upstream].loops if upstream else (), THERE)
            self._forward = [forward.at(here | there), forward.at(there | here), forward]
            sides = ([path for path in paths if path.upstream == upstream] for paths in (derived, formula))
            yield from self._unequal(*(partial(self._total, paths) for paths in sides))

    def _places(self, loops: Iterable[str], mark: str) -> dict[str, Poly]:
        return {loop: self._root.index(loop + mark) for loop in loops}

    def _total(self, paths: Sequence[Path], case: Case) -> Poly:
        return Poly.total([self._own.path(case, path) for path in paths])

    def _unequal(self, right: Side, claimed: Side) -> Iterator[Gap]:
        found = explore(self._root, partial(self._gap_in_case, self._own, right, claimed))
        return (gap for _, gap in found if gap)

    def _gap(self, reason: str, case: Case, difference: Poly | None = None) -> Gap:
        """The case is in terms of one upstream element, and would mean nothing to a reader."""
        return Gap(reason)
