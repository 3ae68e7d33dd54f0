"""Applies the rules and the max shift to each line, innermost node first."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sympy import Add, Expr, S, log

from opsmith.ir.algebra import names_read, node_count, product, reachable, ungroup, with_operands
from opsmith.ir.expr import Group, Select, group, names_in, operands_of
from opsmith.ir.folding import decided
from opsmith.ir.functions import Log1p
from opsmith.spec.model import Statement, Variant
from opsmith.spec.scalars import Unfit
from opsmith.stabilise.context import Context
from opsmith.stabilise.matching import Match, Matcher, instance, outline_of
from opsmith.stabilise.rules import RULES, Purpose, Rule
from opsmith.stabilise.shift import MAX_SHIFT, Shifter

_LONGEST_CHAIN = 10
# Branches repeat their operands, which must not multiply without end where they nest.
_MOST_NODES_TO_SPLIT = 300


@dataclass(frozen=True)
class _Place:
    """`tested` has the names that the enclosing branches test, and so have a form chosen for them already.

    `split` has the keys of what the enclosing rules have put into branches, and `steps` is how many more
    rewrites may follow from one another.
    """

    tested: frozenset[str] = frozenset()
    split: frozenset[Expr] = frozenset()
    steps: int = _LONGEST_CHAIN
    may_shift: bool = True

    def within(self, tested: Expr) -> "_Place":
        return replace(self, tested=self.tested | names_in(tested))

    def next(self) -> "_Place":
        return replace(self, steps=self.steps - 1)


class Rewriter:
    def __init__(self, variant: Variant, purpose: Purpose, opaque: Collection[str]) -> None:
        self._context = Context(variant, opaque)
        self._purpose = purpose
        self._rules = [rule for rule in RULES if purpose in rule.purposes]
        self._matcher, self._shifter = Matcher(self._context), Shifter(self._context)
        self._applied: list[str] = []
        self._stable: set[object] = set()

    def rewritten(self, lines: Sequence[Statement]) -> tuple[Statement, ...]:
        self._context.scope |= {line.name: line.axes for line in lines}
        done: dict[str, Statement] = {}
        for written in lines:
            line = self._line(written)
            added = self._shifter.lines
            waiting = {name: names_read(own.expr) for name, own in added.items() if name not in done}
            needed = reachable(names_read(line.expr), waiting)
            done |= {name: replace(added[name], location=line.location) for name in waiting if name in needed}
            done[line.name] = line
        return tuple(done.values())

    def _line(self, line: Statement) -> Statement:
        self._applied, self._shifter.owner = [], line.name
        # A backward has its forward's shifts.
        expr = ungroup(self._of(line.expr, _Place(may_shift=self._purpose is not Purpose.GRADIENTS)))
        if expr != ungroup(line.expr):
            line = replace(line, expr=expr, rewrites=tuple(dict.fromkeys((*line.rewrites, *self._applied))))
        self._context.define(line)
        return line

    def _of(self, expr: Expr, place: _Place, is_factor: bool = False) -> Expr:
        if expr.is_Atom or not (names := names_in(expr)) or self._context.is_split(expr):
            return expr
        question = (expr, place.tested & names, place.split, place.may_shift, is_factor)
        if question in self._stable:
            return expr
        result = self._with_stable_operands(expr, place)
        if place.steps and not (result.is_Atom or isinstance(result, Group)):
            with suppress(Unfit):
                result = self._node(result, place, is_factor)
        if result == expr:
            self._stable.add(question)
        return result

    def _with_stable_operands(self, expr: Expr, place: _Place) -> Expr:
        inner = place.within(expr.args[0]) if isinstance(expr, Select) else place
        old = operands_of(expr)
        new = tuple(self._of(operand, inner, expr.is_Mul) for operand in old)
        if new == old:
            return expr
        is_ordering = isinstance(expr, Group) and expr.args[0].is_Mul and new[0].is_Mul
        return Group(new[0]) if is_ordering else with_operands(expr, new)

    def _node(self, expr: Expr, place: _Place, is_factor: bool) -> Expr:
        if self._purpose is Purpose.GRADIENTS and expr.is_Add:
            expr = self._with_plain_terms_first(expr)
        outline = self._matcher.outline(expr)
        for rule in self._rules:
            is_possible = expr.is_Add if rule.regroups else outline_of(rule.before) <= outline
            if is_possible and (match := self._match(rule, expr, place)):
                return self._by_rule(rule, match, place)
        # A divisor waits for its product, which says what stands above the line.
        if not (is_factor and expr.is_Pow) and (shifted := self._shifted(expr, place)) is not None:
            return self._of(shifted, place.next())
        return expr

    def _match(self, rule: Rule, expr: Expr, place: _Place) -> Match | None:
        context = self._context
        if not rule.kinds <= context.kinds(expr) or (rule.branches and not self._may_split(expr, place)):
            return None
        tests = [rule.when, *[rule.when_differentiated] * (self._purpose is Purpose.SLOPES)]
        for match in self._matcher.matches(rule.before, expr, rule.regroups):
            found = {variable.name: value for variable, value in match.bindings.items()}
            if all(test(context, rest=match.rest, **found) for test in tests):
                return match
        return None

    def _may_split(self, expr: Expr, place: _Place) -> bool:
        is_settled = place.tested & names_in(expr) or (place.split and self._context.key(expr) in place.split)
        return not is_settled and node_count(expr) <= _MOST_NODES_TO_SPLIT

    def _by_rule(self, rule: Rule, match: Match, place: _Place) -> Expr:
        self._applied.append(rule.name)
        result, place = instance(rule.after, match.bindings), place.next()
        if rule.branches:
            whole, result = instance(rule.before, match.bindings), self._decided(result)
            if rule.is_final or not isinstance(result, Select):
                result = self._of(result, replace(place.within(result), may_shift=False))
            else:
                inner = replace(place, split=place.split | {self._context.key(whole)})
                result = Select(*(self._of(operand, inner) for operand in result.args))
            if isinstance(result, Select):
                self._context.note_split(result, whole)
            else:
                place = place.within(result)
        return self._of(ungroup(group(product(match.scale, result)) + match.rest), place)

    def _decided(self, branches: Expr) -> Expr:
        """The branch that is always taken, if the signs show one."""
        if not isinstance(branches, Select):
            return branches
        test, chosen, otherwise = branches.args
        left, right = test.args
        outcome = decided(test, self._context.signs(right - left)) if S.Zero in test.args else None
        return branches if outcome is None else chosen if outcome else otherwise

    def _shifted(self, expr: Expr, place: _Place) -> Expr | None:
        shifter, result, name = self._shifter, None, MAX_SHIFT
        if place.may_shift and isinstance(expr, log | Log1p):
            result = shifter.in_logarithm(expr)
        elif place.may_shift and expr.is_Add:
            result = shifter.in_sum(expr)
        elif expr.is_Mul or expr.is_Pow:
            result = shifter.in_product(expr) if place.may_shift else None
            if result is None:
                result, name = shifter.with_one_exponential(expr), "one exponential"
        self._applied += [] if result is None else [name]
        return result

    def _with_plain_terms_first(self, total: Expr) -> Expr:
        """A derived sum has no order. In `(1 - t) - sigmoid(-x)` the large terms cancel first."""
        plain = [term for term in total.args if self._context.is_plain(term)]
        if not 2 <= len(plain) < len(total.args):
            return total
        return Group(Add(*plain)) + Add(*(term for term in total.args if term not in plain))
