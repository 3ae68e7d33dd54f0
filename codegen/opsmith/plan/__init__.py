"""Plan: from a forward and its backward to kernels, chosen by axis structure alone."""

from opsmith.plan.description import describe
from opsmith.plan.model import OpPlan
from opsmith.plan.planner import plan_op

__all__ = ["OpPlan", "describe", "plan_op"]
