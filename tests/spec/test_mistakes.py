"""Each mistake gets a compiler's error: where it is, what is wrong, and what to write instead."""

import pytest

from opsmith.errors import SpecError
from opsmith.spec import load_spec, load_specs, parse_spec
from support.processes import OPSMITH, run
from support.spec_text import FIRST_FORWARD_LINE, HEAD, refusal, spec_with

GOOD = spec_with("y = x * w")


def pointed_at(error):
    return error.location.source_line[error.location.column - 1 :]


def documented(formula, extra=""):
    return f"backward:\n  documented:\n    - source: test\n      formula: {formula}\n{extra}"


@pytest.mark.parametrize(
    ("forward", "at", "words"),
    [
        ("y = x * lable", "lable", "did you mean `label`?"),
        ("y = sqr(x)", "sqr", "did you mean `sqrt`?"),
        ("y = sum(x, col)", "sum", "did you mean `Sum`?"),
        ("y = Sum(x, cols)", "cols", "did you mean `col`?"),
        ("y = Sum(x, col, side)", "side", "listed twice"),
        ("y = Mean(x)", "Mean", "Mean(value, axis, ...)"),
        ("y = Mean(x, axis=col)", "=col", "by position"),
        ("y = exp(x, w)", "exp", "too many arguments"),
        ("y = x^2", "^2", "write `**`"),
        ("y = 2x", "2x", "product with `*`"),
        ("y = 2 x", "x", "expected an operator"),
        ("y = a(x + 1)", "a(", "not a function"),
        ("y = (x + 1", "(x", "never closed"),
        ("y = x + 1)", ")", "closes nothing"),
        ("y = x +", "+", "incomplete"),
        ("y =", "=", "expected an expression"),
        ("x * w", "x", "name = expression"),
        ("y += x", "+=", "assigned once"),
        ("y[i] = x[i]", "y[", "no indices"),
        ("y = x[0]", "x[", "cannot index"),
        ("y = At(x, side, 2)", "2", "not an index"),
        ("y = Partner(x, row)", "row", "size is the literal 2"),
        ("y = Uniform(a, 0, row)", "a,", "integer param"),
        ("y = sort(x, col)", "sort", "ArgTop"),
        ("y = cumsum(x, col)", "cumsum", "CumSum"),
        ("y = topk(x, col)", "topk", "ArgTop"),
        ("y = detach(x)", "detach", "StopGradient"),
        ("y = y + x", "y + x", "recurrence"),
        ("y = x @ w", "@", "Sum(a * b, axis)"),
        ("y = np.exp(x)", "np", "bare names"),
        ("y = Piecewise((x, x > 0), (0, x <= 0))", "Piecewise", "no last branch"),
        ("y = Piecewise(x, x > 0)", "x, x", "is a pair"),
        ("y = Piecewise((x, x > 0 & w > 0), (0, True))", "0 & w", "in parentheses"),
        ("y = x / 0", "x / 0", "division by zero"),
        ("y = x + log(-1)", "log", "not a real number"),
        ("y = x * sqrt(1 - pi)", "sqrt", "not a real number"),
        ("y = x * (-8)**(1/3)", "(-8)", "not a real number"),
        ("y = x + (oo - oo)", "oo - oo", "not a real number"),
        ("c = 1 - 1\ny = x / c", "x / c", "not a real number"),
        ("y = t\nt = x", "t", "read before it is assigned"),
        ("y = E * x\nE = 2", "E * x", "read before it is assigned"),
        ("t = x\nt = w\ny = t", "t = w", "assigned twice"),
        ("x = w\ny = x", "x = w", "is an input"),
        ("dx = x\ny = dx", "dx = x", "the gradient of `x`"),
        ("y = dy", "dy", "undefined name"),
    ],
)
def test_in_a_formula(forward, at, words):
    error = refusal(spec_with(forward))
    assert pointed_at(error).startswith(at)
    assert words in str(error)


@pytest.mark.parametrize(
    ("old", "new", "at", "words"),
    [
        ("outputs:", "output:", "output", "did you mean `outputs`?"),
        ("  w: [col]", "  w: [col]\n  w: [row]", "w: [row]", "repeated"),
        ("  w: [col]", "  w: [coll]", "coll", "did you mean `col`?"),
        ("  w: [col]", "  w: [col, side]", "side", "twice"),
        ("  w: [col]", "  w:", "w", "no list of axes"),
        ("  w: [col]", "\tw: [col]", " w", "spaces, not tabs"),
        ("  w: [col]", "  w: [col]\n  dx: [col]", "dx", "the gradient of `x`"),
        ("  w: [col]", "  w: [col]\n  a: [col]", "a: {", "also an input"),
        ("  w: [col]", "  w: [col]\n  pair: [col]", "pair", "a part of `col`"),
        ("  x: [row, col]", "  x: [col, row]", "x", "does not start where"),
        ("  x: [row, col]", "  x: {axes: [row, col], default: 1}", "row", "left out"),
        ("  y: [row, col]", "  y: [row]", "y = ", "unreduced"),
        ("  y: [row, col]", "  y: [row, col]\n  z: []", "z", "never assigned"),
        ("  y: [row, col]", "  y: {axes: [row, col], default: 0}", "default", "unknown key"),
        ("x.shape[:-1]", "z.shape[:-1]", "row", "not an input"),
        ("x.shape[:-1]", "x.shape[:cuont]", "cuont", "did you mean `count`?"),
        ("x.shape[:-1]", "x.shape[:2 * count]", "x.shape", "not a bound"),
        ("x.shape[:-1]", "x.shape[::2]", "x.shape", "not an axis"),
        ('"x.shape[-1:]"', "x.shape[-1:]", "[-1:]", "quote a run"),
        ("side = 2", "side", "[pair", "gives the size of one"),
        ("dtype: int64", "dtype: int46", "int46", "did you mean `int64`?"),
        ("default: 2", "default: two", "two", "expected a number"),
        ("default: 2", "default: 1e39", "1e39", "does not fit"),
        ("default: 2", "default: -2, assume: positive", "-2", "not positive"),
        ("{type: int32}", "{default: 1}", "count", "`type` is missing"),
        ("op: probe", "op: ../../escape", "../", "not a valid name"),
        ("op: probe", "op: probe\nformat: 2\nkey_of_the_future: 1", "2", "upgrade opsmith"),
        ("op: probe", "op: probe\nblend: [x]", "x]", "output or gradient"),
        ("op: probe", "op: probe\nbackward: {wrt: [label]}", "label", "takes no gradient"),
        ("op: probe", "op: probe\nbackward: {reads: [ww]}", "ww", "did you mean `w`?"),
    ],
)
def test_in_a_declaration(old, new, at, words):
    assert old in GOOD
    error = refusal(GOOD.replace(old, new))
    assert pointed_at(error).startswith(at)
    assert words in str(error)


@pytest.mark.parametrize(
    ("backward", "words"),
    [
        (documented("g = dy"), "gives no gradient"),
        (documented("dx = dy; dww = Sum(dy, row)"), "did you mean `dw`?"),
        (documented("dx = dy; dlabel = 0"), "not in `backward.wrt`"),
        (documented("dx = dw"), "read before it is assigned"),
        (documented("dx = dy", "      expect: wrong\n      use: true"), "cannot be the kernel's backward"),
        ("backward: {reads: [t]}", "declare it under `saved`"),
    ],
)
def test_in_a_backward(backward, words):
    assert words in str(refusal(spec_with("t = x * w\ny = t", backward)))


@pytest.mark.parametrize("style", ["|", ">", ""])
def test_the_position_survives_wrapping(style):
    error = refusal(f"{HEAD}forward: {style}\n  t = x\n  y = (t\n\n       + oops)\n")
    assert (error.location.line, error.location.column) == (FIRST_FORWARD_LINE + 3, 10)


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (">\n  y = x * 2  # double\n  + 1", "folded block"),
        (">-\n  y = x  # once\n  # and more\n  * w", "folded block"),
        ("\n  - >\n    y = x  # first\n    t = w", "folded block"),
        ("'y = x * 2  # double\n  + 1'", "quoted or plain"),
        ('"y = x * 2  # double\n  + 1"', "quoted or plain"),
        ('"y = x * 2  # double \\\n  + 1"', "quoted or plain"),
        ("y = x * 2# double\n  + 1", "quoted or plain"),
        ("y = x * 2  # double\n  + 1", "plain YAML value"),
        ("\n  y = x * 2\n  # then add\n  + 1", "plain YAML value"),
        (
            "y = x\nbackward:\n documented:\n - source: s\n   formula: >\n    dx = dy # d\n    * 2",
            "folded block",
        ),
    ],
)
def test_a_comment_may_not_swallow_a_folded_line(forward, words):
    message = str(refusal(f"{HEAD}forward: {forward}\n"))
    assert words in message and "comment" in message and "`|`" in message


@pytest.mark.parametrize(
    "forward",
    [
        ">\n  y = x * 2\n  + 1  # double,\n  # then add",
        ">\n  y = x * 2  # double\n\n  + 1",
        ">\n  y = x * 2  # double\n    + 1",
        '"y = x * 2  # double\\n + 1"',
        "|\n  y = x * 2  # double\u2028  + 1",
    ],
)
def test_a_comment_that_swallows_no_code_is_fine(forward):
    (statement,) = parse_spec(f"{HEAD}forward: {forward}\n").variants[0].forward
    assert statement.text == "y = x * 2 + 1"


@pytest.mark.parametrize(
    "payload",
    [
        "forward: y = __import__('pathlib').Path('{}').touch()",
        "forward: y = exec(\"open('{}', 'w')\")",
        "forward: !!python/object/apply:os.mkdir ['{}']",
    ],
)
def test_a_spec_runs_no_code(payload, tmp_path):
    refusal(HEAD + payload.format(tmp_path / "trace"))
    assert not (tmp_path / "trace").exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"- 1\n", "expected a mapping"),
        (b"op: caf\xe9\n", "not UTF-8"),
        (b"op: a\x01\n", "U+0001"),
        (b"op: a\n---\nop: b\n", "single document"),
        (b"op: a\n", "`inputs` is missing"),
    ],
)
def test_a_file_that_is_no_spec(content, words, tmp_path):
    (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(SpecError) as caught:
        load_spec(tmp_path / "a.yaml")
    assert words in caught.value.cause
    assert caught.value.location.file == str(tmp_path / "a.yaml")


def test_two_ops_of_one_name(tmp_path):
    first, second = tmp_path / "a.yaml", tmp_path / "b.yaml"
    first.write_text(GOOD)
    second.write_text(GOOD)
    assert len(load_specs([first, first])) == 1
    with pytest.raises(SpecError, match="two ops are named `probe`"):
        load_specs([first, second])


def test_the_command_line_shows_the_line_and_exits_with_2(tmp_path):
    (tmp_path / "bad.yaml").write_text(spec_with("y = x * lable"))
    result = run(*OPSMITH, "verify", "bad.yaml", status=2, cwd=tmp_path)
    assert result.stderr.splitlines() == [
        f"bad.yaml:{FIRST_FORWARD_LINE}:11: error: undefined name `lable`",
        "      y = x * lable",
        "              ^",
        "hint: did you mean `label`?",
    ]
