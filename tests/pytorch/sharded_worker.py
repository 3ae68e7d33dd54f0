"""One of two processes that run ops on DTensors and compare with the same ops on whole tensors."""

import sys
from datetime import timedelta
from pathlib import Path

import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import opsmith.torch

ROWS, COLUMNS, WHOLE = Shard(0), Shard(1), Replicate()


class Traffic(TorchDispatchMode):
    """Counts the bytes that this rank hands to collectives."""

    bytes = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented  # The calls that it makes come here next.
        if "c10d" in operator.namespace and not operator.name().endswith(("wait_tensor", "_autograd")):
            self.bytes += sum(leaf.nbytes for leaf in tree_leaves(args) if torch.is_tensor(leaf))
        return operator(*args, **kwargs or {})


def check(mesh, name, tensors, scalars, placements, constant=(), sent=0):
    """`tensors` holds shapes and placements. `placements` are those of the outputs and then the gradients.

    Where they are given, both passes together must send just `sent` numbers.
    """
    function = getattr(opsmith.torch, name) if isinstance(name, str) else name
    whole = {
        key: torch.randn(shape, dtype=torch.float64) if isinstance(shape, tuple) else shape
        for key, (shape, _) in tensors.items()
    }
    spread = {key: distribute_tensor(whole[key], mesh, [where]) for key, (_, where) in tensors.items()}

    def results(inputs):
        wrt = [tensor.requires_grad_() for key, tensor in inputs.items() if key not in constant]
        outputs = function(**inputs, **scalars)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return [*outputs, *torch.autograd.grad(outputs, wrt, [output.detach().cos() for output in outputs])]

    with Traffic() as traffic:
        got = results(spread)
    if placements:
        assert [tensor.placements[0] for tensor in got] == placements, (name, [t.placements for t in got])
        assert traffic.bytes == 8 * sent, (name, traffic.bytes / 8)
    else:
        assert traffic.bytes > 0, name
    assert_close([tensor.full_tensor() for tensor in got], results(whole), msg=lambda text: f"{name}: {text}")


def independent_axes(mesh):
    weight = ((6,), WHOLE)
    for where in (ROWS, Shard(1)):
        tensors = {"x": ((5, 4, 6), where), "weight": weight, "bias": weight}
        check(mesh, "layer_norm", tensors, {}, [where, where, Partial(), Partial()])

    rows = {"x": ((4, 6), ROWS)}
    check(mesh, "layer_norm", rows | {"weight": weight}, {}, [ROWS, ROWS, Partial()])
    check(mesh, "layer_norm", rows | {"bias": weight}, {}, [ROWS, ROWS, Partial()])
    check(mesh, "softmax", {"x": ((2, 3, 4), Shard(2))}, {"mode": "channel"}, [Shard(2)] * 2)
    check(mesh, "add_rms_norm", rows | {"residual": ((4, 6), ROWS)}, {}, [ROWS] * 4)
    channels = {"x": ((2, 4, 3), Shard(1))}
    check(mesh, "prelu", channels | {"weight": ((4,), ROWS)}, {}, [Shard(1), Shard(1), ROWS])
    check(mesh, "prelu", channels | {"weight": ((1,), WHOLE)}, {}, [Shard(1), Shard(1), Partial()])
    for where, table in ((Shard(1), ROWS), (Shard(2), WHOLE)):
        tables = dict.fromkeys(("cos", "sin"), ((4, 1, 6), table))
        check(mesh, "rope", {"x": ((3, 4, 2, 6), where)} | tables, {}, [where, where], constant=tables)
    # A split axis is gathered.
    check(mesh, "group_norm", channels, {"num_groups": 1}, None)


def reduced_axes(mesh):
    """No length divides evenly, and in the last call one rank holds nothing."""
    pairs = dict.fromkeys(("x", "target"), ((101, 7), ROWS))
    check(mesh, "soft_margin_loss", pairs, {"reduction": "mean"}, [WHOLE, ROWS], ["target"], sent=1)

    # A row sends its maximum, whether that is NaN, its sum and its label's logit.
    labelled = {"logits": ((4, 1001), COLUMNS), "target": (torch.tensor([1000, 0, 501, -100]), WHOLE)}
    check(mesh, "cross_entropy", labelled, {}, [WHOLE, COLUMNS], ["target"], sent=4 * 4)

    function = opsmith.torch.register(opsmith.load(Path(__file__).with_name("dropout_layer_norm.yaml")))
    for shape in ((5, 3, 101), (1, 3, 8)):
        tensors = {"x": (shape, ROWS), "weight": (shape[-1:], WHOLE)}
        check(mesh, function, tensors, {"seed": 3}, [ROWS, ROWS, Partial()])


def reduced_inner_dimensions(mesh):
    function = opsmith.torch.register(opsmith.load(Path(__file__).with_name("dropout_layer_norm.yaml")))
    tensors = {"x": ((3, 101), COLUMNS), "weight": ((101,), ROWS)}
    check(mesh, function, tensors, {"seed": 3}, [COLUMNS, COLUMNS, ROWS], sent=3 * 4)
    tensors = {"x": ((3, 5, 8), COLUMNS), "weight": ((8,), WHOLE)}
    check(mesh, function, tensors, {"seed": 4}, [COLUMNS, COLUMNS, Partial()])


def main(rank, store, cases):
    distributed.init_process_group("gloo", f"file://{store}", timedelta(seconds=600), world_size=2, rank=rank)
    torch.manual_seed(0)
    globals()[cases](init_device_mesh("cpu", (2,)))
    distributed.destroy_process_group()
    print("all agree")


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
