"""An explanation, before it has a format."""

from dataclasses import dataclass
from typing import TypeAlias

from sympy import Expr

from opsmith.explain.plot import Plot


@dataclass(frozen=True)
class Equation:
    """`left = right`, or `left += right`. It may hold only `where` a condition does."""

    left: Expr
    right: Expr
    sign: str = "="
    where: Expr | None = None


Cell: TypeAlias = str | Expr | tuple[Equation, ...]


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Equations:
    rows: tuple[Equation, ...]


@dataclass(frozen=True)
class Table:
    headers: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]


@dataclass(frozen=True)
class Listing:
    """Plain lines, whose indentation counts."""

    lines: tuple[str, ...]


@dataclass(frozen=True)
class Judgement:
    """The verdict on one gradient. `remark` qualifies it, and `details` go beneath it."""

    gradient: str
    verdict: str
    remark: str
    details: tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    title: str
    rows: tuple[Equation, ...]
    judgements: tuple[Judgement, ...]


@dataclass(frozen=True)
class Comparison:
    derived: Formula
    documented: tuple[Formula, ...]


Block = Paragraph | Equations | Table | Listing | Comparison | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Chapter:
    """One variant. Its title is empty if the op has no modes."""

    title: str
    sections: tuple[Section, ...]


@dataclass(frozen=True)
class Document:
    title: str
    summary: str
    chapters: tuple[Chapter, ...]
