"""Handles, descriptors, statuses and threads."""

from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_double, c_float, c_int, c_size_t, c_void_p

import pytest
import torch

from support.c_api import BAD_PARM, INVALID_VALUE, NOT_IMPLEMENTED, SUCCESS, Null, Refused, poisoned
from support.tensors import Draw, assert_close

HALF, FLOAT = 0, 1


def ints(*values):
    return (c_int * len(values))(*values)


def read_back(api, descriptor):
    rank, kind, size = c_int(), c_int(), c_size_t()
    assert api.raw.miopenGetTensorDescriptorSize(descriptor, byref(rank)) == SUCCESS
    dims, strides = ints(*[0] * rank.value), ints(*[0] * rank.value)
    assert api.raw.miopenGetTensorDescriptor(descriptor, byref(kind), dims, strides) == SUCCESS
    assert api.raw.miopenGetTensorNumBytes(descriptor, byref(size)) == SUCCESS
    return kind.value, list(dims), list(strides), size.value


@pytest.fixture
def descriptor(api):
    return api.descriptor(None)


def test_a_fresh_descriptor_has_rank_0(api, descriptor):
    assert read_back(api, descriptor)[1:3] == ([], [])


def test_descriptors_keep_what_they_are_given(api, descriptor):
    raw = api.raw
    assert raw.miopenSetTensorDescriptor(descriptor, HALF, 3, ints(2, 3, 4), None) == SUCCESS
    assert read_back(api, descriptor) == (HALF, [2, 3, 4], [12, 4, 1], 48)
    assert raw.miopenSetTensorDescriptor(descriptor, FLOAT, 2, ints(2, 3), ints(10, 2)) == SUCCESS
    assert read_back(api, descriptor) == (FLOAT, [2, 3], [10, 2], 60)
    assert raw.miopenSet4dTensorDescriptor(descriptor, FLOAT, 2, 3, 4, 5) == SUCCESS
    assert read_back(api, descriptor) == (FLOAT, [2, 3, 4, 5], [60, 20, 5, 1], 480)
    assert raw.miopenSet4dTensorDescriptorEx(descriptor, HALF, 2, 3, 4, 5, 100, 1, 20, 4) == SUCCESS
    assert raw.miopenSetTensorCastType(descriptor, 7) == SUCCESS
    outputs = [c_int() for _ in range(9)]
    assert raw.miopenGet4dTensorDescriptor(descriptor, *map(byref, outputs)) == SUCCESS
    assert [output.value for output in outputs] == [HALF, 2, 3, 4, 5, 100, 1, 20, 4]
    assert raw.miopenGet4dTensorDescriptor(descriptor, *map(byref, outputs[:8]), None) == BAD_PARM
    assert raw.miopenGetTensorDescriptor(descriptor, None, None, None) == SUCCESS


@pytest.mark.parametrize(
    ("layout", "lengths", "dims", "strides"),
    [
        ("NCHW", [2, 8, 4, 5], [2, 8, 4, 5], [160, 20, 5, 1]),
        ("NHWC", [2, 8, 4, 5], [2, 8, 4, 5], [160, 1, 40, 8]),
        ("CHWN", [2, 8, 4, 5], [2, 8, 4, 5], [1, 40, 10, 2]),
        ("NCHWc4", [2, 8, 4, 5], [2, 2, 4, 5], [160, 80, 20, 4]),
        ("NCDHW", [2, 4, 2, 4, 5], [2, 4, 2, 4, 5], [160, 40, 20, 5, 1]),
        ("NDHWC", [2, 4, 2, 4, 5], [2, 4, 2, 4, 5], [160, 1, 80, 20, 4]),
    ],
)
def test_a_layout_chooses_the_strides(api, descriptor, layout, lengths, dims, strides):
    number = api.enumerators[f"miopenTensor{layout}"]
    describe = api.raw.miopenSetNdTensorDescriptorWithLayout
    assert describe(descriptor, FLOAT, number, ints(*lengths), len(lengths)) == SUCCESS
    assert read_back(api, descriptor) == (FLOAT, dims, strides, 4 * 320)


@pytest.mark.parametrize(
    ("function", "arguments", "status"),
    [
        ("SetTensorDescriptor", (FLOAT, 2, None, None), INVALID_VALUE),
        ("SetTensorDescriptor", (FLOAT, 0, ints(2), None), INVALID_VALUE),
        ("SetTensorDescriptor", (FLOAT, 2, ints(2, 0), None), BAD_PARM),
        ("SetTensorDescriptor", (FLOAT, 2, ints(2, 3), ints(0, 1)), BAD_PARM),
        ("SetTensorDescriptor", (FLOAT, 3, ints(*[2**31 - 1] * 3), None), BAD_PARM),
        ("SetTensorDescriptor", (4, 1, ints(2), None), BAD_PARM),
        ("SetTensorDescriptor", (99, 1, ints(2), None), BAD_PARM),
        ("SetTensorDescriptorV2", (FLOAT, 1, (c_size_t * 1)(2**63), None), BAD_PARM),
        ("Set4dTensorDescriptor", (FLOAT, 1, -1, 1, 1), BAD_PARM),
        ("SetNdTensorDescriptorWithLayout", (FLOAT, 1, ints(1, 2, 3), 3), BAD_PARM),
        ("SetNdTensorDescriptorWithLayout", (FLOAT, 8, ints(1, 2, 3, 4), 4), BAD_PARM),
        ("SetNdTensorDescriptorWithLayout", (FLOAT, 4, ints(1, 4, 3, 4), 4), BAD_PARM),
        ("SetNdTensorDescriptorWithLayout", (FLOAT, 9, ints(1, 4, 3, 4), 4), BAD_PARM),
        ("Get4dTensorDescriptor", [ints(0)] * 9, BAD_PARM),
        ("GetTensorDescriptorSize", (None,), BAD_PARM),
        ("GetTensorNumBytes", (None,), BAD_PARM),
    ],
)
def test_a_refused_call_leaves_the_descriptor_as_it_was(api, function, arguments, status):
    descriptor = api.descriptor(poisoned(7, dtype=torch.float16))
    assert getattr(api.raw, f"miopen{function}")(descriptor, *arguments) == status
    assert api.raw.opsmithGetLastError().startswith(f"miopen{function}: ".encode())
    assert read_back(api, descriptor) == (HALF, [7], [1], 14)


def test_lengths_past_an_int_are_kept_but_never_cut_short(api):
    descriptor, size = api.descriptor(torch.empty(2**33, device="meta")), c_size_t()
    assert api.raw.miopenGetTensorNumBytes(descriptor, byref(size)) == SUCCESS and size.value == 2**35
    assert api.raw.miopenGetTensorDescriptor(descriptor, None, ints(0), None) == BAD_PARM


def test_an_op_refuses_a_vector_layout(api, descriptor):
    api.raw.miopenSetNdTensorDescriptorWithLayout(descriptor, FLOAT, 3, ints(1, 4, 1, 1), 4)
    x = poisoned(1, 4, 1, 1)
    with pytest.raises(Refused, match="x has a vector layout") as refusal:
        api.miopenSoftmaxForward(alpha=1.0, xDesc=descriptor, x=x, beta=0.0, y=x)
    assert refusal.value.status == NOT_IMPLEMENTED


def test_every_function_refuses_a_null_first_argument_except_those_that_destroy(api):
    answering = ("miopenGetErrorString", "opsmithGetLastError", "miopenGetVersion")
    for name in api.prototypes.keys() - answering:
        function = getattr(api.raw, name)
        status = function(*(kind() for kind in function.argtypes))
        assert status == SUCCESS if "Destroy" in name else status in (BAD_PARM, INVALID_VALUE), name


def test_an_activation_descriptor_keeps_any_mode(api):
    descriptor, mode, coefficients = (
        api.activation(77, 1.5, 2.5, 3.5),
        c_int(),
        [c_double() for _ in range(3)],
    )
    assert (
        api.raw.miopenGetActivationDescriptor(descriptor, byref(mode), *map(byref, coefficients)) == SUCCESS
    )
    assert [value.value for value in (mode, *coefficients)] == [77, 1.5, 2.5, 3.5]
    assert api.raw.miopenGetActivationDescriptor(descriptor, None, *map(byref, coefficients)) == BAD_PARM
    assert api.raw.miopenDestroyActivationDescriptor(descriptor) == SUCCESS


def test_statuses_have_their_own_names(api):
    statuses = {number: name for name, number in api.enumerators.items() if name.startswith("miopenStatus")}
    for number in range(-1, 12):
        assert api.raw.miopenGetErrorString(number).decode() == statuses.get(number, "Unknown error status")


def test_the_version_skips_null_outputs(api):
    major = c_size_t()
    assert api.raw.miopenGetVersion(byref(major), None, None) == SUCCESS and major.value == 3


def test_a_handle_borrows_its_stream(api):
    handle, stream = c_void_p(), c_void_p()
    assert api.raw.miopenCreateWithStream(byref(handle), 0x1234) == SUCCESS
    assert api.raw.miopenGetStream(handle, byref(stream)) == SUCCESS and stream.value == 0x1234
    assert api.raw.miopenSetStream(handle, None) == SUCCESS
    assert api.raw.miopenGetStream(handle, byref(stream)) == SUCCESS and stream.value is None
    assert api.raw.miopenSetAllocator(handle, None, None, None) == SUCCESS
    assert api.raw.miopenDestroy(handle) == SUCCESS


def test_only_a_profiling_handle_times_its_ops(api):
    handle, x, times = api.made(api.raw.miopenCreate), Draw().normal(8, 64), []
    for enabled in (False, True):
        assert api.raw.miopenEnableProfiling(handle, enabled) == SUCCESS
        api.miopenSoftmaxForward(handle=handle, alpha=1.0, x=x, beta=0.0, y=x)
        milliseconds = c_float(-1)
        assert api.raw.miopenGetKernelTime(handle, byref(milliseconds)) == SUCCESS
        times.append(milliseconds.value)
    assert times[0] == 0 < times[1]
    assert api.raw.miopenDestroy(handle) == SUCCESS


def test_threads_with_a_handle_each_get_their_own_results_and_messages(api):
    def work(seed):
        handle, x = api.made(api.raw.miopenCreate), Draw(seed=seed).normal(9, 130 + seed)
        given = {"handle": handle, "x": x, "weight": Null(), "epsilon": 0.0, "rstd": Null()}
        for _ in range(20):
            y = poisoned(like=x)
            api.miopenT5LayerNormForward(**given, mode=4, y=y)
            assert_close(y, x.double() * x.double().square().mean(1, keepdim=True).rsqrt())
            with pytest.raises(Refused, match=rf"must have the shape \(9, {130 + seed}\)"):
                api.miopenT5LayerNormForward(**given, mode=4, y=y[:, 1:])
        return api.raw.miopenDestroy(handle)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [SUCCESS] * 4


@pytest.mark.gpu
def test_a_graph_captures_the_ops_on_the_handles_stream(api):
    x, dy, weight = Draw().normal(512, 256), Draw(seed=1).normal(512, 256), Draw().normal(256)
    given = {"handle": api.made(api.raw.miopenCreate), "mode": 5, "x": x, "weight": weight, "dy": dy}
    results = {"y": poisoned(like=x), "rstd": poisoned(512), "dx": poisoned(like=x), "dw": poisoned(256)}

    def both_passes():
        api.miopenT5LayerNormForward(**given, **results, epsilon=1e-5)
        api.miopenT5LayerNormBackward(**given, **results)

    both_passes()
    wanted = {name: result.clone() for name, result in results.items()}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert api.raw.miopenSetStream(given["handle"], torch.cuda.current_stream().cuda_stream) == SUCCESS
        both_passes()
    for result in results.values():
        result.zero_()
    graph.replay()
    assert all(torch.equal(results[name], want) for name, want in wanted.items())
