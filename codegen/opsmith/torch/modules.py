"""PyTorch's norms and PReLU on our kernels. They differ in `forward` alone, so state dicts carry over."""

from typing import Any, TypeVar

import torch
from torch import Tensor, fx, nn

from opsmith import ops
from opsmith.errors import CallError
from opsmith.torch.registry import register

_layer_norm = register(ops.layer_norm)
_t5_layer_norm = register(ops.t5_layer_norm)
_group_norm = register(ops.group_norm)
_batch_norm = register(ops.batch_norm)
_prelu = register(ops.prelu)

Model = TypeVar("Model", bound=nn.Module)


def _check_rows(input: Tensor, normalized_shape: tuple[int, ...]) -> None:
    if input.shape[input.ndim - len(normalized_shape) :] != normalized_shape:
        raise CallError(f"the input has shape {tuple(input.shape)} but must end in {normalized_shape}")


def _beside(input: Tensor, parameter: Tensor | None) -> Tensor | None:
    """The kernels take a weight of the input's type or of float32, and PyTorch's modules take more mixes."""
    return parameter if parameter is None or parameter.dtype == input.dtype else parameter.float()


# torch.fx cannot follow a test of a shape or a type, so it is to record each of these as one call.


@fx.wrap
def _apply_layer_norm(
    input: Tensor, shape: tuple[int, ...], weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    _check_rows(input, shape)
    output: Tensor = _layer_norm(input, _beside(input, weight), _beside(input, bias), epsilon, -len(shape))
    return output


@fx.wrap
def _apply_rms_norm(
    x: Tensor, shape: tuple[int, ...], weight: Tensor | None, epsilon: float | None
) -> Tensor:
    if x.is_complex():
        return nn.functional.rms_norm(x, list(shape), weight, epsilon)
    _check_rows(x, shape)
    if epsilon is None:
        epsilon = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    weight = _beside(x, weight)
    if len(shape) == 1:
        output: Tensor = _t5_layer_norm(x, weight, epsilon)
        return output
    flat: Tensor = _t5_layer_norm(
        x.flatten(-len(shape)), None if weight is None else weight.flatten(), epsilon
    )
    return flat.reshape(x.shape)


@fx.wrap
def _apply_group_norm(
    input: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    output: Tensor = _group_norm(input, _beside(input, weight), _beside(input, bias), groups, epsilon)
    return output


@fx.wrap
def _apply_batch_norm(
    input: Tensor,
    running: tuple[Tensor | None, Tensor | None],
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    epsilon: float,
) -> Tensor:
    # Statistics are updated in place, so they cannot be cast. PyTorch also words the error for a lone value.
    is_mixed = any(t is not None and t.dtype not in (input.dtype, torch.float32) for t in running)
    if is_mixed or input.numel() <= input.shape[1]:
        return nn.functional.batch_norm(input, *running, weight, bias, training, momentum, epsilon)
    parameters = _beside(input, weight), _beside(input, bias)
    phase = "train" if training else "eval"
    output: Tensor = _batch_norm(input, *parameters, *running, momentum, epsilon, phase=phase)
    return output


@fx.wrap
def _apply_prelu(input: Tensor, weight: Tensor) -> Tensor:
    # With fewer than two dimensions there is one channel.
    output: Tensor = _prelu(input if input.ndim > 1 else input.reshape(-1, 1), _beside(input, weight))
    return output if input.ndim > 1 else output.reshape(input.shape)


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return _apply_layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        return _apply_rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        return _apply_group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


def _batch_norm_forward(self: Any, input: Tensor) -> Tensor:
    self._check_input_dim(input)
    momentum = self.momentum or 0.0
    if self.training and self.track_running_stats and self.num_batches_tracked is not None:
        self.num_batches_tracked.add_(1)
        momentum = 1 / float(self.num_batches_tracked) if self.momentum is None else momentum
    is_frozen = self.training and not self.track_running_stats
    running = (None, None) if is_frozen else (self.running_mean, self.running_var)
    training = self.training or self.running_mean is None
    return _apply_batch_norm(input, running, self.weight, self.bias, training, momentum, self.eps)


class BatchNorm1d(nn.BatchNorm1d):
    forward = _batch_norm_forward


class BatchNorm2d(nn.BatchNorm2d):
    forward = _batch_norm_forward


class BatchNorm3d(nn.BatchNorm3d):
    forward = _batch_norm_forward


class PReLU(nn.PReLU):
    def forward(self, input: Tensor) -> Tensor:
        return _apply_prelu(input, self.weight)


_OURS = (LayerNorm, RMSNorm, GroupNorm, BatchNorm1d, BatchNorm2d, BatchNorm3d, PReLU)
_REPLACEMENTS: dict[type, type] = {ours.__mro__[1]: ours for ours in _OURS}


def replace_modules(model: Model) -> Model:
    """Turn a model's norms and PReLUs into ours, in place. Subclasses of them are left alone."""
    for module in model.modules():
        if type(module) in _REPLACEMENTS:
            module.__class__ = _REPLACEMENTS[type(module)]
    return model
