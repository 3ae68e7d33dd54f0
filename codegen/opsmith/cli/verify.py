"""`opsmith verify`."""

from pathlib import Path
from typing import Annotated

import typer

from opsmith.cli import CHECK_FAILED
from opsmith.cli.arguments import JsonOption, ModeOption, SpecArguments, assignments, report_file, spec_paths
from opsmith.compile import check_limits
from opsmith.errors import OpsmithError
from opsmith.spec import load_spec, parse_formula
from opsmith.verify import TIME_LIMIT, Finding, reports, verify_forward, verify_variant
from opsmith.verify.api import variants_in


def command(
    specs: SpecArguments = None,
    formulas: Annotated[
        list[str] | None,
        typer.Option(
            "--formula", metavar='"dx = ..."', help="Check this instead of the documented formulas."
        ),
    ] = None,
    modes: ModeOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail a formula that only `agrees`.")] = False,
    as_json: JsonOption = False,
    junit: Annotated[Path | None, typer.Option(callback=report_file, help="Also write JUnit XML.")] = None,
    time_limit: Annotated[float, typer.Option("--time-limit", help="Seconds for each formula.")] = TIME_LIMIT,
) -> None:
    """Prove or refute each documented gradient, check the derived ones, and probe for float faults."""
    if formulas and len(specs or ()) != 1:
        raise OpsmithError("--formula needs exactly one SPEC")
    if not time_limit > 0:
        raise OpsmithError("--time-limit must be more than 0 seconds")
    chosen = assignments("--mode", modes)
    # Bad input is refused before the first verdict is printed.
    jobs = []
    for spec in map(load_spec, spec_paths(specs)):
        for variant in variants_in(spec, chosen):
            check_limits(spec, variant)
            parsed = [parse_formula(variant, text, "--formula") for text in formulas or ()]
            jobs.append((variant, parsed or None))
    findings: list[Finding] = []
    for variant, given in jobs:
        found = verify_variant(variant, given, time_limit=time_limit) + verify_forward(variant)
        findings += found
        for line in () if as_json else reports.as_lines(found):
            print(line, flush=True)
    print(reports.as_json(findings) if as_json else reports.summary(findings, strict))
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_text(reports.as_junit(findings, strict), encoding="utf-8")
    if not all(finding.passes(strict) for finding in findings):
        raise typer.Exit(CHECK_FAILED)
