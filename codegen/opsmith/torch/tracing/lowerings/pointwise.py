"""Ops on single elements, and those that make a tensor from nothing.

Where a function has a kink, its branches are written so that the derivative there is PyTorch's.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opsmith.torch.tracing.lowerings.table import LOWERINGS, lowers
from opsmith.torch.tracing.terms import Operand, Term, as_term, call, truth, where, without_gradient
from opsmith.torch.tracing.values import Builder, Value, index_along, require

INFINITY = math.inf
_SAME_NAME = (
    "exp expm1 exp2 log log1p log2 logaddexp sigmoid sqrt rsqrt hypot sin cos tan asin acos atan atan2 sinh "
    "cosh tanh asinh acosh atanh erf erfc erfinv digamma floor ceil trunc sign"
)
_RENAMED = {"abs": "Abs", "sgn": "sign", "lgamma": "loggamma", "special_erfcx": "erfcx"}
_RENAMED |= {"maximum": "Max", "minimum": "Min"}
_ROOT_TWO = call("sqrt", 2)
_PI = call("pi")


def is_nan(x: Term) -> Term:
    return ~(x <= INFINITY)


def _clamp(x: Term, min: Term | None = None, max: Term | None = None) -> Term:
    x = x if min is None else where(x < min, min, x)
    return x if max is None else where(x > max, max, x)


def _softplus(x: Term, beta: Operand = 1, threshold: Operand = 20) -> Term:
    smooth = call("softplus", x * beta) / beta
    # From 20 on the two differ by less than float32 can tell.
    limit = as_term(threshold)
    return smooth if limit.op == "number" and limit.detail >= 20 else where(x * beta > threshold, x, smooth)


def _elu(x: Term, alpha: Operand = 1, scale: Operand = 1, input_scale: Operand = 1) -> Term:
    return where(x > 0, x, alpha * call("expm1", x * input_scale)) * scale


def _gelu(x: Term, approximate: str = "none") -> Term:
    if approximate == "tanh":
        return x / 2 * (1 + call("tanh", call("sqrt", 2 / _PI) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + call("erf", x / _ROOT_TWO))


def _divide(a: Term, b: Term, rounding_mode: str | None = None) -> Term:
    if rounding_mode == "trunc":
        return call("sign", a) * call("sign", b) * (call("Abs", a) // call("Abs", b))
    return a // b if rounding_mode == "floor" else a / b


def _round(x: Term, decimals: Operand = 0) -> Term:
    require(as_term(decimals).op == "number", "its decimals are not a constant")
    digits = as_term(decimals).detail
    scale: int = 10 ** abs(digits)
    return call("round", x * scale) / scale if digits >= 0 else call("round", x / scale) * scale


def _times_log(log: str, x: Term, y: Term) -> Term:
    return where(x.equals(0) & ~is_nan(y), 0, x * call(log, y))


def _logit(x: Term, eps: Term | None = None) -> Term:
    x = x if eps is None else where(x < eps, eps, where(x > 1 - eps, 1 - eps, x))
    return call("log", x / (1 - x))


def _log_ndtr(x: Term) -> Term:
    t = x / _ROOT_TWO
    return where(x < -1, call("log", call("erfcx", -t) / 2) - t**2, call("log1p", -call("erfc", t) / 2))


def _is_negative(x: Term) -> Term:
    return (x < 0) | (1 / x < 0) if x.op != "number" else truth(math.copysign(1, x.detail) < 0)


def _bounded(x: Term, min_val: Operand = -1, max_val: Operand = 1) -> Term:
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


_FORMULAS: dict[str, Callable[..., Operand]] = {
    **{name: partial(call, name) for name in _SAME_NAME.split()},
    **{name: partial(call, spelling) for name, spelling in _RENAMED.items()},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "mul", "neg", "pow")},
    **dict.fromkeys(["clone", "alias", "lift_fresh", "lift_fresh_copy"], lambda x, memory_format=None: x),
    "detach": without_gradient,
    "eq": Term.equals,
    "ne": Term.differs,
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "div": _divide,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "fmod": lambda a, b: where(a < 0, -(-a % call("Abs", b)), a % call("Abs", b)),
    "reciprocal": lambda x: 1 / x,
    "round": _round,
    "frac": lambda x: x - call("trunc", x),
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "ldexp": lambda x, power: x * call("exp2", power),
    "log10": lambda x: call("log", x, 10),
    "logaddexp2": lambda a, b: call("logaddexp", a * call("log", 2), b * call("log", 2)) / call("log", 2),
    "logit": _logit,
    "xlogy": partial(_times_log, "log"),
    "special_xlog1py": partial(_times_log, "log1p"),
    "special_ndtri": lambda p: _ROOT_TWO * call("erfinv", 2 * p - 1),
    "special_log_ndtr": _log_ndtr,
    "polygamma": partial(call, "polygamma"),
    "sinc": lambda x: where(x.equals(0), 1, call("sin", _PI * x) / (_PI * x)),
    "angle": lambda x: where(x < 0, _PI, where(x >= 0, 0, without_gradient(x))),
    "signbit": _is_negative,
    "copysign": lambda a, b: where(_is_negative(b), -call("Abs", a), call("Abs", a)),
    "fmax": lambda a, b: where((a >= b) | is_nan(b), a, b),
    "fmin": lambda a, b: where((a <= b) | is_nan(b), a, b),
    "isnan": is_nan,
    "isinf": lambda x: call("Abs", x).equals(INFINITY),
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: truth(a).differs(truth(b)),
    "logical_not": lambda a: ~truth(a),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "hardtanh": _bounded,
    "hardsigmoid": lambda x: _bounded(x + 3, 0, 6) / 6,
    "hardswish": lambda x: where(x <= -3, 0, where(x >= 3, x, x * (x + 3) / 6)),
    "relu": lambda x: where(x <= 0, 0, x),
    "threshold": lambda x, threshold, value: where(x <= threshold, value, x),
    "leaky_relu": lambda x, negative_slope=0.01: where(x > 0, x, x * negative_slope),
    "elu": _elu,
    "celu": lambda x, alpha=1: where(x > 0, x, alpha * call("expm1", x / alpha)),
    "gelu": _gelu,
    "silu": lambda x: x * call("sigmoid", x),
    "mish": lambda x: x * call("tanh", call("softplus", x)),
    "softplus": _softplus,
}


def _lower(formula: Callable[..., Operand], b: Builder, *args: Any, **named: Any) -> Value:
    """The formula gets a term for each tensor and number, and other arguments as they are."""
    given: dict[Any, Any] = dict(enumerate(args)) | named
    numeric = [key for key, arg in given.items() if not isinstance(arg, str | torch.memory_format | None)]

    def apply(*terms: Term) -> Operand:
        filled = given | dict(zip(numeric, terms, strict=True))
        return formula(*(filled[i] for i in range(len(args))), **{name: filled[name] for name in named})

    return b.pointwise(apply, *(given[key] for key in numeric))


def _on_bits(name: str, b: Builder, *args: Any) -> Value:
    require(b.result.dtype == torch.bool, "the language has no operations on the bits of integers")
    return _lower(_FORMULAS[f"logical_{name}"], b, *args)


LOWERINGS.update({name: partial(_lower, formula) for name, formula in _FORMULAS.items()})
LOWERINGS.update({f"bitwise_{name}": partial(_on_bits, name) for name in ("and", "or", "xor", "not")})


@lowers("log_sigmoid_forward")
def log_sigmoid(b: Builder, x: Value) -> tuple[Value, Value]:
    return x.having(-call("softplus", -x.term)), b.filled(0, b.result[1].shape)


@lowers("nan_to_num")
def nan_to_num(b: Builder, x: Value, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Value:
    if not b.result.is_floating_point():
        return x
    largest, t = torch.finfo(b.result.dtype).max, x.term
    high, low = (
        b.scalar(largest if posinf is None else posinf),
        b.scalar(-largest if neginf is None else neginf),
    )
    finite = where(t.equals(INFINITY), high, where(t.equals(-INFINITY), low, t))
    return x.having(where(is_nan(t), b.scalar(0 if nan is None else nan), finite))


@lowers("_to_copy", "convert_element_type")
def convert(b: Builder, x: Value, *_: Any, **options: Any) -> Value:
    """The recorder rounds, since only it knows whether the cast is the user's."""
    require(options.get("layout") in (None, torch.strided), "a spec's tensors are dense")
    return x


@lowers("copy")
def copy(b: Builder, old: Value, new: Any, non_blocking: bool = False) -> Value:
    return b.align([b.filled(0, old.shape), new])[1]


def _constant(number: float | int, b: Builder, *args: Any, **_: Any) -> Value:
    """The number is a float, or the position of the argument that holds it."""
    value = args[number] if isinstance(number, int) else number
    if not isinstance(value, Value) and not b.result.is_floating_point() and isinstance(value, float):
        value = bool(value) if b.result.dtype == torch.bool else int(value)
    return b.align([b.filled(0, b.result.shape), value])[1]


_EMPTY = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided"
for _names, _number in {
    f"zeros zeros_like new_zeros zero {_EMPTY}": 0.0,
    "ones ones_like new_ones": 1.0,
    "scalar_tensor": 0,
    "full full_like fill": 1,
    "new_full": 2,
}.items():
    LOWERINGS.update(dict.fromkeys(_names.split(), partial(_constant, _number)))


@lowers("arange")
def arange(b: Builder, *bounds: Any, **_: Any) -> Value:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    return _counted(b, start, step)


@lowers("iota")
def iota(b: Builder, length: Any, *, start: Any, step: Any, **_: Any) -> Value:
    return _counted(b, start, step)


def _counted(b: Builder, start: Any, step: Any) -> Value:
    (size,) = b.result.shape
    dim = b.dim_of(size, ())
    return Value(index_along(dim) * b.scalar(step) + b.scalar(start), (dim,), (size,))
