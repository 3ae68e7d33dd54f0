"""What a spec means, as lines of text to compare with a record."""

from sympy import Symbol

from opsmith.ir.expr import Equal, Select
from opsmith.ir.forms import At, SumOver
from opsmith.ir.printing import to_text
from opsmith.spec import load_spec
from support.processes import CHECKOUT

FORMAT_1 = CHECKOUT / "tests" / "spec" / "format_1"


def meaning_of(path, root):
    spec = load_spec(path)
    yield f"# {path.relative_to(root).as_posix()}"
    yield f"params: {[(param.name, param.type, param.default) for param in spec.params]}"
    yield f"entries: {[entry.name for entry in spec.entries]}"
    for variant in spec.variants:
        tensors = (*variant.inputs, *variant.outputs, *variant.saved)
        yield f"{variant.label}: " + " ".join(
            f"{tensor.name}[{','.join(tensor.loops)}]" for tensor in tensors
        )
        yield f"  wrt {' '.join(variant.wrt)}; reads {' '.join(variant.reads)}"
        for block in (variant.forward, *(formula.statements for formula in variant.documented)):
            yield from (f"  {statement.name} = {to_text(_spelt_out(statement.expr))}" for statement in block)


def _spelt_out(expr):
    """The records have `At` as the sum that it means."""
    return expr.replace(lambda node: isinstance(node, At), _as_a_sum)


def _as_a_sum(read):
    (axis,) = map(Symbol, read.axes)
    return SumOver(Select(Equal(axis, read.index), read.body, 0), axis)
