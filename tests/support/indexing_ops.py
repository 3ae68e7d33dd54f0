"""Ops that read by index, scatter, scan and rank, each with what PyTorch makes of it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F

import opsmith

INDEX = {"dtype": "int64"}


@dataclass(frozen=True)
class Case:
    """`shapes` gives the inputs' shapes for a length n. Integer inputs are drawn from `span(n)`."""

    declarations: dict
    shapes: Callable
    reference: Callable
    params: dict = field(default_factory=dict)
    span: Callable = lambda n: (-2, n + 2)


def gathered(x, dim, index):
    """torch.gather, with 0 for an index outside."""
    inside = (index >= 0) & (index < x.shape[dim])
    return torch.where(inside, x.gather(dim, index.clamp(0, x.shape[dim] - 1)), 0)


def lookup(table, ids):
    rows = gathered(table, 0, ids.reshape(-1, 1).expand(-1, table.shape[1]))
    return rows.reshape(*ids.shape, -1).tanh()


def histogram(x, ids, bins):
    inside = (ids >= 0) & (ids < bins)
    sums = x.new_zeros(len(x), bins).scatter_add(1, ids.clamp(0, bins - 1), torch.where(inside, x * x, 0))
    return sums / (1 + sums.sum(1, keepdim=True))


def pooled(x, w, stride):
    convolved = F.conv1d(F.pad(x, (w.shape[1] - 1, 0)), w.flip(1)[:, None], groups=len(w))
    return convolved, F.max_pool1d(x, w.shape[1], stride, padding=1)


def scanned(a, b):
    state, states = 0, []
    for factor, addend in zip(a.sigmoid().unbind(1), b.unbind(1), strict=True):
        states.append(state := factor * state + addend)
    return torch.stack(states, 1) * b, b.flip(1).cumsum(1).flip(1)


def ranked(x, count):
    order = x.argsort(dim=-1, descending=True, stable=True)[..., :count]
    return x.gather(-1, order).softmax(-1), order, x.argmin(-1)


def image_scan(x):
    return x.flatten(1).cumsum(1).reshape(x.shape) - x.flatten(1).roll(1, 1).reshape(x.shape)


CASES = {
    "lookup": Case(
        {
            "axes": {"entry": "table.shape[0]", "col": "table.shape[1]", "token": "ids.shape[:]"},
            "inputs": {"table": ["entry", "col"], "ids": {"axes": ["token"], **INDEX}},
            "outputs": {"y": ["token", "col"]},
            "forward": "y = tanh(At(table, entry, ids))",
        },
        lambda n: {"table": (n, 5), "ids": (3, n)},
        lookup,
    ),
    "histogram": Case(
        {
            "params": {"bins": "int64"},
            "axes": {"row": "x.shape[0]", "col": "x.shape[1]", "bin": {"size": "bins"}},
            "inputs": {"x": ["row", "col"], "ids": {"axes": ["row", "col"], **INDEX}},
            "outputs": {"y": ["row", "bin"]},
            "forward": "s = Scatter(x * x, col, bin, ids)\ny = s / (1 + Sum(s, bin))",
        },
        lambda n: {"x": (3, n), "ids": (3, n)},
        histogram,
        {"bins": 6},
        lambda n: (-2, 8),
    ),
    "windows": Case(
        {
            "params": {"stride": "int64"},
            "axes": {
                "n": "x.shape[0]",
                "c": "x.shape[1]",
                "t": "x.shape[2]",
                "k": "w.shape[1]",
                "o": {"size": "(Size(t) + 2 - Size(k)) // stride + 1"},
            },
            "inputs": {"x": ["n", "c", "t"], "w": ["c", "k"]},
            "outputs": {"y": ["n", "c", "t"], "top": ["n", "c", "o"]},
            "forward": "y = Sum(w * At(x, t, t - k), k)\ntop = MaxOver(At(x, t, o * stride + k - 1, -oo), k)",
        },
        lambda n: {"x": (2, 3, n), "w": (3, 3)},
        pooled,
        {"stride": 2},
    ),
    "scans": Case(
        {
            "axes": {"n": "a.shape[0]", "t": "a.shape[1]", "c": "a.shape[2:]"},
            "inputs": {"a": ["n", "t", "c"], "b": ["n", "t", "c"]},
            "outputs": {"y": ["n", "t", "c"], "rest": ["n", "t", "c"]},
            "forward": """
                y = Recurrence(sigmoid(a), b, t) * b
                rest = At(CumSum(At(b, t, Size(t) - 1 - t), t), t, Size(t) - 1 - t)
            """,
        },
        lambda n: {"a": (2, n, 3), "b": (2, n, 3)},
        scanned,
    ),
    "ranks": Case(
        {
            "params": {"count": "int64"},
            "axes": {"row": "x.shape[:-1]", "col": "x.shape[-1]", "k": {"size": "count"}},
            "inputs": {"x": ["row", "col"]},
            "outputs": {
                "y": ["row", "k"],
                "chosen": {"axes": ["row", "k"], "dtype": "int32"},
                "least": {"axes": ["row"], "dtype": "int32"},
            },
            "forward": """
                chosen = ArgTop(x, col, k)
                e = exp(At(x, col, chosen))
                y = e / Sum(e, k)
                least = ArgMin(x, col)
            """,
        },
        lambda n: {"x": (2, 3, n)},
        ranked,
        {"count": 1},
    ),
    "image_scan": Case(
        {
            "axes": {"n": "x.shape[0]", "pixel": "x.shape[1:]"},
            "inputs": {"x": ["n", "pixel"]},
            "outputs": {"y": ["n", "pixel"]},
            "forward": "y = CumSum(x, pixel) - At(x, pixel, (pixel - 1) % Size(pixel))",
        },
        lambda n: {"x": (2, 3, n, 2)},
        image_scan,
    ),
}


@functools.cache
def op_of(name):
    return opsmith.load(opsmith.declare(name, **CASES[name].declarations))


def inputs_of(name, n, dtype=torch.float64):
    case, generator = CASES[name], torch.Generator().manual_seed(n)
    return {
        tensor: torch.randint(*case.span(n), shape, generator=generator)
        if tensor == "ids"
        else torch.randn(shape, generator=generator, dtype=dtype)
        for tensor, shape in case.shapes(n).items()
    }
