"""The schedules, and which of them each kernel is compiled for."""

from collections.abc import Callable
from dataclasses import dataclass

from opsmith.dtypes import CALL_TYPES
from opsmith.plan.model import Kernel, Role

# A thread keeps at least eight elements of each in its registers.
_MOST_HELD_ARRAYS = 10
# kMostBuffers of runtime/schedules/tiled/mapping.h: as many as fit a kernel's 4 KB of arguments.
_MOST_BUFFERS = 19
# kMostListOperands of runtime/schedules/list/mapping.h.
_MOST_LIST_OPERANDS = 16


@dataclass(frozen=True)
class Schedule:
    """`header`, under runtime/schedules/, defines its kernel macro. It serves calls of these `dtypes`."""

    name: str
    header: str
    fits: Callable[[Kernel], bool]
    dtypes: tuple[str, ...] = ("float16", "bfloat16", "float32")
    learns_formats: bool = False
    has_places: bool = False  # Whether it can run a kernel with a `team`.
    has_families: bool = False

    def compiled_as(self, dtype: str) -> str:
        """A schedule that learns its tensors' formats as it runs needs one kernel for each arithmetic."""
        return "float32" if self.learns_formats and dtype != "float64" else dtype


def _holds_dense_rows(kernel: Kernel) -> bool:
    """Holding a row pays where it would be read again, or where a thread has sums to keep."""
    return (
        bool(kernel.stages and kernel.having(Role.FULL))
        and (len(kernel.sweeps()) > 1 or bool(kernel.having(Role.SUMS)))
        and len(kernel.having(Role.FULL, Role.SIDES, Role.SUMS)) <= _MOST_HELD_ARRAYS
        and not kernel.having(Role.INTEGERS)
        and all(result.has_bytes for result in kernel.having(Role.SIDE_RESULTS))
        and not kernel.tables
        and not any(operand.leads_pair for operand in kernel.operands)
    )


def _keeps_columns(kernel: Kernel) -> bool:
    """A thread that stays in its columns reads their weights once, and can keep their sums."""
    return _holds_dense_rows(kernel) and bool(kernel.having(Role.SIDES, Role.SUMS))


def _has_tiles(kernel: Kernel) -> bool:
    """A kernel that only combines the row values of earlier ones has too little to move."""
    every = kernel.rows | kernel.columns
    return (
        any(operand.source.kind == "tensor" and operand.axes == every for operand in kernel.operands)
        and len(kernel.operands) <= _MOST_BUFFERS
        and not kernel.scans
    )


def _is_pointwise(kernel: Kernel) -> bool:
    return not (kernel.stages or kernel.scans or kernel.having(Role.ROW_RESULTS, Role.SUMS))


def _has_windows(kernel: Kernel) -> bool:
    """Each of its results is made of reads by index, which neighbouring rows may share."""
    return bool(kernel.tables) and not (
        kernel.scans or kernel.having(Role.RESULTS, Role.SIDE_RESULTS, Role.SUMS)
    )


def _suits_teams(kernel: Kernel) -> bool:
    """Without places, it serves what the schedules for rows do not: sums beside tables, and rows of pairs."""
    has_pairs = any(operand.leads_pair for operand in kernel.having(Role.FULL))
    writes_pairs = any(operand.leads_pair for operand in kernel.having(Role.RESULTS))
    is_unserved = (kernel.tables and kernel.having(Role.SUMS)) or (has_pairs and not writes_pairs)
    return bool(kernel.team or (kernel.stages and is_unserved))


def _takes_items_together(kernel: Kernel) -> bool:
    """An optimizer's step: pointwise, and called for many tensors."""
    return (
        kernel.updates_state
        and not (kernel.rows or kernel.stages or kernel.scans or kernel.tables)
        and not kernel.having(Role.INDICES, Role.ROW_RESULTS, Role.SUMS)
        and not any(operand.leads_pair for operand in kernel.operands)
        and len(kernel.operands) <= _MOST_LIST_OPERANDS
    )


# In the order in which a call is offered to them.
SCHEDULES = (
    Schedule("teams", "direct/teams.h", _suits_teams, has_places=True),
    Schedule("ranks", "direct/teams.h", lambda k: k.ranks, learns_formats=True, has_places=True),
    Schedule("list", "list/list.h", _takes_items_together, learns_formats=True),
    Schedule(
        "shared_tile",
        "rows/shared_tile.h",
        lambda k: _holds_dense_rows(k) and not k.having(Role.SIDE_RESULTS),
    ),
    Schedule("few_rows", "rows/few_rows.h", _holds_dense_rows),
    Schedule(
        "row_registers", "rows/row_registers.h", lambda k: _holds_dense_rows(k) and not k.having(Role.SUMS)
    ),
    Schedule("persistent", "rows/persistent.h", _keeps_columns),
    Schedule("long_rows", "rows/long_rows.h", _holds_dense_rows),
    Schedule("cooperative", "rows/cooperative.h", _keeps_columns),
    Schedule("direct", "direct/direct.h", lambda k: _is_pointwise(k) or _has_windows(k)),
    Schedule("window", "direct/direct.h", _has_windows, learns_formats=True),
    Schedule("tiled", "tiled/tiled.h", _has_tiles, has_families=True),
    Schedule(
        "scalar",
        "tiled/tiled.h",
        lambda k: not (k.having(Role.SUMS) or k.scans),
        CALL_TYPES,
        learns_formats=True,
    ),
    Schedule("scan", "scan/scan.h", lambda k: bool(k.scans), CALL_TYPES, learns_formats=True),
)


def schedules_of(kernel: Kernel) -> dict[Schedule, tuple[str, ...]]:
    """With the types of call that each serves. A wide kernel takes every call as one in float64."""
    served = {
        s: tuple(t for t in s.dtypes if t == "float64" or not kernel.is_wide)
        for s in SCHEDULES
        if (s.has_places or not kernel.team) and (s.has_families or not kernel.family) and s.fits(kernel)
    }
    return {schedule: dtypes for schedule, dtypes in served.items() if dtypes}
