"""The probes that do not count. Each function gives a truth for each probe."""

import numpy as np
from sympy import Expr

from opsmith.ir import functions as fn
from opsmith.spec.model import Statement
from opsmith.verify.floats.probes import HUGE, TINY, Probes
from opsmith.verify.floats.tape import Array, Float, Tape


def is_too_far(probes: Probes, written: Tape, computed: Tape, dtype: Float, wide: Float) -> Array:
    """A huge probe at which any value of the forward overflows, or a tiny one at which a sum underflows.

    That is the fate of the squares in every norm.
    """
    rows = np.flatnonzero(probes.extreme)
    far, info = probes[rows], np.finfo(dtype)
    underflows, overflows = np.zeros((2, len(rows)), bool)

    def note(total: Array, terms: Array) -> Array:
        size = np.abs(terms).max(0)
        underflows[...] |= _anywhere((size > 0) & (size < info.tiny))
        return total

    for step in written.trace(far.values, wide, note) + computed.trace(far.values, wide):
        if len(step) == len(rows):
            overflows |= _anywhere(np.abs(step) > info.max)
    found = np.zeros(len(probes), bool)
    found[rows] = ((far.extreme == TINY) & underflows) | ((far.extreme == HUGE) & overflows)
    return found


def is_reordered(probes: Probes, computed: Tape, dtype: Float, wide: Float) -> Array:
    """Where rounding makes a tie among ranked values, so that another of them is as good a choice."""
    found = np.zeros(len(probes), bool)
    if computed.ranks:
        narrow, exact = (computed.trace(probes.values, own) for own in (dtype, wide))
        for step in computed.ranks:
            found |= _anywhere(narrow[step] != exact[step])
    return found


def is_unmeant(probes: Probes, wide: Float) -> Array:
    """Where a formula has a value or a limit that nobody is after.

    That is `x % s` or `round(x / s)` at s = 0, and the gamma function among its poles.
    """
    nodes, found = probes.space.program.forward_nodes, np.zeros(len(probes), bool)
    jumps = [fn.jump_position(node) for node in nodes if isinstance(node, fn.JUMPING)]
    shapes = [node.args[0] for node in nodes if isinstance(node, fn.LogGamma | fn.Digamma)]
    for position in _values(jumps, probes, wide):
        found |= _anywhere(np.isinf(position))
    for shape in _values(shapes, probes, wide):
        found |= _anywhere(shape < 0)
    return found


def _values(parts: list[Expr], probes: Probes, wide: Float) -> list[Array]:
    """Of some parts of the forward."""
    if not parts:
        return []
    variant = probes.space.program.variant
    lines = [Statement(f"<{i}>", part, frozenset()) for i, part in enumerate(parts)]
    values = Tape([*variant.forward, *lines], variant.loops, probes.layout).run(probes.values, wide)
    return [values[line.name] for line in lines]


def _anywhere(holds: Array) -> Array:
    return np.asarray(holds.any(tuple(range(1, holds.ndim))))
