"""The types that `Cast` names, and the node that a cast to each of them is."""

from sympy import Expr, S, Symbol

from opsmith.dtypes import ELEMENT_TYPES, FLOAT_FORMATS
from opsmith.ir.functions import Cast, Saturate, TypeName, TypeOf
from opsmith.spec.model import Variant
from opsmith.spec.scalars import not_equal
from opsmith.spec.yaml.declarations import DTYPES

TYPE_NAMES = DTYPES | {name: name for name in FLOAT_FORMATS}


def cast(value: Expr, target: str, variant: Variant) -> Expr:
    """`target` is a tensor's name, or else one of `TYPE_NAMES`."""
    tensor = variant.tensors.get(target)
    if tensor and tensor.dtype is None:
        return Cast(value, TypeOf(tensor.name))
    name = TYPE_NAMES[str(tensor.dtype) if tensor else target]
    if name in FLOAT_FORMATS:
        return Cast(value, TypeName(name))
    return not_equal(value, S.Zero) if name == "bool" else Saturate(value, *ELEMENT_TYPES[name].limits)


def as_read(value: Expr, variant: Variant) -> Expr:
    """A line that reads a result of 8-bit floats sees what was stored, as it does with integers."""
    for tensor in variant.results:
        if tensor.dtype and ELEMENT_TYPES[tensor.dtype].is_narrow_float and value == Symbol(tensor.name):
            return Cast(value, TypeName(tensor.dtype))
    return value
