"""`opsmith test --against`: puts someone else's PyTorch function through a spec's cases."""

from opsmith.check.against.survey import check_function

__all__ = ["check_function"]
