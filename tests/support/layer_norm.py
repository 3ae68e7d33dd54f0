"""Both passes of layer norm in one step, for tests that vary only what it is given."""

from support import pytorch_ops
from support.catalogue_ops import catalogue_op
from support.tensors import assert_close


def run_layer_norm(x, weight, bias, dy, op=None):
    op = op or catalogue_op("layer_norm")
    forward = op.forward(x=x, weight=weight, bias=bias)
    backward = op.backward(dy=dy, x=x, weight=weight, mean=forward.mean, rstd=forward.rstd)
    return op.named(forward) | op.named(backward)


def assert_layer_norm_is_right(x, weight, bias, dy, op=None):
    results = run_layer_norm(x, weight, bias, dy, op)
    exact = {"x": x, "weight": weight, "bias": bias}
    exact = {name: given.double().detach().requires_grad_() for name, given in exact.items()}
    outputs, saved = pytorch_ops.layer_norm(**exact)
    outputs["y"].backward(dy.double())
    conditioning = max(1.0, saved["rstd"].max().item())
    for name, want in (outputs | saved | {f"d{name}": given.grad for name, given in exact.items()}).items():
        assert_close(results[name], want, name, conditioning)
    return results
