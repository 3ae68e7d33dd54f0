"""Specs whose names and texts would break careless bindings."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith
from opsmith.render.python import render_python
from opsmith.spec import load_spec
from support.processes import CHECKOUT, run

SPEC = Path(__file__).parent / "specs" / "awkward_names.yaml"
X, WEIGHT = np.arange(6.0).reshape(2, 3), np.array([1.0, 2.0, 3.0])


@pytest.fixture(scope="module")
def op():
    return opsmith.load(SPEC)


@pytest.mark.parametrize("keywords", [{"lambda": 0.5, "in": 4}, {"lambda_": 0.5, "in_": 4}])
def test_keywords_work_in_both_spellings(op, keywords):
    results = op.forward(self=X, out=WEIGHT, blend=3, others=1, **keywords)
    assert_array_equal(results.count, X * WEIGHT * 0.5 + 1)
    assert_array_equal(results.index, X.sum(1) * 3)
    assert_array_equal(results.from_, X * 4)
    assert list(op.named(results)) == ["count", "index", "from"]
    assert_array_equal(pickle.loads(pickle.dumps(results)).from_, X * 4)


def test_our_option_gives_way_to_a_tensor_of_its_name(op):
    count = np.empty_like(X)
    op.forward(X, WEIGHT, 4, lambda_=1, others=0, out_={"count": count})
    assert_array_equal(count, X * WEIGHT)


def test_the_backward_needs_only_the_params_that_it_uses(op):
    gradients = op.backward(dcount=X, dfrom=X, self=X, out=WEIGHT, **{"lambda": 0.5, "in": 4})
    assert_array_equal(gradients.dout, (X * X).sum(0) * 0.5)
    assert gradients.din == (X * X).sum()
    with pytest.raises(opsmith.CallError, match="`lambda` is missing"):
        op.backward(dcount=X, self=X, out=WEIGHT, in_=4)


def test_a_keyword_given_twice_is_refused(op):
    with pytest.raises(opsmith.CallError, match="`lambda` is given twice"):
        op.forward(X, WEIGHT, 4, lambda_=1, others=0, **{"lambda": 2})


def test_the_summary_stays_text(op):
    assert type(op).__doc__ == load_spec(SPEC).summary


@pytest.mark.parametrize(
    "command",
    [
        ("ruff", "check", "--config"),
        ("ruff", "format", "--diff", "--config"),
        pytest.param(("mypy", "--config-file"), marks=pytest.mark.slow),
    ],
    ids=["lint", "format", "types"],
)
def test_the_bindings_are_clean(command, tmp_path):
    pytest.importorskip(command[0])
    module = tmp_path / "bindings.py"
    module.write_text(render_python([load_spec(SPEC)])["python/opsmith/ops/_class.py"])
    run(sys.executable, "-m", *command, str(CHECKOUT / "pyproject.toml"), str(module), cwd=CHECKOUT)
