"""The CMakeLists.txt of a generated tree."""

from collections.abc import Container, Iterable

from opsmith.render.environment import render_template


def render_cmake(paths: Iterable[str], runtime: Container[str], runtime_folder: str) -> dict[str, str]:
    """`paths` are those of the tree's other files. The `runtime` ones lie in `runtime_folder`."""
    paths = [path.replace("hip", "${runtime}", 1) if path in runtime else path for path in sorted(paths)]
    plain = [path for path in paths if path.endswith(".cpp")]
    emulator = [path for path in plain if path.startswith("${runtime}/emulator/")]
    text = render_template(
        "CMakeLists.txt.j2",
        runtime=runtime_folder,
        kernels=[path for path in paths if path.endswith(".hip")],
        host=[path for path in plain if path not in emulator],
        emulator=emulator,
        miopen_headers=[path for path in paths if path.startswith("include/miopen/")],
    )
    return {"CMakeLists.txt": text}
