"""ReduceTensor, ReduceCalculation, ReduceExtreme and Kthvalue, against PyTorch in float64."""

import ctypes
import math

import pytest
import torch

from support.c_api import BAD_PARM, UNKNOWN_ERROR, Null, poisoned, refused
from support.tensors import DEVICE, Draw, assert_close, tensor

REDUCTIONS = {
    "ADD": lambda rows: rows.sum(-1),
    "MUL": lambda rows: rows.prod(-1),
    "MIN": lambda rows: rows.amin(-1),
    "MAX": lambda rows: rows.amax(-1),
    "AMAX": lambda rows: rows.abs().amax(-1),
    "AVG": lambda rows: rows.mean(-1),
    "NORM1": lambda rows: rows.norm(1, -1),
    "NORM2": lambda rows: rows.norm(2, -1),
}
POSITIONS = {"MIN": torch.argmin, "MAX": torch.argmax, "AMAX": lambda rows, dim: rows.abs().argmax(dim)}


def reduce(api, operation, a, c, alpha=1, beta=0, nan=0, indexed=0, index_type=0):
    fields = {"Op": f"MIOPEN_REDUCE_TENSOR_{operation}", "CompType": 1, "NanOpt": nan, "Indices": indexed}
    fields = {f"reduceTensor{name}": value for name, value in (fields | {"IndicesType": index_type}).items()}
    given = {"reduceTensorDesc": api.settings("ReduceTensor", **fields), "aDesc": a, "cDesc": c}
    (size,) = api.results("miopenGetReductionIndicesSize", **given)
    indices = torch.empty(size // 4, dtype=torch.int32, device=DEVICE)
    alpha, beta = torch.tensor([alpha, beta], dtype=torch.promote_types(a.dtype, torch.float32))
    api.miopenReduceTensor(
        **given, A=a, C=c, alpha=alpha, beta=beta, indices=indices, indicesSizeInBytes=size
    )
    return indices


@pytest.mark.parametrize("dims", [(3,), (0,), (1, 3), (0, 1, 2, 3), ()], ids=str)
@pytest.mark.parametrize("operation", REDUCTIONS)
def test_reduce_tensor(api, draw, operation, dims):
    a = draw.normal(3, 5, 4, 9)
    a = 1 + a / 16 if operation == "MUL" else (3 * a).round()
    kept = [dim for dim in range(4) if dim not in dims]
    c = draw.normal(*(1 if dim in dims else size for dim, size in enumerate(a.shape)))
    rows = a.double().permute(*kept, *dims).reshape(c.numel(), -1)
    wanted = 0.5 * REDUCTIONS[operation](rows).view(c.shape) - 2 * c.double()
    for indexed in (0, 1):
        indices = reduce(api, operation, a, found := c.clone(), 0.5, -2, indexed=indexed)
        assert_close(found, wanted, conditioning=4)
    assert indices.tolist() == (POSITIONS[operation](rows, -1).tolist() if operation in POSITIONS else [])


@pytest.mark.parametrize("indexed", [0, 1])
def test_only_an_extreme_may_skip_nan(api, indexed):
    a, c = tensor([[math.nan, -3, 2, math.nan]]), poisoned(1, 1)
    for operation, nan, wanted in [("MAX", 0, 2), ("AMAX", 0, 3), ("MIN", 1, math.nan), ("ADD", 0, math.nan)]:
        reduce(api, operation, a, c.zero_(), nan=nan, indexed=indexed)
        assert c.item() == pytest.approx(wanted, nan_ok=True)


def test_reduce_tensor_refuses(api):
    a, c = Draw().normal(3, 4), poisoned(3, 1)
    with refused(UNKNOWN_ERROR, "differ in rank", c):
        reduce(api, "ADD", a, c[:, 0])
    with refused(BAD_PARM, "must be 1 or that of A", c):
        reduce(api, "ADD", a, c[:2])
    with refused(UNKNOWN_ERROR, "32 bits", c):
        reduce(api, "MAX", a, c, indexed=1, index_type=1)


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize(("operation", "neutral"), [("SUM", 0), ("PROD", 1)])
def test_reduce_calculation(api, draw, operation, neutral, dim):
    x = 1 + draw.normal(7, 70, 5) / 8
    x[1, 2, 3] = math.nan
    wanted = getattr(torch, operation.lower())(x.double().nan_to_num(neutral), dim)
    y = poisoned(*wanted.shape, dtype=draw.dtype)
    given = {"x": x, "dim": dim, "reduceCalculationOp": f"MIOPEN_REDUCE_CALCULATION_{operation}", "y": y}
    api.miopenReduceCalculationForward(**given, reduceDesc=y, nanPropagation=0)
    assert_close(y, wanted, conditioning=4)
    api.miopenReduceCalculationForward(**given, reduceDesc=y, nanPropagation=1)
    assert torch.equal(y.isnan(), x.isnan().any(dim))


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("operation", ["MIN", "MAX", "ARGMIN", "ARGMAX"])
def test_reduce_extreme(api, draw, operation, dim):
    x = (2 * draw.normal(7, 130, 5)).round()
    values, positions = getattr(torch, operation[-3:].lower())(x.cpu(), dim)
    y, indices = (
        poisoned(*values.shape, dtype=draw.dtype),
        torch.empty_like(positions, dtype=torch.int32, device=DEVICE),
    )
    given = {"x": x, "dim": dim, "reduceExtremeOp": f"MIOPEN_REDUCE_EXTREME_{operation}", "indice": indices}
    api.miopenReduceExtremeForward(**given, y=Null() if "ARG" in operation else y)
    assert torch.equal(indices.cpu().long(), positions)
    assert "ARG" in operation or torch.equal(y.cpu(), values)
    with refused(BAD_PARM, "no dimension 3"):
        api.miopenReduceExtremeForward(**given | {"dim": 3}, y=y)


def kthvalue(api, x, k, dim, keep=False, **more):
    shape = x.sum(dim, keep).shape
    y, indices = poisoned(*shape, dtype=x.dtype), torch.empty(shape, dtype=torch.int64, device=DEVICE)
    api.miopenKthvalueForward(input=x, output=y, indices=indices, k=k, dim=dim, keepDim=keep, **more)
    return y, indices


@pytest.mark.parametrize(("k", "dim", "keep"), [(1, -1, False), (333, 2, True), (4, 0, True), (2, 1, False)])
def test_kthvalue(api, draw, k, dim, keep):
    x = draw.normal(4, 3, 400)
    x[2, 1, 7] = math.nan
    y, indices = kthvalue(api, x, k, dim, keep)
    picked = x.gather(dim, indices if keep else indices.unsqueeze(dim)).view(y.shape)
    torch.testing.assert_close(
        [y, picked], [x.kthvalue(k, dim, keep).values] * 2, rtol=0, atol=0, equal_nan=True
    )
    for wrong, cause in ((0, "k is 0"), (401, "k is 401")):
        with refused(BAD_PARM, cause):
            kthvalue(api, x, wrong, dim)


def test_a_handle_grows_its_scratch_memory_through_its_allocator(api):
    held, sizes = {}, []

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    def allocate(context, size):
        sizes.append(size)
        if size > 10**6:
            return None
        memory = torch.empty(size, dtype=torch.uint8, device=DEVICE)
        held[memory.data_ptr()] = memory
        return memory.data_ptr()

    free = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(
        lambda _, memory: held.__delitem__(memory)
    )
    handle = api.made(api.raw.miopenCreate)
    assert api.raw.miopenSetAllocator(handle, allocate, free, None) == 0
    for length in (100, 100, 50, 120):
        x = Draw().normal(9, length)
        assert torch.equal(kthvalue(api, x, 1, 1, handle=handle)[0], x.amin(1))
    assert len(held) == len(sizes) == 2 and sizes[1] == 2 * sizes[0]
    with refused(api.enumerators["miopenStatusAllocFailed"], "bytes for the call's workspace"):
        kthvalue(api, Draw().normal(9, 10**4), 1, 1, handle=handle)
    api.raw.miopenDestroy(handle)
    assert not held
