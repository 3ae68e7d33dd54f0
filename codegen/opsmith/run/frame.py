"""The part of a library call that shapes and types fix. It is made once and filled in for each call."""

import ctypes
import struct
from collections.abc import Iterable, Mapping, Sequence

from opsmith.run import abi
from opsmith.run.layout import View
from opsmith.run.library import Handle
from opsmith.signature import Direction, Number, Signature

# An empty array may have no address, but a null pointer would mean that the tensor was left out.
_EMPTY_ADDRESS = 256
# `data` is a tensor's first word. Setting it as one is several times quicker than through ctypes.
_WORDS_PER_TENSOR = ctypes.sizeof(abi.TensorArgument) // 8


class Frame:
    """`present` lists the tensors that have memory, in the order in which `fill` takes their addresses."""

    def __init__(
        self,
        signature: Signature,
        direction: Direction,
        variant: int,
        views: Mapping[str, View],
        present: Sequence[str],
    ) -> None:
        self.views = views
        self.present = present
        self.op = signature.name
        self._head = (abi.PASS_CODES[direction], variant)
        self._data_words = [signature.slots.index(name) * _WORDS_PER_TENSOR for name in present]
        self._tensors_type = abi.TensorArgument * len(signature.slots)
        self._tensors = self._tensors_type(*(_describe(views.get(name)) for name in signature.slots))
        self._params_type = abi.ParamValue * len(signature.params)
        self._pack = struct.Struct("".join("d" if p.is_float else "q" for p in signature.params)).pack
        self._workspace_bytes: dict[Handle, int] = {}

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


def _describe(view: View | None) -> abi.TensorArgument:
    if view is None:
        return abi.TensorArgument(dtype=abi.UNDESCRIBED, alpha=1)
    integers = ctypes.c_int64 * len(view.shape)
    dims, strides = integers(*view.shape), integers(*view.strides)
    return abi.TensorArgument(None, abi.DTYPE_CODES[view.dtype], len(view.shape), dims, strides, 1, 0)
