"""Restates a polynomial under a case: solved atoms get their values, and indicators are settled."""

from opsmith.verify.symbolic import functions
from opsmith.verify.symbolic.case import Case, Undefined
from opsmith.verify.symbolic.poly import NOTHING, ONE, Atom, Kind, Monomial, Poly
from opsmith.verify.symbolic.reductions import REDUCTIONS, selected_term, sequence_over
from opsmith.verify.symbolic.rules import RULES


def rewrite(case: Case, poly: Poly) -> Poly:
    if not any(_changes(case, atom) for atom in poly.atoms):
        return poly
    return Poly.total(_term(case, monomial).scaled(factor) for monomial, factor in poly.terms.items())


def _changes(case: Case, atom: Atom) -> bool:
    return atom.kind is Kind.INDICATOR or atom in case.solved or not atom.inner.isdisjoint(case.solved)


def _term(case: Case, monomial: Monomial) -> Poly:
    if not _guards_hold(case, [atom for atom, _ in monomial if atom.kind is Kind.INDICATOR]):
        return NOTHING
    results = [ONE]
    for atom, power in monomial:
        if atom.kind is Kind.INDICATOR:
            continue
        if not _changes(case, atom):
            results.append(Poly.atom(atom, power))
        elif atom.kind is Kind.EXP:
            results.append(functions.exp(case, rewrite(case, atom.argument).scaled(power)))
        else:
            if atom not in case.values:
                case.values[atom] = _atom(case, atom)
            results.append(functions.power(case, case.values[atom], power))
    return Poly.product(results)


def _guards_hold(case: Case, indicators: list[Atom]) -> bool:
    """A term's other factors, other indicators too, may have a value only where an indicator holds."""
    is_undefined = False
    for atom in reversed(indicators):
        try:
            if not case.holds(rewrite(case, atom.argument), atom.accepted):
                return False
        except Undefined:
            is_undefined = True
    if is_undefined:
        raise Undefined
    return True


def _atom(case: Case, atom: Atom) -> Poly:
    if atom in case.solved:
        return rewrite(case, case.solved[atom])
    if atom.bound:
        return _reduction(case, atom)
    argument = rewrite(case, atom.argument)
    match atom.kind:
        case Kind.BASE:
            return argument
        case Kind.PARITY:
            return functions.parity(case, argument)
        case Kind.OPAQUE | Kind.ELEMENT:
            made = case.atoms.make(atom.kind, argument)
            is_settled = made in case.solved and not case.solved[made].contains(Kind.ELEMENT)
            return rewrite(case, case.solved[made]) if is_settled else Poly.atom(made)
    return RULES[atom.kind.value](case, argument)


def _reduction(case: Case, atom: Atom) -> Poly:
    is_sequence = atom.kind is Kind.SEQUENCE
    if not is_sequence and all(case.size(axis) == ONE for axis in atom.bound):
        return rewrite(case, atom.argument)
    if (term := selected_term(case, atom)) is not None:
        return term
    inside = case.without(atom.bound)
    if atom.inner.isdisjoint(inside.solved):
        return Poly.atom(atom)
    over = sequence_over if is_sequence else REDUCTIONS[atom.kind.value].over
    result = over(inside, atom.bound, lambda inner: rewrite(inner, atom.argument))
    return result if atom in result.atoms else rewrite(case, result)
