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


def _language_models() -> Iterator[Case]:
    """16,384 tokens, at the sizes of Llama 3 8B, Qwen3, Phi-2, Mamba and DeepSeek-V3."""
    tokens = 16384
    for op in ("add_rms_norm_fp8", "quantise_int8", "quantise_mxfp8", "llama_rms_norm"):
        yield Case(op, {"x": (tokens, 4096)})
    yield Case("quantise_mxfp4", {"x": (tokens, 128, 32)})
    yield Case("swiglu_fp8", {"gate": (tokens, 14336)})
    yield Case("qk_norm_rope", {"qk": (tokens, 40, 128), "cos": (32768, 64)}, options={"q_heads": "32"})
    yield Case("partial_rope", {"x": (tokens, 32, 80), "cos": (2048, 16)})
    yield from (Case("adamw", {"parameter": (14336, 4096)}, dtype) for dtype in ("bfloat16", "float32"))
    yield Case("causal_conv_silu", {"x": (4, 5120, 4096), "weight": (5120, 4)})
    yield Case("linear_recurrence", {"x": (4, 4096, 2560)})
    yield Case("topk_router", {"logits": (tokens, 256)}, options={"k": "8"})
    yield Case("embedding", {"ids": (tokens,), "weight": (128256, 4096)})


def _resnet() -> Iterator[Case]:
    """ResNet-50 at a batch of 128."""
    stem = {"window_h": "3", "window_w": "3", "pad_h": "1", "pad_w": "1"}
    head = {"kind": "average", "window_h": "7", "window_w": "7", "stride_h": "1", "stride_w": "1"}
    for layout in ("row-major", "channels-last"):
        for channels, side in ((64, 112), (256, 56), (512, 28), (1024, 14), (2048, 7)):
            yield Case("batch_norm", {"x": (128, channels, side, side)}, layout=layout, wide_weights=True)
        yield Case("pooling", {"x": (128, 64, 112, 112)}, options=stem, layout=layout)
        yield Case("pooling", {"x": (128, 2048, 7, 7)}, options=head, layout=layout)
    for operation in ("add", "max", "norm2", "argmax"):
        yield Case("reduce", {"x": (32768, 4096)}, directions=("forward",), options={"operation": operation})


SUITES: dict[str, tuple[Case, ...]] = {
    "headline": tuple(_headline()),
    "patterns": tuple(pattern_cases(0)),
    "widths": tuple(
        Case(op, {"x": (_SWEPT_ELEMENTS // width, width)}, dtype)
        for op in _ROW_OPS
        for dtype in ("bfloat16", "float16", "float32")
        for width in _WIDTHS
    ),
    "llm": tuple(_language_models()),
    "resnet": tuple(_resnet()),
    "small": tuple(Case(op, {"x": (8, 4096)}) for op in _ROW_OPS),
}
