"""Specs that read by index, each with right formulas as people write them, and with wrong ones."""

from dataclasses import dataclass

from opsmith.spec import parse_spec

SEQUENCE = 'row: "x.shape[:1]", t: "x.shape[1:2]"'
FILTER = f'{SEQUENCE}, k: "w.shape[:1]"'
STRIDES = "width: P, stride: P, pad: N"
WINDOWS = f'{SEQUENCE}, k: {{size: width}}, o: {{size: "(Size(t) + 2 * pad - width) // stride + 1"}}'
IMAGE = (
    'c: "x.shape[:1]", h: "x.shape[1:2]", v: "x.shape[2:3]", i: {size: width}, j: {size: width}, '
    'p: {size: "Max(1, (Size(h) + 2 * pad - width) // stride + 1)"}, '
    'q: {size: "Max(1, (Size(v) + 2 * pad - width) // stride + 1)"}'
)
PATCH = "top = p * stride - pad; left = q * stride - pad"
TYPES = {
    ": P": ": {type: int32, assume: positive}",
    ": N": ": {type: int32, assume: nonnegative}",
    ": I": ": {type: int32}",
    ": F": ": {type: float}",
    ": R": ": {type: float, assume: positive}",
}


def flip(text):
    return f"At({text}, t, Size(t) - 1 - t)"


@dataclass(frozen=True)
class Sample:
    """A formula has `;` between its lines. In `params`, a capital stands for one of `TYPES`."""

    forward: str
    right: tuple[str, ...]
    wrong: tuple[str, ...]
    axes: str = SEQUENCE
    inputs: str = "x: [row, t]"
    outputs: str = "y: [row, t]"
    params: str = ""

    def variant(self, *formulas):
        params = self.params
        for short, declaration in TYPES.items():
            params = params.replace(short, declaration)
        documented = ", ".join(f'{{source: a paper, formula: "{formula}"}}' for formula in formulas)
        text = (
            f"op: sample\naxes: {{{self.axes}}}\ninputs: {{{self.inputs}}}\nparams: {{{params}}}\n"
            f'outputs: {{{self.outputs}}}\nforward: "{self.forward}"\n'
        )
        return parse_spec(text + f"backward: {{documented: [{documented}]}}" * bool(formulas)).variants[0]


SAMPLES = {
    "shift": Sample(
        "y = At(x, t, t - n)**2",
        ("dx = 2 * x * At(dy, t, t + n)", "dx = Scatter(2 * dy * At(x, t, t - n), t, t, t - n)"),
        ("dx = 2 * x * At(dy, t, t - n)", "dx = 2 * x * At(dy, t, (t + n) % Size(t))"),
        params="n: I",
    ),
    "roll": Sample(
        "y = At(x, t, (t - n) % Size(t))",
        ("dx = At(dy, t, (t + n) % Size(t))", "dx = Scatter(dy, t, t, (t - n) % Size(t))"),
        ("dx = At(dy, t, (t - n) % Size(t))", "dx = At(dy, t, t + n)"),
        params="n: I",
    ),
    "difference": Sample(
        "d = x - At(x, t, t - 1); y = Abs(d)",
        (
            "g = dy * sign(d); dx = g - At(g, t, t + 1)",
            "dx = dy * sign(d) - At(dy, t, t + 1) * sign(At(x, t, t + 1) - x)",
        ),
        ("g = dy * sign(d); dx = g - At(g, t, t - 1)",),
    ),
    "causal convolution": Sample(
        "u = Sum(w * At(x, t, t - k), k); y = u * sigmoid(u)",
        (
            "g = dy * sigmoid(u) * (1 + u * sigmoid(-u)); dx = Sum(w * At(g, t, t + k), k);"
            "dw = Sum(g * At(x, t, t - k), row, t)",
            "g = dy * (y + sigmoid(u) * (1 - y)); last = Size(k) - 1;"
            "dx = Sum(At(w, k, last - k) * At(g, t, t + last - k), k); dw = Sum(x * At(g, t, t + k), row, t)",
            "g = dy * (y + sigmoid(u) * (1 - y)); dx = Sum(Scatter(w * g, t, t, t - k), k)",
        ),
        (
            "g = dy * (y + sigmoid(u) * (1 - y)); dx = Sum(w * At(g, t, t - k), k)",
            "g = dy * (y + sigmoid(u) * (1 - y)); dw = Sum(g * At(x, t, t + k), row, t)",
            "dx = (y + sigmoid(u) * (1 - y)) * Sum(w * At(dy, t, t + k), k)",
        ),
        FILTER,
        "x: [row, t], w: [k]",
    ),
    "strided convolution": Sample(
        "y = Sum(w * At(x, t, o * stride + k * gap - pad), k)",
        (
            "n = t + pad - k * gap; dx = Sum(w * (n % stride == 0) * At(dy, o, n // stride), k)",
            "dx = Sum(w * dy * (o * stride + k * gap - pad == t), o, k);"
            "dw = Sum(x * dy * (o * stride + k * gap - pad == t), row, o, t)",
            "dx = Scatter(w * dy, (o, k), t, o * stride + k * gap - pad)",
        ),
        ("dx = Sum(w * At(dy, o, (t + pad - k * gap) // stride), k)",),
        f'{FILTER}, o: {{size: "(Size(t) + 2 * pad - gap * (Size(k) - 1) - 1) // stride + 1"}}',
        "x: [row, t], w: [k]",
        "y: [row, o]",
        "stride: P, gap: P, pad: N",
    ),
    "cumsum": Sample(
        "y = CumSum(x, t)",
        (
            "dx = Sum(dy, t) - CumSum(dy, t) + dy",
            f"dx = {flip('CumSum(' + flip('dy') + ', t)')}",
            "dx = Sum(dy, t) - At(CumSum(dy, t), t, t - 1)",
            "dx = Sum(At(dy, t, s) * (s >= t), s)",
        ),
        ("dx = CumSum(dy, t)", "dx = Sum(dy, t) - CumSum(dy, t)", f"dx = CumSum({flip('dy')}, t)"),
        f'{SEQUENCE}, s: {{size: "Size(t)"}}',
    ),
    "logcumsumexp": Sample(
        "y = log(CumSum(exp(x), t))",
        ("g = dy * exp(-y); dx = exp(x) * (Sum(g, t) - CumSum(g, t) + g)",),
        ("dx = exp(x - y) * (Sum(dy, t) - CumSum(dy, t) + dy)",),
    ),
    "sum of a cumsum": Sample(
        "y = Sum(CumSum(x, t), t)", ("dx = dy * (Size(t) - t)",), ("dx = dy * (t + 1)",), outputs="y: [row]"
    ),
    "recurrence": Sample(
        "y = Recurrence(a, x, t)",
        (
            f"r = Recurrence(At(a, t, Size(t) - t), {flip('dy')}, t); dx = {flip('r')};"
            "da = dx * At(y, t, t - 1)",
            f"r = Recurrence({flip('a')}, {flip('a * dy')}, t); dx = dy + At(r, t, Size(t) - 2 - t)",
        ),
        (
            "dx = Recurrence(a, dy, t)",
            f"r = Recurrence({flip('a')}, {flip('dy')}, t); dx = {flip('r')}",
            f"r = Recurrence(At(a, t, Size(t) - t), {flip('dy')}, t); da = {flip('r')} * y",
        ),
        inputs="x: [row, t], a: [row, t]",
    ),
    "moving average": Sample(
        "y = Recurrence(a, (1 - a) * x, t)",
        (
            f"r = Recurrence(a, {flip('dy')}, t); dx = (1 - a) * {flip('r')}",
            "dx = (1 - a) * Sum(a**s * At(dy, t, t + s), s)",
        ),
        ("dx = (1 - a) * Sum(a**(s + 1) * At(dy, t, t + s), s)",),
        f'{SEQUENCE}, s: {{size: "Size(t)"}}',
        params="a: F",
    ),
    "embedding": Sample(
        "y = At(x, row, ids)",
        ("dx = Scatter(dy, n, row, ids)", "dx = Sum(dy * (row == ids), n)"),
        ("dx = Sum(dy * (row >= ids), n)", "dx = MaxOver(dy * (row == ids), n)"),
        f'{SEQUENCE}, n: "ids.shape[:1]"',
        "x: [row, t], ids: {axes: [n], dtype: int64}",
        "y: [n, t]",
    ),
    "getitem": Sample(
        "place = Piecewise((ids + Size(row), ids < 0), (ids, True)); y = At(x, row, place)",
        ("dx = Scatter(dy, n, row, place)", "dx = Sum(dy * ((row == ids) | (row - Size(row) == ids)), n)"),
        ("dx = Scatter(dy, n, row, ids)", "dx = Scatter(dy, n, row, ids % Size(row))"),
        f'{SEQUENCE}, n: "ids.shape[:1]"',
        "x: [row, t], ids: {axes: [n], dtype: int64}",
        "y: [n, t]",
    ),
    "segment softmax": Sample(
        "total = Scatter(exp(x), t, bag, ids); y = Piecewise((exp(x) / At(total, bag, ids), "
        "(ids >= 0) & (ids < Size(bag))), (0, True))",
        ("dx = y * (dy - At(Scatter(dy * y, t, bag, ids), bag, ids))",),
        ("dx = y * (dy - Sum(dy * y, t))",),
        f"{SEQUENCE}, bag: {{size: bags}}",
        "x: [row, t], ids: {axes: [t], dtype: int32}",
        params="bags: P",
    ),
    "top-k of a softmax": Sample(
        "e = exp(x - MaxOver(x, t)); p = e / Sum(e, t); chosen = ArgTop(p, t, k); y = At(p, t, chosen)",
        (
            "g = Scatter(dy, k, t, chosen); dx = p * (g - Sum(g * p, t))",
            "dx = Sum(dy * y * (t == chosen), k) - p * Sum(dy * y, k)",
        ),
        ("dx = Sum(dy * y * (t == ArgTop(-p, t, k)), k) - p * Sum(dy * y, k)",),
        f"{SEQUENCE}, k: {{size: count}}",
        outputs="y: [row, k]",
        params="count: P",
    ),
    "average pooling": Sample(
        "at = o * stride + k - pad; count = Max(1, Sum((at >= 0) & (at < Size(t)), k));"
        "y = Sum(At(x, t, at), k) / count",
        (
            "start = o * stride - pad; dx = Sum(dy / count * ((start <= t) & (t < start + width)), o)",
            "n = t + pad - k;"
            "dx = Sum(Piecewise((At(dy / count, o, n // stride), n % stride == 0), (0, True)), k)",
            "start = o * stride - pad; seen = Max(1, Min(start + width, Size(t)) - Max(start, 0));"
            "dx = Scatter(dy / seen, (o, k), t, start + k)",
        ),
        ("dx = Scatter(dy / width, (o, k), t, at)",),
        WINDOWS,
        outputs="y: [row, o]",
        params=STRIDES,
    ),
    "max pooling": Sample(
        "at = o * stride + k - pad; window = At(x, t, at, -oo); y = MaxOver(window, k)",
        (
            "dx = Scatter(dy * (window == y) / Sum(window == y, k), (o, k), t, at)",
            "dx = Sum(dy * (at == t) * (x == y) / Sum(window == y, k), o, k)",
        ),
        ("dx = Scatter(dy * (window == y) / Sum(window == y, k), (o, k), t, at + 1)",),
        WINDOWS,
        outputs="y: [row, o]",
        params=STRIDES,
    ),
    "max pooling of images": Sample(
        f"{PATCH}; window = At(At(x, v, left + j, -oo), h, top + i, -oo);"
        "best = ArgMax(window, i, j); y = At(window, (i, j), best)",
        ("dx = Sum(dy * (h == top + i) * (v == left + j) * (i * width + j == best), p, q, i, j)",),
        ("dx = Sum(dy * (h == top + i) * (v == left + j) * (j * width + i == best), p, q, i, j)",),
        IMAGE,
        "x: [c, h, v]",
        "y: [c, p, q]",
        STRIDES,
    ),
    "local response norm": Sample(
        "back = (width - 1) // 2; s = K + a / width * Sum(At(x**2, t, t + k - back), k); y = x * s**-b",
        (
            "dx = dy * s**-b - 2 * a * b / width * x * Sum(At(dy * y / s, t, t - k + back), k)",
            "dx = dy * s**-b - 2 * a * b / width * x * Sum(At(dy * y / s, t, t + k - width // 2), k)",
        ),
        ("dx = dy * s**-b - 2 * a * b / width * x * Sum(At(dy * y / s, t, t + k - back), k)",),
        f"{SEQUENCE}, k: {{size: width}}",
        params="width: P, K: R, a: R, b: R",
    ),
    "nearest upsampling": Sample(
        "y = At(x, t, o // scale)",
        ("dx = Sum(At(dy, o, t * scale + k), k)", "dx = Sum(dy * (o // scale == t), o)"),
        ("dx = scale * At(dy, o, t * scale)",),
        f'{SEQUENCE}, k: {{size: scale}}, o: {{size: "Size(t) * scale"}}',
        outputs="y: [row, o]",
        params="scale: P",
    ),
    "reflection padding": Sample(
        "y = At(x, t, Abs(o - pad))",
        ("dx = At(dy, o, t + pad) + (t > 0) * At(dy, o, pad - t)",),
        ("dx = At(dy, o, t + pad) + At(dy, o, pad - t)",),
        f'{SEQUENCE}, o: {{size: "Size(t) + pad"}}',
        outputs="y: [row, o]",
        params="pad: N",
    ),
    "scan along a split axis": Sample(
        "y = CumSum(x, t)",
        (f"dx = {flip('CumSum(' + flip('dy') + ', t)')}",),
        ("dx = Sum(dy, pair) - CumSum(dy, pair) + dy",),
        'row: "x.shape[:1]", t: {run: "x.shape[1:2]", split: [pair, side = 2]}',
    ),
}
