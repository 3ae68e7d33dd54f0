"""PyTorch's symbolic sizes and floats, as terms."""

import operator
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import sympy

from opsmith.torch.tracing.terms import Inexpressible, Term, as_term, call


def _product(*factors: Term) -> Term:
    """Sizes are gathered into one `Size`, which lets their axes become one run."""
    axes = [axis for factor in factors if factor.op == "Size" for axis in factor.axes]
    if len(axes) > 1 and len({axis.root for axis in axes}) == len(axes):
        factors = (*(factor for factor in factors if factor.op != "Size"), call("Size", axes=axes))
    product: Term = reduce(operator.mul, factors)
    return product


# By class name, since PyTorch's own SymPy functions are private and move between releases.
_FUNCTIONS: dict[str, Callable[..., Term]] = {
    "Add": lambda *terms: reduce(operator.add, sorted(terms, key=lambda term: term.op == "number")),
    "Mul": _product,
    "Max": partial(call, "Max"),
    "Min": partial(call, "Min"),
    "Abs": partial(call, "Abs"),
    "CeilDiv": lambda a, b: (a + b - 1) // b,
    **dict.fromkeys(["Pow", "FloatPow", "PowByNatural"], operator.pow),
    **dict.fromkeys(["FloorDiv", "CleanDiv"], operator.floordiv),
    **dict.fromkeys(["Mod", "PythonMod"], operator.mod),
    **dict.fromkeys(["IntTrueDiv", "FloatTrueDiv"], operator.truediv),
    **dict.fromkeys(["ToFloat", "Identity"], lambda a: a),
    **{f"OpaqueUnaryFn_{name}": partial(call, name) for name in ("sqrt", "exp", "log", "log2", "tanh")},
}


def term_of(expr: Any, symbols: Mapping[sympy.Symbol, Term]) -> Term:
    if expr.is_Symbol and expr in symbols:
        return symbols[expr]
    if expr.is_Number:
        return as_term(int(expr) if expr.is_Integer else float(expr))
    if type(expr).__name__ not in _FUNCTIONS:
        raise Inexpressible(f"a spec cannot compute {expr}")
    return _FUNCTIONS[type(expr).__name__](*(term_of(arg, symbols) for arg in expr.args))
