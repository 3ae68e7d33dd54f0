"""What PyTorch's types do to a value. A spec computes in float32 or float64, and in 64-bit integers."""

import torch

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.torch.tracing.terms import Term, call, truth
from opsmith.torch.tracing.values import require

_MAY_OVERFLOW = ("add", "sub", "rsub", "mul", "neg", "pow", "abs", "sum", "prod", "cumsum")


def type_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    require(name in ELEMENT_TYPES, f"a spec has no type {name}")
    return name


def _wrapped(term: Term, dtype: torch.dtype) -> Term:
    """PyTorch's narrow integers wrap around, where a spec's would saturate."""
    info = torch.iinfo(dtype)
    if info.bits == 64 or (term.op == "number" and info.min <= term.detail <= info.max):
        return term
    wrapped: Term = (term + -info.min) % 2**info.bits + info.min
    return wrapped


def _is_exact(term: Term) -> bool:
    """Whether it holds a stored or rounded value, and not one with more digits than its type has."""
    if term.op in ("At", "Partner", "StopGradient", "negative", "Abs", "MaxOver", "MinOver"):
        return _is_exact(term.args[0])
    return term.op in ("input", "Cast") or term.is_number(0) or term.is_number(1)


def _cast(term: Term, dtype: torch.dtype) -> Term:
    type_name(dtype)
    return call("Cast", term, detail=dtype)


def stored(term: Term, dtype: torch.dtype, op: str) -> Term:
    """The result of an op. A float is not rounded: as under torch.compile, only a written cast rounds."""
    if dtype == torch.bool:
        return truth(term)
    return _wrapped(term, dtype) if op in _MAY_OVERFLOW and not dtype.is_floating_point else term


def converted(term: Term, old: torch.dtype | None, new: torch.dtype, is_written: bool) -> Term:
    """A cast. One between floats that is not written by the user only sets a decomposition's precision."""
    if new == torch.bool:
        return truth(term)
    if old is None or old in (new, torch.bool):
        return term
    if not new.is_floating_point:
        if old.is_floating_point:
            return _cast(_rounded(term, old), new)
        fits = torch.iinfo(new).min <= torch.iinfo(old).min and torch.iinfo(old).max <= torch.iinfo(new).max
        return term if fits else _wrapped(term, new)
    if not is_written:
        return term
    if not old.is_floating_point:
        return _cast(term, new)
    is_widening = new.itemsize >= max(old.itemsize, 4)
    return _rounded(term, old) if is_widening else _cast(_rounded(term, old), new)


def _rounded(term: Term, dtype: torch.dtype) -> Term:
    return term if dtype.itemsize >= 4 or _is_exact(term) else _cast(term, dtype)
