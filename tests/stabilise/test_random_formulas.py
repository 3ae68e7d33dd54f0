"""Rewriting changes no value and no gradient: random formulas of exponentials and logarithms against PyTorch.

OPSMITH_RANDOM_FORMULAS=3000 makes a long run.
"""

import os
import random

import pytest
import torch

from opsmith.derive import derive, stabilised
from opsmith.spec import parse_spec
from support.small_specs import spec_text
from support.statements import run_derivation, run_statements

COUNT = int(os.environ.get("OPSMITH_RANDOM_FORMULAS", "60"))
_SHAPES = """
exp(A); exp(-A); 2**A; 1 + exp(A); exp(A) - 1; K - K*exp(A); exp(A) + exp(B); exp(A) - exp(-A);
exp(A) + exp(-A); exp(A) / (exp(A) + exp(B)); 1 / (1 + exp(A)); (1 + exp(A))**K; B*exp(A);
exp(A) / exp(B); sigmoid(A); 1 - A; 1 + A; A - K; K*A; A*B; A / B; A + B; A - B; A**2; 1 / A; log(A);
log(A); log(1 + A); log1p(A); log2(A); B*log(A); A*log(A); tanh(A); erf(A); erfc(A); cosh(A); sinh(A);
cos(A); softplus(A); softplus(A) - B*A; sqrt(A**2 + B**2); sqrt(A**2 + 1) + A; sqrt(A**2 + K) - K;
A / (1 + abs(A)); A / (A + B); A**K - 1; sigmoid(A) - sigmoid(B); Sum(A, col); Sum(exp(A), col);
Mean(B*exp(A), col); A / Sum(A, col); exp(A) / Sum(exp(A), col); log(Sum(exp(A), col));
A - log(Sum(exp(A), col)); Mean(A**2, col) - Mean(A, col)**2; sqrt(Sum(A**2, col));
Piecewise((exp(A), B > 0), (0, True)); (B > 0)*exp(A); exp(A - MaxOver(A, col));
Max(A, 0) - A*B + log1p(exp(-abs(A))); exp(A) - A - 1; log(B * A**B);
log(Sum(B*exp(A), col) / Sum(exp(A), col));
log(B*B*sigmoid(A) + sigmoid(-A)); (A*exp(A) + B*exp(B)) / (exp(A) + exp(B)); log(softplus(A))
"""
SHAPES = [shape.strip() for shape in _SHAPES.split(";")]
SIZES = {"row": 3, "col": 4}


def random_lines(seed):
    draw, lines = random.Random(seed), []

    def operand(depth):
        if depth == 0:
            return draw.choice(["x", "x", "z", "w", "v", "p", *(name for name, _ in lines)])
        parts = {"A": operand(depth - 1), "B": operand(draw.randrange(depth)), "K": draw.choice("123") + ".5"}
        text = "".join(f"({parts[own]})" if own in parts else own for own in draw.choice(SHAPES))
        if draw.random() < 0.3:
            lines.append((f"g{len(lines)}", text))
            return lines[-1][0]
        return text

    last = operand(draw.choice([2, 3, 3]))
    return [*lines, ("y", f"x*0.5 + z*w*v*p + ({last})")]


def in_pytorch(lines, given):
    def full(value):
        return torch.as_tensor(value, dtype=torch.float64).expand(3, 4)

    names = dict(vars(torch))
    names |= {"sigmoid": torch.sigmoid, "softplus": lambda a: torch.logaddexp(a, 0 * a), "col": -1}
    names |= {"Piecewise": lambda a, b: torch.where(a[1], a[0], b[0]), "Max": lambda a, _: a.relu(), **given}
    for name, reduce in (("Sum", torch.sum), ("Mean", torch.mean), ("MaxOver", torch.amax)):
        names[name] = lambda a, axis, reduce=reduce: reduce(full(a), axis, keepdim=True)
    for name, text in lines:
        names[name] = eval(text, names)
    return names["y"]


@pytest.mark.parametrize("seed", range(COUNT))
def test_values_and_gradients_stay(seed):
    lines = random_lines(seed)
    forward = "; ".join(f"{name} = {text}" for name, text in lines)
    (variant,) = parse_spec(spec_text(forward)).variants
    generator = torch.Generator().manual_seed(seed)
    shapes = {"x": (3, 4), "z": (3, 4), "w": (1, 4), "v": (3, 1), "p": (1, 1), "dy": (3, 4)}
    for low in (-1.5, 0.1):
        given = {
            name: low + (1.5 - low) * torch.rand(shape, generator=generator, dtype=torch.float64)
            for name, shape in shapes.items()
        }
        given["p"] = given["p"].abs()
        leaves = {name: given[name].clone().requires_grad_() for name in "xzwv"}
        y = in_pytorch(lines, given | leaves)
        gradients = torch.autograd.grad(y, list(leaves.values()), given["dy"])
        if not all(own.abs().max() < 1e4 for own in (y, *gradients)):
            continue
        found = run_derivation(derive(variant), given, SIZES)
        found["y"] = run_statements(stabilised(variant).forward, given, SIZES)["y"]
        for name, right in zip(["y", "dx", "dz", "dw", "dv"], [y.detach(), *gradients], strict=True):
            torch.testing.assert_close(found[name], right, rtol=1e-6, atol=1e-6, msg=f"{name} of {forward}")
