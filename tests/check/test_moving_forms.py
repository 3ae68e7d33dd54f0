"""Reads, scatters, scans, ranks and casts: PyTorch's float32 lies within their bounds, and faults do not."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

from opsmith.bench.torch_reference import reference_forward
from opsmith.check.calls import expected_calls, in_type
from opsmith.check.cases import cases_for
from opsmith.check.compare import compare
from opsmith.check.formats import is_float
from opsmith.check.geometry import Geometry
from opsmith.check.reference import Reference
from opsmith.check.shapes import find_sizing
from opsmith.check.values import EDGES, INDICES
from opsmith.spec import load_spec, parse_spec

SPECS = Path(__file__).parent / "specs"


def calls_of(name, is_wanted):
    spec = load_spec(SPECS / f"{name}.yaml")
    (variant,) = spec.variants
    for case in filter(is_wanted, cases_for(spec, variant, 0, on_device=False)):
        sizes = {axis.name: size for axis, size in zip(variant.axes, case.sizes, strict=True)}
        sizing = find_sizing(variant, sizes, np.random.default_rng(case.seed))
        yield variant, case, expected_calls(spec, variant, case, sizing)


def in_pytorch(variant, forward, backward, wide):
    def tensor(array):
        return torch.tensor(array.astype(wide if is_float(array.dtype) else array.dtype))

    geometry = Geometry.of(variant, {name: x.shape for name, x in forward.tensors.items()}, forward.scalars)
    inputs = {name: tensor(x).requires_grad_(name in variant.wrt) for name, x in forward.tensors.items()}
    types = dict.fromkeys(variant.tensors, "float32")
    outputs = reference_forward(variant, geometry, forward.scalars, "cpu", types)(inputs)
    given = [name for name in outputs if f"d{name}" in backward.tensors]
    total = sum((outputs[name] * tensor(backward.tensors[f"d{name}"])).sum() for name in given)
    gradients = torch.autograd.grad(total, {f"d{n}": inputs[n] for n in variant.wrt}, materialize_grads=True)
    return {name: y.detach() for name, y in outputs.items()} | gradients


@pytest.mark.parametrize("name", ["windows", "lookup", "scans", "router", "roundings"])
def test_pytorchs_float32_passes_and_the_bounds_are_tight(name):
    def is_wanted(case):
        # The gradient of PyTorch's maximum spreads a NaN over its whole window.
        is_ordinary = case.distribution not in (*EDGES, "special")
        return case.dtype == "float32" and is_ordinary and 0 not in case.sizes

    for variant, case, calls in calls_of(name, is_wanted):
        wanted = {key: result for call in calls for key, result in call.results.items() if result}
        # PyTorch adds up a scatter in one chain, which a kernel may not do with a long one.
        found = in_pytorch(variant, *calls, np.float32 if max(case.sizes) < 100 else np.float64)
        for key, result in wanted.items():
            assert compare(in_type(found[key].numpy(), result.dtype), result.want).failure == "", (case, key)
            if case.distribution == "plain" and result.want.value.size > 50:
                scale = np.abs(result.want.value).max() + 1
                assert np.quantile(result.want.error, 0.9) <= 5e-4 * scale, (case, key)


def test_index_tensors_hold_strays_on_both_sides_and_beyond_32_bits():
    drawn = [calls[0].tensors for _, _, calls in calls_of("lookup", lambda c: c.distribution in INDICES)]
    ids = np.concatenate([tensors["ids"].ravel() for tensors in drawn])
    assert {-1, 2**32, 2**63 - 1, -(2**63)} <= set(ids.tolist())
    assert any(len(tensors["table"]) in tensors["ids"] for tensors in drawn)


def forward_of(formula, x, dtype="float32"):
    heading = "op: f\naxes: {i: 'x.shape[:]'}\ninputs: {x: [i]}\n"
    (variant,) = parse_spec(
        f"{heading}outputs: {{y: {{axes: [i], dtype: {dtype}}}}}\nforward: y = {formula}"
    ).variants
    return Reference(variant, {"x": np.float32(x)}, {}, "float32").forward()["y"]


def passes(got, want, dtype=np.float32):
    return not compare(np.array(got, dtype), want).failure


def test_a_narrow_float_may_fall_either_way_only_within_rounding_of_the_middle():
    e4m3 = ml_dtypes.float8_e4m3fn
    y = forward_of("x / 3", [3 * 17, 3 * 17.001, 3e4], "float8_e4m3fn")
    assert passes([16, 18, 448], y, e4m3) and passes([18, 18, 448], y, e4m3)
    for wrong in ([20, 18, 448], [15, 18, 448], [16, 16, 448], [16, 18, np.nan], [16, 18, 416]):
        assert not passes(wrong, y, e4m3), wrong


def test_so_may_an_integer():
    for formula, low in (("round(x / 6)", 2), ("x / 3", 4)):
        y = forward_of(formula, [15], "int8")
        assert [got for got in range(9) if passes([got], y, np.int8)] == [low, low + 1], formula


def test_an_exact_tie_goes_to_even_and_a_cast_may_not_be_left_out():
    y = forward_of("Cast(x, bfloat16)", [257, 259, 1.001])
    assert passes([256, 260, 1], y)
    assert not passes([258, 260, 1], y) and not passes([256, 260, 1.001], y)


def test_a_rank_may_take_either_of_a_near_tie_but_the_first_of_a_true_one():
    near = forward_of("ArgTop(exp(x), i, i)", [1, 5, -3, np.nextafter(np.float32(1), 2)], "int32")
    assert passes([1, 3, 0, 2], near, np.int32) and passes([1, 0, 3, 2], near, np.int32)
    assert not passes([1, 2, 0, 2], near, np.int32)
    tied = forward_of("ArgTop(exp(x), i, i)", [1, 5, np.nan, 1], "int32")
    assert passes([2, 1, 0, 3], tied, np.int32) and not passes([2, 1, 3, 0], tied, np.int32)


def test_a_scan_that_drops_one_term_of_thousands_is_caught():
    x = np.random.default_rng(0).standard_normal(4099)
    x[2048] = 1
    dropped = np.where(np.arange(x.size) == 2048, 0, x)
    for formula in ("CumSum(x, i)", "Recurrence(1 - 2**-10, x, i)"):
        y = forward_of(formula, x)
        assert passes(y.value, y) and not passes(forward_of(formula, dropped).value, y), formula
