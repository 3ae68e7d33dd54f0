"""Times kernels against a copy of the same bytes, and against whichever peers are installed."""
