"""Makes ops known to `torch.library`."""

import threading
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any, cast

import torch

from opsmith import ops
from opsmith.run import Op
from opsmith.torch.autograd import Differentiation
from opsmith.torch.batching import batch_derived, batch_derived_for_autograd, batch_pass
from opsmith.torch.derived import calls
from opsmith.torch.derived.autograd import dispatch_backward, dispatch_derived
from opsmith.torch.function import as_method, user_function
from opsmith.torch.kernels import Kernel
from opsmith.torch.native import Native
from opsmith.torch.schema import Schema

_LIBRARY: Any = torch.library.Library("opsmith", "FRAGMENT")  # type: ignore[no-untyped-call]
_FUNCTIONS: dict[str, Callable[..., Any]] = {}
_REGISTERING = threading.Lock()


def register(op: Op[Any, Any]) -> Callable[..., Any]:
    """A differentiable function for an op of `opsmith.load`. Call this outside of `torch.compile`.

    The function takes the op's inputs, params and modes, and returns its outputs. Its attribute `operator`
    is the `torch.library` operator behind it.
    """
    if not isinstance(op, Op):
        raise TypeError(f"register takes the result of opsmith.load, not a {type(op).__name__}")
    in_catalogue = any(op is getattr(ops, known) for known in ops.__all__)
    # Compiled graphs are cached on disk under their operators' names, which must so change with the spec.
    name = op.signature.name if in_catalogue else f"{op.signature.name}_{op.builder.identity[:8]}"
    with _REGISTERING:
        if name not in _FUNCTIONS:
            forward = Schema(op.signature, "forward")
            function = user_function(forward, *_define_both(name, op, forward))
            function.__doc__, function.__module__ = type(op).__doc__, "opsmith.torch"
            _FUNCTIONS[name] = function if in_catalogue else as_method(function, _Owner(op))
    return _FUNCTIONS[name]


class _Owner:
    """Pickle stores a function by name, which a fresh process lacks for a user's op. A method it stores as
    an attribute of its owner, and this owner registers the op again.
    """

    def __init__(self, op: Op[Any, Any]) -> None:
        self._op = op

    def __reduce__(self) -> tuple[Any, ...]:
        return _owner_of, (self._op,)


def _owner_of(op: Op[Any, Any]) -> Any:
    return cast(MethodType, register(op)).__self__


def _define_both(name: str, op: Op[Any, Any], forward: Schema) -> tuple[Any, Native]:
    calls.OPS[name] = op
    kernels = Kernel(name, op, forward), Kernel(name, op, Schema(op.signature, "backward"))
    operator, backward = _define_pass(name, kernels[0]), None
    if kernels[1].schema.results:
        backward = _define_pass(f"{name}_backward", kernels[1])
        _LIBRARY.impl(f"{name}_backward", partial(dispatch_backward, kernels[1], backward), "Autograd")
    differentiation = Differentiation(kernels, (operator, backward))
    _LIBRARY.impl(name, differentiation.dispatch, "Autograd", with_keyset=True)
    return operator, Native(kernels, differentiation)


def _define_pass(name: str, kernel: Kernel) -> Any:
    operator = _define(name, kernel.schema.text(), kernel.run, kernel.fake)
    torch.library.register_vmap(operator, partial(batch_pass, kernel, operator), lib=_LIBRARY)
    if torch.distributed.is_available():
        from opsmith.torch.sharding import register_pass

        register_pass(operator, kernel)
    return operator


def _define_derived() -> None:
    # No op's name starts with an underscore.
    operator = _define("_derived", calls.SCHEMA, calls.run, calls.fake)
    _LIBRARY.impl("_derived", dispatch_derived, "Autograd")
    _LIBRARY.impl("_derived", batch_derived_for_autograd, "Batched")
    torch.library.register_vmap(operator, batch_derived, lib=_LIBRARY)
    if torch.distributed.is_available():
        from opsmith.torch.sharding import register_derived

        register_derived(operator)


def _define(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    _LIBRARY.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"opsmith::{name}", fake, lib=_LIBRARY)
    return getattr(torch.ops.opsmith, name).default


_define_derived()
