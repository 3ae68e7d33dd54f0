"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) in NumPy, apart from the kernels' own."""

from collections.abc import Sequence

import numpy as np

from opsmith.check.formats import Array

_ROUNDS = 10
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_WORD = 0xFFFFFFFF


def philox(counter: Sequence[Array | int], key: Sequence[Array | int]) -> list[Array]:
    """Four 32-bit words from a counter of four and a key of two, each held in 64 bits."""
    words: list[Array] = [np.asarray(word, np.uint64) for word in counter]
    keys: list[Array] = [np.asarray(word, np.uint64) for word in key]
    for _ in range(_ROUNDS):
        first, second = words[0] * _MULTIPLIERS[0], words[2] * _MULTIPLIERS[1]
        words = [
            (second >> 32) ^ words[1] ^ keys[0],
            second & _WORD,
            (first >> 32) ^ words[3] ^ keys[1],
            first & _WORD,
        ]
        keys = [(word + step) & _WORD for word, step in zip(keys, _KEY_STEPS, strict=True)]
    return words


def uniform(seed: Array | int, offset: Array | int, positions: Array) -> Array:
    """The spec language's `Uniform` at the given row-major positions."""
    positions = positions.astype(np.uint64)
    words = philox([*_halves(positions // 4), *_halves(offset)], _halves(seed))
    return np.asarray((np.choose((positions % 4).astype(np.intp), words) >> 8) / 2.0**24)


def _halves(number: Array | int) -> list[Array]:
    bits = np.asarray(number).astype(np.uint64)
    return [bits & _WORD, bits >> 32]
