"""`opsmith explain`."""

from enum import StrEnum
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import typer

from opsmith import loader
from opsmith.bench.cases import Case
from opsmith.bench.launch_report import explain_calls
from opsmith.bench.launches import DEVICES
from opsmith.bench.workload import workload_of
from opsmith.cli.arguments import ModeOption, SpecArgument, assignments, report_file, spec_path
from opsmith.cli.cases import DtypeOption, LayoutOption, ParamOption, ShapeOption, adjusted, shaped_cases
from opsmith.console import progress
from opsmith.errors import OpsmithError
from opsmith.explain import as_html, as_latex, as_text, explain
from opsmith.explain.document import Document
from opsmith.spec import load_spec
from opsmith.spec.model import Spec
from opsmith.spec.wording import quoted, suggestion
from opsmith.verify.api import variants_in


class Format(StrEnum):
    text = "text"
    latex = "latex"
    html = "html"


_WRITERS = {Format.text: as_text, Format.latex: as_latex, Format.html: as_html}
_SUFFIXES = {".tex": Format.latex, ".html": Format.html, ".htm": Format.html}
_DEVICE = "h100"


def command(
    spec: SpecArgument,
    format_: Annotated[
        Format | None, typer.Option("--format", help="The default is what --out's suffix says, else text.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(callback=report_file, help="Write to this file instead of printing.")
    ] = None,
    modes: ModeOption = None,
    plot_at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="The value of a param or another input in the plots."),
    ] = None,
    shape: ShapeOption = None,
    layout: LayoutOption = None,
    dtype: DtypeOption = None,
    param: ParamOption = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="|".join(DEVICES), help=f"The card to plan for. The default is {_DEVICE}."),
    ] = None,
) -> None:
    """Show how the backward is derived, its value at each kink, and the kernel plan.

    With --shape, or another option that describes a call, show instead which kernels that call would run,
    how often they read each tensor, and why. This needs a C++ compiler, but no GPU.
    """
    op = load_spec(spec_path(spec))
    variants = variants_in(op, assignments("--mode", modes))
    values = {name: _value(op, name, text) for name, text in assignments("--plot-at", plot_at).items()}
    if not (shape or layout or dtype or param or device):
        document = explain(op, variants, values)
    elif values:
        raise OpsmithError("--plot-at is for the derivation, which is not shown for a call")
    else:
        cases = shaped_cases(op, shape) or [Case(op.name, {})]
        options = [*(modes or ()), *(param or ())]
        document = _calls(op, [adjusted(case, layout, dtype, options) for case in cases], device or _DEVICE)
    format_ = format_ or _SUFFIXES.get(out.suffix.lower() if out else "", Format.text)
    text = _WRITERS[format_](document)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(text, encoding="utf-8")
    else:
        print(text, end="")


def _calls(op: Spec, cases: list[Case], device: str) -> Document:
    if device not in DEVICES:
        raise OpsmithError(f"--device is one of {', '.join(DEVICES)}, not {device!r}")
    workloads = [workload_of(op, case) for case in cases]
    with progress("build") as report:
        built = loader.load_specs([op], "emulator", progress=report)[op.name]
    return explain_calls(built, workloads, device)


def _value(op: Spec, name: str, text: str) -> Fraction:
    names = [param.name for param in op.params]
    names += [tensor.name for variant in op.variants for tensor in variant.inputs]
    if name not in names:
        hint = suggestion(name, names)
        raise OpsmithError(f"{op.name} has no param or input {quoted(name)}" + (hint and f"; {hint}"))
    try:
        return Fraction(str(float(text)))
    except ValueError:
        raise OpsmithError(f"--plot-at {name} takes a finite number, not {quoted(text)}") from None
