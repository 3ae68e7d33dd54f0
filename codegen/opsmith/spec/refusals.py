"""What people try that the language cannot express, with the reason in plain words."""

from opsmith.spec import limits

TOO_DEEP = f"this expression nests deeper than the limit of {limits.EXPRESSION_NESTING}"
TOO_MANY_BITS = f"this constant needs more than the limit of {limits.CONSTANT_BITS:,} bits"
TOO_MANY_TOKENS = f"the formulas pass the limit of {limits.SPEC_TOKENS:,} tokens"
PRODUCT_HINT = "write a product with `*`"
INDEXING_HINT = (
    "expressions broadcast by axis name and need no indices; "
    "`At(x, axis, i)` reads at another index, such as `axis - 1` or a tensor of indices"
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
    "topk top_k": "write `chosen = ArgTop(value, axis, k)` with an axis `k`, then `At(value, axis, chosen)`",
    "sort sorted": "write `At(value, axis, ArgTop(value, axis, axis))`, which sorts in descending order",
    "argsort": "write `ArgTop(value, axis, axis)`, which is in descending order",
    "kthvalue median quantile": "write `At(value, axis, ArgTop(-value, axis, k))` for the (k + 1)-th least",
    "unique nonzero masked_select": "the size of a result cannot depend on the values of a tensor",
    "argmax": "write `ArgMax(value, axis)`",
    "argmin": "write `ArgMin(value, axis)`",
    "cumsum accumulate": "write `CumSum(value, axis)`",
    "cumprod": "write `Recurrence(value, value if axis == 0 else 0, axis)`",
    "scan associative_scan lfilter ema": "write `Recurrence(a, b, axis)` for h[i] = a[i] * h[i - 1] + b[i]",
    "cummax cummin logcumsumexp cumlogsumexp": "the only scans are `CumSum` and `Recurrence`",
    "gather take take_along_dim take_along_axis index index_select indexed embedding": (
        "write `At(value, axis, index)`"
    ),
    "scatter scatter_add index_add segment_sum bincount": "write `Scatter(value, axis, target, index)`",
    "roll": "write `At(value, axis, (axis - shift) % Size(axis))`",
    "flip reverse": "write `At(value, axis, Size(axis) - 1 - axis)`",
    "shift pad slice narrow": "write `At(value, axis, axis - offset, outside)`; a longer axis has a `size`",
    "cat concat concatenate": (
        "declare an axis `k` of the joint size, and write `At(a, i, k) + At(b, j, k - Size(i))`"
    ),
    "conv conv1d conv2d convolve unfold": "write `Sum(w * At(x, t, t - k), k)`, with a window axis `k`",
    "pool max_pool max_pool1d max_pool2d avg_pool avg_pool1d avg_pool2d": (
        "write `MaxOver(At(x, t, o * stride + k, -oo), k)`, with axes `o` and `k` that have a `size`"
    ),
    "fft rfft": "there are no complex numbers or transforms",
    "detach stop_gradient stop_grad stopgrad no_grad": "write `StopGradient(value)`",
    "to astype type_as cast float half bfloat16 float16 float32 int": "write `Cast(value, type)`",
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
