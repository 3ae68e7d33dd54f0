"""Every schedule under ASan and UBSan, and faults planted in a copy of the sources to show what is caught."""

import re
import sys
from pathlib import Path

import pytest

import opsmith
from opsmith.build import build_library, sanitizer_environment
from opsmith.compile import compile_specs
from opsmith.paths import SPECS
from opsmith.render import write_tree
from opsmith.spec import load_spec
from support.processes import OPSMITH, run

pytestmark = pytest.mark.slow

CHECK_LIBRARY = Path(__file__).with_name("check_library.py")
SEVERAL_KERNELS = Path(__file__).parents[1] / "check" / "specs" / "balanced.yaml"
# Between them: all schedules and folds, pairs, clips, integer inputs, random draws and temporaries.
OPS = [
    "layer_norm",
    "log_softmax",
    "prelu",
    "rope",
    "mean_variance",
    "cross_entropy",
    "rrelu",
    SEVERAL_KERNELS,
]


def check_edited(op, folder, file, pattern, replacement, sanitize=False, status=None):
    """Checks an op once the pattern is replaced in a file of the op's generated sources."""
    path = SPECS / f"{op}.yaml"
    files = compile_specs([load_spec(path)])
    files[file], count = re.subn(pattern, replacement, files[file], count=1)
    assert count, f"{file} no longer holds {pattern}"
    write_tree(files, folder / "sources")
    library = build_library(folder / "sources", folder / "out", "emulator", sanitize=sanitize)
    opsmith.load(path, "emulator")  # so that the child has no compiler to run under the sanitizer
    variables = sanitizer_environment() if sanitize else {}
    return run(sys.executable, CHECK_LIBRARY, op, library, status=status, **variables)


def test_the_schedules_are_clean_under_the_sanitizers():
    assert f"{len(OPS)} of {len(OPS)} ops passed" in run(*OPSMITH, "test", "--sanitize", *OPS).stdout


def launched_kernels(op, folder):
    kernel = r"void name\(const void\* arguments\) \{"
    announcing = r"\g<0> static const int said = __builtin_puts(#name);"
    return check_edited(op, folder, "hip/device/platform.h", kernel, announcing, status=0).stdout


@pytest.mark.parametrize("op", ["prelu", "rope"])
def test_the_cases_reach_the_flat_schedule(op, tmp_path):
    assert f"{op}_forward_flat_" in launched_kernels(op, tmp_path)


@pytest.mark.parametrize("op", ["layer_norm", "log_softmax"])
def test_the_cases_reach_every_schedule(op, tmp_path):
    launched = launched_kernels(op, tmp_path)
    own = ["resident"] if op == "layer_norm" else ["direct", "across", "strip"]
    wanted = [f"backward.*_{schedule}_" for schedule in (*own, "staged", "thin", "along", "general")]
    wanted += ["forward_direct_", "^fold_(one|two)_", "^fold_general_short"] if op == "layer_norm" else []
    assert [kernel for kernel in wanted if not re.search(kernel, launched, re.MULTILINE)] == []


@pytest.mark.parametrize(
    ("file", "barrier"),
    [
        ("hip/schedules/exchange.h", r"__syncthreads\(\);(?=\s+#if)"),
        ("hip/schedules/staged.h", r"(?<=kAllResults > 0\) \{)\s+__syncthreads\(\);"),
        ("hip/device/reduce.h", r"__syncthreads\(\);"),
        ("hip/device/reduce.h", r"(?s)__syncthreads\(\);(?!.*__syncthreads)"),
    ],
    ids=[
        "between the waves of a resident row",
        "before a staged tile is written",
        "before shared memory is read",
        "before it is reused",
    ],
)
def test_a_missing_barrier_is_caught(file, barrier, tmp_path):
    printed = check_edited("layer_norm", tmp_path, file, barrier, "", status=1).stderr
    assert "elements are wrong" in printed or "other bits" in printed


@pytest.mark.parametrize("sanitize", [False, True])
def test_a_write_past_the_end_is_caught(sanitize, tmp_path):
    file, store = "hip/device/access.h", r"store_chunk\(address, (.*)\);"
    overrun = r"\g<0> address[bytes] ^= 1;"
    printed = check_edited("silu", tmp_path, file, store, overrun, sanitize).stderr
    assert ("heap-buffer-overflow" if sanitize else "wrote outside y") in printed


def test_a_read_past_the_end_that_changes_no_result_is_caught_by_the_sanitizer(tmp_path):
    file, store = "hip/device/access.h", r"store_chunk\(address, (.*)\);"
    overrun = r"\g<0> [[maybe_unused]] volatile char beyond = address[bytes];"
    printed = check_edited("silu", tmp_path, file, store, overrun, sanitize=True).stderr
    assert "heap-buffer-overflow" in printed
    assert "READ of size 1" in printed
