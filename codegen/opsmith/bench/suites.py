"""The named sets of cases that the docs report."""

from collections.abc import Iterator
from pathlib import Path

from opsmith.bench.cases import Case
from opsmith.bench.patterns import pattern_cases
from opsmith.paths import SPECS
from opsmith.spec.model import Spec

PATTERN_SPECS = SPECS / "patterns"


def is_ours(spec: Spec) -> bool:
    """A user's op may have the name of one of ours, and other tensors."""
    return bool(spec.files) and spec.files[0].resolve().parent in (SPECS, PATTERN_SPECS)


def pattern_paths() -> list[Path]:
    return sorted(PATTERN_SPECS.glob("*.yaml"))


_NORM_SHAPES = ((1048576, 128), (131072, 768), (32768, 4096), (32768, 4099), (8192, 16384), (2048, 65536))
_SOFTMAX_SHAPES = ((32768, 4096), (4096, 50257), (1024, 131072), (32, 21, 512, 512))
_SLOPES = (((128, 256, 56, 56), 256), ((128, 256, 56, 56), 1), ((2048, 1024, 7, 7), 1024))
_ROW_OPS = ("layer_norm", "t5_layer_norm", "log_softmax")
_WIDTHS = (
    *(64, 65, 96, 128, 129, 197, 256, 384, 512, 577, 768, 1024, 1536, 2048, 3584, 4096, 4099, 5120, 8192),
    *(8200, 14336, 16384, 32000, 32768, 50257, 65536, 65545, 100003, 131072),
    *(131081, 262147),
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
    "patterns": tuple(pattern_cases(0)),
    "widths": tuple(
        Case(op, {"x": (_SWEPT_ELEMENTS // width, width)}, dtype)
        for op in _ROW_OPS
        for dtype in ("bfloat16", "float16", "float32")
        for width in _WIDTHS
    ),
    "small": tuple(Case(op, {"x": (8, 4096)}) for op in _ROW_OPS),
}
