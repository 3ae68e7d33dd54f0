"""The length of a computed axis: an integer expression of params and of earlier axes' sizes."""

import ast

from sympy import Add, Expr, Mul, preorder_traversal

from opsmith.ir.expr import Condition, Group, Select, Size, names_in
from opsmith.ir.functions import FloorDivide, Magnitude, Maximum, Minimum, Remainder
from opsmith.spec import limits
from opsmith.spec.lines import Line, read_expression
from opsmith.spec.model import Variant
from opsmith.spec.namespace import Namespace
from opsmith.spec.translate import translate
from opsmith.spec.wording import quoted
from opsmith.spec.yaml.document import Node

_FUNCTIONS = (FloorDivide, Remainder, Maximum, Minimum, Magnitude)
_INTEGER_NODES = (Add, Mul, Group, Size, Select, Condition, *_FUNCTIONS)
_HINT = "a size is made of integers, integer params and `Size(axis)`, with + - * // % Min Max and Piecewise"


def read_size(node: Node, earlier: Variant, later: set[str]) -> Expr:
    """`earlier` has the params, and the axes that are declared before this one. `later` names the others."""
    line = read_expression(node)
    _check_names(line, earlier, later)
    size = translate(line, Namespace.of(earlier))
    for name in sorted(names_in(size).intersection(earlier.loops)):
        raise node.error(f"a size cannot depend on the index {quoted(name)}", f"write `Size({name})`")
    for part in preorder_traversal(size):
        is_product = part.is_Pow and part.exp.is_Integer and part.exp > 0
        if not (part.is_Symbol or part.is_Integer or is_product or isinstance(part, _INTEGER_NODES)):
            hint = "divide with `a // b` or `ceil(a / b)`" if "/" in line.code.replace("//", "") else _HINT
            raise node.error(f"the size {quoted(line.code)} is not an integer expression", hint)
        if part.is_Integer and abs(part) >= 2**63:
            raise node.error("a number in this size is too large for 64 bits")
    if size.is_Integer and size < 0:
        raise node.error(f"this size is {size}, but a size cannot be negative")
    if size.is_Integer and size > limits.AXIS_SIZE:
        raise node.error(f"this size is too large; the limit is {limits.AXIS_SIZE:,}")
    return size


def _check_names(line: Line, earlier: Variant, later: set[str]) -> None:
    reals = {param.name: param.type for param in earlier.params if param.is_float}
    functions = {node.func for node in ast.walk(line.tree) if isinstance(node, ast.Call)}
    for node in ast.walk(line.tree):
        if not isinstance(node, ast.Name) or node in functions:
            continue
        name = line.text_of(node)
        if name in reals:
            raise line.error(
                node, f"{quoted(name)} is a {reals[name]} param, but a size is an integer", _HINT
            )
        if name in later:
            raise line.error(node, f"a size can use only earlier axes, and {quoted(name)} is not one")
