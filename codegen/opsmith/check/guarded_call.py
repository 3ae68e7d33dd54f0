"""Makes one call on poisoned, guarded memory and lists all that is wrong afterwards."""

from dataclasses import dataclass
from typing import Any

from opsmith.check.calls import ExpectedCall, Result
from opsmith.check.formats import Array
from opsmith.check.memory import POISON, Allocator, GuardedArray
from opsmith.errors import CallError
from opsmith.run import LaunchChoice, Op


@dataclass(frozen=True)
class Workspace:
    """`size` is None for as much as the op asks. One byte past a boundary, none of that is to spare."""

    size: int | None = None
    poison: int = POISON
    misalignment: int = 1


@dataclass(frozen=True)
class Run:
    """`results` is empty if the op refused the call."""

    results: dict[str, Array]
    failures: list[str]
    workspace_bytes: int = 0


def run_call(
    op: Op[Any, Any],
    call: ExpectedCall,
    allocator: Allocator,
    workspace: Workspace,
    choice: LaunchChoice | None,
) -> Run:
    wanted = {name: result for name, result in call.results.items() if result}
    replaced = {result.replaces for result in wanted.values() if result.replaces}
    inputs = {
        name: allocator.result(array.shape, array.dtype, array)
        if name in replaced
        else allocator.input(array)
        for name, array in call.tensors.items()
    }
    results = {name: _destination(result, inputs, allocator) for name, result in wanted.items()}
    arguments = {name: guarded.view for name, guarded in inputs.items()} | call.scalars
    out = dict.fromkeys(call.results) | {name: guarded.view for name, guarded in results.items()}
    updates = [name for name, result in wanted.items() if result.is_update]
    out = {name: array for name, array in out.items() if name not in updates}
    blend = {name: result.blend for name, result in wanted.items() if result.blend}
    try:
        size = op.workspace_bytes(call.direction, arguments) if workspace.size is None else workspace.size
        scratch = allocator.workspace(size, workspace.poison, workspace.misalignment)
        returned = op.named(
            op.call(call.direction, arguments, out=out, blend=blend, workspace=scratch.view, choice=choice)
        )
    except CallError as refusal:
        # Not every op can work in place or without a workspace, but it must say so before it writes.
        excuses = {"overlap": len(replaced) > len(updates), "workspace": workspace.size == 0}
        excused = any(holds and word in str(refusal) for word, holds in excuses.items())
        untouched = all(guarded.is_untouched() for guarded in (inputs | results).values())
        return Run({}, [] if excused and untouched else [f"was refused: {refusal}"])
    failures = [
        f"changed its input {name}"
        for name, guarded in inputs.items()
        if name not in replaced and not guarded.is_untouched()
    ]
    failures += [
        f"returned another array as {name}" for name in updates if returned[name] is not results[name].view
    ]
    failures += [
        f"wrote outside {name}"
        for name, guarded in (results | {"the workspace": scratch}).items()
        if not guarded.surroundings_are_untouched()
    ]
    return Run({name: guarded.view for name, guarded in results.items()}, failures, size)


def _destination(result: Result, inputs: dict[str, GuardedArray], allocator: Allocator) -> GuardedArray:
    if result.replaces:
        return inputs[result.replaces]
    return allocator.result(result.want.shape, result.dtype, result.old)
