"""Points next to a probe: those that show how well it is conditioned, and those that show a limit."""

import random
from dataclasses import replace
from math import prod

import numpy as np

from opsmith.verify.floats.probes import Probes
from opsmith.verify.floats.tape import Array, Float

# For each input that moves: its elements' shares of the step, and the power to which the step is raised.
Way = dict[str, tuple[tuple[float, ...], float]]
_PATTERNS = (1, 0.4, 0.75, 0.55, 0.9), (0.3, 1, 0.45, 0.8, 0.6), (0.6, 0.35, 1, 0.5, 0.7)
_generator = random.Random(0)
_SHARES = np.array([_generator.choice((1, -1)) * _generator.uniform(0.5, 1.5) for _ in range(1009)])


class Shake:
    """Moves numbers by about a roundoff, each in a direction of its own and alike on every run."""

    def __init__(self, roundoff: float) -> None:
        self._roundoff, self._used = roundoff, 0

    def value(self, value: Array, roundoff: float | None = None, size: Array | None = None) -> Array:
        places = np.arange(self._used, self._used + value.size).reshape(value.shape)
        self._used += value.size
        shares = _SHARES[places * places // 7 % len(_SHARES)]
        return np.asarray(value + (value if size is None else size) * shares * (roundoff or self._roundoff))

    def sum(self, total: Array, terms: Array) -> Array:
        return self.value(total, size=np.abs(terms).sum(0))

    def inputs(self, probes: Probes, wide: Float) -> Probes:
        moved = {name: self.value(probes.values[name].astype(wide)) for name in probes.space.reals}
        return replace(probes, values=probes.values | moved)


def ways_in(probes: Probes) -> list[Way]:
    """Approaches to a point, from either side. In each, one input arrives faster than the others."""
    names = probes.inputs
    has_rows = any(prod(probes.shape(name)[1:]) > 1 for name in names)
    return [
        {
            name: (tuple(sign * share for share in _PATTERNS[(turn + i) % 3]), 1 if name == fastest else 0.5)
            for i, name in enumerate(names)
        }
        for fastest in names
        for turn in range(1 + has_rows)
        for sign in (1, -1)
    ]


def ways_along(name: str) -> list[Way]:
    return [{name: (tuple(sign * share for share in _PATTERNS[0]), 1)} for sign in (1, -1)]


def nudged(probes: Probes, ways: list[Way], step: float, wide: Float) -> Probes:
    """All the probes moved along the first way, then all along the second, and so on."""

    def moved(name: str, way: Way) -> Array:
        if name not in way:
            return probes.values[name]
        value, (shares, power) = probes.values[name].astype(wide), way[name]
        size = np.where(value == 0, 1, np.abs(value))
        return np.asarray(value + step**power * np.resize(shares, value.shape[1:]) * size)

    values = {name: np.concatenate([moved(name, way) for way in ways]) for name in probes.values}
    return replace(probes, values=values, extreme=np.tile(probes.extreme, len(ways)))
