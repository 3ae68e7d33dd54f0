"""MIOpen's dropout. test_random_draws.py holds the generator to its published values."""

import pytest
import torch

from support.c_api import BAD_PARM, UNKNOWN_ERROR, poisoned, refused
from support.tensors import DEVICE, Draw, assert_close

SETTINGS = {
    "dropout": 0.25,
    "states": 4096,
    "seed": 2**63 + 7,
    "use_mask": False,
    "state_evo": False,
    "rng_mode": 0,
}


def dropout(api, **changes):
    return api.settings("Dropout", **SETTINGS | changes, stateSizeInBytes=8)


def run(api, descriptor, mask, **tensor):
    """The forward for `x=`, and the backward for `dy=`."""
    ((name, given),) = tensor.items()
    function, result = {"x": ("Forward", "y"), "dy": ("Backward", "dx")}[name]
    found = poisoned(*given.shape, dtype=given.dtype)
    reserve = {"reserveSpace": mask, "reserveSpaceSizeInBytes": 0 if mask is None else mask.numel()}
    api.call(
        f"miopenDropout{function}",
        dropoutDesc=descriptor,
        noise_shape=given,
        **tensor,
        **{result: found},
        **reserve,
    )
    return found


@pytest.mark.parametrize("state_evo", [False, True])
def test_both_passes_use_one_mask(api, draw, state_evo):
    descriptor, masks = dropout(api, state_evo=state_evo), []
    x, dy = draw.normal(2, 50, 7, 30).transpose(1, 3)
    assert api.results("miopenDropoutGetReserveSpaceSize", x=x) == [x.numel()]
    for _ in range(2):
        masks.append(mask := torch.full(x.shape, 9, dtype=torch.uint8, device=DEVICE))
        assert_close(run(api, descriptor, mask, x=x), x.double() * mask / 0.75)
        assert 0.735 < mask.float().mean() < 0.765
        for reserve in (mask, None):
            assert_close(run(api, descriptor, reserve, dy=dy), dy.double() * mask / 0.75)
    assert torch.equal(*masks) != state_evo


def test_setting_starts_the_masks_anew_and_restoring_does_not(api):
    descriptor, x = dropout(api, state_evo=True), Draw().normal(300)
    again = SETTINGS | {"dropoutDesc": descriptor, "state_evo": True, "stateSizeInBytes": 8}
    first = run(api, descriptor, None, x=x)
    api.miopenRestoreDropoutDescriptor(**again)
    assert not torch.equal(run(api, descriptor, None, x=x), first)
    api.miopenSetDropoutDescriptor(**again)
    assert torch.equal(run(api, descriptor, None, x=x), first)
    assert not torch.equal(run(api, dropout(api, seed=1), None, x=x), first)


def test_a_given_mask_and_the_ends_of_the_range(api):
    x = Draw().normal(4, 25)
    mask = (x > 0.3).to(torch.uint8)
    assert torch.equal(run(api, dropout(api, use_mask=True, dropout=0.5), mask, x=x), 2 * x * (x > 0.3))
    assert torch.equal(run(api, dropout(api, dropout=0.0), None, x=x), x)
    assert not run(api, dropout(api, dropout=1.0), None, x=x).any()


def test_the_descriptor_gives_back_its_settings(api):
    assert api.results("miopenGetDropoutDescriptor", dropoutDesc=dropout(api)) == list(SETTINGS.values())
    assert api.results("miopenDropoutGetStatesSize")[0] > 0


def test_refusals(api):
    x = Draw().normal(4, 25)
    with refused(UNKNOWN_ERROR, "between 0 and 1"):
        run(api, dropout(api, dropout=1.5), None, x=x)
    with refused(UNKNOWN_ERROR, "reserveSpace is too small"):
        run(api, dropout(api), torch.empty(99, dtype=torch.uint8, device=DEVICE), x=x)
    with refused(BAD_PARM, "reserveSpace is null"):
        run(api, dropout(api, use_mask=True), None, x=x)
