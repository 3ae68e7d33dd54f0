"""Calls a built library from Python. Memory is handled here, and shapes and launches in the library."""

from opsmith.run.abi import LaunchChoice
from opsmith.run.builder import Builder
from opsmith.run.library import Library
from opsmith.run.op import Array, Blend, Op, Out
from opsmith.run.prepared import PreparedCall

__all__ = ["Array", "Blend", "Builder", "LaunchChoice", "Library", "Op", "Out", "PreparedCall"]
