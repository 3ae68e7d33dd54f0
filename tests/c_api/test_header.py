"""The header against MIOpen's documentation, and under the compilers of its users."""

import re
from pathlib import Path

import pytest

from support.c_api import C99, CXX11, compile_c, exported, linking
from support.catalogue_ops import ON_CARD
from support.processes import CHECKOUT, run
from support.toolchains import missing, require_program

HERE = Path(__file__).parent
DOCUMENTED = (HERE / "documented.txt").read_text()
MIOPEN_NAMES = set((HERE / "miopen_names.txt").read_text().partition("\n")[2].split())
FUNCTIONS = {
    name: (plain, listed) for name, plain, listed in re.findall(r"^(\w+)( plain)?: (.*)", DOCUMENTED, re.M)
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_prototype_is_the_documented_one(api, name):
    plain, listed = FUNCTIONS[name]
    descriptor = "miopenTensorDescriptor_t" if plain else "const miopenTensorDescriptor_t"
    listed = re.sub(
        r"\[(\w+)\]", r"\1Desc, const void* \1", re.sub(r"\[(\w+)!\]", r"\1Desc, void* \1", listed)
    )
    wanted = [f"{descriptor} {item}" if " " not in item else item for item in listed.split(", ")]
    assert [" ".join(parameter) for parameter in api.prototypes[name]] == ["miopenHandle_t handle", *wanted]


def test_no_op_has_a_miopen_name_that_miopen_lacks(api):
    ops = {name for name in api.prototypes if re.match(r"miopen.*(Forward|Backward)", name)}
    assert ops <= {*FUNCTIONS, *MIOPEN_NAMES}


def test_every_memory_bound_function_and_enumerator_of_miopen_is_there(api):
    functions = {name for name in MIOPEN_NAMES if "=" not in name}
    assert len(functions) == 110 and functions <= api.prototypes.keys()
    assert MIOPEN_NAMES - functions <= {f"{name}={number}" for name, number in api.enumerators.items()}


def test_enumerators_have_the_documented_values(api):
    wanted = {
        stem + name: number
        for stem, names in re.findall(r"^(\w+) = (.*)", DOCUMENTED, re.M)
        for number, name in enumerate(names.split())
        if name != "-"
    }
    assert len(wanted) == 54
    assert {name: api.enumerators[name] for name in wanted} == wanted


def test_every_function_has_a_doc_comment(api):
    assert len(re.findall(r"\*/\nMIOPEN_EXPORT ", api.text)) == len(api.prototypes)


def test_the_exports_are_the_header_and_what_python_calls(api, catalogue):
    names = {name for name in exported(catalogue.library) if not re.match(r"opsmith(Call_|Device)", name)}
    assert names == api.prototypes.keys()


@pytest.mark.parametrize("language", [C99, CXX11], ids=["c99", "c++11"])
@pytest.mark.parametrize(
    ("stream", "platform"),
    [
        ("ihipStream_t", ""),
        ("CUstream_st", ""),
        ("ihipStream_t", "__HIP__"),
        ("CUstream_st", "CUDART_VERSION"),
    ],
)
def test_the_header_takes_a_vendors_stream(catalogue, tmp_path, language, stream, platform):
    source = tmp_path / "user.c"
    source.write_text(f"""
        #include <miopen/miopen.h>
        #include <miopen/miopen.h>
        struct {stream};
        int use(miopenHandle_t handle, struct {stream}* stream) {{
            {"miopenGetStream(handle, &stream);" * bool(platform)}
        #ifdef __cplusplus
            miopenSoftMarginLossForward(handle, 0, 0, 0, 0, 0, 0, MIOPEN_LOSS_REDUCTION_NONE);
        #endif
            return miopenSetStream(handle, stream) + miopenCreateWithStream(&handle, stream);
        }}
    """)
    compile_c(
        source, language, "-fsyntax-only", f"-I{catalogue.include}", f"-D{platform or 'MIOPEN_BETA_API'}"
    )


def test_a_c_program_written_for_miopen_gets_right_values(catalogue, tmp_path):
    program = tmp_path / "t5"
    flags = [f"-I{catalogue.include}", *["-DON_CARD"] * ON_CARD, *linking(catalogue.library), "-o", program]
    compile_c(HERE / "t5_layer_norm.c", C99, *flags)
    assert run(program).stdout == "0 of 7500 values are wrong\n"


def test_on_amd_the_header_brings_in_hips_runtime(catalogue, tmp_path):
    if not Path("/usr/include/hip/hip_runtime_api.h").exists():
        missing("HIP's headers are not in /usr/include")
    source = tmp_path / "user.c"
    source.write_text(
        "#include <miopen/miopen.h>\nint use(hipStream_t* s) { return miopenGetStream(0, s); }\n"
    )
    compile_c(source, CXX11, "-fsyntax-only", f"-I{catalogue.include}", "-D__HIP_PLATFORM_AMD__")


@pytest.mark.slow
def test_under_hipcc_the_header_alone_declares_hips_runtime(tmp_path):
    source = tmp_path / "user.cpp"
    source.write_text(
        "#include <miopen/miopen.h>\n"
        "int use(void** p, hipStream_t* s) { return hipMalloc(p, 4) + miopenGetStream(0, s); }\n"
    )
    flags = ["--offload-arch=gfx90a", f"-I{CHECKOUT / 'generated/include'}", "-c", "-o", tmp_path / "user.o"]
    run(require_program("hipcc"), *flags, source, HIP_PLATFORM="amd")


@pytest.mark.parametrize("language", [C99, CXX11], ids=["c99", "c++11"])
@pytest.mark.parametrize("order", ["version config export miopen", "miopen export config version"])
def test_miopens_small_headers_agree_with_the_library(catalogue, tmp_path, language, order):
    source, program = tmp_path / "user.c", tmp_path / "user"
    includes = "".join(f"#include <miopen/{header}.h>\n" for header in order.split() * 2)
    source.write_text(f"""{includes}
        #if !MIOPEN_BACKEND_HIP || MIOPEN_BACKEND_OPENCL
        #error
        #endif
        MIOPEN_NO_EXPORT int own(void);
        int main(void) {{
            size_t major, minor, patch;
            miopenGetVersion(&major, &minor, &patch);
            return major != MIOPEN_VERSION_MAJOR || minor != MIOPEN_VERSION_MINOR
                || patch != MIOPEN_VERSION_PATCH;
        }}
    """)
    compile_c(source, language, f"-I{catalogue.include}", *linking(catalogue.library), "-o", program)
    run(program)
