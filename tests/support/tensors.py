"""Seeded PyTorch tensors on the device under test, and a comparison in units of the last place."""

import torch

from support.catalogue_ops import ON_CARD

DEVICE = "cuda" if ON_CARD else "cpu"
FLOAT_TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)

# What the arithmetic may lose, as a share of a tensor's largest element. In float64 that is mostly what
# PyTorch's own sums lose.
_SINGLE_LOSS = 8 * torch.finfo(torch.float32).eps
_DOUBLE_LOSS = 1e-13


class Draw:
    """Draws on the CPU, so that every device sees the same numbers."""

    def __init__(self, dtype=torch.float32, seed=0):
        self.dtype = dtype
        self._generator = torch.Generator().manual_seed(seed)

    def normal(self, *shape):
        return torch.randn(shape, generator=self._generator).to(DEVICE).to(self.dtype)

    def integers(self, low, high, *shape):
        return torch.randint(low, high, shape, generator=self._generator).to(DEVICE)

    def hundredths(self, *shape):
        """Multiples of 0.01 in (-1, 1), as MIOpen's tests draw them."""
        return (self.integers(-99, 100, *shape).double() / 100).to(self.dtype)


def tensor(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def assert_close(got, want, name="", conditioning=1.0, stored_as=None):
    """Each element may be off by one unit in its last place, plus what the arithmetic may lose.

    `conditioning` is how much the op magnifies rounding. `stored_as` is the type of a rounded output that
    the result was computed from, which costs two of its epsilons of the largest element.
    """
    assert got.shape == want.shape, name
    if not want.numel():
        return
    want, stored = want.detach().double(), torch.finfo(got.dtype)
    of_largest = conditioning * (_DOUBLE_LOSS if got.dtype == torch.float64 else _SINGLE_LOSS)
    of_largest += 2 * torch.finfo(stored_as).eps if stored_as else 0
    tolerance = stored.eps * want.abs().clamp(min=stored.smallest_normal) + of_largest * want.abs().max()
    share = ((got.double() - want).abs() / tolerance).nan_to_num(nan=torch.inf).flatten()
    at = share.argmax()
    values = f"{got.flatten()[at]:.17g}, not {want.flatten()[at]:.17g}"
    assert share[at] <= 1, f"{name}[{at}] is {values}: {share[at]:.3g} tolerances off"
