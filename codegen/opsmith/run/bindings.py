"""Generated bindings that exist only as text, as those of `opsmith.load` do."""

import copyreg
import sys
from types import ModuleType
from typing import Any

from opsmith import __version__
from opsmith.build.cache import digest
from opsmith.errors import OpsmithError
from opsmith.run.builder import Builder


def op_class(bindings: str) -> Any:
    """The class in an op's bindings. Its results are pickled with that text, which no import could find."""
    name = f"opsmith_bindings_{digest([bindings])[:16]}"
    if name not in sys.modules:
        module = ModuleType(name)
        vars(module).update(__file__=f"<{name}>", TEXT=bindings)
        exec(compile(bindings, f"<{name}>", "exec"), vars(module))
        for result_type in sys.modules.setdefault(name, module).OP.result_types:
            copyreg.pickle(result_type, lambda own: (_results, (bindings, type(own).__name__, *own)))
    return type(sys.modules[name].OP)


def _results(bindings: str, type_name: str, *arrays: Any) -> Any:
    return getattr(sys.modules[op_class(bindings).__module__], type_name)(*arrays)


def unpickled_op(version: str, bindings: str | type, builder: Builder, target: str | None) -> Any:
    # Bindings and sources fit only the calling convention of the version that generated them.
    if version != __version__:
        raise OpsmithError(
            f"opsmith {version} pickled this op, and this is {__version__}; load its spec again"
        )
    return (op_class(bindings) if isinstance(bindings, str) else bindings)(builder, target)
