"""Skipping a test for want of a tool, which CI turns into a failure."""

import os
import shutil

import pytest

from opsmith.build import amd, compiler_identity
from opsmith.errors import BuildError


def missing(reason):
    if os.environ.get("OPSMITH_REQUIRE_TOOLCHAINS") == "1":
        pytest.fail(f"OPSMITH_REQUIRE_TOOLCHAINS=1, but {reason}", pytrace=False)
    pytest.skip(reason)


def require_program(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")


def require_target(target):
    try:
        compiler_identity(target)
    except BuildError as error:
        missing(str(error))


def require_hiprtc():
    try:
        amd.hiprtc_compiler(amd.DEFAULT_ARCH).version()
    except BuildError as error:
        missing(str(error))


def require_llvm_tool(name):
    """The tool of the LLVM that compiles for AMD; an older one may not know the card."""
    require_target("amd")
    return require_program(amd.device_compiler(amd.DEFAULT_ARCH).ask(f"-print-prog-name=llvm-{name}"))
