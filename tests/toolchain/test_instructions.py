"""Counting instructions, in small kernels whose counts can be read off their assembly."""

import subprocess

import pytest

from opsmith.build import amd
from opsmith.build.instructions import disassemble, main_paths
from support.toolchains import require_target

pytestmark = pytest.mark.slow

WORDS = {
    "add": "v_add_f32 v0, v0, v1",
    "load": "global_load_dword v0, v[2:3], off",
    "store": "global_store_dword v[2:3], v0, off",
    "wait": "s_waitcnt vmcnt(0)",
    "takes": "opsmith_takes_2_0: s_nop 0",
    "seldom": "opsmith_seldom_1: s_nop 0",
    "end": "s_endpgm",
}


def path_of(program, folder):
    """`a:` is a label, `?a` may branch to it and `>a` does."""
    require_target("amd")
    forms = {"?": "s_cbranch_scc1 .L{}", ">": "s_branch .L{}"}
    lines = [
        WORDS.get(word) or (forms[word[0]].format(word[1:]) if word[0] in forms else f".L{word}")
        for word in program.split()
    ]
    (folder / "k.s").write_text("\n".join(["kernel: s_nop 0", *lines, ""]))
    clang = amd.device_compiler("gfx90a").ask("-print-prog-name=clang")
    subprocess.run([clang, "--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-c", "k.s"], cwd=folder, check=True)
    return main_paths(disassemble((folder / "k.o").read_bytes()))["kernel"]


@pytest.mark.parametrize(
    ("program", "adds", "is_loop"),
    [
        ("add takes add add end", 3, False),
        ("takes ?a add >b a: add add add b: add end", 4, False),
        ("takes ?a b: add end a: add add >b", 3, False),
        ("add a: takes add ?b add seldom add add b: add ?a add end", 2, True),
        ("a: add add b: takes add ?b add ?a end", 1, True),
        (">b a: add add b: add takes ?a end", 3, True),
    ],
    ids=["straight", "the costlier side", "out of line", "seldom", "the inner loop", "a rotated loop"],
)
def test_the_costliest_usual_path_is_counted(program, adds, is_loop, tmp_path):
    path = path_of(program, tmp_path)
    assert (path.vector_per_element, path.is_loop) == (adds / 2, is_loop)


@pytest.mark.parametrize(
    ("turn", "waits"),
    [
        ("wait load store", True),
        ("load store wait", True),
        ("load wait store", False),
        ("store load wait", False),
    ],
)
def test_a_wait_between_stores_and_the_next_loads_is_seen(turn, waits, tmp_path):
    assert path_of(f"s: add a: takes {turn} ?a end", tmp_path).waits_after_stores == waits
