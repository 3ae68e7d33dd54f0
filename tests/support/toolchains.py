"""Skipping a test for want of a tool, which CI turns into a failure."""

import os
import shutil

import pytest

from opsmith.build import compiler_identity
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
