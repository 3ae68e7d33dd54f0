"""However a spec is typed or saved, it is the same spec."""

import keyword
import re

import pytest
import sympy

from opsmith.spec import load_spec, parse_spec
from opsmith.spec.model import Bound, Run

CLEAN = """\
op: scaled
summary: Scale each row (à la RMS norm).
axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  weight: [col]
params:
  epsilon: {type: float, default: 0.00001}
outputs:
  y: [row, col]
forward: |
  r = 1 / sqrt(Mean(x**2, col) + epsilon)
  y = x * r * weight
"""
FORWARD = CLEAN[CLEAN.index("forward") :]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends(encoding, newline, tmp_path):
    path = tmp_path / "mes spécs" / "an op.yaml"
    path.parent.mkdir()
    path.write_bytes(CLEAN.replace("\n", newline).encode(encoding))
    assert load_spec(path) == parse_spec(CLEAN)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.00001", "1e-5"),
        ("0.00001", '"1.0E-05"'),
        ("op: scaled", "# a comment\n---\nformat: 1\nop: 'scaled'  # another"),
        ("summary: Scale each", "summary: >\n  Scale\n  each"),
        ("x.shape[:-1]", "x.shape[ :-1 ]"),
        ("x.shape[-1:]", "x.shape[-1]"),
        ("weight: [col]", "weight:\n    - col"),
        ("weight: [col]", "weight: col"),
        ("weight: [col]", "weight: {<<: {axes: [row]}, axes: [col]}"),
        ("[row, col]\n  weight: [col]", "&both [row, col]\n  weight: [col]"),
        ("outputs:", "saved:\nbackward:\noutputs:"),
        ("y = x * r * weight", "y=x*r*weight  # it's y = x^2, really"),
        ("y = x * r * weight", "\n  # scale\n  y = (x\n       * r  # here\n  * weight)"),
        ("y = x * r * weight", "y = x * \\\n    r * weight"),
        ("y = x * r * weight", "y = x *\n    r\n    * weight;"),
        ("y = x * r * weight", "y =\tx\u00a0* r * weight"),
        ("  weight: [col]", "\u00a0\u00a0weight:\u00a0[col]"),
        ("forward: |", "forward: >"),
        ("forward: |", "forward:"),
        (FORWARD, "forward:\n  - r = 1 / sqrt(Mean(x**2, col) + epsilon)\n  - y = x * r * weight"),
    ],
)
def test_spellings(old, new):
    assert old in CLEAN
    assert parse_spec(CLEAN.replace(old, new)) == parse_spec(CLEAN)


def test_keys_in_any_order():
    sections = re.split(r"(?m)^(?=\w)", CLEAN)
    assert parse_spec("".join(reversed(sections))) == parse_spec(CLEAN)


@pytest.mark.parametrize("role", ["col", "weight", "epsilon", "r"])
def test_a_declared_name_always_wins(role):
    clean = parse_spec(CLEAN).variants[0].forward
    for name in [*keyword.kwlist, "n", "on", "no", "null", "gamma", "N", "E", "I", "S", "pi", "sqrt", "int"]:
        renamed = parse_spec(re.sub(rf"\b{role}\b", name, CLEAN)).variants[0].forward
        back = {sympy.Symbol(name): sympy.Symbol(role)}
        assert [line.expr.xreplace(back) for line in renamed] == [line.expr for line in clean], name


def test_axes_from_different_inputs_and_no_gradients():
    (variant,) = parse_spec("""
        op: outer
        axes: {i: u.shape, j: "v.shape[k - 1]"}
        inputs: {u: [i], v: [j]}
        params: {k: int32}
        outputs: {y: [i, j]}
        forward: y = u * v
        backward: {wrt: []}
    """).variants
    assert [axis.run for axis in variant.axes] == [
        Run("u", None, None),
        Run("v", Bound("k", -1), Bound("k", 0)),
    ]
    assert (variant.wrt, variant.reads) == ((), ("u", "v"))
