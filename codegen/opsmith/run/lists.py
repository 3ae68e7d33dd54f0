"""A pass over lists of tensors: one call of the library, which can do many items in each launch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from opsmith.errors import CallError
from opsmith.run.arguments import Arguments, shape_params, with_state
from opsmith.run.arrays import SCALAR_TYPES, operand_of, place_for, scalar_arrays
from opsmith.run.frame import Frame, cached_frame, call_over_lists
from opsmith.run.operand import Operand, View, dense_view
from opsmith.run.places import Place
from opsmith.run.prepared import PreparedCall
from opsmith.signature import Direction, Variant

if TYPE_CHECKING:
    from opsmith.run.op import Op


def is_list_of_arrays(value: object) -> bool:
    return isinstance(value, list | tuple) and not (value and all(isinstance(v, SCALAR_TYPES) for v in value))


def prepare_lists(op: "Op[Any, Any]", direction: Direction, arguments: Arguments) -> PreparedCall:
    """A tensor that is not a list is shared by all items, or if it joins an axis, shared out among them."""
    signature, (position, params, tensors) = op.signature, arguments
    variant, sizes = signature.variants[position], shape_params(signature, params)
    state = variant.overwritten if direction == "forward" else {}
    joins = {name: tensor.joins for name, tensor in variant.tensors.items() if tensor.joins}
    destinations = with_state(variant, tensors, {}) if state else {}
    unwanted = tuple(name for name, array in destinations.items() if array is None)

    joined = _operands({name: value for name, value in tensors.items() if name in joins}, state)
    items = _items({name: value for name, value in tensors.items() if name not in joined})
    operands = []
    for i, item in enumerate(items):
        with _naming_item(signature.name, i):
            operands.append(_operands(item, state))
    named = {f"{name}[{i}]": operand for i, own in enumerate(operands) for name, operand in own.items()}
    place = place_for(named | joined, op.library_for)

    with place.current():
        frames, constants = [], _Constants(place, variant)
        for i, (item, own) in enumerate(zip(items, operands, strict=True)):
            with _naming_item(signature.name, i):
                own.update(constants.of(item, own))
                known = tuple([(name, operand.view) for name, operand in own.items()])
                frames.append(
                    cached_frame(place.library, signature, direction, position, sizes, known, unwanted)
                )

        reads, writes = frames[0].read, frames[0].written
        read = [
            own[name] for own in (*operands, joined) for name in variant.operands[direction] if name in own
        ]
        written = [own[name] for own in (*operands, joined) for name in writes if name in own]
        new = [name for name in writes if name not in destinations]
        joined |= {
            name: place.empty(_joined_view(frames, name, joins[name])) for name in new if name in joins
        }
        for frame, own in zip(frames, operands, strict=True):
            own.update({name: place.empty(frame.views[name]) for name in new if name not in joins})
        fresh = [own[name] for own in (*operands, joined) for name in new if name in own]

        locate = place.locate(read, written, fresh)
        calls = [
            frame.fill([locate(own.get(name) or joined[name]) for name in reads + writes], params)
            for frame, own in zip(frames, operands, strict=True)
        ]
        handle = place.library.handle(place.ordinal)
        wanted = max(frame.workspace_bytes(handle, call) for frame, call in zip(frames, calls, strict=True))
        call = call_over_lists(frames, calls, {name: (o.view, locate(o)) for name, o in joined.items()})
        if wanted:
            read.append(place.scratch(wanted))
            call.workspace, call.workspace_bytes = read[-1].address, wanted

    arrays = destinations | {
        n: joined[n].owner if n in joins else [o[n].owner for o in operands] for n in new
    }
    results = op.result_types[direction == "backward"]._make(map(arrays.get, signature.results[direction]))
    return PreparedCall(place, frames[0], call, read, written + fresh, results, wanted)


def _items(tensors: Mapping[str, Any]) -> list[dict[str, Any]]:
    lists = {name: value for name, value in tensors.items() if isinstance(value, list | tuple)}
    (first, length), *others = ((name, len(value)) for name, value in lists.items())
    for name, other in others:
        if other != length:
            raise CallError(f"`{name}` has {other} items, but `{first}` has {length}")
    if length == 0:
        raise CallError(f"`{first}` is an empty list")
    return [{**tensors, **{name: value[i] for name, value in lists.items()}} for i in range(length)]


@contextmanager
def _naming_item(op: str, position: int) -> Iterator[None]:
    try:
        yield
    except CallError as error:
        cause = str(error).removeprefix(f"{op}: ")
        raise CallError(f"item {position} of the lists: {cause}") from error.__cause__


def _operands(tensors: Mapping[str, Any], state: Mapping[str, str]) -> dict[str, Operand]:
    """Those that are arrays, and the results that are written over them."""
    operands = {
        name: operand_of(name, value, written=name in state)
        for name, value in tensors.items()
        if name in state or not isinstance(value, SCALAR_TYPES)
    }
    return operands | {result: operands[name] for name, result in state.items() if name in operands}


class _Constants:
    """The numbers that stand for tensors of one element. Equal ones are put on the device once."""

    def __init__(self, place: Place, variant: Variant) -> None:
        self._place, self._variant = place, variant
        self._placed: dict[tuple[str, bytes], Operand] = {}

    def of(self, item: Mapping[str, Any], operands: Mapping[str, Operand]) -> Iterator[tuple[str, Operand]]:
        if numbers := {name: value for name, value in item.items() if name not in operands}:
            views = {name: operand.view for name, operand in operands.items()}
            for name, array in scalar_arrays(self._variant, numbers, views).items():
                key = (array.dtype.name, array.tobytes())
                if key not in self._placed:
                    self._placed[key] = self._place.scalar(array)
                yield name, self._placed[key]


def _joined_view(frames: Sequence[Frame], name: str, axis: str) -> View:
    """Dense, with its dimensions in the order that the first item's part would have."""
    first, along = frames[0].views[name], list(frames[0].axes).index(axis)
    total = sum(dim.length for frame in frames for dim in frame.axes[axis][:1])
    shape = tuple(total if dim.axis == along else dim.length for dim in frames[0].dimensions[name])
    return dense_view(shape, first.dtype, sorted(range(len(shape)), key=lambda i: (first.strides[i], -i)))
