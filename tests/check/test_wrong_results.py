"""Results that look right in floats, or on ordinary inputs, and that `opsmith test` must not pass."""

import numpy as np
import pytest
import yaml

from opsmith.check import Checker
from opsmith.check.calls import expected_calls
from opsmith.check.cases import cases_for
from opsmith.check.compare import compare
from opsmith.check.reference import Reference
from opsmith.check.shapes import find_sizing
from opsmith.loader import load_specs
from opsmith.spec import parse_spec
from support.catalogue_ops import catalogue_spec


def spec_of(inputs, outputs, forward):
    """Each tensor is `axes:dtype`, with a letter for each axis: r for rows, c for columns."""

    def tensors(short):
        parts = {name: text.partition(":") for name, text in short.items()}
        return {n: {"axes": list(p[0])} | ({"dtype": p[2]} if p[2] else {}) for n, p in parts.items()}

    first = next(iter(inputs))
    axes = {"r": f"{first}.shape[:-1]", "c": f"{first}.shape[-1:]"}
    document = {
        "op": "f",
        "summary": "s",
        "axes": axes,
        "inputs": tensors(inputs),
        "outputs": tensors(outputs),
    }
    return parse_spec(yaml.safe_dump(document | {"forward": forward.split("; ")}, sort_keys=False))


def is_caught(spec, name, imitation):
    """Whether one of the small float32 cases fails a kernel whose result is `imitation(**tensors)`."""
    variant = spec.variants[0]
    for case in cases_for(spec, variant, 0, on_device=False):
        if case.dtype != "float32" or not 0 < np.prod(case.sizes) < 1000:
            continue
        sizes = dict(zip((axis.name for axis in variant.axes), case.sizes, strict=True))
        for call in expected_calls(
            spec, variant, case, find_sizing(variant, sizes, np.random.default_rng(0))
        ):
            if result := call.results.get(name):
                with np.errstate(all="ignore"):
                    got = np.asarray(imitation(**call.tensors, **call.scalars)).astype(result.dtype)
                if compare(got, result.want).failure:
                    return True
    return False


@pytest.mark.parametrize(
    ("inputs", "output", "forward", "right", "wrong"),
    [
        ({"k": "rc:int32"}, "rc:int32", "y = k", lambda k: k, lambda k: np.float32(k)),
        ({"k": "rc:int64"}, "rc:int64", "y = k", lambda k: k, lambda k: np.float64(k)),
        ({"k": "rc:int64"}, "r:int64", "y = Sum(k, c)", lambda k: k.sum(-1), lambda k: np.float64(k).sum(-1)),
        (
            {"k": "rc:int64", "j": "rc:int64"}, "rc:bool", "y = k < j",
            lambda k, j: k < j, lambda k, j: np.float32(k) < np.float32(j),
        ),
        (
            {"x": "rc", "z": "rc:float64"}, "rc:float64", "y = z + x",
            lambda x, z: z + x, lambda x, z: np.float32(z) + x,
        ),
        (
            {"a": "rc"}, "rc:int8", "y = a",
            lambda a: np.nan_to_num(a).clip(-128, 127), lambda a: np.nan_to_num(a).astype(np.int64),
        ),
    ],
)  # fmt: skip
def test_numbers_that_went_through_a_narrower_type_fail(inputs, output, forward, right, wrong):
    spec = spec_of(inputs, {"y": output}, forward)
    assert not is_caught(spec, "y", right)
    assert is_caught(spec, "y", wrong)


def cross_entropy(logits, target, ignore_index, dloss=None, lse=None, nan=np.nan, use_lse=False):
    logits = np.float64(logits)
    shifted = logits - logits.max(-1, keepdims=True)
    logs = logits - lse[..., None] if use_lse else shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    one_hot = np.arange(logits.shape[-1]) == target[..., None]
    scale = np.where(one_hot.any(-1), 1, nan)
    if dloss is None:
        return np.where(target == ignore_index, 0, -np.where(one_hot, logs, 0).sum(-1) * scale)
    return np.where(
        (target == ignore_index)[..., None], 0, (dloss * scale)[..., None] * (np.exp(logs) - one_hot)
    )


@pytest.mark.parametrize(
    ("name", "fault"), [("loss", {"nan": 1}), ("dlogits", {"nan": 1}), ("dlogits", {"use_lse": True})]
)
def test_a_label_out_of_range_and_large_logits_are_tried(name, fault):
    spec = catalogue_spec("cross_entropy")
    assert not is_caught(spec, name, cross_entropy)
    assert is_caught(spec, name, lambda **given: cross_entropy(**given, **fault))


@pytest.mark.parametrize(
    ("formula", "slope", "wrong"),
    [
        ("Piecewise((0, x == 0), (x * log(t), True))", np.log(2), 0),
        ("Piecewise((1, x == 0), (expm1(x) / x, True))", 0.5, 0),
        ("x * t * (x != 0)", 2, 0),
        ("sign(x) * Abs(x)", 1, 0),
        ("sign(x) + Abs(x) + Piecewise((0, x == 0), (x * t + x**2, True))", 2, 0),
        ("Piecewise((0, x == 0), (x * log(Abs(x)), True))", 0, -9),
        ("Piecewise((5, x == 0), (x, True))", 0, 1),
        ("Piecewise((0, x == 0), (x * t + Abs(x) / 1000, True))", 0, 2),
    ],
)
def test_only_a_guard_takes_the_slope_of_its_sides(formula, slope, wrong):
    variant = spec_of({"x": "rc", "t": "rc"}, {"y": "rc"}, f"y = {formula}").variants[0]
    reference = Reference(variant, {"x": np.float32([[0]]), "t": np.float32([[2]])}, {}, "float32")
    dx = reference.backward({"dy": np.ones((1, 1))}, {})["dx"]
    assert compare(np.float32([[slope]]), dx).failure == ""
    assert compare(np.float32([[wrong]]), dx).failure


def test_kernels_with_a_quantiser_large_integers_and_a_guard_pass():
    spec = spec_of(
        {"x": "rc", "t": "rc", "k": "rc:int32"},
        {"q": "rc:int8", "y": "rc", "n": "rc:int32", "g": "rc"},
        "s = MaxOver(Abs(x), c) / 127; q = x / s; y = x - q * s; n = k + q; "
        "g = Piecewise((0, x == 0), (x * log(t), True))",
    )
    assert Checker(load_specs([spec], "emulator")["f"], spec).check_variant(spec.variants[0]).failures == []
