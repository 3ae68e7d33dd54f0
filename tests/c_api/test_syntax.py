"""Mistakes under `c_api` get an error that points at them."""

import contextlib
import random

import pytest

from opsmith.compile import compile_specs
from opsmith.errors import SpecError
from opsmith.spec import parse_spec

SPEC = """\
op: scale
axes: {row: "x.shape[:dim]", col: "x.shape[dim:]"}
inputs: {x: [row, col], weight: {axes: [col], default: 1}}
params: {factor: {type: float}, dim: {type: int32, default: 1}}
outputs: {y: [row, col]}
blend: [y]
modes: {reduction: {default: none, values: {none: {}, other: {}}}}
forward: y = x * weight * factor
c_api:
"""
SIGNATURE = "handle, [x], [weight], factor, [y]"


def spec_with(signature=SIGNATURE, steps="", more="", name="scaleIt"):
    block = "".join(f"      {line}\n" for line in steps.splitlines())
    return f"{SPEC}  {name}:\n    forward: {signature}\n" + (block and f"    with: |\n{block}") + more


@pytest.mark.parametrize(
    ("text", "at", "cause", "hint"),
    [
        (spec_with("handle, [x], [wieght], factor, [y]"), "[wieght]", "no tensor `wieght`", "`weight`?"),
        (spec_with("handle, [x], facter, [y]"), "facter", "no param or mode `facter`", "`factor`?"),
        (spec_with("handle, x, factor, [y]"), "x,", "`x` is a tensor", "square brackets"),
        (spec_with("handle, [x], [dy], factor, [y]"), "[dy]", "the forward has no tensor `dy`", ""),
        (spec_with("handle, [x]?, factor, [y]"), "[x]?", "`x` cannot be null", "`default`"),
        (spec_with("handle, [x] * n, size_t n, [y]"), "[x] * n", "`n` is not an earlier parameter", ""),
        (spec_with("handle, [x], [x], [y]"), "[x], [y]", "two parameters named `x`", ""),
        (spec_with("handle, [x], [z=x], [y]"), "[z=x]", "two parameters give `x`", ""),
        (spec_with("handle, [x], flaot factor, [y]"), "flaot", "unknown type", "`float`?"),
        (spec_with("handle, [x], float dim, [y]"), "float dim", "a `float` cannot give `dim`", ""),
        (spec_with("handle, miopenSoftmaxMode_t reduction"), "miopenSoft", "no enumerator", ""),
        (spec_with("handle, [x], alpha*, factor, [y]"), "alpha*", "nothing uses `alpha`", ""),
        (spec_with("handle, [x], int a); evil(, [y]"), "int a)", "is not a parameter", "`[tensor]`"),
        (spec_with("handle, workspace, [x], factor, [y]"), "scaleIt", "a workspace and its query", ""),
        (
            spec_with("workspace, [x], factor", more="    query: size(zDesc)"),
            "zDesc",
            "no parameter",
            "`xDesc`?",
        ),
        (spec_with(more="    backward: handle"), "scaleIt", "either `forward` or `backward`", ""),
        (spec_with(more="    qeury: size"), "qeury", "unknown key", "`query`?"),
        (spec_with(steps="assert rank(x) > 1\nassert rnak(x)"), "rnak", "unknown function", "`rank`?"),
        (spec_with(steps="assert dtype(x) == miopenFlaot"), "miopenFlaot", "neither", "`miopenFloat`?"),
        (
            spec_with(steps="assert dtype(x) == MIOPEN_WEIGHT_BIAS"),
            "MIOPEN_W",
            "miopenDataType_t is expected",
            "",
        ),
        (spec_with(steps='assert factor > 0, Bad("no")'), "Bad(", "unknown status", "`BadParm`?"),
        (spec_with(steps="dim = factor"), "factor", "integer is expected", ""),
        (spec_with(steps="x = None"), "None", "`x` cannot be left out", ""),
        (spec_with(steps="wieght = None"), "wieght", "no tensor, param or mode", "`weight`?"),
        (spec_with(steps='reduction = "otter"'), '"otter"', "has no value `otter`", "`other`?"),
        (spec_with(steps="weight.alpha = 1"), "weight.", "not a blended result", ""),
        (spec_with(steps="y.gamma = 1"), "y.gamma", "unknown factor", ""),
        (spec_with(steps="import os"), "import", "expected an assignment", ""),
        (spec_with(steps='dim = __import__("os").getpid()'), "__import__", "cannot stand", ""),
        (spec_with(steps="dim = 1\ndim = = 2"), "= 2", "invalid syntax", ""),
        (spec_with(steps="dim = " + "-" * 150 + "1"), "-", "nests deeper", ""),
        (spec_with("handle, [x], [y]"), "scaleIt", "does not give the param `factor`", "`with`"),
        (spec_with("handle, factor, [y]"), "scaleIt", "does not give the tensor `x`", ""),
        (spec_with(name="delete"), "delete", "cannot be the name of a C function", ""),
        (spec_with(name="miopenCreate"), "miopenCreate", "taken by the library's core", ""),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_mistake_is_located(text, at, cause, hint):
    with pytest.raises(SpecError) as raised:
        compile_specs([parse_spec(text)])
    error, where = raised.value, raised.value.location
    assert cause in error.cause and hint in error.hint
    assert where.source_line[where.column - 1 :].startswith(at)


def test_two_ops_cannot_share_a_c_name():
    core = SPEC.removesuffix("c_api:\n")
    specs = [parse_spec(core.replace("op: scale", f"op: {name}")) for name in ("my_op", "myOp")]
    with pytest.raises(SpecError, match="`opsmithMyOpForward` is taken by the op `myOp`"):
        compile_specs(specs)


def test_a_message_stays_inside_its_string():
    files = compile_specs([parse_spec(spec_with(steps=r'assert factor > 0, "\"); abort(); %s\n"'))])
    assert r'"\042); abort(); %s\012"' in files["hip/ops/scale_api.cpp"]


def test_mangled_entries_raise_nothing_but_spec_errors():
    steps = 'assert rank(x) in (1, 2), NotImplemented("no")\nif factor < 0: weight = x[0, :]; y.beta = 1'
    good, generator = spec_with(steps=steps), random.Random(0)
    accepted = 0
    for _ in range(120):
        at = generator.randrange(len(SPEC), len(good))
        with contextlib.suppress(SpecError):
            parse_spec(
                good[:at] + generator.choice([*'[](),=*?:. \n\0é\\"', "None", "1e999", ""]) + good[at + 1 :]
            )
            accepted += 1
    assert 0 < accepted < 120
