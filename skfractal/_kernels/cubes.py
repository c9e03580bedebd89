"""How many cubes of each size cover the surface that brightness makes.

The counts follow from the darkest and the brightest pixel of every box. To find those, a table
holds the greatest value in the square, or cube, at every pixel. Its side doubles with one pass
along each axis, and a few squares that may overlap then cover any box. The least values are the
greatest of the negative image.
"""

from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from skfractal._kernels.box_sums import box_sums
from skfractal._kernels.buffers import Arrays, aligned_zeros, bare_kernel, flat_pair
from skfractal._kernels.grid import Boxes, area_factors, as_planes, check_room, lay_boxes, starts_of
from skfractal._kernels.stack import Stack, frozen
from skfractal._kernels.tones import sample_pixels

SLAB_BYTES = 3 * 2**16
"""How many bytes of pixels to take at once, so that their tables stay in the processor's cache."""
_AXES = {1: (2,), 2: (0, 2), 3: (0, 1, 2)}  # which of planes, rows and columns an image has
_LARGEST_SQUARE = 16
_WHOLE_NUMBER = 1e-9


class Extrema(NamedTuple):
    """The values of the boxes of some images. A box that a mask leaves out has 0 and 0."""

    values: np.ndarray
    """(2, n, boxes): maxima and minima, size after size."""
    starts: np.ndarray
    """Size ``s`` has the boxes ``starts[s]:starts[s + 1]``."""
    n_counted: np.ndarray
    factors: np.ndarray
    """c(r), as (n, sizes)."""


class _Grids(NamedTuple):
    starts: np.ndarray
    margins: list[tuple[int, int]]
    """How far partial boxes reach outside the image, along each of its axes."""
    table: np.ndarray
    """A row for each size, from small squares to large: the origin, number and side of the boxes
    along each of planes, rows and columns, and then their start."""
    squares: tuple[int, ...]
    """The side of the squares that cover the boxes of each of those rows."""


def narrowed(stack: Stack, to_8_bit: np.ndarray) -> tuple[Stack, np.ndarray]:
    """Turn floats that hold 8-bit images into uint8, which counts the same and much faster.

    ``to_8_bit`` brings each image's values to the 8-bit scale, and is returned to match.
    """
    if slack := _slack(stack.pixels):
        sample = sample_pixels(stack.pixels) * to_8_bit[:, np.newaxis]
        if (np.abs(sample - np.rint(sample)) <= slack * sample).all():
            levels = np.empty(stack.pixels.shape, np.uint8)
            rows = levels.reshape(len(levels), -1)
            if _as_levels(flat_pair(stack.pixels), to_8_bit, slack, rows):
                return stack._replace(pixels=frozen(levels)), np.ones(len(levels))
    return stack, to_8_bit


def find_extrema(stack: Stack, boxes: Boxes) -> Extrema:
    """Find the greatest and the least visible value in every box."""
    check_room(stack.shape, max(boxes.r))
    grids = _lay_out(stack.shape, boxes)
    pixels, visible, starts = stack.pixels, stack.visible, grids.starts
    if boxes.keep_partial:  # a partial box is a whole one on an image whose edges are repeated
        pixels = np.pad(pixels, [(0, 0), *grids.margins], "edge")
        visible = None if visible is None else np.pad(visible, [(0, 0), *grids.margins], "edge")
    values = _scan(pixels, visible, grids)

    n_counted = np.zeros((len(pixels), len(boxes.r)), np.int64)
    if stack.visible is None:
        n_counted += starts[1:] - starts[:-1]
    else:
        _leave_out_hidden(stack.visible, boxes, values, starts, n_counted)
    factors = area_factors(stack, boxes.r, boxes.keep_partial, n_counted)
    return Extrema(values, starts, n_counted, factors)


def count_cubes(extrema: Extrema, to_8_bit: np.ndarray, cubes_per_level: np.ndarray) -> np.ndarray:
    """Return N(r) as (n, sizes), given pj / r for each size."""
    values, starts, n_counted, factors = extrema
    counts, scales = np.empty(factors.shape), (frozen(to_8_bit), cubes_per_level)
    _count(flat_pair(values), frozen(starts), scales, _slack(values), counts)
    return (counts + n_counted) * factors


def _slack(values: np.ndarray) -> float | None:
    """Return by what share a float such as k / 255 may miss grey level k."""
    return {"f": 2.0**-23, "d": 2.0**-50}.get(values.dtype.char)


@lru_cache(maxsize=256)
def _lay_out(shape: tuple[int, ...], boxes: Boxes) -> _Grids:
    r = np.array(boxes.r, np.int64)
    table, margins = np.zeros((len(r), 10), np.int64), []
    table[:, 3:9] = 1
    for axis, length in zip(_AXES[len(shape)], shape, strict=True):
        origins, counts = lay_boxes(length, boxes)
        before = -int(min(origins.min(), 0))
        margins.append((before, max(int((origins + counts * r).max()) - length, 0)))
        table[:, axis], table[:, 3 + axis], table[:, 6 + axis] = origins + before, counts, r
    starts = starts_of(table[:, 3:6].prod(axis=1))
    table[:, 9] = starts[:-1]
    sides = 1 << np.frexp(np.minimum(r, _LARGEST_SQUARE))[1] - 1
    order = sides.argsort(kind="stable")
    return _Grids(starts, margins, table[order], tuple(sides[order].tolist()))


def _scan(pixels: np.ndarray, visible: np.ndarray | None, grids: _Grids) -> np.ndarray:
    """Go through the images in slabs of planes, which overlap by the largest square."""
    planes, axes = as_planes(pixels), _AXES[pixels.ndim - 1]
    is_float = pixels.dtype.kind == "f"
    n, depth, height, width = planes.shape
    passes = _plan_passes(grids.squares, axes, height, width)
    overlap = max(grids.squares) - 1 if 0 in axes else 0
    step = max(SLAB_BYTES // planes[:, 0].nbytes - overlap, 2 * overlap, 1)
    step = depth if step + overlap >= depth or n > 1 else step
    tables = aligned_zeros(2, -(-planes[:, : step + overlap].size // 32) * 64, dtype=pixels.dtype)
    # A value's negative is white less that value. No visible value is below the lowest.
    ends = (0, -np.inf) if is_float else (256**pixels.itemsize - 1, 0)
    white, lowest = np.array(ends, pixels.dtype)
    values = np.full((2, n, grids.starts[-1]), lowest)
    for first in range(0, depth, step):
        part = np.s_[:, first : first + step + overlap]
        highs = lows = frozen(planes[part]).reshape(-1)
        if visible is not None:
            shown = as_planes(visible)[part].reshape(-1)
            if is_float:
                highs, lows = (frozen(np.where(shown, highs, end)) for end in (lowest, -lowest))
            else:  # hidden pixels are 0 already
                lows = frozen(highs | (shown ^ 1) * white)
        extent = *planes[part].shape, first, step
        _scan_slab((highs, lows), white, extent, (passes, grids.table), (tables, values))
    np.subtract(white, values[1], out=values[1])
    return values


@lru_cache(maxsize=256)
def _plan_passes(
    squares: tuple[int, ...], axes: tuple[int, ...], height: int, width: int
) -> np.ndarray:
    """Return a row for each pass over a slab.

    It holds two shifts by which to extend the squares, their sides after that, and the range of
    grids that they are then ready to cover.
    """
    strides = [(height * width, width, 1)[axis] for axis in axes]
    passes, reached = [], 1
    for side in sorted(set(squares)):
        reaches = range(reached.bit_length() - 1, side.bit_length() - 1)
        shifts = [stride << k for k in reaches for stride in strides] or [0]
        sides = [side if axis in axes else 1 for axis in range(3)]
        for a, b in zip_longest(shifts[::2], shifts[1::2], fillvalue=0):
            passes.append([a, b, *sides, 0, 0])
        passes[-1][-2:] = squares.index(side), squares.index(side) + squares.count(side)
        reached = side
    return np.array(passes, np.int64)


@bare_kernel
def _scan_slab(
    slab: Arrays, white: float, extent: tuple[int, ...], plan: Arrays, work: Arrays
) -> None:
    """Make all the passes over a slab and its negative, which lie end to end in one of two tables.

    Indices are unsigned, which numba need not test.
    """
    (highs, lows), (passes, grids), (tables, values) = slab, plan, work
    n, depth, height, width, first, n_planes = extent
    size = np.uint64(len(highs))
    for p in range(len(passes)):
        u, v = np.uint64(passes[p, 0]), np.uint64(passes[p, 1])
        old, table = tables[p % 2], tables[1 - p % 2]
        # Squares that run over an edge are wrong, and never read.
        for x in range(np.uint64(0) if p else size - u - v):
            table[x] = _greatest(highs[x], highs[x + u], highs[x + v], highs[x + u + v])
            near, far = min(lows[x], lows[x + u]), min(lows[x + v], lows[x + u + v])
            table[size + x] = white - min(near, far)
        for x in range(size + size - u - v if p else np.uint64(0)):
            table[x] = _greatest(old[x], old[x + u], old[x + v], old[x + u + v])

        # Fold into each box the squares that cover it and start in this slab, four at a time.
        side_z, side_y, side_x = passes[p, 2], passes[p, 3], passes[p, 4]
        for s in range(passes[p, 5], passes[p, 6]):
            n_down, n_across = grids[s, 4], grids[s, 5]
            size_z, size_y, size_x = grids[s, 6], grids[s, 7], grids[s, 8]
            for kz in range(grids[s, 3]):
                front = grids[s, 0] + kz * size_z - first
                for dz in range(0, size_z if -size_z < front < n_planes else 0, 2 * side_z):
                    z0 = front + min(dz, size_z - side_z)
                    z1 = front + min(dz + side_z, size_z - side_z)
                    z0, z1 = z0 if z0 >= 0 else z1, z1 if z1 < n_planes else z0
                    if z0 < 0 or z1 < 0 or z0 >= n_planes:
                        continue
                    below = np.uint64((z1 - z0) * height * width)
                    for i in range(n):
                        for ky in range(n_down):
                            box = np.uint64(grids[s, 9] + (kz * n_down + ky) * n_across)
                            for dy in range(0, size_y, side_y):
                                y = grids[s, 1] + ky * size_y + min(dy, size_y - side_y)
                                row = ((i * depth + z0) * height + y) * width + grids[s, 2]
                                for dx in range(0, size_x, 2 * side_x):
                                    a = np.uint64(row + min(dx, size_x - side_x))
                                    b = np.uint64(row + min(dx + side_x, size_x - side_x))
                                    for k in range(box, box + np.uint64(n_across)):
                                        _fold(table, a, b, below, values[0, i], k)
                                        _fold(table, a + size, b + size, below, values[1, i], k)
                                        a, b = a + np.uint64(size_x), b + np.uint64(size_x)


@bare_kernel
def _fold(table: np.ndarray, a: int, b: int, below: int, boxes: np.ndarray, k: int) -> None:
    boxes[k] = max(boxes[k], _greatest(table[a], table[b], table[a + below], table[b + below]))


@bare_kernel
def _greatest(a: float, b: float, c: float, d: float) -> float:
    return max(max(a, b), max(c, d))


def _leave_out_hidden(
    visible: np.ndarray, boxes: Boxes, values: np.ndarray, starts: np.ndarray, n_counted: np.ndarray
) -> None:
    filled = starts[:-1].copy()
    for weights, strip_starts, sizes, counts in box_sums(visible, boxes, None):
        n_counted[:, sizes] += counts
        lengths = strip_starts[1:] - strip_starts[:-1]
        images, hidden = np.divmod(np.flatnonzero(weights == 0), weights.shape[1])
        hidden += (filled[sizes] - strip_starts[:-1]).repeat(lengths)[hidden]
        values[:, images, hidden] = 0
        filled[sizes] += lengths


@bare_kernel
def _as_levels(pixels: Arrays, to_8_bit: np.ndarray, slack: float, levels: np.ndarray) -> bool:
    narrow, wide = pixels
    n_missed = 0
    for i in range(len(levels)):
        factor, first = to_8_bit[i], np.uint64(i * levels.shape[1])
        for x in range(np.uint64(levels.shape[1])):
            level = (narrow[first + x] if len(narrow) else wide[first + x]) * factor
            whole = np.rint(level)
            fits = (abs(level - whole) <= slack * level) & (whole <= 255)
            levels[i, x] = np.int32(whole if fits else 0.0)
            n_missed += not fits
    return n_missed == 0


@bare_kernel(fastmath={"reassoc"})
def _count(
    values: Arrays, starts: np.ndarray, scales: Arrays, slack: float | None, counts: np.ndarray
) -> None:
    """Sum, for each size, the cubes that boxes need above their lowest."""
    (narrow, wide), (to_8_bit, cubes_per_level) = values, scales
    minima = np.uint64(len(counts) * starts[-1])
    for i in range(len(counts)):
        for s in range(len(cubes_per_level)):
            total, first = 0.0, i * starts[-1]
            for j in range(np.uint64(first + starts[s]), np.uint64(first + starts[s + 1])):
                high = float(narrow[j] if len(narrow) else wide[j])
                low = float(narrow[minima + j] if len(narrow) else wide[minima + j])
                top = _layer(high, to_8_bit[i], cubes_per_level[s], slack)
                total += top - _layer(low, to_8_bit[i], cubes_per_level[s], slack)
            counts[i, s] = total


@bare_kernel(fastmath=False)
def _layer(value: float, to_8_bit: float, cubes_per_level: float, slack: float | None) -> float:
    level = value * to_8_bit
    if slack is not None:
        level = np.rint(level) if abs(level - np.rint(level)) <= slack * abs(level) else level
    return np.floor(level * cubes_per_level + _WHOLE_NUMBER)
