"""A renamed library beside one with MIOpen's names, in one process and one source file."""

import pytest

from opsmith.build import build_library
from opsmith.compile import compile_specs
from opsmith.errors import OpsmithError
from opsmith.render import write_tree
from opsmith.spec import parse_spec
from support.c_api import C99, CXX11, compile_c, exported, linking, prototypes
from support.processes import CHECKOUT, run

SPEC = """
op: twice
axes: {element: "x.shape[:]"}
inputs: {x: [element]}
outputs: {y: [element]}
forward: y = 2 * x
c_api:
  miopenRoPEForward: {forward: "handle, [x], [y]"}
  doubleIt: {forward: "handle, [x], [y]"}
"""
# It stands in for the real library, and fails in a way that ours never does.
MIOPEN = """
#include <miopen/miopen.h>
miopenStatus_t miopenCreate(miopenHandle_t* handle) { return *handle = 0, miopenStatusVersionMismatch; }
"""
PROGRAM = """
#include <acme/acme.h>
#include <miopen/miopen.h>
#include <stdio.h>

int main(void) {
    acmeHandle_t ours;
    miopenHandle_t theirs;
    acmeNormMode_t mode = ACME_WEIGHT_BIAS_T5;
    if (acmeCreate(&ours) != acmeStatusSuccess) return 1;
    puts(acmeGetErrorString(acmeDoubleIt(ours, NULL, NULL, NULL, NULL)));
    printf("%s|%d|%d\\n", acmeGetLastError(), (int)miopenCreate(&theirs), (int)mode);
    return (int)acmeDestroy(ours);
}
"""


@pytest.fixture(scope="module")
def acme(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("acme")
    write_tree(compile_specs([parse_spec(SPEC)], prefix="acme"), folder / "sources")
    return build_library(folder / "sources", folder, target), folder / "include"


def test_exactly_the_renamed_api_is_exported(acme):
    library, include = acme
    assert [path.relative_to(include).as_posix() for path in include.rglob("*.h")] == ["acme/acme.h"]
    declared = prototypes((include / "acme" / "acme.h").read_text())
    assert exported(library) == declared.keys() >= {"acmeCreate", "acmeRoPEForward", "acmeDoubleIt"}
    assert all(name.startswith("acme") for name in declared)


@pytest.mark.parametrize("language", [C99, CXX11], ids=["c99", "c++11"])
def test_both_libraries_serve_one_program(acme, tmp_path, language):
    library, include = acme
    headers, miopen = [f"-I{include}", f"-I{CHECKOUT / 'generated/include'}"], tmp_path / "libMIOpen.so"
    (tmp_path / "miopen.c").write_text(MIOPEN)
    (tmp_path / "both.c").write_text(PROGRAM)
    compile_c(tmp_path / "miopen.c", C99, *headers, "-shared", "-fPIC", "-o", miopen)
    compile_c(tmp_path / "both.c", language, *headers, *linking(library, miopen), "-o", tmp_path / "both")
    lines = run(tmp_path / "both").stdout.splitlines()
    assert lines == ["acmeStatusBadParm", "acmeDoubleIt: the descriptor of x is null|10|5"]


@pytest.mark.parametrize("prefix", ["", "9lives", "a/b", "../up", "two words", "miopen", "MIOpen_"])
def test_a_bad_prefix_is_refused(prefix):
    with pytest.raises(OpsmithError, match="the prefix"):
        compile_specs([parse_spec(SPEC)], prefix=prefix)


def test_names_that_a_prefix_would_merge_are_refused():
    spec = parse_spec(SPEC.replace("doubleIt", "opsmithRoPEForward"))
    with pytest.raises(OpsmithError, match="`acmeRoPEForward` is taken"):
        compile_specs([spec], prefix="acme")
