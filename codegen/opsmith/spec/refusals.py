"""What people try that the language cannot express, with the reason in plain words."""

from opsmith.spec import limits

TOO_DEEP = f"this expression nests deeper than the limit of {limits.EXPRESSION_NESTING}"
TOO_MANY_BITS = f"this constant needs more than the limit of {limits.CONSTANT_BITS:,} bits"
TOO_MANY_TOKENS = f"the formulas pass the limit of {limits.SPEC_TOKENS:,} tokens"
PRODUCT_HINT = "write a product with `*`"
INDEXING_HINT = (
    "expressions broadcast by axis name and need no indices; "
    "`At(x, axis, i)` picks one element, and `Partner(x, side)` reads the other of a pair"
)
_UPDATE = ("a name is assigned once, with `=`", "give the new value a new name")
_QUOTES = ("an expression cannot hold text", "write an axis's name without quotes")

# token: (cause, hint)
REFUSED_TOKENS = {
    "^": ("`^` is not a power", "write `**`"),
    "=": (
        "`=` assigns a whole, named value, and cannot stand here",
        "compare with `==`; arguments go by position; there is no indexing",
    ),
    "!": ("`!` is not an operator", "write `~` for not"),
    "&&": ("`&&` is not an operator", "write `&`, with each comparison in parentheses"),
    "||": ("`||` is not an operator", "write `|`, with each comparison in parentheses"),
    "?": ("there is no `?:` operator", "write `Piecewise((a, condition), (b, True))`"),
    ":": ("`:` cannot stand in an expression: there are no slices or functions", INDEXING_HINT),
    "@": ("there is no matrix product", "write `Sum(a * b, axis)`"),
    **dict.fromkeys(["+=", "-=", "*=", "/=", ":="], _UPDATE),
    **dict.fromkeys("'\"", _QUOTES),
}

_REASONS = {
    "sort sorted argsort topk kthvalue median quantile unique": "a spec cannot sort or rank elements",
    "cumsum cumprod cummax cummin logcumsumexp scan accumulate": (
        "a spec cannot express a scan, in which each element depends on those before it"
    ),
    "gather scatter take index index_select indexed roll flip shift pad cat concat": (
        "a spec cannot move elements by index"
    ),
    "conv conv1d conv2d convolve pool fft": "a spec cannot read a window of neighbouring elements",
    "argmax argmin": "a spec cannot return the position of an extreme",
    "prod product": "write `ProdOver(value, axis)`",
    "matmul dot einsum": "there is no matrix product; write `Sum(a * b, axis)`",
    "reshape transpose permute view": "a tensor's shape is the list of axes that it is declared with",
    "lgamma gammaln": "write `loggamma(x)`",
    "gamma factorial": "write gamma(x) as `exp(loggamma(x))`, for x > 0",
    "remainder": "write `a % b`, which has the sign of b",
    "fmod": "write `a - b * trunc(a / b)`; `a % b` has the sign of b",
    "floor_divide": "write `a // b`",
    "diff derivative grad": "gradients are derived from `forward`; a formula states its result",
    "where": "write `Piecewise((a, condition), (b, True))`",
}
# lower-case function name: reason
REFUSED_FUNCTIONS = {name: reason for names, reason in _REASONS.items() for name in names.split()}
