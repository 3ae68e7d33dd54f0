"""Benchmarks on a GPU through PyTorch, for CUDA or for ROCm."""

import math
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile

from opsmith.bench.machine import COPY_BYTES, REPEATS, WARM_UPS, Tensors, Work, check_small
from opsmith.bench.peers import peer_forwards
from opsmith.bench.teardown import skip_native_destructors
from opsmith.bench.torch_reference import Forward, has_reference, reference_forward
from opsmith.bench.workload import Workload
from opsmith.check.values import find_domain
from opsmith.errors import OpsmithError
from opsmith.run import LaunchChoice, Op
from opsmith.signature import DIRECTIONS, Direction
from opsmith.spec.model import gradient_name

# The error's norm over the result's, in units of the type's epsilon. `opsmith test` is the fine check.
_TOLERANCES = {"float16": 4, "bfloat16": 4, "float32": 64, "float64": 64}
_PROFILER_TRIES = 10


class TorchMachine:
    method = f"sum of kernel durations in PyTorch {torch.__version__}'s profiler, mean of {REPEATS} calls"

    def __init__(self) -> None:
        self.device = torch.cuda.get_device_name()
        torch.manual_seed(0)

    def fit(self, workload: Workload) -> Workload:
        return workload

    def tensors(self, workload: Workload, names: list[str]) -> dict[str, Any]:
        return {name: _random(workload, name) for name in names}

    def complaints(
        self, op: Op[Any, Any], workload: Workload, tensors: Tensors, choice: LaunchChoice | None
    ) -> list[str]:
        """Compares at full size with the spec in PyTorch's own operations, in a wider type."""
        variant = workload.variant
        # A norm of the error says nothing of indices or quantised values, and state would be overwritten.
        if not has_reference(variant) or variant.overwritten or any(t.dtype for t in variant.outputs):
            return check_small(op, workload, choice)
        got = dict(tensors)
        for direction in DIRECTIONS if "backward" in workload.directions else DIRECTIONS[:1]:
            given = got if direction == "backward" else {name: got[name] for name in workload.input_shapes}
            results = op.named(op.call(direction, {**given, **workload.options}, choice=choice))
            got |= {name: result for name, result in results.items() if result is not None}
        dtype = getattr(torch, workload.case.dtype)
        wide = torch.float32 if dtype.itemsize == 2 else torch.float64
        widened = {name: t.to(wide) if t.is_floating_point() else t for name, t in tensors.items()}
        reference = reference_forward(workload.variant, workload.geometry, workload.params)
        passes = dict(_passes(workload, reference, widened))
        limit = _TOLERANCES[workload.case.dtype] * torch.finfo(dtype).eps
        complaints = []
        for work in passes.values():
            for name, want in work().items():
                want = want.detach().to(wide)
                error, size = (got[name].to(wide) - want).norm().item(), want.norm().item()
                if not error <= limit * size:
                    complaints.append(f"{name} is off by {error:.3g} in a norm of {size:.3g}")
        return complaints

    def peers(self, workload: Workload, tensors: Tensors) -> Iterator[tuple[str, Direction, Work]]:
        for name, forward in peer_forwards(workload):
            try:
                passes = list(_passes(workload, forward, tensors))
                for _, work in passes:
                    work()
            except Exception as error:  # each peer has limits, and exceptions, of its own
                print(f"{name} is left out at {workload.label}: {error}", file=sys.stderr)
                continue
            for direction, work in passes:
                yield name, direction, work

    def copy(self) -> tuple[Work, int]:
        source = torch.randn(COPY_BYTES // 2, device="cuda", dtype=torch.bfloat16)
        return partial(torch.empty_like(source).copy_, source), 2 * COPY_BYTES

    def microseconds(self, work: Work) -> float:
        # The profiler now and then drops a record, or all of them, so each kernel counts by its mean.
        for _ in range(_PROFILER_TRIES):
            if kernels := _profiled_kernels(work):
                return float(
                    sum(k.self_device_time_total / k.count * math.ceil(k.count / REPEATS) for k in kernels)
                )
        raise OpsmithError(
            f"PyTorch's profiler recorded no kernel in {_PROFILER_TRIES} tries; is another profiler attached?"
        )


def _profiled_kernels(work: Work) -> list[Any]:
    for _ in range(WARM_UPS):
        work()
    torch.cuda.synchronize()
    # Without `acc_events` it warns of cycles, of which there is only one here.
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as recording:
        for _ in range(REPEATS):
            work()
        torch.cuda.synchronize()
    skip_native_destructors()
    return [event for event in recording.key_averages() if event.self_device_time_total]


def _random(workload: Workload, name: str) -> torch.Tensor:
    tensor, shape = workload.variant.tensors[name], workload.shapes[name]
    dtype = getattr(torch, workload.dtype_of(name))
    if not tensor.is_float:
        count = 2 if dtype.itemsize == 1 else workload.reach_of(name)
        return torch.randint(count, shape, device="cuda").to(dtype)
    low, high = find_domain(workload.variant).intervals.get(name, (-math.inf, math.inf))
    empty = torch.empty_strided(shape, workload.strides_of(name), device="cuda", dtype=dtype)
    return empty.normal_() if math.isinf(low) else empty.uniform_(low, high)


def _passes(workload: Workload, forward: Forward, tensors: Tensors) -> Iterator[tuple[Direction, Any]]:
    """A forward as it runs in training, and its backward by autograd. Each returns its results by name."""
    variant = workload.variant
    wrt = variant.wrt if "backward" in workload.directions else ()
    inputs = {name: tensors[name].detach().requires_grad_(name in wrt) for name in workload.input_shapes}
    if "forward" in workload.directions:
        yield "forward", partial(forward, inputs)
    if wrt:
        outputs = forward(inputs)
        upstream = [name for name in variant.upstream if outputs[name].requires_grad]
        gradients = partial(
            torch.autograd.grad,
            [outputs[name] for name in upstream],
            [inputs[name] for name in wrt],
            [tensors[gradient_name(name)] for name in upstream],
            retain_graph=True,
            materialize_grads=True,
        )
        yield "backward", lambda: dict(zip(map(gradient_name, wrt), gradients(), strict=True))
