"""`linear_cross_entropy`: a language model's head and loss, a chunk of rows at a time."""

import functools
import math
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn.functional import linear

from opsmith.errors import CallError
from opsmith.loader import load
from opsmith.run import Op

_FEWEST_CHUNKS = 4
_USUAL_ROWS = 256


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    target: Tensor,
    bias: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Literal["mean", "sum", "none"] = "mean",
    label_smoothing: float = 0.0,
    softcap: float | None = None,
    z_loss: float = 0.0,
    scale: float = 1.0,
    chunk_size: int | None = None,
) -> Tensor:
    """The cross-entropy of `scale * (hidden @ weight.T + bias)`, without ever holding all those logits.

    `softcap` first maps each logit z to `softcap * tanh(z / softcap)`, and `z_loss` adds that multiple of
    the squared logsumexp to each row that counts. The loss of 16-bit inputs is float32.
    """
    if torch.is_autocast_enabled(hidden.device.type) and hidden.dtype != torch.float64:
        dtype = torch.get_autocast_dtype(hidden.device.type)
        hidden, weight, bias = hidden.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)
    _check_tensors(hidden, weight, target, bias)
    if reduction not in ("mean", "sum", "none"):
        raise CallError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    if not 0 <= label_smoothing <= 1:
        raise CallError(f"label_smoothing must be between 0 and 1, not {label_smoothing}")
    if softcap is not None and not 0 < softcap < math.inf:
        raise CallError(f"softcap must be positive and finite, or None, not {softcap}")
    if chunk_size is not None and chunk_size < 1:
        raise CallError(f"chunk_size must be at least 1, not {chunk_size}")

    options = (ignore_index, scale, softcap or 0.0, label_smoothing, z_loss, chunk_size or 0)
    tensors = (hidden.reshape(target.numel(), weight.shape[1]), weight, bias, target.flatten().long())
    # float16's small gradients would underflow before the loss scale, which comes with the backward.
    is_early = reduction != "none" and hidden.dtype != torch.float16 and torch.is_grad_enabled()
    loss: Tensor = (_EarlyTotal if is_early else _RowLosses).apply(*tensors, options)  # type: ignore[no-untyped-call]
    if reduction == "none":
        return loss.view(target.shape)
    if reduction == "sum":
        return loss.sum()
    # As in PyTorch, the mean of no rows is NaN, but its gradients are 0.
    count = (target.long() != ignore_index).sum()
    return loss.sum() / count.clamp(min=1) + torch.where(count > 0, 0, math.nan).to(loss.dtype)


def _check_tensors(hidden: Tensor, weight: Tensor, target: Tensor, bias: Tensor | None) -> None:
    if weight.ndim != 2 or hidden.shape[-1:] != weight.shape[1:]:
        shapes = f"{tuple(hidden.shape)} and {tuple(weight.shape)}"
        raise CallError(f"hidden and weight must have shapes (..., width) and (classes, width), not {shapes}")
    if target.shape != hidden.shape[:-1]:
        raise CallError(f"target has shape {tuple(target.shape)} but must have {tuple(hidden.shape[:-1])}")
    if target.is_floating_point() or target.dtype == torch.bool:
        raise CallError(f"target holds the indices of classes, so it cannot be {target.dtype}")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise CallError(f"bias has shape {tuple(bias.shape)} but must have {tuple(weight.shape[:1])}")
    if weight.dtype != hidden.dtype or (bias is not None and bias.dtype != hidden.dtype):
        raise CallError(f"weight and bias must have the type of hidden, {hidden.dtype}")


class _RowLosses(torch.autograd.Function):
    """The rows' upstream gradients may differ, so the backward computes the logits again."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Any, target: Tensor, options: Any) -> Any:
        ctx.save_for_backward(hidden, weight, bias, target)
        ctx.options = options
        return _sweep(hidden, weight, bias, target, None, [False] * 3, *options)[0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        _refuse_second_derivative()
        wanted = list(ctx.needs_input_grad[:3])
        gradients = _sweep(*ctx.saved_tensors, upstream, wanted, *ctx.options)[1:]
        return *(g if is_wanted else None for g, is_wanted in zip(gradients, wanted, strict=True)), None, None


class _EarlyTotal(torch.autograd.Function):
    """A sum's gradients are known but for a factor while the logits are at hand, which spares a product."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Any, target: Tensor, options: Any) -> Any:
        wanted = [tensor is not None and tensor.requires_grad for tensor in (hidden, weight, bias)]
        losses, *gradients = _sweep(hidden, weight, bias, target, None, wanted, *options)
        ctx.save_for_backward(*gradients)
        ctx.dtype = hidden.dtype
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        _refuse_second_derivative()
        # `out` rounds as it stores, with no second float32 copy of the weight's gradient.
        gradients = [
            torch.mul(g, upstream, out=torch.empty_like(g, dtype=ctx.dtype)) if is_wanted else None
            for g, is_wanted in zip(ctx.saved_tensors, ctx.needs_input_grad[:3], strict=True)
        ]
        return *gradients, None, None


def _refuse_second_derivative() -> None:
    if torch.is_grad_enabled() and not torch.compiler.is_compiling():
        raise CallError("linear_cross_entropy has no second derivative, so it does not take create_graph")


@functools.cache
def _token_loss() -> Op[Any, Any]:
    return load(Path(__file__).with_name("token_loss.yaml"))


def _rows_of_chunk(hidden: Tensor, chunk_size: int) -> int:
    """Each chunk passes over all of dweight, so by default its logits are about as large as that."""
    count, width = hidden.shape
    return chunk_size or max(min(max(width, _USUAL_ROWS), -(-count // _FEWEST_CHUNKS)), 1)


def _allocate(hidden: Tensor, weight: Tensor, wanted: list[bool], chunk_size: int) -> list[Tensor]:
    """The losses and the three gradients. Those that add up over many chunks are float32 or wider."""
    wide = torch.promote_types(hidden.dtype, torch.float32)
    has_few_chunks = hidden.shape[0] <= _FEWEST_CHUNKS * _rows_of_chunk(hidden, chunk_size)
    return [
        hidden.new_empty(hidden.shape[0], dtype=wide),
        hidden.new_empty(hidden.shape if wanted[0] else 0),
        hidden.new_zeros(weight.shape if wanted[1] else 0, dtype=hidden.dtype if has_few_chunks else wide),
        hidden.new_zeros(weight.shape[0] if wanted[2] else 0, dtype=wide),
    ]


# An operator, so that torch.compile neither unrolls the chunks nor keeps their logits.
@torch.library.custom_op("opsmith::_linear_cross_entropy", mutates_args=())
def _sweep(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    upstream: Tensor | None,
    wanted: list[bool],
    ignore_index: int,
    scale: float,
    cap: float,
    smoothing: float,
    z_loss: float,
    chunk_size: int,
) -> list[Tensor]:
    """The rows' losses, and the wanted gradients of hidden, weight and bias. No `upstream` means ones."""
    params = {"ignore_index": ignore_index, "scale": scale, "smoothing": smoothing, "z_loss": z_loss}
    params |= {"cap": cap, "capping": "tanh" if cap else "none"}  # type: ignore[dict-item]
    losses, dhidden, dweight, dbias = results = _allocate(hidden, weight, wanted, chunk_size)
    upstream = torch.ones_like(losses) if upstream is None else upstream
    op, count, step = _token_loss(), len(hidden), _rows_of_chunk(hidden, chunk_size)
    with torch.autocast(hidden.device.type, enabled=False):
        for rows in (slice(start, start + step) for start in range(0, count, step)):
            logits = linear(hidden[rows], weight, bias)
            saved = op.forward(logits, target[rows], **params, out={"loss": losses[rows]})._asdict()
            if any(wanted):
                op.backward(upstream[rows], logits=logits, target=target[rows], **saved, **params, out=logits)
                if wanted[0]:
                    torch.mm(logits, weight, out=dhidden[rows])
                if wanted[1]:
                    _add_product(dweight, logits.T, hidden[rows])
                if wanted[2]:
                    dbias += logits.sum(0, dtype=dbias.dtype)
            del logits  # Before the next chunk's are allocated.
    return results


@_sweep.register_fake
def _(
    hidden: Tensor, weight: Tensor, bias: Any, target: Any, upstream: Any, wanted: Any, *options: Any
) -> Any:
    return _allocate(hidden, weight, wanted, options[-1])


def _add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    if total.is_cuda and total.dtype != a.dtype:  # Only a GPU's product takes a wider result.
        torch.addmm(total, a, b, out_dtype=total.dtype, out=total)
    else:
        total.addmm_(a.to(total.dtype), b.to(total.dtype))
