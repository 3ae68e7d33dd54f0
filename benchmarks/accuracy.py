"""How accurate the kernels of textbook formulas are at edge inputs, beside PyTorch's own ops.

Run `python benchmarks/accuracy.py` in a checkout with the dev extra. docs/accuracy.md has the method.
"""

import argparse

from corpus.formula import load_corpus
from corpus.measure import ACCURATE, SHORT, SILENT, WARNED, measure


def main() -> None:
    corpus = load_corpus()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="formulas of corpus/formulas.yaml; by default all")
    parser.add_argument("--as-written", action="store_true", help="compile with `rewrite: false`")
    parser.add_argument("--target", choices=("emulator", "amd", "nvidia"))
    parser.add_argument("--misses", type=int, default=1, metavar="N", help="show the N worst of each formula")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in corpus]:
        parser.error(f"the corpus has no formula named {', '.join(unknown)}")
    formulas = [corpus[name] for name in options.names or corpus]
    measured = []
    for formula, found in zip(
        formulas, measure(formulas, not options.as_written, options.target), strict=True
    ):
        measured.append(found)
        shared = f", but both are wrong somewhere, {'with' if found.is_warned else 'without'} a warning"
        print(f"{formula.name:24}{found.verdict}{shared * found.is_wrong_with_pytorch}", flush=True)
        for miss in found.misses[: options.misses]:
            if miss.is_worse or miss.is_wrong:
                print(f"    {miss.units:.2g} units: {miss.text}")
    print(f"\n{len(formulas)} formulas at {sum(len(formula.upstream) for formula in formulas):,} points")
    print(f"{'':24}{'all inputs':>12}{'squares fit':>16}")
    columns = measured, [found.where_squares_fit() for found in measured]
    for verdict in (ACCURATE, WARNED, SHORT, SILENT):
        counts = [sum(m.verdict == verdict for m in column) for column in columns]
        print(f"{verdict:20}" + "".join(f"{count:8}{count / len(formulas):8.1%}" for count in counts))
    warned = [found.is_warned for found in measured if found.is_wrong_with_pytorch]
    print(
        f"{len(warned)} of the accurate are wrong where PyTorch is too; {sum(warned)} of those get a warning."
    )


if __name__ == "__main__":
    main()
