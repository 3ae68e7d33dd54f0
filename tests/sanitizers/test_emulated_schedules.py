"""Every schedule under ASan and UBSan, and faults planted in a copy of the sources to show what is caught."""

import os
import re
import sys
from pathlib import Path

import pytest

import opsmith
from opsmith import loader
from opsmith.build import build_library, sanitizer_environment
from opsmith.compile import compile_specs
from opsmith.paths import SPECS
from opsmith.render import write_tree
from opsmith.spec import load_spec
from support.pattern_calls import PATHS
from support.pattern_ops import pattern_spec
from support.processes import CHECKOUT, OPSMITH, run
from support.team_calls import op_of

pytestmark = pytest.mark.slow

CHECK_LIBRARY = Path(__file__).with_name("check_library.py")
CHECK_PATTERNS = Path(__file__).with_name("check_patterns.py")
CHECK_TEAMS = Path(__file__).with_name("check_teams.py")
CHECK_SPECIALISED = Path(__file__).with_name("check_specialised.py")
SEARCH_PATH = os.pathsep.join(str(CHECKOUT / part) for part in ("codegen", "generated/python", "tests"))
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
INDEXING = ["embedding", "partial_rope", "causal_conv_silu", "linear_recurrence", "kthvalue", "topk_router"]
SHORT_OR_FEW = ["shared_tile", "few_rows"]
PATTERNS = ["channel_norm", "group_norm_silu", "training_batch_norm"]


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


def test_no_index_leads_out_of_bounds():
    """`opsmith test` fills tensors of indices with strays on both sides, up to the ends of 64 bits."""
    printed = run(*OPSMITH, "test", "--sanitize", *INDEXING).stdout
    assert f"{len(INDEXING)} of {len(INDEXING)} ops passed" in printed


def test_the_tiled_schedule_s_paths_are_clean_under_the_sanitizers():
    # So that the child has no compiler to run under the sanitizer.
    loader.load_specs([*map(pattern_spec, PATTERNS)], "emulator", sanitize=True)
    done = run(sys.executable, CHECK_PATTERNS, *PATTERNS, PYTHONPATH=SEARCH_PATH, **sanitizer_environment())
    assert done.stdout == f"{sum(call.op in PATTERNS for call in PATHS.values())} calls\n"


def test_teams_of_blocks_are_clean_under_the_sanitizers():
    op_of("skew", sanitize=True)
    done = run(sys.executable, CHECK_TEAMS, "skew", PYTHONPATH=SEARCH_PATH, **sanitizer_environment())
    assert done.stdout == "1 calls\n"


def test_specialised_kernels_are_clean_under_the_sanitizers():
    done = run(
        sys.executable, CHECK_SPECIALISED, *INDEXING, PYTHONPATH=SEARCH_PATH, **sanitizer_environment()
    )
    assert set(done.stdout.split()) >= {"direct", "scan", "teams"}


def launched_kernels(op, folder):
    kernel = r"void name\(const void\* arguments\) \{"
    announcing = r"\g<0> static const int said = __builtin_puts(#name);"
    return check_edited(op, folder, "hip/device/platform.h", kernel, announcing, status=0).stdout


@pytest.mark.parametrize(
    ("op", "forward", "backward"),
    [
        ("prelu", [], []),
        ("rope", [], []),
        ("log_softmax", [*SHORT_OR_FEW, "row_registers"], [*SHORT_OR_FEW, "row_registers"]),
        ("layer_norm", [*SHORT_OR_FEW, "row_registers", "persistent"], [*SHORT_OR_FEW, "persistent"]),
    ],
)
def test_the_cases_reach_every_schedule(op, forward, backward, tmp_path):
    launched = launched_kernels(op, tmp_path)
    wanted = [f"forward_{schedule}_" for schedule in (*forward, "tiled", "scalar")]
    wanted += [f"backward.*_{schedule}_" for schedule in (*backward, "tiled", "scalar")]
    wanted += ["^fold_f32", "fused_tiled_", "step2_tiled_"] if op == "layer_norm" else []
    assert [kernel for kernel in wanted if not re.search(kernel, launched, re.MULTILINE)] == []


BARRIER = r"__syncthreads\(\);"
BARRIERS = {
    "between the waves of a held row": ("schedules/rows/exchange.h", rf"{BARRIER}(?=\s+#if)"),
    "before a shared tile is written": (
        "schedules/rows/shared_tile.h",
        rf"(?<=kAllResults > 0\) \{{)\s+{BARRIER}",
    ),
    "before a tile is read": ("schedules/tiled/sweep.h", rf"(?<=await_copies\(\);)\s+{BARRIER}"),
    "before a tile is replaced": ("schedules/tiled/sweep.h", rf"{BARRIER}(?=\s+refresh\(\);\s+cursor.turn)"),
    "before a row's seats are added up": ("schedules/tiled/team.h", BARRIER),
    "before their total is read": ("schedules/tiled/team.h", rf"(?s){BARRIER}(?!.*__syncthreads)"),
    "in a fold": ("host/launch/fold_kernels.hip", BARRIER),
}


@pytest.mark.parametrize(("file", "barrier"), BARRIERS.values(), ids=BARRIERS)
def test_a_missing_barrier_is_caught(file, barrier, tmp_path):
    printed = check_edited("layer_norm", tmp_path, f"hip/{file}", barrier, "", status=1).stderr
    assert "elements are wrong" in printed or "other bits" in printed


@pytest.mark.parametrize("sanitize", [False, True])
def test_a_write_past_the_end_is_caught(sanitize, tmp_path):
    file, store = "hip/device/access.h", r"store_chunk\(address, (.*)\);"
    overrun = r"\g<0> address[kChunkBytes] ^= 1;"
    printed = check_edited("silu", tmp_path, file, store, overrun, sanitize).stderr
    assert ("heap-buffer-overflow" if sanitize else "wrote outside y") in printed


def test_a_read_past_the_end_that_changes_no_result_is_caught_by_the_sanitizer(tmp_path):
    file, store = "hip/device/access.h", r"store_chunk\(address, (.*)\);"
    overrun = r"\g<0> [[maybe_unused]] volatile char beyond = address[kChunkBytes];"
    printed = check_edited("silu", tmp_path, file, store, overrun, sanitize=True).stderr
    assert "heap-buffer-overflow" in printed
    assert "READ of size 1" in printed
