"""Compares the trace of a PyTorch function with the function itself, in values and in gradients."""

import functools
import warnings
from dataclasses import replace

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import opsmith
from opsmith.bench.torch_reference import reference_forward
from opsmith.check.geometry import Geometry
from opsmith.derive import stabilised, vjp
from opsmith.spec import parse_spec


@functools.lru_cache(maxsize=64)
def _parsed(text):
    return parse_spec(text)


@functools.lru_cache(maxsize=64)
def _backward(text):
    return vjp(_parsed(text).variants[0])


def by_reference(text, tensors, upstream):
    """Evaluates the spec's forward and its derived backward with PyTorch. Nothing is compiled."""
    (variant,) = _parsed(text).variants
    given = {declared.name: tensor for declared, tensor in zip(variant.inputs, tensors, strict=True)}
    params = {param.name: param.default for param in variant.params}
    geometry = Geometry.of(variant, {name: tuple(tensor.shape) for name, tensor in given.items()}, params)
    types = {name: str(tensor.dtype).removeprefix("torch.") for name, tensor in given.items()}
    for declared in variant.inputs:
        assert given[declared.name].shape == geometry.shape(declared), f"the spec refuses {declared.name}"
    # As in a kernel, the arithmetic is wider than the 16-bit types.
    given = {name: t.float() if t.is_floating_point() and t.itemsize < 4 else t for name, t in given.items()}
    whole = replace(stabilised(variant), outputs=variant.results, saved=())
    results = reference_forward(whole, geometry, params, "cpu", types)(given)
    outputs = [results[output.name] for output in variant.outputs]
    if not (variant.wrt and variant.upstream):
        return outputs, [None] * len(tensors)
    seeds = {f"d{output.name}": seed for output, seed in zip(variant.outputs, upstream, strict=False)}
    gradients = reference_forward(_backward(text), geometry, params, "cpu", types)(given | results | seeds)
    return outputs, [gradients.get(f"d{declared.name}") for declared in variant.inputs]


def by_kernels(text, tensors, upstream):
    """Compiles the spec, and runs its kernels."""
    (variant,) = _parsed(text).variants
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        op = opsmith.load(_parsed(text))
    given = {declared.name: tensor.clone() for declared, tensor in zip(variant.inputs, tensors, strict=True)}
    results = op.forward(**given)._asdict()
    outputs = [results[output.name] for output in variant.outputs]
    if not (variant.wrt and variant.upstream):
        return outputs, [None] * len(tensors)
    known = given | results
    seeds = {
        f"d{o.name}": seed
        for o, seed in zip(variant.outputs, upstream, strict=False)
        if o.name in variant.upstream
    }
    read = {name: known[name] for name in op.signature.accepted["backward"] if name in known}
    gradients = op.backward(**seeds, **read)._asdict()
    return outputs, [gradients.get(f"d{declared.name}") for declared in variant.inputs]


def compare(text, function, tensors, evaluate=by_reference, tolerance=1e-6):
    """Raises an AssertionError that starts with `values` or `gradients` if the spec differs."""
    leaves = [tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in tensors]
    returned = function(*tree_map_only(torch.Tensor, torch.clone, leaves))
    expected = list(
        {id(leaf): leaf for leaf in tree_leaves(returned) if isinstance(leaf, torch.Tensor)}.values()
    )
    generator = torch.Generator().manual_seed(0)
    upstream = [(torch.randn(y.shape, generator=generator) * y.requires_grad).to(y.dtype) for y in expected]
    outputs, gradients = evaluate(text, [leaf.detach() for leaf in leaves], upstream)

    def check(what, ours, theirs, like):
        narrowest = max(
            [torch.finfo(t.dtype).eps for t in (*like, theirs) if t.is_floating_point()], default=0
        )
        allowed = max(tolerance, 4 * narrowest) if theirs.is_floating_point() else 0
        torch.testing.assert_close(
            ours.to(theirs.dtype),
            theirs,
            rtol=allowed,
            atol=allowed,
            equal_nan=True,
            msg=f"{what}: {{}}".format,
        )

    assert len(outputs) >= len(expected), "values: an output is missing"
    for ours, theirs in zip(outputs, expected, strict=False):
        check("values", ours, theirs.detach(), ())
    wanted = [
        (leaf, gradient) for leaf, gradient in zip(leaves, gradients, strict=True) if leaf.requires_grad
    ]
    pairs = [(y, seed) for y, seed in zip(expected, upstream, strict=True) if y.requires_grad]
    if wanted and pairs:
        ys, seeds = zip(*pairs, strict=True)
        found = torch.autograd.grad(ys, [leaf for leaf, _ in wanted], seeds, materialize_grads=True)
        for (_, ours), theirs in zip(wanted, found, strict=True):
            check("gradients", torch.zeros_like(theirs) if ours is None else ours, theirs, expected)
