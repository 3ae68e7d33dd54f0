"""From a PyTorch function to a spec.

`program` runs the function under the `recorder`, which turns each op into terms by the `lowerings`. Meanwhile
`axes` finds out which dimensions are the same. The `writer` prints the result.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

from opsmith.spec import parse_spec
from opsmith.torch.tracing.program import Call, Program, record, signature_of
from opsmith.torch.tracing.writer import Writer

_LENGTHS_TRIED = (2, 7, 60, 4099, 100_000)


def trace(function: Callable[..., Any], /, *examples: Any, **named: Any) -> str:
    """The spec of a PyTorch function or module, as YAML text.

    The examples are its arguments. Of a tensor only the rank, the type and the dimensions of length 1 count.
    A float becomes a param, and any other argument is baked in.
    """
    return spec_text(function, examples, named)


def spec_text(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], name: str | None = None
) -> str:
    if not callable(function):
        raise TypeError(f"trace takes a function or a module, not a {type(function).__name__}")
    if signature := signature_of(function):
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        args, kwargs = bound.args, bound.kwargs
    with torch.enable_grad():
        call = Call(function, args, kwargs)
        program = _without_unit_sizes(call) or record(call, hoists=False)
        text = Writer(program, stands_alone=True).text(name, _assumptions(program))
    parse_spec(text, f"<trace of {program.name}>")  # Reports a limit that the spec is past.
    return text


def _without_unit_sizes(call: Call) -> Program | None:
    """PyTorch bakes in a length of 1, such as that of a batch of one. So trace with longer dimensions, if
    the graph for those gives the function's own results at the example's sizes.
    """
    tensors = {i: leaf for i, leaf in enumerate(call.leaves, 1) if isinstance(leaf, torch.Tensor)}
    largest = max(tensors.values(), key=lambda tensor: (tensor.numel(), tensor.ndim), default=None)
    if largest is None or 1 not in largest.shape or largest.numel() == 0:
        return None
    units = [dim for dim, size in enumerate(largest.shape) if size == 1]
    for alignment in (lambda tensor: tensor.ndim - largest.ndim, lambda _: 0):
        wider = {}
        for position, tensor in tensors.items():
            chosen = {dim + alignment(tensor) for dim in units}
            shape = [3 if size == 1 and dim in chosen else size for dim, size in enumerate(tensor.shape)]
            wider[position] = tensor.detach().expand(shape).contiguous()
        with suppress(Exception):  # The trace at the example's own sizes reports what is really wrong.
            program = record(call, False, wider)
            sizes = (symbol for given in program.inputs for symbol in given.symbols if symbol != 1)
            is_general = not any(program.shape_env.replace(size) == 3 for size in sizes)
            if (
                is_general
                and not any(given.written for given in program.inputs)
                and _agrees(call, tensors, wider)
            ):
                return program
    return None


def _agrees(call: Call, tensors: Mapping[int, torch.Tensor], wider: Mapping[int, torch.Tensor]) -> bool:
    def run(*given: torch.Tensor) -> list[torch.Tensor]:
        replaced = dict(zip(tensors, given, strict=True))
        leaves = tree_leaves(
            call.with_leaves([replaced.get(i, leaf) for i, leaf in enumerate(call.leaves, 1)])
        )
        return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]

    def drawn(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point():
            return tensor.clone()
        return torch.rand(tensor.shape, generator=torch.Generator().manual_seed(tensor.numel())).to(tensor)

    with torch.no_grad():
        graph = make_fx(run, tracing_mode="symbolic", _allow_non_fake_inputs=True)(*wider.values())
        probes = tree_map_only(torch.Tensor, drawn, list(tensors.values()))
        torch.testing.assert_close(graph(*probes), results := run(*probes), equal_nan=True)
        # A squeeze stays in the graph, but a spec's ranks are fixed.
        return [result.ndim for result in results] == [result.ndim for result in run(*wider.values())]


def _assumptions(program: Program) -> list[str]:
    """The branches on sizes and floats that the example took, which a spec has no way to check."""
    spelled, examples = {}, {}
    for given in program.inputs:
        for dim, symbol in enumerate(given.symbols):
            spelled[symbol] = f"{given.name}.shape[{dim}]"
    for term in program.builder.symbols.values():
        if term.op == "param":
            spelled[term.detail.expr], examples[term.detail.expr] = term.detail.name, (-1.0, 0.0, 0.5, 1e9)
    remarks = []
    for condition in dict.fromkeys(
        program.shape_env.replace(guard.expr) for guard in program.shape_env.guards
    ):
        symbols = sorted(condition.free_symbols, key=str)
        trials = itertools.islice(itertools.product(*(examples.get(s, _LENGTHS_TRIED) for s in symbols)), 32)
        if symbols and not all(_holds(condition, dict(zip(symbols, t, strict=True))) for t in trials):
            text = str(condition.xreplace({s: type(s)(spelled[s]) for s in symbols if s in spelled}))
            remarks.append(f"The trace assumes {text}.")
    return remarks


def _holds(condition: Any, values: Mapping[Any, float]) -> bool:
    with suppress(ZeroDivisionError, TypeError, AssertionError):
        return bool(condition.subs(values))
    return False
