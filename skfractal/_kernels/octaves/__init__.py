"""Moved to ``_kernels.texture``."""
