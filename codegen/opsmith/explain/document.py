"""An explanation, before it has a format."""

from dataclasses import dataclass
from typing import TypeAlias

from sympy import Expr

from opsmith.explain.plot import Plot
from opsmith.verify import Finding


@dataclass(frozen=True)
class Equation:
    """`left = right`, or `left += right`. It may hold only `where` a condition does."""

    left: Expr
    right: Expr
    sign: str = "="
    where: Expr | None = None


Cell: TypeAlias = str | Expr | tuple[Equation, ...]


@dataclass(frozen=True)
class Table:
    headers: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]


@dataclass(frozen=True)
class Listing:
    """Plain lines, whose indentation counts."""

    lines: tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    """Each finding has a remark that qualifies its verdict."""

    title: str
    rows: tuple[Equation, ...]
    findings: tuple[tuple[Finding, str], ...]


# A string is a paragraph, and the formulas of a list stand side by side.
Block = str | tuple[Equation, ...] | Table | Listing | list[Formula] | Plot


@dataclass(frozen=True)
class Document:
    """A chapter for each variant, of sections by their titles. Without modes a chapter's title is empty."""

    title: str
    summary: str
    chapters: dict[str, dict[str, list[Block]]]
