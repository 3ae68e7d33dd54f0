"""Calls that read by index, scan or keep state, each with its layout and the schedule that it specialises."""

from opsmith.bench.cases import Case
from opsmith.bench.workload import workload_of
from opsmith.check import Checker, cases
from opsmith.check.shapes import Sizing
from support.catalogue_ops import catalogue_spec

STEM = {"window_h": "3", "window_w": "3", "pad_h": "1", "pad_w": "1"}
ODD = {"kind": "average", "window_h": "2", "window_w": "5", "stride_h": "1", "stride_w": "3", "pad_w": "2"}
READERS = {
    "a gather": (Case("embedding", {"ids": (50,), "weight": (30, 64)}), "dense", "direct"),
    "a window along memory": (
        Case("causal_conv_silu", {"x": (2, 9, 1024), "weight": (9, 4)}),
        "dense",
        "direct",
    ),
    "batches that wrap": (
        Case("causal_conv_silu", {"x": (8, 300, 7), "weight": (300, 3)}),
        "dense",
        "direct",
    ),
    "windows of single loads": (Case("pooling", {"x": (2, 16, 24, 24)}, options=STEM), "dense", "direct"),
    "windows of chunks": (Case("pooling", {"x": (2, 64, 24, 24)}, options=STEM), "channels_last", "direct"),
    "odd windows": (
        Case("pooling", {"x": (3, 12, 19, 23)}, "float32", options=ODD),
        "channels_last",
        "direct",
    ),
    "a shift": (Case("partial_rope", {"x": (20, 3, 40), "cos": (16, 8)}, "float16"), "padded", "direct"),
    "tables in a tile": (
        Case("qk_norm_rope", {"qk": (9, 5, 64), "cos": (12, 32)}, options={"q_heads": "3"}),
        "dense",
        "tiled",
    ),
    "ranks": (Case("topk_router", {"logits": (40, 64)}, options={"k": "4"}), "dense", "teams"),
    "ranks of 32 bits, in odd rows": (
        Case("topk_router", {"logits": (23, 61)}, "float32", options={"k": "5", "normalise": "chosen"}),
        "padded",
        "teams",
    ),
    "ranks in long rows": (Case("topk_router", {"logits": (5, 1000)}, options={"k": "32"}), "dense", "teams"),
    "too many ranks": (Case("topk_router", {"logits": (40, 64)}, options={"k": "33"}), "dense", "direct"),
    "taps in a team of several waves": (
        Case("causal_conv_silu", {"x": (3, 40, 1000), "weight": (40, 3)}),
        "dense",
        "teams",
    ),
    "too many taps": (Case("causal_conv_silu", {"x": (2, 9, 64), "weight": (9, 7)}), "dense", "direct"),
    "shifted chunks": (Case("partial_rope", {"x": (20, 3, 48), "cos": (16, 8)}), "dense", "direct"),
    "strided chunks": (Case("pooling", {"x": (4, 16, 32, 48)}, options=STEM), "dense", "direct"),
    "sums beside tables": (
        Case("qk_norm_rope", {"qk": (130, 5, 96), "cos": (12, 48)}, options={"q_heads": "3"}),
        "dense",
        "teams",
    ),
    "a scan": (Case("linear_recurrence", {"x": (2, 700, 12)}), "dense", "scan"),
    "a scan in shares": (Case("linear_recurrence", {"x": (1, 9000, 2)}, "float32"), "dense", "scan"),
    "state of two types": (Case("adamw", {"parameter": (30, 72)}), "dense", "direct"),
    "state of rows": (Case("batch_norm", {"x": (6, 40, 28, 28)}), "channels_last", "tiled"),
    "bytes": (Case("quantise_mxfp4", {"x": (70, 32)}), "dense", "teams"),
    "pairs that are not aligned": (Case("quantise_mxfp4", {"x": (70, 32)}), "skewed", "tiled"),
    "a mask": (Case("dropout", {"x": (40, 64)}), "dense", "direct"),
}


def check_reader(op, case, layout, guarded=True):
    workload = workload_of(catalogue_spec(case.op), case)
    params = {param.name: param.default or 0 for param in workload.variant.params} | workload.params
    return Checker(op, workload.spec, guarded=guarded).check_case(
        workload.variant, cases.Case((), case.dtype, layout), Sizing(workload.input_shapes, params)
    )
