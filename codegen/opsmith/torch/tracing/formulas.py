"""Prints terms as the lines of a spec's forward."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from opsmith.spec import limits
from opsmith.torch.tracing.axes import Axis, joined
from opsmith.torch.tracing.terms import Term, walk

_LONGEST_OPERAND = 64
_COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(6)
_BINDING = {
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!=", "&", "|"], _COMPARISON),
    **dict.fromkeys(["+", "-"], _SUM),
    **dict.fromkeys(["*", "/", "//", "%"], _PRODUCT),
    "**": _POWER,
}
_RESERVED = ("oo", "True", "False", "true", "false", "and", "or", "not", "if", "else")


class Names:
    """Hands out names that are valid and distinct, also from the names of each other's gradients."""

    def __init__(self) -> None:
        self.taken: set[str] = set(_RESERVED)
        self._tensors: set[str] = set()

    def is_free(self, name: str, is_tensor: bool = False) -> bool:
        is_gradient = name.startswith("d") and name[1:] in self._tensors
        return not (name in self.taken or is_gradient or (is_tensor and f"d{name}" in self.taken))

    def take(self, *wishes: str, is_tensor: bool = False) -> str:
        """The first wish that is free, or else the first with a number."""
        stems = [stem for wish in wishes if (stem := identifier(wish))] or ["value"]
        numbered = (f"{stems[0]}_{number}" for number in range(2, len(self.taken) * 2 + 3))
        name = next(name for name in (*stems, *numbered) if self.is_free(name, is_tensor))
        self.taken.add(name)
        self._tensors.update([name] * is_tensor)
        return name


def identifier(wish: str) -> str:
    if re.fullmatch(r"[A-Za-z]\w*", wish, re.ASCII) and len(wish) <= limits.NAME_LENGTH - 8:
        return wish
    name = re.sub(r"[^A-Za-z0-9]+", "_", wish).strip("_")[8 - limits.NAME_LENGTH :].strip("_")
    return f"t{name}" if name[:1].isdigit() else name


def shared(roots: Sequence[Term], substitute: Callable[[Term], Term]) -> dict[Term, Term]:
    """Maps each term to one that stands for all that are equal, now that the axes are final."""
    known: dict[object, Term] = {}
    result: dict[Term, Term] = {}
    for term in walk(roots):
        args, axes = tuple(result[arg] for arg in term.args), joined(term.axes)
        if term.op in ("input", "Scatter"):
            axes = tuple(axis.root for axis in term.axes)
        if term.op == "At" and args[1].op == "index" and args[1].axes == axes:
            result[term] = args[0]
            continue
        key = (term.op, args, axes, repr(term.detail) if term.op == "number" else term.detail)
        if key not in known:
            known[key] = substitute(replace(term, args=args, axes=axes))
        result[term] = known[key]
    return result


def use_counts(roots: Iterable[Term]) -> Counter[Term]:
    roots = list(roots)
    return Counter([*roots, *(arg for term in walk(roots) for arg in term.args)])


class Printer:
    """`spell` names an input, a param or a cast's type. Axes that `axis_names` lacks are left out."""

    def __init__(self, axis_names: Mapping[Axis, str], spell: Callable[[Term], str]) -> None:
        self._axis_names, self._spell = axis_names, spell
        self._texts: dict[Term, tuple[str, int]] = {}

    def text(self, root: Term) -> str:
        for term in walk([root]):
            if term not in self._texts:
                self._texts[term] = self._format(term)
        return self._texts[root][0]

    def lines(self, roots: Sequence[Term], name_of: Callable[[Term, bool], str | None]) -> list[str]:
        """`name_of` is asked about each term, and told whether it is shared or long and so needs a name."""
        uses, lines = use_counts(roots), []
        for term in walk(roots):
            text, _ = self._texts[term] = self._format(term)
            is_trivial = not term.args or (len(text) <= 16 and not term.axes and term.op in _BINDING)
            if name := name_of(term, not is_trivial and (uses[term] > 1 or len(text) > _LONGEST_OPERAND)):
                lines.append(f"{name} = {text}")
                self._texts[term] = name, _ATOM
        return lines

    def _operand(self, term: Term, least: int) -> str:
        text, binding = self._texts[term]
        return text if binding >= least else f"({text})"

    def _format(self, term: Term) -> tuple[str, int]:
        op, args = term.op, [self._texts[arg][0] for arg in term.args]
        axes = [self._axis_names[axis] for axis in joined(term.axes) if axis in self._axis_names]
        if op == "number" and not math.isnan(term.detail):
            text = repr(term.detail).removesuffix(".0").replace("inf", "oo").replace("e-0", "e-")
            return ("0", _ATOM) if text == "-0" else (text, _SIGN if term.detail < 0 else _ATOM)
        if op in ("input", "param", "number", "pi"):
            return self._spell(term), _ATOM
        if op == "index":
            return axes[0], _ATOM
        if op in ("negative", "~"):
            return f"{'-' if op == 'negative' else op}{self._operand(term.args[0], _POWER)}", _SIGN
        if op in _BINDING:
            binding = _BINDING[op]
            # A comparison does not chain, and SymPy would take the factors of a // or % apart.
            left = binding if op in ("+", "-", "*", "/") else _SIGN if op in ("&", "|") else binding + 1
            right = _SIGN if op in ("&", "|") else min(binding + 1, _ATOM)
            sides = self._operand(term.args[0], left), self._operand(term.args[1], right)
            return (op if op == "**" else f" {op} ").join(sides), binding
        if op == "Piecewise":
            is_chain = term.args[2].op == op and args[2].startswith("Piecewise(")
            rest = args[2].removeprefix("Piecewise(")[:-1] if is_chain else f"({args[2]}, True)"
            return f"Piecewise(({args[1]}, {args[0]}), {rest})", _ATOM
        if op == "Scatter":
            axes = [self._axis_names[axis] for axis in term.axes]
        if op == "Cast":
            args.append(self._spell(term))
        listed = [args[0], *axes, *args[1:]] if op in ("At", "ArgTop", "Scatter") else [*args, *axes]
        return f"{op}({', '.join(listed)})", _ATOM
