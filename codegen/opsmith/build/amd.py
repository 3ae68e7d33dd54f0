"""AMD's toolchains: the clang of a ROCm, a distribution's hipcc or clang, and hipRTC."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from opsmith.build.toolchain import (
    LANGUAGE_FLAGS,
    LOCAL_TOOLCHAINS,
    SHARED_OBJECT_FLAGS,
    Compiler,
    Toolchain,
    cxx,
    find_program,
    folders_named_by,
    host_compiler,
)
from opsmith.errors import BuildError

ARCH = re.compile(r"gfx[0-9][0-9a-z-]+(:[a-z]+[+-])*")
DEFAULT_ARCH = "gfx942"
SYSTEM_ROOTS = (Path("/opt/rocm"), Path("/usr"))
_DEVICE_FLAGS = (*LANGUAGE_FLAGS, "-O3")
_HIP_FLAGS = (*_DEVICE_FLAGS, "-x", "hip", "-include", "hip/host/targets/target_rocm5.h")


def toolchain(archs: Sequence[str]) -> Toolchain:
    root = _root()
    compiler = _clang(root)
    offload = [f"--offload-arch={arch}" for arch in archs]
    runtime = [] if root == Path("/usr") else [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib"]
    return Toolchain(
        kernels=compiler.with_flags("-c", *SHARED_OBJECT_FLAGS, *offload, *_HIP_FLAGS),
        host=host_compiler(),
        linker=cxx().with_flags("-shared", "-pthread"),
        libraries=(*runtime, "-lamdhip64"),
    )


def device_compiler(arch: str) -> Compiler:
    """Makes a code object of a .hip file, with the flags of a library's build."""
    return _clang(_root()).with_flags("-c", "--cuda-device-only", f"--offload-arch={arch}", *_HIP_FLAGS)


def hiprtc_compiler(arch: str) -> Compiler:
    """Makes a code object of a .hip file through hip-python, in a process that is free to crash."""
    if not find_spec("hip"):
        raise BuildError("hipRTC needs hip-python; install it with `pip install hip-python`")
    roots = [*folders_named_by("ROCM_PATH", "CONDA_PREFIX"), LOCAL_TOOLCHAINS / "hiprtc", *SYSTEM_ROOTS]
    # Old releases of hip-python look along LD_LIBRARY_PATH, new ones under ROCM_PATH.
    environment: tuple[tuple[str, str], ...] = ()
    if root := next((root for root in roots if (root / "lib/libhiprtc.so").exists()), None):
        search = os.pathsep.join(filter(None, [f"{root}/lib", os.environ.get("LD_LIBRARY_PATH")]))
        environment = (("ROCM_PATH", str(root)), ("LD_LIBRARY_PATH", search))
    program = (sys.executable, "-P", str(Path(__file__).with_name("hiprtc_driver.py")))
    return Compiler(program, (f"--offload-arch={arch}", *_DEVICE_FLAGS, "-nostdinc"), environment)


def _root() -> Path:
    for root in [*folders_named_by("ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"), *SYSTEM_ROOTS]:
        if (root / "include/hip/hip_runtime.h").is_file():
            return root
    raise BuildError("no HIP headers were found; install ROCm, and set ROCM_PATH unless it is /opt/rocm")


def _clang(root: Path) -> Compiler:
    own = [root / "llvm/bin/clang++", root / "lib/llvm/bin/clang++"]
    # A distribution's newest clang knows more cards than its hipcc, but needs newer device libraries.
    libraries = None if any(map(Path.exists, own)) else _separate_device_libraries()
    newest = _numbered_clangs() if libraries else []
    program = find_program("HIPCXX", [*own, *newest, root / "bin/hipcc", "hipcc", "amdclang++", "clang++"])
    if not program:
        raise BuildError("no HIP compiler was found; install ROCm, or set HIPCXX to a clang++ or hipcc")
    if Path(program[0]).name == "hipcc":
        # Left to itself, hipcc hands the work to nvcc wherever it finds one.
        return Compiler(program, environment=(("HIP_PLATFORM", "amd"), ("ROCM_PATH", str(root))))
    compiler = Compiler(program, (f"--rocm-path={root}",))
    return compiler.with_flags(f"--rocm-device-lib-path={libraries}") if libraries else compiler


def _separate_device_libraries() -> Path | None:
    prefixes = [*folders_named_by("ROCM_PATH", "CONDA_PREFIX"), LOCAL_TOOLCHAINS / "device-libs"]
    folders = folders_named_by("HIP_DEVICE_LIB_PATH") + [prefix / "lib/amdgcn/bitcode" for prefix in prefixes]
    return next((folder.resolve() for folder in folders if (folder / "ocml.bc").is_file()), None)


def _numbered_clangs() -> list[Path]:
    """Programs such as clang++-22 on PATH, the newest first."""
    found = [path for folder in os.get_exec_path() for path in Path(folder).glob("clang++-[0-9][0-9]")]
    return sorted(found, key=lambda path: path.name, reverse=True)
