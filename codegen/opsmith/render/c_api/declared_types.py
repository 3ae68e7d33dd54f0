"""The enums and descriptors that a library's specs declare, with their functions."""

from collections.abc import Iterator, Sequence

from opsmith.errors import Location, SpecError
from opsmith.render.c_api.bodies import host_body
from opsmith.render.c_api.prototypes import Prototype
from opsmith.render.c_names import c_identifier
from opsmith.render.environment import render_template
from opsmith.spec.c_api.declared_types import standard_types
from opsmith.spec.c_api.signature import POINTER, SCALAR_TYPES
from opsmith.spec.entries import CTypes, Descriptor, Field
from opsmith.spec.model import Spec
from opsmith.spec.wording import quoted


def library_types(specs: Sequence[Spec]) -> CTypes:
    """Specs that include the same file declare its types once."""
    every = sum((spec.c_types for spec in specs), standard_types())
    for descriptor in every.descriptors:
        for name in (descriptor.parameter, *(field.name for field in descriptor.fields)):
            if c_identifier(name) != name:
                raise SpecError(f"{quoted(name)} cannot be a name in C", descriptor.location)
    return CTypes(tuple(dict.fromkeys(every.enums)), tuple(dict.fromkeys(every.descriptors)))


def names_in_types(types: CTypes) -> Iterator[tuple[str, Location]]:
    for enum in types.enums:
        yield from ((name, enum.location) for name in (enum.name, *(e.name for e in enum.enumerators)))
    for made in types.descriptors:
        yield from ((name, made.location) for name in (made.name, made.tag, made.create, made.destroy))
        yield from ((function.name, function.location) for function in made.functions)


def render_types(types: CTypes) -> dict[str, str]:
    """They include no op's header, so that libraries with the same types share the compiled object."""
    functions = {made: [Prototype(function) for function in made.functions] for made in types.descriptors}
    bodies = {made: [(p, host_body(p)) for p in prototypes] for made, prototypes in functions.items()}
    return {
        "hip/c_types.h": render_template("c_types.h.j2", enums=types.enums, descriptors=functions),
        "hip/settings.h": render_template("settings.h.j2", descriptors=types.descriptors, members=_members),
        "hip/settings.cpp": render_template("settings.cpp.j2", descriptors=bodies),
    }


def _members(descriptor: Descriptor) -> list[str]:
    return [*map(_member, descriptor.fields)]


def _member(field: Field) -> str:
    """A C caller may pass any int as an enum, so that is what is kept."""
    c_type = field.c_type if field.c_type in (*SCALAR_TYPES, POINTER) else "int"
    initial = "nullptr" if c_type == POINTER else field.initial
    if field.length is None:
        return f"{c_type} {field.name} = {initial};"
    return f"{c_type} {field.name}[{field.length}] = {{{', '.join([initial] * field.length)}}};"
