"""The formulas of test_moves.py through compiled kernels, against PyTorch's autograd."""

import re

import pytest
import torch

import opsmith
from opsmith.spec import parse_spec
from support.moving_specs import AXES, OTHERS, PARAMS, READS, RUNS, Call

FORMULAS = [*READS, *OTHERS]
# One op takes several formulas, since compiling is what takes the time.
GROUPS = [FORMULAS[start::12] for start in range(12)]


def spec_of(formulas):
    outputs, lines = [], []
    for number, formula in enumerate(formulas):
        axes, forward = formula.split(":")
        own = "|".join(re.findall(r"(\w+) = ", forward))
        lines.append(re.sub(rf"\b({own})\b", rf"\g<1>{number}", forward))
        outputs.append(f"y{number}: [{axes}]")
    return parse_spec(f'{AXES}outputs: {{{", ".join(outputs)}}}\nforward: "{";".join(lines)}"\n')


@pytest.mark.slow
@pytest.mark.parametrize("formulas", GROUPS, ids=range(len(GROUPS)))
def test_values_and_gradients(formulas):
    spec = spec_of(formulas)
    (program,), op = spec.variants, opsmith.load(spec)
    for runs in ({}, {"t": (70,), "n": (300,)}):
        call = Call(program, runs)

        def plain(tensor, value, call=call):
            """From a dimension for each loop to the tensor's own shape."""
            order = [program.loops.index(loop) for loop in tensor.loops]
            shape = [RUNS["v"][0] if axis == "v" else call.sizes[axis] for axis in tensor.axes]
            return value.detach().movedim(order, [*range(len(order))]).reshape(shape)

        arguments, upstream = call.draw(program.inputs), call.draw(program.outputs)
        values = call.run(program, arguments)
        total = sum((value * seed).sum() for value, seed in zip(values, upstream, strict=True))
        floats = [(t, value) for t, value in zip(program.inputs, arguments, strict=True) if t.is_float]
        gradients = torch.autograd.grad(total, [value for _, value in floats], materialize_grads=True)
        wanted = {t.name: plain(t, value) for t, value in zip(program.outputs, values, strict=True)}
        wanted |= {f"d{t.name}": plain(t, value) for (t, _), value in zip(floats, gradients, strict=True)}

        given = {t.name: plain(t, value) for t, value in zip(program.inputs, arguments, strict=True)} | PARAMS
        seeds = {f"d{t.name}": plain(t, seed) for t, seed in zip(program.outputs, upstream, strict=True)}
        found = op.named(op.forward(**given)) | op.named(op.backward(**seeds, **given))
        torch.testing.assert_close(found, wanted)
