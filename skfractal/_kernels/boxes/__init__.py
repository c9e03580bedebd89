"""Grids of boxes, and what covers an image at each size."""
