"""Runs each schedule once on the GPU, briefly enough for `compute-sanitizer python run_schedules.py`."""

import sys

from opsmith import loader
from opsmith.check import Checker
from opsmith.check.cases import Case
from opsmith.check.shapes import Sizing
from opsmith.paths import SPECS
from opsmith.spec import load_spec


def norm(rows, columns):
    return (
        "layer_norm",
        {"x": (rows, columns), "weight": (columns,), "bias": (columns,)},
        {"normalized_dim": 1},
    )


def image(op, *shape, **params):
    return op, {"x": shape} | ({"weight": shape[1:2]} if op == "prelu" else {}), params


WINDOW = {"top": 1, "left": 3, "height": 150, "width": 190}
CALLS = {
    "shared_tile, in several tiles": (*norm(1500, 65), "bfloat16", "dense"),
    "few_rows": (*norm(3, 4096), "bfloat16", "dense"),
    "row_registers and persistent, rows that share a wave": (*norm(333, 64), "bfloat16", "dense"),
    "persistent, rows with edges": (*norm(9, 4099), "float16", "offset"),
    "row_registers and persistent, a grid that goes round": (*norm(600, 2048), "float32", "dense"),
    "persistent, a cluster": (*norm(3, 40_001), "bfloat16", "dense"),
    "row_registers, a cluster": (*image("log_softmax", 3, 40_001, dim=1), "bfloat16", "dense"),
    "tiled, in several launches": (*norm(1, 300_000), "bfloat16", "dense"),
    "scalar": (*norm(5, 700), "float64", "strided"),
    "row_registers, reading ahead": (*image("log_softmax", 700, 4099, dim=1), "bfloat16", "dense"),
    "tiled, short rows side by side": (*image("log_softmax", 3, 21, 56, dim=1), "bfloat16", "dense"),
    "tiled, weights": (*image("prelu", 3, 5, 20, 20, channel_dim=1), "bfloat16", "dense"),
    "tiled, long rows side by side": (*image("log_softmax", 2, 300, 64, dim=1), "bfloat16", "dense"),
    "tiled, a cluster": (*image("log_softmax", 2, 2000, 64, dim=1), "bfloat16", "dense"),
    "tiled, partial sums": (*norm(300, 200), "bfloat16", "transposed"),
    "tiled, runs of 49": (*image("prelu", 160, 16, 7, 7, channel_dim=1), "float16", "dense"),
    "tiled, sums for each channel": (*image("prelu", 3, 4, 40, 40, channel_dim=1), "float32", "dense"),
    "tiled, clipped": (*image("mean_variance", 1, 2, 160, 200, **WINDOW), "float32", "dense"),
    "tiled, pairs": (
        "rope",
        {"x": (2, 9, 3, 64), "cos": (9, 1, 64), "sin": (9, 1, 64)},
        {},
        "float16",
        "dense",
    ),
    "tiled, pointwise": (*image("silu", 10_007), "bfloat16", "offset"),
}

paths = {name: SPECS / f"{name}.yaml" for name, *_ in CALLS.values()}
ops, failures = loader.load_specs([*paths.values()]), []
for title, (name, shapes, params, dtype, layout) in CALLS.items():
    spec = load_spec(paths[name])
    # Without guard bands a stray access leaves its allocation, where the sanitizer sees it.
    checker = Checker(ops[name], spec, guarded=False)
    found = checker.check_case(spec.variants[0], Case((), dtype, layout), Sizing(shapes, params)).failures
    print(f"{'FAILED' if found else 'ok':6} {title}", flush=True)
    failures += found
sys.exit("\n".join(failures) or 0)
