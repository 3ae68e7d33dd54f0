"""A program as an op of its own, for tensors that lie in a batch."""

from dataclasses import replace
from typing import Any

from opsmith.compile import compile_specs
from opsmith.errors import SpecError
from opsmith.ir.expr import axes_of
from opsmith.run import Builder, Op
from opsmith.run.bindings import op_class
from opsmith.spec import limits
from opsmith.spec.model import Axis, Run, Spec, Tensor, Variant
from opsmith.torch.derived.programs import fresh_name, names_of


def op_of(name: str, program: Variant) -> Op[Any, Any]:
    """It takes the program's inputs, any of which may be left out, and then a ruler for each run.

    A ruler is a tensor that is never read, and whose whole shape is the run. The first is that of a new axis,
    which every tensor has in front. It has no dimensions until `vmap` gives it one, so that one library
    serves any nesting of batches.
    """
    taken = names_of(program)
    batch = fresh_name("batch", taken)
    taken.add(batch)
    axes, rulers = [], []
    for axis in (Axis(batch, Run("", None, None), None, None, program.location), *program.axes):
        if axis.run is None:
            axes.append(axis)
            continue
        taken.add(ruler := fresh_name(f"{axis.name}_ruler", taken))
        axes.append(replace(axis, run=Run(ruler, None, None)))
        rulers.append(Tensor(ruler, (axis.name,), axis.loops, "bool", False, None, "", axis.location))

    def batched(tensor: Tensor, **changes: Any) -> Tensor:
        return replace(tensor, axes=(batch, *tensor.axes), loops=(batch, *tensor.loops), **changes)

    variant = replace(
        program,
        op=name,
        choices=(),
        axes=tuple(axes),
        inputs=(*(batched(tensor, default=tensor.default or 0) for tensor in program.inputs), *rulers),
        outputs=tuple(batched(tensor, broadcast=False) for tensor in program.outputs),
        forward=(),
        wrt=(),
        reads=(),
    )
    scope, lines = dict(variant.scope), []
    for line in program.forward:
        scope.setdefault(line.name, line.axes | axes_of(line.expr, scope))
        lines.append(replace(line, axes=scope[line.name]))
    variant = replace(variant, forward=tuple(lines))

    spec = Spec(name, "", variant.params, (), (variant,), (), (), variant.location)
    _check_limits(spec, variant)
    files = compile_specs([spec])
    sources = {path: text.encode() for path, text in files.items() if path.startswith(("hip/", "include/"))}
    op: Op[Any, Any] = op_class(files[f"python/opsmith/ops/_{name}.py"])(Builder(lambda: sources))
    return op


def _check_limits(spec: Spec, variant: Variant) -> None:
    for kind, items, limit in (
        ("axes", variant.loops, limits.LOOPS),
        ("params", variant.params, limits.PARAMS),
        ("tensors and gradients", spec.slots, limits.SLOTS),
    ):
        if len(items) > limit:
            raise SpecError(f"{spec.name} needs {len(items)} {kind}; the limit is {limit}", spec.location)
