"""Bands as cosine components, at half the resolution.

For red, green and blue they are brightness, red against blue, and green against both. The bands of
real images are much alike, so this nearly decorrelates them, whatever their number.
"""

from functools import cache

import numpy as np
from scipy.fft import dct

from skfractal._kernels.octaves.surfaces import Stretch, new_surface
from skfractal._kernels.stack import frozen
from skfractal._runtime.jit import kernel

MOST_COMPONENTS = 8

_ALL_VISIBLE = frozen(np.empty((0, 0, 0), np.uint8))


def n_components(n_bands: int) -> int:
    return min(n_bands, MOST_COMPONENTS)


def halved_components(
    bands: np.ndarray, visible: np.ndarray | None, stretch: Stretch, n_bands: int
) -> np.ndarray:
    """Return surfaces of the components' means over 2 × 2 boxes, one image's after another's.

    ``bands`` is (image, row, column, band). A single band stands for ``n_bands`` equal ones.
    """
    count, height, width, n_given = bands.shape
    basis = _cosines(n_bands) if n_given > 1 else _cosines(n_bands).sum(axis=1, keepdims=True)
    surfaces = new_surface(count * len(basis), height // 2, width // 2)
    rows = frozen(bands).reshape(count, height, -1)
    mask = _ALL_VISIBLE if visible is None else frozen(visible)
    _project(rows, mask, stretch.low, 1 / stretch.unit, basis, surfaces)
    return surfaces


@cache
def _cosines(n_bands: int) -> np.ndarray:
    """Return orthogonal rows of weights, the first of which takes the mean of the bands."""
    waves = dct(np.eye(n_bands), norm="ortho", axis=0)[: n_components(n_bands)]
    return (waves / np.sqrt(n_bands)).astype(np.float32)


@kernel
def _project(
    rows: np.ndarray,
    visible: np.ndarray,
    low: np.ndarray,
    scale: np.ndarray,
    basis: np.ndarray,
    surfaces: np.ndarray,
) -> None:
    """Write the weighted sums of the boxes' mean bands; NaN where less than half a box shows."""
    n_made, n_bands = basis.shape
    width = rows.shape[2] // n_bands // 2
    pairs = np.empty(rows.shape[2], np.float32)
    box, shares = np.empty(width, np.float32), np.full(width, 0.25, np.float32)
    for image in range(len(rows)):
        offset, factor = low[image], scale[image]
        for y in range(rows.shape[1] // 2):
            upper, lower = rows[image, 2 * y], rows[image, 2 * y + 1]
            if len(visible):
                above, below = visible[image, 2 * y], visible[image, 2 * y + 1]
                for i in range(len(pairs)):
                    first = (upper[i] - offset) * factor if above[i // n_bands] else 0.0
                    second = (lower[i] - offset) * factor if below[i // n_bands] else 0.0
                    pairs[i] = first + second
                for x in range(width):
                    area = above[2 * x] + above[2 * x + 1] + below[2 * x] + below[2 * x + 1]
                    shares[x] = 1 / area if area >= 2 else np.nan
            else:
                for i in range(len(pairs)):
                    pairs[i] = (upper[i] - offset) * factor + (lower[i] - offset) * factor
            for band in range(n_bands):
                # Unsigned indices spare numba its test for negative ones.
                left, step = np.uintp(band), np.uintp(n_bands)
                for x in range(width):
                    box[x] = pairs[left] + pairs[left + step]
                    left += step + step
                for k in range(n_made):
                    made, weight = surfaces[image * n_made + k, y], basis[k, band]
                    for x in range(width):
                        made[x] = (made[x] if band else np.float32(0)) + weight * shares[x] * box[x]
