"""The named sets of cases that the docs report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from opsmith.check.formats import Shape
from opsmith.paths import SPECS
from opsmith.signature import DIRECTIONS, Direction
from opsmith.spec.model import Spec


@dataclass(frozen=True)
class Case:
    """`shapes` need only hold the inputs that the axes are taken from. `options` are params and modes."""

    op: str
    shapes: Mapping[str, Shape]
    dtype: str = "bfloat16"
    directions: tuple[Direction, ...] = DIRECTIONS
    options: Mapping[str, str] = field(default_factory=dict)


def is_catalogue_op(spec: Spec) -> bool:
    """A user's op may have the name of one of ours, and other tensors."""
    return bool(spec.files) and spec.files[0].resolve().parent == SPECS


_NORM_SHAPES = ((1048576, 128), (131072, 768), (32768, 4096), (32768, 4099), (8192, 16384), (2048, 65536))
_SOFTMAX_SHAPES = ((32768, 4096), (4096, 50257), (1024, 131072), (32, 21, 512, 512))
_SLOPES = (((128, 256, 56, 56), 256), ((128, 256, 56, 56), 1), ((2048, 1024, 7, 7), 1024))
_ROW_OPS = ("layer_norm", "t5_layer_norm", "log_softmax")
_WIDTHS = (
    *(64, 65, 96, 128, 129, 197, 256, 384, 512, 577, 768, 1024, 1536, 2048, 3584, 4096, 4099, 5120, 8192),
    *(8200, 14336, 16384, 32000, 32768, 50257, 65536, 100003, 131072),
)
_SWEPT_ELEMENTS = 2**27


def _headline() -> Iterator[Case]:
    for op in ("layer_norm", "t5_layer_norm"):
        yield from (Case(op, {"x": shape}) for shape in _NORM_SHAPES)
    yield Case("add_layer_norm", {"x": (32768, 4096)}, directions=("forward",))
    yield from (Case("log_softmax", {"x": shape}) for shape in _SOFTMAX_SHAPES)
    yield from (Case("prelu", {"x": shape, "weight": (slopes,)}) for shape, slopes in _SLOPES)
    yield Case("rope", {"x": (8, 4096, 32, 128), "cos": (4096, 1, 128), "sin": (4096, 1, 128)})
    yield Case("elu", {"x": (2**27,)})
    yield Case("mean_variance", {"x": (16, 4, 1080, 1920)}, directions=("forward",))


SUITES: dict[str, tuple[Case, ...]] = {
    "headline": tuple(_headline()),
    "widths": tuple(
        Case(op, {"x": (_SWEPT_ELEMENTS // width, width)}, dtype)
        for op in _ROW_OPS
        for dtype in ("bfloat16", "float16", "float32")
        for width in _WIDTHS
    ),
    "small": tuple(Case(op, {"x": (8, 4096)}) for op in _ROW_OPS),
}
