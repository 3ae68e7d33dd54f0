"""A user's own enum and descriptor, and the mistakes that one can make in declaring them."""

import pytest
import torch

from opsmith import SpecError
from opsmith.build import build_library
from opsmith.compile import compile_specs
from opsmith.spec import parse_spec
from support.c_api import BAD_PARM, C99, Api, compile_c, poisoned, refused
from support.tensors import tensor

SPEC = """
op: shift
axes: {row: "x.shape[:-1]", t: "x.shape[-1]"}
inputs: {x: [row, t]}
params: {steps: int32, gain: double}
outputs: {y: [row, t]}
modes:
  border:
    values:
      zero: {forward: "y = gain * At(x, t, t - steps)"}
      wrap: {forward: "y = gain * At(x, t, (t - steps) % Size(t))"}
c_types:
  acmeBorder_t:
    doc: What lies outside */ the row.
    values: [ACME_BORDER_WRAP = 3, ACME_BORDER_ZERO]
  acmeShiftDescriptor_t:
    fields: acmeBorder_t border = ACME_BORDER_ZERO, int steps = 1, float gain = 2.5
c_api:
  acmeShift:
    forward: handle, acmeShiftDescriptor_t how, [x], [y]
    with: border = how.border; steps = how.steps; gain = how.gain
  acmeGetKeptCount:
    host: acmeShiftDescriptor_t how, xDesc, int* kept
    with: |
      rows: integer = count(x) // length(x, -1)
      kept = rows * max(length(x, -1) - how.steps, 0)
"""


def test_a_declared_descriptor_reaches_its_op(target, tmp_path):
    files = {name: text.encode() for name, text in compile_specs([parse_spec(SPEC)]).items()}
    header = tmp_path / "include/miopen/miopen.h"
    api = Api(build_library(files, tmp_path, target), header)
    compile_c(header, C99, "-fsyntax-only")
    how, x, y = api.made(api.raw.acmeCreateShiftDescriptor), tensor([[1, 2, 3]]), poisoned(1, 3)
    assert api.results("acmeGetShiftDescriptor", descriptor=how) == [4, 1, 2.5]
    assert api.results("acmeGetKeptCount", how=how, x=torch.ones(5, 3)) == [10]
    with refused(BAD_PARM, "kept cannot hold"):
        api.results("acmeGetKeptCount", how=how, x=torch.empty(2**31, 3, device="meta"))

    api.acmeSetShiftDescriptor(descriptor=how, border=9, steps=2, gain=1.0)
    with refused(BAD_PARM, "border is 9", y):
        api.acmeShift(how=how, x=x, y=y)
    api.acmeSetShiftDescriptor(descriptor=how, border="ACME_BORDER_WRAP", steps=2, gain=-1.0)
    api.acmeShift(how=how, x=x, y=y)
    assert y.tolist() == [[-2, -3, -1]]
    assert api.raw.acmeDestroyShiftDescriptor(how) == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("acmeBorder_t:", "acmeBorder:", "ends in `_t`"),
        ("acmeBorder_t:", "miopenStatus_t:", "has the type `miopenStatus_t` already"),
        ("WRAP = 3", "WRAP = x", "is not an enumerator"),
        ("= ACME_BORDER_ZERO", "= ACME_ZERO", "cannot start as"),
        ("float gain = 2.5", "flaot gain", "did you mean `float`"),
        ("int steps = 1", "int steps, int steps", "two fields named"),
        ("int steps = 1", "int steps, int class", "cannot be a name in C"),
        ("how.gain", "how.gian", "did you mean `gain`"),
        ("rows: integer", "rows: tensor", "where tensor is expected"),
        ("kept = rows", "keep = rows", "expected an output"),
        ("acmeGetKeptCount", "acmeSetShiftDescriptor", "is taken by a declared type"),
        ("ACME_BORDER_WRAP", "MIOPEN_SOFTMAX_LOG", "is taken by a declared type|no enumerator"),
    ],
)
def test_a_mistake_is_named(old, new, cause):
    with pytest.raises(SpecError, match=cause):
        compile_specs([parse_spec(SPEC.replace(old, new))])
