"""Declare a GPU op once; get a proved backward, kernels, headers and bindings."""

from pkgutil import extend_path

# In a checkout the generated bindings lie under a second source root.
__path__ = extend_path(__path__, __name__)

__version__ = "0.1.0"
