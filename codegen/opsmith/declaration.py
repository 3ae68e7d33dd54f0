"""Declares an op in Python. The arguments are printed as spec text, so one parser checks both ways in."""

from collections.abc import Mapping

import sympy
import yaml

from opsmith.errors import SpecError
from opsmith.spec import parse_spec
from opsmith.spec.interop import from_sympy
from opsmith.spec.model import Spec


def declare(op: str, /, **keys: object) -> Spec:
    """An op for `opsmith.load`, from the keys of a spec file as keyword arguments.

    A SymPy symbol may stand wherever a name does. `forward` and a documented `formula` are text, a mapping
    from targets to SymPy expressions, or a list of `sympy.Eq`. The language's own functions are undefined
    functions of the same name, such as `sympy.Function("Mean")(x**2, col)`.
    """
    text = yaml.safe_dump({"op": op, **_plain_mapping(keys)}, sort_keys=False, width=float("inf"))
    return parse_spec(text, f"<declaration of {op}>")


def _plain_mapping(mapping: Mapping[str, object]) -> dict[str, object]:
    return {
        str(key): _lines(value) if key in ("forward", "formula") else _plain(value)
        for key, value in mapping.items()
    }


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return _plain_mapping(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, sympy.Expr) and value.is_number and value.is_extended_real and not value.is_Integer:
        return float(value)
    if isinstance(value, str | int | float | sympy.Basic):
        return str(value)
    raise SpecError(f"a spec holds names, numbers, lists and mappings, but not `{type(value).__name__}`")


def _lines(value: object) -> object:
    if isinstance(value, Mapping):
        return [_line(target, expr) for target, expr in value.items()]
    if isinstance(value, list | tuple):
        return [_lines(item) for item in value]
    return _line(value.lhs, value.rhs) if isinstance(value, sympy.Equality) else _plain(value)


def _line(target: object, expr: object) -> str:
    return f"{target} = {expr if isinstance(expr, str) else from_sympy(expr)}"
