"""Textbook formulas, and what is needed to measure their accuracy."""
