"""Draws the pattern suite: the specs of specs/patterns/, crossed with layouts and real models' extents."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from random import Random

from opsmith.bench.cases import Case
from opsmith.check.formats import Shape

_CASES_OF_A_SPEC = 4
# From twice an H100's L2 cache, for an input and its result together, to as many as the headline cases have.
_ELEMENTS = (2**25, 2**26, 2**27)
_FEW_ROWS = (512, 1024, 2048)

_HIDDEN = (384, 768, 1024, 1152, 1280, 2048, 2560, 3072, 3584, 4096, 5120, 7168, 8192, 12288)
_ODD_HIDDEN = (1001, 1500, 2730, 4100, 5461)
_VOCABULARIES = (30522, 32000, 50257, 128256, 151936)
_TOKENS = (77, 197, 256, 577, 1024, 1500, 4096)
_HEADS = ((8, 256), (12, 64), (16, 72), (24, 128), (32, 80), (32, 128), (64, 128))
# Channels and the side of an image, at the stages of ResNet, ConvNeXt and diffusion U-Nets.
_IMAGES = (
    *((64, 112), (64, 56), (256, 56), (128, 28), (512, 28), (256, 14), (1024, 14), (2048, 7)),
    *((96, 56), (192, 28), (384, 14), (768, 7), (128, 256), (320, 64), (640, 32), (1280, 16)),
)
_SEGMENTATIONS = ((19, 512, 1024), (21, 513, 513), (150, 128, 128), (171, 160, 160))
_SOUNDS = ((96, 22050), (192, 8192), (768, 1379))


def _batched(rng: Random, *item: int) -> Shape:
    count = rng.choice(_ELEMENTS)
    for size in item:
        count //= size
    return (max(count, 2), *item)


def _width(rng: Random) -> int:
    return rng.choice(_ODD_HIDDEN if rng.random() < 0.25 else _HIDDEN)


def _rows(rng: Random) -> Shape:
    if rng.random() < 0.2:
        return rng.choice(_FEW_ROWS), rng.choice([width for width in _HIDDEN if width >= 4096])
    return _batched(rng, _width(rng))


def _sequences(rng: Random) -> Shape:
    return _batched(rng, rng.choice(_TOKENS), _width(rng))


def _token_heads(rng: Random) -> Shape:
    return _batched(rng, rng.choice(_TOKENS), *rng.choice(_HEADS))


def _head_tokens(rng: Random) -> Shape:
    batch, tokens, heads, features = _token_heads(rng)
    return batch, heads, tokens, features


def _scores(rng: Random) -> Shape:
    tokens = rng.choice(_TOKENS[:-1])
    return _batched(rng, rng.choice(_HEADS[:5])[0], tokens, tokens)


def _images(rng: Random) -> Shape:
    channels, side = rng.choice(_IMAGES)
    return _batched(rng, channels, side, side)


def _one_of(items: tuple[Shape, ...]) -> Callable[[Random], Shape]:
    return lambda rng: _batched(rng, *rng.choice(items))


@dataclass(frozen=True)
class _Use:
    """One way in which models call an op."""

    shape: Callable[[Random], Shape]
    layout: str = "row-major"
    options: Mapping[str, str] = field(default_factory=dict)


_ROWS, _SLICED, _TRANSPOSED = _Use(_rows), _Use(_rows, "sliced"), _Use(_rows, "transposed")
_SEQUENCES = (_Use(_sequences), _Use(_sequences, "sliced"), _Use(_sequences, "transposed"))
_SLICED_HEADS = _Use(_token_heads, "sliced-heads")
_IMAGE_USES = (_Use(_images), _Use(_images, "channels-last"))
_LOGITS, _PIXEL_LOGITS = _one_of(tuple((size,) for size in _VOCABULARIES)), _one_of(_SEGMENTATIONS)

_USES = {
    "affine_instance_norm": _IMAGE_USES,
    "capped_softmax": (
        _Use(_LOGITS),
        _Use(_scores),
        _Use(_PIXEL_LOGITS, options={"dim": "1"}),
        _Use(_sequences, options={"dim": "1"}),
        _Use(_rows, options={"dim": "0"}),
    ),
    "channel_norm": _IMAGE_USES,
    "cosine_loss": (_ROWS, _SLICED, _TRANSPOSED),
    "dynamic_tanh": (_ROWS, _SLICED, _TRANSPOSED),
    "film": _IMAGE_USES,
    "focal_loss": (_ROWS, _Use(_images, "channels-last")),
    "geglu": (_ROWS, _SLICED),
    "group_norm_silu": _IMAGE_USES,
    "head_norm": (_Use(_token_heads), _SLICED_HEADS, _Use(_token_heads, "transposed-heads")),
    "head_softmax": (_Use(_scores),),
    "modulated_norm": _SEQUENCES,
    "offset_norm": (_ROWS, _SLICED_HEADS, _Use(_head_tokens, "transposed-heads"), _TRANSPOSED),
    "response_norm": _IMAGE_USES,
    "rotate_halves": (_Use(_head_tokens), _Use(_head_tokens, "transposed-heads")),
    "scalar_norm": (_ROWS, _SLICED),
    "silu_gated_norm": (_ROWS, _SLICED),
    "smoothed_cross_entropy": (_Use(_LOGITS), _Use(_PIXEL_LOGITS), _Use(_PIXEL_LOGITS, "channels-last")),
    "snake": (_Use(_one_of(_SOUNDS)), _Use(_one_of(_SOUNDS), "channels-last")),
    "training_batch_norm": (*_IMAGE_USES, _ROWS),
    "weight_norm": (_ROWS, _TRANSPOSED),
    "weighted_pool": _SEQUENCES,
}


def pattern_cases(seed: int) -> Iterator[Case]:
    """Each spec meets each of its uses before it meets one again."""
    for op, uses in _USES.items():
        rng = Random(f"{seed} {op}")
        for use in (rng.sample(uses, len(uses)) * _CASES_OF_A_SPEC)[:_CASES_OF_A_SPEC]:
            shapes, wide = {"x": use.shape(rng)}, rng.random() < 1 / 3
            yield Case(op, shapes, options=use.options, layout=use.layout, wide_weights=wide)
