"""`opsmith generate-for-cmake`, the internal command behind opsmith_add_library."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from opsmith.build import default_target
from opsmith.build.targets import gpus
from opsmith.cli.arguments import PrefixOption, SpecArguments, TuningOption, spec_paths
from opsmith.compile import compile_specs
from opsmith.paths import PACKAGE, TEMPLATES, runtime_files
from opsmith.plan.tuning import load_tuning
from opsmith.render import write_tree
from opsmith.spec import load_specs
from opsmith.verify import show_warnings


def command(
    out: Annotated[Path, typer.Option()],
    specs: SpecArguments = None,
    prefix: PrefixOption = None,
    tuning: TuningOption = None,
) -> None:
    """Write OUT/sources/, and OUT/inputs.cmake with the files that they were made from."""
    loaded = load_specs(spec_paths(specs))
    write_tree(compile_specs(loaded, prefix, load_tuning(tuning) if tuning else None), out / "sources")
    show_warnings(loaded)

    generator = sorted(
        {*PACKAGE.rglob("*.py"), *filter(Path.is_file, TEMPLATES.rglob("*")), *runtime_files().values()}
    )
    spec_files = [file for spec in loaded for file in spec.files]
    lines = [
        _set("opsmith_default_target", [default_target()]),
        _set("opsmith_HIP_cards", sorted({gpu.arch for gpu in gpus("amd")})),
        _set("opsmith_CUDA_cards", sorted({gpu.arch.removeprefix("sm_") for gpu in gpus("nvidia")})),
        _set("opsmith_ops", [spec.name for spec in loaded]),
        *(_set(f"opsmith_files_of_{spec.name}", spec.files) for spec in loaded),
        _set("opsmith_generator_files", generator),
        _set("opsmith_inputs", [*spec_files, *([tuning] if tuning else []), *generator]),
    ]
    (out / "inputs.cmake").write_text("".join(lines), encoding="utf-8")


def _set(variable: str, values: Iterable[str | Path]) -> str:
    texts = (str(value.absolute()) if isinstance(value, Path) else value for value in values)
    quoted = ('\n  "' + re.sub(r'[\\"$;]', r"\\\g<0>", text) + '"' for text in texts)
    return f"set({variable}{''.join(quoted)}\n)\n"
