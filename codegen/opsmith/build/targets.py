"""The three targets, and which of them a machine gets by default."""

import os
from collections.abc import Sequence
from contextlib import suppress

from opsmith.build import amd, emulator, nvidia
from opsmith.build.devices import Gpu, amd_gpus, nvidia_gpus
from opsmith.build.toolchain import Toolchain
from opsmith.errors import BuildError

_VENDORS = {"amd": amd, "nvidia": nvidia}
TARGETS = ("emulator", *_VENDORS)


def resolve_target(target: str | None) -> str:
    """The target that was asked for, once checked, or the default."""
    if target is None:
        return default_target()
    if target not in TARGETS:
        raise BuildError(f"unknown target {target!r}; the targets are {', '.join(TARGETS)}")
    return target


def default_target() -> str:
    """OPSMITH_TARGET, or else a vendor whose card and compiler are both here, or else the emulator."""
    if named := os.environ.get("OPSMITH_TARGET"):
        if named not in TARGETS:
            raise BuildError(f"OPSMITH_TARGET is {named!r}; the targets are {', '.join(TARGETS)}")
        return named
    for target in filter(gpus, TARGETS):
        with suppress(BuildError):
            find_toolchain(target)
            return target
    return "emulator"


def gpus(target: str) -> tuple[Gpu, ...]:
    return () if target == "emulator" else {"amd": amd_gpus, "nvidia": nvidia_gpus}[target]()


def resolve_archs(target: str, archs: Sequence[str] = ()) -> list[str]:
    """The architectures asked for, which may be joined by commas; by default those of the cards."""
    names = [name for arch in archs for name in arch.replace(",", " ").replace(";", " ").split()]
    if target == "emulator":
        if names:
            raise BuildError("the emulator has no architectures; choose the target amd or nvidia")
        return []
    pattern, default = _VENDORS[target].ARCH, _VENDORS[target].DEFAULT_ARCH
    for name in names:
        if not pattern.fullmatch(name):
            raise BuildError(f"{name!r} is not an architecture of the target {target}, such as {default}")
    return sorted(set(names or [gpu.arch for gpu in gpus(target)] or [default]))


def find_toolchain(target: str, archs: Sequence[str] = (), sanitize: bool = False) -> Toolchain:
    archs = resolve_archs(resolve_target(target), archs)
    if target == "emulator":
        return emulator.toolchain(sanitize)
    if sanitize:
        raise BuildError("only the emulator can be built with sanitizers")
    toolchain: Toolchain = _VENDORS[target].toolchain(archs)
    return toolchain


def compiler_identity(target: str) -> str:
    """A text that changes with the compilers, flags and architectures of the target's default build."""
    toolchain = find_toolchain(target)
    return "\n".join(tool.identity() for tool in (toolchain.kernels, toolchain.host, toolchain.linker))
