"""What counts as a failure. The screening and the confirmation judge alike, each with its own numbers."""

import numpy as np

from opsmith.verify.floats.tape import Array

LOST = 2.0**-10  # An error above this share of the result leaves under three digits.
# Several inputs at an edge may lie outside an op's use, as a target of 1e4 does, and are given more room.
LOST_JOINTLY = 2.0**-8
LARGEST, LEAST = 2.0**120, 2.0**-100
BEYOND_NOISE = 32


def is_lost(found: Array, right: Array, share: Array | float = LOST) -> Array:
    """Whether a result is in range, and came out as no number or with its digits lost."""
    error = np.abs(found - right)
    return np.asarray((np.abs(right) < LARGEST) & ~(error <= np.maximum(share * np.abs(right), LEAST)))


def is_unexplained(found: Array, right: Array, spread: Array, usual: Array) -> Array:
    """`spread` is how far the result moves when the inputs move by a roundoff, and `usual` its usual size.

    A result that is no number is wrong even where the true one is 0, and so has no digits to keep.
    """
    has_lost = (spread < LOST * np.abs(right)) & (np.abs(found - right) > BEYOND_NOISE * spread)
    return np.where(np.isfinite(found), has_lost, spread <= np.maximum(np.abs(right), usual) / BEYOND_NOISE)


def limit(near: Array, nearer: Array, may_jump: Array | bool, tolerance: float) -> Array:
    """What values tend to as a point is approached, or NaN. The first dimension is that of the directions.

    One with NaN leaves the domain, and does not count. Where a value `may_jump`, as a gradient does at a
    kink, it has only to stay bounded, and the mean of the sides is taken.
    """
    counts = ~(np.isnan(near) | np.isnan(nearer))
    vanishes = np.abs(nearer) <= np.abs(near) / 8
    settles = np.isfinite(near) & (vanishes | (np.abs(nearer - near) <= tolerance * np.abs(near)))
    ends = np.where(counts & ~vanishes, nearer, 0)
    mean = ends.sum(0) / counts.sum(0)
    agrees = np.abs(ends - mean) <= tolerance * np.abs(mean)
    return np.where((~counts | (settles & (agrees | may_jump))).all(0), mean, np.nan)
