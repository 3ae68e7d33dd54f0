"""An op's passes as programs, and the derivatives of any program."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from sympy import S, Symbol

from opsmith.derive import vjp
from opsmith.errors import SpecError
from opsmith.ir.expr import names_in
from opsmith.ir.functions import TypeName, TypeOf
from opsmith.spec import load_spec
from opsmith.spec.model import Spec, Tensor, Variant, gradient_name


@cache
def spec_of(texts: tuple[tuple[str, str], ...]) -> Spec:
    """From the files that an op's bindings carry, of which the first includes the others."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts:
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        return load_spec(Path(folder, texts[0][0]))


def type_sources(variant: Variant) -> list[str]:
    """The tensors to whose types it casts."""
    formula = variant.used_formula
    lines = variant.forward + (formula.statements if formula else ())
    return sorted({leaf.name for line in lines for leaf in line.expr.atoms(TypeOf)})


def with_types(program: Variant, types: Mapping[str, str]) -> Variant:
    """A derived program may lack the tensor that a cast names, so the cast is given the type itself."""
    known = {TypeOf(name): TypeName(dtype) for name, dtype in types.items()}
    lines = [replace(line, expr=line.expr.xreplace(known)) for line in program.forward]
    return replace(program, forward=tuple(lines))


def forward(variant: Variant) -> Variant:
    """From the inputs to all the results. State is a result like any other."""
    return _settled(variant, variant.inputs, variant.results, variant.wrt)


def backward(variant: Variant) -> Variant:
    """From `upstream` and `reads` to the gradients. The results that it reads are inputs of its own."""
    program = _with_zero_defaults(vjp(variant, variant.used_formula), len(variant.upstream))
    constant = {tensor.name for tensor in variant.inputs}.difference(variant.wrt)
    return _settled(program, program.inputs, program.outputs, [n for n in program.wrt if n not in constant])


def statistics(variant: Variant) -> Variant:
    """The backward of the results that the op's own backward reads, but is given no gradients for.

    A second derivative flows through them. The inputs are their gradients, and then all of the op's
    inputs and results. It reads what the backward does, and other inputs only if there is no other way.
    """
    whole = forward(variant)
    pairs = zip((*variant.inputs, *variant.results), tensors := whole.inputs + whole.outputs, strict=True)
    renamed = {old.name: new.name for old, new in pairs}
    reads, given = (tuple(map(renamed.__getitem__, names)) for names in (variant.reads, variant.upstream))
    own = tuple(
        t for t in whole.outputs if t.name in whole.upstream and t.name in reads and t.name not in given
    )
    program = replace(whole, outputs=own, saved=tuple(t for t in whole.outputs if t not in own))
    try:
        pulled = vjp(replace(program, reads=reads))
    except SpecError:
        pulled = vjp(replace(program, reads=reads + tuple(n for n in whole.reads if n not in reads)))
    seeds = _with_zero_defaults(pulled, len(own)).inputs[: len(own)]
    wrt = [*(tensor.name for tensor in seeds), *whole.wrt, *whole.upstream]
    return _settled(pulled, seeds + tensors, pulled.outputs, wrt)


def pulled_back(program: Variant) -> Variant:
    """From a gradient for each of `upstream`, and the inputs, to a gradient for each of `wrt`."""
    count = len(program.upstream)
    pulled = _with_zero_defaults(vjp(program), count)
    return _settled(pulled, pulled.inputs, pulled.outputs, _seeds_and_wrt(pulled.inputs, count, program))


def pushed_forward(program: Variant) -> Variant:
    """From a tangent for each of `wrt`, and the inputs, to a tangent for each of `upstream`.

    The backward is linear in its upstream gradients, and its own backward in those is the transpose of that.
    """
    pulled, count = pulled_back(program), len(program.wrt)
    gradients = len(program.upstream)
    pushed = pulled_back(replace(pulled, wrt=tuple(tensor.name for tensor in pulled.inputs[:gradients])))
    unread = {Symbol(tensor.name): S.Zero for tensor in pushed.inputs[count : count + gradients]}
    lines = tuple(replace(line, expr=line.expr.xreplace(unread)) for line in pushed.forward)
    inputs = pushed.inputs[:count] + pushed.inputs[count + gradients :]
    pushed = replace(pushed, forward=lines)
    return _settled(pushed, inputs, pushed.outputs, _seeds_and_wrt(inputs, count, program))


STEPS: dict[str, Callable[[Variant], Variant]] = {
    "forward": forward,
    "backward": backward,
    "statistics": statistics,
    "vjp": pulled_back,
    "jvp": pushed_forward,
}


def inputs_read(program: Variant) -> list[bool]:
    read = frozenset().union(*(names_in(line.expr) for line in program.forward))
    return [tensor.name in read for tensor in program.inputs]


def _seeds_and_wrt(inputs: tuple[Tensor, ...], seeds: int, program: Variant) -> list[str]:
    """`inputs` are the seeds and then the program's inputs, perhaps renamed."""
    own = zip(inputs[seeds:], program.inputs, strict=True)
    return [t.name for t in inputs[:seeds]] + [new.name for new, old in own if old.name in program.wrt]


def _with_zero_defaults(program: Variant, seeds: int) -> Variant:
    """A gradient that is left out is 0, whatever the default of its tensor."""
    zeroed = tuple(replace(tensor, default=0) for tensor in program.inputs[:seeds])
    return replace(program, inputs=zeroed + program.inputs[seeds:])


def _settled(
    source: Variant, inputs: Iterable[Tensor], outputs: Iterable[Tensor], wrt: Collection[str]
) -> Variant:
    """The form that every step takes and gives. Its backward may read any input; `wrt` is in their order.

    `broadcast` marks each tensor that may be float32 in a call of any type, since `is_partial` depends on
    the other tensors, which change.
    """
    inputs = tuple(replace(t, broadcast=source.is_partial(t), updates=None) for t in inputs)
    outputs = tuple(replace(t, broadcast=source.is_partial(t), updates=None, default=None) for t in outputs)
    names = tuple(tensor.name for tensor in inputs)
    wrt = tuple(name for name in names if name in wrt)
    return named_apart(
        replace(source, inputs=inputs, outputs=outputs, saved=(), wrt=wrt, reads=names, documented=())
    )


def names_of(program: Variant) -> set[str]:
    declared: Any = (program.inputs, program.outputs, program.forward, program.params, program.axes)
    return {item.name for items in declared for item in items}.union(program.loops)


def fresh_name(wanted: str, taken: Collection[str]) -> str:
    """One that is not taken, nor a gradient's, and whose own gradient's is free."""
    gradients = set(map(gradient_name, taken))
    while wanted in taken or wanted in gradients or gradient_name(wanted) in taken:
        wanted += "_"
    return wanted


def named_apart(program: Variant) -> Variant:
    """The same, with a free name for the gradient of every tensor."""
    taken = names_of(program)
    changes = {}
    for tensor in (*program.inputs, *program.outputs):
        if gradient_name(tensor.name) in taken:
            changes[tensor.name] = fresh_name(tensor.name, taken)
            taken.add(changes[tensor.name])
    symbols = {Symbol(old): Symbol(new) for old, new in changes.items()}

    def renamed(item: Any) -> Any:
        return replace(item, name=changes.get(item.name, item.name))

    return replace(
        program,
        inputs=tuple(map(renamed, program.inputs)),
        outputs=tuple(map(renamed, program.outputs)),
        forward=tuple(renamed(replace(s, expr=s.expr.xreplace(symbols), text="")) for s in program.forward),
        wrt=tuple(changes.get(name, name) for name in program.wrt),
        reads=tuple(changes.get(name, name) for name in program.reads),
    )
