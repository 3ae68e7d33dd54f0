"""A plan: the kernels of each pass, down to their lines, but with no C in them yet."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Literal

from sympy import Expr

from opsmith.ir.expr import Axes, names_in
from opsmith.ir.forms import Monoid
from opsmith.ir.functions import FUNCTIONS, JUMPING, KINKED
from opsmith.plan.places import RANKED, Share
from opsmith.signature import Direction
from opsmith.spec.model import Spec, Variant

_COSTLY = tuple(node for node in FUNCTIONS if node not in (*KINKED, *JUMPING))


class Role(IntEnum):
    """The kinds of operand, in the order in which runtime/device/arguments.h lists and explains them."""

    FULL = 0
    SIDES = 1
    INDICES = 2
    INTEGERS = 3
    ROW_REALS = 4
    ROW_INTEGERS = 5
    RESULTS = 6
    SIDE_RESULTS = 7
    ROW_RESULTS = 8
    SUMS = 9


class Number(Enum):
    REAL = "real"
    INTEGER = "integer"
    TRUTH = "truth"


@dataclass(frozen=True, order=True)
class Source:
    """A slot, a temporary or a loop, by position. `second_sides` has a bit for each pair loop at index 1.

    A flat index counts along several loops, and has a bit for each. So does `indexed`: with it, this stands
    for an offset into the array that leaves those loops out.
    """

    kind: Literal["flat_index", "tensor", "temporary", "index"]
    which: int
    second_sides: int = 0
    indexed: int = 0


@dataclass(frozen=True)
class Operand:
    """`leads_pair` says that this and the next operand alternate in memory.

    An array that `holds_integers` travels through the schedules in the bits of a `Real`.
    """

    name: str
    role: Role
    source: Source
    axes: Axes
    leads_pair: bool = False
    holds_integers: bool = False
    has_bytes: bool = False  # Whether it is a result of one byte an element.


@dataclass(frozen=True)
class Scalar:
    """A param, the size of a loop or the type of a slot, by its position.

    A fixed param is a constant of a specialised kernel. A count is the size of several loops, within 32 bits.
    A table has one for its `array`, and then one for its stride along each group of loops. The shifted
    indices along such a group may all move with one loop, its `place`.
    """

    name: str
    kind: Literal["real_param", "integer_param", "fixed_param", "size", "count", "type", "table", "stride"]
    which: int = 0
    array: Source | None = None
    place: int | None = None


@dataclass(frozen=True)
class Line:
    """`name = expr`, with no reduction in it. `formula` is what a reader should see above it, if anything."""

    name: str
    expr: Expr
    number: Number
    formula: str = ""


@dataclass(frozen=True)
class Term:
    """`name` is the reduction of `body` along the row."""

    name: str
    body: Expr
    monoid: Monoid
    number: Number
    formula: str


@dataclass(frozen=True)
class Stage:
    """One sweep of the row: lines for each element, the terms taken from them, then lines for the row.

    A stage `across_rows` has no sweep. Each row of a family adds one value to each of its terms.
    """

    element_lines: tuple[Line, ...]
    terms: tuple[Term, ...]
    row_lines: tuple[Line, ...]
    across_rows: bool


@dataclass(frozen=True)
class Scans:
    """The scans that a kernel runs along its columns. Each of `steps` is a `Step`, and may read `lines`."""

    lines: tuple[Line, ...]
    steps: tuple[Line, ...]
    backwards: bool


@dataclass(frozen=True)
class Shortcut:
    """Each term of the stage after `stage` is a weight times a function of d, which is `term` less `centre`.

    With squares, that function is d**2 in the term `squared` and d in the others. Otherwise it is exp(d).
    The weights wait for neither stage, and may read `lines`.
    """

    stage: int
    term: int
    centre: Expr
    weights: tuple[Expr, ...]
    lines: tuple[Line, ...]
    squared: int | None

    @property
    def kind(self) -> str:
        return "exponentials" if self.squared is None else "squares"

    @property
    def reads(self) -> set[str]:
        return set().union(*map(names_in, (*self.weights, *(line.expr for line in self.lines))))


@dataclass(frozen=True)
class Team:
    """Rows that differ only in the loop `place` sweep their columns together. There may be so many."""

    place: str
    most_places: int


@dataclass(frozen=True)
class Kernel:
    """`rows` and `columns` are the loops that it keeps and those that it sweeps, out of `loops`.

    Rows that differ only in the loops of `family` share the totals of the stages across rows.
    A `repeatable` kernel rounds an expression alike wherever it stands, and as every other kernel does.
    A row needs no first sweep where the row value named `first_sweep_if` is false: its terms are all 0 there.
    """

    loops: tuple[str, ...]
    rows: Axes
    columns: Axes
    operands: tuple[Operand, ...]
    scalars: tuple[Scalar, ...]
    start_lines: tuple[Line, ...]
    stages: tuple[Stage, ...]
    result_lines: tuple[Line, ...]
    shortcut: Shortcut | None
    early_results: bool
    early_sums: bool
    blends: bool
    updates_state: bool
    repeatable: bool
    is_wide: bool
    first_sweep_if: str | None
    scans: Scans | None
    tables: tuple[tuple[str, Number], ...]  # With the kind of number that each holds.
    byte_floats: tuple[str, ...]  # The 8-bit float types among its tensors.
    team: Team | None
    family: Axes

    @property
    def ranks(self) -> bool:
        return any(term.monoid is RANKED for stage in self.stages for term in stage.terms)

    @property
    def shared_values(self) -> int:
        """The slots through which its places meet."""
        lines = [*self.start_lines, *(line for stage in self.stages for line in stage.row_lines)]
        return max((int(line.expr.args[0]) + 1 for line in lines if isinstance(line.expr, Share)), default=0)

    @property
    def table_arrays(self) -> tuple[Source, ...]:
        return tuple(scalar.array for scalar in self.scalars if scalar.kind == "table" and scalar.array)

    @property
    def repeats_work(self) -> bool:
        """Whether its sweeps take two or more costly functions of an element that an earlier one took."""
        sweeps = [[*(line.expr for line in s.element_lines), *(t.body for t in s.terms)] for s in self.stages]
        sweeps.append([line.expr for line in self.result_lines])
        calls = [{call for expr in sweep for call in expr.atoms(*_COSTLY)} for sweep in sweeps]
        return sum(map(len, calls)) - len(set().union(*calls)) >= 2

    def sweeps(self, *roles: Role) -> list[set[str]]:
        """The `inputs_of` each sweep along a row, if it takes its shortcut and skips what it can."""
        sweeps = [self.inputs_of(each, *roles) for each in self.stages if not each.across_rows]
        if self.early_results:
            sweeps[-1] |= self.inputs_of(None, *roles)
        elif self.having(Role.RESULTS, Role.SIDE_RESULTS, Role.SUMS):
            sweeps.append(self.inputs_of(None, *roles))
        skipped = (self.shortcut and self.shortcut.stage + 1, 0 if self.first_sweep_if else None)
        return [inputs for number, inputs in enumerate(sweeps) if number not in skipped]

    def inputs_of(self, stage: Stage | None, *roles: Role) -> set[str]:
        """The full inputs, and those of `roles`, that a stage reads; with None, that the results read."""
        lines = stage.element_lines if stage else self.result_lines
        read = {name for line in lines for name in names_in(line.expr)}
        if stage:
            read |= {name for term in stage.terms for name in names_in(term.body)}
            if (shortcut := self.shortcut) and stage is self.stages[shortcut.stage]:
                read |= shortcut.reads
        else:
            read |= {result.name for result in self.having(Role.RESULTS, Role.SIDE_RESULTS, Role.SUMS)}
        return read & {operand.name for operand in self.having(Role.FULL, *roles)}

    def having(self, *roles: Role) -> tuple[Operand, ...]:
        return tuple(operand for operand in self.operands if operand.role in roles)


@dataclass(frozen=True)
class Temporary:
    """An array in the workspace. One with a `slot` is afterwards added up into that broadcast gradient."""

    name: str
    axes: Axes
    slot: int | None


@dataclass(frozen=True)
class Sort:
    """After a step, the temporary `keys` is sorted along some loops, and `order` says where each came from.

    Integer keys lie `below` the number of elements of other loops, where that is known.
    """

    step: int
    keys: int
    order: int
    along: Axes
    are_integers: bool
    below: Axes


@dataclass(frozen=True)
class PassPlan:
    """`steps` serve every layout; `fused` does all their work at once, in the layouts that allow it.

    `in_place` pairs the slots of a result and of an input that may be the same memory.
    """

    fused: Kernel | None
    steps: tuple[Kernel, ...]
    temporaries: tuple[Temporary, ...]
    in_place: tuple[tuple[int, int], ...]
    sorts: tuple[Sort, ...] = ()

    @property
    def needs_workspace(self) -> bool:
        """Whether it hands values from kernel to kernel, or reduces a whole tensor."""
        return bool(self.temporaries) or any(step.stages and not step.rows for step in self.steps)


@dataclass(frozen=True)
class VariantPlan:
    variant: Variant
    passes: dict[Direction, PassPlan]
    forward_takes_workspace: bool


@dataclass(frozen=True)
class OpPlan:
    spec: Spec
    variants: tuple[VariantPlan, ...]

    @property
    def forward_needs_workspace(self) -> bool:
        """The default C signature depends on this, so it may never change for a spec."""
        return any(variant.forward_takes_workspace for variant in self.variants)
