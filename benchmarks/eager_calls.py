"""The wall time of eager RMS norm at 8 x 4,096 in bfloat16, where the call costs more than its kernels.

    python benchmarks/eager_calls.py

It needs a card. Each figure is the median of seven rounds, and both take turns.
"""

import statistics
import time

import torch

import opsmith.torch

ROWS, WIDTH, CALLS, ROUNDS = 8, 4096, 200, 7
WAYS = {
    "PyTorch": lambda x, weight: torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-5),
    "opsmith": lambda x, weight: opsmith.torch.t5_layer_norm(x, weight, 1e-5),
}


def draw(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def forward(norm, x, weight):
    norm(x, weight)


def both(norm, x, weight):
    x.grad = weight.grad = None
    norm(x, weight).backward(x.detach())


def usual(_):
    return [(draw(ROWS, WIDTH), draw(WIDTH))] * CALLS


def with_gradients(number):
    return [tuple(tensor.requires_grad_() for tensor in usual(number)[0])] * CALLS


def unseen(number):
    widths = (WIDTH + 8 * (number * CALLS + call + 1) for call in range(CALLS))
    return [(draw(ROWS, width), draw(width)) for width in widths]


def microseconds(work, norm, calls):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for x, weight in calls:
        work(norm, x, weight)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / len(calls) * 1e6


def main():
    print(f"{torch.cuda.get_device_name()}\n| wall time, µs | {' | '.join(WAYS)} |\n| --- | --- | --- |")
    rows = {"forward": (forward, usual), "forward and backward": (both, with_gradients)}
    for label, (work, calls) in (rows | {"a shape not seen before": (forward, unseen)}).items():
        rounds = [[microseconds(work, norm, calls(n)) for norm in WAYS.values()] for n in range(1 + ROUNDS)]
        medians = (f"{statistics.median(times[1:]):.1f}" for times in zip(*rounds, strict=True))
        print(f"| {label} | {' | '.join(medians)} |", flush=True)


if __name__ == "__main__":
    main()
