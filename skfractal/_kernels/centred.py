"""The masses of boxes centred on a shape's own pixels, which is known as the sandbox method.

A grid cuts slivers off a shape, and they rule every negative q. A box around one of its pixels
cannot be a sliver. With m the pixels in such a box, each stands for 1 / m of a box of a grid.
"""

from math import prod

import numpy as np

from skfractal._kernels.grid import as_planes, check_counted, starts_of
from skfractal._kernels.moments import bin_masses
from skfractal._kernels.occupied import longest_sides, shape_bounds
from skfractal._kernels.partition import NO_MASS, BinnedMasses
from skfractal._kernels.stack import Stack, bare_kernel, refuse


def weigh_centred_boxes(shapes: Stack, sizes: tuple[int, ...]) -> BinnedMasses:
    """Weigh a box of each whole size around every pixel of each shape.

    Near the edge of the shape's bounding box, a box is moved inwards until it fits. Under a mask
    it counts if half of it is visible, and its mass is scaled to all of it and rounded.
    """
    r = np.array(sizes, np.int64)
    planes, bounds = as_planes(shapes.pixels), shape_bounds(shapes.pixels)
    refuse(longest_sides(bounds) == 0, NO_MASS)
    visible = None if shapes.visible is None else as_planes(shapes.visible)
    n, depth, height, width = planes.shape
    starts = starts_of(np.array([prod(min(size, s) for s in shapes.shape) + 1 for size in r]))
    frequencies = np.zeros((n, starts[-1]), np.int32)
    sums = np.int32 if visible is None else np.int64
    table = np.zeros((min(r.max(), depth) + 1, height + 1, width + 1), sums)
    centres, band = np.empty(width + 1, np.int64), np.empty(width + 1, sums)
    _count_masses(planes, visible, bounds, r, starts, table, centres, band, frequencies)

    # A box that does not count was given the mass 0.
    n_centres = np.add.reduceat(frequencies, starts[:-1], axis=1)
    n_counted = n_centres - frequencies[:, starts[:-1]]
    check_counted(n_counted, r)
    occurs = frequencies.max(axis=0) > 0
    occurs[starts[:-1]] = False
    places = np.flatnonzero(occurs)
    masses = places - starts[starts.searchsorted(places, "right") - 1].astype(np.float64)
    weights = np.ascontiguousarray(frequencies[:, places] / masses)
    runs = np.arange(n * len(r)).reshape(n, -1)
    moments = bin_masses(masses * (weights > 0), places.searchsorted(starts), runs, weights)
    return BinnedMasses(r.astype(np.float64), *moments, n_centres / n_counted)


@bare_kernel
def _count_masses(
    shapes: np.ndarray,
    visible: np.ndarray | None,
    bounds: np.ndarray,
    r: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    centres: np.ndarray,
    band: np.ndarray,
    frequencies: np.ndarray,
) -> None:
    """Count the boxes of each size and mass.

    ``table`` is a ring of the last few planes of a summed-area table. Under a mask, the high half
    of each sum counts the visible pixels.
    """
    n, _, height, width = shapes.shape
    n_planes = len(table)
    for i in range(n):
        front, top, left = bounds[i, 0, 0], bounds[i, 0, 1], bounds[i, 0, 2]
        back, bottom, right = bounds[i, 1, 0], bounds[i, 1, 1], bounds[i, 1, 2]
        summed = front
        for y in range(height + 1):
            for x in range(width + 1):
                table[front % n_planes, y, x] = 0
        for z in range(front, back):
            for s in range(len(r)):
                while summed < _span(z, r[s], front, back)[1]:
                    before, after = table[summed % n_planes], table[(summed + 1) % n_planes]
                    for y in range(height):
                        total = np.int64(0)
                        for x in range(width):
                            total += np.int64(shapes[i, summed, y, x])
                            if visible is not None:
                                total += np.int64(visible[i, summed, y, x]) << 32
                            after[y + 1, x + 1] = total
                        for x in range(width + 1):
                            after[y + 1, x] += before[y + 1, x] + after[y, x] - before[y, x]
                    summed += 1
            for y in range(top, bottom):
                n_centres = np.int64(0)
                for x in range(width):
                    centres[np.uint64(n_centres)] = x
                    n_centres += np.int64(shapes[i, z, y, x])
                for s in range(len(r) if n_centres else 0):
                    size, counts = r[s], frequencies[i, starts[s] :]
                    (z0, z1), (y0, y1) = _span(z, size, front, back), _span(y, size, top, bottom)
                    a, b = table[z0 % n_planes], table[z1 % n_planes]
                    for x in range(width + 1):
                        band[x] = b[y1, x] - b[y0, x] - a[y1, x] + a[y0, x]
                    for k in range(n_centres):
                        x0, x1 = _span(centres[k], size, left, right)
                        mass = band[np.uint64(x1)] - band[np.uint64(x0)]
                        if visible is not None:
                            area, seen = (z1 - z0) * (y1 - y0) * (x1 - x0), mass >> 32
                            scaled = (mass & 0xFFFFFFFF) * area / seen + 0.5
                            mass = np.int64(scaled) if 2 * seen >= area else 0
                        counts[np.uint64(mass)] += 1


@bare_kernel
def _span(centre: int, size: int, start: int, stop: int) -> tuple[int, int]:
    """Return the ends of a box around a pixel, moved and then cut to lie between two bounds."""
    size = size if size < stop - start else stop - start
    first = centre - (size >> 1)
    first = first if first > start else start
    first = first if first < stop - size else stop - size
    return first, first + size
