"""Finding compilers and cards, on machines made of stand-ins."""

import pytest

from opsmith.build import amd, default_target, devices, targets
from opsmith.build.devices import Gpu
from opsmith.build.targets import find_toolchain, resolve_archs
from opsmith.errors import BuildError

VARIABLES = "OPSMITH_TARGET ROCM_PATH HIP_PATH CONDA_PREFIX HIPCXX HIP_DEVICE_LIB_PATH CXX"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts files on a machine that has only a C++ compiler."""
    for name in VARIABLES.split():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "usr/bin"))
    monkeypatch.setattr(amd, "SYSTEM_ROOTS", (tmp_path / "opt/rocm", tmp_path / "usr"))
    monkeypatch.setattr(amd, "LOCAL_TOOLCHAINS", tmp_path / ".toolchains")
    monkeypatch.setattr(targets, "nvidia_gpus", lambda: ())
    monkeypatch.setattr(targets, "amd_gpus", lambda: ())

    def install(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch(0o755)

    install("usr/bin/c++")
    return install


DEBIAN = ["usr/include/hip/hip_runtime.h", "usr/bin/hipcc", "usr/bin/clang++-15", "usr/bin/clang++-22"]
ROCM = ["opt/rocm/include/hip/hip_runtime.h", "opt/rocm/llvm/bin/clang++"]
DEVICE_LIBRARIES = ".toolchains/device-libs/lib/amdgcn/bitcode/ocml.bc"


def test_a_rocm_uses_its_own_compiler_and_device_libraries(install, tmp_path):
    install(*DEBIAN, *ROCM, DEVICE_LIBRARIES)
    toolchain = find_toolchain("amd")
    assert toolchain.kernels.program == (str(tmp_path / "opt/rocm/llvm/bin/clang++"),)
    assert not any("device-lib-path" in flag for flag in toolchain.kernels.flags)
    assert f"-L{tmp_path}/opt/rocm/lib" in toolchain.libraries


def test_debian_uses_hipcc_until_newer_device_libraries_are_there(install, tmp_path):
    install(*DEBIAN)
    compiler = find_toolchain("amd").kernels
    assert (compiler.name, dict(compiler.environment)["HIP_PLATFORM"]) == ("hipcc", "amd")
    install(DEVICE_LIBRARIES)
    compiler = find_toolchain("amd").kernels
    assert compiler.name == "clang++-22"
    assert f"--rocm-device-lib-path={(tmp_path / DEVICE_LIBRARIES).parent}" in compiler.flags


def test_the_default_target_needs_both_a_card_and_its_compiler(install, monkeypatch):
    cards = (Gpu("MI300X", "gfx942"), Gpu("MI300X", "gfx942"), Gpu("MI210", "gfx90a"))
    monkeypatch.setattr(targets, "amd_gpus", lambda: cards)
    assert default_target() == "emulator"
    install(*ROCM)
    assert (default_target(), resolve_archs("amd")) == ("amd", ["gfx90a", "gfx942"])
    monkeypatch.setattr(targets, "amd_gpus", lambda: ())
    assert default_target() == "emulator"
    monkeypatch.setenv("OPSMITH_TARGET", "nvidia")
    assert (default_target(), resolve_archs("nvidia")) == ("nvidia", ["sm_90"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cuda",), "unknown target 'cuda'"),
        (("amd",), "no HIP headers.*ROCM_PATH"),
        (("amd", ["sm_90"]), "'sm_90' is not an architecture of the target amd"),
        (("nvidia", ["sm_90,$(id)"]), "is not an architecture"),
        (("emulator", ["gfx942"]), "has no architectures"),
        (("amd", [], True), "only the emulator"),
    ],
)
def test_a_toolchain_that_cannot_be_had_is_refused_with_the_cause(install, arguments, message):
    with pytest.raises(BuildError, match=message):
        find_toolchain(*arguments)


def test_a_wrong_compiler_variable_is_named(install, monkeypatch):
    monkeypatch.setenv("CXX", "g++-99")
    with pytest.raises(BuildError, match=r"CXX is set to 'g\+\+-99'"):
        find_toolchain("emulator")


@pytest.fixture
def driver_archs(tmp_path, monkeypatch):
    """The architectures found where there is no HIP runtime, and the driver lists a CPU and two cards."""
    monkeypatch.setattr(devices, "AMD_DRIVER_FILES", (tmp_path,))
    monkeypatch.setattr(devices, "KFD_NODES", tmp_path)
    monkeypatch.setattr(devices, "hip_python", lambda: None)
    monkeypatch.setattr(devices, "share_runtime", lambda: None)
    monkeypatch.delenv("HSA_OVERRIDE_GFX_VERSION", raising=False)
    for node, version in enumerate([0, 90010, 120001]):
        (tmp_path / str(node)).mkdir()
        (tmp_path / str(node) / "properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
    return lambda: [gpu.arch for gpu in devices.amd_gpus.__wrapped__()]


@pytest.mark.parametrize(
    ("overrides", "archs"),
    [
        ({}, ["gfx90a", "gfx1201"]),
        ({"": "10.3.0"}, ["gfx1030", "gfx1030"]),
        ({"_2": "11.0.0"}, ["gfx90a", "gfx1100"]),
        ({"": "9.0.12", "_1": "9.4.2"}, ["gfx942", "gfx90c"]),
    ],
)
def test_the_drivers_cards_have_the_architecture_that_rocm_presents(
    driver_archs, monkeypatch, overrides, archs
):
    for suffix, version in overrides.items():
        monkeypatch.setenv(f"HSA_OVERRIDE_GFX_VERSION{suffix}", version)
    assert driver_archs() == archs


def test_an_override_that_rocm_would_refuse_is_named(driver_archs, monkeypatch):
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "gfx1030")
    with pytest.raises(BuildError, match="HSA_OVERRIDE_GFX_VERSION is 'gfx1030'"):
        driver_archs()
