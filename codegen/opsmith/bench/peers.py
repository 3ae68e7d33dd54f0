"""What a user would run instead: PyTorch's own op, torch.compile of it, and Liger's kernel."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
from torch.nn import functional

from opsmith.bench.suites import SUITES, is_ours
from opsmith.bench.torch_reference import Forward, has_reference, reference_forward
from opsmith.bench.workload import Workload

# Each takes the op's inputs and params by name, and returns its outputs in order.
Peer = Callable[..., Any]


def _layer_norm(x: Any, weight: Any, bias: Any, epsilon: float, **_: Any) -> Any:
    return functional.layer_norm(x, weight.shape, weight, bias, epsilon)


def _rope(x: Any, cos: Any, sin: Any) -> Any:
    return x * cos + torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2) * sin


def _liger_layer_norm(x: Any, weight: Any, bias: Any, epsilon: float, **_: Any) -> Any:
    from liger_kernel.ops.layer_norm import LigerLayerNormFunction

    return LigerLayerNormFunction.apply(x, weight, bias, epsilon)


def _liger_rms_norm(x: Any, weight: Any, epsilon: float) -> Any:
    from liger_kernel.ops.rms_norm import LigerRMSNormFunction

    # No offset, fp32 arithmetic throughout, and a backward that leaves dy alone.
    return LigerRMSNormFunction.apply(x, weight, epsilon, 0.0, "gemma", False)


def _in_type_of(x: Any, *weights: Any) -> list[Any]:
    return [weight.to(x.dtype) for weight in weights]


def _fused_adamw(
    parameter: Any, gradient: Any, exp_avg: Any, exp_avg_sq: Any, step: Any, **rates: Any
) -> Any:
    state: tuple[list[Any], ...] = [parameter], [gradient], [exp_avg], [exp_avg_sq], [], [step]
    torch._fused_adamw_(*state, eps=rates.pop("epsilon"), amsgrad=False, maximize=False, **rates)
    return parameter, exp_avg, exp_avg_sq


def _pooling(x: Any, kind: str, **sizes: Any) -> Any:
    window, stride, pad = ((sizes[f"{name}_h"], sizes[f"{name}_w"]) for name in ("window", "stride", "pad"))
    return (functional.max_pool2d if kind == "max" else functional.avg_pool2d)(x, window, stride, pad)


def _reduce(x: Any, operation: str, **_: Any) -> Any:
    return {"add": x.sum, "max": x.amax, "argmax": x.max, "norm2": partial(x.norm, 2)}[operation](-1)


def _causal_conv_silu(x: Any, weight: Any, bias: Any) -> Any:
    padded = functional.pad(x, (weight.shape[1] - 1, 0))
    return functional.silu(functional.conv1d(padded, weight[:, None], bias, groups=len(weight)))


_PYTORCH: dict[str, Peer] = {
    "layer_norm": _layer_norm,
    "add_layer_norm": lambda x, x2, **rest: _layer_norm(x + x2, **rest),
    "t5_layer_norm": lambda x, weight, epsilon: functional.rms_norm(x, weight.shape, weight, epsilon),
    "log_softmax": lambda x, dim: functional.log_softmax(x, dim),
    "prelu": lambda x, weight, **_: functional.prelu(x, weight),
    "rope": _rope,
    "elu": lambda x, alpha, **_: functional.elu(x, alpha),
    "mean_variance": lambda x, correction, **_: torch.var_mean(x, (2, 3), correction=correction)[::-1],
    "adamw": _fused_adamw,
    "causal_conv_silu": _causal_conv_silu,
    "embedding": lambda ids, weight: functional.embedding(ids, weight),
    "topk_router": lambda logits, k, **_: logits.softmax(-1).topk(k),
    "batch_norm": lambda x, weight, bias, running_mean, running_var, **_: functional.batch_norm(
        x, running_mean, running_var, weight, bias, True
    ),
    "pooling": _pooling,
    "reduce": _reduce,
    "training_batch_norm": lambda x, weight, bias: functional.batch_norm(x, None, None, weight, bias, True),
    "affine_instance_norm": lambda x, weight, bias: functional.instance_norm(x, weight=weight, bias=bias),
    "group_norm_silu": lambda x, weight, bias: functional.silu(
        functional.group_norm(x, 32, *_in_type_of(x, weight, bias))
    ),
    "offset_norm": lambda x, weight: functional.rms_norm(x, weight.shape, (1 + weight).to(x.dtype), 1e-6),
    "geglu": lambda x, gate: x * functional.gelu(gate, approximate="tanh"),
    "smoothed_cross_entropy": lambda x, label: functional.cross_entropy(
        x, label, reduction="none", label_smoothing=0.1
    ),
}
_LIGER: dict[str, Peer] = {"layer_norm": _liger_layer_norm, "t5_layer_norm": _liger_rms_norm}


def peer_forwards(workload: Workload, device: str = "cuda") -> Iterator[tuple[str, Forward]]:
    """An op that PyTorch lacks, or that is given other params, is written out in PyTorch's operations."""
    spec = workload.spec
    is_stock = is_ours(spec) and workload.case.options in _stock_options(spec.name)
    # PyTorch's fused AdamW takes only moments of the parameter's type.
    is_stock &= _PYTORCH.get(spec.name) is not _fused_adamw or workload.case.dtype == "float32"
    if is_stock and spec.name in _PYTORCH:
        eager = _forward(workload, _PYTORCH[spec.name])
    elif has_reference(workload.variant):
        written_out = reference_forward(workload.variant, workload.geometry, workload.params, device)
        eager = _narrowed(workload, written_out)
    else:
        return
    yield "eager", eager
    torch._dynamo.reset()
    # The same backward is run many times, so it may not use up its saved tensors.
    with torch._functorch.config.patch(donated_buffer=False):
        yield "compile", torch.compile(eager, dynamic=False)
    if is_stock and spec.name in _LIGER and find_spec("liger_kernel"):
        yield "liger", _forward(workload, _LIGER[spec.name])


def _stock_options(op: str) -> list[Mapping[str, str]]:
    """Those for which the table has a peer."""
    return [{}, *(case.options for cases in SUITES.values() for case in cases if case.op == op)]


def _narrowed(workload: Workload, forward: Forward) -> Forward:
    """A float32 weight would otherwise make the peer write float32."""
    types = {t.name: getattr(torch, workload.dtype_of(t.name)) for t in workload.variant.outputs}
    return lambda inputs: {name: output.to(types[name]) for name, output in forward(inputs).items()}


def _forward(workload: Workload, peer: Peer) -> Forward:
    names, params = [tensor.name for tensor in workload.variant.outputs], workload.options

    def forward(inputs: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        outputs = peer(**inputs, **params)
        return dict(zip(names, outputs if len(names) > 1 else [outputs], strict=True))

    return forward
