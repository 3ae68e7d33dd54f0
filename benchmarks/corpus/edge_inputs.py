"""The inputs at which a formula is measured: for each domain, its edge values and its edge rows."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Row = tuple[float, ...]
WIDTH = 4
_RANDOM_POINTS = {1: 100, WIDTH: 20}


@dataclass(frozen=True)
class Domain:
    """The first two values, and the first row, are ordinary. Gradients are not taken of discrete inputs."""

    values: Sequence[float]
    rows: Sequence[Row] = ()
    is_discrete: bool = False
    top: float = math.inf


_SIZES = (0.7, 2.5, 1e-30, 1e-8, 1e-4, 0.03, 1, 5.5, 10, 17, 40, 80, 100, 300, 1e4, 1e8, 1e20, 1e30)
_BELOW_ONE = (0.25, 0.7, 1e-30, 1e-8, 1e-4, 0.5, 0.5001, 0.99, 1 - 1e-4, 1 - 2**-24)
_ORDINARY, _POSITIVE = (0.3, -1.2, 2.1, 0.8), (0.3, 1.2, 2.1, 0.8)
_REAL_ROWS = (
    *(tuple(scale * x for x in _ORDINARY) for scale in (1, 0, 1e-30, 1e-8, 1e-3, 10, 100, 1e4, 1e20, 1e30)),
    *(tuple(mean + x for x in _ORDINARY) for mean in (100, -110, 1e4, -1e6)),
    *((x,) * WIDTH for x in (1, -1e3, 1e8)),
    *((100, 40, 0, -3), (20, 0, 1, -1), (0, 0, 1, 0), (-1e4, 2, 2, -1e9), (1e-8, 1e4, -1, 0)),
)
_MASKED_ROWS = ((0.5, -math.inf, 2, -math.inf), (-math.inf,) * WIDTH)
_POSITIVE_ROWS = (
    *(tuple(scale * x for x in _POSITIVE) for scale in (1, 1e-30, 1e-12, 1e-3, 100, 1e12, 1e30)),
    *((1, 1, 1, 1), (1e-8, 1e4, 1, 3)),
)
_SIMPLEX_ROWS = (
    *((0.125, 0.25, 0.5625, 0.0625), (0.25,) * WIDTH, (0.2501, 0.2499, 0.25, 0.25), (0, 1, 0, 0)),
    *((0.5, 0, 0.25, 0.25), (1, 1e-30, 1e-20, 1e-10), (1e-4, 0.9997, 1e-4, 1e-4)),
)

DOMAINS = {
    "real": Domain((*(sign * x for x in _SIZES for sign in (1, -1)), 0), _REAL_ROWS),
    "logits": Domain((), _REAL_ROWS + _MASKED_ROWS),
    "positive": Domain((*_SIZES, 1.0001), _POSITIVE_ROWS),
    "nonnegative": Domain((*_SIZES, 1.0001, 0)),
    "above_one": Domain((*(x for x in _SIZES[1:] if x >= 1), 1 + 2**-23, 1.0001, 1.03)),
    "probability": Domain(_BELOW_ONE, ((0.2, 0.7, 0.5, 0.9), (1e-8,) * WIDTH, (1e-4, 0.9999, 0.9999, 1e-8))),
    "fraction": Domain((*_BELOW_ONE, 0, 1), top=1),
    "correlation": Domain((*(sign * x for x in _BELOW_ONE for sign in (1, -1)), 0)),
    "simplex": Domain((), _SIMPLEX_ROWS, top=1),
    "bit": Domain((0, 1), ((0, 1, 1, 0), (0,) * WIDTH, (1,) * WIDTH), is_discrete=True),
    "sign": Domain((1, -1), is_discrete=True),
    "count": Domain((3, 1, 0, 20, 1000, 1e6), is_discrete=True),
    "label": Domain((), ((0,), (1,), (2,)), is_discrete=True),
}


def edge_inputs(domains: Mapping[str, str], has_rows: bool) -> dict[str, NDArray[np.float32]]:
    """A matrix for each input, with a row for each point.

    Each input goes through its edges while the others are ordinary; then all are as equal as their domains
    allow; then edges are combined at random.
    """
    edges = [DOMAINS[d].rows if has_rows else [(x,) for x in DOMAINS[d].values] for d in domains.values()]
    usual = [own[: 1 if has_rows and len(own) > 3 else 2] for own in edges]
    points = [
        point
        for at, own in enumerate(edges)
        for point in itertools.product(*usual[:at], own, *usual[at + 1 :])
    ]
    points += [tuple(edge if edge in own else own[0] for own in edges) for own in edges for edge in own]
    rng = np.random.default_rng(0)
    for _ in range(_RANDOM_POINTS[WIDTH if has_rows else 1]):
        points.append(tuple(own[rng.integers(len(own))] for own in edges))
    columns = zip(*dict.fromkeys(points), strict=True)
    return {name: np.array(column, np.float32) for name, column in zip(domains, columns, strict=True)}
