"""A C function's parameters, and the documentation that the header gives them."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from opsmith.render.c_api.dataflow import flows, holders_of
from opsmith.render.c_names import camel, distinct_identifiers
from opsmith.render.c_text import LINE_WIDTH, wrapped
from opsmith.spec.c_api.signature import DESCRIPTOR_SUFFIX, TENSOR_DESCRIPTOR
from opsmith.spec.entries import Argument, Entry, Enum, Enumerator, Function
from opsmith.spec.model import Mode, Spec
from opsmith.spec.passes import all_pass_tensors, updated_inputs

_FIXED_NAMES = ("handle", "workspace", "workspaceSizeInBytes", "sizeInBytes", "kRules")
_KIND_DOCS = {
    "host_float": "Points to a float on the host.",
    "array": "An array on the host.",
    "output": "Receives a result, on the host.",
}


def mode_enum(spec: Spec, mode: Mode) -> Enum:
    """The C enum that stands for one of an op's modes."""
    stem = f"opsmith{camel(spec.name)}{camel(mode.name)}"
    enumerators = tuple(Enumerator(stem + camel(value), number) for number, value in enumerate(mode.values))
    return Enum(
        f"{stem}_t", enumerators, f"The values of the mode {mode.name} of {spec.name}.", spec.location
    )


@dataclass(frozen=True)
class Parameter:
    c_type: str
    name: str
    doc: str


@dataclass(frozen=True)
class Prototype:
    """That of a function which calls no op."""

    function: Function

    @cached_property
    def identifiers(self) -> dict[str, str]:
        """The C names of the arguments."""
        single = distinct_identifiers((a.name for a in self._named if not a.count), self._fixed_names)
        lists = [argument.name for argument in self._named if argument.count]
        plurals = distinct_identifiers((f"{name}s" for name in lists), [*self._fixed_names, *single.values()])
        return single | dict(zip(lists, plurals.values(), strict=True))

    @cached_property
    def descriptors(self) -> dict[str, str]:
        """The C names of the tensors' descriptors."""
        tensors = [argument for argument in self._named if argument.kind in ("tensor", "descriptor")]
        own = {a.name: a.name + DESCRIPTOR_SUFFIX + "s" * bool(a.count) for a in tensors if not a.descriptor}
        names = distinct_identifiers(own.values(), self.identifiers.values())
        shared = {a.name: self.identifiers[a.descriptor] for a in tensors if a.descriptor}
        return {tensor: names[name] for tensor, name in own.items()} | shared

    @cached_property
    def parameters(self) -> list[tuple[Parameter, ...]]:
        """In groups: a tensor's descriptor and pointer stay together."""
        return self._groups()

    @property
    def defaults(self) -> dict[str, int]:
        """The parameters that a C++ caller may leave out. MIOpen has those for a last workspace too."""
        if any(argument.kind == "workspace" for argument in self.function.arguments[-1:]):
            return {"workspace": 0, "workspaceSizeInBytes": 0}
        return {self.identifiers[name]: value for name, value in self.function.defaults}

    def declaration(self, opening: str, closing: str, with_defaults: bool = False) -> str:
        endings = {name: f" = {value}" for name, value in self.defaults.items() if with_defaults}
        groups = [
            ", ".join(f"{p.c_type} {p.name}{endings.get(p.name, '')}" for p in group)
            for group in self.parameters
        ]
        return wrapped(f"{opening}miopenStatus_t {self.function.name}(", groups or ["void"], f"){closing}")

    @property
    def doc_lines(self) -> list[str]:
        first, *others = self._paragraphs()
        texts = filter(None, (f"@brief {first}", *others))
        lines = [line for text in texts for line in (*textwrap.wrap(text, LINE_WIDTH - 3), "")]
        for parameter in (parameter for group in self.parameters for parameter in group if parameter.doc):
            lines += textwrap.wrap(f"@param {parameter.name} {parameter.doc}", LINE_WIDTH - 3)
        return lines if lines[-1] else lines[:-1]

    @property
    def _fixed_names(self) -> tuple[str, ...]:
        return ()

    @property
    def _named(self) -> list[Argument]:
        return [argument for argument in self.function.arguments if argument.kind != "workspace"]

    def _paragraphs(self) -> list[str]:
        return [self.function.doc or "Runs on the host alone."]

    def _groups(self) -> list[tuple[Parameter, ...]]:
        return [group for group in map(self._group, self.function.arguments) if group]

    def _group(self, argument: Argument) -> tuple[Parameter, ...]:
        if argument.kind == "workspace":
            return (
                Parameter("void*", "workspace", "Device memory for the call's own use, at any alignment."),
                Parameter("size_t", "workspaceSizeInBytes", "At least the size that the query gives."),
            )
        name, group = self.identifiers[argument.name], []
        if argument.name in self.descriptors and argument.descriptor in (None, argument.name):
            described = [a.name for a in self._named if a.descriptor == argument.name != a.name] or [name]
            c_type = self._const + TENSOR_DESCRIPTOR + "*" * bool(argument.count)
            doc = (
                "" if described == [self.descriptors[argument.name]] else f"Describes {', '.join(described)}."
            )
            group.append(Parameter(c_type, self.descriptors[argument.name], doc))
        if argument.kind != "descriptor":
            c_type = dict(self.function.pointer_types).get(argument.name) or self._type(argument)
            group.append(Parameter(c_type, name, self._doc(argument)))
        return tuple(group)

    @property
    def _const(self) -> str:
        return "const " if self.function.const_descriptors else ""

    def _type(self, argument: Argument) -> str:
        return {
            "handle": "miopenHandle_t",
            "scalar": f"const {argument.c_type}",
            "enum": argument.c_type,
            "settings": self._const + argument.c_type,
            "host_float": "const void*",
            "pointer": argument.c_type,
            "array": f"const {argument.c_type}*",
            "output": f"{argument.c_type}*",
        }[argument.kind]

    def _doc(self, argument: Argument) -> str:
        return _KIND_DOCS.get(argument.kind, "")


@dataclass(frozen=True)
class EntryPrototype(Prototype):
    function: Entry
    spec: Spec

    @property
    def _fixed_names(self) -> tuple[str, ...]:
        """With `allocates`, a pointer may take the place and the name of a workspace that is not used."""
        return tuple(name for name in _FIXED_NAMES if not (self.function.allocates and "workspace" in name))

    @property
    def _state(self) -> set[str]:
        return updated_inputs(self.spec, self.function.direction)

    def _paragraphs(self) -> list[str]:
        entry, spec = self.function, self.spec
        if entry.query_of:
            return [f"Gives the bytes of workspace that {entry.query_of}() needs for these arguments."]
        first = spec.summary or f"The forward of {spec.name}."
        if entry.direction == "backward":
            first = f"The backward of {spec.name}: gradients of its inputs, from those of its outputs."
        return [first, entry.doc, "It may allocate, to grow the handle's scratch memory." * entry.allocates]

    def _groups(self) -> list[tuple[Parameter, ...]]:
        size = [(Parameter("size_t*", "sizeInBytes", "Receives the size."),)] * bool(self.function.query_of)
        return [
            (Parameter("miopenHandle_t", "handle", "The device and the stream."),),
            *super()._groups(),
            *size,
        ]

    def _type(self, argument: Argument) -> str:
        if argument.kind == "tensor":
            return ("void*" if self._is_written(argument) else "const void*") + " const*" * bool(
                argument.count
            )
        if argument.kind == "enum" and not argument.c_type:
            return next(mode_enum(self.spec, m).name for m in self.spec.modes if m.name == argument.target)
        return super()._type(argument)

    def _is_written(self, argument: Argument) -> bool:
        results = {*all_pass_tensors(self.spec, self.function.direction).results, *self._state}
        return argument.name in holders_of(self.function, results)

    def _doc(self, argument: Argument) -> str:
        sentences = [super()._doc(argument)]
        if any(other.count == argument.name for other in self._named):
            sentences.append("The number of tensors in a list.")
        elif argument.target:
            sentences += self._target_doc(argument, argument.target)
        else:
            reached = [
                f"the {flow.factor} of {flow.target}" if flow.factor else flow.target
                for entry in filter(None, (self.function, self.function.sequel))
                for flow in flows(entry)
                if argument.name in flow.sources | flow.conditions
            ]
            sentences.append(f"Decides {', '.join(dict.fromkeys(reached))}." if reached else "Only checked.")
        return " ".join(filter(None, sentences))

    def _target_doc(self, argument: Argument, target: str) -> Iterator[str]:
        for mode in self.spec.modes:
            if mode.name == target:
                yield f"One of: {', '.join(mode.values)}."
        for param in self.spec.params:
            if param.name == target:
                yield param.doc or f"The param {target}."
                yield f"Must be {param.assume}." if param.assume else ""
        for variant in self.spec.variants:
            if tensor := variant.tensors.get(target):
                is_result = target in all_pass_tensors(self.spec, self.function.direction).results
                role = "Result" if is_result else "Updated in place" if target in self._state else "Input"
                kind = f", {tensor.dtype}" if tensor.dtype else ""
                yield f"{role}{kind}, {'broadcast to ' * tensor.broadcast}[{', '.join(tensor.axes)}]."
                yield tensor.doc if tensor.name == target else f"The gradient of {tensor.name}."
                yield f"A list's tensors lie end to end in it, along {tensor.joins}." if tensor.joins else ""
                yield ("", "May be null.", "May be null, with its descriptor.")[
                    argument.nullable + argument.omittable
                ]
                return
