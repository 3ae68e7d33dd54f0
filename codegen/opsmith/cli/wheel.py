"""`opsmith wheel`."""

import base64
import hashlib
import io
import keyword
import re
import sysconfig
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from opsmith import __version__
from opsmith.build import resolve_target
from opsmith.build.library import compile_library, op_sources
from opsmith.build.sources import Sources
from opsmith.build.targets import find_toolchain, resolve_archs
from opsmith.cli.arguments import ArchOption, SpecArguments, TargetOption, TuningOption, check_folder
from opsmith.cli.rendering import render_sources
from opsmith.console import progress
from opsmith.errors import OpsmithError
from opsmith.render.environment import render_template
from opsmith.run import Builder
from opsmith.run.prebuilt import library_file


def command(
    name: Annotated[str, typer.Option(help="The name of the package, as it is imported.")],
    out: Annotated[Path, typer.Option(help="The folder that gets the wheel.")],
    specs: SpecArguments = None,
    target: TargetOption = None,
    arch: ArchOption = None,
    version: Annotated[str, typer.Option(help="The package's version.")] = "0.1.0",
    tuning: TuningOption = None,
) -> None:
    """Compile specs into a wheel, whose ops run on machines without a compiler."""
    package = name.replace("-", "_")
    if not re.fullmatch(r"[A-Za-z](\w*[A-Za-z0-9])?", package, re.ASCII) or keyword.iskeyword(package):
        raise OpsmithError(f"--name must be one that Python can import, and {name!r} is not")
    if package.lower() in ("opsmith", "torch", "numpy"):
        raise OpsmithError(f"--name {name} would hide a package that the wheel needs")
    if not re.fullmatch(
        r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9]+(\.[a-z0-9]+)*)?", version
    ):
        raise OpsmithError(f"--version must be like 1.2.3, and {version!r} is not")
    target = resolve_target(target)
    archs = resolve_archs(target, arch or ())
    find_toolchain(target, archs)
    check_folder(out)

    files = _package_files(package, render_sources(specs, tuning=tuning), target, archs)
    # The libraries use neither Python's nor PyTorch's ABI, so one wheel serves all their versions.
    tag = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    stem = f"{re.sub('_+', '_', package.lower())}-{version}"
    metadata = {"Name": name, "Version": version, "Requires-Dist": f"opsmith=={__version__}"}
    files[f"{stem}.dist-info/METADATA"] = _fields({"Metadata-Version": "2.1", **metadata})
    layout = {"Generator": f"opsmith {__version__}", "Root-Is-Purelib": "false", "Tag": tag}
    files[f"{stem}.dist-info/WHEEL"] = _fields({"Wheel-Version": "1.0", **layout})
    out.mkdir(parents=True, exist_ok=True)
    (wheel := out / f"{stem}-{tag}.whl").write_bytes(_archive(files, f"{stem}.dist-info/RECORD"))
    print(f"built {wheel} for {', '.join(archs) or 'the emulator'}")


def _package_files(package: str, tree: Sources, target: str, archs: Sequence[str]) -> dict[str, bytes]:
    sources = {path: content for path, content in tree.items() if path.startswith(("hip/", "include/"))}
    ops = [PurePosixPath(path).stem for path in op_sources(sources, ".hip")]
    if "torch" in ops:
        raise OpsmithError(f"an op cannot be named `torch` in a wheel, since {package}.torch is a module")
    names = {op: op + "_" * keyword.iskeyword(op) for op in ops}
    built = {"version": __version__, "identity": Builder(lambda: sources).identity, "target": target}
    files = {f"_{op}.py": tree[f"python/opsmith/ops/_{op}.py"] for op in ops}
    for module in ("__init__.py", "torch.py"):
        files[module] = render_template(f"wheel/{module}.j2", names=names, archs=archs, **built).encode()
    for own in dict.fromkeys([target, "emulator"]):
        with progress(f"compiling for {own}") as report:
            files[library_file(own)] = compile_library(
                sources, own, archs if own == target else (), False, report
            )
    return {f"{package}/{path}": content for path, content in files.items()}


def _fields(fields: dict[str, str]) -> bytes:
    return "".join(f"{key}: {value}\n" for key, value in fields.items()).encode()


def _archive(files: dict[str, bytes], record: str) -> bytes:
    """Its bytes do not depend on the time."""
    lines = []
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        lines.append(f"{path},sha256={digest},{len(content)}\n")
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, content in (files | {record: f"{''.join(lines)}{record},,\n".encode()}).items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
