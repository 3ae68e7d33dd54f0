"""From ATen ops to the spec language. An op that is in no table goes through PyTorch's decomposition."""

from opsmith.torch.tracing.lowerings import indexing, layout, pointwise, reductions, rewrites, windows
from opsmith.torch.tracing.lowerings.table import LOWERINGS, REWRITES, WRITE_BACKS

__all__ = ["LOWERINGS", "REWRITES", "WRITE_BACKS"]
__all__ += ["indexing", "layout", "pointwise", "reductions", "rewrites", "windows"]
