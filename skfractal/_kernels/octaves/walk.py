"""Moved to ``_kernels.texture.octaves``."""

from skfractal._kernels.texture.octaves import side_needed

__all__ = ["side_needed"]
