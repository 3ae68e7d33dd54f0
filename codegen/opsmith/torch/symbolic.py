"""Symbolic sizes. The library sees example values, and says where each length of a result comes from."""

from collections.abc import Mapping
from typing import Any

import torch

from opsmith.run.abi import COMPUTED
from opsmith.run.frame import Frame
from opsmith.run.operand import View, dense_view
from opsmith.run.sizes import Lengths

# For a size that depends on data, and so has no example. Most sizes of a split axis's part divide it.
_STAND_IN = 40320


def _example(size: Any) -> int:
    if not isinstance(size, torch.SymInt):
        return int(size)
    expr, hint = size.node.expr, size.node.hint
    return int(expr.xreplace(dict.fromkeys(expr.free_symbols, _STAND_IN)) if hint is None else hint)


def example_view(view: View) -> View:
    return View(tuple(map(_example, view.shape)), tuple(map(_example, view.strides)), view.dtype)


def lengths(frame: Frame, given: Mapping[str, View]) -> Lengths:
    return Lengths(frame, {name: view.shape for name, view in given.items()}, torch.sym_min, torch.sym_max)


def symbolic_views(frame: Frame, given: Mapping[str, View]) -> dict[str, View]:
    """The results, in terms of the given sizes. What held of the examples becomes the graph's guards."""
    length = lengths(frame, given).of
    for dims in frame.axes.values():
        for dim in dims:
            if dim.slot == COMPUTED:
                torch._check(length(dim) >= 0)  # type: ignore[no-untyped-call]

    for name, view in given.items():
        for size, dim in zip(view.shape, frame.dimensions[name], strict=True):
            torch._check(size == length(dim))  # type: ignore[no-untyped-call]
        # Results take over the order of an input's strides, which comparing them makes a guard.
        sorted(stride for size, stride in zip(*view[:2], strict=True) if _example(size) > 1)

    views = {}
    for name in frame.written:
        dims = frame.dimensions[name]
        inner_first = sorted(range(len(dims)), key=lambda i: (dims[i].stride, dims[i].length > 1))
        views[name] = dense_view(tuple(map(length, dims)), frame.views[name].dtype, inner_first)
    return views
