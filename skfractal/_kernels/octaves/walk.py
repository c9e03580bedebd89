"""Moved to ``_kernels.texture.surfaces``."""

from skfractal._kernels.texture.surfaces import side_needed

__all__ = ["side_needed"]
