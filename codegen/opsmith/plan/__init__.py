"""Plan: from a program to kernels, chosen by axis structure alone."""

from opsmith.plan.description import describe
from opsmith.plan.model import OpPlan

__all__ = ["OpPlan", "describe"]
