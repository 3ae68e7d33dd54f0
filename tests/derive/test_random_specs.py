"""Random specs against PyTorch's autograd: the derivation, the verdicts and the kernels."""

import pytest
import torch

from opsmith.derive import derive
from opsmith.errors import SpecError
from opsmith.ir.printing import to_text
from opsmith.loader import load_specs
from opsmith.spec import parse_formula, parse_spec
from opsmith.verify import verify_variant
from support.random_specs import RandomSpec
from support.statements import run_derivation, run_statements


def seeds(quick, in_all, step=1):
    return [pytest.param(s, marks=[pytest.mark.slow] * (s >= quick)) for s in range(0, in_all, step)]


def given_by_loops(op, variant, arguments):
    return {name: op.by_loops(t, variant.tensors[name].axes) for name, t in arguments.items()} | op.params


def assert_same(actual, expected, op, name, tolerance=1e-9):
    scale = max(1, expected.abs().max().item())
    torch.testing.assert_close(
        actual.double(), expected, rtol=0, atol=tolerance * scale, msg=lambda m: f"{name}: {m}\n{op.text}"
    )


def assert_derivation_matches(op, variant):
    arguments = op.arguments()
    values = run_derivation(derive(variant), given_by_loops(op, variant, arguments), op.sizes)
    for name, expected in op.reference(arguments).items():
        assert_same(op.by_axes(values[name], variant.tensors[name].axes), expected, op, name)


@pytest.mark.parametrize("seed", seeds(15, 200))
def test_derivation_matches_autograd(seed):
    op = RandomSpec(seed, lines=20 if seed % 50 == 49 else None)
    assert_derivation_matches(op, *parse_spec(op.text).variants)


def reading(op, reads):
    return parse_spec(f"{op.text}backward: {{reads: [{', '.join(reads)}]}}").variants[0]


@pytest.mark.parametrize("seed", seeds(8, 100))
def test_derivation_from_results_matches_autograd_or_names_what_it_lacks(seed):
    op = RandomSpec(2000 + seed, lines=1 + seed % 3)
    withheld = list(op.inputs)[seed % len(op.inputs)]
    reads = [name for name in (*op.inputs, *op.outputs, *op.saved) if name != withheld]
    try:
        assert_derivation_matches(op, reading(op, reads))
    except SpecError as error:
        assert f"needs '{withheld}'" in error.cause
        assert_derivation_matches(op, reading(op, [*reads, withheld]))


def written_out(derivation, mutated):
    """The derived backward as someone's formula. A mutant has lost the first minus of a gradient."""
    defined = {line.name for line in derivation.forward}
    text = "\n".join(f"{s.name} = {to_text(s.expr)}" for s in derivation.backward if s.name not in defined)
    head, gradient, tail = f"\n{text}".partition("\ndx = ")
    return (
        head + gradient + (tail.replace(" - ", " + ", 1) if " - " in tail else f"2 * {tail}")
        if mutated
        else text
    )


@pytest.mark.parametrize("mutated", [False, True])
@pytest.mark.parametrize("seed", seeds(2, 30))
def test_verdict_matches_autograd(seed, mutated):
    op = RandomSpec(1000 + seed, lines=2)
    (variant,) = parse_spec(op.text).variants
    formula = parse_formula(variant, written_out(derive(variant), mutated), "formula")
    arguments = op.arguments()
    given = given_by_loops(op, variant, arguments)
    values = run_statements((*variant.forward, *formula.statements), given, op.sizes)
    expected = op.reference(arguments)
    for finding in verify_variant(variant, [formula], time_limit=300):
        name = finding.gradient
        found = op.by_axes(values[name], variant.tensors[name].axes)
        if finding.is_derivation or not mutated:
            assert finding.verdict in ("proved", "agrees"), (op.text, finding.details())
        elif not torch.allclose(found, expected[name], rtol=1e-7, atol=1e-7):
            assert finding.verdict == "wrong", (op.text, finding.details())


@pytest.mark.parametrize("first", seeds(4, 40, step=4))
def test_kernels_match_autograd(first, target):
    ops = [RandomSpec(seed, lines=None if first else 2) for seed in range(first, first + 4)]
    built = load_specs([parse_spec(op.text) for op in ops], target)
    for op in ops:
        for dtype, tolerance in ((torch.float64, 1e-9), (torch.float32, 2e-4)):
            arguments = {name: tensor.float().double() for name, tensor in op.arguments().items()}
            given = {name: tensor.to(dtype).numpy() for name, tensor in arguments.items()} | op.params
            kernels = built[op.name]
            inputs = {name: given[name] for name in (*op.inputs, *op.params)}
            results = kernels.named(kernels.call("forward", inputs))
            results |= kernels.named(kernels.call("backward", given | results))
            for name, expected in op.reference(arguments).items():
                assert_same(torch.as_tensor(results[name]), expected, op, f"{name} in {dtype}", tolerance)
