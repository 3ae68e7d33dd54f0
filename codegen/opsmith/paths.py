"""Where the catalogue, the templates and the C++ runtime lie, in a checkout and in an installed wheel."""

import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
IN_CHECKOUT = not (PACKAGE / "templates").is_dir()
DATA_ROOT = PACKAGE.parent.parent if IN_CHECKOUT else PACKAGE
SPECS = DATA_ROOT / "specs"
TEMPLATES = DATA_ROOT / "templates"
RUNTIME = DATA_ROOT / "runtime"
# The catalogue's tree. Unlike any other, it holds no copy of the runtime, which lies beside it.
GENERATED = DATA_ROOT / "generated"


def catalogue_paths() -> list[Path]:
    return sorted(SPECS.glob("*.yaml"))


def made_importable(module: str) -> str:
    """The name by which to import a user's module or file. As for `python -m`, its folder comes first."""
    is_file = module.endswith(".py")
    sys.path.insert(0, str(Path(module).resolve().parent if is_file else Path.cwd()))
    return Path(module).stem if is_file else module


def runtime_files() -> dict[str, Path]:
    """The static C++, by its path in a generated tree."""
    sources = (file for file in sorted(RUNTIME.rglob("*")) if file.suffix in (".h", ".cpp", ".hip"))
    return {f"hip/{file.relative_to(RUNTIME).as_posix()}": file for file in sources}
