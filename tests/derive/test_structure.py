"""What the derived backward costs, its values at kinks, and how it grows."""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from opsmith.derive import derive
from opsmith.ir.expr import names_in
from opsmith.ir.forms import Reduce
from opsmith.paths import SPECS
from opsmith.spec import load_spec

TIES = torch.tensor([[0.0, 2, 2, -2, 1, 1, 0], [-1, -1, -1, 0, 0, 1, -3]])


def row_passes(backward, axis):
    """How many reductions along an axis there are in each pass over it."""
    passes, counts = {}, {}
    for line in backward:
        passes[line.name] = max((passes.get(name, 0) for name in names_in(line.expr)), default=0)
        if found := [node for node in line.expr.atoms(Reduce) if axis in node.axes]:
            passes[line.name] += 1
            counts[passes[line.name]] = counts.get(passes[line.name], 0) + len(found)
    return list(counts.values())


@pytest.mark.parametrize(
    ("op", "axis", "passes"),
    [
        ("layer_norm", "col", [2]),
        ("add_layer_norm", "col", [2]),
        ("group_norm", "member", [2]),
        ("t5_layer_norm", "col", [1]),
        ("add_rms_norm", "col", [1]),
        ("softmax", "channel", [1]),
        ("log_softmax", "channel", [1]),
        ("cross_entropy", "cls", []),
    ],
)
def test_row_sums_of_the_catalogue(op, axis, passes):
    for variant in load_spec(SPECS / f"{op}.yaml").variants:
        assert row_passes(derive(variant).backward, axis) == passes


@pytest.mark.parametrize(
    "forward",
    [
        "mean = Mean(x, col); rstd = 1 / sqrt(Mean((x - mean)**2, col) + 0.1); y = (x - mean) * rstd",
        "mean = Sum(x, col) / Size(col); c = x - mean; rstd = (Mean(c * c, col) + 0.1)**-0.5; y = c * rstd",
        "mean = Mean(x, col); rstd = 1 / sqrt(Mean(x**2, col) - mean**2 + 0.1); y = (x - mean) * rstd",
        "mean = Mean(x, col); c = x - mean; q = c**2; s = sqrt(Mean(q, col) + 0.1); rstd = 1 / s; y = c / s",
    ],
)
@pytest.mark.parametrize(("after", "function"), [("y", lambda y: y), ("y * sigmoid(y)", F.silu)])
def test_layer_norm_takes_one_pass_however_it_is_written(small_op, forward, after, function):
    op = small_op(f"{forward}; out = {after}", outputs="out: [row, col]", saved="mean: [row], rstd: [row]")
    assert row_passes(op.derivation.backward, "col") == [2]
    op.assert_matches(lambda x: function(F.layer_norm(x, [7], eps=0.1)))


@pytest.mark.parametrize(
    "forward",
    [
        "e = exp(x - MaxOver(x, col)); p = e / Sum(e, col); y = p * log(p) + sin(p)",
        "z = Piecewise((x, col <= row), (-oo, True)); e = exp(z - MaxOver(z, col)); y = e / Sum(e, col)",
        "e = Piecewise((exp(x - MaxOver(x, col)), col <= row), (0, True)); y = e / Sum(e, col)",
        "top = MaxOver(x, col); e = exp(x - top); y = e / (exp(-top) + Sum(e, col))",
        "top = MaxOver(x, col); y = x - top - log(Mean(exp(2 * (x - top)), col)) / 2",
    ],
)
def test_a_shift_by_the_maximum_takes_no_gradient(small_op, forward):
    assert len(small_op(forward).derivation.shifts) == 1


@pytest.mark.parametrize(
    ("forward", "function"),
    [
        ("y = Abs(x)", torch.abs),
        ("y = Max(x, 0)", lambda x: torch.maximum(x, x.new_zeros(()))),
        ("y = Min(x, x**2, 1)", lambda x: torch.minimum(torch.minimum(x, x**2), x.new_ones(()))),
        ("y = Piecewise((x, x >= 1), (3 * x, x > 0), (0, True))", lambda x: x * (3 * (x > 0) - 2 * (x >= 1))),
        ("y = x - MaxOver(x, col)", lambda x: x - x.amax(1, True)),
        ("y = x / MaxOver(Abs(x), row, col)", lambda x: x / x.abs().amax()),
        (
            "y = exp(x - MaxOver(x, col)) / Sum(exp(x), col)",
            lambda x: (x - x.amax(1, True)).exp() / x.exp().sum(1, True),
        ),
    ],
)
def test_kinks_and_ties_follow_pytorch(small_op, forward, function):
    small_op(forward).assert_matches(function, TIES)


def test_an_output_feeds_another(small_op):
    op = small_op("h = x + r; y = h / sqrt(Mean(h**2, col))", "r: [row, col]", "y: [row, col], h: [row, col]")
    dx = op.run([3, 4], r=0, dy=[[1.0, 0]], dh=[[0, 1.0]])["dx"]
    assert dx.flatten().tolist() == pytest.approx([0.181019, 0.864235], abs=1e-6)


def test_made_up_names_avoid_the_authors(small_op):
    forward = "h = sin(x) * w; dh = h * h; sum_dh = 3; y = h * cos(h) + dh / Sum(dh, col) * sum_dh"

    def function(x, w):
        h = x.sin() * w
        return h * h.cos() + 3 * h**2 / (h**2).sum(1, True)

    small_op(forward, inputs="w: []").assert_matches(function)


@pytest.mark.parametrize(
    ("forward", "outputs"),
    [("y = w * x / sqrt(Mean(x**2, row))", "y: [row, col]"), ("y = Mean((w * x)**2, row, col)", "y: []")],
)
def test_a_gradient_over_no_rows_is_zero(small_op, forward, outputs):
    assert small_op(forward, "w: [col]", outputs).run(torch.ones(0, 2), w=3)["dw"].tolist() == [[0, 0]]


def test_an_input_without_influence_has_a_zero_gradient(small_op):
    op = small_op("y = Piecewise((x, w > 0), (0, True))", inputs="w: [col]")
    assert op.run([1, 2], w=[[1.0, -1]])["dw"].tolist() == [[0, 0]]


@pytest.mark.parametrize(
    "line",
    [
        "h{next} = h{k} * sin(h{k}) + x",
        "h{next} = Piecewise((h{k}, h{k} > 0), (Abs(h{k} + 1), h{k} > -2), (0, True))",
        "c{k} = h{k} - Mean(h{k}, col); h{next} = c{k} / sqrt(Mean(c{k}**2, col) + 1)",
    ],
)
def test_the_backward_grows_linearly(small_op, line):
    def length(count):
        lines = ["h0 = x", *(line.format(k=k, next=k + 1) for k in range(count)), f"y = h{count}"]
        return sum(len(str(line.expr)) for line in small_op("; ".join(lines)).derivation.backward)

    assert length(32) < 1.5 * 4 * length(8)


def test_the_result_does_not_depend_on_the_hash_seed():
    script = (
        "from opsmith.derive import derive; from opsmith.spec import load_specs\n"
        "variants = [variant for op in load_specs([]) for variant in op.variants]\n"
        "print([(s.name, s.expr.args) for v in variants for s in derive(v).backward])"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


def test_no_identity_looks_through_a_value_that_is_cut_to_an_integer(small_op):
    outputs = "y: [row], n: {axes: [row, col], dtype: int32}"
    op = small_op("n = 4 * x; y = Sum((n - 4 * x) * w, col)", inputs="w: [row]", outputs=outputs)
    assert op.run([0.3, 0.6], w=1)["dw"].item() == pytest.approx(-0.6)
