"""Cuts a block of text into assignments, and parses each right-hand side with Python's `ast`.

Nothing is evaluated. A line starts at each `name =`, so it may wrap anywhere.
"""

import ast
import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from opsmith.errors import Location, SpecError
from opsmith.spec import limits
from opsmith.spec.refusals import INDEXING_HINT, PRODUCT_HINT, REFUSED_TOKENS, TOO_DEEP, TOO_MANY_TOKENS
from opsmith.spec.wording import quoted
from opsmith.spec.yaml.document import Node

_TOKEN = re.compile(
    r"""(?P<blank>\s+|\#[^\n]*|\\(?=\s))
      | (?P<name>[A-Za-z_]\w*)
      | (?P<number>(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?\w*)
      | (?P<sign>[-+*/:<>=!]=|\*\*|//|<<|>>|&&|\|\||.)""",
    re.VERBOSE | re.ASCII,
)
# What a formula picks up when it is pasted from a typeset page: minus signs and times signs.
_TYPESET = str.maketrans("\u2212\u2013\u00d7\u00b7\u22c5", "--***")
_SIGNS = {*"+-*/%&|~<>()[],.", "**", "//", "<=", ">=", "==", "!="}
_WORD_OPERATORS = ("and", "or", "if", "else")
_CLOSERS = {"(": ")", "[": "]"}


@dataclass(frozen=True, eq=False)
class Line:
    """`target = tree`. The tree's columns count from `start`, an offset into the block."""

    target: str
    tree: ast.expr
    code: str
    names: tuple[str, ...]
    tokens: int
    block: Node
    start: int
    location: Location

    @property
    def text(self) -> str:
        return f"{self.target} = " + " ".join(self.code.split()).replace("( ", "(").replace(" )", ")")

    def text_of(self, node: ast.expr) -> str:
        return self.code[node.col_offset : node.end_col_offset]

    def error(self, node: ast.expr, cause: str, hint: str = "") -> SpecError:
        return SpecError(cause, self.block.locate(self.start + node.col_offset), hint)


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    start: int


def read_lines(node: Node) -> tuple[Line, ...]:
    """The assignments of a block of text, or of a list of such blocks."""
    found: list[tuple[Node, list[_Token]]] = []
    count = 0
    for block in node.items():
        for tokens in _cut(block):
            found.append((block, tokens))
            count += len(tokens)
            if len(found) > limits.STATEMENTS:
                raise _error(
                    block, tokens[0], f"there are more lines than the limit of {limits.STATEMENTS:,}"
                )
            if count > limits.SPEC_TOKENS:
                raise _error(block, tokens[0], TOO_MANY_TOKENS)
    return tuple(_parse(block, tokens) for block, tokens in found)


def read_expression(node: Node) -> Line:
    """Text that is one expression, as a line without a target."""
    tokens, *others = list(_cut(node)) or [[]]
    if others or not tokens:
        raise node.error("expected one expression")
    return _line(node, _Token("name", "", tokens[0].start), tokens, len(tokens))


def _error(block: Node, token: _Token, cause: str, hint: str = "") -> SpecError:
    return SpecError(cause, block.locate(token.start), hint)


def _cut(block: Node) -> Iterator[list[_Token]]:
    line: list[_Token] = []
    for match in _TOKEN.finditer(block.code().translate(_TYPESET) + "\n;"):
        token = _Token(str(match.lastgroup), match.group(), match.start())
        if token.text == ";":
            yield from filter(None, [line])
            line = []
        elif token.text == "=" and len(line) > 1 and _starts_line(block, line[-2], line[-1]):
            yield line[:-1]
            line = [line[-1], token]
        elif token.kind != "blank":
            line.append(token)
        if len(line) > limits.LINE_TOKENS:
            cause = f"this line is longer than the limit of {limits.LINE_TOKENS:,} tokens"
            raise _error(block, line[0], cause, "name parts of it on lines of their own")


def _starts_line(block: Node, before: _Token, target: _Token) -> bool:
    """Whether the name before an `=` is a target. YAML may have folded the line break into a space."""
    on_new_line = "\n" in block.text()[before.start : target.start]
    return target.kind == "name" and (on_new_line or _ends_operand(before))


def _ends_operand(token: _Token) -> bool:
    return token.kind != "sign" or token.text in _CLOSERS.values()


def _parse(block: Node, tokens: list[_Token]) -> Line:
    target, *rest = tokens
    if target.kind != "name" or not rest or rest[0].text != "=":
        for token in tokens[:2]:
            _check_sign(block, token)
        indexed = bool(rest) and rest[0].text == "["
        raise _error(block, target, "expected `name = expression`", INDEXING_HINT if indexed else "")
    if not re.fullmatch(rf"[A-Za-z]\w{{0,{limits.NAME_LENGTH - 1}}}", target.text):
        hint = f"a name starts with a letter, and has at most {limits.NAME_LENGTH} characters"
        raise _error(block, target, f"{quoted(target.text)} is not a valid name", hint)
    equals, *body = rest
    if not body:
        raise _error(block, equals, "expected an expression after `=`")
    return _line(block, target, body, len(tokens))


def _line(block: Node, target: _Token, body: list[_Token], tokens: int) -> Line:
    _check_tokens(block, body)
    start = body[0].start
    code = _spelled_out(body, [token.text for token in body])
    tree = _syntax_tree(block, body, _spelled_out(body, _without_keywords(body)))
    names = tuple(token.text for token, after in pairwise([*body, target]) if after.text != "(")
    return Line(target.text, tree, code, names, tokens, block, start, block.locate(target.start))


def _check_sign(block: Node, token: _Token) -> None:
    if token.kind == "sign" and token.text not in _SIGNS:
        unknown = (
            f"{quoted(token.text)} cannot stand in an expression",
            "" if token.text.isascii() else "use ASCII",
        )
        raise _error(block, token, *REFUSED_TOKENS.get(token.text, unknown))


def _check_tokens(block: Node, tokens: list[_Token]) -> None:
    opened: list[_Token] = []
    for token in tokens:
        _check_sign(block, token)
        if token.kind == "number" and not re.fullmatch(r"[\d_.]+([eE][-+]?\d+)?", token.text):
            raise _error(block, token, f"{quoted(token.text)} is not a number", PRODUCT_HINT)
        if token.text in _CLOSERS:
            opened.append(token)
        elif token.text in _CLOSERS.values() and (not opened or _CLOSERS[opened.pop().text] != token.text):
            raise _error(block, token, f"this {quoted(token.text)} closes nothing")
        if len(opened) > limits.EXPRESSION_NESTING:
            raise _error(block, token, TOO_DEEP)
    if opened:
        raise _error(block, opened[-1], f"this {quoted(opened[-1].text)} is never closed")


def _without_keywords(tokens: list[_Token]) -> list[str]:
    """The tokens, with each Python keyword that stands for a value masked as a name of the same length."""
    texts = []
    after_operand = False
    for token, following in pairwise([*tokens, _Token("sign", "", 0)]):
        before_operand = following.kind != "sign" or following.text == "("
        is_operator = (
            token.text in _WORD_OPERATORS if after_operand else token.text == "not" and before_operand
        )
        masked = keyword.iskeyword(token.text) and not is_operator
        texts.append("_" * len(token.text) if masked else token.text)
        after_operand = _ends_operand(token) and not is_operator
    return texts


def _spelled_out(tokens: list[_Token], texts: list[str]) -> str:
    """One line with each text at its token's place, and spaces for comments and line breaks."""
    widths = [after.start - token.start for token, after in pairwise(tokens)]
    return "".join(text.ljust(width) for text, width in zip(texts, [*widths, 0], strict=True))


def _syntax_tree(block: Node, tokens: list[_Token], code: str) -> ast.expr:
    try:
        return ast.parse(code, mode="eval").body
    except SyntaxError as error:
        for before, token in pairwise(tokens):
            if _ends_operand(before) and token.kind != "sign" and not keyword.iskeyword(before.text):
                raise _error(block, token, f"expected an operator before {quoted(token.text)}") from None
        where = block.locate(tokens[0].start + (error.offset or len(code)) - 1)
        raise SpecError("this expression is incomplete or malformed", where) from None
    except (RecursionError, MemoryError):
        raise _error(block, tokens[0], TOO_DEEP) from None
