"""Runs all of a spec's cases on the function, and prints the smallest example of each kind of failure."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.check.against.function import ForeignFunction
from opsmith.check.against.messages import CPU
from opsmith.check.against.shrink import shrunk, simplifications
from opsmith.check.against.trial import Kind, Trial, Verdict
from opsmith.check.calls import drawn_arguments
from opsmith.check.cases import cases_for
from opsmith.check.formats import Array, is_float
from opsmith.check.shapes import find_sizing
from opsmith.errors import OpsmithError
from opsmith.ir.expr import Uniform
from opsmith.spec.model import Spec, Variant

# Each costs the time that it takes to import PyTorch. As many again may go into shrinking.
_MOST_DEATHS = 4
_MOST_NUMBERS_SHOWN = 24
_MOST_REFUSALS_SHOWN = 5
_DIFFERENCES: tuple[Kind, ...] = ("wrong value", "wrong gradient", "crash")

Findings = dict[Kind, list[tuple[Trial, Verdict]]]


def check_function(spec: Spec, label: str, seed: int = 0, target: str | None = None) -> bool:
    """Whether MODULE:FUNCTION agrees with the spec on all the cases that it takes, and takes some.

    It runs on PyTorch's card if there is one, unless the target is the emulator.
    """
    with closing(ForeignFunction(label, may_use_card=target != "emulator")) as function:
        variants = _variants(spec, function)
        on_device = function.greeting.device != CPU
        if target not in (None, "emulator") and not on_device:
            raise OpsmithError(f"--target {target} needs a card, and PyTorch finds none")
        trials = [trial for variant in variants for trial in _trials(spec, variant, seed, on_device)]
        found = _survey(trials, function)
        for kind in _DIFFERENCES:
            if kind in found:
                _print_smallest(kind, found[kind], function)
    _print_refusals(found.get("refusal", []))
    compared = sum(verdict.compared for results in found.values() for _, verdict in results)
    differs = any(kind in found for kind in _DIFFERENCES)
    if len(variants) < len(spec.variants):
        print(f"It does not take every mode, so only {', '.join(v.label for v in variants)} was tried.")
    if untried := len(trials) - sum(map(len, found.values())):
        print(f"Its process died {_MOST_DEATHS} times, so {untried} cases were not tried.")
    verdict = "differs from" if differs else "agrees with" if compared else "took no case of"
    counts = ", ".join(
        f"{len(found[kind])} {kind}" for kind in ("right", *_DIFFERENCES, "refusal") if kind in found
    )
    print(f"{label} {verdict} {spec.name} on {function.greeting.device}. Of {len(trials)} cases: {counts}.")
    print(f"{compared:,} values compared.")
    return bool(compared) and not differs


def _variants(spec: Spec, function: ForeignFunction) -> list[Variant]:
    """A mode that the function does not take has its default."""
    takes, needs = function.greeting.takes, function.greeting.needs
    fixed = {
        m.name: m.default or m.values[0] for m in spec.modes if takes is not None and m.name not in takes
    }
    variants = [variant for variant in spec.variants if fixed.items() <= dict(variant.choices).items()]
    for variant in variants:
        names = [tensor.name for tensor in variant.inputs] + [param.name for param in variant.params]
        given = f"it is called with {', '.join(names)}, by name"
        if missing := [name for name in names if takes is not None and name not in takes]:
            raise OpsmithError(f"{function.label} has no parameter `{missing[0]}`; {given}")
        if unknown := sorted(needs.difference(names, dict(variant.choices))):
            raise OpsmithError(f"{function.label} needs `{unknown[0]}`, which {variant.label} lacks; {given}")
        if any(line.expr.has(Uniform) for line in variant.forward):
            print(f"{variant.label} draws with `Uniform`, so the function must make the very same draws.")
    return variants


def _trials(spec: Spec, variant: Variant, seed: int, on_device: bool) -> Iterator[Trial]:
    """The kernels' cases, less what PyTorch has no word for. Most kernels compute in float32 at best."""
    cases = cases_for(spec, variant, seed, on_device)
    # Our kernels never compute in float16, but another's squares may leave its range.
    ranges = [case for case in cases if case.distribution in ("wide", "tiny") and case.dtype == "float32"]
    for case in [*cases, *(replace(case, dtype="float16") for case in ranges)]:
        case = replace(
            case,
            dtype="float32" if case.dtype == "float64" else case.dtype,
            layout="mixed" if case.layout == "reversed" else case.layout,
            stride_zero=case.stride_zero or case.in_place,
            # Many functions refuse mixed types, which must not cost them their long rows.
            float32_sides=case.float32_sides and case.distribution == "plain" and max(case.sizes) < 64,
            left_out=False,
            blend=False,
            in_place=False,
        )
        sizes = {axis.name: size for axis, size in zip(variant.axes, case.sizes, strict=True)}
        sizing = find_sizing(variant, sizes, np.random.default_rng(case.seed))
        params, inputs, upstream = drawn_arguments(spec, variant, case, sizing)
        # Formulas that are equal on numbers have other gradients beside NaN and infinities.
        yield Trial(variant, case, inputs, params, {} if case.distribution == "special" else upstream)


def _survey(trials: list[Trial], function: ForeignFunction) -> Findings:
    """Indices out of range come last, since on a card each may cost a process."""
    found: Findings = defaultdict(list)
    strays = ("stray_indices", "large_integers")
    for trial in sorted(trials, key=lambda t: (t.case.distribution in strays, t.elements)):
        # A copy, so that its reference is not kept.
        verdict = replace(trial).verdict(function)
        found[verdict.kind].append((trial, verdict))
        if function.deaths >= _MOST_DEATHS:
            break
    return dict(found)


def _print_smallest(kind: Kind, results: list[tuple[Trial, Verdict]], function: ForeignFunction) -> None:
    """Of failures on ordinary values if there are any, since those are the easiest to follow."""
    first, verdict = min(results, key=lambda pair: _difficulty(pair[0]))
    most_deaths = function.deaths + _MOST_DEATHS

    def fails(trial: Trial) -> bool:
        nonlocal verdict
        if function.deaths >= most_deaths or (found := trial.verdict(function)).kind != kind:
            return False
        verdict = found
        return True

    trial = shrunk(first, fails)
    case, has_backward = (
        trial.case,
        kind == "wrong gradient" or verdict.details[0].startswith("in the backward"),
    )
    print(f"{kind.upper()} in {len(results)} cases. The smallest failing input for {trial.variant.label}:")
    for name, array in (trial.inputs | (trial.upstream if has_backward else {})).items():
        placed = trial.placed[name]
        layout = f", strides {list(placed.strides)}" if case.layout != "dense" or 0 in placed.strides else ""
        print(f"    {name}: {placed.dtype} {list(array.shape)}{layout} = {_numbers(array)}")
    for name, value in trial.params.items():
        print(f"    {name} = {value}")
    for detail in verdict.details:
        print(f"  {detail}")
    for words, simpler in simplifications(trial):
        if function.deaths < most_deaths and simpler.verdict(function).kind == "right":
            print(f"  It is right {words}.")
    print()


def _difficulty(trial: Trial) -> tuple[bool, bool, int]:
    is_empty = not all(array.size for array in trial.inputs.values())
    return is_empty, trial.case.distribution != "plain", trial.elements


def _numbers(array: Array) -> str:
    """With the digits that tell float32 numbers apart."""
    shown = array.astype(np.float32) if is_float(array.dtype) and array.itemsize < 8 else array
    formatter: Any = {"all": str}
    text = np.array2string(
        shown, 10**6, separator=", ", threshold=_MOST_NUMBERS_SHOWN, edgeitems=2, formatter=formatter
    )
    return " ".join(text.split())


def _print_refusals(results: list[tuple[Trial, Verdict]]) -> None:
    """The smallest call for each place in the code that refuses."""
    groups = defaultdict(list)
    for trial, verdict in results:
        text = verdict.details[0]
        groups[text.partition(":")[0], text.rpartition("(")[2]].append((trial, text))
    for group in list(groups.values())[:_MOST_REFUSALS_SHOWN]:
        trial, text = group[0]
        tensors = ", ".join(f"{name}: {a.dtype.name} {list(a.shape)}" for name, a in trial.inputs.items())
        print(f"REFUSAL in {len(group)} cases, such as {tensors}\n  {text}\n")
