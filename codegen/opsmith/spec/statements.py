"""Binds lines to a variant's names: the forward, and each documented formula."""

from collections.abc import Iterator, Sequence
from itertools import count

from sympy import Expr, Symbol

from opsmith.errors import SpecError
from opsmith.spec.declarations import loops_by_axis
from opsmith.spec.expr import Axes, Size
from opsmith.spec.layers import Formula
from opsmith.spec.lines import Line
from opsmith.spec.model import Documented, Statement, Variant, gradient_name
from opsmith.spec.translate import Namespace
from opsmith.spec.wording import listed, quoted, suggestion


def _namespace(variant: Variant, readable: Sequence[str]) -> Namespace:
    values: dict[str, Expr] = {name: Symbol(name) for name in (*readable, *variant.loops)}
    values |= {param.name: Symbol(param.name) for param in variant.params}
    for axis in variant.axes:
        if axis.split:
            outer, inner = map(Symbol, axis.loops)
            values[axis.name] = outer * Size(inner) + inner
    conditions = {param.name for param in variant.params if param.type == "bool"}
    conditions |= {name for name, tensor in variant.tensors.items() if tensor.dtype == "bool"}
    integers = {param.name for param in variant.params if param.type.startswith("int")}
    loops = loops_by_axis(variant.axes)
    names = Namespace(values, dict(variant.scope), loops, variant.pair_loops, integers, conditions)
    for statement in variant.forward:
        names.define(statement.name, statement.name, statement.expr, statement.axes)
    return names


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
    done = [0] * len(blocks)
    assigned: set[str] = set()
    for first in range(len(blocks)):
        # Each entry is a block, and the name up to which it is wanted.
        wanted = [(first, blocks[first][-1].target)] if blocks[first] else []
        while wanted:
            number, last = wanted[-1]
            if last in assigned:
                wanted.pop()
                continue
            line = blocks[number][done[number]]
            waiting = [entry[0] for entry in wanted]
            needs = [name for name in line.names if name not in assigned and name in block_of]
            if elsewhere := [name for name in needs if block_of[name] not in waiting]:
                wanted.append((block_of[elsewhere[0]], elsewhere[0]))
                continue
            yield line
            assigned.add(line.target)
            done[number] += 1


def bind_forward(variant: Variant, blocks: Sequence[Sequence[Line]]) -> tuple[Statement, ...]:
    """`variant` has its declarations, but no forward yet."""
    lines = _by_target([line for block in blocks for line in block])
    results = {tensor.name: tensor for tensor in (*variant.outputs, *variant.saved)}
    names = _namespace(variant, [tensor.name for tensor in variant.inputs])
    names.scope = {name: frozenset() for name in (*results, *lines)} | {
        name: axes for name, axes in names.scope.items() if name in names.values
    }
    statements = []
    for line in _in_order(blocks):
        expr, axes = names.translate(line)
        if result := results.get(line.target):
            _check_reduced(variant, line, axes.difference(result.loops))
            axes = frozenset(result.loops)
        names.define(line.target, line.target, expr, axes)
        statements.append(Statement(line.target, expr, axes, line.text, line.location))
    for name, tensor in results.items():
        if name not in lines:
            kind = "output" if tensor in variant.outputs else "saved tensor"
            spare = [target for target in lines if target not in results]
            hint = suggestion(name, spare)
            hint = hint if hint.endswith("?") else f"add a line `{name} = ...` to `forward`"
            raise SpecError(f"the {kind} {quoted(name)} is never assigned", tensor.location, hint)
    return tuple(statements)


def _check_reduced(variant: Variant, line: Line, extra: Axes) -> None:
    if loops := [loop for loop in variant.loops if loop in extra]:
        noun = "axis" if len(loops) == 1 else "axes"
        cause = f"{quoted(line.target)} lacks the {noun} {listed(loops)}, which the right-hand side leaves unreduced"
        hint = f"reduce it, as in `Sum(..., {', '.join(loops)})`, or add to the axes of {quoted(line.target)}"
        raise SpecError(cause, line.location, hint)


def bind_formula(variant: Variant, formula: Formula) -> Documented:
    lines = _by_target(formula.lines)
    wanted = [gradient_name(name) for name in variant.wrt]
    _check_targets(variant, formula, wanted)
    names = _namespace(variant, [name for name in variant.scope if name not in wanted])
    taken = {*variant.scope, *names.loops}
    names.scope = {name: frozenset() for name in lines} | names.scope
    statements = []
    for target, line in lines.items():
        expr, axes = names.translate(line)
        name = target
        if target in wanted:
            axes |= variant.scope[target]
        elif target in taken:
            name = next(new for number in count(2) if (new := f"{target}_{number}") not in names.scope)
        names.define(target, name, expr, axes)
        statements.append(Statement(name, expr, axes, line.text, line.location))
    gradients = tuple(target for target in lines if target in wanted)
    location = formula.node.key_location
    return Documented(
        formula.source, tuple(statements), gradients, formula.expect_wrong, formula.use, location
    )


def _check_targets(variant: Variant, formula: Formula, wanted: list[str]) -> None:
    """A line that is neither a gradient nor read by a later line is a mistake, which would go unchecked."""
    read = {name for line in formula.lines for name in line.names}
    without_gradient = {gradient_name(tensor.name): tensor.name for tensor in variant.inputs}
    for line in formula.lines:
        if line.target in loops_by_axis(variant.axes):
            raise SpecError(f"{quoted(line.target)} is an axis, and cannot be assigned", line.location)
        if line.target in wanted or line.target in read:
            continue
        if owner := without_gradient.get(line.target):
            raise SpecError(f"{quoted(owner)} takes no gradient: it is not in `backward.wrt`", line.location)
        missing = [name for name in wanted if all(name != other.target for other in formula.lines)]
        if line.target.startswith("d") and missing:
            cause = f"{quoted(line.target)} is not a gradient, and no line reads it"
            raise SpecError(cause, line.location, suggestion(line.target, missing))
    if not any(line.target in wanted for line in formula.lines):
        raise formula.node.error(
            "this formula gives no gradient", wanted and f"assign {listed(wanted, 'or')}" or ""
        )
