"""Proves that a formula equals the derived gradient in every case."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from sympy import Expr, S, Symbol

from opsmith.ir import expr as nodes
from opsmith.ir import signs
from opsmith.verify.budget import OutOfSteps, limited
from opsmith.verify.program import DERIVED, FORMULA, SIZE_LIMIT, Program, domain_of
from opsmith.verify.symbolic import display
from opsmith.verify.symbolic.atoms import Atoms
from opsmith.verify.symbolic.bounds import Impossible
from opsmith.verify.symbolic.case import Case, MaybeUndefined, Split, Undefined, Unsupported, explore
from opsmith.verify.symbolic.poly import Kind, Poly
from opsmith.verify.symbolic.rewrite import rewrite
from opsmith.verify.symbolic.translate import Translator
from opsmith.verify.symbolic.zero import is_zero

PROOF_STEPS = 100_000
MAX_SHOWN_TERMS = 12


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
    if program.indexing:
        return Gap("there is no rule for reads by index")
    try:
        with limited(steps=steps):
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
        self._root = Case(Atoms(), rewrite, self._is_excluded)
        sides = frozenset((loop, 0) for loop in program.variant.pair_loops)
        self._translator = Translator(program, {}, sides)
        forward = replace(self._translator, is_forward=True)
        self._forward = forward.on_every_side(frozenset(program.variant.loops))
        self._declare_axes()
        self._learn_domain()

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
            found = explore(self._root, partial(self._gap_in_case, translator, gradient))
            yield from (gap for _, gap in found if gap)

    def _gap_in_case(self, translator: Translator, gradient: str, case: Case) -> Gap | None:
        if not translator.holds(case, self._given):
            return None
        right = None
        try:
            right = translator.value(case, Symbol(DERIVED + gradient))
            difference = translator.value(case, Symbol(FORMULA + gradient)) - right
            if is_zero(case, difference, where_claimed=True):
                return None
        except (Undefined, MaybeUndefined) as error:
            # Where the chain rule itself gives no value, as at sqrt(0), nothing is claimed.
            is_unclaimed = right is None and isinstance(error, Undefined)
            if is_unclaimed or all(result for _, result in explore(case, Case.is_negligible)):
                return None
            return Gap("it may have no value where the forward has one", None, _conditions(case))
        if all(is_excluded for _, is_excluded in explore(case, self._is_excluded)):
            return None
        shown = None
        if len(difference.terms) <= MAX_SHOWN_TERMS:
            shown = display.factored_expression(case.atoms.factors(difference))
        return Gap("its difference from the gradient did not reduce to zero", shown, _conditions(case))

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
            if size is None or not size.is_integer:
                label = nodes.Size(Symbol(loop))
                size = Poly.atom(atoms.variable(label, signs=signs.POSITIVE, is_integer=True))
            index = atoms.variable(Symbol(loop), frozenset([loop]), signs=signs.NONNEGATIVE, is_integer=True)
            atoms.sizes[loop], atoms.indices[loop] = size, index
            root.bounds.learn(size, signs.POSITIVE)
            root.bounds.record(Poly.number(SIZE_LIMIT) - size, signs.POSITIVE)
            root.bounds.record(size - Poly.atom(index), signs.POSITIVE)

    def _learn_domain(self) -> None:
        """What every element must satisfy for the forward to have a value, such as x > 0 under log(x)."""
        for operand, needed in filter(None, map(domain_of, _unconditional(self._program))):
            for forward in self._forward if needed != signs.ANY else []:
                with suppress(Split, Undefined, MaybeUndefined):
                    self._root.bounds.learn(forward.value(self._root, operand), needed)
        self._root.forget_cases()


def _unconditional(program: Program) -> list[Expr]:
    """The nodes of the forward without whose value it has none, operands first."""
    order = program.forward_nodes
    always = set(program.outputs)
    for node in reversed(order):
        if node in always and not isinstance(node, (nodes.Select, nodes.Condition)):
            always.update(program.operands(node))
    return [node for node in order if node in always]


def _conditions(case: Case) -> tuple[Expr, ...]:
    return tuple(display.condition(poly, frozenset([sign])) for poly, sign in case.assumptions)
