"""Compilers, and how a target's compilers make a library."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from opsmith.errors import BuildError
from opsmith.paths import DATA_ROOT

# Where `make toolchains` puts what no system package provides.
LOCAL_TOOLCHAINS = DATA_ROOT / ".toolchains"

# Compilers run in the root of a generated tree. No flag anywhere relaxes IEEE arithmetic.
LANGUAGE_FLAGS = ("-std=c++17", "-Ihip", "-Iinclude")
SHARED_OBJECT_FLAGS = ("-fPIC", "-fvisibility=hidden")


@dataclass(frozen=True)
class Compiler:
    """A command, to which the input files and `-o OUTPUT` are added."""

    program: tuple[str, ...]
    flags: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        return next(Path(word).stem for word in reversed(self.program) if not word.startswith("-"))

    def with_flags(self, *flags: str) -> "Compiler":
        return replace(self, flags=self.flags + flags)

    def identity(self) -> str:
        """Everything but the sources that decides what it produces."""
        return repr((self, self.version()))

    def version(self) -> str:
        return self.ask("--version")

    def ask(self, question: str) -> str:
        """What the program prints when given this one option."""
        return _ask(self.program, self.environment, question)


@dataclass(frozen=True)
class Toolchain:
    kernels: Compiler
    """Makes objects of .hip files."""
    host: Compiler
    """Makes objects of .cpp files."""
    linker: Compiler
    libraries: tuple[str, ...] = ()


@cache
def _ask(program: tuple[str, ...], environment: tuple[tuple[str, str], ...], question: str) -> str:
    done = subprocess.run(
        [*program, question], env=os.environ | dict(environment), capture_output=True, errors="replace"
    )
    if done.returncode:
        raise BuildError(done.stderr.strip() or f"{shlex.join([*program, question])} failed")
    return done.stdout.strip()


def find_program(variable: str, candidates: Iterable[str | Path]) -> tuple[str, ...] | None:
    """The command that an environment variable holds, or else the first candidate that exists."""
    if command := os.environ.get(variable, "").strip():
        name, *arguments = [command] if shutil.which(command) else command.split()
        if not (path := shutil.which(name)):
            raise BuildError(f"{variable} is set to {command!r}, which is not a program")
        return (os.path.abspath(path), *arguments)
    path = next(filter(None, map(shutil.which, map(str, candidates))), None)
    return (os.path.abspath(path),) if path else None


def folders_named_by(*variables: str) -> list[Path]:
    return [Path(os.environ[name]).absolute() for name in variables if os.environ.get(name)]


def cxx() -> Compiler:
    program = find_program("CXX", ["c++", "g++", "clang++"])
    if not program:
        raise BuildError("no C++ compiler was found; install g++ or clang++, or set CXX")
    return Compiler(program)


def host_compiler() -> Compiler:
    """Entry points and launchers are plain C++ on every target."""
    return cxx().with_flags("-c", *LANGUAGE_FLAGS, *SHARED_OBJECT_FLAGS, "-O2")
