"""Small specs as text, for tests of the front end."""

from textwrap import indent

import pytest

from opsmith.errors import SpecError
from opsmith.spec import parse_formula, parse_spec

HEAD = """\
op: probe
axes:
  row: x.shape[:-1]
  col: {run: "x.shape[-1:]", split: [pair, side = 2]}
inputs:
  x: [row, col]
  w: [col]
  label: {axes: [row], dtype: int64}
params:
  a: {type: float, default: 2}
  b: {type: double}
  count: {type: int32}
  flag: {type: bool}
outputs:
  y: [row, col]
"""
FIRST_FORWARD_LINE = HEAD.count("\n") + 2


def spec_with(forward, rest=""):
    return f"{HEAD}forward: |\n{indent(forward, '  ')}\n{rest}"


def variant_with(forward, rest=""):
    return parse_spec(spec_with(forward, rest)).variants[0]


_PLAIN = variant_with("y = x")


def expression(text):
    return parse_formula(_PLAIN, f"dx = {text}", "test").statements[0].expr


def refusal(text):
    with pytest.raises(SpecError) as caught:
        parse_spec(text)
    return caught.value
