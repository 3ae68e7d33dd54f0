"""PyTorch's norms and PReLU on our kernels. They differ in `forward` alone, so state dicts carry over."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from opsmith import ops
from opsmith.errors import CallError
from opsmith.torch.registry import register

_layer_norm = register(ops.layer_norm)
_t5_layer_norm = register(ops.t5_layer_norm)
_group_norm = register(ops.group_norm)
_prelu = register(ops.prelu)

Model = TypeVar("Model", bound=nn.Module)


def _check_rows(input: Tensor, normalized_shape: tuple[int, ...]) -> None:
    if input.shape[input.ndim - len(normalized_shape) :] != normalized_shape:
        raise CallError(f"the input has shape {tuple(input.shape)} but must end in {normalized_shape}")


def _beside(input: Tensor, parameter: Tensor | None) -> Tensor | None:
    """The kernels take a weight of the input's type or of float32, and PyTorch's modules take more mixes."""
    return parameter if parameter is None or parameter.dtype == input.dtype else parameter.float()


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        _check_rows(input, self.normalized_shape)
        weight, bias = _beside(input, self.weight), _beside(input, self.bias)
        output: Tensor = _layer_norm(input, weight, bias, self.eps, -len(self.normalized_shape))
        return output


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        if x.is_complex():
            return super().forward(x)
        _check_rows(x, self.normalized_shape)
        epsilon = self.eps
        if epsilon is None:
            epsilon = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
        rows, weight = x.flatten(-len(self.normalized_shape)), _beside(x, self.weight)
        output: Tensor = _t5_layer_norm(rows, None if weight is None else weight.flatten(), epsilon)
        return output if len(self.normalized_shape) == 1 else output.reshape(x.shape)


class GroupNorm(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        weight, bias = _beside(input, self.weight), _beside(input, self.bias)
        output: Tensor = _group_norm(input, weight, bias, self.num_groups, self.eps)
        return output


class PReLU(nn.PReLU):
    def forward(self, input: Tensor) -> Tensor:
        # With fewer than two dimensions there is one channel.
        output: Tensor = _prelu(
            input if input.ndim > 1 else input.reshape(-1, 1), _beside(input, self.weight)
        )
        return output if input.ndim > 1 else output.reshape(input.shape)


_REPLACEMENTS: dict[type, type] = {ours.__mro__[1]: ours for ours in (LayerNorm, RMSNorm, GroupNorm, PReLU)}


def replace_modules(model: Model) -> Model:
    """Turn a model's norms and PReLUs into ours, in place. Subclasses of them are left alone."""
    for module in model.modules():
        if type(module) in _REPLACEMENTS:
            module.__class__ = _REPLACEMENTS[type(module)]
    return model
