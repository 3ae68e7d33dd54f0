"""Textbook formulas are as accurate as PyTorch's ops, or get a warning."""

import numpy as np
import pytest
import torch
from corpus.formula import load_corpus
from corpus.measure import ACCURATE, SHORT, SILENT, WARNED, Measurement, Truth, find_misses, measure

CORPUS = load_corpus()
# As docs/accuracy.md lists them.
SILENT_WHERE_SQUARES_DO_NOT_FIT = {"boltzmann_mean", "std", "weibull", "cosine"}


def test_each_formula_is_its_pytorch_op_at_an_ordinary_point():
    for formula in CORPUS.values():
        results = formula.by_pytorch(torch.float64)
        for (name, at), (least, largest, size) in Truth(formula, 0).results.items():
            slack = 1e-6 * size + 1e-12
            assert least - slack <= np.ravel(results[name][0])[at] <= largest + slack, (formula.name, name)


@pytest.mark.parametrize(
    ("name", "spoil", "is_warned", "verdict"),
    [
        ("y", lambda y: np.nextafter(y, 2), False, ACCURATE),
        ("y", lambda y: y * np.float32(1.00002), False, SHORT),
        ("y", lambda y: np.where(y < 1e-20, 0, y), False, SILENT),
        ("dx", lambda dx: np.where(dx == 0, np.nan, dx), False, SILENT),
        ("dx", lambda dx: np.where(dx == 0, np.nan, dx), True, WARNED),
    ],
)
def test_planted_errors_get_their_verdicts(name, spoil, is_warned, verdict):
    formula = CORPUS["sigmoid"]
    theirs = formula.by_pytorch()
    misses = find_misses(formula, theirs | {name: spoil(theirs[name])}, theirs, range(len(formula.upstream)))
    assert Measurement(misses, is_warned).verdict == verdict


@pytest.mark.slow
def test_nine_in_ten_are_as_accurate_as_pytorch_and_none_is_wrong_in_silence():
    found = dict(zip(CORPUS, measure(list(CORPUS.values()), rewrite=True, only_worse=True), strict=True))
    assert len(found) >= 100
    verdicts = {name: each.where_squares_fit().verdict for name, each in found.items()}
    short = {name: verdict for name, verdict in verdicts.items() if verdict != ACCURATE}
    assert len(short) <= len(found) / 10 and SILENT not in short.values(), short
    assert {name for name, each in found.items() if each.verdict == SILENT} <= SILENT_WHERE_SQUARES_DO_NOT_FIT
