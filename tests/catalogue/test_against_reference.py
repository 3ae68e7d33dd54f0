"""The whole of `opsmith test` on every variant, and a seeded property test beyond its fixed cases."""

import math
import random
import zlib
from dataclasses import replace

import numpy as np
import pytest

from opsmith.check import Checker
from opsmith.check.cases import Case, within_budget
from opsmith.check.memory import LAYOUTS
from opsmith.check.values import DISTRIBUTIONS
from opsmith.dtypes import CALL_TYPES
from opsmith.paths import catalogue_paths
from opsmith.run import LaunchChoice
from support.catalogue_ops import catalogue_op, catalogue_spec

NAMES = [path.stem for path in catalogue_paths()]
VARIANTS = [
    pytest.param(name, variant, id=variant.label)
    for name in NAMES
    for variant in catalogue_spec(name).variants
]
MOST_ELEMENTS = 20_000


def random_case(variant, seed):
    rng = np.random.default_rng(seed)
    sizes = [1] * len(variant.axes)
    for axis in rng.permutation(len(sizes)):
        size = int((MOST_ELEMENTS / math.prod(sizes)) ** rng.random())
        sizes[axis] = size - size % 8 if size > 8 and rng.random() < 0.5 else size
    stride_zero, float32_sides, left_out, blend, in_place = (rng.random(5) < 0.2).tolist()
    return Case(
        within_budget(variant, tuple(sizes)),
        CALL_TYPES[rng.integers(len(CALL_TYPES))],
        LAYOUTS[rng.integers(len(LAYOUTS))] if rng.random() < 0.7 else "dense",
        DISTRIBUTIONS[rng.integers(len(DISTRIBUTIONS))] if rng.random() < 0.5 else "plain",
        stride_zero,
        float32_sides,
        left_out,
        blend,
        in_place,
        seed,
    )


@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_the_fixed_cases(name, variant):
    outcome = Checker(catalogue_op(name), catalogue_spec(name)).check_variant(variant)
    assert not outcome.failures, "\n".join(outcome.failures[:3])


@pytest.mark.parametrize("examples", [20, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NAMES)
def test_random_shapes_strides_offsets_and_types(name, examples):
    spec = catalogue_spec(name)
    checker = Checker(catalogue_op(name), spec)
    for example in range(examples):
        variant = spec.variants[example % len(spec.variants)]
        seed = zlib.crc32(f"{name} {example}".encode())
        failures = checker.check_case(variant, random_case(variant, seed)).failures
        assert not failures, f"seed {seed}: {failures[0]}"


@pytest.mark.parametrize("name", ["layer_norm", "log_softmax", "prelu", "rope", "mean_variance", "silu"])
def test_any_launch_choice_that_tuning_could_make_is_right(name):
    spec, rng = catalogue_spec(name), random.Random(name)
    checker, variant = Checker(catalogue_op(name), spec), spec.variants[0]
    for seed in range(8):
        drawn = random_case(variant, seed)
        choices = [rng.choice(values) for values in ([0, 64, 192, 512], [0, 1, 3], [0, 1, 4], [0, 1, 8, 64])]
        outcome = checker.check_case(variant, replace(drawn, layout="dense"), choice=LaunchChoice(*choices))
        assert not outcome.failures, f"{choices}: {outcome.failures[0]}"
