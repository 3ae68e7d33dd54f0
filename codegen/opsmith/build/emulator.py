"""The emulator's toolchain: one C++ compiler."""

import os
import platform

from opsmith.build.toolchain import Toolchain, cxx, host_compiler
from opsmith.errors import BuildError

SANITIZERS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def toolchain(sanitize: bool = False) -> Toolchain:
    sanitizers = SANITIZERS if sanitize else ()
    # Without contraction, x86-64 and aarch64 give the same bits.
    compiler = host_compiler().with_flags("-DOPSMITH_EMULATOR", "-ffp-contract=off")
    if sanitize:
        compiler = compiler.with_flags(*sanitizers, "-O1", "-g1", "-fno-omit-frame-pointer")
    return Toolchain(
        # -O1 would run the kernels about 1.5 times as fast, but take twice as long to compile them.
        kernels=compiler.with_flags("-Og", "-fno-strict-aliasing", "-x", "c++"),
        host=compiler,
        linker=cxx().with_flags("-shared", "-pthread", *sanitizers),
    )


def sanitizer_environment() -> dict[str, str]:
    """The variables that a Python process must start with to load a sanitized library."""
    compiler = cxx()
    clang = "clang" in compiler.version()
    runtime = f"libclang_rt.asan-{platform.machine()}.so" if clang else "libasan.so"
    # AddressSanitizer hooks C++ exceptions as it starts, and Python itself does not link the C++ library.
    paths = [compiler.ask(f"-print-file-name={name}") for name in (runtime, "libstdc++.so")]
    if not os.path.isabs(paths[0]):
        raise BuildError(f"{compiler.program[0]} has no {runtime}; install its sanitizer runtime")
    return {
        "LD_PRELOAD": " ".join(filter(os.path.isabs, paths)),
        "ASAN_OPTIONS": "detect_leaks=0",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
