"""Runs derived statements in PyTorch, exactly as they are written and in the type of their arguments."""

import torch

from opsmith.bench.torch_reference import Evaluator


def run_statements(statements, given, sizes, dtype=torch.float64):
    """The value of every name. A tensor has one dimension for each loop of `sizes`, or none at all."""

    def cast(value):
        value = torch.as_tensor(value, dtype=dtype)
        return value if value.dim() else value.reshape([1] * len(sizes))

    evaluator = Evaluator({loop: (size,) for loop, size in sizes.items()}, cast=cast)
    values = {name: cast(value) for name, value in given.items()}
    for statement in statements:
        assert statement.name not in values, f"{statement.name} is assigned twice"
        values[statement.name] = evaluator.assigned(statement)(values).expand(evaluator.shape(statement.axes))
    return values


def run_derivation(derivation, given, sizes, dtype=torch.float64):
    """Runs the forward, and then the backward on nothing but what it may read."""
    variant = derivation.variant
    forward = run_statements(derivation.forward, given, sizes, dtype)
    readable = [*variant.reads, *(f"d{name}" for name in variant.upstream), *(p.name for p in variant.params)]
    return forward | run_statements(derivation.backward, {n: forward[n] for n in readable}, sizes, dtype)
