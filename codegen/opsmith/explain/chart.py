"""A plot in the coordinates of a drawing, whose origin is at the top left."""

import math
from dataclasses import dataclass

from opsmith.explain.plot import Curve, Plot, Sample

WIDTH, HEIGHT = 640, 280
MOST_TICKS = 9
# The share of samples, at either end, that may leave the frame, so that a pole does not flatten the rest.
OUTLIERS = 0.05
JUMP = 0.5


@dataclass(frozen=True)
class Chart:
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    function: Curve
    derivative: Curve
    caption: str
    width: int = WIDTH
    height: int = HEIGHT


def chart_of(plot: Plot) -> Chart:
    low, high = _range(plot)

    def placed(sample: Sample) -> Sample:
        x = (sample[0] + plot.reach) / (2 * plot.reach) * WIDTH
        y = (high - sample[1]) / (high - low) * HEIGHT
        return round(x, 1), round(min(max(y, -HEIGHT), 2 * HEIGHT), 1)

    def drawn(curve: Curve) -> Curve:
        pieces = tuple(tuple(map(placed, piece)) for piece in curve.pieces)
        at_kinks = tuple(map(placed, curve.at_kinks))
        ends = [end for piece in pieces for end in (piece[0], piece[-1])]
        jumps = tuple(
            (x, y) for x, y in ends for kink in at_kinks if x == kink[0] and abs(y - kink[1]) > JUMP
        )
        return Curve(curve.label, pieces, at_kinks, jumps)

    held = ", ".join(f"{name} = {value:g}" for name, value in plot.held.items())
    caption = f"{plot.function.label} and its derivative against {plot.variable}{held and f', at {held}'}."
    return Chart(
        [(placed((x, 0))[0], f"{x:g}") for x in _ticks(-plot.reach, plot.reach)],
        [(placed((0, y))[1], f"{y:g}") for y in _ticks(low, high)],
        drawn(plot.function),
        drawn(plot.derivative),
        caption + " A filled dot is the value at a kink." * bool(plot.derivative.at_kinks),
    )


def _range(plot: Plot) -> tuple[float, float]:
    values = sorted(
        y for curve in (plot.function, plot.derivative) for piece in curve.pieces for _, y in piece
    )
    skipped = int(OUTLIERS * len(values))
    low, high = min(values[skipped], 0), max(values[-1 - skipped], 0)
    spread = min(high - low, 1e300) or 1
    low, high = max(min(values[0], 0), low - spread), min(max(values[-1], 0), high + spread)
    return low - 0.06 * spread, high + 0.06 * spread


def _ticks(low: float, high: float) -> list[float]:
    least = (high - low) / MOST_TICKS
    decade = 10.0 ** math.floor(math.log10(least))
    step = next((k * decade for k in (1, 2, 5) if k * decade >= least), 10 * decade)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
