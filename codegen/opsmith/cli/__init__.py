"""The command line. Each command is the function `command` in the module of its name.

Exit status: 0 fine, 1 a check failed, 2 bad input.
"""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from opsmith import __version__
from opsmith.errors import OpsmithError, SpecError
from opsmith.paths import PACKAGE

COMMANDS = ("new", "verify", "explain", "generate", "build", "wheel", "test", "inspect", "bench", "doctor")
INTERNAL_COMMANDS = ("generate-for-cmake",)
CHECK_FAILED = 1
BAD_INPUT = 2
_CMAKE_DIR = PACKAGE / "cmake"


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit with its status."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    # Unwinding, unlike the default action, stops the compilers and removes half-written files.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    # A traceback's file and line would be opsmith's own, and mean nothing to the user.
    warnings.formatwarning = lambda message, *_, **__: f"{message}\n"
    try:
        _application(arguments)(arguments, prog_name="opsmith")
    except SpecError as error:
        _refuse(str(error))
    except OpsmithError as error:
        _refuse(f"error: {error}")
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        _refuse(f"error: {where}{error.strerror or error}")


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(BAD_INPUT)


def _application(arguments: Sequence[str]) -> typer.Typer:
    application = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    application.callback()(_options)
    for name in _needed_commands(arguments[0] if arguments else ""):
        application.command(name)(import_module(f"opsmith.cli.{name.replace('-', '_')}").command)
    return application


def _needed_commands(first_argument: str) -> Sequence[str]:
    """Some commands import SymPy, which nothing else should have to wait for."""
    if first_argument in COMMANDS + INTERNAL_COMMANDS:
        return [first_argument]
    return [] if first_argument in ("--version", "--cmake-dir") else COMMANDS


def _prints(flag: str, text: object, doc: str) -> Any:
    """An option that prints a text and exits."""

    def show(wanted: bool) -> None:
        if wanted:
            print(text)
            raise typer.Exit

    return typer.Option(flag, callback=show, is_eager=True, help=doc)


def _options(
    version: Annotated[bool, _prints("--version", f"opsmith {__version__}", "Print the version.")] = False,
    cmake_dir: Annotated[bool, _prints("--cmake-dir", _CMAKE_DIR, "Print CMake's opsmith_DIR.")] = False,
) -> None:
    """Declare a GPU op once; get a proved backward, HIP kernels, C headers and Python bindings."""
