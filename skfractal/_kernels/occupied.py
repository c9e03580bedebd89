"""How many boxes of each size a shape occupies, in one, two or three dimensions.

One pass adds up the planes of an image. Wherever a layer of boxes ends, a summed-area table of that
running total gives the pixels in each box, so memory is that of one plane whatever the sizes.
"""

import numpy as np

from skfractal._kernels.buffers import Arrays, bare_kernel
from skfractal._kernels.grid import ON_PIXEL_EDGE, area_factors, as_planes, check_room, starts_of
from skfractal._kernels.stack import Stack, frozen


def shape_bounds(shapes: np.ndarray) -> np.ndarray:
    """Return where each shape starts and stops along the axes of ``as_planes``, as (n, 2, 3).

    An empty shape starts and stops at 0.
    """
    bounds = np.zeros((len(shapes), 2, 3), np.int64)
    _find_bounds(as_planes(shapes), bounds)
    return bounds


def longest_sides(bounds: np.ndarray) -> np.ndarray:
    """Return the longest side of each shape's bounding box."""
    return (bounds[:, 1] - bounds[:, 0]).max(axis=1)


def count_occupied_boxes(
    shapes: Stack, r: np.ndarray, edges: str, shift: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Count, as (n, sizes), the boxes that hold some of each shape, whose pixels are 0 or 1.

    With "rescale" and "keep", the grid covers the image. With "auto" it covers the shape's
    ``bounds``, so that margins do not matter. Whole boxes are counted there, and scaled up by the
    share of the shape that lies outside them, to at most the count with partial boxes. ``shift``
    moves each grid by a share of its box.
    """
    planes = as_planes(shapes.pixels)
    if edges != "auto":
        check_room(shapes.shape, r.max())
        bounds = np.zeros((len(planes), 2, 3), np.int64)
        bounds[:, 1] = planes.shape[1:]

    _, _, height, width = planes.shape
    sums = np.int32 if shapes.visible is None else np.int64
    starts = starts_of((height // r + 2) * (width // r + 2))
    tallies = np.zeros((6, len(planes), len(r)))
    visible = None if shapes.visible is None else as_planes(shapes.visible)
    grids = frozen(bounds), r, (shift * r + ON_PIXEL_EDGE).astype(np.int64), starts
    tables = np.empty((height, width), sums), np.zeros((height + 1, width + 1), sums)
    work = *tables, np.empty(starts[-1], sums), np.empty((len(r), 2), np.int64), tallies
    _tally(planes, visible, grids, edges == "keep", work)
    n_counted, n_occupied, visible_share, n_inside, n_touched, n_pixels = tallies
    if edges == "auto":
        scaled = visible_share * n_pixels / np.maximum(n_inside, 1)
        return np.where(n_inside > 0, np.minimum(scaled, n_touched), n_touched)
    return n_occupied * area_factors(shapes, r, edges == "keep", n_counted)


@bare_kernel
def _find_bounds(shapes: np.ndarray, bounds: np.ndarray) -> None:
    n, depth, height, width = shapes.shape
    for i in range(n):
        front, back, top, bottom, left, right = depth, 0, height, 0, width, 0
        for z in range(depth):
            for y in range(height):
                found = np.uint8(0)
                for x in range(width):
                    found = np.uint8(found | shapes[i, z, y, x])
                if found:
                    front, back = front if back else z, z + 1
                    top, bottom = min(top, y), max(bottom, y + 1)
                    start, stop = 0, width
                    while start < left and not shapes[i, z, y, start]:
                        start += 1
                    while stop > right and not shapes[i, z, y, stop - 1]:
                        stop -= 1
                    left, right = start, stop
        if back:
            bounds[i, 0, 0], bounds[i, 0, 1], bounds[i, 0, 2] = front, top, left
            bounds[i, 1, 0], bounds[i, 1, 1], bounds[i, 1, 2] = back, bottom, right


@bare_kernel
def _first_line(start: int, stop: int, size: int, offset: int) -> int:
    """Return where the first box ends. A shifted grid still leaves room for one whole box."""
    offset = min(offset, stop - start - size)
    return min(start + (offset if offset > 0 else size), stop)


@bare_kernel
def _tally(
    shapes: np.ndarray, visible: np.ndarray | None, grids: Arrays, keep_partial: bool, work: Arrays
) -> None:
    """Fill ``tallies``. Under a mask, the high half of each sum counts the visible pixels.

    ``layers`` has the planes at which each size's current layer of boxes starts and stops, and
    ``before`` the sums that lie in front of those boxes.
    """
    (bounds, r, offsets, starts), (running, table, before, layers, tallies) = grids, work
    height, width = running.shape
    for i in range(len(shapes)):
        front, top, left = bounds[i, 0, 0], bounds[i, 0, 1], bounds[i, 0, 2]
        back, bottom, right = bounds[i, 1, 0], bounds[i, 1, 1], bounds[i, 1, 2]
        for s in range(len(r)):
            layers[s, 0], layers[s, 1] = front, _first_line(front, back, r[s], offsets[s])
        for z in range(front, back):
            for y in range(height):
                for x in range(width):
                    mark = np.int64(shapes[i, np.uint64(z), y, x])
                    if visible is not None:
                        mark += np.int64(visible[i, np.uint64(z), y, x]) << 32
                    running[y, x] = (running[y, x] if z > front else 0) + mark
            summed = False
            for s in range(len(r)):
                if layers[s, 1] != z + 1:
                    continue
                for y in range(0 if summed else height):
                    total = 0
                    for x in range(width):
                        total += running[y, x]
                        table[y + 1, x + 1] = total
                    for x in range(width + 1 if y else 0):
                        table[y + 1, x] += table[y, x]
                summed = True

                size, box = r[s], np.uint64(starts[s])
                later = -1 if layers[s, 0] > front else 0  # all bits, unless nothing lies in front
                across = min(size, right - left)
                whole = min(size, back - front) * min(size, bottom - top) * across
                n_counted = n_occupied = n_seen = n_inside = n_touched = n_pixels = 0
                y0, y1 = top, _first_line(top, bottom, size, offsets[s])
                while y0 < bottom:
                    upper, lower = np.uint64(y0), np.uint64(y1)
                    section = (z + 1 - layers[s, 0]) * (y1 - y0)
                    x0, x1 = left, _first_line(left, right, size, offsets[s])
                    to_left = table[lower, left] - table[upper, left]
                    while x0 < right:  # a run of boxes of one width: the first, inner or last ones
                        step = x1 - x0
                        n_boxes = (right - x0) // size if step == size else 1
                        area, n_hit, n_within = section * step, 0, 0
                        is_taken = keep_partial or area == whole
                        for k in range(1, n_boxes + 1):
                            side = np.uint64(x0 + k * step)
                            to_right = table[lower, side] - table[upper, side]
                            inside = to_right - to_left - (before[box] & later)
                            before[box], to_left = to_right - to_left, to_right
                            box += np.uint64(1)
                            if visible is not None:
                                seen, inside = inside >> 32, inside & 0xFFFFFFFF
                                counts = is_taken & (2 * seen >= area)
                                n_counted += counts
                                n_occupied += counts & (inside > 0)
                                n_seen += seen * (counts & (inside > 0))
                                n_inside += inside * counts
                            n_hit += inside > 0
                            n_within += inside
                        if visible is None and is_taken:
                            n_counted, n_occupied = n_counted + n_boxes, n_occupied + n_hit
                            n_inside += n_within
                        n_touched, n_pixels = n_touched + n_hit, n_pixels + n_within
                        x0 += n_boxes * step
                        x1 = min(x0 + size, right)
                    y0, y1 = y1, min(y1 + size, bottom)
                layers[s, 0], layers[s, 1] = z + 1, min(z + 1 + size, back)
                tallies[0, i, s] += n_counted
                tallies[1, i, s] += n_occupied
                tallies[2, i, s] += n_occupied if visible is None else n_seen / whole
                tallies[3, i, s] += n_inside
                tallies[4, i, s] += n_touched
                tallies[5, i, s] += n_pixels
