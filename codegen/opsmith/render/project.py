"""The whole generated tree, in memory."""

from collections.abc import Sequence

from opsmith.dtypes import ELEMENT_TYPES, FIRST_OWN_CODE
from opsmith.paths import runtime_files
from opsmith.plan import OpPlan
from opsmith.plan.tuning import Tuning
from opsmith.render.c_api import op_api, render_api
from opsmith.render.c_api.prefix import Prefix
from opsmith.render.cmake import render_cmake
from opsmith.render.environment import render_template
from opsmith.render.kernels import render_kernels
from opsmith.render.python import render_python


def render_project(
    plans: Sequence[OpPlan], renaming: Prefix | None, tuning: Tuning | None, copy_runtime: bool
) -> dict[str, str]:
    """Each file's text by its path. With a prefix there are no Python bindings, which need no renaming."""
    apis = [op_api(plan.spec, plan.forward_needs_workspace, renaming) for plan in plans]

    runtime = {path: file.read_text("utf-8") for path, file in runtime_files().items()}
    files = render_api(apis, renaming) | render_element_types() | runtime
    if renaming:
        files = {_renamed_path(renaming, path): renaming.rename(text) for path, text in files.items()}
    else:
        files |= render_python([plan.spec for plan in plans])
    for plan in plans:
        files |= render_kernels(plan, tuning)
    files |= render_cmake(files, runtime, "hip" if copy_runtime else "../runtime")
    return {path: files[path] for path in sorted(files) if copy_runtime or path not in runtime}


def render_element_types() -> dict[str, str]:
    types = ELEMENT_TYPES.values()
    groups = {
        "FLOAT": [t for t in types if t.is_float and not t.is_narrow_float],
        "BYTE_FLOAT": [t for t in types if t.is_narrow_float],
        "INTEGER": [t for t in types if not t.is_float],
    }
    text = render_template("element_types.h.j2", groups=groups, first_own_code=FIRST_OWN_CODE)
    return {"hip/element_types.h": text}


def _renamed_path(prefix: Prefix, path: str) -> str:
    return prefix.rename(path) if path.startswith("include/") else path
