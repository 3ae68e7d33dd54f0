"""What an explanation says, section by section."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from sympy import S, Symbol

from opsmith.compile import plan_variant
from opsmith.derive import Derivation, derive, stabilised
from opsmith.derive.terms import condition_of
from opsmith.explain.document import Block, Document, Equation, Formula, Listing, Table
from opsmith.explain.kinks import SIDES, kinks_of
from opsmith.explain.plot import plots_of
from opsmith.ir.forms import MaxOver
from opsmith.plan import describe
from opsmith.spec.model import Param, Spec, Statement, Variant
from opsmith.spec.wording import listed
from opsmith.verify import Finding, verify_variant


def explain(spec: Spec, variants: Sequence[Variant], plotted_at: Mapping[str, Fraction] = {}) -> Document:
    """`plotted_at` gives the plots other values of params and inputs than their defaults."""
    chapters = {}
    for variant in variants:
        derivation = derive(variant)
        sections: dict[str, list[Block]] = {
            "Forward": _forward(derivation),
            "Function and derivative": [*plots_of(derivation, plotted_at)],
            "Adjoint steps": _steps(derivation),
            "Backward": _backward(derivation),
            "Kinks": _kinks(derivation),
            "Kernel plan": [Listing(tuple(describe(plan_variant(spec, variant))))],
        }
        title = ", ".join(f"{mode} = {value}" for mode, value in variant.choices)
        chapters[title] = {name: blocks for name, blocks in sections.items() if blocks}
    return Document(spec.name, spec.summary, chapters)


def _equations(statements: Iterable[Statement], sign: str = "=") -> tuple[Equation, ...]:
    return tuple(Equation(Symbol(line.name), line.expr, sign) for line in statements)


def _introduced(text: str, rows: tuple[Equation, ...] | Table) -> list[Block]:
    return [text, rows] if (rows.rows if isinstance(rows, Table) else rows) else []


def _forward(derivation: Derivation) -> list[Block]:
    variant = derivation.variant
    declared = {
        role: ", ".join(f"{tensor.name}[{', '.join(tensor.axes)}]" for tensor in getattr(variant, role))
        for role in ("inputs", "outputs", "saved")
    } | {"params": ", ".join(map(_param, variant.params))}
    stable = [line for line in stabilised(variant).forward if line not in variant.forward]
    return [
        Listing(tuple(f"{role:<8} {names}" for role, names in declared.items() if names)),
        _equations(variant.forward),
        *_introduced("The kernels compute these lines in forms that keep their digits:", _rewritten(stable)),
    ]


def _rewritten(lines: Iterable[Statement]) -> Table:
    rows = tuple((_equations([line]), "by " + ", ".join(line.rewrites)) for line in lines)
    return Table(("line", "rewritten"), rows)


def _param(param: Param) -> str:
    return param.name + {"positive": " > 0", "nonnegative": " >= 0", None: ""}[param.assume]


def _steps(derivation: Derivation) -> list[Block]:
    if not derivation.steps:
        return []
    rows = tuple(
        (_equations([step.line]), _equations(step.updates, "+=") or "nothing") for step in derivation.steps
    )
    zeros = tuple(Equation(total, S.Zero) for total in derivation.vanished)
    shifts = Table((), tuple((shift,) for shift in derivation.shifts))
    identities = tuple(
        Equation(found.hidden, found.value, where=condition_of(found.guards) if found.guards else None)
        for found in derivation.identities
    )
    return [
        "Last line first, each line adds to the gradients of the names that it reads.",
        Table(("line", "what it adds"), rows),
        *_introduced("By the forward's own lines, these sums vanish:", zeros),
        *_introduced("No output changes with this maximum, so its gradient is 0:", shifts),
        *_introduced("These identities bring in what the backward may read:", identities),
    ]


def _backward(derivation: Derivation) -> list[Block]:
    variant = derivation.variant
    if not variant.wrt:
        return ["No input takes a gradient."]
    findings = verify_variant(variant)
    checks = tuple(_with_remark(finding) for finding in findings if finding.is_derivation)
    # Findings come in the order of the formulas, and two formulas may name one source.
    verdicts = (finding for finding in findings if not finding.is_derivation)
    documented = tuple(
        Formula(
            formula.source + " (used by the kernels)" * formula.use,
            _equations(formula.statements),
            tuple(_with_remark(next(verdicts)) for _ in formula.gradients),
        )
        for formula in variant.documented
    )
    stable = [line for line in derivation.backward if line.rewrites and line not in derivation.forward]
    reads = listed(variant.reads).replace("`", "") if variant.reads else "no tensor"
    return [
        f"Besides the outputs' gradients, the backward may read {reads}.",
        [Formula("Derived", _equations(derivation.backward), checks), *documented],
        *_introduced("These lines were rewritten to keep their digits:", _rewritten(stable)),
    ]


def _with_remark(finding: Finding) -> tuple[Finding, str]:
    remark = "with numeric differentiation" if finding.is_derivation and finding.passes() else ""
    if finding.expected_wrong and finding.passes():
        remark = "as the spec expects"
    return finding, remark


def _kinks(derivation: Derivation) -> list[Block]:
    rows = tuple(
        (
            (Equation(kink.left, kink.right),),
            _equations([kink.value]),
            *(_equations(updates, "+=") or "nothing" for updates in kink.updates),
        )
        for kink in kinks_of(derivation)
    )
    text = "What a line adds where it changes branch, and on either side of that."
    blocks = _introduced(text, Table(("kink", "value", *SIDES.values()), rows))
    maxima = {node for line in derivation.forward if not line.is_shift for node in line.expr.atoms(MaxOver)}
    if len(maxima) > len(derivation.shifts):
        blocks.append("Elements that tie for a maximum share its gradient evenly.")
    return blocks
