"""A causal language model's head and loss become one `linear_cross_entropy`.

The model's own forward still runs, but its head gives a few chosen numbers in place of the logits. What
has become of those when they reach the loss shows how the model scales and caps its logits.
"""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from opsmith.errors import SpecError
from opsmith.torch.chunked_loss import linear_cross_entropy
from opsmith.torch.patching.trial import Arguments, Forward, Kind, require_close, sample_tokens, twin_of

# Too small for any cap to bend, too large for any to let through, and some between.
_PROBE = (2.0**-20, 2.0**60, -300.0, -20.0, -1.0, 0.0, 3.0, 40.0)


def _head_name(model: Any) -> str | None:
    head = model.get_output_embeddings()
    return next((name for name, child in model.named_children() if child is head), None)


def _label(model: nn.Module) -> str | None:
    is_language_model = hasattr(type(model), "loss_function") and hasattr(type(model), "generate")
    takes_labels = is_language_model and "labels" in inspect.signature(type(model).forward).parameters
    return "loss" if takes_labels and _head_name(model) else None


def _is_plain(head: nn.Module) -> bool:
    """Whether calling it is only a product with its weight, which an adapter or a hook would change."""
    hooks = (head._forward_hooks, head._forward_pre_hooks, head._backward_hooks, head._backward_pre_hooks)
    is_linear = type(head) is nn.Linear and "forward" not in vars(head)
    return is_linear and type(head.weight) is nn.Parameter and not any(hooks)


def _scale_and_cap(seen: Tensor) -> tuple[float, float | None]:
    probe = torch.tensor(_PROBE, dtype=torch.float64, device="cpu")
    if seen.numel() == len(probe):
        found = seen.flatten().to(probe)
        scale, cap = (found[0] / probe[0]).item(), found[1].item()
        if torch.allclose(found, scale * probe, atol=0):
            return scale, None
        if torch.allclose(found, cap * torch.tanh(scale * probe / cap), atol=0):
            return scale, cap
    raise SpecError("the model does more to its logits than to scale and to cap them")


class _Step:
    """Stands for the head and for the loss function, in one call of the model."""

    def __init__(self, head: Any) -> None:
        self._head = head
        self.hidden: Tensor | None = None
        self.logits: Tensor | None = None

    def project(self, hidden: Tensor) -> Tensor:
        if self.hidden is not None:
            raise SpecError("the model calls its head more than once")
        self.hidden = hidden
        return torch.tensor([[_PROBE]], dtype=torch.float64, device="cpu")

    def loss(
        self,
        logits: Tensor,
        labels: Tensor,
        vocab_size: int,
        num_items_in_batch: Tensor | int | None = None,
        ignore_index: int = -100,
        shift_labels: Tensor | None = None,
        **_: Any,
    ) -> Tensor:
        """Hugging Face's `ForCausalLMLoss`."""
        assert self.hidden is not None, "logits come from the head"
        self.logits, (scale, cap) = logits, _scale_and_cap(logits)
        if shift_labels is None:
            shift_labels = nn.functional.pad(labels[..., 1:], (0, 1), value=ignore_index)
        loss = linear_cross_entropy(
            self.hidden,
            self._head.weight,
            shift_labels.to(self.hidden.device).reshape(self.hidden.shape[:-1]),
            self._head.bias,
            ignore_index=ignore_index,
            reduction="mean" if num_items_in_batch is None else "sum",
            softcap=cap,
            scale=scale,
        ).float()
        if isinstance(num_items_in_batch, Tensor):
            num_items_in_batch = num_items_in_batch.to(loss.device)
        return loss if num_items_in_batch is None else loss / num_items_in_batch


def _without_logits(model: Any, *args: Any, **kwargs: Any) -> Any:
    head = model.get_output_embeddings()
    step = _Step(head)
    changes = {str(_head_name(model)): twin_of(head, forward=step.project), "_loss_function": step.loss}
    output = type(model).forward(twin_of(model, **changes), *args, **kwargs)
    if step.logits is None:
        raise SpecError("the model does not pass its logits to its loss_function")
    if isinstance(output, tuple):
        return tuple(None if item is step.logits else item for item in output)
    return type(output)(**{name: item for name, item in output.items() if name != "logits"})


def _has_usual_loss(model: Any) -> bool:
    return getattr(model.loss_function, "__name__", None) == "ForCausalLMLoss"


def _training_step(model: Any, *args: Any, **kwargs: Any) -> Any:
    """Evaluation keeps its logits, which metrics need."""
    is_step = model.training and kwargs.get("labels") is not None
    if is_step and _is_plain(model.get_output_embeddings()) and _has_usual_loss(model):
        return _without_logits(model, *args, **kwargs)
    return type(model).forward(model, *args, **kwargs)


def _forward(_: nn.Module) -> Forward:
    return _training_step


def _check(model: Any, _: Arguments | None) -> None:
    head, tokens = model.get_output_embeddings(), sample_tokens(model)
    if not _is_plain(head):
        raise SpecError("the model's head is no plain Linear")
    if not _has_usual_loss(model):
        raise SpecError("the model has a loss_function of its own")
    hidden: list[Tensor] = []

    def as_leaf(_: nn.Module, args: tuple[Tensor]) -> Tensor:
        hidden.append(args[0].detach().requires_grad_())
        return hidden[-1]

    arguments = {"input_ids": tokens, "labels": tokens.flip(1) % head.out_features, "use_cache": False}
    with torch.enable_grad(), head.register_forward_pre_hook(as_leaf):
        losses = [forward(model, **arguments)[0] for forward in (type(model).forward, _without_logits)]
    # A new model's loss hardly depends on the labels, but its gradient does.
    gradients = torch.autograd.grad(losses, hidden)
    require_close("losses", losses[:1], losses[1:], torch.finfo(head.weight.dtype).eps)
    require_close("gradients", gradients[:1], gradients[1:])


KIND = Kind(_label, _forward, _check)
