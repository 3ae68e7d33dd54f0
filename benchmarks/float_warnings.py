"""What probing for float warnings adds to generating. Times are CPU seconds.

Run `python benchmarks/float_warnings.py` in a checkout with the dev extra.
"""

from functools import partial

from spec_scaling import chain, timed

from opsmith.compile import compile_specs
from opsmith.console import print_table
from opsmith.spec import load_specs, parse_spec
from opsmith.verify import warnings_on


def main() -> None:
    warnings_on(parse_spec(chain("warm", 3)))
    groups = {"the catalogue": load_specs([])}
    groups |= {f"{count} statements": [parse_spec(chain("chain", count))] for count in (30, 300)}
    rows = []
    for name, specs in groups.items():
        generating = timed(partial(compile_specs, specs))
        probing = sum(timed(partial(warnings_on, spec)) for spec in specs)
        rows.append([name, f"{generating:.2f} s", f"{probing:.2f} s"])
    print_table(["Specs", "Derive, plan and render", "Probe"], rows)


if __name__ == "__main__":
    main()
