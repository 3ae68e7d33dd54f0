"""Formulas that move values along axes, and their derivatives by PyTorch's autograd."""

from dataclasses import replace

import torch

from opsmith.bench.torch_reference import Evaluator
from opsmith.check.geometry import Geometry
from opsmith.derive import vjp
from opsmith.ir.algebra import names_read
from opsmith.spec import parse_spec

AXES = """\
op: moving
axes:
  b: x.shape[:1]
  t: x.shape[1:]
  k: w.shape
  n: ids.shape[1:]
  c: image.shape[:1]
  h: image.shape[1:2]
  v: {run: "image.shape[2:]", split: [pair, side = 2]}
  o: {size: "(Size(t) + 2 * pad - dilation * (Size(k) - 1) - 1) // stride + 1"}
  i: {size: "3"}
  j: {size: "2"}
  oh: {size: "(Size(h) + 2 * pad - Size(i)) // stride + 1"}
  ov: {size: "(Size(v) - Size(j)) // 2 + 1"}
  up: {size: "Size(t) * 2"}
  flat: {size: "Size(b) * Size(t)"}
inputs:
  x: [b, t]
  a: [b, t]
  w: [k]
  g: [b, n]
  image: [c, h, v]
  ids: {axes: [b, n], dtype: int64}
  label: {axes: [b], dtype: int64}
params:
  stride: {type: int32}
  pad: {type: int32}
  dilation: {type: int32}
  shift: {type: int32}
"""
RUNS = {"b": (2,), "t": (9,), "k": (3,), "n": (5,), "c": (2,), "h": (6,), "v": (6,)}
PARAMS = {"stride": 2, "pad": 1, "dilation": 2, "shift": 2}

# Each with the axes that its backward sums over, but for the weights' gradients.
READS = {
    "b, t: y = At(x, t, t - 1) * x": "",
    "b, t: y = At(sin(x), t, t + shift, 1.5)": "",
    "b, t: y = At(x * a, t, Size(t) - 1 - t)": "",
    "b, t: y = At(x**2, t, (t - shift) % Size(t))": "",
    "b, t: y = At(x**2, t, t + label)": "",
    "b, t: y = At(x**2, t, Abs(t - 2))": "",
    "b, t: y = At(x**2, t, t + 1 - 2 * (t % 2))": "",
    "b, up: y = At(x**2, t, up // 2)": "",
    "b, t: u = Sum(w * At(x, t, t - k), k); y = u * sigmoid(u)": "k",
    "b, o: y = Sum(w * At(x, t, o * stride + k * dilation - pad), k)": "k",
    "b, o: y = MaxOver(At(x, t, o * stride + k - pad, -oo), k)": "k",
    "b, o, k: y = At(exp(x), t, o * stride + k)": "k",
    "b, t: y = x / (2 + Mean(At(x**2, t, t + i - 1), i))**0.75": "i",
    "c, oh, ov: y = Mean(At(At(image, h, oh * stride + i - pad), v, 2 * ov + j), i, j)**2": "ij",
    "c, oh, ov: y = MaxOver(At(At(image, h, oh * stride + i - pad, -oo), v, 2 * ov + j, -oo), i, j)": "ij",
    "c, h, v: y = At(image**2, v, 2 * pair + side + 1)": "",
}
OTHERS = [
    "flat: y = At(At(x**2, b, flat // Size(t)), t, flat % Size(t))",
    "b, n: y = At(x, t, ids) * g",
    "b, n: y = At(tanh(x), t, ids, 2) * At(a, t, ids)",
    "b, n, h, v: y = At(image, c, ids)**2",
    "b, h, v: y = Sum(g * At(image, c, ids % 2), n)**2",
    "b, n: y = At(At(x**2, t, ids), n, n - 1)",
    "b, n: y = At(At(x**2, t, t + 1), t, ids)",
    "b, t: y = At(x**2, t, t * t)",
    "b, up: y = At(x**2, t, up // stride)",
    "b, up: y = At(x**2, t, Min(Max(up - 3, 0), Size(t) - 1))",
    "b, n: p = Abs(g) * 4; l = floor(p); y = At(x, t, l) * (1 - (p - l)) + At(x, t, l + 1) * (p - l)",
    "b, t: y = Scatter(g**2, n, t, ids) * x",
    "t: y = Scatter(exp(g), (b, n), t, ids) / Max(Scatter(1, (b, n), t, ids), 1)",
    "b, t: y = Scatter(x * a, t, t, t // 2)**2",
    "b, t: y = CumSum(x, t)**2",
    "b, t: y = CumSum(Sum(w, k) * x, t) / (t + 1)",
    "b, t: y = At(CumSum(At(x * a, t, Size(t) - 1 - t), t), t, Size(t) - 1 - t)",
    "b, t: y = log(CumSum(exp(x), t))",
    "b, t: y = Recurrence(a, x, t)",
    "b, t: y = Recurrence(x, x * (t == 0), t)",
    "b, t: s = sigmoid(a); y = tanh(Recurrence(s, (1 - s) * x, t)) * x",
    "b, t: y = Recurrence(Mean(a, t), x, t) + Recurrence(a, 1, t)",
    "b: y = Sum(Recurrence(a, CumSum(x, t), t), t)",
    "b: y = At(Recurrence(a, x, t), t, Size(t) - 1)",
    "c, h, v: y = CumSum(CumSum(image, v), h)**2",
    "b, k: top = ArgTop(x, t, k); e = exp(At(x, t, top)); y = e / Sum(e, k)",
    "b, t: y = At(x, t, ArgTop(x, t, t)) * a",
    "b: y = At(x * a, t, ArgMax(x, t)) * At(x, t, ArgMin(a, t))",
    "b, t: y = x**2 * (x >= At(x, t, ArgTop(x, t, 2)))",
    "b, t: top = ArgTop(x, t, k); y = Scatter(At(x**2, t, top), k, t, top)",
    "b, t: y = a * (x + StopGradient(round(x) - x))**2",
    "b, t: y = a * Cast(x * a, float16) * Cast(4 * x, int8)",
    "b, t: y = x * StopGradient(CumSum(x, t))",
]


def spec_text(forward, axes="", rest=""):
    lines = "".join(f"  {line.strip()}\n" for line in forward.split(";"))
    return f"{AXES}outputs: {{y: [{axes}]}}\nforward: |\n{lines}{rest}"


def program_of(formula):
    """`formula` is the axes of y, a colon and the forward. It takes the gradients of what it reads."""
    axes, forward = formula.split(":")
    (program,) = parse_spec(spec_text(forward, axes)).variants
    read = {name for line in program.forward for name in names_read(line.expr)}
    inputs = tuple(tensor for tensor in program.inputs if tensor.name in read)
    names = tuple(tensor.name for tensor in inputs)
    return replace(program, inputs=inputs, reads=names, wrt=tuple(n for n in names if n in program.wrt))


class Call:
    """Tensors have one dimension for each loop."""

    def __init__(self, program, runs=(), **params):
        self.params = PARAMS | params
        self.sizes = Geometry.of_runs(program, RUNS | dict(runs), self.params).sizes
        self.evaluator = Evaluator({loop: (size,) for loop, size in self.sizes.items()}, cast=_in_float64)
        self.generator = torch.Generator().manual_seed(0)

    def draw(self, tensors):
        """Indices repeat, and lie on both sides of the axes."""
        shapes = [(self.evaluator.shape(tensor.loops), tensor.is_float) for tensor in tensors]
        return [
            torch.randn(shape, dtype=torch.float64, generator=self.generator).requires_grad_()
            if is_float
            else torch.randint(-1, self.sizes["t"] + 1, shape, generator=self.generator)
            for shape, is_float in shapes
        ]

    def run(self, program, arguments):
        values = self.params | dict(zip((tensor.name for tensor in program.inputs), arguments, strict=True))
        ones = torch.ones(self.evaluator.shape(()), dtype=torch.int64)
        for line in program.forward:
            value = self.evaluator.assigned(line)(values) * ones
            values[line.name] = value.expand(self.evaluator.shape(line.axes))
        return [values[tensor.name].double() for tensor in program.outputs]


def _in_float64(value):
    return value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def assert_derivatives(program, orders=2, runs=(), **params):
    call = Call(program, runs, **params)
    arguments = call.draw(program.inputs)
    right = call.run(program, arguments)
    for _ in range(orders):
        upstream, leaves = call.draw(program.outputs), [value for value in arguments if value.requires_grad]
        total = sum((value * seed).sum() for value, seed in zip(right, upstream, strict=True))
        right = torch.autograd.grad(total, leaves, create_graph=True, materialize_grads=True)
        program, arguments = vjp(program), upstream + arguments
        torch.testing.assert_close(call.run(program, arguments), list(right))
