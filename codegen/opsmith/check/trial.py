"""Makes one call on poisoned, guarded memory and lists all that is wrong afterwards."""

from dataclasses import dataclass
from typing import Any

from opsmith.check.calls import ExpectedCall, Result
from opsmith.check.formats import Array
from opsmith.check.memory import POISON, Placed, Placer
from opsmith.errors import CallError
from opsmith.run import LaunchChoice, Op


@dataclass(frozen=True)
class Workspace:
    """`size` is None for as much as the op asks. One byte past a boundary, none of that is to spare."""

    size: int | None = None
    poison: int = POISON
    misalignment: int = 1


@dataclass(frozen=True)
class Trial:
    """`results` is empty if the op refused the call."""

    results: dict[str, Array]
    complaints: list[str]
    workspace_bytes: int = 0


def run_trial(
    op: Op[Any, Any], call: ExpectedCall, placer: Placer, workspace: Workspace, choice: LaunchChoice | None
) -> Trial:
    wanted = {name: result for name, result in call.results.items() if result}
    replaced = {result.replaces for result in wanted.values() if result.replaces}
    inputs = {
        name: placer.result(array.shape, array.dtype, array) if name in replaced else placer.input(array)
        for name, array in call.tensors.items()
    }
    results = {name: _destination(result, inputs, placer) for name, result in wanted.items()}
    arguments = {name: placed.view for name, placed in inputs.items()} | call.scalars
    out = dict.fromkeys(call.results) | {name: placed.view for name, placed in results.items()}
    blend = {name: result.blend for name, result in wanted.items() if result.blend}
    try:
        size = op.workspace_bytes(call.direction, arguments) if workspace.size is None else workspace.size
        scratch = placer.workspace(size, workspace.poison, workspace.misalignment)
        op.call(call.direction, arguments, out=out, blend=blend, workspace=scratch.view, choice=choice)
    except CallError as refusal:
        # Not every op can work in place or without a workspace, but it must say so before it writes.
        excuses = {"overlap": bool(replaced), "workspace": workspace.size == 0}
        excused = any(holds and word in str(refusal) for word, holds in excuses.items())
        untouched = all(placed.is_untouched() for placed in (inputs | results).values())
        return Trial({}, [] if excused and untouched else [f"was refused: {refusal}"])
    complaints = [
        f"changed its input {name}"
        for name, placed in inputs.items()
        if name not in replaced and not placed.is_untouched()
    ]
    complaints += [
        f"wrote outside {name}"
        for name, placed in (results | {"the workspace": scratch}).items()
        if not placed.surroundings_are_untouched()
    ]
    return Trial({name: placed.view for name, placed in results.items()}, complaints, size)


def _destination(result: Result, inputs: dict[str, Placed], placer: Placer) -> Placed:
    if result.replaces:
        return inputs[result.replaces]
    return placer.result(result.want.shape, result.dtype, result.old)
