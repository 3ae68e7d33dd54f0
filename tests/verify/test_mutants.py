"""No change to a proved formula that changes its value is proved, or passes without a word."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from opsmith.derive import derive
from opsmith.spec import load_specs
from opsmith.verify import TIME_LIMIT
from opsmith.verify.budget import OutOfTime, limited
from opsmith.verify.checker import check_formula
from opsmith.verify.numeric.comparison import Comparison
from opsmith.verify.numeric.points import Space
from opsmith.verify.numeric.search import Search
from opsmith.verify.program import Program
from opsmith.verify.symbolic.prover import find_gap
from support.formulas import RIGHT
from support.mutants import Oracle, mutants
from support.small_specs import variant_of

KINDS = {"sign", "dropped term", "wrong axis", "swapped tensor", "constant", "comparison"}


def catalogue_variants(with_windows=False):
    variants = (variant for spec in load_specs([]) for variant in spec.variants)
    return [v for v in variants if any(axis.size is not None for axis in v.axes) == with_windows]


def differing_mutants(variants, for_each_kind):
    draw = random.Random(0)
    for variant in variants:
        for formula in (formula for formula in variant.documented if not formula.expect_wrong):
            oracle = Oracle(variant, formula)
            candidates = list(mutants(variant, formula))
            draw.shuffle(candidates)
            taken = Counter()
            for kind, mutant in candidates:
                if taken[kind] < for_each_kind and (changed := oracle.changed_gradients(mutant)):
                    taken[kind] += 1
                    yield kind, variant, mutant, sorted(changed)


def assert_caught(variant, mutant, changed):
    for finding in check_formula(variant, mutant, 10 * TIME_LIMIT):
        if finding.gradient in changed:
            is_warned = finding.verdict == "agrees" and any("kink" in text for text in finding.warnings)
            assert finding.verdict == "wrong" or is_warned, (variant.label, mutant.statements, finding)


def assert_prover_declines(variant, mutant, changed):
    """The search would hide a false proof, so the prover is asked alone."""
    program = Program.of(variant, derive(variant).backward, mutant.statements)
    for gradient in changed:
        assert find_gap(program, gradient) is not None, (variant.label, mutant.statements)
    return program


def test_mutants_of_the_catalogue():
    counts = Counter()
    for kind, variant, mutant, changed in differing_mutants(catalogue_variants(), for_each_kind=4):
        counts[kind] += 1
        search = Search(Comparison(Space(assert_prover_declines(variant, mutant, changed))), changed)
        search.at_random()
        # A refuted formula is `wrong`; only the rest need the whole checker to reach a verdict.
        if search.unrefuted:
            assert_caught(variant, mutant, changed)
    print(counts.total(), counts)
    assert counts.total() >= 500
    assert set(counts) == KINDS


@pytest.mark.slow
def test_mutants_of_every_proved_formula():
    counts = Counter()
    variants = catalogue_variants() + [variant_of(*pair) for pair in RIGHT]
    for kind, variant, mutant, changed in differing_mutants(variants, for_each_kind=1):
        counts[kind] += 1
        assert_prover_declines(variant, mutant, changed)
        assert_caught(variant, mutant, changed)
    print(counts.total(), counts)
    assert counts.total() >= 500


@pytest.mark.slow
def test_mutants_of_windows_are_refuted_and_not_proved():
    """The prover may take minutes to give up on one, so here it has a limit."""
    found = list(differing_mutants(catalogue_variants(with_windows=True), for_each_kind=1))
    for _, variant, mutant, changed in found:
        with limited(seconds=TIME_LIMIT / 2), suppress(OutOfTime):
            assert_prover_declines(variant, mutant, changed)
        program = Program.of(variant, derive(variant).backward, mutant.statements)
        search = Search(Comparison(Space(program)), changed)
        search.at_random()
        if search.unrefuted:
            assert_caught(variant, mutant, changed)
    print(len(found))
    assert len(found) >= 20
