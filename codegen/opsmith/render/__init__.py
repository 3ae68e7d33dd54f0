"""From specs and their plans to the text of the generated tree."""

from opsmith.render.tree import check_tree, write_tree

__all__ = ["check_tree", "write_tree"]
