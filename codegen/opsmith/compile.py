"""The compiler, from parsed specs to the text of the generated tree.

    spec -> stabilise -> derive -> verify -> plan -> render

A pass is a program: a `Variant` whose statements lead from its inputs to its results. Planning treats the
forward and the backward alike.
"""

from collections.abc import Sequence
from dataclasses import replace

from opsmith.derive import derive, stabilised, vjp
from opsmith.errors import SpecError, warn
from opsmith.plan.logsumexp import with_lost_digits
from opsmith.plan.lowering import lower
from opsmith.plan.masks import with_masks
from opsmith.plan.model import OpPlan, PassPlan, VariantPlan
from opsmith.plan.nested_sums import with_known_sums, with_nested_sums, with_row_totals
from opsmith.plan.planner import plan_pass
from opsmith.plan.teams import with_team
from opsmith.plan.tuning import Tuning
from opsmith.render.c_api.prefix import Prefix
from opsmith.render.project import render_project
from opsmith.signature import Direction
from opsmith.spec.model import Documented, Spec, Variant
from opsmith.verify import proved_formula


def compile_specs(
    specs: Sequence[Spec], prefix: str | None = None, tuning: Tuning | None = None, copy_runtime: bool = True
) -> dict[str, str]:
    """Each generated file's text by its path."""
    renaming = None if prefix is None else Prefix(prefix)
    plans = [plan_op(spec) for spec in sorted(specs, key=lambda spec: spec.name)]
    return render_project(plans, renaming, tuning, copy_runtime)


def plan_op(spec: Spec) -> OpPlan:
    return OpPlan(spec, tuple(plan_variant(spec, variant) for variant in spec.variants))


def plan_variant(spec: Spec, variant: Variant) -> VariantPlan:
    return _plan(spec, variant, proved_formula(variant))


def check_limits(spec: Spec, variant: Variant) -> None:
    """Refuses an op whose kernels would not fit. A formula marked `use` counts as it stands, unproved."""
    _plan(spec, variant, variant.used_formula)


def _plan(spec: Spec, variant: Variant, formula: Documented | None) -> VariantPlan:
    try:
        return _plan_passes(spec, variant, formula)
    except SpecError as error:
        # A shift is one more reduction, which must not push an op over a limit.
        written = _plan_passes(spec, replace(variant, rewrite=False), formula)
        warn(
            variant.location, f"{variant.label} is computed as it is written. In stable forms, {error.cause}"
        )
        return written


def _plan_passes(spec: Spec, variant: Variant, formula: Documented | None) -> VariantPlan:
    forward = stabilised(variant)
    backward = with_lost_digits(replace(variant, forward=derive(variant).forward), vjp(variant, formula))
    graph, adjoint = lower(spec, variant, forward), lower(spec, variant, backward)
    # In a forward, nested sums could call for a workspace, and so change a C signature.
    nested = with_row_totals(with_nested_sums(with_known_sums(adjoint)))
    passes: dict[Direction, PassPlan] = {
        "forward": with_team(plan_pass(graph), graph, forward),
        "backward": with_team(plan_pass(nested), adjoint, backward),
    }
    return VariantPlan(variant, passes, _takes_workspace(spec, variant, forward, passes["forward"]))


def _takes_workspace(spec: Spec, variant: Variant, forward: Variant, plan: PassPlan) -> bool:
    """Released C signatures count a read as the masked sum that it could be."""
    masked = with_masks(forward, at_any_cost=True)
    if plan.needs_workspace or masked == with_masks(forward):
        return plan.needs_workspace
    return plan_pass(lower(spec, variant, masked)).needs_workspace
