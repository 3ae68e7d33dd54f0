"""Renders an op's kernels, and the tables through which the launcher finds them."""

from dataclasses import astuple, dataclass, field

from opsmith.ir.expr import Axes
from opsmith.plan.model import Kernel, OpPlan, PassPlan, Source, Walk
from opsmith.plan.resident import resident_walks
from opsmith.plan.tuning import Tuned, Tuning
from opsmith.render.c_names import c_identifier, camel
from opsmith.render.environment import render_template
from opsmith.render.maths import MathsText, MathsWriter
from opsmith.signature import Direction
from opsmith.spec.model import Spec, Variant

# In the order of ByType's members: the suffix of a kernel's name, its storage format and its functions.
_TYPES = (
    ("f16", "Float16", "Quick"),
    ("bf16", "BFloat16", "Quick"),
    ("f32", "Float32", "Precise<float>"),
    ("f64", "Float32", "Precise<double>"),
)
_FAST = ("f16", "bf16", "f32")
_WALKS: dict[Walk, tuple[str, ...]] = {
    "staged": _FAST,
    "thin": _FAST,
    "direct": _FAST,
    "resident": _FAST,
    "flat": _FAST,
    "along": _FAST,
    "strip": _FAST,
    "across": _FAST,
    "general": ("f32", "f64"),
}


@dataclass
class _Compiled:
    """One kernel's maths, which several variants and schedules may share."""

    name: str
    kernel: Kernel
    title: str
    walks: set[Walk] = field(default_factory=set)

    @property
    def struct(self) -> str:
        return f"{camel(self.name)}Maths"

    def maths(self) -> MathsText:
        return MathsWriter(self.kernel, self.struct).text()

    def has(self, walk: Walk, suffix: str) -> bool:
        return walk in self.walks and suffix in _WALKS[walk] and (suffix == "f64" or not self.kernel.is_wide)

    def definitions(self) -> list[str]:
        lines = []
        for walk in _WALKS:
            for suffix, storage, functions in _TYPES:
                if not self.has(walk, suffix):
                    continue
                if self.kernel.repeatable and functions == "Quick":
                    functions = "Precise<float>"
                arguments = [f"{self.name}_{walk}_{suffix}", f"{self.struct}<{functions}>"]
                arguments += [storage] if walk != "general" else []
                lines.append(f"OPSMITH_{walk.upper()}_KERNEL({', '.join(arguments)})")
        return lines

    def addresses(self) -> dict[Walk, list[str]]:
        return {
            walk: [
                f"kernel({self.name}_{walk}_{suffix})" if self.has(walk, suffix) else "nullptr"
                for suffix, _, _ in _TYPES
                if walk in self.walks
            ]
            for walk in _WALKS
        }


class _Roster:
    """Names the distinct kernels of an op."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.compiled: dict[Kernel, _Compiled] = {}

    def enter(self, kernel: Kernel, walks: tuple[Walk, ...], variant: Variant, role: str) -> str:
        if kernel not in self.compiled:
            stem = c_identifier("_".join([self._spec.name, *(value for _, value in variant.choices), role]))
            taken = {compiled.struct for compiled in self.compiled.values()}
            compiled = _Compiled(stem, kernel, role.replace("_", ", "))
            while compiled.struct in taken:
                compiled.name += "_again"
            self.compiled[kernel] = compiled
        self.compiled[kernel].walks.update(walks)
        return self.compiled[kernel].name


def render_kernels(plan: OpPlan, tuning: Tuning | None = None) -> dict[str, str]:
    roster = _Roster(plan.spec)
    passes = [
        _pass_tables(roster, variant.variant, direction, pass_plan, tuning)
        for variant in plan.variants
        for direction, pass_plan in variant.passes.items()
    ]
    kernels = [_kernel_tables(compiled) for compiled in roster.compiled.values()]
    text = render_template("kernels.hip.j2", spec=plan.spec, kernels=kernels, passes=passes)
    return {f"hip/ops/{plan.spec.name}.hip": text}


def _mask(loops: tuple[str, ...], axes: Axes) -> str:
    return f"{sum(1 << i for i, loop in enumerate(loops) if loop in axes):#b}"


def _source(source: Source) -> str:
    sides = f", {source.second_sides:#b}" if source.second_sides else ""
    return f"{{Source::{source.kind}, {source.which}{sides}}}"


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
        "row_mask": _mask(kernel.loops, kernel.rows),
        "column_mask": _mask(kernel.loops, kernel.columns),
        "maths": compiled.maths(),
        "definitions": compiled.definitions(),
        "addresses": compiled.addresses(),
        "operands": [(_source(operand.source), operand.name) for operand in kernel.operands],
        "scalars": [(f"{{ScalarSource::{s.kind}, {s.which}}}", s.name) for s in kernel.scalars],
    }


def _pass_tables(
    roster: _Roster, variant: Variant, direction: Direction, plan: PassPlan, tuning: Tuning | None
) -> dict[str, object]:
    several = len(plan.steps) > 1
    steps = [
        roster.enter(step.kernel, step.walks, variant, f"{direction}_step{i}" if several else direction)
        for i, step in enumerate(plan.steps, 1)
    ]
    resident = plan.resident and roster.enter(
        plan.resident, resident_walks(plan.resident), variant, f"{direction}_fused"
    )
    tuned = [
        e for e in (tuning.entries if tuning else ()) if (e.op, e.direction) == (variant.label, direction)
    ]
    return {
        "title": f"{variant.label}, {direction}",
        "resident": f"&{resident}_plan" if resident else "nullptr",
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
        },
    }
