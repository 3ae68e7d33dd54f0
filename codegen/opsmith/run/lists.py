"""A forward over lists of tensors: one call of the library, which does many items in each launch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from opsmith.errors import CallError
from opsmith.run.arguments import shape_params, sort_arguments, with_state
from opsmith.run.arrays import SCALAR_TYPES, operand_of, place_for, scalar_arrays
from opsmith.run.frame import cached_frame, joined
from opsmith.run.operand import Operand
from opsmith.run.prepared import PreparedCall
from opsmith.signature import Variant

if TYPE_CHECKING:
    from opsmith.run.op import Op


def list_length(tensors: Mapping[str, Any]) -> int:
    """The one length of those that are lists."""
    lengths = {name: len(value) for name, value in tensors.items() if isinstance(value, list | tuple)}
    if not lengths:
        raise CallError("no tensor is given as a list")
    (first, length), *others = lengths.items()
    for name, other in others:
        if other != length:
            raise CallError(f"`{name}` has {other} items, but `{first}` has {length}")
    return length


def in_item(error: CallError, op: str, position: int) -> CallError:
    return CallError(f"item {position} of the lists: {str(error).removeprefix(f'{op}: ')}")


def _item_operands(variant: Variant, item: Mapping[str, Any]) -> dict[str, Operand]:
    """Those that are arrays, with the new state."""
    with_state(variant, item, {})
    operands = {
        name: operand_of(name, value, written=name in variant.overwritten)
        for name, value in item.items()
        if not isinstance(value, SCALAR_TYPES)
    }
    return operands | {result: operands[name] for name, result in variant.overwritten.items()}


def prepare_each(op: "Op[Any, Any]", arguments: Mapping[str, Any]) -> PreparedCall | None:
    """None if the lists are empty. A tensor that is not a list is shared by all items."""
    signature = op.signature
    position, params, tensors = sort_arguments(signature, "forward", arguments)
    variant, sizes = signature.variants[position], shape_params(signature, params)
    items, operands = [], []
    for i in range(list_length(tensors)):
        items.append(
            {name: own[i] if isinstance(own, list | tuple) else own for name, own in tensors.items()}
        )
        try:
            operands.append(_item_operands(variant, items[i]))
        except CallError as error:
            raise in_item(error, signature.name, i) from error.__cause__
    if not items:
        return None

    named = {f"{name}[{i}]": operand for i, own in enumerate(operands) for name, operand in own.items()}
    place = place_for(named, op.library_for)
    numbers: dict[tuple[str, bytes], Operand] = {}
    frames, read, written, fresh = [], [], [], []
    with place.current():
        for i, (item, own) in enumerate(zip(items, operands, strict=True)):
            try:
                if scalars := {name: value for name, value in item.items() if name not in own}:
                    views = {name: operand.view for name, operand in own.items()}
                    for name, array in scalar_arrays(variant, scalars, views).items():
                        key = (array.dtype.name, array.tobytes())
                        own[name] = numbers[key] = numbers.get(key) or place.scalar(array)
                known = tuple([(name, operand.view) for name, operand in own.items()])
                frame = cached_frame(place.library, signature, "forward", position, sizes, known, ())
            except CallError as error:
                raise in_item(error, signature.name, i) from error.__cause__
            new = {name: place.empty(frame.views[name]) for name in frame.written if name not in own}
            frames.append(frame)
            read += [own[name] for name in frame.read]
            written += [own[name] for name in frame.written if name in own]
            fresh += new.values()
            own.update(new)

        locate = place.locate(read, written, fresh)
        calls = [
            frame.fill([locate(own[name]) for name in frame.read + frame.written], params)
            for frame, own in zip(frames, operands, strict=True)
        ]
        handle = place.library.handle(place.ordinal)
        wanted = max(frame.workspace_bytes(handle, call) for frame, call in zip(frames, calls, strict=True))
        call = joined(frames, calls)
        if wanted:
            read.append(place.scratch(wanted))
            call.workspace, call.workspace_bytes = read[-1].address, wanted

    def arrays_of(name: str) -> list[Any] | None:
        if name not in variant.results["forward"]:
            return None
        state = variant.tensors[name].updates
        return [item[state] for item in items] if state else [own[name].owner for own in operands]

    results = op.result_types[0]._make(map(arrays_of, signature.results["forward"]))
    return PreparedCall(place, frames[0], call, read, written + fresh, results, wanted)
