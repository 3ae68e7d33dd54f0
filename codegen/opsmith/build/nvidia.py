"""NVIDIA's toolchain: nvcc from a CUDA toolkit or from PyPI."""

import re
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from opsmith.build.toolchain import (
    LANGUAGE_FLAGS,
    SHARED_OBJECT_FLAGS,
    Compiler,
    Toolchain,
    find_program,
    folders_named_by,
    host_compiler,
)
from opsmith.errors import BuildError

ARCH = re.compile(r"sm_[0-9]{2,3}[a-z]?")
DEFAULT_ARCH = "sm_90"


def toolchain(archs: Sequence[str]) -> Toolchain:
    nvcc = _nvcc()
    # PTX beside the machine code lets later cards run the library too.
    code = [f"-gencode=arch=compute_{arch[3:]},code=[{arch},compute_{arch[3:]}]" for arch in archs]
    host_flags = [f"-Xcompiler={flag}" for flag in SHARED_OBJECT_FLAGS]
    # nvcc looks for its runtime in lib64, and PyPI's packages have it in lib.
    folder = Path(nvcc.program[0]).parent.parent / "lib"
    return Toolchain(
        kernels=nvcc.with_flags("-c", *LANGUAGE_FLAGS, "-O3", *host_flags, *code, "-x", "cu"),
        host=host_compiler(),
        linker=nvcc.with_flags("-shared", "--no-device-link"),
        libraries=(f"-L{folder}",) if (folder / "libcudart_static.a").exists() else (),
    )


def _nvcc() -> Compiler:
    named = [root / "bin/nvcc" for root in folders_named_by("CUDA_HOME", "CUDA_PATH")]
    from_pypi = sorted(Path(sysconfig.get_path("platlib")).glob("nvidia/cu*/bin/nvcc"), reverse=True)
    program = find_program("CUDACXX", [*named, "nvcc", "/usr/local/cuda/bin/nvcc", *from_pypi])
    if not program:
        raise BuildError(
            "nvcc was not found; install the CUDA toolkit, set CUDACXX, or "
            "`pip install 'cuda-toolkit[nvcc,cccl,crt,cudart,nvvm]'`"
        )
    return Compiler(program)
