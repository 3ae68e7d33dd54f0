"""What the planner makes of a spec's axis structure."""

import re
from pathlib import Path

import pytest

from opsmith.compile import plan_op
from opsmith.errors import SpecError
from opsmith.paths import SPECS
from opsmith.plan import describe
from opsmith.plan.model import Role
from opsmith.plan.schedules import schedules_of
from opsmith.render.kernels import render_kernels
from opsmith.spec import load_spec, parse_spec

OWN = Path(__file__).parent / "specs"
ANY_LAYOUT = {"tiled", "scalar"}
HELD_ROWS = {"shared_tile", "few_rows", "row_registers", "long_rows"}


def matrix_op(forward, outputs="{y: [row, col]}", inputs="{x: [row, col]}", backward="{}"):
    lines = "".join(f"\n  {line}" for line in forward.split(";"))
    return parse_spec(
        "op: probe\nsummary: A probe.\naxes: {row: 'x.shape[:-1]', col: 'x.shape[-1:]'}\n"
        f"inputs: {inputs}\noutputs: {outputs}\nbackward: {backward}\nforward: |{lines}\n"
    )


def passes(spec):
    return plan_op(spec).variants[0].passes


def names(kernel, role):
    return [operand.name for operand in kernel.having(role)]


def test_layer_norm_backward_takes_both_row_sums_in_one_sweep_beside_the_partial_sums():
    kernel = passes(load_spec(SPECS / "layer_norm.yaml"))["backward"].fused
    assert [len(stage.terms) for stage in kernel.stages] == [2]
    assert names(kernel, Role.RESULTS) == ["dx"]
    assert names(kernel, Role.SUMS) == ["dweight", "dbias"]


def test_column_sums_are_early_only_if_they_wait_for_no_reduction():
    assert passes(load_spec(SPECS / "layer_norm.yaml"))["backward"].fused.early_sums
    waiting = passes(load_spec(OWN / "unsaved_norm.yaml"))["backward"].fused
    assert names(waiting, Role.SUMS) == ["dweight"]
    assert not waiting.early_sums


@pytest.mark.parametrize(
    ("path", "schedules"),
    [
        (OWN / "two_tables.yaml", ANY_LAYOUT | {"direct"}),
        (SPECS / "silu.yaml", ANY_LAYOUT | {"direct"}),
        (OWN / "channel_norm.yaml", ANY_LAYOUT | HELD_ROWS | {"persistent", "cooperative"}),
        (SPECS / "log_softmax.yaml", ANY_LAYOUT | HELD_ROWS),
        (SPECS / "mean_variance.yaml", ANY_LAYOUT),
    ],
    ids=["pointwise with tables", "pointwise", "weights", "no weights", "one sweep"],
)
def test_a_kernel_is_compiled_only_for_the_schedules_that_can_serve_it(path, schedules):
    (step,) = passes(load_spec(path))["forward"].steps
    assert {schedule.name for schedule in schedules_of(step)} == schedules


def test_a_plan_does_not_depend_on_the_name_of_the_op():
    text = (SPECS / "log_softmax.yaml").read_text()
    renamed = parse_spec(text.replace("op: log_softmax", "op: other").partition("c_api:")[0])
    assert passes(renamed) == passes(load_spec(SPECS / "log_softmax.yaml"))


def test_gradients_of_every_rank_share_one_fused_kernel():
    kernel = passes(load_spec(OWN / "both_scales.yaml"))["backward"].fused
    assert names(kernel, Role.RESULTS) == ["dx"]
    assert names(kernel, Role.SUMS) == ["dper_row", "dper_col", "dshift", "doverall"]


def test_reductions_over_different_axes_hand_values_on_through_the_workspace():
    spec = matrix_op("a = x - Mean(x, col);y = a / sqrt(Mean(a**2, row) + 1)")
    forward = passes(spec)["forward"]
    assert forward.fused is None
    assert [step.columns for step in forward.steps] == [{"col"}, {"row"}]
    assert [temporary.axes for temporary in forward.temporaries] == [{"row"}]
    assert plan_op(spec).forward_needs_workspace
    assert not plan_op(matrix_op("y = x - Mean(x, col)")).forward_needs_workspace


def test_a_backward_takes_a_sum_over_two_axes_from_that_over_one():
    steps = passes(load_spec(OWN / "nested_sums.yaml"))["backward"].steps
    assert sum("dy" in names(step, Role.FULL) for step in steps) == 2


def test_a_result_may_not_overwrite_what_a_later_kernel_reads():
    spec = matrix_op("y = x - Mean(x, col);z = Sum(x * Sum(y * x, row), row, col)", "{y: [row, col], z: []}")
    forward = passes(spec)["forward"]
    writer = max(i for i, step in enumerate(forward.steps) if names(step, Role.RESULTS) == ["y"])
    assert writer == len(forward.steps) - 1
    assert forward.in_place == ((spec.slots.index("y"), spec.slots.index("x")),)

    spec = matrix_op("y = 2 * x;z = Sum(x, row)", "{y: [row, col], z: [col]}")
    assert passes(spec)["backward"].in_place == (
        (spec.slots.index("dx"), spec.slots.index("x")),
        (spec.slots.index("dx"), spec.slots.index("dy")),
    )


@pytest.mark.parametrize(
    ("forward", "kind"),
    [
        ("m = Mean(x, col);y = x / Sum((x - m)**2, col)", "squares"),
        ("d = x - MaxOver(x, col);e = exp(d);y = e / Sum(e, col)", "exponentials"),
        ("d = x - Mean(x, col);y = d / Sum(d**2, col)", "squares"),
        ("d = x - Mean(x, col);y = Sum(d * sin(x), col) * d / Sum(d**2, col)", "squares"),
        ("e = exp(x - MaxOver(x, col));y = x * Sum(x * e, col) / Sum(e, col)", "exponentials"),
        ("m = Mean(x, col);y = x / Sum((x + m)**2, col)", "squares"),
        ("m = Mean(x, col);y = x / Sum((2 * x - m)**2, col)", None),
        ("m = Mean(x, col);y = x * Sum(exp(x - m), col)", None),
        ("m = Mean(x, col);y = x / Sum((x - x * m)**2, col)", None),
        ("d = x - Mean(x, col);y = Sum(d**3, col) * d / Sum(d**2, col)", None),
        ("d = x - Mean(x, col);y = Sum(x * d**2, col) * d", None),
        ("m = MaxOver(x, col);y = x * Sum(exp(x - 2 * m), col) / Sum(exp(x - m), col)", None),
        ("d = x - MaxOver(x, col);y = x * Sum(d * exp(d), col) / Sum(exp(d), col)", None),
        ("m = Mean(x, col);y = x / MaxOver((x - m)**2, col)", None),
    ],
)
def test_a_sweep_is_spared_only_where_the_one_before_sees_the_same_values(forward, kind):
    shortcut = passes(matrix_op(forward))["forward"].steps[0].shortcut
    assert (shortcut and shortcut.kind) == kind


@pytest.mark.parametrize(
    "forward",
    ["y = g * x * rsqrt(Sum(x**2, col))", "d = x - Mean(x, col);y = g * d * rsqrt(Mean(d**2, col) + 1e-5)"],
)
def test_a_gain_s_gradient_takes_no_sweep_of_its_own(forward):
    (kernel,) = passes(matrix_op(forward, inputs="{x: [row, col], g: [row]}"))["backward"].steps
    assert (len(kernel.sweeps()), kernel.early_results) == (2, False)


def test_only_a_search_among_computed_values_gives_up_fused_products():
    assert passes(load_spec(OWN / "computed_maximum.yaml"))["backward"].steps[0].repeatable
    assert not passes(matrix_op("y = x - MaxOver(x, col)"))["backward"].steps[0].repeatable
    for element, is_computed in (("x * x - 2", True), ("x", False), ("2 * col", False)):
        plan = passes(matrix_op(f"y = x * ({element} == 0) / Sum({element} == 0, col)"))["forward"]
        assert plan.steps[0].repeatable == is_computed


@pytest.mark.parametrize(
    ("formula", "rows"),
    [("x * exp(w)", {"col"}), ("x / w", {"col"}), ("x * w**2", set()), ("exp(x * w)", set())],
)
def test_a_pointwise_kernel_has_rows_only_to_spare_costly_work(formula, rows):
    (step,) = passes(matrix_op(f"y = {formula}", inputs="{x: [row, col], w: [col]}"))["forward"].steps
    assert step.rows == rows


def test_too_many_arrays_for_one_kernel_are_refused_in_plain_words():
    inputs = ["x", *(f"a{i}" for i in range(28))]
    declared = "{" + ", ".join(f"{name}: [row, col]" for name in inputs) + "}"
    with pytest.raises(SpecError, match="would touch 30 arrays; the limit is 28"):
        plan_op(matrix_op("y = " + " * ".join(inputs), inputs=declared, backward="{wrt: []}"))


def test_the_description_counts_bytes():
    spec = load_spec(SPECS / "t5_layer_norm.yaml")
    text = "\n".join(describe(plan_op(spec).variants[0]))
    assert "moves 4 bytes an element in 16-bit types and 8 in fp32" in text
    assert "moves 6 bytes an element in 16-bit types and 12 in fp32" in text


@pytest.mark.parametrize(
    ("formula", "code"),
    [
        ("0.1 * (x - z)", "Real(0.1) * (x - z)"),
        ("x - (z - x * z)", "x - (z - x * z)"),
        ("x - z - 3", "x - z - 3"),
        ("x**2 / z", "Fn::power(x, 2) / z"),
        ("pi * x", "Real(3.141592653589793) * x"),
        ("Piecewise((x, col == row + 16777217), (z, True))", "Fn::select(col == 16777217 + row, x, z)"),
        ("Piecewise((x, ~(x < z)), (-oo, True))", "Fn::select(!(x < z), x, -Fn::infinity())"),
        ("(x < z) / (col + row)", "Real(x < z) / Real(col + row)"),
    ],
)
def test_printed_arithmetic_keeps_grouping_and_types(formula, code):
    spec = matrix_op(f"y = {formula}", inputs="{x: [row, col], z: [row, col]}", backward="{wrt: []}")
    (text,) = render_kernels(plan_op(spec)).values()
    assert re.search(r"// y = .*\n +const Real y = (.*);", text)[1] == code
