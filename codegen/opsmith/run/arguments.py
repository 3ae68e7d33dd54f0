"""Sorts a call's named arguments into modes, params, tensors and destinations, and checks their values."""

import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith.dtypes import PARAM_TYPES
from opsmith.errors import CallError
from opsmith.signature import Direction, Mode, Number, Param, Signature, Variant

# It stands in for a param that the pass does not use, and meets any assumption.
_UNUSED_VALUE = 1


class Arguments(NamedTuple):
    variant: int
    params: tuple[Number, ...]
    tensors: dict[str, Any]


def _listed(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "nothing"


def in_context(error: CallError, signature: Signature, direction: Direction) -> CallError:
    cause = str(error).removeprefix(f"{signature.name}: ")
    return CallError(f"{signature.name}.{direction}: {cause}")


def by_spec_name(signature: Signature, named: Mapping[str, Any]) -> Mapping[str, Any]:
    """The same mapping, with `lambda` for `lambda_`."""
    if not signature.aliases:
        return named
    renamed: dict[str, Any] = {}
    for spelling, value in named.items():
        name = signature.aliases.get(spelling, spelling)
        if renamed.get(name) is None:
            renamed[name] = value
        elif value is not None:
            raise CallError(f"`{name}` is given twice, once as `{signature.spellings[name]}`")
    return renamed


def _mode_position(mode: Mode, value: object) -> int:
    if value is None and mode.default is None:
        raise CallError(f"`{mode.name}` is missing; it is one of {_listed(mode.values)}")
    chosen = mode.default if value is None else value
    if not isinstance(chosen, str) or chosen not in mode.values:
        raise CallError(f"`{mode.name}` is {value!r} but must be one of {_listed(mode.values)}")
    return mode.values.index(chosen)


def variant_position(signature: Signature, choices: Sequence[object]) -> int:
    """`choices` has a value for each mode, or None for its default."""
    position = 0
    for mode, value in zip(signature.modes, choices, strict=True):
        position = position * len(mode.values) + _mode_position(mode, value)
    return position


def param_value(param: Param, value: Any) -> Number:
    if param.is_float:
        if type(value) is float or (hasattr(value, "__float__") and np.ndim(value) == 0):
            try:
                return float(value)
            except (OverflowError, TypeError, ValueError):
                pass
        raise CallError(f"`{param.name}` is {value!r} but must be a real number")
    if param.type == "bool":
        if isinstance(value, int | np.integer | np.bool_) and value in (0, 1):
            return bool(value)
        raise CallError(f"`{param.name}` is {value!r} but must be True or False")
    try:
        integer = operator.index(value)
    except TypeError:
        raise CallError(f"`{param.name}` is {value!r} but must be an integer") from None
    least, largest = PARAM_TYPES[param.type].limits
    if not least <= integer <= largest:
        raise CallError(f"`{param.name}` is {integer}, which is outside the range of {param.type}")
    return integer


def shape_params(signature: Signature, params: Sequence[Number]) -> tuple[int, ...]:
    """The params' values, with 0 for those on which no shape depends."""
    named = zip(signature.params, params, strict=True)
    return tuple([int(value) if param.name in signature.shape_params else 0 for param, value in named])


def sort_arguments(signature: Signature, direction: Direction, given: Mapping[str, Any]) -> Arguments:
    left = dict(by_spec_name(signature, given))
    position = variant_position(signature, [left.pop(mode.name, None) for mode in signature.modes])
    variant = signature.variants[position]

    params = []
    for param in signature.params:
        value = left.pop(param.name, None)
        if value is None:
            value = param.default
        if value is None:
            if param.name in (variant.forward_params if direction == "forward" else variant.backward_params):
                raise CallError(f"`{param.name}` is missing")
            value = _UNUSED_VALUE
        params.append(param_value(param, value))

    for name in left:
        if name not in signature.accepted[direction]:
            known = [*signature.accepted[direction], *(scalar.name for scalar in signature.scalars)]
            raise CallError(f"there is no argument `{name}`; there are {_listed(known)}")
    return Arguments(position, tuple(params), given_tensors(variant, direction, left))


def given_tensors(variant: Variant, direction: Direction, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the variant has, the ones that the pass reads coming first. It must have all it needs."""
    if direction == "backward" and not variant.wrt:
        why = "; state has none, and slopes that need the old state need a saved copy" * bool(
            variant.overwritten
        )
        raise CallError(f"no input of this op has a gradient{why}")
    operands = variant.operands[direction]
    tensors = {name: given[name] for name in (*operands, *variant.tensors) if given.get(name) is not None}
    for name in operands:
        if name not in tensors and not variant.tensors[name].optional and name not in variant.upstream:
            raise CallError(f"`{name}` is missing")
    if direction == "backward" and tensors.keys().isdisjoint(variant.upstream):
        raise CallError(f"an upstream gradient is missing: {_listed(variant.upstream)}")
    return tensors


def sort_destinations(
    signature: Signature, variant: Variant, direction: Direction, out: Any
) -> dict[str, Any]:
    """`out` by name. None stands for a result that is not wanted."""
    if out is None:
        return {}
    fields, results = signature.results[direction], variant.results[direction]
    if isinstance(out, tuple | list):
        if len(out) != len(fields):
            raise CallError(f"`out` has {len(out)} items, but the results are {_listed(fields)}")
        out = dict(zip(fields, out, strict=True))
    named = by_spec_name(signature, out) if isinstance(out, Mapping) else {results[0]: out}
    for name, array in named.items():
        if name not in results and (name not in fields or array is not None):
            raise CallError(f"`out` names `{name}`, but the results are {_listed(results)}")
    return {name: array for name, array in named.items() if name in results}


def with_state(variant: Variant, tensors: Mapping[str, Any], out: Mapping[str, Any]) -> dict[str, Any]:
    """A forward's destinations, with the input that each result updates, if it is given and wanted."""
    for name, result in variant.overwritten.items():
        if isinstance(tensors.get(name), float | int | np.generic):
            raise CallError(f"`{name}` is updated in place, so it must be an array and not a number")
        if out.get(result) is not None and out[result] is not tensors.get(name):
            raise CallError(f"`{result}` is written over `{name}`, so `out` cannot put it elsewhere")
    return {result: tensors.get(name) for name, result in variant.overwritten.items()} | dict(out)


def sort_blends(
    signature: Signature, results: Collection[str], out: Mapping[str, Any], blend: Mapping[str, Any]
) -> dict[str, tuple[float, float]]:
    blends = {}
    for name, factors in by_spec_name(signature, blend).items():
        if name not in results or name not in signature.blend:
            allowed = [result for result in results if result in signature.blend]
            raise CallError(f"`{name}` cannot be blended; the spec allows that for {_listed(allowed)}")
        try:
            alpha, beta = map(float, factors)
        except (TypeError, ValueError):
            raise CallError(f"the blend of `{name}` is {factors!r} but must be (alpha, beta)") from None
        if beta != 0 and out.get(name) is None:
            raise CallError(f"blending with beta = {beta} reads the old `{name}`, so `out` must give it")
        blends[name] = (alpha, beta)
    return blends
