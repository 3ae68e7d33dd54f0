"""Declares a trace's axes: which dimensions form one run, where each comes from, and what it is called."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from opsmith.torch.tracing.axes import Axis, joined, loops_of
from opsmith.torch.tracing.formulas import Names
from opsmith.torch.tracing.terms import Term, walk

_SYMMETRIC = ("Sum", "Mean", "MaxOver", "MinOver", "ProdOver", "Size")
_BY_RANK = {2: ("row", "col"), 3: ("batch", "row", "col"), 4: ("batch", "head", "row", "col")}


class Declarations:
    """`inputs` has an axis for each dimension of each input, by its name. `results` has the others' axes."""

    def __init__(
        self,
        inputs: Mapping[str, Sequence[Axis]],
        results: Sequence[Sequence[Axis]],
        roots: Sequence[Term],
        names: Names,
    ) -> None:
        self._inputs = {name: [axis.root for axis in axes] for name, axes in inputs.items()}
        self._tensors = [*self._inputs.values(), *([axis.root for axis in axes] for axes in results)]
        self.order: list[Axis] = []
        for axis in [*(a for axes in self._tensors for a in axes), *(a for t in walk(roots) for a in t.axes)]:
            self._declare(axis)
        formulas = [axis.formula for axis in self.order if axis.formula is not None]
        self._forms = [term for term in walk([*roots, *formulas]) if term.axes and term.op != "input"]
        self._absorbed = {
            b for axes in self._inputs.values() for a, b in pairwise(axes) if self._is_one_run(a, b)
        }
        self.order = [axis for axis in self.order if axis not in self._absorbed]
        self.names: dict[Axis, str] = {}
        self._runs: dict[Axis, str] = {}
        for name, axes in self._inputs.items():
            self._take_runs(name, axes, names)
        for axis in self.order:
            if axis not in self.names:
                self.names[axis] = names.take(axis.label or "place")
            if axis.parts:
                outer, inner = (part.fixed for part in axis.loops)
                parts = (
                    ("half", "lane")
                    if outer == 2
                    else ("pair", "side")
                    if inner == 2
                    else ("group", "member")
                )
                self.names.update(
                    {part: names.take(name) for part, name in zip(axis.loops, parts, strict=True)}
                )

    def _declare(self, axis: Axis) -> None:
        """After the axes that its size depends on."""
        axis = axis.root
        if axis.whole:
            self._declare(axis.whole)
        elif axis not in self.order:
            for term in walk([] if axis.formula is None else [axis.formula]):
                for needed in term.axes:
                    self._declare(needed)
            self.order.append(axis)

    def _is_one_run(self, a: Axis, b: Axis) -> bool:
        """Whether nothing tells two dimensions apart."""
        if not all(axis.is_run and not axis.parts for axis in (a, b)):
            return False
        if any((a in axes or b in axes) and (a, b) not in pairwise(axes) for axes in self._tensors):
            return False
        counts = ((term.op, len({a, b} & set(loops_of(term.axes)))) for term in self._forms)
        return all(count == 0 or (count == 2 and op in _SYMMETRIC) for op, count in counts)

    def _take_runs(self, tensor: str, axes: Sequence[Axis], names: Names) -> None:
        starts = [dim for dim, axis in enumerate(axes) if axis not in self._absorbed]
        spans = list(pairwise([*starts, len(axes)]))
        used = {loop for term in self._forms for loop in loops_of(term.axes)}
        is_idle = [
            axes[start].is_run and not axes[start].parts and axes[start] not in used for start in starts
        ]
        # One run takes any number of dimensions: earlier ones count from the front, others from the end.
        candidates = [n for n, (start, stop) in enumerate(spans) if stop - start > 1]
        candidates += [n for n in (0, len(spans) - 1) if spans and is_idle[n]]
        elastic = candidates[0] if candidates else len(spans)
        for n, (start, stop) in enumerate(spans):
            axis = axes[start]
            if axis in self.names or axis.whole:
                continue
            if axis.is_run:
                first = start - len(axes) if n > elastic else start or ""
                last = stop if n < elastic else stop - len(axes) or ""
                self._runs[axis] = f"{tensor}.shape[{first}:{last}]"
            wish = axis.label or self._wish(n, [axes[start] for start in starts], axis in used)
            self.names[axis] = names.take(wish, f"{tensor}_{wish}")

    def _wish(self, position: int, axes: Sequence[Axis], is_used: bool) -> str:
        if len(axes) == 1:
            return "element" if len(self.order) == 1 else "col" if is_used else "row"
        if len(axes) == 3 and [axes[1]] in self._tensors:
            return ("batch", "channel", "position")[position]
        return _BY_RANK[len(axes)][position] if len(axes) in _BY_RANK else f"axis{position}"

    def listed(self, axes: Sequence[Axis]) -> str:
        return f"[{', '.join(self.names[a.root] for a in axes if a.root not in self._absorbed)}]"

    def in_order(self, loops: frozenset[Axis]) -> tuple[Axis, ...]:
        return joined(loop for loop in loops_of(self.order) if loop in loops)

    def lines(self, text: Callable[[Term], str]) -> list[str]:
        lines = []
        for axis in self.order:
            if axis.formula is None:
                keys = [f'run: "{self._runs[axis]}"']
            else:
                size = text(axis.formula)
                keys = [f"size: {size}" if size.isdigit() else f'size: "{size}"']
            if axis.parts:
                parts = (self.names[p] + (f" = {p.fixed}" if p.fixed else "") for p in axis.loops)
                keys.append(f"split: [{', '.join(parts)}]")
            is_plain = axis.formula is None and not axis.parts
            lines.append(
                f"{self.names[axis]}: {self._runs[axis] if is_plain else '{' + ', '.join(keys) + '}'}"
            )
        return lines
