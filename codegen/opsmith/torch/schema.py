"""One pass of an op as PyTorch's dispatcher sees it: a flat list of arguments, and tensors in return."""

import inspect
import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from opsmith.dtypes import PARAM_TYPES
from opsmith.signature import Direction, Param, Signature


@dataclass(frozen=True, eq=False)
class Schema:
    """The arguments are the tensors, the params and the modes, and then at most one option.

    The forward's, for an op with reduced outputs, asks for those in float32. The backward's is the set of
    gradients wanted, a bit for each. A result that is not wanted, or that the variant lacks, has no elements.
    """

    signature: Signature
    direction: Direction

    @cached_property
    def tensors(self) -> tuple[str, ...]:
        variants = self.signature.variants
        used = {name for v in variants for name in (*v.operands["forward"], *v.operands[self.direction])}
        return tuple(name for name in self.signature.accepted[self.direction] if name in used)

    @cached_property
    def results(self) -> tuple[str, ...]:
        """New state is not among them: an operator may not return what it mutates."""
        variants = self.signature.variants
        own = {name for v in variants for name in v.results[self.direction] if not v.tensors[name].updates}
        return tuple(name for name in self.signature.results[self.direction] if name in own)

    @cached_property
    def mutated(self) -> frozenset[str]:
        variants = self.signature.variants if self.direction == "forward" else ()
        return frozenset(name for variant in variants for name in variant.overwritten)

    @cached_property
    def params(self) -> slice:
        return slice(len(self.tensors), len(self.tensors) + len(self.signature.params))

    @cached_property
    def modes(self) -> slice:
        return slice(self.params.stop, self.params.stop + len(self.signature.modes))

    @cached_property
    def has_reduced_outputs(self) -> bool:
        return any(
            t.partial and not (t.dtype or t.updates) for v in self.signature.variants for t in v.outputs
        )

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Of the tensors, params and modes, with `inspect.Parameter.empty` for none."""
        required = inspect.Parameter.empty
        return {name: required if self.is_required(name) else None for name in self.tensors} | {
            scalar.name: required if scalar.default is None else scalar.default
            for scalar in self.signature.scalars
        }

    @cached_property
    def outputs(self) -> dict[tuple[str, ...], tuple[int, ...]]:
        """For each choice of modes, where the outputs lie among the results and then the arguments."""
        variants, places, found = self.signature.variants, (*self.results, *self.tensors), {}
        outputs = list(dict.fromkeys(tensor.name for variant in variants for tensor in variant.outputs))
        anywhere = {result: name for variant in variants for name, result in variant.overwritten.items()}
        choices = itertools.product(*(mode.values for mode in self.signature.modes))
        for choice, variant in zip(choices, variants, strict=True):
            # State that this variant leaves alone is returned as it is.
            state = {result: name for result, name in anywhere.items() if result not in self.results}
            state |= {result: name for name, result in variant.overwritten.items()}
            found[choice] = tuple(places.index(state.get(name, name)) for name in outputs)
        return found

    def unwanted(self, option: int) -> list[str]:
        names = self.results if self.direction == "backward" else ()
        return [name for bit, name in enumerate(names) if not option >> bit & 1]

    def is_wide(self, option: int) -> bool:
        return self.direction == "forward" and bool(option)

    def is_required(self, name: str) -> bool:
        variants = self.signature.variants
        return self.direction == "forward" and all(
            name in variant.operands["forward"] and not variant.tensors[name].optional for variant in variants
        )

    def text(self) -> str:
        signature = self.signature
        arguments = [(self._tensor_type(name), name) for name in self.tensors]
        arguments += [(self._param_type(param), param.name) for param in signature.params]
        arguments += [("str", mode.name) for mode in signature.modes]
        listed = [f"{kind} {signature.spellings[name]}" for kind, name in arguments]
        if self.direction == "backward":
            listed.append("int _wanted")
        elif self.has_reduced_outputs:
            listed.append("bool _wide_outputs")
        returns = ", ".join(["Tensor"] * len(self.results))
        return f"({', '.join(listed)}) -> {f'({returns})' if len(self.results) != 1 else returns}"

    def _tensor_type(self, name: str) -> str:
        mutation = f"(a{self.tensors.index(name)}!)" if name in self.mutated else ""
        return f"Tensor{mutation}{'' if self.is_required(name) else '?'}"

    def _param_type(self, param: Param) -> str:
        kind = PARAM_TYPES[param.type].python_type
        # A compiled graph serves any seed or index, but only one value of a param that shapes depend on.
        return "SymInt" if kind == "int" and param.name not in self.signature.shape_params else kind
