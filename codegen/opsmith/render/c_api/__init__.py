"""The C API of a library: its header, each op's entry points, and the list of what it exports."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from opsmith.errors import Location, SpecError
from opsmith.render.c_api.bodies import entry_body, host_body
from opsmith.render.c_api.dataflow import check_complete
from opsmith.render.c_api.declared_types import library_types, names_in_types, render_types
from opsmith.render.c_api.default_entries import default_entries
from opsmith.render.c_api.prefix import STEMS, Prefix, with_stem
from opsmith.render.c_api.prototypes import EntryPrototype, Prototype, mode_enum
from opsmith.render.c_api.rules import OpNames, rule_tables
from opsmith.render.c_names import c_identifier
from opsmith.render.c_text import c_string, wrapped
from opsmith.render.environment import render_template
from opsmith.spec.c_api.enums import CORE_HEADER
from opsmith.spec.entries import CTypes, Entry, Enum, Function
from opsmith.spec.model import Spec
from opsmith.spec.wording import quoted

# MIOpen's small headers. The version is the one that miopenGetVersion gives.
_VERSION = {"MAJOR": 3, "MINOR": 3, "PATCH": 0, "TWEAK": 0}
_MACRO_HEADERS: dict[str, dict[str, int | str]] = {
    "version": {f"MIOPEN_VERSION_{part}": number for part, number in _VERSION.items()},
    "config": {"MIOPEN_BACKEND_HIP": 1, "MIOPEN_BACKEND_OPENCL": 0, "MIOPEN_USE_RNE_BFLOAT16": 1},
    "export": {
        "MIOPEN_EXPORT": '__attribute__((visibility("default")))',
        "MIOPEN_NO_EXPORT": '__attribute__((visibility("hidden")))',
        "MIOPEN_DEPRECATED": "__attribute__((deprecated))",
    },
}


@dataclass(frozen=True)
class OpApi:
    spec: Spec
    prototypes: tuple[EntryPrototype, ...]
    host_prototypes: tuple[Prototype, ...]
    enums: tuple[Enum, ...]

    @property
    def functions(self) -> list[Function]:
        return [prototype.function for prototype in (*self.host_prototypes, *self.prototypes)]


def op_api(spec: Spec, forward_needs_workspace: bool, prefix: Prefix | None = None) -> OpApi:
    entries = spec.entries or tuple(default_entries(spec, forward_needs_workspace))
    for entry in entries:
        check_complete(spec, entry)
    for function in (*entries, *spec.host_functions):
        if c_identifier(function.name) != function.name:
            raise SpecError(f"{quoted(function.name)} cannot be the name of a C function", function.location)
    own_enums = {a.target for entry in entries for a in entry.arguments if a.kind == "enum" and not a.c_type}
    return OpApi(
        spec,
        tuple(EntryPrototype(_renameable(entry) if prefix else entry, spec) for entry in entries),
        tuple(Prototype(replace(f, name=with_stem(f.name)) if prefix else f) for f in spec.host_functions),
        tuple(mode_enum(spec, mode) for mode in spec.modes if mode.name in own_enums),
    )


def render_api(apis: Sequence[OpApi], prefix: Prefix | None) -> dict[str, str]:
    """The files before `prefix` renames them. A prefix drops Python's calls and the small headers."""
    core = CORE_HEADER.read_text("utf-8")
    types = library_types([api.spec for api in apis])
    _check_distinct(apis, core, types, prefix)
    declared = render_types(types)
    functions = [function.name for api in apis for function in api.functions]
    functions += re.findall(r"^MIOPEN_EXPORT .*?(\w+)\(", declared["hip/c_types.h"], re.MULTILINE)
    if prefix:
        exports = [*re.findall(r"^MIOPEN_EXPORT .*?(\w+)\(", core, re.MULTILINE), *functions]
    else:
        # Patterns, so that a library can also be linked from only some of the ops.
        exports = [f"{stem}*" for stem in STEMS] + [name for name in functions if not name.startswith(STEMS)]
    config = _MACRO_HEADERS["config"]
    return {
        **declared,
        "include/miopen/miopen.h": render_template(
            "miopen.h.j2", core=core, types=declared["hip/c_types.h"], apis=apis, config=config
        ),
        **{
            f"include/miopen/{header}.h": render_template("macros.h.j2", header=header, macros=macros)
            for header, macros in _MACRO_HEADERS.items()
            if not prefix
        },
        "hip/exports.map": render_template("exports.map.j2", exports=exports),
        **{f"hip/ops/{api.spec.name}_api.cpp": _source(api, for_python=not prefix) for api in apis},
    }


def _renameable(entry: Entry) -> Entry:
    return replace(entry, name=with_stem(entry.name), query_of=entry.query_of and with_stem(entry.query_of))


def _source(api: OpApi, for_python: bool) -> str:
    names = OpNames(api.spec)
    return render_template(
        "api.cpp.j2",
        op=api.spec.name,
        slots=wrapped("enum : int {", list(names.slots.values()), "};"),
        slot_names=wrapped("constexpr const char* kSlots[] = {", list(map(c_string, names.slots)), "};"),
        params=names.params and wrapped("enum : int {", list(names.params.values()), "};"),
        tables=rule_tables(names),
        functions=[
            *((prototype, host_body(prototype)) for prototype in api.host_prototypes),
            *((prototype, entry_body(prototype, names)) for prototype in api.prototypes),
        ],
        for_python=for_python,
    )


def _declared(api: OpApi) -> Iterator[tuple[str, Location]]:
    yield from ((function.name, function.location) for function in api.functions)
    yield from names_in_types(CTypes(api.enums))


def _check_distinct(apis: Sequence[OpApi], core: str, types: CTypes, prefix: Prefix | None) -> None:
    rename = prefix.rename if prefix else str
    in_core = re.findall(r"\b(?:miopen|opsmith)[A-Z]\w*", core)
    owners = dict.fromkeys(map(rename, in_core), "the library's core")
    groups = [("a declared type", names_in_types(types))]
    groups += [(f"the op {quoted(api.spec.name)}", _declared(api)) for api in apis]
    for label, names in groups:
        for name, location in names:
            if owner := owners.get(rename(name)):
                hint = "rename the op, or give it other names under `c_api`"
                raise SpecError(f"the C name {quoted(rename(name))} is taken by {owner}", location, hint)
            owners[rename(name)] = label
