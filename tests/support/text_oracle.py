"""Evaluates a forward and a formula from their text, in mpmath. It shares no code with opsmith or SymPy."""

import ast
import operator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from itertools import pairwise, product

import mpmath

BITS = 1200
mp = mpmath.MPContext()
mp.prec = BITS
STEP, SHIFT, NUDGE = (mp.ldexp(1, -bits) for bits in (400, 100, 200))
AXES = {
    **dict.fromkeys(("x", "z", "mask", "byte", "y", "dy"), ("row", "col")),
    **dict.fromkeys(("v", "target", "r", "dr"), ("row",)),
    **dict.fromkeys(("w", "c", "dc"), ("col",)),
    **dict.fromkeys(("a", "p", "eps", "k", "s", "ds"), ()),
}
INTEGERS = {"mask", "byte", "target", "k"}


class TooLarge(Exception):
    pass


def number(value):
    value = Fraction(value)
    return mp.mpf(value.numerator) / value.denominator


def add(a, b):
    """What is only rounding is 0, so that ties are ties."""
    total = a + b
    return mp.zero if abs(total) < mp.ldexp(abs(a), 100 - BITS) else total


def divide(a, b):
    return a / b if b else mp.nan


def power(base, exponent):
    if mp.isnan(base) or mp.isnan(exponent):
        return mp.nan
    if base == 0:
        return mp.nan if exponent < 0 else mp.mpf(exponent == 0)
    exponent = snapped(exponent)
    tame(exponent * mp.mag(base))
    return base**exponent if base > 0 or mp.isint(exponent) else mp.nan


def tame(x, limit=10**5):
    if mp.isfinite(x) and abs(x) > limit:
        raise TooLarge
    return x


def exp(x):
    return mp.exp(tame(x, 400))


def log(x):
    return mp.nan if not x > 0 else mp.log(x) if add(x, -1) else mp.zero


def extreme(pick):
    return lambda *values: mp.nan if any(map(mp.isnan, values)) else pick(values)


def snapped(x):
    """What is a multiple of 1/2 but for rounding."""
    near = mp.nint(2 * x) / 2
    return x if add(x, -near) else near


def step(function):
    return lambda x: function(snapped(tame(x, 2**200))) if mp.isfinite(x) else x


def floor_divide(a, b):
    return step(mp.floor)(divide(a, b))


def within(low, high, function, *, closed=True):
    def value(x):
        x = snapped(x) if mp.isfinite(x) else x
        return function(x) if low < x < high or (closed and x in (low, high)) else mp.nan

    return value


def off_poles(function):
    def value(x):
        return mp.nan if mp.isnan(x) or (x <= 0 and mp.isint(snapped(x))) else function(tame(x, 1000))

    return value


def wave(function):
    return lambda x: add(add(1, function(tame(x))), -1) and function(x)


def erfinv(x):
    """Newton's method; mpmath's own is slow at this precision."""
    if 1 - abs(x) < 1e-12:
        raise TooLarge
    y = mp.mpf(mpmath.erfinv(float(x)))
    for _ in range(9):
        y -= (mp.erf(y) - x) * mp.sqrt(mp.pi) / 2 * mp.exp(y * y)
    return y


def erfcx(x, order=0):
    value, rate = mp.exp(tame(x, 12) ** 2) * (1 - mp.erf(x)), 2 / mp.sqrt(mp.pi)
    return [value, 2 * x * value - rate][int(order)]


FUNCTIONS = {
    "exp2": lambda x: exp(x * mp.ln2),
    "log2": lambda x: log(x) / mp.ln2,
    "logaddexp": lambda a, b: log(exp(tame(a, 100)) + exp(tame(b, 100))),
    "hypot": lambda a, b: mp.sqrt(a * a + b * b),
    "tan": lambda x: divide(wave(mp.sin)(x), wave(mp.cos)(x)),
    "asin": within(-1, 1, mp.asin),
    "acos": within(-1, 1, mp.acos),
    "atan": mp.atan,
    "atan2": lambda y, x: mp.nan if mp.isnan(y + x) else mp.atan2(y, x),
    "asinh": mp.asinh,
    "acosh": within(1, mp.inf, mp.acosh),
    "atanh": within(-1, 1, mp.atanh, closed=False),
    "erfc": lambda x: 1 - mp.erf(tame(x, 12)),
    "erfcx": erfcx,
    "erfcx_derivative": lambda order, x: erfcx(x, order),
    "erfinv": within(-1, 1, erfinv, closed=False),
    "loggamma": off_poles(lambda x: log(abs(mp.gamma(x)))),
    "digamma": off_poles(lambda x: mp.digamma(x + 1) - 1 / x),
    "polygamma": lambda order, x: off_poles(lambda u: mp.psi(int(order), u))(x),
    "floor": step(mp.floor),
    **dict.fromkeys(("ceil", "ceiling"), step(mp.ceil)),
    "round": step(mp.nint),
    "trunc": step(lambda x: mp.mpf(int(x))),
    "Mod": lambda a, b: add(a, -b * floor_divide(a, b)),
    "exp": exp,
    "expm1": lambda x: mp.expm1(tame(x)),
    "log": log,
    "log1p": lambda x: log(add(1, x)),
    "tanh": lambda x: mp.tanh(tame(x, 100)),
    "sinh": lambda x: mp.sinh(tame(x)),
    "cosh": lambda x: mp.cosh(tame(x)),
    "sech": lambda x: 1 / mp.cosh(tame(x)),
    "erf": lambda x: mp.erf(tame(x, 12)),
    "sigmoid": lambda x: 1 / (1 + exp(-tame(x, 200))),
    "softplus": lambda x: mp.log(1 + exp(tame(x, 200))),
    "sin": lambda x: mp.sin(tame(x)),
    "cos": lambda x: mp.cos(tame(x)),
    "sign": lambda x: mp.mpf(int(x > 0) - int(x < 0)),
    "Abs": abs,
    "Max": extreme(max),
    "Min": extreme(min),
}
OPERATORS = {
    ast.Add: add,
    ast.Sub: lambda a, b: add(a, -b),
    ast.Mult: operator.mul,
    ast.Div: divide,
    ast.FloorDiv: floor_divide,
    ast.Mod: FUNCTIONS["Mod"],
    ast.BitAnd: lambda a, b: mp.mpf(a != 0 and b != 0),
    ast.BitOr: lambda a, b: mp.mpf(a != 0 or b != 0),
}
RELATIONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


@dataclass(frozen=True)
class Point:
    """Along each axis, `runs` maps an index to the number of elements from there on that are all alike."""

    runs: dict
    values: dict

    @classmethod
    def of(cls, sizes, cuts, names, value_at):
        runs = {}
        for axis, size in sizes.items():
            starts = sorted({0, *(cut for cut in cuts[axis] if 0 < cut < size)})
            runs[axis] = {start: stop - start for start, stop in pairwise([*starts, size])}
        places = ((name, index) for name in names for index in product(*(runs[axis] for axis in AXES[name])))
        return cls(runs, {place: number(value_at(*place)) for place in places})

    def moved(self, changes):
        return replace(self, values=self.values | {key: self.values[key] + by for key, by in changes.items()})

    def reals(self):
        return [key for key in self.values if key[0] not in INTEGERS]


class Evaluation:
    """`has_root_of_zero` says that the chain rule does not apply."""

    def __init__(self, lines, point):
        self._lines, self._point, self._known = lines, point, {}
        self.has_root_of_zero = False

    def line(self, position, index):
        key = (position, index["row"], index["col"])
        if key not in self._known:
            self._known[key] = self._value(self._lines[position][1], position, index)
        return self._known[key]

    def elements(self, axes, index):
        runs = self._point.runs
        for place in product(*(runs[axis].items() for axis in axes)):
            starts, counts = [start for start, _ in place], [count for _, count in place]
            yield index | dict(zip(axes, starts, strict=True)), reduce(operator.mul, counts, 1)

    def given(self, name, index):
        return self._point.values[name, tuple(index[axis] for axis in AXES[name])]

    def _power(self, base, exponent):
        self.has_root_of_zero |= base == 0 and not mp.isint(exponent)
        return power(base, exponent)

    def _value(self, node, line, index):
        def value(inner, at=index):
            return self._value(inner, line, at)

        match node:
            case ast.Constant(constant):
                return number(repr(constant) if isinstance(constant, float) else constant)
            case ast.Name("pi" | "oo" | "row" | "col" as name):
                return mp.mpf({"pi": mp.pi, "oo": mp.inf, **index}[name])
            case ast.Name(name):
                earlier = [position for position in range(line) if self._lines[position][0] == name]
                return self.line(earlier[-1], index) if earlier else self.given(name, index)
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.UnaryOp(ast.Invert(), operand):
                return mp.mpf(value(operand) == 0)
            case ast.BinOp(left, ast.Pow(), right):
                return self._power(value(left), value(right))
            case ast.BinOp(left, operation, right):
                return OPERATORS[type(operation)](value(left), value(right))
            case ast.Compare(left, [relation], [right]):
                return mp.mpf(RELATIONS[type(relation)](add(value(left), -value(right)), 0))
            case ast.Call(ast.Name("sqrt" | "rsqrt" as name), [operand]):
                return self._power(value(operand), mp.mpf(0.5 if name == "sqrt" else -0.5))
            case ast.Call(ast.Name("asin" | "acos" | "acosh" as name), [operand]):
                self.has_root_of_zero |= add(abs(value(operand)), -1) == 0
                return FUNCTIONS[name](value(operand))
            case ast.Call(ast.Name("Piecewise"), branches):
                return next(value(branch.elts[0]) for branch in branches if value(branch.elts[1]) != 0)
            case ast.Call(ast.Name("Size"), [axis]):
                return mp.mpf(sum(self._point.runs[axis.id].values()))
            case ast.Call(ast.Name("At"), [body, axis, position]):
                picked = int(value(position))
                return value(body, index | {axis.id: picked})
            case ast.Call(ast.Name("Sum" | "Mean" | "MaxOver" | "MinOver" as name), [body, *axes]):
                axes = [axis.id for axis in axes]
                key = (node, *(index[axis] for axis in index if axis not in axes))
                if key not in self._known:
                    terms = [(value(body, at), count) for at, count in self.elements(axes, index)]
                    self._known[key] = _reduced(name, terms)
                return self._known[key]
            case ast.Call(ast.Name(name), operands):
                return FUNCTIONS[name](*map(value, operands))
        raise NotImplementedError(ast.unparse(node))


def _reduced(name, terms):
    if name.endswith("Over"):
        return FUNCTIONS[name[:3]](*(term for term, _ in terms))
    total = reduce(add, (term * count for term, count in terms))
    return total / sum(count for _, count in terms) if name == "Mean" else total


class Oracle:
    """The forward's last line is its one output, and the formula's last line is `dx`."""

    def __init__(self, forward, formula):
        tree = ast.parse(f"{forward}; {formula}")
        self._lines = [(line.targets[0].id, line.value) for line in tree.body]
        self._last = forward.count(";")
        self._output = self._lines[self._last][0]
        read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {f"d{self._output}"}
        self.names = sorted((read - {name for name, _ in self._lines}) & AXES.keys())

    def fault(self, point, index):
        """The slope in one element of x, if the forward is smooth there and the formula does not give it."""
        slope = self._slope(point, index, 1)
        if mp.isnan(slope):
            return None
        claimed = self._claimed(point, index)
        if mp.isnan(claimed):
            # A formula may lack a value on a set of measure zero.
            for way, turn in product((1, -1), repeat=2):
                reals = enumerate(point.reals()[::turn])
                nearby = point.moved(
                    {key: (1 if key[0] == "eps" else way) * NUDGE * mp.sqrt(2 + 30 * i) for i, key in reals}
                )
                if mp.isnan(self._claimed(nearby, index)) and not mp.isnan(self._slope(nearby, index, 1)):
                    return slope
            return None
        noise = abs(slope - self._slope(point, index, 2)) * 2**20 + mp.ldexp(1 + abs(slope), -360)
        noise += mp.ldexp(self._outputs(point, index)[0], 120 - BITS) / STEP
        return slope if abs(claimed - slope) > noise and self.has_slope(point, index) else None

    def has_slope(self, point, index):
        """The gap between the two sides is tiny, and shrinks with the step: a kink may be tiny too."""
        right, left, far_right, far_left = (self._slope(point, index, side) for side in (1, -1, 256, -256))
        gap, scale = abs(right - left), 1 + abs(right)
        is_closing = gap < mp.ldexp(scale, -360) or 2 * gap < abs(far_right - far_left)
        return gap < mp.ldexp(scale, -150) and is_closing

    def is_smooth(self, point, index):
        """Not only at this point: a jump or a kink may pass through 0 as another value moves."""
        if self._outputs(point, index)[1]:
            return False
        slope = self._slope(point, index, 1)
        for key, side in product(point.reals(), (1, -1)):
            nearby = point.moved({key: side * SHIFT})
            if not (self.has_slope(nearby, index) and abs(self._slope(nearby, index, 1) - slope) < 1e-12):
                return False
        return True

    def _outputs(self, point, index):
        """The sum of their magnitudes, and whether they take a root of 0."""
        at = Evaluation(self._lines, point)
        total = sum(abs(at.line(self._last, i)) * n for i, n in at.elements(AXES[self._output], index))
        return total, at.has_root_of_zero

    def _claimed(self, point, index):
        return Evaluation(self._lines, point).line(len(self._lines) - 1, index)

    def _slope(self, point, index, side):
        step = side * STEP
        before = Evaluation(self._lines, point)
        after = Evaluation(self._lines, point.moved({("x", (index["row"], index["col"])): step}))
        change = sum(
            add(after.line(self._last, at), -before.line(self._last, at))
            * before.given(f"d{self._output}", at)
            * count
            for at, count in before.elements(AXES[self._output], index)
        )
        return change / step
