"""One of two processes that run ops on DTensors and compare with the same ops on whole tensors."""

import sys
from datetime import timedelta

import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import opsmith.torch

ROWS, WHOLE = Shard(0), Replicate()


def check(mesh, name, tensors, scalars, placements, constant=()):
    """`tensors` holds shapes and placements. `placements` are those of the outputs and then the gradients.

    Where they are given, nothing may pass between the processes.
    """
    function = getattr(opsmith.torch, name)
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

    with CommDebugMode() as traffic:
        got = results(spread)
    if placements:
        assert [tensor.placements[0] for tensor in got] == placements, (name, [t.placements for t in got])
        assert traffic.get_total_counts() == 0, name
    assert_close([tensor.full_tensor() for tensor in got], results(whole), msg=lambda text: f"{name}: {text}")


def main(rank, store):
    distributed.init_process_group("gloo", f"file://{store}", timedelta(seconds=120), world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))
    torch.manual_seed(0)
    weight = ((6,), WHOLE)
    for where in (ROWS, Shard(1)):
        tensors = {"x": ((5, 4, 6), where), "weight": weight, "bias": weight}
        check(mesh, "layer_norm", tensors, {}, [where, where, Partial(), Partial()])

    # The same shapes with other params, modes and absent tensors must not meet a cached rule or value.
    rows = {"x": ((4, 6), ROWS)}
    check(mesh, "layer_norm", rows | {"weight": weight}, {}, [ROWS, ROWS, Partial()])
    check(mesh, "layer_norm", rows | {"bias": weight}, {}, [ROWS, ROWS, Partial()])
    for epsilon in (0.1, 0.5):
        check(
            mesh, "layer_norm", {"x": ((4, 6), Shard(1)), "weight": ((6,), ROWS)}, {"epsilon": epsilon}, None
        )
    check(mesh, "softmax", {"x": ((2, 3, 4), Shard(2))}, {"mode": "channel"}, [Shard(2)] * 2)
    check(mesh, "softmax", {"x": ((2, 3, 4), Shard(2))}, {"mode": "instance"}, None)

    check(mesh, "add_rms_norm", rows | {"residual": ((4, 6), ROWS)}, {}, [ROWS] * 4)
    channels = {"x": ((2, 4, 3), Shard(1))}
    check(mesh, "prelu", channels | {"weight": ((4,), ROWS)}, {}, [Shard(1), Shard(1), ROWS])
    check(mesh, "prelu", channels | {"weight": ((1,), WHOLE)}, {}, [Shard(1), Shard(1), Partial()])
    check(mesh, "group_norm", channels, {"num_groups": 1}, None)
    for where, table in ((Shard(1), ROWS), (Shard(2), WHOLE)):
        tables = dict.fromkeys(("cos", "sin"), ((4, 1, 6), table))
        check(mesh, "rope", {"x": ((3, 4, 2, 6), where)} | tables, {}, [where, where], constant=tables)
    labelled = {"logits": ((4, 6), Shard(1)), "target": (torch.tensor([5, 0, 3, -100]), WHOLE)}
    check(mesh, "cross_entropy", labelled, {}, None, constant=["target"])
    check(mesh, "rrelu", rows, {"seed": 3}, None)
    check(mesh, "soft_margin_loss", rows | {"target": ((4, 6), ROWS)}, {}, None, constant=["target"])
    distributed.destroy_process_group()
    print("all agree")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
