"""Walks the table of scalar functions through every evaluator and printer.

The right values are SymPy's, and the right slopes are their differences at 40 digits.
"""

from functools import cache
from itertools import cycle, islice, product

import numpy as np
import pytest
import sympy
import torch
from numpy.testing import assert_allclose

import opsmith
from opsmith.check.reference import Reference
from opsmith.derive import derive, vjp
from opsmith.ir import functions
from opsmith.ir.functions import CONVERSIONS, FUNCTIONS, JUMPING, KINKED
from opsmith.spec import parse_spec
from opsmith.spec.interop import to_sympy
from support.small_specs import spec_text
from support.statements import run_derivation, run_statements
from support.walks import assert_explained, assert_printed, assert_verified

NAMES = ("x", "z")
CANDIDATES = [sympy.Rational(n, 16) for n in (-25, -9, 3, 13, 27)]
ORDER = sympy.Integer(2)
COLUMNS = len(CANDIDATES) ** len(NAMES)
# test_casts.py has the others.
TABLE = [function for function in FUNCTIONS.values() if function.node not in CONVERSIONS]
every_function = pytest.mark.parametrize("function", TABLE, ids=lambda function: function.spellings[0])


def orders(function):
    return [ORDER] * function.arguments.count("n")


def names_of(function):
    return NAMES[: len(function.arguments) - len(orders(function))]


def call(function, spelling=None):
    spelling, arguments = (
        spelling or function.spellings[0],
        [*map(str, orders(function)), *names_of(function)],
    )
    return (
        f"{spelling}({', '.join(arguments)})" if spelling.isidentifier() else f" {spelling} ".join(arguments)
    )


def spec_of(function):
    return parse_spec(spec_text(f"y = {call(function)}"))


def exact(function, point):
    try:
        return function.in_sympy(*orders(function), *point).evalf(40)
    except ValueError:  # SymPy's erfinv has no complex values.
        return sympy.nan


@cache
def samples(function):
    """A row of arguments at which it has a value, with `y` and the gradients for a `dy` of 1."""
    points = [p for p in product(CANDIDATES, repeat=len(names_of(function))) if exact(function, p).is_real]
    points = [p for p in points if not (function.jumps and in_floats(function.jumps(*p)).is_integer())]
    step, rows = sympy.Rational(1, 10**15), []
    for point in points:
        row = dict(zip(NAMES, point, strict=False)) | {"y": exact(function, point), "dy": 1}
        for at, name in enumerate(NAMES[: len(point)]):
            below, above = ([*point[:at], point[at] + h, *point[at + 1 :]] for h in (-step, step))
            row[f"d{name}"] = (exact(function, above) - exact(function, below)) / (2 * step)
        rows.append(row)
    return {name: np.array([[float(row[name]) for row in islice(cycle(rows), COLUMNS)]]) for name in rows[0]}


def picked(function, *names):
    return {name: value for name, value in samples(function).items() if name in names}


def assert_right(function, found, tolerance=1e-12):
    for name, right in picked(function, "y", "dx", "dz").items():
        assert_allclose(
            found[name], right, rtol=tolerance, atol=tolerance, err_msg=f"{call(function)} {name}"
        )


def test_every_node_has_a_record():
    nodes = {*functions._Node.__subclasses__(), *functions._Jumping.__subclasses__()}
    assert nodes - set(FUNCTIONS) == {functions._Jumping}


@every_function
def test_each_spelling_parses_and_the_first_is_printed(function):
    for spelling in function.spellings:
        (line,) = parse_spec(spec_text(f"y = {call(function, spelling)}")).variants[0].forward
        assert type(line.expr) is function.node
        assert_printed(line.expr, call(function))


@every_function
def test_what_the_record_claims(function):
    arguments, y = list(picked(function, *NAMES).values()), samples(function)["y"]
    assert_allclose(
        np.vectorize(function.in_floats)(*map(float, orders(function)), *arguments), y, rtol=1e-12
    )
    assert not function.is_positive or (y > 0).all()
    assert not function.is_nonnegative or (y >= 0).all()
    assert not function.is_increasing or (samples(function)["dx"] > 0).all()
    for point in product(CANDIDATES, repeat=len(arguments)):
        value = exact(function, point)
        inside = function.domain is None or in_floats(function.domain(*point)) > 0
        assert bool(value.is_real) == bool(inside)
        if function.pieces:
            assert function.pieces(*point)[int(bool(point[0] < sum(point[1:])))] == function.in_sympy(*point)
        if inside and function.inverse:
            assert in_floats(function.inverse(value)) == pytest.approx(point[0])
        for factor, equal in function.from_result(*point, value) if inside and function.from_result else ():
            assert in_floats(factor) == pytest.approx(in_floats(equal))


def pytorch_tolerance(function):
    """Its trigamma has only 9 digits."""
    return 1e-8 if function.node in (functions.LogGamma, functions.Digamma) else 1e-12


def in_floats(expr):
    return float(to_sympy(expr))


@every_function
def test_the_derived_backward_in_pytorch(function):
    given = {name: torch.tensor(value) for name, value in picked(function, *NAMES, "dy").items()}
    derivation = derive(spec_of(function).variants[0])
    assert_right(
        function, run_derivation(derivation, given, {"row": 1, "col": COLUMNS}), pytorch_tolerance(function)
    )


@every_function
def test_the_second_derivative(function):
    """Of the sum of the gradients, against SymPy's differences."""
    given = {name: torch.tensor(value) for name, value in picked(function, *NAMES, "dy").items()}
    second, names = vjp(vjp(spec_of(function).variants[0])), names_of(function)
    # Its inputs are the gradients' own gradients, dy and the arguments.
    arguments = [given["dy"]] * (len(names) + 1) + [given[name] for name in names]
    inputs = {tensor.name: value for tensor, value in zip(second.inputs, arguments, strict=True)}
    found = run_statements(second.forward, inputs, {"row": 1, "col": COLUMNS})
    points = [
        [*map(sympy.Rational, point)] for point in zip(*(samples(function)[n][0] for n in names), strict=True)
    ]
    for at, tensor in enumerate(second.outputs[1:]):
        right = [float(second_difference(function, point, at)) for point in points]
        assert_allclose(
            found[tensor.name].expand(1, COLUMNS), [right], rtol=pytorch_tolerance(function), atol=1e-12
        )


def second_difference(function, point, at):
    """Along one argument, and along all of them at once."""
    step = sympy.Rational(1, 10**10)
    return sum(
        one * every * exact(function, [x + step * (every + one * (i == at)) for i, x in enumerate(point)])
        for one, every in product((-1, 1), repeat=2)
    ) / (4 * step**2)


@every_function
def test_the_reference_of_opsmith_test(function):
    reference = Reference(spec_of(function).variants[0], picked(function, *NAMES), {}, "float64")
    found = reference.forward() | reference.backward(picked(function, "dy"), {})
    assert_right(function, {name: result.value.astype(float) for name, result in found.items()})


@every_function
def test_verify_and_explain(function):
    # Twice a slope of 0 would not be wrong.
    assert_verified(
        parse_spec(spec_text(f"y = x * z * ({call(function)})")) if function.jumps else spec_of(function)
    )
    assert_explained(spec_of(function))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5), ("float16", 2e-3)])
def test_the_kernels(dtype, tolerance):
    """One op, with a row for each function."""
    branches = "".join(f"({call(function)}, row == {row}), " for row, function in enumerate(TABLE))
    op = opsmith.load(parse_spec(spec_text(f"y = Piecewise({branches}(0, True))")))
    x, z, dy = (
        np.concatenate([samples(f).get(name, samples(f)["x"]) for f in TABLE]).astype(dtype)
        for name in (*NAMES, "dy")
    )
    gradients = op.backward(dy, x=x, z=z)
    found = {"y": op.forward(x, z).y, "dx": gradients.dx, "dz": gradients.dz}
    for row, function in enumerate(TABLE):
        assert_right(function, {name: value[row : row + 1] for name, value in found.items()}, tolerance)


def test_kinks_and_jumps_are_exact_on_integers():
    nodes = [node for node in (*KINKED, *JUMPING) if node not in CONVERSIONS]
    x, z = (
        np.array([2**62 + 1, -(2**62) - 1, 3, 2**62 + 1, -7]),
        np.array([2**62 + 2, -(2**62) - 2, -3, -3, 2]),
    )
    tensor = "{axes: [i], dtype: int64}"
    outputs = ", ".join(f"y{number}: {tensor}" for number in range(len(nodes)))
    lines = "; ".join(f"y{number} = {call(FUNCTIONS[node])}" for number, node in enumerate(nodes))
    head = f"op: sample\naxes: {{i: 'x.shape[:]'}}\ninputs: {{x: {tensor}, z: {tensor}}}\n"
    op = opsmith.load(parse_spec(f"{head}outputs: {{{outputs}}}\nforward: {lines}"))
    for function, found in zip(map(FUNCTIONS.get, nodes), op.forward(x, z), strict=True):
        points = zip(*(x.tolist(), z.tolist())[: len(function.arguments)], strict=True)
        assert found.tolist() == [function.in_sympy(*map(sympy.Integer, point)) for point in points]


@pytest.mark.parametrize(
    ("zero", "x", "slope"),
    [
        ("log2(x)", 1, 1 / np.log(2)),
        ("exp2(x) - 2", 1, np.log(4)),
        ("atan(x) - pi / 4", 1, 0.5),
        ("asinh(x)", 0, 1),
    ],
)
def test_a_guard_at_a_root_keeps_the_slope_of_both_sides(zero, x, slope):
    spec = parse_spec(spec_text(f"u = {zero}; y = Piecewise((1, u == 0), (expm1(u) / u, True))"))
    given = {name: torch.tensor([[value]], dtype=torch.float64) for name, value in (("x", x), ("dy", 2))}
    assert_allclose(run_derivation(derive(spec.variants[0]), given, {"row": 1, "col": 1})["dx"], [[slope]])
