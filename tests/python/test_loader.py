"""`opsmith.load` and its cache."""

import os
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy

import opsmith
from support.processes import run

FRAME = """
op: scaled
summary: A multiple of x.
axes: {element: "x.shape[:]"}
inputs: {x: [element]}
outputs: {y: [element]}
"""
CALL = """
import sys, numpy, opsmith
op = opsmith.load(sys.argv[1]) if sys.argv[1:] else opsmith.ops.leaky_relu
print(op.forward(x=numpy.ones(1)).y[0], "sympy" in sys.modules, "jinja2" in sys.modules)
"""


def call_in_new_process(*spec, **variables):
    return run(sys.executable, "-c", CALL, *map(str, spec), **variables).stdout.split()


def factor_of(spec):
    return opsmith.load(spec).forward(x=np.ones(1)).y[0]


@pytest.fixture
def unseen(tmp_path):
    """A spec that no earlier run has left in the cache."""
    spec = tmp_path / "spéc file.yaml"
    spec.write_text(f"{FRAME}forward: y = 2 * x\n# {uuid.uuid4()}\n")
    return spec


def test_processes_share_one_generation_and_a_hit_imports_no_generator(unseen):
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(call_in_new_process, [unseen] * 3))
    assert sorted(answers) == [["2.0", "False", "False"]] * 2 + [["2.0", "True", "True"]]


def test_a_cut_library_and_cut_sources_are_made_again(tmp_path):
    spec = tmp_path / "op.yaml"
    spec.write_text(f"{FRAME.replace('scaled', 'cut_short')}forward: y = 2 * x\n")
    script = "import sys, opsmith.loader as loader, opsmith.run.builder as builder\n"
    script += "def spy(*arguments, real=builder.cached_file): print(file := real(*arguments)); return file\n"
    script += "loader.cached_file = builder.cached_file = spy\nloader.load(sys.argv[1])"
    entries = run(sys.executable, "-c", script, spec).stdout.splitlines()
    assert len(entries) == 2
    for entry in entries:
        os.truncate(entry, os.path.getsize(entry) // 2)
    assert call_in_new_process(spec)[0] == "2.0"


def test_the_catalogue_needs_no_generator():
    assert call_in_new_process() == ["1.0", "False", "False"]


def test_only_bfloat16_needs_ml_dtypes():
    script = f"{CALL}\nprint('ml_dtypes' in sys.modules)"
    assert run(sys.executable, "-c", script).stdout.split()[-1] == "False"


def test_a_change_to_the_spec_or_to_anything_that_it_includes_is_seen(tmp_path):
    spec, outer, inner = tmp_path / "op.yaml", tmp_path / "outer.yaml", tmp_path / "inner.yaml"
    spec.write_text(f"{FRAME}include: [outer.yaml]\n")
    outer.write_text("forward: y = 2 * x\n")
    assert factor_of(spec) == 2
    outer.write_text("include: [inner.yaml]\n")
    inner.write_text("forward: y = 3 * x\n")
    assert factor_of(spec) == 3
    inner.write_text("forward: y = 2 * x\n")
    assert factor_of(spec) == 2
    spec.write_text(f"{FRAME}forward: y = 3 * x\n")
    assert factor_of(spec) == 3


def test_another_compiler_is_another_key(unseen, tmp_path):
    opsmith.load(unseen, "emulator")
    compiler = tmp_path / "c++"
    compiler.write_text('#!/bin/sh\necho "this compiler was asked" >&2\nexit 1\n')
    compiler.chmod(0o755)
    script = "import sys, opsmith\ntry: opsmith.load(sys.argv[1], 'emulator')\n"
    script += "except opsmith.BuildError as error: print(error)"
    assert (
        "this compiler was asked" in run(sys.executable, "-c", script, str(unseen), CXX=str(compiler)).stdout
    )


def test_a_declared_op_loads_and_is_keyed_on_its_formula():
    x, y = sympy.symbols("x y")
    keys = {"axes": {"element": "x.shape[:]"}, "inputs": {x: ["element"]}, "outputs": {y: ["element"]}}
    for factor in (2, 3):
        spec = opsmith.declare("scaled", summary="A multiple of x.", forward={y: factor * x}, **keys)
        assert factor_of(spec) == factor


def test_bad_input_is_named(tmp_path, unseen):
    with pytest.raises(opsmith.SpecError, match=r"absent\.yaml"):
        opsmith.load(tmp_path / "absent.yaml")
    with pytest.raises(opsmith.SpecError, match="not dict"):
        opsmith.load({"op": "scaled"})
    with pytest.raises(opsmith.BuildError, match="unknown target 'metal'"):
        opsmith.load(unseen, "metal")


def test_our_symbols_stay_out_of_the_global_namespace():
    script = f"{CALL}\nimport ctypes\nprint(hasattr(ctypes.CDLL(None), 'miopenCreate'))"
    assert run(sys.executable, "-c", script).stdout.split()[-1] == "False"


def test_every_public_name_exists_and_importing_the_package_imports_nothing_heavy():
    assert all(callable(getattr(opsmith, name)) for name in opsmith.__all__)
    script = "import sys, opsmith; print({'numpy', 'sympy', 'jinja2', 'torch'} & set(sys.modules))"
    assert run(sys.executable, "-c", script).stdout.strip() == "set()"
