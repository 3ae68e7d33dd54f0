"""`opsmith bench`."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from opsmith import loader
from opsmith.bench.report import Report
from opsmith.bench.rig import rig_for
from opsmith.bench.runner import Runner, WrongResults
from opsmith.bench.suites import SUITES, Case, is_catalogue_op
from opsmith.bench.workload import Workload, workload_of
from opsmith.cli import CHECK_FAILED
from opsmith.cli.arguments import SpecArguments, TargetOption, TuningOption, assignments, spec_paths
from opsmith.console import print_table, progress
from opsmith.dtypes import CALL_TYPES
from opsmith.errors import OpsmithError
from opsmith.plan.tuning import Tuned, Tuning, load_tuning
from opsmith.run import Op
from opsmith.spec import load_specs
from opsmith.spec.model import Spec

Ops = Mapping[str, Op[Any, Any]]


def command(
    specs: SpecArguments = None,
    target: TargetOption = None,
    suite: Annotated[str, typer.Option(metavar="|".join(SUITES), help="The catalogue's cases.")] = "headline",
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]AxB[,...]", help="The shapes of one case, in place of the suite. Repeatable."
        ),
    ] = None,
    dtype: Annotated[
        str | None, typer.Option(metavar="|".join(CALL_TYPES), help="The default is bfloat16.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A param or a mode. Repeatable.")
    ] = None,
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
    if suite not in SUITES or dtype not in (None, *CALL_TYPES):
        raise OpsmithError(
            f"--suite is one of {', '.join(SUITES)}, and --dtype one of {', '.join(CALL_TYPES)}"
        )
    options = assignments("--param", param)
    workloads = [
        workload_of(spec, replace(case, dtype=dtype or case.dtype, options=options))
        for spec in load_specs(spec_paths(specs))
        for case in _cases(spec, SUITES[suite], shape or (), is_named=bool(specs))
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
            is_suite = not shape and all(is_catalogue_op(spec) for spec in used.values())
            _time(ops, workloads, out / (suite if is_suite else "results"), peers)
    except WrongResults as error:
        print(f"wrong results, so nothing was timed: {error}", file=sys.stderr)
        raise typer.Exit(CHECK_FAILED) from None


def _cases(spec: Spec, suite: Sequence[Case], shapes: Sequence[str], is_named: bool) -> list[Case]:
    if shapes:
        return [Case(spec.name, dict(_shape(spec, part) for part in text.split(","))) for text in shapes]
    own = [case for case in suite if case.op == spec.name and is_catalogue_op(spec)]
    return own or ([Case(spec.name, {})] if is_named else [])


def _shape(spec: Spec, text: str) -> tuple[str, tuple[int, ...]]:
    name, _, dims = text.rpartition("=")
    if not all(size.isdecimal() and int(size) for size in dims.split("x")):
        raise OpsmithError(f"--shape takes sizes such as 32768x4096 or x=8x64,weight=64, not {text!r}")
    return name or spec.variants[0].inputs[0].name, tuple(map(int, dims.split("x")))


def _time(ops: Ops, workloads: Sequence[Workload], stem: Path, with_peers: bool) -> None:
    rig = rig_for(next(iter(ops.values())).library)
    copy, copied_bytes = rig.copy()
    rate = copied_bytes / rig.microseconds(copy)
    timings = []
    with progress("bench") as report:
        for done, workload in enumerate(map(rig.fit, workloads), 1):
            timings += Runner(rig, ops[workload.spec.name], workload).timings(rate, with_peers)
            report(done, len(workloads), f"{workload.variant.label} {workload.label} {workload.case.dtype}")
    results = Report(rig.device, rig.method, rate / 1e3, timings)
    print_table(*results.table())
    print("", *results.summary(), sep="\n")
    print(f"Wrote {', '.join(map(str, results.write(stem)))}.")


def _tune(ops: Ops, workloads: Sequence[Workload], path: Path) -> None:
    rig = rig_for(next(iter(ops.values())).library)
    entries: list[Tuned] = []
    with progress("tune") as report:
        for done, workload in enumerate(map(rig.fit, workloads), 1):
            entries += Runner(rig, ops[workload.spec.name], workload).tune()
            report(done, len(workloads), f"{workload.variant.label} {workload.label} {workload.case.dtype}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(Tuning(rig.device, tuple(entries)).to_json(), encoding="utf-8")
    print(f"Wrote {path}, with {len(entries)} choices that beat the defaults on {rig.device}.")
