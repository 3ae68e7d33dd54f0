"""A document as plain text, with formulas in the spec's own syntax."""

from collections.abc import Iterable, Iterator

from sympy import Expr

from opsmith.explain.document import (
    Block,
    Cell,
    Comparison,
    Document,
    Equation,
    Equations,
    Formula,
    Listing,
    Paragraph,
    Table,
)
from opsmith.explain.plot import Plot
from opsmith.ir.expr import Condition
from opsmith.ir.printing import to_text


def as_text(document: Document) -> str:
    lines = [f"{document.title}: {document.summary}" if document.summary else document.title]
    for chapter in document.chapters:
        if chapter.title:
            lines += ["", chapter.title, "=" * len(chapter.title)]
        for section in chapter.sections:
            blocks = [list(_block(block)) for block in section.blocks if not isinstance(block, Plot)]
            if blocks:
                body = [line for block in blocks for line in ["", *block]][1:]
                lines += ["", section.title, "-" * len(section.title), *body]
    # A spec's text must not steer the terminal.
    return "".join("".join(c if c.isprintable() else " " for c in line).rstrip() + "\n" for line in lines)


def _block(block: Block) -> Iterator[str]:
    match block:
        case Paragraph(text):
            yield text
        case Listing(lines):
            yield from _indented(lines)
        case Equations(rows):
            yield from _indented(map(_equation, rows))
        case Table(headers, rows):
            for first, *others in rows:
                yield from _indented(_cell(first))
                yield from _indented(_indented(_labelled(headers[1:], others)))
        case Comparison(derived, documented):
            yield from _formula(derived)
            for formula in documented:
                yield ""
                yield from _formula(formula)


def _labelled(headers: tuple[str, ...], cells: list[Cell]) -> Iterator[str]:
    """A row's cells one beneath the other, since formulas are too long to stand side by side."""
    width = max(map(len, headers), default=0) + 2
    for header, cell in zip(headers, cells, strict=True):
        for index, line in enumerate(_cell(cell)):
            yield line if len(headers) == 1 else f"{header + ':' if index == 0 else '':<{width}}{line}"


def _formula(formula: Formula) -> Iterator[str]:
    yield f"{formula.title}:"
    yield from _indented(map(_equation, formula.rows))
    for judgement in formula.judgements:
        yield f"  {judgement.gradient}: {judgement.verdict} {judgement.remark}"
        yield from _indented(judgement.details)


def _cell(cell: Cell) -> list[str]:
    if isinstance(cell, tuple):
        return list(map(_equation, cell))
    return [to_text(cell) if isinstance(cell, Expr) else cell]


def _equation(equation: Equation) -> str:
    left, right = to_text(equation.left), to_text(equation.right)
    if isinstance(equation.left, Condition):
        left, right = f"({left})", f"({right})"
    where = "" if equation.where is None else f"   where {to_text(equation.where)}"
    return f"{left} {equation.sign} {right}{where}"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)
