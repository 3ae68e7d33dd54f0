"""MIOpen's enums, read from the header that declares them."""

import os
import re
from functools import cache

from opsmith.paths import RUNTIME
from opsmith.spec.model import Mode

CORE_HEADER = RUNTIME / "host/api/api.h"


@cache
def enums() -> dict[str, tuple[str, ...]]:
    """Each enum's enumerators, by the name of its type."""
    declarations = re.findall(r"typedef enum \{(.*?)\} (\w+);", CORE_HEADER.read_text("utf-8"), re.DOTALL)
    return {name: tuple(re.findall(r"(\w+) = \d", body)) for body, name in declarations}


def short_names(enum: str) -> dict[str, str]:
    """Each enumerator under the part that sets it apart: `MIOPEN_SOFTMAX_LOG` under `LOG`."""
    stem = os.path.commonprefix(enums()[enum])  # noqa: RUF071 (these are names, not paths)
    return {enumerator.removeprefix(stem): enumerator for enumerator in enums()[enum]}


def enumerators_for(mode: Mode, enum: str) -> tuple[str | None, ...]:
    """For each value of a mode, the enumerator of that name in any case, if there is one."""
    by_name = {name.lower(): enumerator for name, enumerator in short_names(enum).items()}
    return tuple(by_name.get(value.lower()) for value in mode.values)
