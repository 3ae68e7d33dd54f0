"""The author's names, made legal in C and C++."""

import re
from collections.abc import Iterable

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = """
    I assert blockDim blockIdx complex errno gridDim i386 linux math_errhandling offsetof stderr stdin stdout
    threadIdx unix warpSize
"""
_RESERVED = frozenset((_KEYWORDS + _MACROS).split())


def c_identifier(name: str) -> str:
    """`name` itself where that is safe. `x[0]` gives `x_0`, and a keyword or likely macro gets a `_`."""
    name = re.sub(r"\[(\d)\]", r"_\1", name).replace(".", "_")
    name = re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):04x}", name)
    if name.startswith("_"):
        return f"v{name}"
    looks_taken = re.fullmatch(r"[A-Z][A-Z0-9_]+|\w+_t", name)
    return f"{name}_" if name in _RESERVED or looks_taken else name


def distinct_identifiers(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """A different identifier for each name, none of them in `taken`."""
    used = set(taken)
    identifiers = {}
    for name in dict.fromkeys(names):
        identifier = c_identifier(name)
        while identifier in used:
            identifier += "_"
        used.add(identifier)
        identifiers[name] = identifier
    return identifiers


def camel(name: str) -> str:
    """`t5_layer_norm` gives `T5LayerNorm`."""
    return "".join(word[:1].upper() + word[1:] for word in c_identifier(name).split("_"))
