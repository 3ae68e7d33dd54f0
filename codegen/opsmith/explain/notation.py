"""The pieces of typeset maths, in MathML and in LaTeX."""

import html
import unicodedata
from typing import ClassVar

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
# Each layout in MathML and in LaTeX, with %s for its parts.
_LAYOUTS = {
    "number": ("<mn>%s</mn>", "%s"),
    "operator": ("<mo>%s</mo>", "%s"),
    "fraction": ("<mfrac>%s%s</mfrac>", r"\frac{%s}{%s}"),
    "power": ("<msup>%s%s</msup>", "{%s}^{%s}"),
    "root": ("<msqrt>%s</msqrt>", r"\sqrt{%s}"),
    "under": ("<munder>%s%s</munder>", r"\mathop{%s}_{%s}"),
    "case": ("<mtr><mtd>%s</mtd><mtd>%s</mtd></mtr>", r"%s & %s"),
    "above": ("%s%s", r"%s \\{} %s"),
    "cases": ("<mrow><mo>{</mo><mtable>%s</mtable></mrow>", r"\begin{cases} %s \end{cases}"),
}
# Unicode spells lambda without its b, and LaTeX has no omicron.
_GREEK = {
    unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"): letter
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_GREEK_NAMES = {letter: name for name, letter in _GREEK.items()}
_LATEX_ESCAPES = {
    **{character: rf"\symbol{{{ord(character)}}}" for character in "\\{}_^~$"},
    **{character: rf"\{character}" for character in "#%&"},
    **{character: f"{{{character}}}" for character in "[]*"},
    **{letter: rf"\ensuremath{{\{name}}}" for name, letter in _GREEK.items()},
    "∂": r"\ensuremath{\partial}",
}


class _Tabulated:
    column: ClassVar[int]

    def __call__(self, layout: str, *parts: str) -> str:
        return _LAYOUTS[layout][self.column] % parts

    def operator(self, sign: str) -> str:
        return self("operator", OPERATORS[sign][self.column])


class MathMl(_Tabulated):
    column = 0

    def name(self, name: str) -> str:
        return f"<mi>{html.escape(_GREEK.get(name, name))}</mi>"

    def word(self, text: str) -> str:
        return f"<mtext>{html.escape(text).replace(' ', '&#160;')}</mtext>"

    def row(self, *parts: str) -> str:
        return f"<mrow>{''.join(parts)}</mrow>"

    def fenced(self, inner: str, fences: str = "()") -> str:
        is_tall = any(tag in inner for tag in ("<mfrac", "<mtable", "<munder"))
        stretchy = f'stretchy="{str(is_tall).lower()}"'
        return self.row(f"<mo {stretchy}>{fences[0]}</mo>", inner, f"<mo {stretchy}>{fences[1]}</mo>")


class Latex(_Tabulated):
    column = 1

    def name(self, name: str) -> str:
        if _GREEK_NAMES.get(name, name) in _GREEK:
            return f"\\{_GREEK_NAMES.get(name, name)}"
        return name if len(name) == 1 and name.isascii() and name.isalpha() else self.word(name)

    def word(self, text: str) -> str:
        return rf"\text{{{latex_text(text)}}}"

    def row(self, *parts: str) -> str:
        return " ".join(parts)

    def fenced(self, inner: str, fences: str = "()") -> str:
        return rf"{{\left{fences[0]}{inner}\right{fences[1]}}}"


Notation = MathMl | Latex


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
