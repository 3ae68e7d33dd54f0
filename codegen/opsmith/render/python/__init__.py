"""The typed Python bindings: a module for each op, and the package that names them."""

import dataclasses
import json
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass

from opsmith.render.c_names import camel
from opsmith.render.environment import render_template
from opsmith.render.python.table import signature_of
from opsmith.render.python.text import WIDTH, Code, bracketed, docstring, literal
from opsmith.signature import Direction, Signature, python_name, unused_name
from opsmith.spec.model import Spec, Tensor

_PARAM_TYPES = {"float": "float", "double": "float", "int32": "int", "int64": "int", "bool": "bool"}
_TABLE_TYPES = ("Axis", "Mode", "Param", "Signature", "Tensor", "Variant")


@dataclass(frozen=True)
class _Argument:
    """`default` is Python text, and is empty for an argument that is required."""

    name: str
    annotation: str
    default: str
    doc: str
    positional: bool = False


@dataclass(frozen=True)
class _Method:
    name: str
    result_type: str
    fields: list[str]
    parameters: list[str]
    doc: str
    body: str


def render_python(specs: Sequence[Spec]) -> dict[str, str]:
    names = [spec.name for spec in specs]
    # In the order in which an import sorter puts them: case is ignored, and digits count as numbers.
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(30), name.lower()))
    package = render_template("python/package.py.j2", ops={name: python_name(name, names) for name in names})
    modules = {f"python/opsmith/ops/_{spec.name}.py": _module(spec) for spec in specs}
    return {"python/opsmith/ops/__init__.py": package, **modules}


def _module(spec: Spec) -> str:
    signature = signature_of(spec)
    # Variants that differ only in their formulas share one entry.
    texts = [literal(variant) for variant in signature.variants]
    distinct = list(dict.fromkeys(texts))
    constants = {text: f"_VARIANT_{i}" if distinct[1:] else "_VARIANT" for i, text in enumerate(distinct)}
    variants = [
        literal(signature.variants[texts.index(text)], 0, f"{constants[text]} = ") for text in distinct
    ]
    references = tuple(Code(constants[text]) for text in texts)
    table = literal(dataclasses.replace(signature, variants=references), 1, "signature = ")  # type: ignore[arg-type]
    methods = [_method(spec, signature, "forward"), _method(spec, signature, "backward")]
    return render_template(
        "python/op.py.j2",
        op=spec.name,
        class_name=f"{camel(spec.name)}Op",
        summary=docstring([spec.summary or spec.name], 1),
        variants=variants,
        table=table,
        table_types=[name for name in _TABLE_TYPES if f"{name}(" in "".join([table, *variants])],
        methods=methods,
        has_modes=bool(spec.modes),
        has_blend=any(": Blend" in line for method in methods for line in method.parameters),
        has_ambiguous_names=not {"l", "I", "O"}.isdisjoint(signature.spellings),
    )


def _method(spec: Spec, signature: Signature, direction: Direction) -> _Method:
    spell = signature.spellings
    arguments = [
        *_tensor_arguments(spec, signature, direction),
        *_scalar_arguments(spec, signature, direction),
    ]
    # The spec's names win over ours.
    taken = {spell[name] for name in (*signature.accepted[direction], *(a.name for a in arguments))}
    receiver, out, blend, others = (unused_name(name, taken) for name in ("self", "out", "blend", "others"))
    blended = [name for name in signature.results[direction] if name in spec.blend]

    parameters = [receiver, "/"]
    for argument in arguments:
        annotation, default = argument.annotation, argument.default
        if keyword.iskeyword(argument.name):
            # It may come by its own name, through `**others`.
            annotation, default = annotation.removesuffix(" | None") + " | None", "None"
        follows_default = not default and "=" in parameters[-1]
        if "*" not in parameters and (follows_default or not argument.positional):
            parameters.append("*")
        parameters.append(_parameter(spell[argument.name], annotation, default))
    parameters += [] if "*" in parameters else ["*"]
    parameters += [f"{out}: Out = None", *([f"{blend}: Blend | None = None"] if blended else [])]
    passed = {spell[argument.name]: Code(spell[argument.name]) for argument in arguments}
    merged = ""
    if direction == "backward" or any(keyword.iskeyword(argument.name) for argument in arguments):
        parameters.append(f"**{others}: Array")
        merged = f"{others} | "

    lines = [spec.summary or spec.name] if direction == "forward" else ["The gradients of the inputs."]
    lines += _formulas(spec) if direction == "forward" else []
    lines += ["", "Args:", *(f"    {spell[argument.name]}: {argument.doc}" for argument in arguments)]
    lines += [f"    {out}: Arrays to write the results to, by name. The others are allocated."]
    if blended:
        lines += [f"    {blend}: (alpha, beta) for {' or '.join(blended)}: alpha * result + beta * old."]
    if direction == "backward":
        lines += [f"    **{others}: Any other tensor of the op. Only its shape, layout and type are used."]
    results = signature.results[direction]
    lines += ["", "Returns:", *(f"    {spell[name]}: {_tensor_doc(spec, name)}" for name in results)]

    call_arguments = [literal(passed, 3, merged), out, *([blend] if blended else [])]
    body = f"return {receiver}._{direction}({', '.join(call_arguments)})"
    if "\n" in body or len(body) + 8 > WIDTH:
        if merged and "\n" in call_arguments[0]:
            call_arguments[0] = f"{others}\n{' ' * 12}{literal(passed, 3, '| ')}"
        body = bracketed(f"return {receiver}._{direction}(", call_arguments, ")", 2)
    return _Method(
        name=direction,
        result_type=f"{camel(spec.name)}{direction.title()}",
        fields=[spell[name] for name in results],
        parameters=parameters,
        doc=docstring(lines if results else lines[:-2], 2),
        body=body,
    )


def _parameter(name: str, annotation: str, default: str) -> str:
    text = f"{name}: {annotation}" + (f" = {default}" if default else "")
    if len(text) + 9 <= WIDTH or not (values := re.fullmatch(r"Literal\[(.*)\](.*)", annotation)):
        return text
    closing = f"]{values[2]}" + (f" = {default}" if default else "")
    return bracketed(f"{name}: Literal[", values[1].split(", "), closing, 2)


def _declarations(spec: Spec, name: str) -> list[Tensor]:
    return [variant.tensors[name] for variant in spec.variants if name in variant.tensors]


def _tensor_doc(spec: Spec, name: str) -> str:
    tensors = _declarations(spec, name)
    first = tensors[0]
    shapes = " or ".join(dict.fromkeys(f"[{', '.join(tensor.axes)}]" for tensor in tensors))
    if first.name != name:
        return f"{shapes}. The gradient of {first.name}."
    facts = [shapes, *([first.dtype] if first.dtype else []), *(["or broadcast"] if first.broadcast else [])]
    facts += [f"{first.default:g} if left out"] if first.default is not None else []
    return f"{', '.join(facts)}. {first.doc}"


def _tensor_arguments(spec: Spec, signature: Signature, direction: Direction) -> list[_Argument]:
    arguments = []
    for name in signature.accepted[direction]:
        users = [variant for variant in signature.variants if name in variant.operands[direction]]
        upstream = any(name in variant.upstream for variant in users)
        required = len(users) == len(signature.variants) and not any(
            len(variant.upstream) > 1 if upstream else variant.tensors[name].optional for variant in users
        )
        annotation, default = ("Array", "") if required else ("Array | None", "None")
        if users:
            positional = upstream or direction == "forward"
            arguments.append(_Argument(name, annotation, default, _tensor_doc(spec, name), positional))
    return arguments


def _scalar_arguments(spec: Spec, signature: Signature, direction: Direction) -> list[_Argument]:
    arguments = []
    needs = [v.forward_params if direction == "forward" else v.backward_params for v in signature.variants]
    for param in spec.params:
        annotation, default = (
            _PARAM_TYPES[param.type],
            "" if param.default is None else literal(param.default),
        )
        if not default and not all(param.name in needed for needed in needs):
            annotation, default = f"{annotation} | None", "None"
        doc = f"{', '.join(filter(None, [param.type, param.assume]))}. {param.doc}"
        arguments.append(_Argument(param.name, annotation, default, doc))
    for mode in spec.modes:
        annotation = f"Literal[{', '.join(map(json.dumps, mode.values))}]"
        default = "" if mode.default is None else json.dumps(mode.default)
        arguments.append(_Argument(mode.name, annotation, default, "A mode."))
    return arguments


def _formulas(spec: Spec) -> list[str]:
    lines = []
    for variant in spec.variants:
        chosen = ", ".join(f"{mode}={value}" for mode, value in variant.choices)
        lines += ["", f"With {chosen}:" if chosen else "Computes:"]
        lines += [f"    {text}" for text in dict.fromkeys(s.text for s in variant.forward if s.text)]
    return lines
