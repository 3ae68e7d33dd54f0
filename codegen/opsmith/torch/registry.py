"""Makes ops known to `torch.library`."""

import threading
from collections.abc import Callable
from typing import Any

import torch

from opsmith import ops
from opsmith.run import Op
from opsmith.torch.autograd import Differentiation
from opsmith.torch.function import user_function
from opsmith.torch.kernels import Kernel
from opsmith.torch.schema import Schema

_LIBRARY: Any = torch.library.Library("opsmith", "FRAGMENT")  # type: ignore[no-untyped-call]
_OPERATORS: dict[str, Any] = {}
_REGISTERING = threading.Lock()


def register(op: Op[Any, Any]) -> Callable[..., Any]:
    """A differentiable function for an op of `opsmith.load`. Call this outside of `torch.compile`.

    The function takes the op's inputs, params and modes, and returns its outputs. Its attribute `operator`
    is the `torch.library` operator behind it.
    """
    if not isinstance(op, Op):
        raise TypeError(f"register takes the result of opsmith.load, not a {type(op).__name__}")
    name = op.signature.name
    if not any(op is getattr(ops, known) for known in ops.__all__):
        # Compiled graphs are cached on disk under their operators' names, which must so change with the spec.
        name = f"{name}_{op.builder.identity[:8]}"
    forward = Schema(op.signature, "forward")
    with _REGISTERING:
        if name not in _OPERATORS:
            _OPERATORS[name] = _define_both(name, op, forward)
    function = user_function(forward, _OPERATORS[name])
    function.__doc__ = type(op).__doc__
    vars(function)["operator"] = _OPERATORS[name]
    return function


def _define_both(name: str, op: Op[Any, Any], forward: Schema) -> Any:
    backward = Schema(op.signature, "backward")
    kernel = Kernel(op, forward)
    operators = (
        _define(name, forward, kernel),
        _define(f"{name}_backward", backward, Kernel(op, backward)) if backward.results else None,
    )
    differentiation = Differentiation(forward, backward, kernel.run, operators)
    _LIBRARY.impl(name, differentiation.dispatch, "Autograd", with_keyset=True)
    return operators[0]


def _define(name: str, schema: Schema, kernel: Kernel) -> Any:
    _LIBRARY.define(name + schema.text(), tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, kernel.run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"opsmith::{name}", kernel.fake, lib=_LIBRARY)
    operator = getattr(torch.ops.opsmith, name).default
    if torch.distributed.is_available():
        from opsmith.torch.sharding import register_rules

        register_rules(operator, schema)
    return operator
