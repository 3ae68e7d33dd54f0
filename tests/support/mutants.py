"""Small changes to a formula, and a judgement in PyTorch of whether they change its value."""

import random
from dataclasses import replace

import sympy
import torch

from opsmith.ir import expr as nodes
from opsmith.ir import forms
from support.statements import run_statements


def mutants(variant, formula):
    """Each as the kind of change and the changed formula."""
    scope = variant.scope | {line.name: line.axes for line in formula.statements}
    for position, line in enumerate(formula.statements):
        for kind, expr in _changes(line.expr, variant):
            if expr != line.expr and nodes.axes_of(expr, scope) <= line.axes:
                lines = list(formula.statements)
                lines[position] = replace(line, expr=expr)
                yield kind, replace(formula, statements=tuple(lines))


def _changes(expr, variant):
    def with_argument(position, argument):
        return expr.func(*expr.args[:position], argument, *expr.args[position + 1 :])

    if expr.is_Symbol and expr.name in variant.tensors:
        for other, tensor in variant.tensors.items():
            if tensor.is_float and not (other.startswith("d") and other[1:] in variant.wrt):
                yield "swapped tensor", sympy.Symbol(other)
    if expr.is_Rational:
        yield "constant", expr + 1
        yield "constant", expr + sympy.Rational(1, 10**6)
    if expr.is_Add or expr.is_Mul:
        yield "sign", with_argument(0, -expr.args[0])
        for position in range(len(expr.args)):
            yield "dropped term", with_argument(position, expr.identity)
    if isinstance(expr, (nodes.Less, nodes.LessEqual)):
        yield "comparison", (nodes.LessEqual if isinstance(expr, nodes.Less) else nodes.Less)(*expr.args)
    if isinstance(expr, (forms.Reduce, nodes.Size)):
        for other in sorted(set(variant.loops) - set(expr.axes)):
            axes = sorted([*expr.axes[1:], other])
            yield "wrong axis", expr.func(*expr.operands, *map(sympy.Symbol, axes))
    for position, operand in enumerate(nodes.operands_of(expr)):
        for kind, changed in _changes(operand, variant):
            yield kind, with_argument(position, changed)


class Oracle:
    """Half of its inputs are small whole numbers, so that kinks are hit exactly."""

    def __init__(self, variant, formula, trials=12):
        self._variant = variant
        self._trials = []
        # A gradient holds for any draws, and these are easier to make than the kernel's.
        forward = [
            replace(line, expr=line.expr.replace(nodes.Uniform, lambda *_: sympy.Rational(3, 8)))
            for line in variant.forward
        ]
        for seed in range(trials):
            sizes, given = self._draw(seed)
            values = run_statements(forward, given, sizes)
            if all(values[name].isfinite().all() for name in variant.upstream):
                self._trials.append((sizes, values, run_statements(formula.statements, values, sizes)))

    def changed_gradients(self, mutant):
        changed = set()
        for sizes, values, original in self._trials:
            found = run_statements(mutant.statements, values, sizes)
            for name in mutant.gradients:
                is_close = torch.isclose(found[name], original[name], rtol=1e-9, atol=1e-9)
                if (~is_close & found[name].isfinite() & original[name].isfinite()).any():
                    changed.add(name)
        return changed

    def _draw(self, seed):
        variant, draw, generator = self._variant, random.Random(seed), torch.Generator().manual_seed(seed)
        sizes = {loop: 2 if loop in variant.pair_loops else draw.randint(2, 4) for loop in variant.loops}
        given = {}
        for param in variant.params:
            value = draw.randint(1, 2) if seed % 2 or not param.is_float else draw.uniform(0.3, 2)
            given[param.name] = value if param.assume or not param.is_float else value * draw.choice([1, -1])
            given[param.name] = value % 2 if param.type == "bool" else given[param.name]
        for axis in variant.axes:
            if axis.split and axis.split.size.param:
                given[axis.split.size.param] = sizes[axis.split.sized]
        by_param = {axis.name: axis.size.name for axis in variant.axes if isinstance(axis.size, sympy.Symbol)}
        given |= {param: sizes[axis] for axis, param in by_param.items()}
        sizes |= {axis: given[param] for axis, param in by_param.items()}
        for name in [tensor.name for tensor in variant.inputs] + [f"d{name}" for name in variant.upstream]:
            shape = [size if loop in variant.scope[name] else 1 for loop, size in sizes.items()]
            if not variant.tensors[name].is_float:
                given[name] = torch.randint(0, 2, shape, generator=generator)
            elif seed % 2:
                given[name] = torch.randint(-3, 4, shape, generator=generator)
            else:
                given[name] = 2 * torch.randn(shape, generator=generator, dtype=torch.float64)
        return sizes, given
