"""From a command's arguments to generated sources."""

from collections.abc import Sequence
from pathlib import Path

from opsmith.build.sources import Sources
from opsmith.cli.arguments import spec_paths


def render_sources(
    arguments: Sequence[str] | None,
    prefix: str | None = None,
    tuning: Path | None = None,
    copy_runtime: bool = True,
) -> Sources:
    paths = spec_paths(arguments)

    from opsmith.compile import compile_specs
    from opsmith.plan.tuning import load_tuning
    from opsmith.spec import load_specs
    from opsmith.verify import show_warnings

    specs = load_specs(paths)
    files = compile_specs(specs, prefix, load_tuning(tuning) if tuning else None, copy_runtime)
    show_warnings(specs)
    return {name: text.encode() for name, text in files.items()}
