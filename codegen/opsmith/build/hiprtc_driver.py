"""hipRTC behind a compiler's command line: `OPTION... SOURCE -o OUTPUT`, or `--version`.

It runs as a script of its own, because hipRTC answers some targets that it does not know by crashing.
"""

import sys
from pathlib import Path
from typing import Any


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if int(status):
        sys.exit(f"hipRTC failed with {status.name}")
    return values[0] if values else None


def _compile(options: list[str], source: Path, output: Path) -> None:
    from hip import hiprtc

    program = _checked(hiprtc.hiprtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], []))
    # hipRTC compiles a copy of the source, so includes relative to the original need its folder.
    encoded = [option.encode() for option in (*options, f"-I{source.parent}")]
    outcome = hiprtc.hiprtcCompileProgram(program, len(encoded), encoded)
    if log := bytearray(_checked(hiprtc.hiprtcGetProgramLogSize(program))):
        _checked(hiprtc.hiprtcGetProgramLog(program, log))
        print(log.rstrip(b"\0").decode(errors="replace"), file=sys.stderr)
    _checked(outcome)
    code = bytearray(_checked(hiprtc.hiprtcGetCodeSize(program)))
    _checked(hiprtc.hiprtcGetCode(program, code))
    output.write_bytes(code)


def _version() -> str:
    from hip import hip, hiprtc

    _checked(hiprtc.hiprtcVersion())
    number = _checked(hip.hipRuntimeGetVersion())
    return f"hipRTC of HIP {number // 10_000_000}.{number // 100_000 % 100}.{number % 100_000}"


def main(arguments: list[str]) -> None:
    try:
        if arguments == ["--version"]:
            print(_version())
        else:
            *options, source, _, output = arguments
            _compile(options, Path(source), Path(output))
    except (ImportError, RuntimeError) as error:
        sys.exit(f"hip-python cannot load hipRTC; install ROCm, or set ROCM_PATH ({error})")


if __name__ == "__main__":
    main(sys.argv[1:])
