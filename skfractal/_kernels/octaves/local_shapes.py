"""What a 3 × 3 window tells of a surface: how far it is an edge, a ridge, a spot or a saddle.

This is plain arithmetic, for arrays or for the lanes of a kernel.
"""

from typing import Any

import numpy as np

SHAPES = (
    "edge",
    "bright_ridge",
    "dark_ridge",
    "bright_spot",
    "dark_spot",
    "saddle",
    "convex",
    "concave",
)

# Shares of the local contrast. As they are relative, no measure depends on the unit of brightness.
FLOOR = 0.01
"""Added to every shape, so that rounding cannot decide whether a box is empty."""
LEVEL_GROUND = 0.02
"""A slope below this has no direction to speak of."""


def derivatives_of(window: list[list[Any]]) -> list[Any]:
    """Return dx, dy, dxx, dyy and dxy at the centre."""
    (above_left, above, above_right), (left, centre, right), (below_left, below, below_right) = (
        window
    )
    return [
        (right - left) * 0.5,
        (below - above) * 0.5,
        (right - centre) + (left - centre),
        (below - centre) + (above - centre),
        ((below_right - below_left) - (above_right - above_left)) * 0.25,
    ]


def shapes_of(dx: Any, dy: Any, dxx: Any, dyy: Any, dxy: Any) -> tuple[list[Any], Any, Any]:
    """Return SHAPES, slope × cos 2θ and slope × sin 2θ."""
    # The principal curvatures are bowl ± bend.
    bowl, stretch = (dxx + dyy) * 0.5, (dxx - dyy) * 0.5
    bend = np.sqrt(stretch * stretch + dxy * dxy)
    slope = np.sqrt(dx * dx + dy * dy)
    contrast = slope + abs(bowl) + bend

    # Twice the angle of the slope, and from it the curvature along the contour line.
    level = LEVEL_GROUND * contrast
    scale = 1 / (slope * slope + level * level + 1e-30)
    cosine, sine = (dx * dx - dy * dy) * scale, 2 * dx * dy * scale
    contour = bowl - (cosine * stretch + sine * dxy)

    ridges = np.minimum(-bowl, bend), np.minimum(bowl, bend)
    signed = *ridges, -bowl - bend, bowl - bend, bend - abs(bowl), -contour, contour
    floor = FLOOR * contrast
    shapes = [floor + slope, *(floor + np.maximum(shape, 0) for shape in signed)]
    return shapes, cosine * slope, sine * slope
