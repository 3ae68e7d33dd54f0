"""The checks can fail: small errors in the maths, and each kind of misbehaviour in memory, are caught."""

import numpy as np
import pytest

from opsmith.check import Checker
from opsmith.check.cases import Case
from opsmith.check.formats import ulp
from opsmith.spec import parse_spec
from support.catalogue_ops import catalogue_op, catalogue_spec

T5 = """
op: t5_layer_norm
summary: The catalogue's op, but for what is planted.
axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
inputs: {x: [row, col], weight: [col]}
params: {epsilon: {type: float, default: 1e-5, assume: nonnegative}}
outputs: {y: [row, col]}
saved: {rstd: [row]}
forward: |
  rstd = 1 / sqrt(Mean(x**2, col) + epsilon)
  y = x * rstd * weight
"""


def failures(text, case):
    spec = parse_spec(text)
    return Checker(catalogue_op("t5_layer_norm"), spec).check_case(spec.variants[0], case).failures


@pytest.mark.parametrize(
    ("right", "planted", "case"),
    [
        ("rstd * weight", "rstd * weight * 1.00001", Case((9, 64), "float32")),
        ("rstd * weight", "rstd * weight * 1.00000000000005", Case((9, 64), "float64")),
        ("rstd * weight", "rstd * weight * 1.001", Case((9, 64), "float16")),
        ("rstd * weight", "rstd * weight * 1.008", Case((9, 64), "bfloat16")),
        ("Mean(x**2, col)", "Sum(x**2, col) / (Size(col) - 1)", Case((2, 16384), "float32")),
        ("Mean(x**2, col)", "Mean(Piecewise((x**2, col > 0), (0, True)), col)", Case((9, 4099), "float32")),
        (") + epsilon)", ")) + epsilon", Case((9, 64), "bfloat16")),
    ],
)
def test_a_kernel_that_differs_slightly_from_its_spec_fails(right, planted, case):
    assert failures(T5, case) == []
    assert failures(T5.replace(right, planted), case)


class Tampered:
    """An op whose calls are followed by `tamper(arguments, out, workspace)` in one direction."""

    def __init__(self, op, direction, tamper):
        self._op, self._direction, self._tamper = op, direction, tamper
        self.library, self.workspace_bytes, self.named = op.library, op.workspace_bytes, op.named

    def on(self, library):
        return Tampered(self._op.on(library), self._direction, self._tamper)

    def call(self, direction, arguments, **options):
        results = self._op.call(direction, arguments, **options)
        if direction == self._direction:
            self._tamper(arguments, options["out"], options["workspace"])
        return results


def tampered_failures(name, direction, tamper, case):
    spec = catalogue_spec(name)
    checker = Checker(Tampered(catalogue_op(name), direction, tamper), spec)
    return "\n".join(checker.check_case(spec.variants[0], case).failures)


def element_after(array):
    return np.lib.stride_tricks.as_strided(array.reshape(-1), (array.size + 1,), (array.itemsize,))[-1:]


@pytest.mark.parametrize(
    ("tamper", "failure"),
    [
        (lambda given, out, workspace: element_after(out["dx"]).fill(0), "wrote outside dx"),
        (lambda given, out, workspace: element_after(workspace).fill(0), "wrote outside the workspace"),
        (lambda given, out, workspace: given["x"].fill(1), "changed its input x"),
        (lambda given, out, workspace: out["dweight"][..., -1:].fill(np.nan), "is nan, not"),
    ],
)
def test_misbehaviour_in_memory_fails(tamper, failure):
    assert failure in tampered_failures("layer_norm", "backward", tamper, Case((70, 64), "float32"))


def test_a_write_between_strided_elements_fails():
    def tamper(given, out, workspace):
        np.lib.stride_tricks.as_strided(out["y"], (2,), (out["y"].itemsize,))[1] = 0

    assert "wrote outside y" in tampered_failures(
        "silu", "forward", tamper, Case((64,), "float16", "strided")
    )


def test_a_last_bit_that_changes_between_runs_fails():
    rng = np.random.default_rng(0)

    def tamper(given, out, workspace):
        out["y"].view(np.uint32)[...] ^= rng.integers(2, size=out["y"].shape, dtype=np.uint32)

    assert "other bits in a second run" in tampered_failures(
        "silu", "forward", tamper, Case((64,), "float32")
    )


@pytest.mark.parametrize("name", ["layer_norm", "gelu", "group_norm", "cross_entropy"])
@pytest.mark.parametrize(("dtype", "units"), [("bfloat16", 2), ("float16", 2), ("float32", 256)])
def test_a_gradient_that_is_off_by_a_few_units_in_the_last_place_fails(name, dtype, units):
    def tamper(given, out, workspace):
        gradient = next(iter(out.values()))
        gradient += (units * ulp(gradient.astype(np.float64), gradient.dtype)).astype(gradient.dtype)

    case = Case((12,) * len(catalogue_spec(name).variants[0].axes), dtype, float32_sides=True)
    assert "elements are wrong" in tampered_failures(name, "backward", tamper, case)
