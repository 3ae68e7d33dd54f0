"""Rows that are too long for a cluster, or fill one badly, stay on chip in a team of blocks."""

import pytest

from opsmith.bench.launches import DEVICES
from support.catalogue_ops import ON_CARD
from support.pattern_ops import launches
from support.team_calls import TEAM_CALLS, TeamCall, op_of

on_emulator = pytest.mark.skipif(ON_CARD, reason="the sizes are chosen for the emulator")


def planned(shape, device, name="layer_norm"):
    return launches(op_of(name), TeamCall(name, shape, 0).workload, DEVICES[device])


@on_emulator
@pytest.mark.parametrize("path", TEAM_CALLS)
def test_teams_are_right_and_repeat_their_bits(path):
    call = TEAM_CALLS[path]
    assert all(set(call.grids(wave_size)) == {"forward", "backward"} for wave_size in (32, 64))
    outcome = call.check()
    assert outcome.failures == []
    assert outcome.elements > 1000


@on_emulator
def test_the_calls_have_several_teams_and_large_ones():
    grids = [grid for call in TEAM_CALLS.values() for grid in call.grids(32).values()]
    assert {grid.blocks // grid.team for grid in grids} >= {1, 2}
    assert max(grid.team for grid in grids) > 32
    # Each item is a stint, so one team has fewer than another.
    shared = TEAM_CALLS["float32 weights for five items"].grids(32).values()
    assert any(5 % (grid.blocks // grid.team) for grid in shared)


@pytest.mark.parametrize("name", ["layer_norm", "offset_norm"])
def test_an_h100_reads_rows_with_weights_once_at_any_width_up_to_a_million(name):
    for width in [*range(65_537, 1_000_000, 15_013), 131_081, 262_147, 1_000_000]:
        for offers in planned((512, width), "h100", name).values():
            assert [offer.holds_rows for offer in offers if offer.reads] == [True], width


def test_a_cooperative_grid_has_no_more_blocks_than_the_card_has_units():
    for width in range(262_147, 1_000_000, 70_001):
        for first, *_ in planned((512, width), "h100").values():
            assert first.schedule == "cooperative"
            assert 120 < first.grids[0].blocks <= DEVICES["h100"].compute_units


def test_no_block_waits_for_another_on_an_mi300x():
    offers = [offer for own in planned((512, 262_147), "mi300x").values() for offer in own]
    assert {(grid.team, grid.cluster) for offer in offers for grid in offer.grids} == {(1, 1)}
