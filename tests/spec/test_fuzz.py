"""Whatever the input, the parser returns a spec or raises a located `SpecError`."""

import random
import re

import pytest

from opsmith.errors import SpecError
from opsmith.ir.printing import to_text
from opsmith.paths import catalogue_paths
from opsmith.spec import load_spec, parse_formula
from opsmith.spec.scalars import SCALARS
from support.spec_text import variant_with

ATOMS = [
    "x",
    "w",
    "a",
    "count",
    "flag",
    "label",
    "row",
    "col",
    "side",
    "dy",
    "0",
    "1",
    "-1",
    "2",
    "0.5",
    "1e308",
    "1e-320",
    "1000",
    "oo",
    "pi",
    "E",
    "True",
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<", "<=", "==", "!=", "&", "|", "and"]
NOISE = [
    *ATOMS,
    *OPERATORS,
    *"()[]{},.:;=~^#\\'\"\n\t\0\x1b\x85é@%!&*?|>",
    *(
        "lambda",
        "not",
        "if",
        "else",
        "1j",
        "0x1",
        "...",
        "Sum(",
        "Piecewise(",
        "- ",
        ": ",
        "\n  ",
        "&a ",
        "*a",
    ),
    *("<<: ", "!!binary ", "null", "[]", "{}", '"\\U99999999"', '"\\ud800"', "%YAML 9.9\n", "---\n"),
]
ROUNDS = [600, pytest.param(3_000, marks=pytest.mark.slow)]


def draw_expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(ATOMS)
    p, q, r = (draw_expression(rng, depth - 1) for _ in range(3))
    name = rng.choice(list(SCALARS))
    axis = rng.choice(["row", "col", "side"])
    return rng.choice(
        [
            *[f"({p} {rng.choice(OPERATORS)} {q})"] * 3,
            *[f"{name}({', '.join([p, q][: SCALARS[name].fewest])})"] * 3,
            f"{rng.choice(['Sum', 'Mean', 'MaxOver', 'MinOver', 'Partner'])}({p}, {axis})",
            f"At({p}, {axis}, {q})",
            f"Piecewise(({p}, {q} > 0), ({r}, True))",
        ]
    )


def damaged(rng, text):
    pieces = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces) + 1)
        pieces[at : at + rng.choice([0, 1, 1, 5])] = [rng.choice([rng.choice(NOISE), rng.choice(pieces), ""])]
    return "".join(pieces)


@pytest.mark.parametrize("rounds", ROUNDS)
def test_expressions(rounds):
    rng, variant, accepted = random.Random(rounds), variant_with("y = x * w"), 0
    for _ in range(rounds):
        text = f"dx = {draw_expression(rng, 3)}"
        text = damaged(rng, text) if rng.random() < 0.5 else text
        try:
            formula = parse_formula(variant, text, "fuzz")
        except SpecError as error:
            assert error.location, text
            continue
        accepted += 1
        for statement in formula.statements:
            parse_formula(variant, f"dx = {to_text(statement.expr)}", "printed")
    assert 0.1 < accepted / rounds < 0.9


@pytest.mark.parametrize("rounds", ROUNDS)
def test_files(rounds, tmp_path):
    rng, path, accepted = random.Random(rounds), tmp_path / "fuzzed.yaml", 0
    texts = [spec.read_text() for spec in catalogue_paths()]
    for _ in range(rounds // 2):
        path.write_bytes(damaged(rng, rng.choice(texts)).encode())
        try:
            load_spec(path)
            accepted += 1
        except SpecError as error:
            assert error.location, path.read_text()
            assert "\x1b" not in str(error)
    assert 0.01 < accepted / rounds < 0.4
