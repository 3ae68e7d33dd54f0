"""Compiles kernels for the shapes of large calls. Its C++ side is runtime/host/launch/specialise.h."""

import _thread
import ctypes
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from opsmith.build.on_demand import Specialisation
from opsmith.errors import OpsmithError
from opsmith.run import abi

# Below this a pass takes a few microseconds, however it is compiled.
FEWEST_ELEMENTS = 2**21
# Of one kernel in one process. Sizes that never repeat would otherwise compile without end.
MOST_SPECIALISATIONS = 48
_SETTING = "OPSMITH_SPECIALISE_FROM"


def fewest_elements(target: str) -> int | None:
    """Of the passes that are specialised, or None if none is."""
    setting = os.environ.get(_SETTING) or ("never" if target == "emulator" else str(FEWEST_ELEMENTS))
    if setting != "never" and not (setting.isdecimal() and int(setting) < 2**63):
        raise OpsmithError(f"{_SETTING} is {setting!r}; it must be a number of elements, or `never`")
    return None if setting == "never" else int(setting)


class Specialiser:
    """`build` gives the library of one specialised kernel. Where there is none, the general kernel runs."""

    def __init__(self, build: Callable[[Specialisation], Path], fewest: int) -> None:
        self._build, self._fewest = build, fewest
        self._of_ops: dict[str, Any] = {}
        self.found: dict[Specialisation, int | None] = {}
        self._counts = Counter[str]()

    def for_op(self, op: str) -> Any:
        """The pointer that a call of this op takes."""
        if op not in self._of_ops:
            own = abi.Specialiser(self._fewest, abi.Find(partial(self._answer, op)))
            self._of_ops.setdefault(op, ctypes.pointer(own))
        return self._of_ops[op]

    def start_counting_again(self) -> None:
        self._counts.clear()

    def _answer(self, op: str, kernel: bytes, threads: int, words: Any, count: int) -> int | None:
        """No exception can pass through the library."""
        wanted = Specialisation(op, kernel.decode(), threads, tuple(words[:count]))
        try:
            if wanted not in self.found:
                self.found[wanted] = self._compile(wanted)
        except KeyboardInterrupt:  # It is raised again when the call has ended.
            threading.Timer(0.1, _thread.interrupt_main).start()
        except Exception as error:
            self._counts[wanted.kernel] = MOST_SPECIALISATIONS + 1
            _tell(f"{op} runs its general kernel, which is slower: {error}")
        return self.found.get(wanted)

    def _compile(self, wanted: Specialisation) -> int | None:
        self._counts[wanted.kernel] += 1
        if self._counts[wanted.kernel] == MOST_SPECIALISATIONS + 1:
            _tell(
                f"{wanted.kernel} has been compiled for {MOST_SPECIALISATIONS} shapes, and further ones take "
                f"its general kernel; {_SETTING}=never spares these compilations"
            )
        if self._counts[wanted.kernel] > MOST_SPECIALISATIONS:
            return None
        entry = ctypes.CDLL(str(self._build(wanted)), mode=ctypes.RTLD_LOCAL).opsmithSpecialised
        entry.restype = ctypes.c_void_p
        return int(entry())


def _tell(text: str) -> None:
    print(f"opsmith: {text}", file=sys.stderr, flush=True)
