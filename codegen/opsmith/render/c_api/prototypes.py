"""An entry point's C parameters, and the documentation that the header gives them."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from opsmith.render.c_api.dataflow import flows
from opsmith.render.c_names import camel, distinct_identifiers
from opsmith.render.c_text import LINE_WIDTH, wrapped
from opsmith.spec.c_api.signature import ACTIVATION_TYPE, DESCRIPTOR_SUFFIX
from opsmith.spec.entries import Argument, Entry
from opsmith.spec.model import Mode, Spec
from opsmith.spec.passes import all_pass_tensors, updated_inputs

_FIXED_NAMES = ("handle", "workspace", "workspaceSizeInBytes", "sizeInBytes", "kRules")


@dataclass(frozen=True)
class ModeEnum:
    """The C enum that stands for one of an op's modes."""

    name: str
    enumerators: tuple[str, ...]
    doc: str


def mode_enum(spec: Spec, mode: Mode) -> ModeEnum:
    stem = f"opsmith{camel(spec.name)}{camel(mode.name)}"
    enumerators = tuple(stem + camel(value) for value in mode.values)
    return ModeEnum(f"{stem}_t", enumerators, f"The values of the mode {mode.name} of {spec.name}.")


@dataclass(frozen=True)
class Parameter:
    c_type: str
    name: str
    doc: str


@dataclass(frozen=True)
class Prototype:
    spec: Spec
    entry: Entry

    @cached_property
    def identifiers(self) -> dict[str, str]:
        """The C names of the arguments."""
        single = distinct_identifiers((a.name for a in self._named if not a.count), _FIXED_NAMES)
        lists = [argument.name for argument in self._named if argument.count]
        plurals = distinct_identifiers((f"{name}s" for name in lists), [*_FIXED_NAMES, *single.values()])
        return single | dict(zip(lists, plurals.values(), strict=True))

    @cached_property
    def descriptors(self) -> dict[str, str]:
        """The C names of the tensors' descriptors."""
        tensors = [argument for argument in self._named if argument.kind in ("tensor", "descriptor")]
        names = distinct_identifiers(
            (a.name + DESCRIPTOR_SUFFIX + "s" * bool(a.count) for a in tensors), self.identifiers.values()
        )
        return dict(zip((argument.name for argument in tensors), names.values(), strict=True))

    @cached_property
    def parameters(self) -> list[tuple[Parameter, ...]]:
        """In groups: a tensor's descriptor and pointer stay together."""
        groups = [(Parameter("miopenHandle_t", "handle", "The device and the stream."),)]
        closing = (
            [(Parameter("size_t*", "sizeInBytes", "Receives the size."),)] if self.entry.query_of else []
        )
        return [*groups, *map(self._group, self.entry.arguments), *closing]

    @property
    def ends_with_workspace(self) -> bool:
        """In C++, MIOpen lets a caller leave out such a workspace."""
        return any(argument.kind == "workspace" for argument in self.entry.arguments[-1:])

    def declaration(self, opening: str, closing: str, last_default: str = "") -> str:
        groups = [", ".join(f"{p.c_type} {p.name}" for p in group) for group in self.parameters]
        groups[-1] = groups[-1].replace(",", f"{last_default},") + last_default
        return wrapped(f"{opening}miopenStatus_t {self.entry.name}(", groups, f"){closing}")

    @property
    def doc_lines(self) -> list[str]:
        entry, spec = self.entry, self.spec
        if entry.query_of:
            paragraphs = [f"Gives the bytes of workspace that {entry.query_of}() needs for these arguments."]
        elif entry.direction == "forward":
            paragraphs = [spec.summary or f"The forward of {spec.name}.", entry.doc]
        else:
            paragraphs = [
                f"The backward of {spec.name}: gradients of its inputs, from those of its outputs.",
                entry.doc,
            ]
        paragraphs[0] = f"@brief {paragraphs[0]}"
        lines = [line for text in paragraphs if text for line in (*textwrap.wrap(text, LINE_WIDTH - 3), "")]
        for parameter in (parameter for group in self.parameters for parameter in group):
            lines += textwrap.wrap(f"@param {parameter.name} {parameter.doc}", LINE_WIDTH - 3)
        return lines

    @property
    def _named(self) -> list[Argument]:
        return [argument for argument in self.entry.arguments if argument.kind != "workspace"]

    @property
    def _state(self) -> set[str]:
        return updated_inputs(self.spec, self.entry.direction)

    def _group(self, argument: Argument) -> tuple[Parameter, ...]:
        if argument.kind == "workspace":
            return (
                Parameter("void*", "workspace", "Device memory for the call's own use, at any alignment."),
                Parameter("size_t", "workspaceSizeInBytes", "At least the size that the query gives."),
            )
        name = self.identifiers[argument.name]
        const = "const " if self.entry.const_descriptors else ""
        if argument.name in self.descriptors:
            star = "*" if argument.count else ""
            doc = f"Describes {name}."
            descriptor = Parameter(
                f"{const}miopenTensorDescriptor_t{star}", self.descriptors[argument.name], doc
            )
            if argument.kind == "descriptor":
                return (descriptor,)
            pointer = "void*" if self._is_written(argument) else "const void*"
            return descriptor, Parameter(pointer + (star and " const*"), name, self._doc(argument))
        c_type = {
            "scalar": f"const {argument.c_type}",
            "host_float": "const void*",
            "activation_descriptor": const + ACTIVATION_TYPE,
            "enum": argument.c_type,
        }[argument.kind]
        if not c_type:
            c_type = next(mode_enum(self.spec, m).name for m in self.spec.modes if m.name == argument.target)
        return (Parameter(c_type, name, self._doc(argument)),)

    def _is_written(self, argument: Argument) -> bool:
        results = {*all_pass_tensors(self.spec, self.entry.direction).results, *self._state}
        written = (flow for flow in flows(self.entry) if flow.target in results and not flow.factor)
        return any(argument.name in flow.sources for flow in written)

    def _doc(self, argument: Argument) -> str:
        sentences = ["Points to a float on the host."] if argument.kind == "host_float" else []
        if any(other.count == argument.name for other in self._named):
            sentences.append("The number of tensors in a list.")
        elif argument.target:
            sentences += self._target_doc(argument, argument.target)
        else:
            reached = [
                f"the {flow.factor} of {flow.target}" if flow.factor else flow.target
                for flow in flows(self.entry)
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
                is_result = target in all_pass_tensors(self.spec, self.entry.direction).results
                role = "Result" if is_result else "Updated in place" if target in self._state else "Input"
                kind = f", {tensor.dtype}" if tensor.dtype else ""
                yield f"{role}{kind}, {'broadcast to ' * tensor.broadcast}[{', '.join(tensor.axes)}]."
                yield tensor.doc if tensor.name == target else f"The gradient of {tensor.name}."
                yield f"A list's tensors lie end to end in it, along {tensor.joins}." if tensor.joins else ""
                yield ("", "May be null.", "May be null, with its descriptor.")[
                    argument.nullable + argument.omittable
                ]
                return
