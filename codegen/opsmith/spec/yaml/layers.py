"""A spec as a stack of layers: the files that it includes, its own keys, and the values of its modes."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opsmith.spec import limits
from opsmith.spec.lines import Line, read_lines
from opsmith.spec.refusals import TOO_MANY_TOKENS
from opsmith.spec.wording import quoted
from opsmith.spec.yaml.document import Node, read_document
from opsmith.spec.yaml.source import Source

FORMAT = 1
MODE_VALUE_KEYS = ("include", "axes", "inputs", "outputs", "saved", "forward", "backward")
INCLUDED_KEYS = (*MODE_VALUE_KEYS, "format", "params", "modes", "blend", "rewrite", "c_types")
SPEC_KEYS = ("op", "summary", *INCLUDED_KEYS, "c_api")
BACKWARD_KEYS = ("wrt", "reads", "documented")
DOCUMENTED_KEYS = ("source", "formula", "expect", "use")


@dataclass(frozen=True)
class Formula:
    """An item of `documented`, not yet bound to a variant's names."""

    source: str
    lines: tuple[Line, ...]
    node: Node
    expect_wrong: bool = False
    use: bool = False


@dataclass(frozen=True, eq=False)
class Layer:
    fields: dict[str, Node]

    @cached_property
    def backward(self) -> dict[str, Node]:
        return self.fields["backward"].fields(optional=BACKWARD_KEYS) if "backward" in self.fields else {}

    @cached_property
    def forward(self) -> tuple[Line, ...]:
        return read_lines(self.fields["forward"]) if "forward" in self.fields else ()

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        items = self.backward["documented"].items() if "documented" in self.backward else []
        formulas = []
        tokens = 0
        for formula in map(_read_formula, items):
            formulas.append(formula)
            tokens += sum(line.tokens for line in formula.lines)
            if tokens > limits.SPEC_TOKENS:
                raise formula.node.error(TOO_MANY_TOKENS)
        return tuple(formulas)

    @cached_property
    def tokens(self) -> int:
        blocks = [self.forward, *(formula.lines for formula in self.formulas)]
        return sum(line.tokens for block in blocks for line in block)


def _read_formula(node: Node) -> Formula:
    fields = node.fields(["source", "formula"], DOCUMENTED_KEYS)
    expect_wrong = "expect" in fields and bool(fields["expect"].choice(["wrong"], "expectation"))
    use = "use" in fields and fields["use"].boolean()
    if use and expect_wrong:
        raise fields["use"].key_error(
            "a formula that is expected to be wrong cannot be the kernel's backward"
        )
    return Formula(
        fields["source"].line(), read_lines(fields["formula"]), fields["formula"], expect_wrong, use
    )


def merged(layers: Iterable[Layer], key: str) -> dict[str, Node]:
    """The declarations under a key. A later layer's replaces an earlier one of the same name."""
    sections = [layer.fields[key].named_entries() for layer in layers if key in layer.fields]
    return {name: node for section in sections for name, node in section.items()}


def read_fields(root: Node, required: Iterable[str], optional: Iterable[str]) -> dict[str, Node]:
    """A file's keys. The version is checked first, because a later format has keys that are unknown here."""
    version = root.entries().get("format")
    if version and version.integer() != FORMAT:
        hint = "upgrade opsmith" if version.integer() > FORMAT else ""
        raise version.error(f"this opsmith reads format {FORMAT}, not format {version.integer()}", hint)
    return root.fields(list(required), list(optional))


class Includer:
    """Follows `include` keys, to files in or below one folder."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._read: dict[Path, Layer] = {}
        self.texts: dict[str, str] = {}  # By the path from the folder, as the `include` keys spell it.

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self._read)

    def stack(self, layer: Layer) -> list[Layer]:
        """What a layer includes, each file once, and then the layer itself."""
        layers: list[Layer] = []
        self._add(layer, layers, ())
        return layers

    def _add(self, layer: Layer, layers: list[Layer], including: tuple[Layer, ...]) -> None:
        for item in layer.fields["include"].items() if "include" in layer.fields else ():
            included = self._layer(item)
            if included in (*including, layer):
                raise item.error(f"{quoted(item.text())} includes itself")
            if included not in layers:
                self._add(included, layers, (*including, layer))
        layers.append(layer)

    def _layer(self, item: Node) -> Layer:
        if self._folder is None:
            raise item.error("only a spec that is read from a file can include others")
        path = Path(item.source.file).parent / item.text()
        try:
            real = path.resolve()
        except (OSError, ValueError, RuntimeError):
            raise item.error(f"{quoted(item.text())} is not the path of a file") from None
        if not real.is_relative_to(self._folder.resolve()):
            raise item.error("a spec can include only files in or below its own folder")
        if real not in self._read:
            if len(self._read) == limits.INCLUDES:
                raise item.error(f"a spec includes more files than the limit of {limits.INCLUDES}")
            source = Source.read(path, item.location)
            self._read[real] = Layer(read_fields(read_document(source), (), INCLUDED_KEYS))
            self.texts[Path(os.path.relpath(path, self._folder)).as_posix()] = source.text
        return self._read[real]
