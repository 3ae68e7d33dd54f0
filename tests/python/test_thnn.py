"""THNN's functions against NumPy, in the documented order of arguments."""

import inspect

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opsmith import CallError, thnn

WEIGHT = np.array([0.25, -0.5, 2.0])
SLOPES = WEIGHT[:, None]
DOCUMENTED_ARGUMENT_COUNTS = {
    "threshold_updateOutput": 5,
    "threshold_updateGradInput": 6,
    "pReLU_updateOutput": 3,
    "pReLU_updateGradInput": 4,
    "pReLU_accGradParameters": 6,
    "rReLU_updateOutput": 8,
    "rReLU_updateGradInput": 8,
    "leakyReLU_updateOutput": 4,
    "leakyReLU_updateGradInput": 5,
    "eLU_updateOutput": 5,
    "eLU_updateGradInput": 5,
}
# The forward and its values, then the backward and its slopes; both take the same scalars.
FLAGGED = {
    "threshold": ((0.5, -3.0), lambda x: np.where(x > 0.5, x, -3), lambda x: x > 0.5),
    "leakyReLU": ((0.125,), lambda x: np.where(x > 0, x, x / 8), lambda x: np.where(x > 0, 1, 0.125)),
}


def draw(seed, dtype=np.float64):
    """Quarters, so that kinks are hit and products are exact in every type."""
    return (np.random.default_rng(seed).integers(-6, 7, (2, 3, 9)) / 4).astype(dtype)


def test_all_eleven_exist_in_both_spellings():
    for name, count in DOCUMENTED_ARGUMENT_COUNTS.items():
        assert getattr(thnn, f"_{name}") is getattr(thnn, name)
        assert len(inspect.signature(getattr(thnn, name)).parameters) == count


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("name", FLAGGED)
def test_functions_with_an_in_place_flag(name, inplace, dtype):
    scalars, values, slopes = FLAGGED[name]
    x, dy = draw(0, dtype), draw(1, dtype)
    y, dx = np.empty_like(x), np.empty_like(x)
    getattr(thnn, f"{name}_updateOutput")(x, y, *scalars, inplace)
    getattr(thnn, f"{name}_updateGradInput")(x, dy, dx, *scalars, inplace)
    assert_array_equal(y.astype(float), values(draw(0)))
    assert_array_equal(dx.astype(float), draw(1) * slopes(draw(0)))
    assert_array_equal(x.astype(float), y.astype(float) if inplace else draw(0))
    assert_array_equal(dy.astype(float), dx.astype(float) if inplace else draw(1))


def test_overwriting_what_the_backward_needs_warns():
    with pytest.warns(RuntimeWarning, match="val > threshold"):
        thnn.threshold_updateOutput(draw(0), None, 0.0, 20.0, True)


def test_elu_has_a_scale_and_its_backward_reads_the_output():
    x, dy = draw(0), draw(1)
    y = thnn.eLU_updateOutput(x, None, 1.5, 2.0, False)
    assert_allclose(y, 2 * np.where(x > 0, x, 1.5 * np.expm1(x)), rtol=1e-14)
    dx = thnn.eLU_updateGradInput(dy, None, y, 1.5, 2.0)
    assert_allclose(dx, 2 * dy * np.where(x > 0, 1, 1.5 * np.exp(x)), rtol=1e-14)


def test_prelu_accumulates_into_grad_weight():
    x, dy = draw(0), draw(1)
    assert_array_equal(thnn.pReLU_updateOutput(x, None, WEIGHT), np.where(x > 0, x, SLOPES * x))
    assert_array_equal(thnn.pReLU_updateGradInput(x, dy, None, WEIGHT), np.where(x > 0, dy, SLOPES * dy))
    products = np.where(x > 0, 0, x * dy)
    per_channel, shared, unused = np.ones(3), np.ones(1), np.zeros_like(x)
    thnn.pReLU_accGradParameters(x, dy, unused, WEIGHT, per_channel, 0.5)
    thnn.pReLU_accGradParameters(x, dy, unused, WEIGHT[:1], shared, 0.5)
    assert_array_equal(per_channel, 1 + products.sum((0, 2)) / 2)
    assert_array_equal(shared, 1 + products.sum() / 2)
    assert not unused.any()


def test_prelu_takes_a_vector_as_channels_and_refuses_another_count():
    assert_array_equal(thnn.pReLU_updateOutput(-np.ones(3), None, WEIGHT), -WEIGHT)
    with pytest.raises(CallError, match="`weight` has shape"):
        thnn.pReLU_updateOutput(draw(0), None, WEIGHT[:2])


@pytest.mark.parametrize("inplace", [False, True])
def test_rrelu_in_training(inplace):
    x, dy, noise = draw(0), draw(1), np.empty(0)
    y = thnn.rReLU_updateOutput(x.copy(), None, noise, 0.1, 0.3, True, inplace, thnn.Generator(7))
    drawn = noise[x <= 0]
    assert (noise[x > 0] == 1).all() and 0.1 <= drawn.min() < drawn.max() < 0.3
    assert_array_equal(y, x * noise)
    assert_array_equal(
        thnn.rReLU_updateGradInput(y, dy.copy(), None, noise, 0.1, 0.3, True, inplace), dy * noise
    )


def test_the_generator_moves_on_and_its_state_repeats_a_draw():
    def noise_from(generator):
        return -thnn.rReLU_updateOutput(-np.ones(16), None, None, 0.0, 1.0, True, False, generator)

    generator = thnn.Generator(2**64 - 1)
    first, second = noise_from(generator), noise_from(generator)
    assert generator.offset == 2 and (first != second).all()
    assert_array_equal(noise_from(thnn.Generator(2**64 - 1, offset=1)), second)


def test_rrelu_in_evaluation_leaves_noise_and_generator_alone():
    x, dy, generator = draw(0), draw(1), thnn.Generator()
    noise = np.full_like(x, 9)
    y = thnn.rReLU_updateOutput(x, None, noise, 0.25, 0.75, False, False, generator)
    dx = thnn.rReLU_updateGradInput(x, dy, None, noise, 0.25, 0.75, False, False)
    assert_array_equal(y, np.where(x > 0, x, x / 2))
    assert_array_equal(dx, np.where(x > 0, dy, dy / 2))
    assert (noise == 9).all() and generator.offset == 0


def test_a_destination_of_the_wrong_shape_is_refused_before_anything_is_written():
    x = draw(0)
    for inplace in (False, True):
        with pytest.raises(CallError, match=r"shape \(4,\)"):
            thnn.leakyReLU_updateOutput(x, np.zeros(4), 0.5, inplace)
    assert_array_equal(x, draw(0))
