"""The order in which a kernel multiplies. The printer and the float probes share it."""

from collections.abc import Mapping

from sympy import Expr, Mul

from opsmith.ir.functions import Erfc, Sigmoid


def factors_in_order(product: Expr, definitions: Mapping[str, Expr]) -> list[Expr]:
    """A gate comes first: where it is 0, the product of the others might overflow, and give NaN."""

    def is_gate(factor: Expr) -> bool:
        value = definitions.get(factor.name, factor) if factor.is_Symbol else factor
        return isinstance(value.as_coeff_Mul()[1], Sigmoid | Erfc)

    return sorted(Mul.make_args(product), key=lambda factor: not is_gate(factor))
