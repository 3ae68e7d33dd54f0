"""The derivation of random specs against PyTorch's autograd."""

import pytest
import torch

from opsmith.derive import derive
from opsmith.spec import parse_spec
from support.random_specs import RandomSpec
from support.statements import run_derivation


def assert_derivation_matches_autograd(op):
    (variant,) = parse_spec(op.text).variants
    arguments = op.arguments()
    given = {name: op.by_loops(tensor, variant.tensors[name].axes) for name, tensor in arguments.items()}
    values = run_derivation(derive(variant), given | op.params, op.sizes)
    for name, expected in op.reference(arguments).items():
        actual = op.by_axes(values[name], variant.tensors[name].axes)
        torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9, msg=f"{name} of\n{op.text}")


@pytest.mark.parametrize("seed", range(30))
def test_derivation_matches_autograd(seed):
    assert_derivation_matches_autograd(RandomSpec(seed))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30, 500))
def test_many_derivations_match_autograd(seed):
    assert_derivation_matches_autograd(RandomSpec(seed, lines=20 if seed % 25 == 0 else None))
