"""Train a small transformer with PyTorch's norms and with opsmith's, and compare losses and step times.

On a GPU it trains under bfloat16 autocast. Without one, a tiny model runs in float32 on the emulator,
whose step times say nothing about speed. The exit status is 1 if the loss curves part.
"""

import argparse
import copy
import statistics
import sys
import time
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

import opsmith.torch

VOCABULARY = 256
WARM_UP_STEPS = 3
NORMS = {"layer": nn.LayerNorm, "rms": nn.RMSNorm}


@dataclass(frozen=True)
class Setup:
    """`tolerance` is how far the losses may differ at any step, as a share of the first loss."""

    device: str
    width: int
    heads: int
    layers: int
    batch: int
    length: int
    steps: int
    tolerance: float


ON_GPU = Setup("cuda", width=1024, heads=16, layers=4, batch=32, length=512, steps=100, tolerance=1e-2)
ON_CPU = Setup("cpu", width=32, heads=2, layers=1, batch=4, length=16, steps=20, tolerance=1e-5)


class Block(nn.Module):
    def __init__(self, setup: Setup, norm: type[nn.Module]) -> None:
        super().__init__()
        width = setup.width
        self.heads = setup.heads
        self.to_heads = nn.Sequential(norm(width), nn.Linear(width, 3 * width))
        self.from_heads = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            norm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.to_heads(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.from_heads(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def transformer(setup: Setup, norm: type[nn.Module]) -> nn.Module:
    blocks = [Block(setup, norm) for _ in range(setup.layers)]
    embedding, head = nn.Embedding(VOCABULARY, setup.width), nn.Linear(setup.width, VOCABULARY)
    return nn.Sequential(embedding, *blocks, norm(setup.width), head).to(setup.device)


def random_walks(setup: Setup) -> Tensor:
    """A batch for each step. Each token is the last plus 1 to 4, so the loss can fall to log(4)."""
    strides = torch.randint(1, 5, (setup.steps, setup.batch, setup.length + 1))
    starts = torch.randint(VOCABULARY, (setup.steps, setup.batch, 1))
    return ((starts + strides.cumsum(-1)) % VOCABULARY).to(setup.device)


def train(model: nn.Module, batches: Tensor) -> tuple[list[float], float]:
    """The loss at each step, and the median time of a step in seconds."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    losses, times = [], []
    for tokens in batches:
        start = time.perf_counter()
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=tokens.is_cuda):
            loss = functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())  # this waits for the whole step
        times.append(time.perf_counter() - start)
    return losses, statistics.median(times[WARM_UP_STEPS:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--norm", choices=NORMS, default="layer")
    parser.add_argument("--cpu", action="store_true", help="use the emulator even if there is a GPU")
    arguments = parser.parse_args()
    setup = ON_GPU if torch.cuda.is_available() and not arguments.cpu else ON_CPU

    torch.manual_seed(0)
    original = transformer(setup, NORMS[arguments.norm])
    swapped = opsmith.torch.replace_modules(copy.deepcopy(original))
    batches = random_walks(setup)
    runs = {"PyTorch": train(original, batches), "opsmith": train(swapped, batches)}

    print(
        f"{torch.cuda.get_device_name() if setup is ON_GPU else 'emulator'}, {arguments.norm} norm, {setup}"
    )
    for name, (losses, seconds) in runs.items():
        print(f"{name}: loss {losses[0]:.4f} -> {losses[-1]:.4f}, {seconds * 1e3:.2f} ms a step")
    theirs, ours = (torch.tensor(losses) for losses, _ in runs.values())
    difference = (theirs - ours).abs().max().item()
    matches = difference <= setup.tolerance * theirs[0].item()
    print(f"largest difference in loss: {difference:.2e}, so the curves {'match' if matches else 'part'}")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
