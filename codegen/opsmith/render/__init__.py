"""From specs and their plans to the text of the generated tree."""

from opsmith.render.project import render_project
from opsmith.render.tree import check_tree, write_tree

__all__ = ["check_tree", "render_project", "write_tree"]
