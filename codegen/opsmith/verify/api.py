"""Checks a formula that is not in the spec."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from sympy import Basic

from opsmith.errors import OpsmithError
from opsmith.paths import catalogue_paths
from opsmith.spec import load_spec, parse_formula
from opsmith.spec.interop import from_sympy
from opsmith.spec.model import Spec, Variant
from opsmith.verify import TIME_LIMIT, Finding, verify_variant


def verify_formula(
    spec: Spec | str | PathLike[str],
    formula: str | Mapping[str, Basic | str] | Mapping[Basic, Basic | str],
    *,
    modes: Mapping[str, str] | None = None,
    time_limit: float = TIME_LIMIT,
) -> list[Finding]:
    """Check a formula against a spec's forward, and return one finding for each gradient that it gives.

    `spec` is a file, the name of an op of the catalogue, or what `opsmith.declare` returns. `formula` is text
    such as `"dx = dy * y"`, or a mapping from names to SymPy expressions, helper lines first. `modes` picks
    among the op's variants; the formula is checked against all that remain.
    """
    if not isinstance(spec, Spec):
        catalogue = {path.stem: path for path in catalogue_paths()}
        spec = load_spec(Path(spec) if Path(spec).is_file() else catalogue.get(str(spec), Path(spec)))
    if not isinstance(formula, str | Mapping):
        raise OpsmithError('a formula is text, or a mapping such as {"dx": expression}')
    if not isinstance(formula, str):
        formula = "\n".join(f"{k} = {v if isinstance(v, str) else from_sympy(v)}" for k, v in formula.items())
    return [
        finding
        for variant in variants_in(spec, modes or {})
        for finding in verify_variant(
            variant, [parse_formula(variant, formula, "formula")], time_limit=time_limit
        )
        if not finding.is_derivation
    ]


def variants_in(spec: Spec, modes: Mapping[str, str]) -> list[Variant]:
    """The variants that have these values of their modes."""
    values = {mode.name: mode.values for mode in spec.modes}
    for name, value in modes.items():
        if name not in values:
            raise OpsmithError(
                f"{spec.name} has no mode `{name}`; its modes are: {', '.join(values) or 'none'}"
            )
        if value not in values[name]:
            raise OpsmithError(
                f"`{value}` is no value of the mode `{name}`; it takes: {', '.join(values[name])}"
            )
    return [variant for variant in spec.variants if modes.items() <= set(variant.choices)]
