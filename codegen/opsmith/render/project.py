"""The whole generated tree, in memory."""

from collections.abc import Sequence

from opsmith.paths import TEMPLATES
from opsmith.plan import plan_op
from opsmith.plan.tuning import Tuning
from opsmith.render.api import op_api, render_api
from opsmith.render.cmake import render_cmake
from opsmith.render.kernels import render_kernels
from opsmith.render.prefix import Prefix
from opsmith.render.python import render_python
from opsmith.spec.model import Spec

_SOURCE_SUFFIXES = (".h", ".cpp", ".hip")


def render_project(
    specs: Sequence[Spec], prefix: str | None = None, tuning: Tuning | None = None
) -> dict[str, str]:
    """Each file's text by its path. With a prefix there are no Python bindings, which need no renaming."""
    renaming = None if prefix is None else Prefix(prefix)
    specs = sorted(specs, key=lambda spec: spec.name)
    plans = [plan_op(spec) for spec in specs]
    apis = [op_api(plan.spec, plan.forward_needs_workspace, renaming) for plan in plans]

    files = render_api(apis, renaming) | _copies("host")
    if renaming:
        files = {_renamed_path(renaming, path): renaming.rename(text) for path, text in files.items()}
    else:
        files |= render_python(specs)
    files |= _copies("device") | _copies("emulator")
    for plan in plans:
        files |= render_kernels(plan, tuning)
    files |= render_cmake(files)
    return dict(sorted(files.items()))


def _renamed_path(prefix: Prefix, path: str) -> str:
    return prefix.rename(path) if path.startswith("include/") else path


def _copies(folder: str) -> dict[str, str]:
    sources = (file for file in (TEMPLATES / folder).iterdir() if file.suffix in _SOURCE_SUFFIXES)
    return {f"hip/{folder}/{file.name}": file.read_text("utf-8") for file in sources}
