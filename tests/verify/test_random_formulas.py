"""No `proved` and no `wrong` on a random formula is contradicted by an evaluation of its text.

FORMULA_SEEDS=start:stop runs other seeds, as many as you like.
"""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

from opsmith.errors import SpecError
from opsmith.verify import counterexample, verify_variant
from support.random_formulas import LANDMARKS, RandomFormula
from support.small_specs import gap_in, variant_of
from support.text_oracle import AXES, Oracle, Point, TooLarge

SEEDS = range(*map(int, os.environ.get("FORMULA_SEEDS", "0:40").split(":")))
POINTS = 60
CUTS = {landmark + step for landmark in LANDMARKS for step in (0, 1)}
REALS = (0, 0, 0, 1, 1, -1, 0.5, -0.5, 2, -2, 4, 0.375, -1.625, 2.75, 130, -130)
VALUES = {
    "p": [x for x in REALS if x > 0],
    "eps": [x for x in REALS if x >= 0],
    "k": (0, 1, 2, 3, -1, -2, 77, 2**31 - 1, -(2**31)),
    "byte": (0, 1, 2, -1, 127, -128),
    "mask": (0, 1),
    "target": (0,),
}


def random_points(oracle, seed):
    draw = random.Random(seed)
    for _ in range(POINTS):
        sizes = {"row": draw.choice([1, 1, 1, 2]), "col": draw.choice([1, 1, 1, 2, 2, 3, 3, *CUTS])}
        index = {axis: draw.choice([0, size - 1]) for axis, size in sizes.items()}
        drawn = {}

        def value_at(name, place, drawn=drawn):
            key = (name, *(min(i, 2) for i in place))
            return drawn.setdefault(key, draw.choice(VALUES.get(name, REALS)))

        yield (
            Point.of(sizes, {axis: {i, i + 1, *CUTS} for axis, i in index.items()}, oracle.names, value_at),
            index,
        )


def point_of(example, oracle):
    def value_at(name, place):
        value = (example.inputs | example.params).get(name, 1)
        for i in place:
            value = value[min(i, len(value) - 1)]
        return value

    labels = [value_at("target", (row,)) for row in range(8)] if "target" in example.inputs else []
    cuts = {
        axis: {*range(9), *CUTS, *(int(own) + step for own in (i, *labels) for step in (0, 1))}
        | set(range(_stored(example.inputs["x"], AXES["x"].index(axis))))
        for axis, i in example.index.items()
    }
    return Point.of(example.sizes, cuts, oracle.names, value_at), example.index


def _stored(nested, depth):
    return _stored(nested[0], depth - 1) if depth else len(nested)


def outcome(seed):
    """The verdict, once the oracle has had its say."""
    try:
        case = RandomFormula(seed)
        variant = variant_of(case.forward, case.formula)
        finding, *derivation = verify_variant(variant)
    except SpecError:
        return "refused"
    oracle, subject = Oracle(case.forward, case.formula), f"{seed}: {case.forward} @ {case.formula}"
    for own in derivation:
        assert own.verdict != "wrong", f"{subject}\nthe derivation is {own.details()}"
    if finding.verdict == "proved":
        for point, index in random_points(oracle, seed):
            with suppress(TooLarge):
                is_contradicted = oracle.fault(point, index) is not None and oracle.is_smooth(point, index)
                assert not is_contradicted, f"{subject}\nis proved, but fails at {index} of {point.values}"
    if finding.verdict == "wrong":
        # The search overrules the prover, and would hide its faults.
        assert gap_in(variant), f"{subject}\nis proved without the search, but {finding.details()}"
        place = point_of(finding.counterexample, oracle)
        try:
            slope = oracle.fault(*place)
        except TooLarge:
            return "wrong, at values too large for the oracle"
        assert slope is not None, f"{subject}\nis not wrong {finding.details()}"
        if oracle.has_slope(*place):
            assert finding.counterexample.expected in (None, pytest.approx(float(slope))), subject
    return finding.verdict


def test_random_formulas(monkeypatch):
    # A counterexample is tried at its exact values, and not at the nearest floats.
    monkeypatch.setattr(counterexample, "_number", lambda value: value)
    counts = Counter(map(outcome, SEEDS))
    print(counts.total(), counts)
    assert min(counts["proved"], counts["wrong"]) >= len(SEEDS) // 5
