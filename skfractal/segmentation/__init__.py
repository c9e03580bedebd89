"""A class for each pixel."""

from skfractal.segmentation._segmenter import FractalSegmenter

__all__ = ["FractalSegmenter"]
