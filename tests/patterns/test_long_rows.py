"""Long rows stay on chip on a card without clusters."""

from functools import cache

import pytest

from opsmith import loader
from opsmith.bench.cases import Case
from opsmith.bench.launches import DEVICES
from opsmith.bench.workload import workload_of
from opsmith.check import Checker, cases
from opsmith.check.shapes import Sizing
from opsmith.paths import SPECS
from support.catalogue_ops import ON_CARD, catalogue_spec
from support.pattern_ops import launches

pytestmark = pytest.mark.skipif(ON_CARD, reason="a library for NVIDIA has no long_rows kernels")

# The widest bf16 rows that an MI300X reads once, forward and backward, as docs/amd.md gives them.
WIDEST = {"log_softmax": (131_072, 65_536), "t5_layer_norm": (40_960, 16_384), "layer_norm": (24_576, 16_384)}


@cache
def op(name):
    return loader.load_specs([SPECS / f"{name}.yaml"])[name]


def workload(name, shape, dtype="bfloat16"):
    return workload_of(catalogue_spec(name), Case(name, {"x": shape}, dtype))


def most_reads(name, columns, direction):
    offers = launches(op(name), workload(name, (4096, columns)), DEVICES["mi300x"])[direction]
    reads = [offer.reads for offer in offers]
    return max(sum(each[tensor] for each in reads) for tensor in reads[0])


@pytest.mark.parametrize("name", ["log_softmax", "t5_layer_norm"])
def test_rows_of_4096_take_the_schedule_whose_instructions_are_limited(name):
    offers = launches(op(name), workload(name, (4096, 4096)), DEVICES["mi300x"])["forward"]
    assert [offer.schedule for offer in offers] == ["row_registers"]


@pytest.mark.parametrize("name", WIDEST)
def test_an_mi300x_reads_rows_once_up_to_the_documented_width(name):
    for direction, widest in zip(("forward", "backward"), WIDEST[name], strict=True):
        widths = [*range(1024, widest, 1021), widest]
        assert [width for width in widths if most_reads(name, width, direction) != 1] == []
        assert most_reads(name, 2 * widest, direction) == 2


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "layout"),
    [
        ("log_softmax", (5, 131_072), "bfloat16", "dense"),
        ("log_softmax", (11, 17_001), "float16", "offset"),
        ("t5_layer_norm", (9, 16_384), "bfloat16", "dense"),
        ("t5_layer_norm", (17, 16_389), "bfloat16", "dense"),
        ("layer_norm", (19, 12_289), "bfloat16", "dense"),
        ("layer_norm", (7, 10_001), "float32", "offset"),
    ],
)
def test_long_rows_are_right(name, shape, dtype, layout):
    call = workload(name, shape, dtype)
    assert "long_rows" in {offer.schedule for offers in launches(op(name), call).values() for offer in offers}
    params = {param.name: param.default for param in call.variant.params} | call.params
    case = cases.Case((), dtype, layout, seed=sum(shape))
    outcome = Checker(op(name), call.spec).check_case(call.variant, case, Sizing(call.input_shapes, params))
    assert outcome.failures == []
    assert outcome.elements > 1000
