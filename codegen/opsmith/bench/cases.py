"""One call to time: an op, its shapes, its types and its layout."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from opsmith.check.formats import Shape
from opsmith.signature import DIRECTIONS, Direction


@dataclass(frozen=True)
class Case:
    """`shapes` need only hold the inputs that the axes are taken from. `options` are params and modes.

    `layout` is that of the full-size inputs. With `wide_weights` the others are float32.
    """

    op: str
    shapes: Mapping[str, Shape]
    dtype: str = "bfloat16"
    directions: tuple[Direction, ...] = DIRECTIONS
    options: Mapping[str, str] = field(default_factory=dict)
    layout: str = "row-major"
    wide_weights: bool = False
