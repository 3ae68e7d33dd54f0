"""Renders an op's kernels, and the tables through which the launcher finds them."""

from dataclasses import astuple, dataclass

from opsmith.ir.expr import Axes
from opsmith.plan.model import Kernel, OpPlan, PassPlan, Scalar, Sort, Source
from opsmith.plan.schedules import SCHEDULES, Schedule, schedules_of
from opsmith.plan.tuning import Tuned, Tuning
from opsmith.render.c_names import c_identifier, camel
from opsmith.render.environment import render_template
from opsmith.render.maths import MathsText, MathsWriter
from opsmith.signature import Direction
from opsmith.spec.model import Spec, Variant

# In the order of ByType's members: the suffix of a kernel's name, its storage format and its functions.
_TYPES = {
    "float16": ("f16", "Float16", "Quick"),
    "bfloat16": ("bf16", "BFloat16", "Quick"),
    "float32": ("f32", "Float32", "Precise<float>"),
    "float64": ("f64", "Float64", "Precise<double>"),
}


@dataclass
class _Compiled:
    """One kernel's maths, which several variants and schedules may share."""

    name: str
    kernel: Kernel
    title: str

    @property
    def struct(self) -> str:
        return f"{camel(self.name)}Maths"

    def maths(self) -> MathsText:
        return MathsWriter(self.kernel, self.struct).text()

    def definitions(self) -> list[str]:
        lines = []
        for schedule, dtypes in schedules_of(self.kernel).items():
            for dtype in dict.fromkeys(map(schedule.compiled_as, dtypes)):
                _, storage, functions = _TYPES[dtype]
                if self.kernel.repeatable and functions == "Quick":
                    functions = "Precise<float>"
                arguments = f"{self._symbol(schedule, dtype)}, {self.struct}<{functions}>, {storage}"
                lines.append(f"OPSMITH_{schedule.name.upper()}_KERNEL({arguments})")
        return lines

    def addresses(self) -> dict[str, list[str]]:
        return {
            schedule.name: [
                f"kernel({self._symbol(schedule, t)})" if t in dtypes else "nullptr" for t in _TYPES
            ]
            for schedule, dtypes in schedules_of(self.kernel).items()
        }

    def _symbol(self, schedule: Schedule, dtype: str) -> str:
        return f"{self.name}_{schedule.name}_{_TYPES[schedule.compiled_as(dtype)][0]}"


class _Roster:
    """Names the distinct kernels of an op."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.compiled: dict[Kernel, _Compiled] = {}

    def enter(self, kernel: Kernel, variant: Variant, role: str) -> str:
        if kernel not in self.compiled:
            stem = c_identifier("_".join([self._spec.name, *(value for _, value in variant.choices), role]))
            taken = {compiled.struct for compiled in self.compiled.values()}
            compiled = _Compiled(stem, kernel, role.replace("_", ", "))
            while compiled.struct in taken:
                compiled.name += "_again"
            self.compiled[kernel] = compiled
        return self.compiled[kernel].name


def render_kernels(plan: OpPlan, tuning: Tuning | None = None) -> dict[str, str]:
    roster = _Roster(plan.spec)
    passes = [
        _pass_tables(roster, variant.variant, direction, pass_plan, tuning)
        for variant in plan.variants
        for direction, pass_plan in variant.passes.items()
    ]
    kernels = [_kernel_tables(compiled) for compiled in roster.compiled.values()]
    used = [s for s in SCHEDULES if any(s in schedules_of(kernel) for kernel in roster.compiled)]
    headers = {f"schedules/{schedule.header}" for schedule in used}
    headers |= {"device/table.h" for kernel in roster.compiled if kernel.tables}
    text = render_template(
        "kernels.hip.j2",
        spec=plan.spec,
        headers=sorted(headers),
        schedules=used,
        kernels=kernels,
        passes=passes,
    )
    return {f"hip/ops/{plan.spec.name}.hip": text}


def _mask(loops: tuple[str, ...], axes: Axes) -> str:
    return f"{sum(1 << i for i, loop in enumerate(loops) if loop in axes):#b}"


def _source(source: Source) -> str:
    which = f"{source.which:#b}" if source.kind == "flat_index" else source.which
    masks = [source.second_sides, source.indexed][: 2 if source.indexed else bool(source.second_sides)]
    return f"{{Source::{source.kind}, {which}{''.join(f', {mask:#b}' for mask in masks)}}}"


def _scalar(scalar: Scalar) -> str:
    which = f"{scalar.which:#b}" if scalar.kind in ("count", "table", "stride") else scalar.which
    fields = [f"ScalarSource::{scalar.kind}", which, scalar.array and _source(scalar.array), scalar.place]
    return f"{{{', '.join(str(field) for field in fields if field is not None)}}}"


def _sort(loops: tuple[str, ...], sort: Sort) -> str:
    masks = f"{_mask(loops, sort.along)}, {_mask(loops, sort.below)}"
    return f"{{{sort.step}, {sort.keys}, {sort.order}, {masks}, {str(sort.are_integers).lower()}}}"


def _tuned(entry: Tuned) -> str:
    choice = ", ".join(map(str, astuple(entry.choice)))
    return f"{{DType::{entry.dtype}, {entry.rows}, {entry.columns}, {{{choice}}}}}"


def _kernel_tables(compiled: _Compiled) -> dict[str, object]:
    kernel = compiled.kernel
    return {
        "name": compiled.name,
        "title": compiled.title,
        "rows": [loop for loop in kernel.loops if loop in kernel.rows],
        "columns": [loop for loop in kernel.loops if loop in kernel.columns],
        "row_mask": _mask(kernel.loops, kernel.rows - kernel.family),
        "column_mask": _mask(kernel.loops, kernel.columns | kernel.family),
        "family_mask": _mask(kernel.loops, kernel.family) if kernel.family else None,
        "maths": compiled.maths(),
        "definitions": compiled.definitions(),
        "addresses": compiled.addresses(),
        "operands": [(_source(operand.source), operand.name) for operand in kernel.operands],
        "scalars": [(_scalar(scalar), scalar.name) for scalar in kernel.scalars],
    }


def _pass_tables(
    roster: _Roster, variant: Variant, direction: Direction, plan: PassPlan, tuning: Tuning | None
) -> dict[str, object]:
    several = len(plan.steps) > 1
    steps = [
        roster.enter(step, variant, f"{direction}_step{i}" if several else direction)
        for i, step in enumerate(plan.steps, 1)
    ]
    fused = plan.fused and roster.enter(plan.fused, variant, f"{direction}_fused")
    tuned = [
        e for e in (tuning.entries if tuning else ()) if (e.op, e.direction) == (variant.label, direction)
    ]
    return {
        "title": f"{variant.label}, {direction}",
        "fused": f"&{fused}_plan" if fused else "nullptr",
        "lists": {
            "steps": ("KernelPlan* const", [f"&{name}_plan" for name in steps]),
            "temporaries": (
                "Loops",
                [_mask(variant.loops, temporary.axes) for temporary in plan.temporaries],
            ),
            "folds": (
                "Fold",
                [f"{{{i}, {t.slot}}}" for i, t in enumerate(plan.temporaries) if t.slot is not None],
            ),
            "in_place": ("InPlace", [f"{{{result}, {slot}}}" for result, slot in plan.in_place]),
            "tuned": ("Tuned", [_tuned(entry) for entry in tuned]),
            "sorts": ("Sort", [_sort(variant.loops, sort) for sort in plan.sorts]),
        },
    }
