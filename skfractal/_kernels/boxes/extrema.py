"""The darkest and brightest pixel of every box, from which any count of cubes follows.

Two tables hold the greatest and the least value in the square, or cube, at every pixel. Its side
doubles with one pass along each axis, and a few squares that may overlap then cover any box.
"""

from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from skfractal._kernels.boxes.grid import (
    Boxes,
    area_factors,
    as_planes,
    check_room,
    lay_boxes,
    plane_axes,
    starts_of,
)
from skfractal._kernels.masses.box_sums import box_sums, count_shown
from skfractal._kernels.stack import Stack, frozen
from skfractal._runtime.jit import kernel

SLAB_BYTES = 2**17
"""How many bytes of pixels to take at once, so that their tables stay in the processor's cache."""
_LARGEST_SIDE = 16


class Extrema(NamedTuple):
    """The values of the boxes of some images. A box that a mask leaves out has 0 and 0."""

    values: np.ndarray
    """(2, n, boxes): maxima and minima, size after size."""
    starts: np.ndarray
    """Size ``s`` has the boxes ``starts[s]:starts[s + 1]``."""
    n_counted: np.ndarray
    factors: np.ndarray
    """c(r), as (n, sizes)."""


class _Layout(NamedTuple):
    starts: np.ndarray
    margins: list[tuple[int, int]]
    """How far partial boxes reach outside the image, along each of its axes."""
    grids: np.ndarray
    """A row for each size, from small squares to large: the origin, number and side of the boxes
    along each of planes, rows and columns, and then their start."""
    squares: tuple[int, ...]
    """The side of the squares that cover the boxes of each of those rows."""


def find_extrema(stack: Stack, boxes: Boxes) -> Extrema:
    """Find the greatest and the least visible value in every box."""
    check_room(stack.shape, max(boxes.r))
    layout = _lay_out(stack.shape, boxes)
    pixels, visible, starts = stack.pixels, stack.visible, layout.starts
    if boxes.keep_partial:  # a partial box is a whole one on an image whose edges are repeated
        pixels = frozen(np.pad(pixels, [(0, 0), *layout.margins], "edge"))
        visible = None if visible is None else np.pad(visible, [(0, 0), *layout.margins], "edge")
    values = _scan(pixels, visible, layout)

    n_counted = np.zeros((len(pixels), len(boxes.r)), np.int64)
    if stack.visible is None:
        n_counted += starts[1:] - starts[:-1]
    else:
        _leave_out_hidden(stack.visible, boxes, values, starts, n_counted)
    factors = area_factors(stack.areas(), len(stack.shape), boxes, n_counted)
    return Extrema(values, starts, n_counted, factors)


@lru_cache(maxsize=256)
def _lay_out(shape: tuple[int, ...], boxes: Boxes) -> _Layout:
    r = np.array(boxes.r, np.int64)
    grids, margins = np.zeros((len(r), 10), np.int64), []
    grids[:, 3:9] = 1
    for axis, length in zip(plane_axes(len(shape)), shape, strict=True):
        origins, counts = lay_boxes(length, boxes)
        before = -int(min(origins.min(), 0))
        margins.append((before, max(int((origins + counts * r).max()) - length, 0)))
        grids[:, axis], grids[:, 3 + axis], grids[:, 6 + axis] = origins + before, counts, r
    starts = starts_of(grids[:, 3:6].prod(axis=1))
    grids[:, 9] = starts[:-1]
    sides = 1 << np.frexp(np.minimum(r, _LARGEST_SIDE))[1] - 1
    order = sides.argsort(kind="stable")
    return _Layout(starts, margins, grids[order], tuple(sides[order].tolist()))


def _scan(pixels: np.ndarray, visible: np.ndarray | None, layout: _Layout) -> np.ndarray:
    """Go through the images in slabs of planes, which overlap by the largest square."""
    planes, axes = as_planes(pixels), plane_axes(pixels.ndim - 1)
    n, depth, height, width = planes.shape
    passes = _plan_passes(layout.squares, tuple(axes), height, width)
    overlap = max(layout.squares) - 1 if 0 in axes else 0
    step = max(SLAB_BYTES // planes[:, 0].nbytes - overlap, 2 * overlap, 1)
    step = depth if step + overlap >= depth or n > 1 else step
    tables = np.empty((2, 2, planes[:, : step + overlap].size), pixels.dtype)
    readable = frozen(tables)
    values = np.empty((2, n, layout.starts[-1]), pixels.dtype)
    values[0], values[1] = lowest, highest = _limits(pixels.dtype)

    for first in range(0, depth, step):
        part = np.s_[:, first : first + step + overlap]
        highs = lows = frozen(planes[part].ravel())
        if visible is not None:
            shown = as_planes(visible)[part].ravel()
            if pixels.dtype.kind == "f":
                highs, lows = (frozen(np.where(shown, highs, end)) for end in (lowest, highest))
            else:  # hidden pixels are 0 already
                lows = frozen(highs | (shown ^ 1) * pixels.dtype.type(highest))
        slab = *planes[part].shape[1:], first, step
        _scan_slab(highs, lows, tables, readable, *slab, passes, layout.grids, values)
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


def _limits(dtype: np.dtype) -> tuple[float, float]:
    return (-np.inf, np.inf) if dtype.kind == "f" else (0, 256**dtype.itemsize - 1)


@kernel
def _scan_slab(
    highs: np.ndarray,
    lows: np.ndarray,
    tables: np.ndarray,
    readable: np.ndarray,
    depth: int,
    height: int,
    width: int,
    first: int,
    n_planes: int,
    passes: np.ndarray,
    grids: np.ndarray,
    values: np.ndarray,
) -> None:
    """Make all the passes in one call, or threads would spend their time queueing for the GIL."""
    turn, n = 0, len(highs)
    for k in range(len(passes)):
        a, b, side_z, side_y, side_x, start, stop = passes[k]
        if a:
            turn = 1 - turn
            _double(highs, lows, a, b, tables[turn])
            highs, lows = readable[turn, 0, :n], readable[turn, 1, :n]
        ready = grids[start:stop]
        _cover(
            highs,
            lows,
            depth,
            height,
            width,
            first,
            n_planes,
            side_z,
            side_y,
            side_x,
            ready,
            values,
        )


@kernel
def _double(highs: np.ndarray, lows: np.ndarray, a: int, b: int, doubled: np.ndarray) -> None:
    """Extend every square by two shifts. Those that run over an edge are wrong, and never read."""
    u, v, w = np.uint64(a), np.uint64(b), np.uint64(a + b)
    for i in range(len(highs) - a - b):
        x = np.uint64(i)  # unsigned: no test for wrap-around
        near = highs[x] if highs[x] > highs[x + u] else highs[x + u]
        far = highs[x + v] if highs[x + v] > highs[x + w] else highs[x + w]
        doubled[0, x] = near if near > far else far
    for i in range(len(lows) - a - b):
        x = np.uint64(i)
        near = lows[x] if lows[x] < lows[x + u] else lows[x + u]
        far = lows[x + v] if lows[x + v] < lows[x + w] else lows[x + w]
        doubled[1, x] = near if near < far else far


@kernel
def _cover(
    highs: np.ndarray,
    lows: np.ndarray,
    depth: int,
    height: int,
    width: int,
    first: int,
    n_planes: int,
    side_z: int,
    side_y: int,
    side_x: int,
    grids: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fold into each box the squares that cover it and start in this slab, four at a time."""
    for i in range(values.shape[1]):
        for s in range(len(grids)):
            n_down, n_across = grids[s, 4], grids[s, 5]
            size_z, size_y, size = grids[s, 6], grids[s, 7], grids[s, 8]
            for kz in range(grids[s, 3]):
                front = grids[s, 0] + kz * size_z - first
                if front + size_z <= 0 or front >= n_planes:
                    continue
                for dz in range(0, size_z, 2 * side_z):
                    z0 = front + min(dz, size_z - side_z)
                    z1 = front + min(dz + side_z, size_z - side_z)
                    z0, z1 = z0 if z0 >= 0 else z1, z1 if z1 < n_planes else z0
                    if z0 < 0 or z1 < 0 or z0 >= n_planes:
                        continue
                    below = np.uint64((z1 - z0) * height * width)
                    for ky in range(n_down):
                        box = np.uint64(grids[s, 9] + (kz * n_down + ky) * n_across)
                        for dy in range(0, size_y, side_y):
                            y = grids[s, 1] + ky * size_y + min(dy, size_y - side_y)
                            row = ((i * depth + z0) * height + y) * width + grids[s, 2]
                            for dx in range(0, size, 2 * side_x):
                                a = np.uint64(row + min(dx, size - side_x))
                                b = np.uint64(row + min(dx + side_x, size - side_x))
                                for k in range(box, box + np.uint64(n_across)):
                                    c, d = a + below, b + below
                                    values[0, i, k] = max(
                                        max(max(highs[a], highs[b]), max(highs[c], highs[d])),
                                        values[0, i, k],
                                    )
                                    values[1, i, k] = min(
                                        min(min(lows[a], lows[b]), min(lows[c], lows[d])),
                                        values[1, i, k],
                                    )
                                    a, b = a + np.uint64(size), b + np.uint64(size)


def _leave_out_hidden(
    visible: np.ndarray, boxes: Boxes, values: np.ndarray, starts: np.ndarray, n_counted: np.ndarray
) -> None:
    filled = starts[:-1].copy()
    for shares in box_sums(visible, boxes, as_shares=True):
        n_counted[:, shares.sizes] += count_shown(shares)
        hidden = shares.sums == 0
        for s, (start, stop) in enumerate(zip(shares.starts, shares.starts[1:], strict=False)):
            place = filled[shares.first_size + s]
            np.copyto(values[..., place : place + stop - start], 0, where=hidden[:, start:stop])
        filled[shares.sizes] += np.diff(shares.starts)
