"""Declare a GPU op once; get a proved backward, kernels, headers and bindings.

`__all__` is the whole public API, with the modules `ops`, `thnn`, `mps` and `torch`. The rest is internal.
"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# In a checkout the generated bindings lie under a second source root.
__path__ = extend_path(__path__, __name__)

__version__ = "0.1.0"

if TYPE_CHECKING:
    from opsmith.declaration import declare
    from opsmith.errors import BuildError, CallError, OpsmithError, SpecError
    from opsmith.loader import load
    from opsmith.run import Op
    from opsmith.verify.api import verify_formula

__all__ = ["BuildError", "CallError", "Op", "OpsmithError", "SpecError", "declare", "load", "verify_formula"]

# Nothing is imported before it is used: running an op must not cost SymPy, nor checking one NumPy.
_MODULES = ("mps", "ops", "thnn", "torch")
_HOMES = {"declare": "declaration", "load": "loader", "Op": "run", "verify_formula": "verify.api"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'errors')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
