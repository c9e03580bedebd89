"""The summed brightness of every box of a grid, for sizes that need not be whole pixels.

Boxes are read from a summed-area table of whole numbers. Every subtraction happens before a
fractional weight is applied, so a dark box keeps all its digits and an empty box is exactly 0.
Floats are scaled and rounded up to int64, whose sums may wrap around without harm to differences.

A signal is an image of one row. A volume is first flattened, for each size, to an image for each
layer of boxes.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from math import ceil, frexp, prod
from typing import NamedTuple

import numpy as np

from skfractal._kernels.buffers import Arrays, bare_kernel, flat_pair
from skfractal._kernels.grid import Boxes, check_room, lay_lines, starts_of

_BOXES_PER_STRIP = 2**21
_FLATTENED_PIXELS = 2**17
_LONGEST_CACHED_SIDE = 2**18
# A box of floats whose mean is below this many whole levels would feel their rounding in its tenth
# digit, and is summed from its pixels instead.
_FAINT_LEVEL = 2.0**33
_HALF = 0.5 - 1e-9

_Images = tuple[np.ndarray, np.ndarray, np.ndarray, int, int]
"""A ``flat_pair`` of pixels, the scale of each image, and their height and width."""


class Strip(NamedTuple):
    """The next boxes, in row-major order, of a few consecutive sizes."""

    values: np.ndarray
    """(n, boxes): sums, in a unit common to one image's boxes of one size; or a mask's weights."""
    starts: np.ndarray
    """The k-th of the sizes has ``values[:, starts[k]:starts[k + 1]]``."""
    sizes: slice
    n_counted: np.ndarray
    """(n, sizes): how many boxes there are or, of a mask, how many are half visible."""


class _Layout(NamedTuple):
    """The rows of boxes in a strip, in the order in which a pass down the image completes them."""

    bands: np.ndarray
    """For each row of boxes: its size's index, its range of ``columns``, and its first box."""
    spans: np.ndarray
    """Its top and bottom. Each size starts with a row of no height, which holds no boxes."""
    columns: np.ndarray
    shares: np.ndarray
    """The pixel that each vertical grid line cuts, and how much of it lies to the left."""


def box_sums(images: np.ndarray, boxes: Boxes, peaks: np.ndarray | None) -> Iterator[Strip]:
    """Yield the sums of all boxes, a strip at a time, so that memory stays small.

    ``peaks`` is each image's greatest value. If it is None the images are masks, and each box gets
    a weight: its area over its visible area, or 0 if less than half of it is visible.
    """
    check_room(images.shape[1:], max(boxes.r))
    sum_boxes = _sum_volumes if images.ndim == 4 else _sum_images
    return sum_boxes(images, boxes, np.ones(len(images)) if peaks is None else peaks, peaks is None)


def _sum_volumes(
    volumes: np.ndarray, boxes: Boxes, peaks: np.ndarray, is_mask: bool
) -> Iterator[Strip]:
    n, depth, height, width = volumes.shape
    all_lines, starts = lay_lines(depth, boxes)
    n_layers = max(1, _FLATTENED_PIXELS // (height * width))
    for s, size in enumerate(boxes.r):
        for first in range(starts[s], starts[s + 1] - 1, n_layers):
            lines = all_lines[first : min(first + n_layers + 1, starts[s + 1])]
            divisors = np.diff(lines) if is_mask else np.full(len(lines) - 1, float(size))
            layers = np.zeros((n, len(divisors), height * width))
            _flatten(volumes.reshape(n, depth, -1), lines, divisors, layers)
            images, one_size = layers.reshape(-1, height, width), boxes._replace(r=(size,))
            for strip in _sum_images(images, one_size, peaks.repeat(len(divisors)), is_mask):
                values, counts = strip.values.reshape(n, -1), strip.n_counted.reshape(n, -1, 1)
                yield Strip(values, strip.starts * len(divisors), slice(s, s + 1), counts.sum(1))


def _sum_images(
    images: np.ndarray, boxes: Boxes, peaks: np.ndarray, is_mask: bool
) -> Iterator[Strip]:
    n, shape, is_float = len(images), images.shape[1:], images.dtype.kind == "f"
    # Floats are multiplied by a scale twice, since its square might overflow.
    spare_bits = 62 - frexp((max(boxes.r) + 2) ** len(shape))[1] - np.frexp(peaks)[1]
    scales = np.ldexp(1.0, spare_bits // 2) if is_float else np.ones(n)
    pixels, width = (*flat_pair(images), scales, prod(shape[:-1]), shape[-1]), shape[-1]
    dtype = np.int64 if is_float else np.float64  # which is exact here, and needs no converting
    lay_out = _lay_out if max(shape) <= _LONGEST_CACHED_SIDE else _lay_out.__wrapped__
    for sizes, starts, layout in lay_out(shape, boxes):
        values = np.empty((n, starts[-1]))
        n_lines = len(layout.columns)
        work = np.empty((2, width + 2), dtype), np.zeros(2 * n_lines, dtype), np.zeros(n_lines)
        _sum_strip(pixels, layout, work, scales if is_float else None, values)
        if is_float:
            _redo_faint_boxes(pixels, layout, values)
        n_counted = np.zeros((n, len(starts) - 1), np.int64)
        if is_mask:
            _as_weights(scales, layout, values, n_counted)
        else:
            n_counted += starts[1:] - starts[:-1]
        yield Strip(values, starts, sizes, n_counted)


@lru_cache(maxsize=64)
def _lay_out(shape: tuple[int, ...], boxes: Boxes) -> list[tuple[slice, np.ndarray, _Layout]]:
    """Cut the sizes into groups of about a box to a pixel, and each group into strips of rows."""
    densities = np.array(boxes.r, np.float64) ** -len(shape)
    group_starts = np.unique((densities.cumsum() - densities).astype(int), return_index=True)[1]
    layouts = []
    for first, stop in pairwise([*group_starts.tolist(), len(densities)]):
        group, indices = boxes._replace(r=boxes.r[first:stop]), np.arange(stop - first)
        lines, columns = lay_lines(shape[-1], group)
        cut_pixels, shares = lines.astype(np.uint32), lines % 1
        if len(shape) == 2:
            rows, row_starts = lay_lines(shape[0], group)
            n_strips = ceil(prod(shape) * densities[first:stop].sum() / _BOXES_PER_STRIP)
        else:
            rows, row_starts = np.tile([0.0, 1.0], len(indices)), 2 * np.arange(len(indices) + 1)
            n_strips = 1
        n_down, n_across = np.diff(row_starts) - 1, np.diff(columns) - 1
        for above, below in pairwise(n_down * k // n_strips for k in range(n_strips + 1)):
            starts, n_lines = starts_of((below - above) * n_across), below - above + 1
            s = indices.repeat(n_lines)
            step = np.arange(len(s)) - starts_of(n_lines)[s]
            line, earlier = row_starts[s] + above[s] + step, np.minimum(step, 1)
            first_boxes = starts[s] + (step - earlier) * n_across[s]
            bands = np.column_stack([s, columns[s], columns[s + 1], first_boxes]).astype(np.uint64)
            spans = np.column_stack([rows[line - earlier], rows[line]])
            order = np.flatnonzero(n_lines[s] > 1)
            order = order[spans[order, 1].argsort(kind="stable")]
            layout = _Layout(bands[order], spans[order], cut_pixels, shares)
            layouts.append((slice(first, stop), starts, layout))
    return layouts


@bare_kernel(fastmath={"contract"})
def _flatten(
    volumes: np.ndarray, lines: np.ndarray, divisors: np.ndarray, layers: np.ndarray
) -> None:
    for i in range(len(volumes)):
        for k in range(len(divisors)):
            for z in range(int(lines[k]), ceil(lines[k + 1])):
                weight = (min(lines[k + 1], z + 1.0) - max(lines[k], float(z))) / divisors[k]
                for x in range(volumes.shape[2]):
                    layers[i, k, x] += weight * volumes[i, z, x]


@bare_kernel(fastmath={"contract"})
def _sum_strip(
    images: _Images, layout: _Layout, work: Arrays, scales: np.ndarray | None, sums: np.ndarray
) -> None:
    """Fill ``sums``, going down each image once. Indices are unsigned, which numba need not test.

    ``table`` holds the summed-area table above and below one row of pixels. For each size's last
    grid line, ``earlier`` keeps the table below the row that it cut, and ``carried`` the part of
    that row that belongs to the next boxes. Whole numbers need no ``scales``.
    """
    (narrow, wide, _, height, width), (table, earlier, carried) = images, work
    bands, spans, columns, shares = layout
    one = np.uint64(1)
    for i in range(len(sums)):
        y, scale = -1, 1.0 if scales is None else scales[i]
        for x in range(width + 2):
            table[0, x] = table[1, x] = 0
        for b in range(len(bands)):
            y = y if b else int(spans[0, 1]) - 1
            while y < int(spans[b, 1]):
                y += 1
                above, below = table[y & 1], table[~y & 1]
                row, n = np.uint64((i * height + y) * width), np.uint64(width if y < height else 0)
                total = np.int64(0)
                for x in range(n):
                    value = narrow[row + x] if len(narrow) else wide[row + x]
                    total += np.int64(value if scales is None else np.ceil(value * scale * scale))
                    below[x + one] = above[x + one] + total
                below[width + 1] = below[width]

            upper, lower = table[y & 1], table[~y & 1]
            first, share_above = bands[b, 1], spans[b, 1] - y
            band = sums[i, bands[b, 3] :]
            whole_before = cut_before = table[0, 0]
            whole_part = cut_part = 0.0
            for k in range(first, bands[b, 2]):
                at, share = np.uint64(columns[k]), shares[k]
                a, a_after, c, c_after = upper[at], upper[at + one], lower[at], lower[at + one]
                whole, whole_after = a - earlier[k + k], a_after - earlier[k + k + one]
                cut, cut_after = c - a, c_after - a_after
                earlier[k + k], earlier[k + k + one] = c, c_after
                whole_column, cut_column = float(whole_after - whole), float(cut_after - cut)
                cut_row = cut_part + (cut - cut_before) + share * cut_column
                whole_rows = whole_part + (whole - whole_before) + share * whole_column
                # What the first line writes, and a row of no height, the next one replaces.
                box = k - first - np.uint64(k > first)
                band[box] = carried[k] + whole_rows + share_above * cut_row
                carried[k] = (1 - share_above) * cut_row
                whole_before, cut_before = whole_after, cut_after
                whole_part, cut_part = (1 - share) * whole_column, (1 - share) * cut_column


@bare_kernel
def _redo_faint_boxes(images: _Images, layout: _Layout, sums: np.ndarray) -> None:
    (narrow, wide, scales, height, width), (bands, spans, columns, shares) = images, layout
    for i in range(len(sums)):
        for b in range(len(bands)):
            top, bottom, first, box = spans[b, 0], spans[b, 1], bands[b, 1], bands[b, 3]
            faint = _FAINT_LEVEL * (bottom - top) ** 2
            for j in range(bands[b, 2] - first - np.uint64(1)):
                if sums[i, box + j] >= faint or sums[i, box + j] == 0:
                    continue
                k = np.int64(first + j)
                left, right, mass = columns[k] + shares[k], columns[k + 1] + shares[k + 1], 0.0
                for y in range(int(top), ceil(bottom)):
                    for x in range(int(left), ceil(right)):
                        area = min(bottom, y + 1.0) - max(top, float(y))
                        area *= min(right, x + 1.0) - max(left, float(x))
                        at = (i * height + y) * width + x
                        value = narrow[at] if len(narrow) else wide[at]
                        mass += value * scales[i] * scales[i] * area
                sums[i, box + j] = mass


@bare_kernel
def _as_weights(
    scales: np.ndarray, layout: _Layout, sums: np.ndarray, n_counted: np.ndarray
) -> None:
    bands, spans, columns, shares = layout
    one = np.uint64(1)
    for i in range(len(sums)):
        for b in range(len(bands)):
            first, box, count = bands[b, 1], bands[b, 3], 0
            height = (spans[b, 1] - spans[b, 0]) * scales[i] * scales[i]
            for k in range(first, bands[b, 2] - one if height else first):
                area = height * ((columns[k + one] + shares[k + one]) - (columns[k] + shares[k]))
                seen = sums[i, box + k - first]
                sums[i, box + k - first] = area / seen if seen >= _HALF * area else 0.0
                count += seen >= _HALF * area
            n_counted[i, bands[b, 0]] += count
