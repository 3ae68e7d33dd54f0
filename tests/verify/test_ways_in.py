"""The command line, Python, and a formula as the kernel's backward."""

import json
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
import sympy

import opsmith
from opsmith.cli import main
from opsmith.errors import OpsmithError, SpecError
from opsmith.spec import parse_spec
from opsmith.verify import kernel_backward
from support.formulas import RELU
from support.small_specs import documented_text, spec_text

KEYS = {"op", "gradient", "source", "verdict", "counterexample", "warnings"}
SQUARE, RIGHT, WRONG = "y = x**2", "dx = 2*x*dy", "dx = x*dy"
AT_KINK = "dx = dy*(x >= 0)"


@pytest.fixture
def verify(tmp_path, capsys, monkeypatch):
    """Runs the command on a spec's text, and gives its exit status and all that it printed."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(text, *options):
        paths = [tmp_path / "sample.yaml"] if text else []
        for path in paths:
            path.write_text(text)
        with pytest.raises(SystemExit) as stop:
            main(["verify", *map(str, paths), *map(str, options)])
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_catalogue_is_proved(verify):
    status, output = verify(None, "--json", "--strict", "--time-limit", 600)
    assert status == 0
    rows = [row for row in json.loads(output) if row["source"] != "the derivation"]
    assert {(row["verdict"], row.get("expect")) for row in rows} == {
        ("proved", None),
        ("wrong", "wrong"),
    }


@pytest.mark.parametrize(
    ("forward", "formula", "extra", "options", "status"),
    [
        (SQUARE, RIGHT, "", ["--strict"], 0),
        (SQUARE, WRONG, "", [], 1),
        (SQUARE, WRONG, "expect: wrong", [], 0),
        (SQUARE, RIGHT, "expect: wrong", [], 1),
        ("y = x*w", "dx = dy*w; dw = Mean(dy*x, row)", "expect: wrong", [], 0),
        (RELU, AT_KINK, "", [], 0),
        (RELU, AT_KINK, "", ["--strict"], 1),
        (SQUARE, RIGHT, "", ["--time-limit", 1e-9], 1),
        (SQUARE, WRONG, "expect: wrong", ["--time-limit", 1e-9], 1),
        (SQUARE, WRONG, "", ["--formula", RIGHT], 0),
        (SQUARE, RIGHT, "", ["--formula", RIGHT, "--formula", WRONG], 1),
    ],
)
def test_exit_status(verify, forward, formula, extra, options, status):
    assert verify(documented_text(forward, formula, extra), *options)[0] == status


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--formula", "dx = dy*q"], "`q`"),
        (["--mode", "fast"], "NAME=VALUE"),
        (["--mode", "speed=fast"], "no mode `speed`"),
        (["--time-limit", 0], "more than 0"),
        (["silu", "--formula", RIGHT], "exactly one SPEC"),
    ],
)
def test_bad_input(verify, options, words):
    status, output = verify(spec_text(SQUARE), *options)
    assert status == 2
    assert words in output


def test_json(verify):
    (right,) = json.loads(verify(documented_text(SQUARE, RIGHT), "--json")[1])
    assert right == dict.fromkeys(KEYS) | {
        "op": "sample",
        "gradient": "dx",
        "source": "a paper",
        "verdict": "proved",
        "warnings": [],
    }
    (wrong,) = json.loads(verify(documented_text(SQUARE, WRONG), "--json")[1])
    assert set(wrong) >= KEYS
    example = wrong["counterexample"]
    assert (example["inputs"], example["expected"], example["found"]) == ({"x": [[1]], "dy": [[1]]}, 2, 1)
    (derived,) = json.loads(verify(spec_text(SQUARE), "--json")[1])
    assert (derived["source"], derived["verdict"]) == ("the derivation", "agrees")


def test_junit(verify, tmp_path):
    report = tmp_path / "reports" / "gradients.xml"
    verify(spec_text(RELU), "--formula", "dx = dy*(0 < x)", "--formula", "dx = dy*(x < 0)", "--junit", report)
    suite = ElementTree.parse(report).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert [case.find("failure") is not None for case in suite] == [False, True, False]
    assert "dx should be" in suite[1].find("failure").text


def test_sympy_in_and_out():
    x, dy, s = sympy.symbols("x dy s", real=True)
    helper = {s: 1 / (1 + sympy.exp(-x))}
    (right,) = opsmith.verify_formula("silu", helper | {"dx": dy * s * (1 + x * (1 - s))})
    assert right.verdict == "proved"
    (wrong,) = opsmith.verify_formula("silu", helper | {"dx": dy * s * (1 + x * (1 - s)) + x})
    assert (wrong.verdict, wrong.difference) == ("wrong", sympy.Symbol("x"))


def test_modes_pick_variants():
    (finding,) = opsmith.verify_formula("activation", "dx = dy*y*(1 - y)", modes={"mode": "logistic"})
    assert (finding.verdict, finding.modes) == ("proved", {"mode": "logistic"})
    with pytest.raises(OpsmithError, match="no value of the mode"):
        opsmith.verify_formula("activation", "dx = dy", modes={"mode": "swish"})


def test_threads_get_the_same_findings_and_their_own_time_limit():
    spec = parse_spec(spec_text(SQUARE))
    with ThreadPoolExecutor(3) as pool:
        first, hurried, second = pool.map(
            lambda limit: opsmith.verify_formula(spec, WRONG, time_limit=limit), [600, 1e-9, 600]
        )
    assert first == second == opsmith.verify_formula(spec, WRONG)
    assert (hurried[0].verdict, hurried[0].reason) == ("undecided", "the time limit of 1e-09 s ran out")


def test_proved_formula_becomes_the_backward():
    (variant,) = parse_spec(documented_text(SQUARE, "twice = x + x; dx = twice*dy", "use: true")).variants
    assert [line.name for line in kernel_backward(variant)] == ["twice", "dx"]


@pytest.mark.parametrize(("forward", "formula"), [(SQUARE, WRONG), (RELU, AT_KINK)])
def test_unproved_formula_does_not(forward, formula):
    (variant,) = parse_spec(documented_text(forward, formula, "use: true")).variants
    with pytest.raises(SpecError, match="needs a proved formula"):
        kernel_backward(variant)
