"""Short specs for the gradient checker's tests, with the declarations worked out from the names used."""

import re

from opsmith.derive import derive
from opsmith.spec import parse_spec
from opsmith.verify.program import Program
from opsmith.verify.symbolic.prover import find_gap

INPUTS = {
    "x": "[row, col]",
    "z": "[row, col]",
    "w": "[col]",
    "v": "[row]",
    "target": "{axes: [row], dtype: int64}",
    "mask": "{axes: [row, col], dtype: bool}",
    "byte": "{axes: [row, col], dtype: int8}",
}
PARAMS = {
    "a": "{type: float}",
    "b": "{type: float}",
    "p": "{type: float, assume: positive}",
    "q": "{type: float, assume: positive}",
    "eps": "{type: float, default: 1e-5, assume: nonnegative}",
    "k": "{type: int32}",
    "flag": "{type: bool}",
}
OUTPUTS = {"y": "[row, col]", "h": "[row, col]", "r": "[row]", "c": "[col]", "s": "[]"}


def spec_text(forward, also=""):
    """`forward` has `;` between its lines. Params that only `also` names are declared too."""
    words = set(re.findall(r"\w+", f"{forward} {also}")) | {"x"}
    assigned = set(re.findall(r"(\w+) = ", forward))

    def declared(table, names):
        return "{" + ", ".join(f"{name}: {text}" for name, text in table.items() if name in names) + "}"

    lines = "".join(f"  {line.strip()}\n" for line in forward.split(";"))
    return (
        "op: sample\nsummary: A sample.\n"
        'axes: {row: "x.shape[:1]", col: "x.shape[1:]"}\n'
        f"inputs: {declared(INPUTS, words)}\nparams: {declared(PARAMS, words)}\n"
        f"outputs: {declared(OUTPUTS, assigned)}\nforward: |\n{lines}"
    )


def documented_text(forward, formula, extra=""):
    """`extra` holds more keys of the documented formula, such as `expect: wrong`."""
    lines = "".join(f"        {line.strip()}\n" for line in formula.split(";"))
    documented = f"backward:\n  documented:\n    - source: a paper\n      {extra}\n      formula: |\n{lines}"
    return spec_text(forward, formula) + documented


def variant_of(forward, formula):
    return parse_spec(documented_text(forward, formula)).variants[0]


def gap_in(variant):
    """What the prover says of the formula for `dx` without the search: None if it is proved."""
    return find_gap(Program.of(variant, derive(variant).backward, variant.documented[0].statements), "dx")
