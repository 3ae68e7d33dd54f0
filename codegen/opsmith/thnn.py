"""THNN's activation functions. Each also has a leading underscore, as THNN's documentation spells it."""

from opsmith.compat.thnn import *  # noqa: F403
from opsmith.compat.thnn import __all__ as __all__

globals().update({f"_{name}": globals()[name] for name in __all__ if name != "Generator"})
