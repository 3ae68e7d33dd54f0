"""The CMakeLists.txt of a generated tree."""

from collections.abc import Iterable

from opsmith.render.environment import render_template


def render_cmake(paths: Iterable[str]) -> dict[str, str]:
    """`paths` are those of the tree's other files."""
    paths = sorted(paths)
    plain = [path for path in paths if path.endswith(".cpp")]
    emulator = [path for path in plain if path.startswith("hip/emulator/")]
    text = render_template(
        "CMakeLists.txt.j2",
        kernels=[path for path in paths if path.endswith(".hip")],
        host=[path for path in plain if path not in emulator],
        emulator=emulator,
    )
    return {"CMakeLists.txt": text}
