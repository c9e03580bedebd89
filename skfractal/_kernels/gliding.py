"""The mean and mean square of a window's mass, as it glides over every position.

Windows are read from a summed-area table. A signal is an image of one row. In a volume, the sum of
the planes that a window spans glides with it, and is measured as an image.
"""

from functools import lru_cache

import numpy as np

from skfractal._kernels.buffers import Arrays, bare_kernel, flat_pair
from skfractal._kernels.grid import check_counted, check_room
from skfractal._kernels.partition import peak_masses
from skfractal._kernels.stack import Stack, refuse_by_size

_NO_MASK = np.empty(0, np.uint8)
_WHOLE_TABLE = 2**14
"""Up to this many pixels, all of an image's windows are read in one loop, not one for each row."""


def lacunarity(stack: Stack, r: np.ndarray) -> np.ndarray:
    """Return E[b²] / E[b]² as (n, sizes)."""
    check_room(stack.shape, r.max())
    # Powers of two bring the values near 1, exactly, so that their squares fit.
    scales = np.ldexp(1.0, np.minimum(-np.frexp(peak_masses(stack))[1], 1000))
    totals = np.zeros((3, len(stack.pixels), len(r)))
    if len(stack.shape) == 3:
        for s, size in enumerate(r):
            totals[..., s] = _glide_through_volumes(stack, scales, size)
    else:
        heights = r if len(stack.shape) == 2 else np.ones_like(r)
        _glide_over_images(stack, scales, (1, heights, r), totals)
    n_windows, masses, squares = totals
    check_counted(n_windows, r)
    refuse_by_size(masses == 0, r, "it has no mass in any window of size {size} that counts")
    return squares * n_windows / masses**2


def _glide_through_volumes(stack: Stack, scales: np.ndarray, size: int) -> np.ndarray:
    n, depth, *plane = stack.pixels.shape
    totals, sizes = np.zeros((3, n, 1)), np.array([size], np.int64)
    masses, seen = np.zeros((2, n, *plane))
    factors, ones = scales[:, np.newaxis, np.newaxis], np.ones(n)
    for z in range(depth):
        for place, change in [(z, np.add), (z - size, np.subtract)][: 1 + (z >= size)]:
            change(masses, stack.pixels[:, place] * factors, out=masses)
            if stack.visible is not None:
                change(seen, stack.visible[:, place], out=seen)
        if z + 1 >= size:
            layer = Stack(masses, None if stack.visible is None else seen)
            _glide_over_images(layer, ones, (size, sizes, sizes), totals)
    return totals[..., 0]


def _glide_over_images(
    stack: Stack, scales: np.ndarray, sides: tuple[int, np.ndarray, np.ndarray], totals: np.ndarray
) -> None:
    """Add the number of windows, their masses and the squares of those to ``totals``."""
    pixels, visible, (n_planes, heights, widths) = stack.pixels, stack.visible, sides
    height, width = pixels[0].size // pixels.shape[-1], pixels.shape[-1]
    block = height if height * width <= _WHOLE_TABLE else 1
    depth = height + 1 if block > 1 else int(heights.max()) + 1
    # Tables of 32 bits may wrap around, as long as no window does.
    heaviest = 256**pixels.itemsize * int(heights.max()) * int(widths.max())
    is_narrow = pixels.dtype.kind == "u" and heaviest <= 2**31
    tables = np.zeros((2, (depth + 1) * (width + 1)), np.int32 if is_narrow else np.float64)
    mask = flat_pair(_NO_MASK if visible is None else visible)
    windows = heights, widths, n_planes / 2 * heights * widths, _room(width, block)
    images = flat_pair(pixels), mask, height, width
    _glide(images, None if is_narrow else scales, windows, tables, totals)


@lru_cache(maxsize=8)
def _room(width: int, n_rows: int) -> np.ndarray:
    """Return how wide a window can be at each place in some rows of a table."""
    return np.tile(np.arange(width, -1, -1, dtype=np.int32), n_rows)


@bare_kernel(fastmath={"reassoc", "contract"})
def _glide(
    images: tuple[Arrays, Arrays, int, int],
    scales: np.ndarray | None,
    windows: Arrays,
    tables: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Extend the tables by a block of rows, then read the windows that end in it.

    The tables are rings of the last few rows, laid end to end.
    """
    (pixels, visible, height, width), (heights, widths, least_seen, room) = images, windows
    masses, areas = tables[0], tables[1]
    stride, is_masked = width + 1, len(visible[0]) + len(visible[1]) > 0
    depth, block = len(masses) // stride - 1, len(room) // stride
    for i in range(totals.shape[1]):
        for x in range(stride):
            masses[x] = areas[x] = 0
        for first in range(0, height, block):
            below = first % depth
            for y in range(first, first + block):
                above, below = below, below + 1 if below + 1 < depth else 0
                row = (i * height + y) * width, above * stride, below * stride, width
                _extend(masses, pixels, np.int64(1) if scales is None else scales[i], *row)
                if is_masked:
                    _extend(areas, visible, np.int64(1) if scales is None else 1.0, *row)
            for s in range(len(widths)):
                size, n_rows = widths[s], min(first + block + 1 - heights[s], block)
                if n_rows <= 0:
                    continue
                bottom = below + 1 - n_rows
                top = bottom - heights[s] + (depth if bottom < heights[s] else 0)
                a, b = np.uint64(top * stride), np.uint64(bottom * stride)
                least, count, total, squares = least_seen[s], 0.0, 0.0, 0.0
                for j in range(np.uint64(n_rows * stride - size)):
                    counts = room[j] >= np.int32(size)
                    mass = _window(masses, a + j, b + j, np.uint64(size))
                    if is_masked:
                        seen = _window(areas, a + j, b + j, np.uint64(size))
                        counts = counts & (seen >= least)
                        mass /= seen if seen > 1 else 1.0
                        count += np.float64(counts)
                    mass *= np.float64(counts)
                    total += mass
                    squares += mass * mass
                totals[0, i, s] += count if is_masked else n_rows * (stride - size)
                totals[1, i, s] += total
                totals[2, i, s] += squares


@bare_kernel(fastmath=False)
def _extend(
    table: np.ndarray, pixels: Arrays, scale: float, row: int, above: int, below: int, width: int
) -> None:
    """Add a row of pixels to a summed-area table. The sums are whole if the scale is."""
    narrow, wide = pixels
    total = 0 * scale
    for x in range(width):
        at = np.uint64(row + x)
        total += (narrow[at] if len(narrow) else wide[at]) * scale
        table[np.uint64(below + x + 1)] = table.dtype.type(table[np.uint64(above + x + 1)] + total)


@bare_kernel(fastmath=False, forceinline=True)
def _window(table: np.ndarray, top: int, bottom: int, size: int) -> float:
    mass = (table[bottom + size] - table[top + size]) - (table[bottom] - table[top])
    return np.float64(table.dtype.type(mass))
