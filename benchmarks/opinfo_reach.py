"""How much of PyTorch's OpInfo database `opsmith.torch.trace` reaches.

    python benchmarks/opinfo_reach.py [--samples N] [--kernels] [FAMILY ...]

A family is all the entries of one name. It is in scope if it supports autograd in float64 on the CPU,
and no sample
- calls a matrix product, a convolution, a factorisation or an FFT, which are not memory-bound;
- takes or gives a complex or sparse tensor; or
- draws random numbers, so that there are no values to compare.
It passes if each sample traces, and the spec gives PyTorch's values and gradients to within 1e-6. The spec
and its derived backward are evaluated by `opsmith.bench.torch_reference`, or with --kernels compiled and
run. The database needs the package expecttest.
"""

import argparse
import re
import warnings
from collections import defaultdict
from copy import deepcopy

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten
from traced_specs import by_kernels, by_reference, compare

from opsmith.torch.tracing import trace

COMPUTE_BOUND = re.compile(
    r"(add|addb|baddb|b|sparse_sampled_add)?mm|(add)?mv|_trilinear|convolution|.*attention.*|_fft_.*|_linear_cross.*"
    r"|_?linalg_(?!vector_norm|cross).*|cholesky.*|lu_unpack|ormqr|geqrf|triangular_solve"
)


class Exclusions(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.reasons = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        returned = func(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, returned)) if isinstance(leaf, torch.Tensor)]
        if COMPUTE_BOUND.fullmatch(func.overloadpacket.__name__):
            self.reasons.add("not memory-bound")
        elif any(tensor.is_complex() or tensor.layout != torch.strided for tensor in tensors):
            self.reasons.add("complex or sparse")
        elif torch.Tag.nondeterministic_seeded in func.tags:
            self.reasons.add("random")
        return returned


def as_function(entry, sample):
    """The sample's call as a function of its tensors, and those."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def call(*x):
        given = dict(zip(places, x, strict=True))
        first, args, kwargs = tree_unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)], structure)
        return entry.op(first, *args, **kwargs)

    return call, [leaves[i] for i in places]


def exclusion(calls):
    with Exclusions() as seen:
        for call, tensors in calls:
            if any(tensor.layout != torch.strided for tensor in tensors):
                return "complex or sparse"
            call(*(deepcopy(tensor.detach()) for tensor in tensors))
            if seen.reasons:
                return min(seen.reasons)
    return None


def failure(calls, evaluate, verbose):
    for call, tensors in calls:
        text = ""
        try:
            text = trace(call, *tensors)
            compare(text, call, tensors, evaluate)
        except Exception as error:
            if verbose:
                print(text, [tuple(tensor.shape) for tensor in tensors], error, sep="\n")
            first = " ".join(str(error).split("error: ")[-1].split("\n    ")[0].split())[:150]
            return first if isinstance(error, AssertionError) else f"{type(error).__name__}: {first}"
    return None


def spread(items, count):
    return (
        items
        if not count or len(items) <= count
        else [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY")
    parser.add_argument("--samples", type=int, help="at most this many of each entry, evenly spread")
    parser.add_argument("--kernels", action="store_true", help="compile each spec, which takes seconds")
    parser.add_argument("--verbose", action="store_true", help="print each spec that fails")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    from torch.testing._internal.common_methods_invocations import op_db

    families = defaultdict(list)
    for entry in op_db:
        is_differentiable = entry.supports_autograd and torch.float64 in entry.supported_backward_dtypes(
            "cpu"
        )
        if is_differentiable and entry.name in (options.families or [entry.name]):
            families[entry.name].append(entry)
    excluded, passed, failed, samples = defaultdict(list), [], [], 0
    for name, entries in sorted(families.items()):
        torch.manual_seed(0)
        calls = [[as_function(e, s) for s in e.sample_inputs("cpu", torch.float64, True)] for e in entries]
        if reason := exclusion(call for own in calls for call in own):
            excluded[reason].append(name)
            continue
        chosen = [call for own in calls for call in spread(own, options.samples)]
        samples += len(chosen)
        cause = failure(chosen, by_kernels if options.kernels else by_reference, options.verbose)
        (failed if cause else passed).append(name)
        if cause:
            print(f"{name}: {cause}", flush=True)
    for reason, names in excluded.items():
        print(f"\nOut of scope, {reason} ({len(names)}): {', '.join(names)}")
    total = len(passed) + len(failed)
    way = "compiled kernels" if options.kernels else "the PyTorch reference"
    print(f"\n{len(passed)} of {total} families pass ({len(passed) / max(total, 1):.1%}).")
    print(f"{samples} samples of PyTorch {torch.__version__}, evaluated by {way}.")


if __name__ == "__main__":
    main()
