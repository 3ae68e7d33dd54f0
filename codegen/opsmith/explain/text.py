"""A document as plain text, with formulas in the spec's own syntax."""

from collections.abc import Iterable, Iterator

from sympy import Expr

from opsmith.explain.document import Block, Cell, Document, Equation, Formula, Listing, Table
from opsmith.explain.plot import Plot
from opsmith.ir.expr import Condition
from opsmith.ir.printing import to_text


def as_text(document: Document) -> str:
    lines = [f"{document.title}: {document.summary}" if document.summary else document.title]
    for chapter, sections in document.chapters.items():
        if chapter:
            lines += ["", chapter, "=" * len(chapter)]
        for title, blocks in sections.items():
            if body := _spaced(_block(block) for block in blocks if not isinstance(block, Plot)):
                lines += ["", title, "-" * len(title), *body]
    # A spec's text must not steer the terminal.
    return "".join("".join(c if c.isprintable() else " " for c in line).rstrip() + "\n" for line in lines)


def _spaced(blocks: Iterable[Iterable[str]]) -> list[str]:
    return [line for block in blocks for line in ["", *block]][1:]


def _block(block: Block) -> Iterator[str]:
    match block:
        case str():
            yield block
        case Listing(lines):
            yield from _indented(lines)
        case tuple():
            yield from _indented(_cell(block))
        case Table(headers, rows):
            for first, *others in rows:
                yield from _indented(_cell(first))
                yield from _indented(_indented(_labelled(headers[1:], others)))
        case list():
            yield from _spaced(map(_formula, block))
        case _:
            raise NotImplementedError(type(block))


def _labelled(headers: tuple[str, ...], cells: list[Cell]) -> Iterator[str]:
    """A row's cells one beneath the other, since formulas are too long to stand side by side."""
    width = max(map(len, headers), default=0) + 2
    for header, cell in zip(headers, cells, strict=True):
        for index, line in enumerate(_cell(cell)):
            yield line if len(headers) == 1 else f"{header + ':' if index == 0 else '':<{width}}{line}"


def _formula(formula: Formula) -> Iterator[str]:
    yield f"{formula.title}:"
    yield from _indented(map(_equation, formula.rows))
    for finding, remark in formula.findings:
        yield f"  {finding.gradient}: {finding.verdict} {remark}"
        yield from _indented(finding.details())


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
