"""Lowers a pass's statements to a graph."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from sympy import Expr, Symbol

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.ir import expr as nodes
from opsmith.ir.algebra import lowered, rebuilt
from opsmith.ir.forms import MAXIMUM, Form, hoisted
from opsmith.ir.functions import StopGradient, TypeName, TypeOf
from opsmith.ir.printing import to_text
from opsmith.plan.exactness import Relaxer, is_flag
from opsmith.plan.forms import Forms, store_repeated_scatters
from opsmith.plan.graph import Array, Graph, Keys, Node, Order, Scan, Stored
from opsmith.plan.masks import with_masks
from opsmith.plan.model import Number, Scalar, Source
from opsmith.plan.numbers import is_whole, stored_as
from opsmith.plan.pairs import components, pairs_of, unrolled
from opsmith.plan.strides import with_covering_outputs
from opsmith.plan.tables import Load
from opsmith.spec.model import Param, Spec, Statement, Tensor, Variant, gradient_name


def lower(spec: Spec, variant: Variant, program: Variant, rules: Callable[[Graph], Forms] = Forms) -> Graph:
    """`program` is one of the variant's passes."""
    written = [
        replace(line, expr=lowered(line.expr)) for line in with_covering_outputs(with_masks(program)).forward
    ]
    pairs = pairs_of(variant, written)
    inputs = _stored(spec, variant, pairs, program.inputs)
    scalars = {
        param.name: _param_scalar(variant, param, position) for position, param in enumerate(spec.params)
    } | {
        f"{loop}.size": Scalar(f"{loop}.size", "size", position)
        for position, loop in enumerate(variant.loops)
    }
    graph = Graph(
        spec,
        variant,
        inputs,
        _stored(spec, variant, pairs, program.results),
        scalars,
        scope={loop: frozenset([loop]) for loop in variant.loops}
        | {name: frozenset() for name in scalars}
        | {name: stored.axes for name, stored in inputs.items()},
        numbers=dict.fromkeys(variant.loops, Number.INTEGER)
        | {name: Number.REAL if s.kind == "real_param" else Number.INTEGER for name, s in scalars.items()}
        | {name: Number.REAL if s.tensor.is_float else Number.INTEGER for name, s in inputs.items()},
    )
    formulas = {line.name: _formula(line) for line in program.forward}
    statements = unrolled(variant, pairs, written)
    # Names are reserved first, so that no hoisted reduction takes that of a later statement.
    graph.scope.update({statement.name: statement.axes for statement in statements})
    forms = rules(graph)
    known: dict[Expr, Expr] = {}
    for statement in statements:
        expr = _with_scalars_named(graph, statement.expr)
        if statement.dtype and not statement.is_float:
            expr = stored_as(expr, ELEMENT_TYPES[statement.dtype])
        _add_line(graph, forms, statement.name, expr, formulas[statement.name.partition("[")[0]], known)
    graph.nodes = {node.name: node for node in graph.needed_by(graph.results)}
    store_repeated_scatters(graph)
    _relax(graph)
    graph.repeatable = _seeks_maximum(graph) or _counts_equals(graph)
    return graph


def _param_scalar(variant: Variant, param: Param, position: int) -> Scalar:
    if param.is_float:
        return Scalar(param.name, "real_param", position)
    is_fixed = param.type == "bool" or param.name in variant.shape_params
    return Scalar(param.name, "fixed_param" if is_fixed else "integer_param", position)


def _formula(line: Statement) -> str:
    computed, rules = f"{line.name} = {to_text(line.expr)}", ", ".join(line.rewrites)
    if not rules or line.is_shift:
        return line.text or computed
    return (
        f"{line.text}, rewritten ({rules}) as {computed}" if line.text else f"{computed}, rewritten ({rules})"
    )


def _with_scalars_named(graph: Graph, expr: Expr) -> Expr:
    if isinstance(expr, nodes.Size):
        return graph.size(expr.axes)
    if isinstance(expr, TypeOf):
        return _type_of(graph, expr.name)
    if isinstance(expr, StopGradient):
        return nodes.group(_with_scalars_named(graph, expr.args[0]))
    return rebuilt(expr, lambda operand: _with_scalars_named(graph, operand))


def _type_of(graph: Graph, name: str) -> Expr:
    """A pass that lacks the tensor takes the type of its gradient, or else that of the call."""
    tensors = (stored.tensor for stored in (graph.inputs | graph.results).values())
    stand_ins = sorted(
        (tensor for tensor in tensors if tensor.dtype is None),
        key=lambda t: (t.name != name, t.name != gradient_name(name), graph.variant.is_partial(t)),
    )
    if not stand_ins:
        return TypeName("float32")
    scalar = Scalar(f"{name}.type", "type", graph.spec.slots.index(stand_ins[0].name))
    graph.scalars[scalar.name] = scalar
    graph.scope[scalar.name], graph.numbers[scalar.name] = frozenset(), Number.INTEGER
    return Symbol(scalar.name)


def _add_line(
    graph: Graph, forms: Forms, name: str, expr: Expr, formula: str, known: dict[Expr, Expr]
) -> None:
    def add(form: Form, is_whole: bool) -> Expr:
        own = name if is_whole else graph.fresh(f"{name}_{form.stem}")
        forms.add(own, form, formula)
        return Symbol(own)

    expr = hoisted(expr, known, add)
    if name not in graph.nodes:
        graph.add(name, expr, formula)


def _relax(graph: Graph) -> None:
    flags = {name for name, stored in graph.inputs.items() if stored.tensor.dtype == "bool"}
    for node in graph.nodes.values():
        if node.is_pointwise and is_flag(node.expr, flags):
            flags.add(node.name)
    relaxer = Relaxer(graph.numbers, flags)

    def relaxed(node: Node) -> Expr:
        if node.monoid:
            return relaxer.term(node.name, node.expr, node.monoid)
        if isinstance(node.kind, Scan | Keys | Order):
            return relaxer.exact(node.expr)
        return (relaxer.array if isinstance(node.kind, Array) else relaxer.line)(node.name, node.expr)

    exprs = {name: relaxed(node) for name, node in reversed(graph.nodes.items())}
    for name, node in graph.nodes.items():
        graph.put(replace(node, expr=exprs[name]))


def _seeks_maximum(graph: Graph) -> bool:
    """Whether computed values are compared with their maximum, which one of them must equal."""
    maxima: set[Expr] = set()

    def is_maximum(expr: Expr) -> bool:
        return expr in maxima or (isinstance(expr, Load) and expr.table in maxima)

    for node in graph.nodes.values():
        if any(is_maximum(side) for test in node.expr.atoms(nodes.Condition) for side in test.args):
            return True
        is_rounded = node.monoid is MAXIMUM and graph.numbers[node.name] is Number.REAL
        if is_maximum(node.expr) or (is_rounded and str(node.expr) not in graph.inputs):
            maxima.add(Symbol(node.name))
    return False


def _counts_equals(graph: Graph) -> bool:
    """Whether a reduction tests computed elements for equality, as a count of zeros does."""
    return any(
        str(side) not in graph.inputs and not is_whole(side, numbers=graph.numbers)
        for node in graph.nodes.values()
        for test in node.expr.atoms(nodes.Equal)
        for side in test.args
        if nodes.axes_of(side, graph.scope) & node.over
    )


def _stored(
    spec: Spec, variant: Variant, pairs: Sequence[str], tensors: Iterable[Tensor]
) -> dict[str, Stored]:
    bits = {loop: 1 << variant.loops.index(loop) for loop in pairs}
    stored = {}
    for tensor in tensors:
        pair_bit = bits.get(tensor.loops[-1], 0) if tensor.loops else 0
        for half, sides in components(pairs, tensor.name, tensor.loops):
            second_sides = sum(bits[loop] * side for loop, side in sides.items())
            source = Source("tensor", spec.slots.index(tensor.name), second_sides)
            stored[half] = Stored(tensor, source, frozenset(tensor.loops).difference(bits), pair_bit)
    return stored
