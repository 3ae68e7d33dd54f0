"""The runtime's own enums, and how an enum's names meet those of a mode."""

import os
import re
from functools import cache

from opsmith.errors import Location
from opsmith.paths import RUNTIME
from opsmith.spec.entries import CTypes, Enum, Enumerator
from opsmith.spec.model import Mode

CORE_HEADER = RUNTIME / "host/api/api.h"


@cache
def core_types() -> CTypes:
    """Statuses, data types and layouts, read from the header that declares them."""
    enums = []
    for body, name in re.findall(r"typedef enum \{(.*?)\} (\w+);", CORE_HEADER.read_text("utf-8"), re.DOTALL):
        enumerators = tuple(Enumerator(word, int(n)) for word, n in re.findall(r"(\w+) = (\d+)", body))
        enums.append(Enum(name, enumerators, "", Location(CORE_HEADER.name, 1, 1)))
    return CTypes(tuple(enums))


def short_names(enum: Enum) -> dict[str, str]:
    """Each enumerator under the part that sets it apart: `MIOPEN_SOFTMAX_LOG` under `LOG`."""
    names = [enumerator.name for enumerator in enum.enumerators]
    stem = os.path.commonprefix(names)  # noqa: RUF071 (these are names, not paths)
    return {name.removeprefix(stem): name for name in names}


def enumerators_for(mode: Mode, enum: Enum) -> tuple[str | None, ...]:
    """For each value of a mode, the enumerator of that name, if there is one."""
    by_name = {_plain(name): enumerator for name, enumerator in short_names(enum).items()}
    return tuple(by_name.get(_plain(value)) for value in mode.values)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
