"""A spec past each limit, and words of its refusal."""

from opsmith.spec import limits
from support.spec_text import HEAD, spec_with


def _alias_bomb():
    levels = [f"k{level}: &k{level} [{', '.join([f'*k{level - 1}'] * 9)}]" for level in range(1, 12)]
    return "\n".join(["k0: &k0 [x]", *levels])


def _modes(count):
    return "modes:\n" + "".join(f"  m{n}: {{values: {{p: , q: }}}}\n" for n in range(count))


def _lines(count, expression):
    return "".join(f"t{n} = {expression}\n" for n in range(count)) + "y = x"


def _more(section, count, line):
    added = "".join(f"  {line.replace('#', str(n))}\n" for n in range(count))
    return spec_with("y = x").replace(f"{section}:\n", f"{section}:\n{added}")


OVERSIZED = {
    "file": (spec_with("y = x") + "#" * limits.FILE_BYTES, "bytes"),
    "yaml nesting": ("op: " + "[" * 100_000, "nested deeper"),
    "aliases": (_alias_bomb(), "YAML nodes"),
    "aliased text": (f"{HEAD}forward: [&a {'t = x;' * 9_000}{', *a' * 5_000}]", "YAML nodes"),
    "recursive alias": ("op: &a [*a]", "no earlier, complete anchor"),
    "name": (spec_with("y = x").replace("probe", "p" * 65), "64 characters"),
    "variants": (spec_with("y = x", _modes(40)), "combinations"),
    "lines": (spec_with(_lines(limits.STATEMENTS, "x")), "more lines"),
    "line": (spec_with("y = x" + " + x" * 100_000), "line is longer"),
    "tokens": (spec_with(_lines(500, "x" + "+x" * 400)), "tokens"),
    "tokens of variants": (spec_with(_lines(300, "x"), _modes(8)), "tokens"),
    "brackets": (spec_with("y = " + "(" * 500 + "x" + ")" * 500), "nests deeper"),
    "signs": (spec_with("y = " + "-" * 1_500 + "x"), "nests deeper"),
    "powers": (spec_with("y = x" + "**x" * 900), "nests deeper"),
    "branches": (spec_with("y = Piecewise(" + "(x, w > 0)," * 150 + "(0, True))"), "nests deeper"),
    "growth": (spec_with("y = " + "sign(" * 60 + "x" + ")" * 60), "grows past"),
    "tower": (spec_with("y = x * 9**9**9"), "exponent"),
    "named tower": (spec_with("c = 9**9\ny = x * c**c"), "larger than the limit"),
    "nested powers": (spec_with("y = ((x**1000)**1000)**1000"), "exponent"),
    "coefficient": (spec_with("y = (1.0000001 * x)**1000"), "bits"),
    "power in disguise": (spec_with("y = exp(x + 1e300 * log(9))"), "exponent"),
    "exponentials": (spec_with("y = x * exp(exp(exp(exp(9))))"), "larger than the limit"),
    "large literal": (spec_with("y = x * 1e400"), "larger than the limit"),
    "small literal": (spec_with("y = x * 1e-999999999999"), "bits"),
    "axes": (_more("axes", 14, "e#: x.shape[:0]"), "17 axes"),
    "pairs": (_more("axes", 2, "e#: {run: w.shape, split: [p#, s# = 2]}"), "3 parts"),
    "params": (_more("params", 13, "p#: float"), "17 params"),
    "tensors": (_more("inputs", 29, "i#: []"), "65 tensors"),
}
