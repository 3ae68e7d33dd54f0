"""`opsmith bench`."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from opsmith import loader
from opsmith.bench.cases import Case
from opsmith.bench.machine import machine_for
from opsmith.bench.patterns import pattern_cases
from opsmith.bench.report import Report
from opsmith.bench.runner import Runner, WrongResults
from opsmith.bench.suites import SUITES, is_ours, pattern_paths
from opsmith.bench.workload import Workload, workload_of
from opsmith.cli import CHECK_FAILED
from opsmith.cli.arguments import SpecArguments, TargetOption, TuningOption, spec_paths
from opsmith.cli.cases import DtypeOption, LayoutOption, ParamOption, ShapeOption, adjusted, shaped_cases
from opsmith.console import print_table, progress
from opsmith.errors import OpsmithError
from opsmith.plan.tuning import Tuned, Tuning, load_tuning
from opsmith.run import Op
from opsmith.spec import load_specs
from opsmith.spec.model import Spec

Ops = Mapping[str, Op[Any, Any]]


def command(
    specs: SpecArguments = None,
    target: TargetOption = None,
    suite: Annotated[str, typer.Option(metavar="|".join(SUITES), help="A named set of cases.")] = "headline",
    seed: Annotated[int, typer.Option(help="Draws the cases of the suite `patterns`.")] = 0,
    shape: ShapeOption = None,
    layout: LayoutOption = None,
    dtype: DtypeOption = None,
    param: ParamOption = None,
    peers: Annotated[
        bool, typer.Option(help="Time PyTorch, torch.compile and Liger too, where installed.")
    ] = True,
    out: Annotated[Path, typer.Option(help="The folder for the table, the JSON and the plot.")] = Path(
        "bench"
    ),
    tune: Annotated[
        bool, typer.Option("--tune", help="Search the launch choices; write OUT/tuning.json.")
    ] = False,
    tuning: TuningOption = None,
) -> None:
    """Check the kernels, then time them against a copy of the same bytes and against their peers."""
    if suite not in SUITES:
        raise OpsmithError(f"--suite is one of {', '.join(SUITES)}")
    is_patterns = suite == "patterns"
    cases = tuple(pattern_cases(seed)) if is_patterns else SUITES[suite]
    workloads = [
        workload_of(spec, adjusted(case, layout, dtype, param))
        for spec in load_specs(pattern_paths() if is_patterns and not specs else spec_paths(specs))
        for case in shaped_cases(spec, shape) or _own_cases(spec, cases, is_named=bool(specs))
    ]
    with progress("build") as report:
        used = {workload.spec.name: workload.spec for workload in workloads}
        ops = loader.load_specs(
            [*used.values()], target, tuning=load_tuning(tuning) if tuning else None, progress=report
        )
    try:
        if tune:
            _tune(ops, workloads, out / "tuning.json")
        else:
            is_suite = not shape and all(is_ours(spec) for spec in used.values())
            _time(ops, workloads, out / (suite if is_suite else "results"), peers)
    except WrongResults as error:
        print(f"wrong results, so nothing was timed: {error}", file=sys.stderr)
        raise typer.Exit(CHECK_FAILED) from None


def _own_cases(spec: Spec, suite: Sequence[Case], is_named: bool) -> list[Case]:
    own = [case for case in suite if case.op == spec.name and is_ours(spec)]
    return own or ([Case(spec.name, {})] if is_named else [])


def _time(ops: Ops, workloads: Sequence[Workload], stem: Path, with_peers: bool) -> None:
    machine = machine_for(next(iter(ops.values())).library)
    copy, copied_bytes = machine.copy()
    rate = copied_bytes / machine.microseconds(copy)
    timings = []
    with progress("bench") as report:
        for done, workload in enumerate(map(machine.fit, workloads), 1):
            timings += Runner(machine, ops[workload.spec.name], workload).timings(rate, with_peers)
            report(done, len(workloads), f"{workload.variant.label} {workload.label} {workload.case.dtype}")
    results = Report(machine.device, machine.method, rate / 1e3, timings)
    print_table(*results.table())
    print("", *results.summary(), sep="\n")
    print(f"Wrote {', '.join(map(str, results.write(stem)))}.")


def _tune(ops: Ops, workloads: Sequence[Workload], path: Path) -> None:
    machine = machine_for(next(iter(ops.values())).library)
    entries: list[Tuned] = []
    with progress("tune") as report:
        for done, workload in enumerate(map(machine.fit, workloads), 1):
            entries += Runner(machine, ops[workload.spec.name], workload).tune()
            report(done, len(workloads), f"{workload.variant.label} {workload.label} {workload.case.dtype}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(Tuning(machine.device, tuple(entries)).to_json(), encoding="utf-8")
    print(f"Wrote {path}, with {len(entries)} choices that beat the defaults on {machine.device}.")
