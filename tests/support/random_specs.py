"""Seeded random specs from the whole grammar, each with a PyTorch function that shares no code with opsmith.

Every expression is drawn twice at once, as spec text and as a PyTorch closure. The closures work on tensors
with one dimension for each loop, of length 1 where a value does not vary.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F

# Each is smooth enough, and grows slowly enough, that a chain of them stays well conditioned.
UNARY = {
    "-{0}": torch.neg,
    "tanh({0})": torch.tanh,
    "erf({0})": torch.erf,
    "sin({0})": torch.sin,
    "cos({0})": torch.cos,
    "Abs({0})": torch.abs,
    "sigmoid({0})": torch.sigmoid,
    "softplus({0})": lambda u: F.softplus(u, threshold=700),
    "1 / (1 + exp(-tanh({0})))": lambda u: torch.sigmoid(torch.tanh(u)),
    "log(1 + exp(sin({0})))": lambda u: F.softplus(torch.sin(u)),
    "1 + tanh({0})": lambda u: 1 + torch.tanh(u),
    "exp(-{0}**2)": lambda u: torch.exp(-(u**2)),
    "exp(cos({0})) - 1": lambda u: torch.expm1(torch.cos(u)),
    "expm1(tanh({0}))": lambda u: torch.expm1(torch.tanh(u)),
    "log(2 + {0}**2)": lambda u: torch.log(2 + u**2),
    "log1p({0}**2)": lambda u: torch.log1p(u**2),
    "sqrt({0}**2 + 0.5)": lambda u: torch.sqrt(u**2 + 0.5),
    "{0} / pi": lambda u: u / math.pi,
    "Max({0}, 0.1)": lambda u: torch.maximum(u, u.new_tensor(0.1)),
    "Piecewise((log({0}), {0} > 0.3), (0, True))": lambda u: torch.log(torch.where(u > 0.3, u, 1)),
}
BINARY = {
    "{0} + {1}": torch.add,
    "{0} - 0.7 * {1}": lambda u, v: u - 0.7 * v,
    "{0} * {1}": torch.mul,
    "{0} / (1 + {1}**2)": lambda u, v: u / (1 + v**2),
    "(1.5 + sin({0}))**tanh({1})": lambda u, v: (1.5 + torch.sin(u)) ** torch.tanh(v),
    "Max({0}, {1} + 0.21)": lambda u, v: torch.maximum(u, v + 0.21),
    "Min({0} - 0.13, {1})": lambda u, v: torch.minimum(u - 0.13, v),
    "Piecewise(({0}, {0} > 0.17), ({1}, True))": lambda u, v: torch.where(u > 0.17, u, v),
    "Piecewise(({0}, ({0} <= 0.6) & ~({1} < -0.4)), ({0} * {1}, {1} >= 0.35), (1, True))": (
        lambda u, v: torch.where((u <= 0.6) & ~(v < -0.4), u, torch.where(v >= 0.35, u * v, 1))
    ),
    "{0} * (({1} > 0.45) | ({1} < -0.15))": lambda u, v: u * ((v > 0.45) | (v < -0.15)),
}
REDUCTIONS = {"Sum": torch.sum, "Mean": torch.mean, "MaxOver": torch.amax}
# Lines that take a statistic of u along some axes and apply it again, in which sums vanish.
NORMALISERS = {
    "{0} - Mean({0}, {1})": lambda u, dims: u - u.mean(dims, keepdim=True),
    "{0} / sqrt(Mean({0}**2, {1}) + 0.1)": lambda u, dims: (
        u * ((u**2).mean(dims, keepdim=True) + 0.1) ** -0.5
    ),
    "({0} - Mean({0}, {1})) / sqrt(Mean(({0} - Mean({0}, {1}))**2, {1}) + 0.1)": lambda u, dims: (
        (u - u.mean(dims, keepdim=True)) / (u.var(dims, correction=0, keepdim=True) + 0.1).sqrt()
    ),
    "exp({0} - MaxOver({0}, {1})) / Sum(exp({0} - MaxOver({0}, {1})), {1})": lambda u, dims: torch.exp(
        u - u.logsumexp(dims, keepdim=True)
    ),
    "MaxOver({0}, {1}) + log(Sum(exp({0} - MaxOver({0}, {1})), {1}))": lambda u, dims: u.logsumexp(
        dims, True
    ),
}
# The text of a split, and the size of each part for an axis of the given length.
SPLITS = {
    "[pair, side = 2]": lambda n: {"pair": n // 2, "side": 2},
    "[side = 2, lane]": lambda n: {"side": 2, "lane": n // 2},
    "[group = groups, member]": lambda n: {"group": 3, "member": n // 3},
}


@dataclass(frozen=True)
class _Value:
    text: str
    loops: frozenset
    compute: Callable


class RandomSpec:
    """`text` is the spec of the op `name`. `arguments` draws a call, and `reference` gives its results."""

    def __init__(self, seed, lines=None):
        self.name = f"random_{seed}"
        self.seed = seed
        self._random = random.Random(seed)
        self.params = {"gain": 0.8}
        self._axis_lines, self._runs, self._parts = [], {}, {}
        self._draw_axes()
        self.sizes = {loop: size for parts in self._parts.values() for loop, size in parts.items()}
        self.inputs = {"x": list(self._runs)}
        for name in ("w", "b", "z")[: self._random.randint(0, 3)]:
            self.inputs[name] = [axis for axis in self._runs if self._random.random() < 0.5]
        self._names = [self._name(name, self._loops_of(axes)) for name, axes in self.inputs.items()]
        self._unread = list(self._names)
        self._lines, self.outputs, self.saved = {}, {}, {}
        self._draw_forward(lines or self._random.randint(1, 6))

    @property
    def text(self):
        def tensors(key, declared):
            rows = [f"  {name}: [{', '.join(axes)}]" for name, axes in declared.items()]
            return [f"{key}:", *rows] if rows else []

        lines = [f"op: {self.name}", "summary: A random op.", "axes:", *self._axis_lines]
        lines += [*tensors("inputs", self.inputs), *tensors("outputs", self.outputs)]
        lines += [*tensors("saved", self.saved), "params:", "  gain: {type: double}"]
        lines += ["  groups: {type: int32}"] * ("groups" in self.params)
        lines += ["forward: |", *(f"  {name} = {value.text}" for name, value in self._lines.items())]
        return "\n".join(lines) + "\n"

    def arguments(self):
        """Random float64 inputs and upstream gradients, by name."""
        generator = torch.Generator().manual_seed(self.seed)
        tensors = self.inputs | {f"d{name}": axes for name, axes in self.outputs.items()}
        return {
            name: torch.randn(self._shape(axes), dtype=torch.float64, generator=generator)
            for name, axes in tensors.items()
        }

    def reference(self, arguments):
        """Outputs, saved tensors and the inputs' gradients, by name."""
        leaves = {name: arguments[name].clone().requires_grad_() for name in self.inputs}
        values = {name: self.by_loops(leaf, self.inputs[name]) for name, leaf in leaves.items()}
        for name, value in self._lines.items():
            values[name] = value.compute(values)
        results = {
            name: self.by_axes(values[name], axes) for name, axes in (self.outputs | self.saved).items()
        }
        loss = sum((results[name] * arguments[f"d{name}"]).sum() for name in self.outputs)
        loss = loss + sum(0 * leaf.sum() for leaf in leaves.values())
        gradients = torch.autograd.grad(loss, list(leaves.values()))
        results |= {f"d{name}": gradient for name, gradient in zip(leaves, gradients, strict=True)}
        return {name: result.detach() for name, result in results.items()}

    def by_loops(self, tensor, axes):
        """A tensor of the given axes, with one dimension for each loop."""
        own = [loop for axis in axes for loop in self._parts[axis]]
        order = [own.index(loop) for loop in self.sizes if loop in own]
        return tensor.reshape([self.sizes[loop] for loop in own]).permute(order).reshape(self._extent(own))

    def by_axes(self, value, axes):
        own = [loop for axis in axes for loop in self._parts[axis]]
        present = [loop for loop in self.sizes if loop in own]
        dense = value.expand(self._extent(own)).reshape([self.sizes[loop] for loop in present])
        return dense.permute([present.index(loop) for loop in own]).reshape(self._shape(axes))

    def _extent(self, loops):
        return [size if loop in loops else 1 for loop, size in self.sizes.items()]

    def _shape(self, axes):
        return [length for axis in axes for length in self._runs[axis]]

    def _loops_of(self, axes):
        return frozenset(loop for axis in axes for loop in self._parts[axis])

    def _dims(self, loops):
        return [index for index, loop in enumerate(self.sizes) if loop in loops]

    def _draw_axes(self):
        draw = self._random
        axes = ["batch", "channel", "row", "col"][: draw.choice([1, 2, 2, 3, 3, 3, 4])]
        split = draw.choice(axes) if draw.random() < 0.4 else None
        start = 0
        for axis in axes:
            lengths = [2, 3, 5, 7, 8] if len(axes) > 2 else [3, 4, 16, 37, 64]
            run = [draw.choice([6, 12])] if axis == split else [draw.choice(lengths)]
            run += [2] * (axis != split and draw.random() < 0.2)
            source = f'"x.shape[{start}:{start + len(run)}]"'
            start += len(run)
            self._runs[axis], self._parts[axis] = run, {axis: math.prod(run)}
            if axis == split:
                how = draw.choice(list(SPLITS))
                source, self._parts[axis] = f"{{run: {source}, split: {how}}}", SPLITS[how](run[0])
                self.params |= {"groups": 3} if "groups" in how else {}
            self._axis_lines.append(f"  {axis}: {source}")

    def _draw_forward(self, count):
        draw = self._random
        for index in range(count):
            is_last = index == count - 1
            value = self._expression(draw.randint(1, 3))
            while is_last and self._unread:
                value = self._apply("{0} + {1}", torch.add, value, self._unread.pop())
            role = self.outputs if is_last else draw.choice([None, None, None, self.outputs, self.saved])
            name, loops = f"t{index}", value.loops
            if role is not None:
                axes = [
                    axis for axis, parts in self._parts.items() if loops & set(parts) or draw.random() < 0.1
                ]
                role[name] = draw.sample(axes, len(axes)) if draw.random() < 0.1 else axes
                loops = self._loops_of(axes)
                value = self._broadcast(value, loops)
            self._lines[name] = value
            self._names.append(self._name(name, loops))
            self._unread += [] if role is self.outputs else self._names[-1:]

    def _broadcast(self, value, loops):
        return _Value(value.text, loops, lambda values: value.compute(values).expand(self._extent(loops)))

    @staticmethod
    def _name(name, loops):
        return _Value(name, loops, lambda values: values[name])

    @staticmethod
    def _apply(template, function, *operands, loops=None):
        texts = [operand.text if operand.text.isidentifier() else f"({operand.text})" for operand in operands]
        loops = frozenset().union(*(operand.loops for operand in operands)) if loops is None else loops
        return _Value(template.format(*texts), loops, lambda v: function(*(o.compute(v) for o in operands)))

    def _leaf(self):
        draw = self._random
        return self._unread.pop(0) if self._unread and draw.random() < 0.7 else draw.choice(self._names[-6:])

    def _expression(self, depth):
        if depth == 0:
            return self._leaf()
        kinds = [self._unary, self._binary, self._reduction, self._normaliser, self._indexed, self._paired]
        kind = self._random.choices(kinds, [4, 7, 3, 2, 1, 3 * ("side" in self.sizes)])[0]
        return kind(depth - 1)

    def _unary(self, depth):
        options = [*UNARY.items(), ("gain * {0}", lambda u: self.params["gain"] * u)]
        return self._apply(*self._random.choice(options), self._expression(depth))

    def _binary(self, depth):
        operands = self._expression(depth), self._expression(self._random.randint(0, depth))
        return self._apply(*self._random.choice(list(BINARY.items())), *self._random.sample(operands, 2))

    def _some_loops(self, loops):
        listed = [loop for loop in self.sizes if loop in loops]
        return self._random.sample(listed, self._random.randint(1, len(listed)))

    def _reduction(self, depth):
        body = self._expression(depth)
        over = self._some_loops(body.loops if body.loops and self._random.random() < 0.9 else self.sizes)
        name, reduce = self._random.choice(list(REDUCTIONS.items()))
        scale = math.isqrt(math.prod(self.sizes[loop] for loop in over)) if name == "Sum" else 1

        def compute(u):
            return (
                reduce(u.expand(self._extent({*body.loops, *over})), self._dims(over), keepdim=True) / scale
            )

        template = f"{name}({{0}}, {', '.join(over)})" + (f" / {scale}" if scale > 1 else "")
        return self._apply(template, compute, body, loops=body.loops.difference(over))

    def _normaliser(self, depth):
        body = self._leaf()
        if not body.loops:
            return body
        over = self._some_loops(body.loops)
        template, function = self._random.choice(list(NORMALISERS.items()))
        loops = body.loops.difference(over) if template.startswith("MaxOver") else body.loops
        template = template.format("{0}", ", ".join(over))
        return self._apply(template, lambda u: function(u, self._dims(over)), body, loops=loops)

    def _index(self, loop):
        return torch.arange(self.sizes[loop], dtype=torch.float64).reshape(self._extent([loop]))

    def _indexed(self, depth):
        body, loop = self._expression(depth), self._random.choice(list(self.sizes))
        index, size = self._index(loop), self.sizes[loop]
        options = [
            (f"{{0}} * ({loop} + 1) / Size({loop})", lambda u: u * (index + 1) / size),
            (f"Piecewise((0.25, {loop} == 1), ({{0}}, True))", lambda u: torch.where(index == 1, 0.25, u)),
        ]
        return self._apply(*self._random.choice(options), body, loops=body.loops | {loop})

    def _paired(self, depth):
        body, (dim,), side = self._expression(depth), self._dims(["side"]), self._index("side")
        choice = self._random.randrange(3) if "side" in body.loops else 1
        if choice == 0:
            return self._apply("Partner({0}, side)", lambda u: u.flip(dim), body)
        if choice == 1:
            template = "Piecewise((-Partner({0}, side), side == 0), (Partner({0}, side), True))"
            loops = body.loops | {"side"}
            return self._apply(template, lambda u: (2 * side - 1) * u.flip(dim), body, loops=loops)
        return self._apply(
            "At({0}, side, 1)", lambda u: u.narrow(dim, 1, 1), body, loops=body.loops - {"side"}
        )
