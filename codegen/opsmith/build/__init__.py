"""Compiles generated sources into a library. Needs neither SymPy nor Jinja."""

from opsmith.build.cache import cache_root
from opsmith.build.emulator import sanitizer_environment
from opsmith.build.library import build_library
from opsmith.build.targets import TARGETS, compiler_identity, default_target, resolve_target

__all__ = [
    "TARGETS",
    "build_library",
    "cache_root",
    "compiler_identity",
    "default_target",
    "resolve_target",
    "sanitizer_environment",
]
