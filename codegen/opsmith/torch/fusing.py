"""`fuse`: runs a PyTorch function through the kernels of its trace."""

import functools
import threading
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten

from opsmith.errors import SpecError
from opsmith.torch.fused_plan import Fit, Plan
from opsmith.torch.tracing.guards import Guard, guard_for
from opsmith.torch.tracing.program import Call, is_tracing, record
from opsmith.torch.tracing.surroundings import Step, fingerprint, follow

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_REMEMBERED = 1024
_MANY_SPECS = 16
_FLAT = (Tensor, float, int, str, torch.nn.Module, type(None))


def fuse(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A function that gives the results of a PyTorch function or module, through the kernels of its spec.

    The first call traces and compiles. A later one does so again if what the trace baked in has changed.
    """
    if not callable(function):
        raise TypeError(f"fuse takes a function or a module, not a {type(function).__name__}")
    return cast(Callable[Arguments, Result], Fused(function))


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def _is_flat(kind: type) -> bool:
    return issubclass(kind, _FLAT)


class Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        if isinstance(function, types.FunctionType | types.MethodType):
            functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self._steps: tuple[Step, ...] = ()
        self._guard: Guard = lambda *_: None
        self._plans: dict[Any, list[Plan]] = {}  # By all that a trace bakes in but sizes and floats.
        self._recent: dict[Any, tuple[Plan, Fit]] = {}  # By that and the sizes.
        self._texts: set[str] = set()
        self._lock = threading.RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        # As a decorator this has taken the function's name, under which pickle would look for that.
        name = getattr(self, "__qualname__", "")
        is_decorator = getattr(self.__wrapped__, "__globals__", {}).get(name) is self
        return name if is_decorator else (type(self), (self.__wrapped__,))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or is_tracing():
            return self.__wrapped__(*args, **kwargs)
        plan, values, fit = self.planned(args, kwargs)
        return plan.run(values, fit)

    def planned(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Plan, list[Any], Fit]:
        leaves: list[Any] = [*args, *kwargs.values()]
        structure: Any = tuple(kwargs)
        if not all(map(_is_flat, map(type, leaves))):
            leaves, structure = tree_flatten((tuple(args), dict(kwargs)))
        try:
            values, facts, shapes = self._guard(self.__wrapped__, *leaves) or self._read_anew(leaves)
        except (AttributeError, LookupError, TypeError, ValueError):  # Something on the way has changed.
            pass
        else:
            found = self._recent.get((structure, facts, shapes))
            if not found or found[0].depends_on_floats:
                found = self._find((structure, facts), shapes, values)
            if found:
                return found[0], values, found[1]
        with self._lock:
            return self._plan_anew(Call(self.__wrapped__, args, kwargs), structure)

    def _read_anew(self, leaves: Sequence[Any]) -> Any:
        """With a guard for the types that the values now have."""
        steps, roots = self._steps, [self.__wrapped__, *leaves]
        guard = self._guard = guard_for(steps, follow(steps, roots))
        return guard(*roots)

    def _find(self, key: Any, shapes: Any, values: Sequence[Any]) -> tuple[Plan, Fit] | None:
        for plan in self._plans.get(key, ()):
            if fit := plan.fit(values):
                if len(self._recent) >= _MOST_REMEMBERED:
                    self._recent.clear()
                self._recent[(*key, shapes)] = plan, fit
                return plan, fit
        return None

    def _plan_anew(self, call: Call, structure: Any) -> tuple[Plan, list[Any], Fit]:
        values = call.survey.values
        self._steps = steps = tuple(call.survey.steps)
        _, facts, shapes = self._read_anew(call.leaves)
        key = structure, facts
        if not (found := self._find(key, shapes, values)):
            plan = Plan(record(call, hoists=True))
            _refuse_side_effects(call, values, steps)
            if len(self._plans) >= _MOST_REMEMBERED:
                self._plans.clear()
            self._plans.setdefault(key, []).insert(0, plan)
            del self._plans[key][_MOST_REMEMBERED:]
            self._count(plan.text)
            if not (found := self._find(key, shapes, values)):
                raise SpecError("the trace of a function does not hold for the call that it was made from")
        return found[0], values, found[1]

    def _count(self, text: str) -> None:
        if text not in self._texts and len(self._texts) <= _MANY_SPECS:
            self._texts.add(text)
            if len(self._texts) > _MANY_SPECS:
                warnings.warn(
                    f"{self.__wrapped__!r} has been compiled more than {_MANY_SPECS} times. "
                    "Pass a number that changes from call to call as a float argument or as a tensor.",
                    stacklevel=5,
                )


def _refuse_side_effects(call: Call, before: Sequence[Any], steps: Sequence[Step]) -> None:
    """Later calls do not run the function's Python, so what that sets would stay as it is."""
    after = follow(steps, before[: len(call.leaves) + 1])
    for label, old, new in zip(call.survey.labels, call.survey.fingerprints, after, strict=True):
        if old != (id(new) if isinstance(new, Tensor) else fingerprint(new)):
            raise SpecError(f"cannot fuse a function that changes `{label}`: later calls would not")
