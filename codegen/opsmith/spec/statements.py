"""Binds lines to a variant's names: the forward, and each documented formula."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sympy import Symbol

from opsmith.errors import SpecError
from opsmith.ir.expr import Axes, axes_of
from opsmith.spec.lines import Line
from opsmith.spec.model import Documented, Statement, Variant, gradient_name
from opsmith.spec.namespace import Namespace
from opsmith.spec.shallow import in_parts
from opsmith.spec.translate import translate, translate_as_written
from opsmith.spec.wording import listed, nearest, quoted, suggestion
from opsmith.spec.yaml.layers import Formula


def bind_forward(variant: Variant, blocks: Sequence[Sequence[Line]]) -> tuple[Statement, ...]:
    """`variant` has its declarations, but no forward yet."""
    lines = _by_target([line for block in blocks for line in block])
    results = {tensor.name: tensor for tensor in variant.results}
    for name, tensor in results.items():
        if name not in lines:
            kind = "output" if tensor in variant.outputs else "saved tensor"
            meant = nearest(name, [target for target in lines if target not in results])
            hint = f"did you mean it where the forward assigns {quoted(meant)}?" if meant else ""
            raise SpecError(f"the {kind} {quoted(name)} is never assigned", tensor.location, hint)
    names = Namespace.of(variant)
    names.announce(list(lines))
    statements = []
    for line in _in_order(blocks):
        expr = translate(line, names)
        statement = Statement(line.target, expr, axes_of(expr, names.scope), line.text, line.location)
        if line.target in results:
            _check_reduced(variant, line, statement.axes - variant.scope[line.target])
            statement = replace(statement, axes=variant.scope[line.target], dtype=results[line.target].dtype)
        statements += in_parts(statement, names)
        # Only a nesting that is past the limit before it cancels can fail here.
        with suppress(SpecError):
            statements[-1] = statements[-1].with_written(translate_as_written(line, names))
        names.define(line.target, statement)
    return tuple(statements)


def _by_target(lines: Sequence[Line]) -> dict[str, Line]:
    found: dict[str, Line] = {}
    for line in lines:
        if (first := found.setdefault(line.target, line)) is not line:
            hint = f"it is first assigned at {first.location}; give the new value a new name"
            raise SpecError(f"{quoted(line.target)} is assigned twice", line.location, hint)
    return found


def _in_order(blocks: Sequence[Sequence[Line]]) -> Iterator[Line]:
    """Each block's lines in their own order, after the lines of other blocks that they read."""
    block_of = {line.target: number for number, block in enumerate(blocks) for line in block}
    remaining = [list(reversed(block)) for block in blocks]

    def lines_up_to(name: str, waiting: frozenset[int]) -> Iterator[Line]:
        number = block_of.get(name)
        # A name in a block that is itself waiting is part of a cycle, which translating reports.
        while name in block_of and number is not None and number not in waiting:
            line = remaining[number].pop()
            for needed in line.names:
                yield from lines_up_to(needed, waiting | {number})
            del block_of[line.target]
            yield line

    for block in filter(None, blocks):
        yield from lines_up_to(block[-1].target, frozenset())


def _check_reduced(variant: Variant, line: Line, extra: Axes) -> None:
    if loops := [loop for loop in variant.loops if loop in extra]:
        target, noun = quoted(line.target), "axis" if len(loops) == 1 else "axes"
        cause = f"{target} lacks the {noun} {listed(loops)}, which the right-hand side leaves unreduced"
        hint = f"reduce it, as in `Sum(..., {', '.join(loops)})`, or add to the axes of {target}"
        raise SpecError(cause, line.location, hint)


def bind_formulas(variant: Variant, formulas: Sequence[Formula]) -> tuple[Documented, ...]:
    names = Namespace.of(variant)
    names.values.update({name: Symbol(name) for name in map(gradient_name, variant.upstream)})
    names.scope.update(variant.scope)
    return tuple(_bind_formula(formula, names.copy()) for formula in formulas)


def _bind_formula(formula: Formula, names: Namespace) -> Documented:
    variant, lines = names.variant, _by_target(formula.lines)
    wanted = [gradient_name(name) for name in variant.wrt]
    _check_targets(formula, names, [name for name in wanted if name not in lines])
    gradients = tuple(target for target in lines if target in wanted)
    if not gradients:
        hint = f"assign {listed(wanted, 'or')}" if wanted else "no input takes one"
        raise formula.node.error("this formula gives no gradient", hint)
    names.announce(list(lines))
    statements = []
    for target, line in lines.items():
        expr = translate(line, names)
        name, axes = target, axes_of(expr, names.scope)
        if target in wanted:
            axes |= variant.scope[target]
        elif target in variant.scope:
            name = names.fresh(target)
        statement = Statement(name, expr, axes, line.text, line.location)
        statements.append(statement.with_written(translate_as_written(line, names)))
        names.define(target, statements[-1])
    where = formula.node.key_location
    return Documented(formula.source, tuple(statements), gradients, formula.expect_wrong, formula.use, where)


def _check_targets(formula: Formula, names: Namespace, not_given: list[str]) -> None:
    """A gradient under the wrong name would pass as an unused helper line, and go unchecked."""
    variant, axes = names.variant, names.loops
    read = {name for line in formula.lines for name in line.names}
    owners = {gradient_name(tensor.name): tensor.name for tensor in variant.inputs}
    for line in formula.lines:
        target = line.target
        if target in axes:
            raise SpecError(f"{quoted(target)} is an axis, and cannot be assigned", line.location)
        if target in read or target in variant.scope or not target.startswith("d"):
            continue
        if target in owners:
            cause = f"{quoted(owners[target])} takes no gradient: it is not in `backward.wrt`"
            raise SpecError(cause, line.location)
        if nearest(target, not_given) or any(name.startswith(target) for name in not_given):
            cause = f"{quoted(target)} is not a gradient, and no line reads it"
            raise SpecError(cause, line.location, suggestion(target, not_given))
