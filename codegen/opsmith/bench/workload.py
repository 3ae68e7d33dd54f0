"""A case made whole: its variant, every param, and every tensor's shape."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opsmith.bench.cases import Case
from opsmith.bench.layouts import LAYOUTS
from opsmith.check.formats import Shape
from opsmith.check.geometry import Geometry
from opsmith.check.shapes import Sizing, find_sizing
from opsmith.check.values import find_domain, index_reaches
from opsmith.errors import OpsmithError
from opsmith.ir.forms import Reduce
from opsmith.run.operand import numpy_type
from opsmith.signature import Direction
from opsmith.spec.model import Spec, Variant
from opsmith.spec.passes import pass_tensors

_ELEMENTS = 2**27
_LAST_AXIS = 4096
_MIDDLE_AXES = 16


@dataclass(frozen=True)
class Workload:
    case: Case
    spec: Spec
    variant: Variant
    params: Mapping[str, float]

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.variant, self.case.shapes, self.params)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """Of every tensor and gradient."""
        geometry = self.geometry
        return {n: self.case.shapes.get(t.name, geometry.shape(t)) for n, t in self.variant.tensors.items()}

    @property
    def input_shapes(self) -> dict[str, Shape]:
        return {tensor.name: self.shapes[tensor.name] for tensor in self.variant.inputs}

    @property
    def options(self) -> dict[str, object]:
        return {**self.params, **dict(self.variant.choices)}

    @property
    def directions(self) -> list[Direction]:
        return [d for d in self.case.directions if pass_tensors(self.variant, d).results]

    @property
    def label(self) -> str:
        case = self.case
        words = [*dict.fromkeys("x".join(map(str, shape)) for shape in case.shapes.values())]
        words += [f"{name}={value}" for name, value in case.options.items()]
        words += [case.layout] * (case.layout != "row-major")
        return ", ".join(words + ["float32 weights"] * any(map(self._is_wide, self.input_shapes)))

    def dtype_of(self, name: str) -> str:
        is_saved = self.variant.tensors[name] in self.variant.saved and not self._is_full(name)
        is_wide = self._is_wide(name) or (is_saved and self.case.dtype != "float64")
        return self.variant.tensors[name].dtype or ("float32" if is_wide else self.case.dtype)

    def strides_of(self, name: str) -> tuple[int, ...]:
        """Results, and so their gradients, have the order of the inputs but not their gaps."""
        layout = LAYOUTS[self.case.layout if self._is_full(name) else "row-major"]
        return layout.strides(self.shapes[name], with_gaps=name in self.input_shapes)

    def _is_full(self, name: str) -> bool:
        tensor, most = self.variant.tensors[name], max(len(t.loops) for t in self.variant.tensors.values())
        return len(tensor.loops) == most and not tensor.broadcast

    def _is_wide(self, name: str) -> bool:
        tensor = self.variant.tensors[name]
        is_weight = tensor in self.variant.inputs and not tensor.dtype and not self._is_full(name)
        return is_weight and self.case.wide_weights

    def full_size(self, direction: Direction) -> list[str]:
        """The pass's tensors that have over a quarter of the elements of its largest."""
        counts = {name: self._touched(name) for name in pass_tensors(self.variant, direction).names}
        return [name for name, count in counts.items() if 4 * count > max(counts.values())]

    def least_bytes(self, direction: Direction) -> int:
        """What the pass must move: each of its full-size tensors once."""
        return sum(
            self._touched(name) * numpy_type(self.dtype_of(name)).itemsize
            for name in self.full_size(direction)
        )

    def _touched(self, name: str) -> int:
        """A tensor's elements. Of a table that is only looked up in, those that the indices can reach."""
        variant, count = self.variant, math.prod(self.shapes[name])
        swept = {axis for line in variant.forward for form in line.expr.atoms(Reduce) for axis in form.axes}
        swept.update(*(result.loops for result in variant.results))
        for index, loops in index_reaches(variant).items():
            is_table = name in self.input_shapes and {*loops} <= {*variant.tensors[name].loops} - swept
            if is_table and (entries := self.reach_of(index)):
                count = count * min(math.prod(self.shapes[index]), entries) // entries
        return count

    def reach_of(self, name: str) -> int:
        """How many values an integer input is likely to take: an index of an axis that it lacks."""
        sizes = self.geometry.sizes
        if loops := index_reaches(self.variant).get(name):
            return math.prod(sizes[loop] for loop in loops)
        return min(
            (n for loop, n in sizes.items() if loop not in self.variant.tensors[name].loops), default=2
        )

    def shrunk(self, elements: int) -> "Workload":
        """About that size, with the leading dimensions halved as far as the axes allow."""
        lead = max(self.case.shapes, key=lambda name: math.prod(self.case.shapes[name]))
        small = self
        for dim in range(-len(self.case.shapes[lead]), 0):
            while math.prod(shape := small.case.shapes[lead]) > elements and shape[dim] > 1:
                if not (halved := small._halved(lead, dim)):
                    break
                small = halved
        return small

    def _halved(self, lead: str, dim: int) -> "Workload | None":
        """The other tensors that have this dimension's length follow only if they must."""
        shapes, size = self.case.shapes, self.case.shapes[lead][dim]
        alone = {**shapes, lead: (*shapes[lead][:dim], size // 2, *shapes[lead][dim:][1:])}
        together = {
            name: tuple(size // 2 if n == size else n for n in shape) for name, shape in shapes.items()
        }
        trials = (
            replace(self, case=replace(self.case, shapes=s)) for s in (alone, together | {lead: alone[lead]})
        )
        return next((trial for trial in trials if trial._is_consistent()), None)

    def _is_consistent(self) -> bool:
        try:
            wanted = {name: self.geometry.shape(self.variant.tensors[name]) for name in self.case.shapes}
            return all(
                np.broadcast_shapes(self.case.shapes[name], shape) == shape for name, shape in wanted.items()
            )
        except ValueError:
            return False


def workload_of(spec: Spec, case: Case) -> Workload:
    modes = {mode.name: case.options.get(mode.name, mode.default or mode.values[0]) for mode in spec.modes}
    variant = next((v for v in spec.variants if dict(v.choices) == modes), None)
    if variant is None:
        raise OpsmithError(f"{spec.name} has no such mode: {', '.join(f'{m}={v}' for m, v in modes.items())}")
    for names, known, what in (
        (case.options, [*modes, *(param.name for param in spec.params)], "param or mode"),
        (case.shapes, [tensor.name for tensor in variant.inputs], "input"),
    ):
        if unknown := sorted(set(names).difference(known)):
            raise OpsmithError(
                f"{spec.name} has no {what} `{unknown[0]}`; it has {', '.join(known) or 'none'}"
            )

    rng = np.random.default_rng(0)
    anchors = list(dict.fromkeys(axis.run.tensor for axis in variant.axes if axis.run))
    sizing = find_sizing(variant, _default_sizes(variant), rng)
    undecided = {
        p.name: sizing.params[p.name] for p in spec.params if p.default is None and p.name in sizing.params
    }
    params = find_domain(variant).params(Sizing({}, undecided), "tiny", rng)
    if not case.shapes:
        case = replace(case, shapes={name: sizing.shapes[name] for name in anchors})
        clips = {bound.param for a in variant.axes if a.clip for bound in (a.clip.start, a.clip.length)}
        params |= {name: value for name, value in sizing.params.items() if name not in clips}
    elif missing := [name for name in anchors if name not in case.shapes]:
        raise OpsmithError(f"{spec.name} also needs a shape for `{missing[0]}`")
    for param in spec.params:
        if param.name in case.options:
            params[param.name] = _number(param.name, case.options[param.name], param.is_float)
    return Workload(case, spec, variant, params)


def _default_sizes(variant: Variant) -> dict[str, int]:
    names = [axis.name for axis in variant.axes]
    sizes = dict.fromkeys(names[1:-1], _MIDDLE_AXES) | dict.fromkeys(names[1:][-1:], _LAST_AXIS)
    return dict.fromkeys(names[:1], max(_ELEMENTS // math.prod(sizes.values()), 1)) | sizes


def _number(name: str, text: str, is_float: bool) -> float:
    try:
        return float(text) if is_float else int({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        raise OpsmithError(f"`{name}` must be {'a number' if is_float else 'whole'}, not {text!r}") from None
