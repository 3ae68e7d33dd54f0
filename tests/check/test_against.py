"""`opsmith test --against`, on real PyTorch functions."""

from pathlib import Path

import pytest

from opsmith.check.against import survey, worker
from opsmith.check.against.messages import CPU
from opsmith.cli import main

FUNCTIONS = Path(__file__).with_name("foreign_functions.py")


class InThisProcess:
    """Spares most tests the seconds that another process takes to import PyTorch."""

    deaths = 0

    def __init__(self, label, may_use_card):
        self.label, self._function = label, worker._imported(*label.split(":"))
        self.greeting = worker.greeting(self._function, CPU)

    def call(self, request):
        return worker.answer(self._function, request, "cpu")

    def close(self): ...


@pytest.fixture
def run(capsys, monkeypatch):
    """The exit status, and all that was printed."""

    def run(op, function, *, apart=False):
        if not apart:
            monkeypatch.setattr(survey, "ForeignFunction", InThisProcess)
            monkeypatch.syspath_prepend(FUNCTIONS.parent)
        with pytest.raises(SystemExit) as stop:
            main(["test", op, "--against", function if ":" in function else f"{FUNCTIONS}:{function}"])
        return stop.value.code or 0, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("op", "function"),
    [("t5_layer_norm", "rms_norm"), ("swiglu", "swiglu"), ("cross_entropy", "cross_entropy")],
)
def test_a_right_function_agrees(run, op, function):
    status, printed = run(op, function)
    assert (status, "agrees with" in printed) == (0, True), printed


@pytest.mark.parametrize(
    ("op", "function", "kind", "words"),
    [
        ("t5_layer_norm", "ignores_strides", "WRONG VALUE", ["strides", "It is right on contiguous tensors"]),
        ("t5_layer_norm", "assumes_an_even_upstream", "WRONG GRADIENT", ["dy: float32", "all ones"]),
        ("t5_layer_norm", "squares_in_its_own_type", "WRONG VALUE", ["float16", "It is right in float32"]),
        ("t5_layer_norm", "is_off_by_a_little", "WRONG VALUE", ["weight: float32 [1] ="]),
        (
            "t5_layer_norm",
            "views_its_input",
            "CRASH",
            ["RuntimeError: view size", "foreign_functions.py, line"],
        ),
        ("log_softmax", "overflowing_log_softmax", "WRONG VALUE", ["inf, not"]),
    ],
)
def test_a_fault_is_found_named_and_shrunk(run, op, function, kind, words):
    status, printed = run(op, function)
    assert status == 1
    assert printed.startswith(kind), printed
    example = printed.partition("\n\n")[0]
    assert all(word in example for word in words), printed
    assert ", ...," not in example and len(example) < 700, printed


def test_a_refusal_is_no_difference_but_some_case_must_be_taken(run):
    status, printed = run("t5_layer_norm", "takes_only_float32")
    assert (status, printed.startswith("REFUSAL"), "x must be float32" in printed) == (0, True, True), printed
    status, printed = run("t5_layer_norm", "takes_nothing")
    assert (status, "took no case" in printed) == (1, True), printed


@pytest.mark.parametrize(
    ("function", "apart", "cause"),
    [("lacks_a_param", False, "has no parameter `epsilon`"), ("json:", True, "takes MODULE:FUNCTION")],
)
def test_bad_arguments_give_status_2(run, function, apart, cause):
    status, printed = run("t5_layer_norm", function, apart=apart)
    assert (status, cause in printed) == (2, True), printed


@pytest.mark.slow
def test_a_segmentation_fault_is_a_crash_and_the_run_goes_on(run, monkeypatch):
    monkeypatch.setattr(survey, "_MOST_DEATHS", 2)
    status, printed = run("t5_layer_norm", "reads_a_null_pointer", apart=True)
    assert status == 1
    assert "CRASH in 2 cases" in printed and "killed by SIGSEGV" in printed and " right, " in printed


@pytest.mark.slow
def test_a_module_that_cannot_be_imported_gives_status_2(run):
    status, printed = run("t5_layer_norm", "no_such_module:f", apart=True)
    assert (status, "No module named 'no_such_module'" in printed) == (2, True), printed
