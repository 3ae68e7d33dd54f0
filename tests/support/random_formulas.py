"""Seeded random forwards, each with a formula that is right, nearly right, or right only once folded."""

import ast
import random
import re

from opsmith.derive import derive
from opsmith.ir.printing import to_text
from opsmith.spec import parse_spec
from support.small_specs import spec_text

# Indices are compared with these and nothing else, unless no axis is reduced.
LANDMARKS = (1, 2, 77, 5000, 100000)
# Each function with its slope as a textbook gives it: branch by branch, and with no care for a guard.
FUNCTIONS = {
    "exp({u})": "exp({u})",
    "expm1({u})": "exp({u})",
    "log({u})": "1/{u}",
    "log1p({u})": "1/(1 + {u})",
    "sqrt({u})": "0.5/sqrt({u})",
    "rsqrt({u})": "-0.5*{u}**-1.5",
    "{u}**2": "2*{u}",
    "{u}**3": "3*{u}**2",
    "{u}**1.5": "1.5*sqrt({u})",
    "{u}**k": "k*{u}**(k - 1)",
    "{u}**a": "a*{u}**(a - 1)",
    "p**{u}": "p**{u}*log(p)",
    "{c}/{u}": "-{c}/{u}**2",
    "tanh({u})": "sech({u})**2",
    "sinh({u})": "cosh({u})",
    "erf({u})": "2*exp(-{u}**2)/sqrt(pi)",
    "sigmoid({u})": "sigmoid({u})*sigmoid(-{u})",
    "softplus({u})": "sigmoid({u})",
    "sin({u})": "cos({u})",
    "cos({u})": "-sin({u})",
    "cosh({u})": "sinh({u})",
    "tan({u})": "1/cos({u})**2",
    "asin({u})": "1/sqrt(1 - {u}**2)",
    "acos({u})": "-1/sqrt(1 - {u}**2)",
    "atan({u})": "1/(1 + {u}**2)",
    "atan2({u}, {c})": "{c}/({u}**2 + {c}**2)",
    "atan2({c}, {u})": "-{c}/({u}**2 + {c}**2)",
    "asinh({u})": "1/sqrt({u}**2 + 1)",
    "acosh({u})": "1/sqrt({u}**2 - 1)",
    "atanh({u})": "1/(1 - {u}**2)",
    "hypot({u}, {c})": "{u}/sqrt({u}**2 + {c}**2)",
    "exp2({u})": "2**{u}*log(2)",
    "log2({u})": "1/({u}*log(2))",
    "logaddexp({u}, {c})": "exp({u})/(exp({u}) + exp({c}))",
    "erfc({u})": "-2*exp(-{u}**2)/sqrt(pi)",
    "erfcx({u})": "2*{u}*erfcx({u}) - 2/sqrt(pi)",
    "erfinv({u})": "sqrt(pi)/2*exp(erfinv({u})**2)",
    "loggamma({u})": "digamma({u})",
    "digamma({u})": "polygamma(1, {u})",
    "{u}*floor({u})": "floor({u})",
    "{u} + ceil({u})": "1",
    "{u}*round({c}/2)": "round({c}/2)",
    "{u}*trunc({u})": "trunc({u})",
    "{u}*({u}//{c})": "floor({u}/{c})",
    "{u} % {c}": "1",
    "{c} % {u}": "-floor({c}/{u})",
    "Piecewise((0, {u} == 0), ({u}*(3 + floor({u})), True))": "3 + floor({u})",
    "Piecewise((0, {u} == 0), ({u}*(3 + trunc({u})), True))": "3 + trunc({u})",
    "Abs({u})": "sign({u})",
    "{u}*Abs({u})": "2*Abs({u})",
    "sign({u})*log1p(Abs({u}))": "1/(1 + Abs({u}))",
    "Max({u}, {c})": "({u} > {c}) + ({u} == {c})/2",
    "Min({u}, {c})": "{u} < {c}",
    "{u} + {c}": "1",
    "{c} - {u}": "-1",
    "{u}*{c}": "{c}",
    "{u}/{c}": "1/{c}",
    "{u}*({test})": "{test}",
    "Piecewise(({u}, {test}), ({c}, True))": "{test}",
    "Piecewise(({u}**2, {test}), ({c}*{u}, True))": "Piecewise((2*{u}, {test}), ({c}, True))",
    "Piecewise((log({u}), {u} > 0), ({c}, True))": "Piecewise((1/{u}, {u} > 0), (0, True))",
    "Piecewise((0, {u} == 0), ({u}*log({c}), True))": "Piecewise((0, {u} == 0), (log({c}), True))",
    "Piecewise((0, {u} == 0), ({u}*log({u}), True))": "Piecewise((0, {u} == 0), (log({u}) + 1, True))",
    "Piecewise((0, {u} == 0), ({u}**k, True))": "Piecewise((0, {u} == 0), (k*{u}**(k - 1), True))",
    "Piecewise(({u}*{c}, {u} != 1), ({c}, True))": "{c}",
    "Piecewise((1, {u} == 0), (expm1({u})/{u}, True))": (
        "Piecewise((0, {u} == 0), ((exp({u}) - expm1({u})/{u})/{u}, True))"
    ),
    "Piecewise(({u}, {u} > {c}), ({u}, {u} < {c}), ({c}, True))": "{u} != {c}",
}
# A last line over u, and the gradient of u.
ENDINGS = {
    "r = Sum(u, col)": "dr",
    "r = Mean(u*z, col)": "dr*z/Size(col)",
    "r = MaxOver(u, col)": "dr*(u == r)/Sum(u == r, col)",
    "s = MinOver(u, row, col)": "ds*(u == s)/Sum(u == s, row, col)",
    "r = sqrt(Sum(u**2, col))": "Piecewise((0, r == 0), (dr*u/r, True))",
    "r = log(Sum(exp(u), col))": "dr*exp(u - r)",
    "r = At(u, col, target)": "dr*(col == target)",
    "c = Sum(u*v, row)": "dc*v",
    "y = u - Mean(u, col)": "dy - Mean(dy, col)",
    "y = u/Sum(u, col)": "(dy - Sum(dy*y, col))/Sum(u, col)",
    "n = Sum(u, col); y = Piecewise((0, n == 0), (n*z, True))": "Sum(dy*z, col)",
}
OTHERS = ("z", "z", "w", "v", "a", "p", "eps", "k", "byte", "mask", "Size(col)", "0", "1", "2", "0.5", "-1")
# Each leaves `e` as it is at many points, and some at all.
DISGUISES = (
    "exp(log({e}))",
    "log(exp({e}))",
    "sqrt({e})**2",
    "sqrt({e}**2)",
    "({e}**3)**(1/3)",
    "1/(1/{e})",
    "{e} + 0*log({g})",
    "{e} + sqrt({g}) - sqrt({g})",
    "{e}*{g}/{g}",
    "{e}*{g}**0",
    "{e}*(sin({g})**2 + cos({g})**2)",
    "{e}*(sigmoid({g}) + sigmoid(-{g}))",
    "{e}*sign({g})**2",
    "{e}*Mean({g}/{g}, col)",
    "{e}*MaxOver({g}, col)/MaxOver({g}, col)",
    "{e}*({test})",
    "{e}*(({test}) | ({other_test}))",
    "{e}*(({test}) + ~({test}))",
    "{e}*(1 + 1e-9*({test}))",
    "Piecewise((0, ({test}) & ({other_test})), ({e}, True))",
    "Piecewise(({g}, {e} == {g}), ({e}, True))",
    "Max({e}, {g}) + Min({e}, {g}) - {g}",
    "Max({e}, -128)",
    "Min({e}, 127)",
    "sinh(asinh({e}))",
    "-sinh(asinh(-{e}))",
    "acosh(cosh({e}))",
    "tanh(atanh({e}))",
    "tan(atan({e}))",
    "atan(tan({e}))",
    "cos(acos({e}))",
    "erf(erfinv({e}))",
    "exp2(log2({e}))",
    "hypot({e}, {g})*sin(atan2({e}, {g}))",
    "{e}*(atan({g}) + atan(1/{g}))*2/pi",
    "{e}*(erfc({g}) + erf({g}))",
    "{e}*exp(loggamma({g} + 1) - loggamma({g}))/{g}",
    "{e}*(digamma({g} + 1) - digamma({g}))*{g}",
    "{e} + 0*loggamma({g})",
    "{e} % {g} + {g}*({e}//{g})",
    "{e}*(ceil({g}) - floor({g}))",
    "{e} + floor({g}) + ceil(-{g})",
    "{e} + round({g}) - floor({g} + 0.5)",
    "{e} + trunc({g}) - floor({g})",
    "{e}*(floor({g}) <= {g})",
    "{e}*({g} % 2 < 2)",
    "{e}*floor({g})/floor({g})",
)


class RandomFormula:
    """`forward` and `formula` are in the names of `small_specs`, and the formula gives `dx`."""

    def __init__(self, seed):
        self._draw = draw = random.Random(seed)
        self._is_pointwise = draw.random() < 0.7
        self._values = ["x"]
        lines, slopes = [], []
        for name in ("u1", "u2", "u")[-draw.choice([1, 1, 2, 2, 3]) :]:
            function, slope = draw.choice(list(FUNCTIONS.items()))
            parts = {"u": self._values[-1], "c": f"({draw.choice(OTHERS)})", "test": self._test()}
            parts["c"] = (
                parts["c"].replace("(0)", "(3)") if re.search(r"[/%] ?{c}", function + slope) else parts["c"]
            )
            lines.append(f"{name} = {function.format(**parts)}")
            slopes.append(f"({slope.format(**parts)})")
            self._values.append(name)
        ending, upstream = ("y = u", "dy") if self._is_pointwise else draw.choice(list(ENDINGS.items()))
        self.forward = "; ".join([*lines, ending])
        formula = self._derived() if draw.random() < 0.5 else f"dx = ({upstream})*{'*'.join(slopes)}"
        for _ in range(draw.choice([0, 1, 1, 1, 2])):
            formula = self._disguised(formula)
        self.formula = formula
        # An input that only the formula reads is declared by a line that has no effect.
        unread = set(re.findall(r"\b(?:z|w|v|byte|mask)\b", formula)) - set(re.findall(r"\w+", self.forward))
        self.forward += "".join(f" + 0*{name}" for name in sorted(unread) if self._is_pointwise)

    def _derived(self):
        (variant,) = parse_spec(spec_text(self.forward)).variants
        lines = {line.name: to_text(line.expr) for line in derive(variant).backward}
        kept = [name for name in list(lines)[: list(lines).index("dx") + 1] if name not in ("dz", "dw", "dv")]
        return "; ".join(f"{name} = {lines[name]}" for name in kept)

    def _test(self):
        draw = self._draw
        relation, value = draw.choice(["<", "<=", ">", ">=", "==", "!=", "!="]), draw.choice(self._values)
        left, right = draw.choice(
            [
                *[(value, draw.choice(["0", "0", "1", "0.5", "-2"]))] * 3,
                (value, draw.choice(OTHERS)),
                (draw.choice(["log({})", "{}**2", "sqrt({})", "exp({})"]).format(value), draw.choice("014")),
                (draw.choice(["col", "col", "Size(col)", "Size(row)"]), draw.choice(LANDMARKS)),
                (draw.choice(["floor({})", "round({})"]).format(value), draw.choice("01")),
                (f"{value} % 2", "0.75"),
                (draw.choice(["k % 2", "byte//64", "k//77"]), draw.choice("01")),
                ("byte", draw.choice([-129, -128, 0, 127, 128])),
                ("k", draw.choice([0, 77, 2**31 - 1, -(2**31)])),
                (draw.choice(["a", "p", "eps"]), draw.choice([0, 1])),
            ]
        )
        return f"{left} {relation} {right}"

    def _disguised(self, formula):
        draw = self._draw
        *helpers, last = formula.split("; ")
        tree = ast.parse(last)
        value = tree.body[0].value
        spots = [part for node in ast.walk(value) if _is_arithmetic(node) for part in (node.left, node.right)]
        spot = draw.choice([value, *spots])
        integer = draw.choice(["Size(col) - 77", "k + 2", "byte - 127", *["col - 2"] * self._is_pointwise])
        hazard = draw.choice(["{} - 1", "{}**2", "{}**2 + 1", "Max({}, 0)", "Abs({0}) - {0}", "{}"])
        hazard = draw.choice([hazard, hazard, f"exp({{}}*({integer})) - 1", f"tanh({{}}*({integer}))"])
        hazard = draw.choice([*[hazard] * 7, f"{{}}**({integer}) - 1"])
        disguised = draw.choice(DISGUISES).format(
            e=f"({ast.unparse(spot)})",
            g=f"({hazard.format(draw.choice([*self._values, 'a', 'p']))})",
            test=self._test(),
            other_test=self._test(),
        )
        return "; ".join([*helpers, f"{last[: spot.col_offset]}({disguised}){last[spot.end_col_offset :]}"])


def _is_arithmetic(node):
    return isinstance(node, ast.BinOp) and not isinstance(node.op, ast.BitAnd | ast.BitOr | ast.Pow)
