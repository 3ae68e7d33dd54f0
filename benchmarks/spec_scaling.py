"""How the generator's cost grows with a spec's size, and how soon a spec past a limit is refused.

Run `python benchmarks/spec_scaling.py` in a checkout with the dev extra. Times are CPU seconds. Each size
runs in a fresh process, after a small spec has warmed the imports; memory is the growth of its peak.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from opsmith.compile import compile_specs
from opsmith.console import print_table
from opsmith.derive import derive
from opsmith.errors import SpecError
from opsmith.spec import parse_spec

# Every line reads the one before it twice, so a stage that inlined them would never finish.
STEPS = ("{t} + tanh({t}) * weight", "{t} * sigmoid({t} / {n})", "{t} + sin({t} + x) / {n}")


def chain(name: str, statements: int, first: int = 2) -> str:
    lines = [f"t{n + 1} = " + STEPS[n % 3].format(t=f"t{n}", n=first + n) for n in range(statements - 2)]
    forward = ["t0 = x / sqrt(Mean(x**2, col) + 1)", *lines, f"y = t{statements - 2} * weight"]
    return f"""
        op: {name}
        axes: {{row: "x.shape[:-1]", col: "x.shape[-1:]"}}
        inputs: {{x: [row, col], weight: [col]}}
        outputs: {{y: [row, col]}}
        forward: {"; ".join(forward)}
    """


def timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def peak_megabytes() -> float:
    # getrusage would not do: a child starts with its parent's peak.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(ops: int, statements: int) -> list[str]:
    compile_specs([parse_spec(chain("warm", 3))])
    before = peak_megabytes()
    # Each op has constants of its own, so that no cache serves one from another.
    texts = [chain(f"op{n}", statements, 2 + n * statements) for n in range(ops)]
    specs = []
    times = [
        timed(lambda: specs.extend(map(parse_spec, texts))),
        timed(lambda: [derive(spec.variants[0]) for spec in specs]),
        timed(lambda: compile_specs(specs)),
    ]
    seconds = [f"{value:.2f}" for value in (*times, sum(times))]
    return [str(ops), str(statements), *seconds, f"{peak_megabytes() - before:.1f}"]


def refuse(text: str) -> None:
    try:
        parse_spec(text)
    except SpecError:
        return
    raise AssertionError("a spec past a limit was accepted")


def main() -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    from support.oversized_specs import OVERSIZED

    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(measure, (1, 1, 3, 30), (30, 300, 8, 8)))
    print_table(["ops", "statements", "parse", "derive", "plan and render", "total", "MB"], rows)
    seconds, name = max(
        (timed(lambda text=text: refuse(text)), name) for name, (text, _) in OVERSIZED.items()
    )
    print(f"The slowest of {len(OVERSIZED)} refusals ({name}) took {seconds:.2f} s.")


if __name__ == "__main__":
    main()
