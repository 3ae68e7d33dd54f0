"""Builds specs, checks every variant, and prints the summary."""

from collections.abc import Sequence

from opsmith.check.checker import WAVE_SIZES, Checker
from opsmith.check.outcome import Outcome
from opsmith.console import print_table, progress
from opsmith.dtypes import CALL_TYPES
from opsmith.loader import load_specs
from opsmith.spec.model import Spec

_FAILURES_SHOWN = 5


def check_specs(
    specs: Sequence[Spec],
    target: str,
    wave_sizes: tuple[int, ...] = WAVE_SIZES,
    seed: int = 0,
    sanitize: bool = False,
) -> dict[str, Outcome]:
    with progress("generate and build") as report:
        ops = load_specs(specs, target, sanitize=sanitize, progress=report)
    outcomes = {spec.name: Outcome() for spec in specs}
    done, total = 0, sum(len(spec.variants) for spec in specs)
    with progress("run") as report:
        for spec in specs:
            checker = Checker(ops[spec.name], spec, wave_sizes)
            for variant in spec.variants:
                outcomes[spec.name].merge(checker.check_variant(variant, seed))
                done += 1
                report(done, total, variant.label)
    return outcomes


def print_summary(
    outcomes: dict[str, Outcome], where: str, notes: dict[str, dict[str, str]] | None = None
) -> None:
    """`notes` adds columns: for each heading, a cell for each op."""
    notes = notes or {}
    for outcome in outcomes.values():
        for failure in outcome.failures[:_FAILURES_SHOWN]:
            print(f"FAILED {failure}")
    rows = [
        [
            name,
            *(cells[name] for cells in notes.values()),
            outcome.cases,
            *(_share(outcome.worst[dtype]) if dtype in outcome.worst else "-" for dtype in CALL_TYPES),
            f"{len(outcome.failures)} FAILED" if outcome.failures else "ok",
        ]
        for name, outcome in outcomes.items()
    ]
    print_table(["op", *notes, "cases", *CALL_TYPES, "result"], rows)
    passed = sum(not outcome.failures for outcome in outcomes.values())
    calls, elements = sum(o.calls for o in outcomes.values()), sum(o.elements for o in outcomes.values())
    print("\nUnder each type stands the largest error, as a share of its tolerance.")
    print(
        f"{passed} of {len(outcomes)} ops passed on {where}: {calls:,} calls, {elements:,} values compared."
    )


def describe_target(target: str, wave_sizes: tuple[int, ...] = WAVE_SIZES) -> str:
    if target != "emulator":
        return f"the {target} card"
    return f"the emulator at wave size {' and '.join(map(str, wave_sizes))}"


def _share(of_tolerance: float) -> str:
    return f"{of_tolerance:.2f}" if of_tolerance < 1000 else f"{of_tolerance:.0e}"
