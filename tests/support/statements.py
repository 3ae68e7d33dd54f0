"""Runs derived statements in PyTorch, exactly as they are written and in the type of their arguments."""

import functools
import operator

import torch
import torch.nn.functional as F

_ELEMENTWISE = {
    "Add": lambda *terms: functools.reduce(operator.add, terms),
    "Mul": lambda *factors: functools.reduce(operator.mul, factors),
    "Pow": torch.pow,
    "Group": lambda u: u,
    "exp": torch.exp,
    "log": torch.log,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "sin": torch.sin,
    "cos": torch.cos,
    "Expm1": torch.expm1,
    "Log1p": torch.log1p,
    "Sigmoid": torch.sigmoid,
    "Softplus": lambda u: -F.logsigmoid(-u),
    "Magnitude": torch.abs,
    "Maximum": torch.maximum,
    "Minimum": torch.minimum,
    "Less": torch.lt,
    "LessEqual": torch.le,
    "Equal": torch.eq,
    "Both": torch.logical_and,
    "Either": torch.logical_or,
    "Negation": torch.logical_not,
    "Select": lambda condition, chosen, otherwise: torch.where(condition != 0, chosen, otherwise),
}
_REDUCTIONS = {"SumOver": torch.sum, "MaxOver": torch.amax}


def run_statements(statements, given, sizes, dtype=torch.float64):
    """The value of every name. A tensor has one dimension for each loop of `sizes`, or none at all."""
    loops = list(sizes)

    def extent(along):
        return [size if loop in along else 1 for loop, size in sizes.items()]

    def cast(value):
        value = torch.as_tensor(value, dtype=dtype)
        return value if value.dim() else value.reshape(extent(()))

    def evaluate(expr):
        kind = expr.func.__name__
        if not expr.args:
            return values[expr.name] if expr.is_Symbol else cast(float(expr))
        if kind in _ELEMENTWISE:
            return cast(_ELEMENTWISE[kind](*map(evaluate, expr.args)))
        if kind == "Size":
            return cast(sizes[expr.axes[0]])
        body, dims = evaluate(expr.args[0]), [loops.index(axis) for axis in expr.axes]
        if kind == "Partner":
            return body.flip(dims)
        spread = body.expand(torch.broadcast_shapes(body.shape, extent(expr.axes)))
        return _REDUCTIONS[kind](spread, dims, keepdim=True)

    values = {loop: cast(torch.arange(size).reshape(extent([loop]))) for loop, size in sizes.items()}
    values |= {name: cast(value) for name, value in given.items()}
    for statement in statements:
        assert statement.name not in values, f"{statement.name} is assigned twice"
        values[statement.name] = evaluate(statement.expr).expand(extent(statement.axes))
    return values


def run_derivation(derivation, given, sizes, dtype=torch.float64):
    """Runs the forward, and then the backward on nothing but what it may read."""
    variant = derivation.variant
    forward = run_statements(derivation.forward, given, sizes, dtype)
    readable = [*variant.reads, *(f"d{name}" for name in variant.upstream), *(p.name for p in variant.params)]
    return forward | run_statements(derivation.backward, {n: forward[n] for n in readable}, sizes, dtype)
