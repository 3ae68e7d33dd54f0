"""The base of every op's bindings: from named arguments to a call of the library."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

from opsmith import __version__
from opsmith.errors import CallError
from opsmith.run.abi import LaunchChoice
from opsmith.run.arguments import (
    Arguments,
    in_context,
    shape_params,
    sort_arguments,
    sort_blends,
    sort_destinations,
    with_state,
)
from opsmith.run.arrays import SCALAR_TYPES, operand_of, place_for, scalar_arrays
from opsmith.run.bindings import unpickled_op
from opsmith.run.builder import Builder
from opsmith.run.frame import NamedViews, cached_frame
from opsmith.run.library import Library
from opsmith.run.lists import is_list_of_arrays, prepare_lists
from opsmith.run.operand import Operand, byte_view
from opsmith.run.prepared import PreparedCall
from opsmith.signature import Direction, Signature

Array: TypeAlias = Any
"""A NumPy array, a PyTorch tensor or anything with `__dlpack__`. One element may be given as a number.

With lists of arrays, the op runs on each item and its results are lists.
"""

Out: TypeAlias = Mapping[str, Array | None] | Sequence[Array | None] | Array
"""Where results go: by name, all in order, or just the first. None stands for a result that is not wanted."""

Blend: TypeAlias = Mapping[str, tuple[float, float]]
"""For a result's name, the alpha and beta with which it is written as `alpha * result + beta * old`."""

ForwardResults = TypeVar("ForwardResults")
BackwardResults = TypeVar("BackwardResults")


def _views(operands: Mapping[str, Operand]) -> NamedViews:
    return tuple([(name, operand.view) for name, operand in operands.items()])


class Op(Generic[ForwardResults, BackwardResults]):
    """An op with its library. Generated subclasses give `forward` and `backward` their signatures."""

    signature: ClassVar[Signature]
    result_types: ClassVar[tuple[Any, Any]]
    spec_texts: ClassVar[tuple[tuple[str, str], ...]] = ()  # The spec's file and those it includes, by name.
    forward: Any
    backward: Any

    def __init__(self, builder: Builder, target: str | None = None) -> None:
        self.builder = builder
        self._target = target
        self._libraries: dict[str | None, Library] = {}

    def __repr__(self) -> str:
        return f"<opsmith op {self.signature.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        module = vars(sys.modules[type(self).__module__])
        if module.get("OP") is self:
            return "OP"
        return unpickled_op, (__version__, module.get("TEXT", type(self)), self.builder, self._target)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def library(self) -> Library:
        """The library that NumPy arrays go to."""
        return self.library_for(None)

    def library_for(self, target: str | None) -> Library:
        """It is built at the first use."""
        if target not in self._libraries:
            self._libraries[target] = self.builder.library(target or self._target)
        return self._libraries[target]

    def on(self, library: Library) -> Self:
        """The same op, called through another library that holds it."""
        other = self.__copy__()
        other._libraries = {None: library, library.target: library}
        return other

    def named(self, results: Any) -> dict[str, Array]:
        """A pass's results by their names in the spec."""
        return {self.signature.aliases.get(field, field): value for field, value in results._asdict().items()}

    def _forward(self, arguments: Mapping[str, Any], out: Out, blend: Blend | None = None) -> ForwardResults:
        results: ForwardResults = self.call("forward", arguments, out=out, blend=blend)
        return results

    def _backward(
        self, arguments: Mapping[str, Any], out: Out, blend: Blend | None = None
    ) -> BackwardResults:
        results: BackwardResults = self.call("backward", arguments, out=out, blend=blend)
        return results

    def call(self, direction: Direction, arguments: Mapping[str, Any], **options: Any) -> Any:
        """Run one pass. The options are those of `prepare`."""
        try:
            prepared = self.prepare(direction, arguments, **options)
            prepared.run()
        except CallError as error:
            raise in_context(error, self.signature, direction) from error.__cause__
        return prepared.fetch()

    def workspace_bytes(self, direction: Direction, arguments: Mapping[str, Any]) -> int:
        return self.prepare(direction, arguments).workspace_bytes

    def prepare(
        self,
        direction: Direction,
        arguments: Mapping[str, Any],
        *,
        out: Out = None,
        blend: Blend | None = None,
        workspace: Array | None = None,
        choice: LaunchChoice | None = None,
    ) -> PreparedCall:
        """Check a call and give it its memory. `arguments` holds tensors, params and modes by name."""
        signature = self.signature
        position, params, tensors = sort_arguments(signature, direction, arguments)
        if any(map(is_list_of_arrays, tensors.values())):
            if any(option is not None for option in (out, blend, workspace)):
                raise CallError("a call over lists allocates its results, so it takes no `out` or `blend`")
            return prepare_lists(self, direction, Arguments(position, params, tensors))
        variant = signature.variants[position]
        destinations = sort_destinations(signature, variant, direction, out)
        if variant.overwritten and direction == "forward":
            destinations = with_state(variant, tensors, destinations)
        blends = sort_blends(signature, variant.results[direction], destinations, blend) if blend else {}

        scalars = {name: value for name, value in tensors.items() if isinstance(value, SCALAR_TYPES)}
        given = {name: operand_of(name, value) for name, value in tensors.items() if name not in scalars}
        taken = {
            name: operand_of(variant.tensors[name].updates or name, array, written=True)
            for name, array in destinations.items()
            if array is not None
        }
        lent = {} if workspace is None else {"the workspace": _workspace_operand(workspace)}
        place = place_for(given | taken | lent, self.library_for)
        with place.current():
            if scalars:
                arrays = scalar_arrays(variant, scalars, dict(_views(given | taken)))
                given |= {name: place.scalar(array) for name, array in arrays.items()}
            skipped = tuple([name for name in destinations if name not in taken])
            sizes, known = shape_params(signature, params), _views(given | taken)
            frame = cached_frame(place.library, signature, direction, position, sizes, known, skipped)

            read = [given[name] for name in frame.read]
            fresh = {name: place.empty(frame.views[name]) for name in frame.written if name not in taken}
            written = [*taken.values(), *lent.values()]
            locate = place.locate(read, written, list(fresh.values()))
            operands = given | taken | fresh
            call = frame.fill([locate(operands[name]) for name in frame.read + frame.written], params)
            for name, (alpha, beta) in blends.items():
                argument = call.tensors[signature.slots.index(name)]
                argument.alpha, argument.beta = alpha, beta

            wanted = frame.workspace_bytes(place.library.handle(place.ordinal), call)
            if lent:
                call.workspace, call.workspace_bytes = locate(written[-1]), written[-1].view.shape[0]
            elif wanted:
                read.append(place.scratch(wanted))
                call.workspace, call.workspace_bytes = read[-1].address, wanted
        if choice is not None:
            call.choice = ctypes.pointer(choice)

        arrays = destinations | {name: operand.owner for name, operand in fresh.items()}
        result_type = self.result_types[direction == "backward"]
        results = result_type._make(map(arrays.get, signature.results[direction]))
        return PreparedCall(place, frame, call, read, [*written, *fresh.values()], results, wanted)


def _workspace_operand(workspace: Array) -> Operand:
    operand = operand_of("workspace", workspace, written=True)
    shape = operand.view.shape
    if (
        len(shape) != 1
        or operand.view.dtype != "uint8"
        or (shape[0] > 1 and operand.view != byte_view(*shape))
    ):
        raise CallError("the workspace must be a contiguous one-dimensional array of uint8")
    return operand
