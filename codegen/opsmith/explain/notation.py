"""The pieces of typeset maths, in MathML and in LaTeX."""

import html
import unicodedata
from collections.abc import Sequence
from typing import Protocol

# Each operator as a character and as LaTeX.
OPERATORS = {
    "+": ("+", "+"),
    "-": ("\N{MINUS SIGN}", "-"),
    "*": ("⋅", r"\cdot"),
    "=": ("=", "="),
    "+=": ("+=", r"\mathrel{+}="),
    "!=": ("≠", r"\neq"),
    "<": ("&lt;", "<"),
    "<=": ("≤", r"\leq"),
    ">": ("&gt;", ">"),
    ">=": ("≥", r"\geq"),
    "&": ("∧", r"\land"),
    "|": ("\N{LOGICAL OR}", r"\lor"),
    "~": ("¬", r"\lnot"),
    ",": (",", ","),
    "sum": ("∑", r"\sum"),
    "oo": ("∞", r"\infty"),
}
# Unicode spells lambda without its b, and LaTeX has no omicron.
_GREEK = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in map(
        chr, range(ord("\N{GREEK SMALL LETTER ALPHA}"), ord("\N{GREEK SMALL LETTER OMEGA}") + 1)
    )
    if letter != "\N{GREEK SMALL LETTER OMICRON}"
}
_GREEK_NAMES = {letter: name for name, letter in _GREEK.items()}
_LATEX_ESCAPES = {
    **{character: rf"\symbol{{{ord(character)}}}" for character in "\\{}_^~$"},
    **{character: rf"\{character}" for character in "#%&"},
    **{character: f"{{{character}}}" for character in "[]*"},
    **{letter: rf"\ensuremath{{\{name}}}" for name, letter in _GREEK.items()},
    "∂": r"\ensuremath{\partial}",
}


class Notation(Protocol):
    def name(self, name: str) -> str: ...
    def number(self, digits: str) -> str: ...
    def word(self, text: str) -> str: ...
    def operator(self, sign: str) -> str: ...
    def row(self, *parts: str) -> str: ...
    def fenced(self, inner: str, fences: str = "()") -> str: ...
    def fraction(self, above: str, below: str) -> str: ...
    def power(self, base: str, exponent: str) -> str: ...
    def root(self, inner: str) -> str: ...
    def under(self, operator: str, below: str) -> str: ...
    def cases(self, rows: Sequence[tuple[str, str]]) -> str: ...


class MathMl:
    def name(self, name: str) -> str:
        return f"<mi>{html.escape(_GREEK.get(name, name))}</mi>"

    def number(self, digits: str) -> str:
        return f"<mn>{digits}</mn>"

    def word(self, text: str) -> str:
        return f"<mtext>{html.escape(text).replace(' ', '&#160;')}</mtext>"

    def operator(self, sign: str) -> str:
        return f"<mo>{OPERATORS[sign][0]}</mo>"

    def row(self, *parts: str) -> str:
        return f"<mrow>{''.join(parts)}</mrow>"

    def fenced(self, inner: str, fences: str = "()") -> str:
        is_tall = any(tag in inner for tag in ("<mfrac", "<mtable", "<munder"))
        stretchy = f'stretchy="{str(is_tall).lower()}"'
        return self.row(f"<mo {stretchy}>{fences[0]}</mo>", inner, f"<mo {stretchy}>{fences[1]}</mo>")

    def fraction(self, above: str, below: str) -> str:
        return f"<mfrac>{above}{below}</mfrac>"

    def power(self, base: str, exponent: str) -> str:
        return f"<msup>{base}{exponent}</msup>"

    def root(self, inner: str) -> str:
        return f"<msqrt>{inner}</msqrt>"

    def under(self, operator: str, below: str) -> str:
        return f"<munder>{operator}{below}</munder>"

    def cases(self, rows: Sequence[tuple[str, str]]) -> str:
        cells = "".join(f"<mtr><mtd>{value}</mtd><mtd>{when}</mtd></mtr>" for value, when in rows)
        return self.row("<mo>{</mo>", f"<mtable>{cells}</mtable>")


class Latex:
    def name(self, name: str) -> str:
        if _GREEK_NAMES.get(name, name) in _GREEK:
            return f"\\{_GREEK_NAMES.get(name, name)}"
        return name if len(name) == 1 and name.isascii() and name.isalpha() else self.word(name)

    def number(self, digits: str) -> str:
        return digits

    def word(self, text: str) -> str:
        return rf"\text{{{latex_text(text)}}}"

    def operator(self, sign: str) -> str:
        return OPERATORS[sign][1]

    def row(self, *parts: str) -> str:
        return " ".join(parts)

    def fenced(self, inner: str, fences: str = "()") -> str:
        return rf"{{\left{fences[0]}{inner}\right{fences[1]}}}"

    def fraction(self, above: str, below: str) -> str:
        return rf"\frac{{{above}}}{{{below}}}"

    def power(self, base: str, exponent: str) -> str:
        return f"{{{base}}}^{{{exponent}}}"

    def root(self, inner: str) -> str:
        return rf"\sqrt{{{inner}}}"

    def under(self, operator: str, below: str) -> str:
        return rf"\mathop{{{operator}}}_{{{below}}}"

    def cases(self, rows: Sequence[tuple[str, str]]) -> str:
        return (
            r"\begin{cases} " + r" \\{} ".join(f"{value} & {when}" for value, when in rows) + r" \end{cases}"
        )


def latex_text(text: str) -> str:
    """Text that LaTeX prints and never obeys. A character that pdfLaTeX lacks shows as its code point."""

    def escaped(character: str) -> str:
        if character in _LATEX_ESCAPES:
            return _LATEX_ESCAPES[character]
        if character.isspace():
            return " "
        is_known = character.isprintable() and character <= "\N{LATIN SMALL LETTER Y WITH DIAERESIS}"
        return character if is_known else f"(U+{ord(character):04X})"

    return "".join(map(escaped, text))
