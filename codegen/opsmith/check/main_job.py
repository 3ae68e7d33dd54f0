"""What `make` runs: verify, generate, build, run and compare the catalogue, or the ops named."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from opsmith.build import default_target
from opsmith.check.suite import check_specs, describe_target, print_summary
from opsmith.console import progress
from opsmith.errors import OpsmithError
from opsmith.paths import SPECS
from opsmith.spec import load_specs
from opsmith.verify import Finding, verify_spec


def run(paths: Sequence[Path], target: str) -> bool:
    """Whether every gradient and every kernel passed."""
    specs = load_specs(paths)
    findings = {}
    with progress("verify") as report:
        for done, spec in enumerate(specs, 1):
            findings[spec.name] = verify_spec(spec)
            report(done, len(specs), spec.name)
    outcomes = check_specs(specs, target)
    for name, found in findings.items():
        outcomes[name].failures += [
            f"{finding.label}: {finding.gradient} ({finding.source}) is {finding.verdict}"
            for finding in found
            if not finding.passes()
        ]
    verdicts = {name: _tally(found) for name, found in findings.items()}
    print_summary(outcomes, describe_target(target), {"documented gradients": verdicts})
    return not any(outcome.failures for outcome in outcomes.values())


def _tally(findings: Sequence[Finding]) -> str:
    verdicts = Counter(
        "wrong as expected" if finding.expected_wrong and finding.passes() else finding.verdict
        for finding in findings
        if not finding.is_derivation
    )
    return ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()) or "none"


if __name__ == "__main__":
    try:
        sys.exit(0 if run([SPECS / f"{op}.yaml" for op in sys.argv[1:]], default_target()) else 1)
    except OpsmithError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
