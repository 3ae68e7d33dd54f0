"""The adjoints of reads, scatters, scans and ranks, against PyTorch's autograd."""

import pytest

from opsmith.derive import vjp
from opsmith.ir.forms import Scatter, SumOver
from support.moving_specs import OTHERS, READS, assert_derivatives, program_of


@pytest.mark.parametrize("formula", [*READS, *OTHERS])
def test_the_first_and_second_derivatives(formula):
    assert_derivatives(program_of(formula))


@pytest.mark.parametrize(("formula", "windows"), READS.items())
def test_the_adjoint_of_an_affine_read_is_a_read(formula, windows):
    backward = vjp(program_of(formula))
    lines = [line.expr for line in backward.forward if line.name != "dw"]
    assert not any(line.has(Scatter) for line in lines)
    assert {axis for line in lines for total in line.atoms(SumOver) for axis in total.axes} == set(windows)
