"""Where the catalogue and the templates lie, in a checkout and in an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
IN_CHECKOUT = not (PACKAGE / "templates").is_dir()
DATA_ROOT = PACKAGE.parent.parent if IN_CHECKOUT else PACKAGE
SPECS = DATA_ROOT / "specs"
TEMPLATES = DATA_ROOT / "templates"


def catalogue_paths() -> list[Path]:
    return sorted(SPECS.glob("*.yaml"))
