"""The typed Python bindings: a module for each op, and the package that names them."""

import dataclasses
import keyword
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opsmith.dtypes import PARAM_TYPES
from opsmith.render.c_names import camel
from opsmith.render.environment import render_template
from opsmith.render.python.table import signature_of
from opsmith.render.python.text import Brackets, Code, docstring, literal, string_pieces
from opsmith.signature import Direction, Signature, python_name, unused_name
from opsmith.spec.model import Spec

_TABLE_TYPES = ("Axis", "Mode", "Param", "Signature", "Tensor", "Variant")


class _Argument(NamedTuple):
    """`default` is Python text, and is empty for an argument that is required."""

    name: str
    annotation: str
    default: str
    doc: str
    positional: bool = False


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
    distinct = dict(zip(texts, signature.variants, strict=True))
    constants = {text: "_VARIANT" + f"_{i}" * (len(distinct) > 1) for i, text in enumerate(distinct)}
    variants = [literal(variant, 0, f"{constants[text]} = ") for text, variant in distinct.items()]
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
        texts=[(string_pieces(name), string_pieces(text)) for name, text in spec.texts],
        has_modes=bool(spec.modes),
        has_blend=bool(spec.blend),
        has_ambiguous_names=not {"l", "I", "O"}.isdisjoint(signature.spellings),
    )


def _method(spec: Spec, signature: Signature, direction: Direction) -> dict[str, Any]:
    spell, results = signature.spellings, signature.results[direction]
    arguments = [
        *_tensor_arguments(spec, signature, direction),
        *_scalar_arguments(spec, signature, direction),
    ]
    # The spec's names win over ours.
    taken = {spell[name] for name in (*signature.accepted[direction], *(a.name for a in arguments))}
    receiver, out, blend, others = (unused_name(name, taken) for name in ("self", "out", "blend", "others"))
    passed = Brackets("{", [(f'"{spell[a.name]}": ', Code(spell[a.name])) for a in arguments], "}")
    call = Brackets(f"return {receiver}._{direction}(", [("", passed), ("", Code(out))], ")")
    arguments.append(
        _Argument(out, "Out", "None", "Arrays to write the results to, by name. The others are allocated.")
    )
    if blended := " or ".join(name for name in results if name in spec.blend):
        doc = f"(alpha, beta) for {blended}: alpha * result + beta * old."
        arguments.append(_Argument(blend, "Blend | None", "None", doc))
        call.items.append(("", Code(blend)))

    parameters = [receiver, "/"]
    for argument in arguments:
        if keyword.iskeyword(argument.name):  # It may come by its own name, through `**others`.
            argument = _optional(argument)
        follows_default = not argument.default and "=" in parameters[-1]
        if "*" not in parameters and (follows_default or not argument.positional):
            parameters.append("*")
        parameters.append(_parameter(spell.get(argument.name, argument.name), argument))
    if direction == "backward" or any(keyword.iskeyword(argument.name) for argument in arguments):
        parameters.append(f"**{others}: Array")
        passed.items.insert(0, ("**", Code(others)))

    is_forward = direction == "forward"
    lines = [spec.summary or spec.name, *_formulas(spec)] if is_forward else ["The gradients of the inputs."]
    lines += ["", "Args:", *(f"    {spell.get(a.name, a.name)}: {a.doc}" for a in arguments)]
    if not is_forward:
        lines += [f"    **{others}: Any other tensor of the op. Only its shape, layout and type are used."]
    if results:
        lines += ["", "Returns:", *(f"    {spell[name]}: {_tensor_doc(spec, name)}" for name in results)]
    return {
        "name": direction,
        "result_type": f"{camel(spec.name)}{direction.title()}",
        "fields": [spell[name] for name in results],
        "parameters": parameters,
        "doc": docstring(lines, 2),
        "body": literal(call, 2),
    }


def _optional(argument: _Argument) -> _Argument:
    annotation = argument.annotation.removesuffix(" | None") + " | None"
    return argument._replace(annotation=annotation, default="None")


def _parameter(name: str, argument: _Argument) -> str:
    text = f"{name}: {argument.annotation}" + (argument.default and f" = {argument.default}")
    if choices := re.fullmatch(r"(.*: Literal\[)(.*)(\].*)", text):
        return literal(Brackets(choices[1], [("", Code(v)) for v in choices[2].split(", ")], choices[3]), 2)
    return text


def _tensor_doc(spec: Spec, name: str) -> str:
    tensors = [variant.tensors[name] for variant in spec.variants if name in variant.tensors]
    first = tensors[0]
    shapes = " or ".join(dict.fromkeys(f"[{', '.join(tensor.axes)}]" for tensor in tensors))
    if first.name != name:
        return f"{shapes}. The gradient of {first.name}."
    facts = [shapes, *([first.dtype] if first.dtype else []), *(["or broadcast"] if first.broadcast else [])]
    facts += [f"{first.default:g} if left out"] if first.default is not None else []
    facts += [f"written over {first.updates}"] if first.updates else []
    facts += [f"with a list's items end to end along {first.joins}"] if first.joins else []
    facts += ["updated in place"] if any(name in variant.overwritten for variant in spec.variants) else []
    return f"{', '.join(facts)}. {first.doc}"


def _tensor_arguments(spec: Spec, signature: Signature, direction: Direction) -> Iterator[_Argument]:
    for name in signature.accepted[direction]:
        users = [variant for variant in signature.variants if name in variant.operands[direction]]
        upstream = any(name in variant.upstream for variant in users)
        required = len(users) == len(signature.variants) and not any(
            len(variant.upstream) > 1 if upstream else variant.tensors[name].optional for variant in users
        )
        if users:
            positional = upstream or direction == "forward"
            argument = _Argument(name, "Array", "", _tensor_doc(spec, name), positional)
            yield argument if required else _optional(argument)


def _scalar_arguments(spec: Spec, signature: Signature, direction: Direction) -> Iterator[_Argument]:
    needs = [v.forward_params if direction == "forward" else v.backward_params for v in signature.variants]
    for param in spec.params:
        doc = f"{', '.join(filter(None, [param.type, param.assume]))}. {param.doc}"
        default = "" if param.default is None else literal(param.default)
        argument = _Argument(param.name, PARAM_TYPES[param.type].python_type, default, doc)
        yield argument if default or all(param.name in needed for needed in needs) else _optional(argument)
    for mode in spec.modes:
        default = "" if mode.default is None else literal(mode.default)
        yield _Argument(mode.name, f"Literal[{', '.join(map(literal, mode.values))}]", default, "A mode.")


def _formulas(spec: Spec) -> list[str]:
    lines = []
    for variant in spec.variants:
        chosen = ", ".join(f"{mode}={value}" for mode, value in variant.choices)
        lines += ["", f"With {chosen}:" if chosen else "Computes:"]
        lines += [f"    {text}" for text in dict.fromkeys(s.text for s in variant.forward if s.text)]
    return lines
