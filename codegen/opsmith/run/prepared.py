"""A call that is checked and has its memory, so that it can be run any number of times."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from opsmith.run.abi import Call
from opsmith.run.frame import Frame
from opsmith.run.operand import Operand
from opsmith.run.places import Place


class PreparedCall(NamedTuple):
    """`call` points into `frame` and into the memory of `read` and `written`, which it must not outlive."""

    place: Place
    frame: Frame
    call: Call
    read: Sequence[Operand]
    written: Sequence[Operand]
    results: Any
    workspace_bytes: int

    def run(self, stream: int | None = None) -> None:
        """Queue the kernels, by default on the stream that was current when the call was prepared."""
        place = self.place
        with place.current():
            handle = place.library.handle(place.ordinal)
            handle.run(self.frame.op, self.call, place.stream if stream is None else stream)

    def fetch(self) -> Any:
        """The results, once they are where the caller expects them."""
        with self.place.current():
            self.place.finish(self.written)
        return self.results
