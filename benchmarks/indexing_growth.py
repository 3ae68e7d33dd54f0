"""How the time of the forms that read by index grows when every length that can is ten times as long.

python benchmarks/indexing_growth.py

It takes both passes together, on the default target, and the least of three runs.
"""

import timeit

import numpy as np

from opsmith import ops

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


CALLS = {
    "embedding": lambda n: {"ids": RANDOM.integers(0, n, n), "weight": normal(n, 8)},
    "causal_conv_silu": lambda n: {"x": normal(2, 4, n), "weight": normal(4, 4)},
    "linear_recurrence": lambda n: {"gate": normal(2, n, 4) / 4, "x": normal(2, n, 4)},
    "topk_router": lambda n: {"logits": normal(4, n), "k": n // 10},
}


def cost(op, given):
    def both_passes():
        results = op.named(op.forward(**given))
        upstream = {f"d{name}": y for name, y in results.items() if y.dtype == np.float32}
        op.backward(**upstream, **given, **results)
        return upstream | given | results

    workspace = op.workspace_bytes("forward", given) + op.workspace_bytes("backward", both_passes())
    return min(timeit.repeat(both_passes, number=1, repeat=3)), workspace


if __name__ == "__main__":
    for name, call in CALLS.items():
        (time, workspace), (later, larger) = (cost(getattr(ops, name), call(n)) for n in (20_000, 200_000))
        print(
            f"{name}: {later / time:.1f} times the time, {larger / max(workspace, 1):.1f} times the workspace"
        )
