"""A gated activation is what a module computes between its projections. Those stay calls of their modules."""

import operator
from functools import partial
from typing import Any

import torch
from torch import fx, nn

from opsmith.errors import SpecError
from opsmith.torch.fusing import fuse
from opsmith.torch.patching.trial import Arguments, Forward, Kind, compare, rows_for, twin_of

_PRODUCTS = (operator.mul, torch.mul, "mul")
_FUSED: dict[str, Forward] = {}  # By code, so that layers share their traces.


class _ChildrenAsLeaves(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return True


def _graph(module: nn.Module, training: bool) -> fx.Graph:
    """Of a copy, since the tracer keeps its constants in the module."""
    return _ChildrenAsLeaves().trace(twin_of(module, training=training))


def _projections(module: nn.Module) -> list[Any]:
    return [child for child in module.children() if hasattr(child, "in_features")]


def _gate(module: nn.Module, graph: fx.Graph) -> tuple[list[fx.Node], list[fx.Node]] | None:
    """The inputs and the nodes of the first product that lies wholly between calls of children."""

    def is_border(node: fx.Node) -> bool:
        if node.op != "call_module":
            return node.op in ("placeholder", "output")
        child = module.get_submodule(str(node.target))
        return isinstance(child, nn.Dropout) or any(True for _ in child.parameters())

    for last in graph.nodes:
        if is_border(last) or not all(is_border(user) and user.op != "output" for user in last.users):
            continue
        inside, inputs = [last], list[fx.Node]()
        for node in inside:
            for source in node.all_input_nodes:
                if source not in (*inside, *inputs):
                    (inputs if is_border(source) else inside).append(source)
        is_gated = any(node.target in _PRODUCTS and len(node.all_input_nodes) == 2 for node in inside)
        if is_gated and all(user in inside for node in inside[1:] for user in node.users):
            return inputs, [node for node in graph.nodes if node in inside]
    return None


def _label(module: nn.Module) -> str | None:
    if len(_projections(module)) < 2 or type(module).forward is nn.Module.forward:
        return None
    try:
        is_gated = _gate(module, _graph(module, training=False)) is not None
    except Exception:  # Attention, for one, is no plain function of a tensor.
        is_gated = "mlp" in type(module).__name__.lower()
    return type(module).__name__ if is_gated else None


def _forward(module: nn.Module) -> Forward:
    graph = _graph(module, training=False)
    if str(graph) != str(_graph(module, training=True)):
        raise SpecError("its forward takes another path in training")
    found = _gate(module, graph)
    assert found, "the label says that there is one"
    inputs, nodes = found

    part = fx.Graph()
    # What it uses of the module is handed to it, so that no call need look at the rest.
    members = [node for node in nodes if node.op in ("call_module", "get_attr")]
    copies = {node: part.placeholder(node.name) for node in (*inputs, *members)}
    for node in nodes:
        if node.op == "call_module":
            arguments, named = fx.map_arg((node.args, node.kwargs), copies.__getitem__)
            copies[node] = part.call_method("__call__", (copies[node], *arguments), named)
        elif node.op != "get_attr":
            copies[node] = part.node_copy(node, copies.__getitem__)
    part.output(copies[nodes[-1]])
    gate = fx.GraphModule(nn.Module(), part)
    fused = _FUSED.setdefault(gate.code, fuse(type(gate).forward))

    def gated(*arguments: Any) -> Any:
        return fused(None, *arguments)

    with graph.inserting_before(nodes[-1]):
        given = [*inputs, *(graph.create_node("get_attr", node.target) for node in members)]
        nodes[-1].replace_all_uses_with(graph.call_function(gated, tuple(given)))
    for node in reversed(nodes):
        graph.erase_node(node)
    return type(fx.GraphModule(module, graph)).forward


def _check(module: nn.Module, arguments: Arguments | None) -> None:
    arguments = arguments or rows_for(module, [_projections(module)[0].in_features])
    compare(module.forward, partial(_forward(module), module), arguments)


KIND = Kind(_label, _forward, _check)
