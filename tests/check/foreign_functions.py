"""PyTorch functions for `opsmith test --against`: right ones, and ones with the faults that kernels have."""

import ctypes

import torch
from torch.nn import functional


def rms_norm(x, weight, epsilon):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + epsilon)).to(x.dtype)


def ignores_strides(x, weight, epsilon):
    dense = torch.empty(x.shape).stride()
    fits = x.storage_offset() + x.numel() <= x.untyped_storage().nbytes() // x.itemsize
    return rms_norm(x.as_strided(x.shape, dense) if fits else x, weight, epsilon)


class _EvenUpstream(torch.autograd.Function):
    @staticmethod
    def forward(ctx, y):
        return y.clone()

    @staticmethod
    def backward(ctx, dy):
        return dy.flatten()[0].expand(dy.shape) if dy.numel() else dy


def assumes_an_even_upstream(x, weight, epsilon):
    return _EvenUpstream.apply(rms_norm(x, weight, epsilon))


def squares_in_its_own_type(x, weight, epsilon):
    return x * torch.rsqrt(x.square().float().mean(-1, keepdim=True) + epsilon) * weight


def is_off_by_a_little(x, weight, epsilon):
    return rms_norm(x, weight, epsilon) * 1.0001


def takes_only_float32(x, weight, epsilon):
    if x.dtype != torch.float32:
        raise ValueError("x must be float32")
    return rms_norm(x, weight, epsilon)


def takes_nothing(x, weight, epsilon):
    raise NotImplementedError


def views_its_input(x, weight, epsilon):
    return rms_norm(x.view(-1).view(x.shape), weight, epsilon)


def reads_a_null_pointer(x, weight, epsilon):
    if x.numel() > 30_000:
        ctypes.string_at(0)
    return rms_norm(x, weight, epsilon)


def lacks_a_param(x, weight):
    return x * weight


def swiglu(gate, up):
    return functional.silu(gate) * up


def cross_entropy(logits, target, ignore_index):
    rows = logits.reshape(target.numel(), logits.shape[-1])
    losses = functional.cross_entropy(rows, target.flatten(), ignore_index=ignore_index, reduction="none")
    return losses.reshape(target.shape)


def log_softmax(x, dim):
    return x.log_softmax(dim)


def overflowing_log_softmax(x, dim):
    return x - x.float().exp().sum(dim, keepdim=True).log()
