"""Every op of the catalogue as a differentiable PyTorch function, and modules that use them.

`opsmith.torch.layer_norm(x, weight, bias, epsilon=1e-5)` takes the op's inputs, params and modes, and returns
its outputs. `register` gives the same for an op of one's own.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opsmith import ops
from opsmith.torch.chunked_loss import linear_cross_entropy
from opsmith.torch.fusing import fuse
from opsmith.torch.modules import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    GroupNorm,
    LayerNorm,
    PReLU,
    RMSNorm,
    replace_modules,
)
from opsmith.torch.patching import patch
from opsmith.torch.registry import register
from opsmith.torch.tracing import trace

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm", "PReLU", "RMSNorm"]
__all__ += ["fuse", "linear_cross_entropy", "patch", "register", "replace_modules", "trace"]
__all__ += ops.__all__

# All at once, since torch.compile cannot trace a registration. No library is built before its first call.
globals().update({name: register(getattr(ops, name)) for name in ops.__all__})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
