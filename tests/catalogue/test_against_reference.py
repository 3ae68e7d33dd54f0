"""The whole of `opsmith test` on every variant, and a seeded property test beyond its fixed cases."""

import zlib

import pytest

from opsmith.check import Checker
from opsmith.check.cases import random_case
from opsmith.paths import catalogue_paths
from support.catalogue_ops import catalogue_op, catalogue_spec

NAMES = [path.stem for path in catalogue_paths()]
VARIANTS = [
    pytest.param(name, variant, id=variant.label)
    for name in NAMES
    for variant in catalogue_spec(name).variants
]


@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_the_fixed_cases(name, variant):
    outcome = Checker(catalogue_op(name), catalogue_spec(name)).check_variant(variant)
    assert not outcome.failures, "\n".join(outcome.failures[:3])


@pytest.mark.parametrize("examples", [25, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NAMES)
def test_random_shapes_strides_offsets_and_types(name, examples):
    spec = catalogue_spec(name)
    checker = Checker(catalogue_op(name), spec)
    for example in range(examples):
        variant = spec.variants[example % len(spec.variants)]
        seed = zlib.crc32(f"{name} {example}".encode())
        failures = checker.check_case(variant, random_case(variant, seed)).failures
        assert not failures, f"seed {seed}: {failures[0]}"
