"""The options with which `bench` and `explain` describe a call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from opsmith.bench.cases import Case
from opsmith.bench.layouts import LAYOUTS
from opsmith.cli.arguments import assignments
from opsmith.dtypes import CALL_TYPES
from opsmith.errors import OpsmithError
from opsmith.spec.model import Spec

ShapeOption = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="[NAME=]AxB[,...]", help="The shapes of one call. Repeatable."),
]
LayoutOption = Annotated[
    str | None,
    typer.Option("--layout", metavar="NAME", help=f"Of the full-size inputs: {', '.join(LAYOUTS)}."),
]
DtypeOption = Annotated[
    str | None, typer.Option("--dtype", metavar="|".join(CALL_TYPES), help="The default is bfloat16.")
]
ParamOption = Annotated[
    list[str] | None, typer.Option("--param", metavar="NAME=VALUE", help="A param or a mode. Repeatable.")
]


def shaped_cases(spec: Spec, shapes: Sequence[str] | None) -> list[Case]:
    return [Case(spec.name, dict(_shape(spec, part) for part in text.split(","))) for text in shapes or ()]


def adjusted(case: Case, layout: str | None, dtype: str | None, params: list[str] | None) -> Case:
    layout, dtype = (layout or case.layout).replace("_", "-"), dtype or case.dtype
    for option, value, known in (("--layout", layout, LAYOUTS), ("--dtype", dtype, CALL_TYPES)):
        if value not in known:
            raise OpsmithError(f"{option} is one of {', '.join(known)}, not {value!r}")
    return replace(
        case, layout=layout, dtype=dtype, options={**case.options, **assignments("--param", params)}
    )


def _shape(spec: Spec, text: str) -> tuple[str, tuple[int, ...]]:
    name, _, dims = text.rpartition("=")
    if not all(size.isdecimal() and len(size) < 19 and int(size) for size in dims.split("x")):
        raise OpsmithError(f"--shape takes sizes such as 32768x4096 or x=8x64,weight=64, not {text!r}")
    return name or spec.variants[0].inputs[0].name, tuple(map(int, dims.split("x")))
