"""Two filters of Metal Performance Shaders."""

from opsmith.compat.mps import Region, log_softmax_gradient, mean_and_variance

__all__ = ["Region", "log_softmax_gradient", "mean_and_variance"]
