"""Holds a kernel's result against the reference's, element by element."""

from dataclasses import dataclass

import numpy as np

from opsmith.check.bounded import Bounded
from opsmith.check.formats import Array, is_float, limits_of, ulp
from opsmith.check.scalar_rules import roundings


@dataclass(frozen=True)
class Comparison:
    """`worst` is the largest error as a share of its tolerance; `failure` is empty if none passes 1."""

    checked: int
    worst: float
    failure: str
    at: tuple[int, ...] | None = None


@np.errstate(all="ignore")
def compare(got: Array, want: Bounded) -> Comparison:
    """An element may be off by one unit in the last place of its type, plus the reference's error bound.

    That unit is too wide in an 8-bit float, which must be the nearest to some value within the bound.
    """
    if got.shape != want.shape:
        return Comparison(0, np.inf, f" has shape {got.shape}, not {want.shape}")
    exact = want.value
    seen = (got.view(np.uint8) if got.dtype == bool else got).astype(exact.dtype)
    if is_float(got.dtype) and got.itemsize == 1:
        below, exact, above = roundings(want, got.dtype.name)
        leeway = np.where(seen < exact, exact - below, above - exact)
        tolerance, distance = leeway + ulp(exact, got.dtype) / 8, np.abs(seen - exact)
    elif is_float(got.dtype):
        tolerance = ulp(np.abs(exact) + want.error, got.dtype) + want.error
        # A value that its type cannot hold is stored as an infinity.
        top = exact.dtype.type(float(limits_of(got.dtype).max))
        distance = np.abs(np.clip(seen, -top, top) - np.clip(exact, -top, top))
    else:
        tolerance, distance = 0.5 + want.error, np.abs(seen - exact)
        if want.options:
            is_option = np.isnan(want.options[0]) | (np.array(want.options) == seen).any(0)
            tolerance = np.where(is_option, tolerance, 0.5)
    same = (seen == exact) | (np.isnan(seen) & np.isnan(exact))
    share = np.where(same, 0, np.where(np.isfinite(exact) & ~np.isnan(seen), distance / tolerance, np.inf))
    promised = np.isfinite(want.error)
    share = np.where(promised, share, 0)
    checked, worst = int(promised.sum()), float(share.max(initial=0))
    if worst <= 1:
        return Comparison(checked, worst, "")
    at = np.unravel_index(share.argmax(), share.shape)
    failure = (
        f"{[int(index) for index in at]} is {_shown(seen[at], got)}, not {_shown(exact[at], got)} "
        f"within {float(tolerance[at]):.2g} ({int((share > 1).sum())} of {share.size} elements are wrong)"
    )
    return Comparison(checked, worst, failure, tuple(map(int, at)))


def _shown(value: float, got: Array) -> str:
    return f"{float(value):.17g}" if is_float(got.dtype) else str(int(value))
