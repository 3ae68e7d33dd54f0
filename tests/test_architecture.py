"""The shape of the project, as docs/architecture.md describes it."""

import ast
import re

import pytest

from opsmith.paths import PACKAGE, RUNTIME, TEMPLATES, catalogue_paths

# A module may import from its own name and from the groups before its own.
LAYERS = [
    ["dtypes"],
    ["errors", "paths", "signature", "console"],
    ["output_folder"],
    ["ir"],
    ["spec"],
    ["stabilise"],
    ["derive"],
    ["verify"],
    ["plan"],
    ["render"],
    ["compile"],
    ["build"],
    ["run"],
    ["loader", "declaration", "ops"],
    ["check", "explain", "torch", "compat"],
    ["thnn", "mps"],
    ["bench"],
    ["cli"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
GENERATOR = ("ir", "spec", "stabilise", "derive", "verify", "plan", "render")


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            modules = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (module.split(".")[1] for module in modules if module.startswith("opsmith."))


def test_stages_import_in_one_direction():
    backwards = [
        f"{path.relative_to(PACKAGE)} imports {part}"
        for path in PACKAGE.rglob("*.py")
        if not (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")).startswith("__")
        for part in imported_parts(path)
        if part != own and not part.startswith("__") and RANK[part] >= RANK[own]
    ]
    assert backwards == []


@pytest.mark.parametrize("op", [path.stem for path in catalogue_paths()])
def test_neither_generator_nor_template_knows_an_op_by_name(op):
    sources = [path for stage in GENERATOR for path in (PACKAGE / stage).rglob("*.py")]
    sources += [path for folder in (TEMPLATES, RUNTIME) for path in folder.rglob("*") if path.is_file()]
    assert [
        str(path)
        for path in sources
        if re.search(f"""\\b(name|op|label)\\b.*["']{op}["']""", path.read_text(encoding="utf-8"))
    ] == []
