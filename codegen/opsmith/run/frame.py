"""The part of a library call that shapes and types fix. It is made once and filled in for each call."""

import ctypes
import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.errors import CallError
from opsmith.run import abi
from opsmith.run.library import Handle, Library
from opsmith.run.operand import View
from opsmith.signature import DIRECTIONS, Direction, Number, Signature

# An empty array may have no address, but a null pointer would mean that the tensor was left out.
_EMPTY_ADDRESS = 256
# `data` is a tensor's first word. Setting it as one is several times quicker than through ctypes.
_WORDS_PER_TENSOR = ctypes.sizeof(abi.TensorArgument) // 8
_TYPE_NAMES = {row.code: name for name, row in ELEMENT_TYPES.items()}

NamedViews = tuple[tuple[str, View], ...]


class Frame:
    """The library checks the `known` tensors, which are inputs and destinations, and describes the others.

    `fill` takes the addresses of the tensors in `read` and then of those in `written`.
    """

    def __init__(
        self,
        library: Library,
        signature: Signature,
        direction: Direction,
        position: int,
        params: Sequence[Number],
        known: Mapping[str, View],
        unwanted: Collection[str],
        wide_outputs: bool = False,
    ) -> None:
        slots, variant = signature.slots, signature.variants[position]
        self.op, self.slots, self.variant = signature.name, slots, variant
        self.params = {param.name: value for param, value in zip(signature.params, params, strict=True)}
        self.read = [name for name in variant.operands[direction] if name in known]
        self.written = [name for name in variant.results[direction] if name not in unwanted]
        self._head = (DIRECTIONS.index(direction), position)
        self._data_words = [slots.index(name) * _WORDS_PER_TENSOR for name in (*self.read, *self.written)]
        self._tensors_type = abi.TensorArgument * len(slots)
        self._params_type = abi.ParamValue * len(signature.params)
        self._pack = struct.Struct("".join("d" if p.is_float else "q" for p in signature.params)).pack
        self._workspace_bytes: dict[Handle, int] = {}

        answers = (abi.Description * len(slots))(*[abi.Description(abi.UNDESCRIBED)] * len(slots))
        skipped = sum(1 << slot for slot, name in enumerate(slots) if name in unwanted)
        self._tensors = self._tensors_type(*(_argument(name, known.get(name)) for name in slots))
        call = abi.Call(*self._head, self._tensors, self._params_type.from_buffer_copy(self._pack(*params)))
        axes = (abi.Description * len(variant.axes))()
        call.shape_query = ctypes.pointer(abi.ShapeQuery(skipped, wide_outputs, answers, axes))
        library.check(library.entry(self.op)(ctypes.c_void_p(), call))

        described = {n: a for n, a in zip(slots, answers, strict=True) if a.dtype != abi.UNDESCRIBED}
        self.dimensions = {name: _dimensions(answer) for name, answer in described.items()}
        self.axes = {axis.name: _dimensions(answer) for axis, answer in zip(variant.axes, axes, strict=True)}
        self.views = {
            name: View(
                tuple(dim.length for dim in dims),
                tuple(dim.stride for dim in dims),
                _TYPE_NAMES[described[name].dtype],
            )
            for name, dims in self.dimensions.items()
        }
        self._tensors = self._tensors_type(*(_argument(name, self.views.get(name)) for name in slots))

    def fill(self, addresses: Iterable[int], params: Sequence[Number]) -> abi.Call:
        """A call of its own, valid while this frame lives."""
        tensors = self._tensors_type.from_buffer_copy(self._tensors)
        words = memoryview(tensors).cast("B").cast("Q")
        for word, address in zip(self._data_words, addresses, strict=True):
            words[word] = address or _EMPTY_ADDRESS
        return abi.Call(*self._head, tensors, self._params_type.from_buffer_copy(self._pack(*params)))

    def workspace_bytes(self, handle: Handle, call: abi.Call) -> int:
        if handle not in self._workspace_bytes:
            wanted = ctypes.c_size_t()
            query = abi.Call.from_buffer_copy(call)
            query.workspace_wanted = ctypes.pointer(wanted)
            handle.run(self.op, query, 0)
            self._workspace_bytes[handle] = wanted.value
        return self._workspace_bytes[handle]


@lru_cache(maxsize=4096)
def cached_frame(
    library: Library,
    signature: Signature,
    direction: Direction,
    position: int,
    params: tuple[int, ...],
    known: NamedViews,
    unwanted: tuple[str, ...],
) -> Frame:
    return Frame(library, signature, direction, position, params, dict(known), unwanted)


def call_over_lists(
    frames: Sequence[Frame], calls: Sequence[abi.Call], joined: Mapping[str, tuple[View, int]]
) -> abi.Call:
    """One call, from those that the items' frames have filled in. Each gets the whole of what is joined."""
    slots, first = frames[0].slots, calls[0]
    size = len(slots) * ctypes.sizeof(abi.TensorArgument)
    rows = b"".join([ctypes.string_at(call.tensors, size) for call in calls])
    tensors = (abi.TensorArgument * (len(calls) * len(slots))).from_buffer_copy(rows)
    for name, (view, address) in joined.items():
        whole = _argument(name, view)
        whole.data = address or _EMPTY_ADDRESS
        tensors[slots.index(name) :: len(slots)] = [whole] * len(calls)
    call = abi.Call(first.direction, first.variant, tensors, first.params, list_length=len(calls))
    vars(call).update(frames=frames, first=first)  # It points into them.
    return call


def _dimensions(answer: abi.Description) -> list[abi.Dimension]:
    return list(map(abi.Dimension.from_buffer_copy, answer.dims[: answer.rank]))


def _argument(name: str, view: View | None) -> abi.TensorArgument:
    if view is None:
        return abi.TensorArgument(dtype=abi.UNDESCRIBED, alpha=1)
    if view.dtype not in ELEMENT_TYPES:
        raise CallError(f"`{name}` has type {view.dtype}; the types are {', '.join(ELEMENT_TYPES)}")
    integers = ctypes.c_int64 * len(view.shape)
    dims, strides = integers(*view.shape), integers(*view.strides)
    return abi.TensorArgument(None, ELEMENT_TYPES[view.dtype].code, len(view.shape), dims, strides, 1, 0)
