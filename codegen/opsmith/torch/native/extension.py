"""Builds and loads binding.cpp, once for each installation of PyTorch."""

import ctypes
import os
import sys
import sysconfig
from functools import cache
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from opsmith.build.build_dir import open_build_dir
from opsmith.build.cache import cached_file, digest, lookup
from opsmith.build.sources import Sources, included_files
from opsmith.build.toolchain import SHARED_OBJECT_FLAGS, cxx
from opsmith.dtypes import ELEMENT_TYPES
from opsmith.errors import BuildError
from opsmith.paths import GENERATED, runtime_files

_NAME, _MAIN = "opsmith_native", "native/binding.cpp"
_TORCH = Path(torch.__file__).parent


@cache
def _sources() -> Sources:
    own = {
        f"native/{file.name}": file
        for file in Path(__file__).parent.iterdir()
        if file.suffix in (".h", ".cpp")
    }
    files = own | runtime_files() | {"hip/element_types.h": GENERATED / "hip/element_types.h"}
    every = {name: file.read_bytes() for name, file in files.items()}
    return {name: every[name] for name in included_files(every, [_MAIN])}


@cache
def _key() -> str:
    versions = (torch.__version__, torch.version.git_version, sysconfig.get_config_var("SOABI"))
    return digest([_NAME, *versions, *_sources().values()])


def is_built() -> bool:
    return lookup(_key()) is not None


def _compile() -> bytes:
    compiler = cxx()
    print("opsmith: compiling its binding to PyTorch; later runs reuse it", file=sys.stderr, flush=True)
    # It needs no header of CUDA's or of ROCm's, and finds PyTorch's symbols among those that are loaded.
    flags = ("-shared", "-std=c++20", "-O1", *SHARED_OBJECT_FLAGS, "-Ihip")
    folders = (f"-isystem{_TORCH / 'include'}", f"-isystem{sysconfig.get_path('include')}")
    libraries = [f"-L{_TORCH / 'lib'}", "-ltorch_python", "-ltorch_cpu", "-lc10"]
    with open_build_dir(_sources()) as build_dir:
        return build_dir.run(compiler.with_flags(*flags, *folders), [_MAIN, *libraries], f"{_NAME}.so")


@cache
def extension() -> ModuleType | None:
    """None if it is switched off or cannot be built. All calls then go through Python."""
    if os.environ.get("OPSMITH_NATIVE") == "0":
        return None
    try:
        loader = ExtensionFileLoader(_NAME, str(cached_file(_key(), _compile)))
        module = module_from_spec(spec_from_loader(_NAME, loader))  # type: ignore[arg-type]
        loader.exec_module(module)
    except (BuildError, ImportError) as error:
        print(f"opsmith: eager calls go through Python, which is slower: {error}", file=sys.stderr)
        return None
    stream: Any = getattr(ctypes.CDLL(torch._C.__file__), "aoti_torch_get_current_cuda_stream", None)
    types = {row.code: getattr(torch, name) for name, row in ELEMENT_TYPES.items()}
    module.start(types, ctypes.cast(stream, ctypes.c_void_p).value or 0)
    return module
