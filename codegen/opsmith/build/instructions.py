"""What AMD kernels do for each element, counted in their machine code. docs/amd.md gives the method."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from opsmith.build import amd
from opsmith.build.code_objects import plain_name
from opsmith.errors import BuildError

_FUNCTION = re.compile(r"^[0-9a-f]+ <(?!opsmith_takes|opsmith_seldom)(\S+)>:$", re.MULTILINE)
_INSTRUCTION = re.compile(r"\s+(\S.*?)\s*// ([0-9A-F]+): ([0-9A-F]{8})")
# OPSMITH_TAKES and OPSMITH_SELDOM of runtime/device/platform.h.
_MARK = re.compile(r" <opsmith_(?:takes_(\d+)|seldom)_\d+>:")
_BRANCH = re.compile(r"s_c?branch")
_END = re.compile(r"s_(branch|endpgm|trap|setpc)")
_ACCESS = re.compile(r"(?:global|flat|buffer)_(load|store)")
_FULL_WAIT = re.compile(r"s_waitcnt .*vmcnt\(0\)")

_Graph = dict[int, list[int]]


@dataclass
class _Instruction:
    text: str
    successors: list[int]
    elements: int
    is_seldom: bool


@dataclass(frozen=True)
class MainPath:
    """The costliest way through one turn of a kernel's main loop, or through a kernel that has none."""

    instructions: tuple[str, ...]
    elements: int
    is_loop: bool

    @property
    def vector_per_element(self) -> float:
        return sum(text.startswith("v_") for text in self.instructions) / self.elements

    @property
    def waits_after_stores(self) -> bool:
        """Whether a turn waits for all of its stores before it asks for more to work on."""
        last, has_waited = None, False
        for text in self.instructions * 2 if self.is_loop else ():
            if access := _ACCESS.match(text):
                if access[1] == "load" and has_waited:
                    return True
                last = access[1]
            has_waited |= last == "store" and bool(_FULL_WAIT.match(text))
        return False


def disassemble(code_object: bytes) -> str:
    """By the LLVM that compiles for AMD, since an older one may not know the card."""
    objdump = amd.device_compiler(amd.DEFAULT_ARCH).ask("-print-prog-name=llvm-objdump")
    if not shutil.which(objdump):
        raise BuildError("the AMD compiler has no llvm-objdump")
    with tempfile.NamedTemporaryFile() as file:
        file.write(code_object)
        file.flush()
        done = subprocess.run([objdump, "--disassemble", file.name], capture_output=True, text=True)
    if done.returncode:
        raise BuildError(f"{objdump} failed: {done.stderr.strip()}")
    return done.stdout


def kernel_listings(listing: str) -> dict[str, str]:
    _, *parts = _FUNCTION.split(listing)
    return dict(zip(map(plain_name, parts[::2]), parts[1::2], strict=True))


def main_paths(listing: str) -> dict[str, MainPath]:
    """For each kernel that says where it takes elements. Of several loops the costliest is the main one."""
    paths = {}
    for name, text in kernel_listings(listing).items():
        code = _parse(text)
        marks = [place for place, instruction in enumerate(code) if instruction.elements]
        if found := [path for mark in marks if (path := _path_through(code, mark))]:
            paths[name] = max(found, key=lambda path: path.vector_per_element)
    return paths


def _parse(listing: str) -> list[_Instruction]:
    code: list[_Instruction] = []
    places, targets, marks = {}, {}, []
    for line in listing.splitlines():
        if mark := _MARK.search(line):
            marks.append(mark)
        elif parts := _INSTRUCTION.match(line):
            text, address, place = parts[1], int(parts[2], 16), len(code)
            places[address] = place
            if _BRANCH.match(text):
                # Its low half is the signed distance, in words.
                targets[place] = address + 4 + 4 * ((int(parts[3][4:], 16) ^ 0x8000) - 0x8000)
            elements, is_seldom = sum(int(mark[1] or 0) for mark in marks), any(not mark[1] for mark in marks)
            code.append(_Instruction(text, [] if _END.match(text) else [place + 1], elements, is_seldom))
            marks.clear()
    if code:
        code[-1].successors.clear()
    for place, target in targets.items():
        code[place].successors.append(places[target])
    return code


def _path_through(code: list[_Instruction], mark: int) -> MainPath | None:
    graph = {
        place: [after for after in instruction.successors if not code[after].is_seldom]
        for place, instruction in enumerate(code)
    }
    graph = {place: graph[place] for place in _last_first(graph, [0])}
    starts, ends = {0}, {place for place in graph if code[place].text.startswith("s_endpgm")}
    is_loop = False
    # Each round cuts the edges that close a loop round the mark, from the outermost to the innermost.
    while body := _loop_round(graph, mark):
        entered = {after for place in graph.keys() - body for after in graph[place]} | starts
        starts, is_loop = entered & body, True
        ends = {place for place in body if starts.intersection(graph[place])}
        inside = body - starts
        graph = {place: [after for after in graph[place] if after in inside] for place in body}
    before, after = _costliest(code, graph, starts, {mark}), _costliest(code, graph, {mark}, ends)
    if not before or not after:
        return None
    return MainPath(tuple(code[place].text for place in before + after[1:]), code[mark].elements, is_loop)


def _loop_round(graph: _Graph, mark: int) -> set[int]:
    """The places that can be reached from the mark, and lead back to it."""
    reverse: _Graph = {place: [] for place in graph}
    for place, successors in graph.items():
        for after in successors:
            reverse[after].append(place)
    return set(_last_first(graph, graph[mark])) & set(_last_first(reverse, reverse[mark]))


def _last_first(graph: _Graph, starts: Iterable[int]) -> Iterator[int]:
    """What can be reached, each place after those that follow it, except round a loop."""
    seen: set[int] = set()
    stack = [(start, False) for start in starts]
    while stack:
        place, is_done = stack.pop()
        if is_done:
            yield place
        elif place not in seen:
            seen.add(place)
            stack += [(place, True), *((after, False) for after in graph[place])]


def _costliest(code: list[_Instruction], graph: _Graph, starts: set[int], ends: set[int]) -> list[int]:
    """The way with the most vector instructions, and then with the most of any kind; or none."""
    costs: dict[int | None, tuple[int, int]] = {None: (0, 0)}
    following: dict[int, int | None] = {}
    for place in _last_first(graph, starts):
        if ways := [after for after in graph[place] if after in costs] + [None] * (place in ends):
            following[place] = max(ways, key=costs.__getitem__)
            vector, others = costs[following[place]]
            costs[place] = (vector + code[place].text.startswith("v_"), others + 1)
    path = []
    step = max(starts & following.keys(), key=costs.__getitem__, default=None)
    while step is not None:
        path.append(step)
        step = following[step]
    return path
