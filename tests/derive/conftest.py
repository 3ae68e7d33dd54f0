import pytest
import torch

from opsmith.derive import derive
from opsmith.spec import parse_spec
from support.statements import run_derivation


class SmallOp:
    """An op over `row` and `col`, whose input is x and whose output is y unless the keywords say more."""

    def __init__(self, forward, inputs="", outputs="y: [row, col]", saved="", params="", backward=""):
        self.text = "\n".join(
            [
                "op: small",
                "summary: A small op.",
                'axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}',
                f"inputs: {{x: [row, col], {inputs}}}",
                f"outputs: {{{outputs}}}",
                *(f"{key}: {{{text}}}" for key, text in (("saved", saved), ("params", params)) if text),
                *([f"backward: {{{backward}}}"] if backward else []),
                "forward: |",
                *(f"  {line.strip()}" for line in forward.split(";")),
            ]
        )
        (self.variant,) = parse_spec(self.text, "small.yaml").variants

    @property
    def derivation(self):
        return derive(self.variant)

    def run(self, x, dtype=torch.float64, **given):
        """Every value of the forward and the backward. `dy` is 1 unless it is given."""
        x = torch.atleast_2d(torch.as_tensor(x, dtype=dtype))
        sizes = dict(zip(("row", "col"), x.shape, strict=True))
        return run_derivation(self.derivation, {"x": x, "dy": 1} | given, sizes, dtype)

    def assert_matches(self, function, x=None, **params):
        """Compares every gradient with that of a PyTorch function from the inputs to the outputs."""
        generator = torch.Generator().manual_seed(0)
        rows, cols = (3, 7) if x is None else x.shape

        def draw(name):
            axes = self.variant.scope[name]
            shape = (rows if "row" in axes else 1, cols if "col" in axes else 1)
            return 2 * torch.randn(shape, dtype=torch.float64, generator=generator)

        inputs = {tensor.name: draw(tensor.name) for tensor in self.variant.inputs}
        inputs |= {} if x is None else {"x": x.double()}
        upstream = {f"d{name}": draw(name) for name in self.variant.upstream}
        values = self.run(**inputs, **upstream, **params)
        leaves = [tensor.requires_grad_() for tensor in inputs.values()]
        gradients = torch.autograd.grad(function(*leaves), leaves, list(upstream.values()))
        for name, gradient in zip(inputs, gradients, strict=True):
            torch.testing.assert_close(values[f"d{name}"], gradient, rtol=1e-9, atol=1e-9)


@pytest.fixture
def small_op():
    return SmallOp
