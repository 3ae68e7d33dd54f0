"""Calls of derived programs. One operator serves them all, so a stored graph finds it in any process.

A program is named by a recipe: words that say how to make it. They are an operator's name, the position of a
variant, the types that it casts to, and then steps, as in `layer_norm 0 - backward vjp`.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from opsmith.errors import BuildError, CallError, SpecError
from opsmith.run import Op
from opsmith.signature import Signature
from opsmith.torch.kernels import Kernel
from opsmith.torch.recording import as_tuple
from opsmith.torch.schema import Schema

if TYPE_CHECKING:
    from opsmith.spec.model import Spec, Variant
    from opsmith.torch.derived.stages import Stages

SCHEMA = (
    "(str recipe, Tensor?[] tensors, SymInt[] lengths, int[] ranks, Scalar[] params, int wanted) -> Tensor[]"
)
Tensors = Sequence[torch.Tensor | None]
Shape = tuple[Any, ...]

OPS: dict[str, Op[Any, Any]] = {}
"""The registered ops, by their operators' names."""


def spec_behind(name: str) -> "Spec":
    from opsmith.torch.derived.programs import spec_of

    if name not in OPS:
        raise CallError(
            f"the op behind `opsmith::{name}` is unknown; pass it to opsmith.torch.register first"
        )
    if not OPS[name].spec_texts:
        raise CallError(f"the bindings of {OPS[name].signature.name} lack its spec; generate them again")
    return spec_of(OPS[name].spec_texts)


class _DerivedSchema(Schema):
    """Its option is the set of results wanted, as a backward's is, and reduced ones are always wide."""

    def unwanted(self, option: int) -> list[str]:
        return [name for bit, name in enumerate(self.results) if not option >> bit & 1]

    def is_wide(self, option: int) -> bool:
        return True


class Program:
    def __init__(self, recipe: str) -> None:
        self.recipe = recipe
        self._operator, self._position, self._types, *self._steps = recipe.split()

    def after(self, step: str) -> "Program":
        return program_of(f"{self.recipe} {step}")

    @cached_property
    def variant(self) -> "Variant":
        from opsmith.torch.derived import programs

        step, *details = self._steps[-1].split(":")
        if step == "stage":
            return self._source.stages(*details[1:]).programs[int(details[0])]
        if len(self._steps) > 1:
            return programs.STEPS[step](self._source.variant)
        types = dict(item.split("=") for item in self._types.split(",") if item != "-")
        variant = spec_behind(self._operator).variants[int(self._position)]
        return programs.with_types(programs.STEPS[step](variant), types)

    @property
    def _source(self) -> "Program":
        return program_of(self.recipe.rpartition(" ")[0])

    @cached_property
    def kernel(self) -> Kernel:
        from opsmith.torch.derived.compiled import op_of

        variant = self.variant
        op = op_of(
            "_".join([self.signature.name, *(step.partition(":")[0] for step in self._steps)]), variant
        )
        return Kernel(op.signature.name, op, _DerivedSchema(op.signature, "forward"))

    @property
    def signature(self) -> Signature:
        """That of the op which it comes from."""
        return OPS[self._operator].signature

    @cached_property
    def wrt(self) -> list[int]:
        return [i for i, tensor in enumerate(self.variant.inputs) if tensor.name in self.variant.wrt]

    @cached_property
    def upstream(self) -> list[int]:
        return [i for i, tensor in enumerate(self.variant.outputs) if tensor.name in self.variant.upstream]

    @cached_property
    def reads(self) -> list[bool]:
        from opsmith.torch.derived.programs import inputs_read

        return inputs_read(self.variant)

    def stages(self, cuts: str, real_type: str) -> "Stages":
        return _stages(self, cuts, real_type)

    def can_build(self, device: torch.device) -> bool:
        """Not on a machine that has no compiler, nor if it is past one of the compiler's limits."""
        return _can_build(self, device)


program_of = cache(Program)


@cache
def _stages(program: Program, cuts: str, real_type: str) -> "Stages":
    from opsmith.torch.derived.stages import staged

    return staged(program.variant, cuts.split(","), real_type, program.recipe.endswith("backward"))


@cache
def _can_build(program: Program, device: torch.device) -> bool:
    try:
        program.kernel.library(device)
    except (BuildError, SpecError):
        return False
    return True


class Call(NamedTuple):
    """`runs` has the shape of the batch, and then that of each axis which is not computed."""

    program: Program
    tensors: Tensors
    runs: Sequence[Shape]
    params: Sequence[Any]

    @classmethod
    def of(
        cls,
        recipe: str,
        tensors: Tensors,
        lengths: Sequence[Any],
        ranks: Sequence[int],
        params: Sequence[Any],
    ) -> "Call":
        """From the operator's arguments."""
        left = iter(lengths)
        return cls(program_of(recipe), tensors, [tuple(next(left) for _ in range(n)) for n in ranks], params)

    def arguments(self) -> tuple[Any, ...]:
        lengths = [length for run in self.runs for length in run]
        ranks = [len(run) for run in self.runs]
        return self.program.recipe, list(self.tensors), lengths, ranks, list(self.params)

    def results(self, wanted: Sequence[bool]) -> list[torch.Tensor]:
        """One that is not wanted has no elements. The others have all of their axes, and may be float32."""
        bits = sum(is_wanted << bit for bit, is_wanted in enumerate(wanted))
        results: list[torch.Tensor] = torch.ops.opsmith._derived.default(*self.arguments(), bits)
        return results

    def after(self, step: str, seeds: Tensors) -> "Call":
        return self._replace(program=self.program.after(step), tensors=[*seeds, *self.tensors])

    def rank(self, axes: Sequence[str]) -> int:
        """That of a tensor with these axes in full, and with the batch's."""
        runs = iter(self.runs[1:])
        ranks: dict[str, int] = {}
        for axis in self.program.variant.axes:
            ranks |= dict.fromkeys((axis.name, *axis.loops), len(next(runs)) if axis.run else 1)
            if axis.split:
                ranks[axis.split.sized] = 1
        return len(self.runs[0]) + sum(ranks[axis] for axis in axes)


def _kernel_call(arguments: Sequence[Any]) -> tuple[Kernel, list[Any]]:
    call = Call.of(*arguments[:-1])
    ruler = next(tensor for tensor in call.tensors if tensor is not None).new_empty((), dtype=torch.bool)
    return call.program.kernel, [*call.tensors, *map(ruler.expand, call.runs), *call.params, arguments[-1]]


def run(*arguments: Any) -> list[torch.Tensor]:
    kernel, flat = _kernel_call(arguments)
    return list(as_tuple(kernel.run(*flat)))


def fake(*arguments: Any) -> list[torch.Tensor]:
    kernel, flat = _kernel_call(arguments)
    return list(as_tuple(kernel.fake(*flat)))
