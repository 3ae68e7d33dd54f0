"""Walks the table of element types through everything that reads it, so that half a new type cannot pass."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest
import torch

import opsmith
from opsmith.check import Checker
from opsmith.check.cases import Case
from opsmith.dtypes import CALL_TYPES, ELEMENT_TYPES, FIRST_OWN_CODE
from opsmith.errors import CallError
from opsmith.paths import RUNTIME
from opsmith.run.dlpack import dlpack_operand
from opsmith.spec import parse_spec
from opsmith.verify import verify_spec

every_type = pytest.mark.parametrize("name", ELEMENT_TYPES)
# As many as one kernel's arrays allow.
GROUPS = [list(ELEMENT_TYPES)[start : start + 9] for start in range(0, len(ELEMENT_TYPES), 9)]


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def numpy_type(name):
    return np.dtype(getattr(np, name, None) or getattr(ml_dtypes, name))


def extremes(name):
    dtype = numpy_type(name)
    if name == "bool":
        return np.array([False, True, True])
    info = ml_dtypes.finfo(dtype) if ELEMENT_TYPES[name].is_float else np.iinfo(dtype)
    return np.array([info.min, 1, info.max], dtype)


def conversions(names):
    """Copies a tensor of each type, and stores `x` in each."""
    typed = {name: {"axes": ["e"], "dtype": name} for name in names}
    return opsmith.declare(
        "conversions",
        axes={"e": "x.shape"},
        inputs={"x": ["e"]} | {f"in_{name}": tensor for name, tensor in typed.items()},
        outputs={f"{kind}_{name}": typed[name] for kind, name in itertools.product(("copy", "cast"), names)},
        forward="\n".join(f"copy_{name} = in_{name}\ncast_{name} = x" for name in names),
        backward={"wrt": []},
    )


@pytest.fixture(scope="module", params=GROUPS, ids="-".join)
def group(request):
    return request.param, opsmith.load(conversions(request.param))


@every_type
def test_a_row_agrees_with_numpy_and_pytorch(name):
    row, dtype = ELEMENT_TYPES[name], getattr(torch, name)
    assert (row.bytes, row.is_float) == (numpy_type(name).itemsize, dtype.is_floating_point)
    if not row.is_float:
        assert row.limits == tuple(extremes(name)[[0, -1]])
    assert dlpack_operand("x", torch.empty(3, dtype=dtype), written=False).view.dtype == name


def test_codes_are_distinct_and_miopens_where_it_has_the_type():
    enum = re.search(r"\{([^}]*)\} miopenDataType_t", (RUNTIME / "host/api/api.h").read_text())[1]
    known = {name: int(code) for name, code in re.findall(r"miopen(\w+) = (\d+)", enum)}
    spellings = {"float16": "Half", "bfloat16": "BFloat16", "float32": "Float", "float64": "Double"}
    spellings |= {"float8_e4m3fnuz": "Float8", "float8_e5m2fnuz": "BFloat8"}
    assert len({row.code for row in ELEMENT_TYPES.values()}) == len(ELEMENT_TYPES)
    for name, row in ELEMENT_TYPES.items():
        assert row.code == known.get(spellings.get(name, name.title()), max(row.code, FIRST_OWN_CODE))


def test_kernels_load_and_store_every_type(group):
    names, op = group
    x = np.float32([-1e30, 2.75, 1e30])
    got = op.forward(x=x, **{f"in_{name}": extremes(name) for name in names})
    for name in names:
        copy, cast = getattr(got, f"copy_{name}"), getattr(got, f"cast_{name}")
        assert (copy.dtype, copy.tobytes()) == (numpy_type(name), extremes(name).tobytes())
        if name == "float8_e8m0fnu":  # It has no sign.
            np.testing.assert_array_equal(
                cast[1:].astype(float), x[1:].astype(numpy_type(name)).astype(float)
            )
        elif ELEMENT_TYPES[name].is_narrow_float:
            saturated = x.clip(*extremes(name)[[0, -1]].astype(np.float32))
            assert cast.tolist() == saturated.astype(numpy_type(name)).tolist()
        elif ELEMENT_TYPES[name].is_float or name == "bool":
            with np.errstate(over="ignore"):
                assert cast.tolist() == x.astype(numpy_type(name)).tolist()
        else:
            assert cast.tolist() == [extremes(name)[0], 2, extremes(name)[-1]]


def test_pytorch_tensors_of_every_type(group):
    names, op = group
    given = {f"in_{name}": torch.ones(3, dtype=getattr(torch, name)) for name in names}
    got = op.forward(x=torch.ones(3), **given)
    for name in names:
        assert torch.equal(getattr(got, f"copy_{name}"), given[f"in_{name}"])


def test_only_a_call_type_may_stand_where_none_is_declared(group):
    names, op = group
    for name in set(ELEMENT_TYPES).difference(CALL_TYPES):
        with pytest.raises(CallError, match=f"`x` is {name} but must be float16"):
            op.forward(x=extremes(name), **{f"in_{name}": extremes(name) for name in names})


@pytest.mark.parametrize("name", ["complex64", "uint16", "int16"])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, OnlyDlpack])
def test_any_other_type_is_refused_by_name(name, wrap):
    with pytest.raises(CallError, match=f"`x` has type {name}; the types are float16"):
        opsmith.ops.prelu.forward(wrap(np.ones((2, 1), name)), 0.5)


@pytest.mark.parametrize("dtype", ["O", "U1", "V0", "M8[s]", "g"])
def test_numpys_own_types_are_refused(dtype):
    with pytest.raises(CallError, match="`x` has type"):
        opsmith.ops.prelu.forward(np.zeros((2, 1), dtype), 0.5)


@pytest.mark.parametrize("distribution", ["wide", "special", "large_integers"])
def test_the_reference_of_opsmith_test_knows_every_type(group, distribution):
    names, op = group
    spec = conversions(names)
    outcome = Checker(op, spec).check_case(
        spec.variants[0], Case((99,), "float32", distribution=distribution)
    )
    assert (outcome.failures, outcome.elements) == ([], 2 * 2 * 99 * len(names))


@pytest.mark.parametrize("name", [name for name, row in ELEMENT_TYPES.items() if not row.is_float])
def test_verify_knows_the_range_of_every_integer_type(name):
    def passes(least, largest):
        spec = parse_spec(f"""
            op: scale
            summary: s
            axes: {{e: x.shape}}
            inputs: {{x: [e], m: {{axes: [e], dtype: {name}}}}}
            outputs: {{y: [e]}}
            forward: y = x * m
            backward:
              documented: [{{source: s, formula: "dx = dy * Max(Min(m, {largest}), {least})"}}]
        """)
        return "wrong" not in [finding.verdict for finding in verify_spec(spec)]

    least, largest = ELEMENT_TYPES[name].limits
    assert (passes(least, largest), passes(least + 1, largest), passes(least, largest - 1)) == (
        True,
        False,
        False,
    )
