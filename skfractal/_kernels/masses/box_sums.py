"""The summed brightness of every box, for sizes that need not be whole pixels.

Boxes are read from running sums of integers. Every subtraction happens before a fractional weight
is applied, so a dark box keeps all its digits and an empty box is exactly 0. The sums may wrap
around, which differences do not notice.

A signal is an image of one row. A volume is first flattened, for each size, to an image for each
layer of boxes.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from math import ceil, frexp
from typing import NamedTuple

import numpy as np

from skfractal._kernels.boxes.grid import Boxes, check_room, lay_lines, starts_of
from skfractal._kernels.stack import frozen
from skfractal._runtime.jit import kernel

_BOXES_PER_STRIP = 2**21
_FLATTENED_PIXELS = 2**17
_LONGEST_REMEMBERED = 2**18
# Floats are rounded up to whole levels. A box whose mean is below this many would feel the rounding
# in its tenth digit, and is summed from its pixels instead.
_FAINT_LEVEL = 2.0**33
_HALF = 0.5 - 1e-9


class Strip(NamedTuple):
    """The next boxes, in row-major order, of a few consecutive sizes."""

    sums: np.ndarray
    """(n, boxes), in a unit common to all of one image's boxes of one size."""
    starts: np.ndarray
    """Size ``first_size + s`` has ``sums[:, starts[s]:starts[s + 1]]``."""
    first_size: int

    @property
    def sizes(self) -> slice:
        return slice(self.first_size, self.first_size + len(self.starts) - 1)


class _Layout(NamedTuple):
    """The grid lines of a strip: size ``s`` has ``rows[first_rows[s]:last_rows[s] + 1]``."""

    rows: np.ndarray
    first_rows: np.ndarray
    last_rows: np.ndarray
    columns: np.ndarray
    column_starts: np.ndarray
    starts: np.ndarray


def box_sums(
    images: np.ndarray, boxes: Boxes, peaks: np.ndarray | None = None, *, as_shares: bool = False
) -> Iterator[Strip]:
    """Yield the sums of all boxes, a strip at a time, so that memory stays small.

    ``peaks`` is each image's greatest value, needed unless the images are masks. ``as_shares``
    gives the share of each box that a mask shows, or 0 where that is less than half.
    """
    check_room(images.shape[1:], max(boxes.r))
    peaks = np.ones(len(images)) if peaks is None else peaks
    sum_boxes = _sum_volumes if images.ndim == 4 else _sum_images
    return sum_boxes(images, boxes, peaks, as_shares)


def count_shown(shares: Strip) -> np.ndarray:
    """Count the boxes of each size that a mask leaves in, as (n, sizes)."""
    counts = np.zeros((len(shares.sums), len(shares.starts) - 1), np.int64)
    filled = shares.starts[1:] > shares.starts[:-1]
    counts[:, filled] = np.add.reduceat(
        shares.sums > 0, shares.starts[:-1][filled], axis=1, dtype=np.int32
    )
    return counts


def _sum_volumes(
    volumes: np.ndarray, boxes: Boxes, peaks: np.ndarray, as_shares: bool
) -> Iterator[Strip]:
    n, depth, height, width = volumes.shape
    all_lines, starts = lay_lines(depth, boxes)
    n_layers = max(1, _FLATTENED_PIXELS // (height * width))
    for s, size in enumerate(boxes.r):
        for first in range(starts[s], starts[s + 1] - 1, n_layers):
            lines = all_lines[first : min(first + n_layers + 1, starts[s + 1])]
            divisors = np.diff(lines) if as_shares else np.full(len(lines) - 1, float(size))
            layers = np.zeros((n, len(divisors), height * width))
            _flatten(volumes.reshape(n, depth, -1), lines, divisors, layers)
            images = frozen(layers.reshape(-1, height, width))
            one_size = boxes._replace(r=(size,))
            for strip in _sum_images(images, one_size, peaks.repeat(len(divisors)), as_shares):
                yield Strip(strip.sums.reshape(n, -1), strip.starts * len(divisors), s)


def _sum_images(
    images: np.ndarray, boxes: Boxes, peaks: np.ndarray, as_shares: bool
) -> Iterator[Strip]:
    n, shape = len(images), images.shape[1:]
    scales = None
    if images.dtype.kind == "f":  # the square roots of the factors, which themselves may overflow
        spare_bits = 62 - frexp((max(boxes.r) + 2) ** len(shape))[1] - np.frexp(peaks)[1]
        scales = np.ldexp(1.0, spare_bits // 2)
    lay_out = _lay_out if max(shape) <= _LONGEST_REMEMBERED else _lay_out.__wrapped__
    for first_size, layout in lay_out(shape, boxes):
        sums = np.empty((n, layout.starts[-1]))
        _sum_strip(
            images.reshape(n, -1, shape[-1]),
            scales,
            as_shares,
            *layout,
            np.zeros((2, shape[-1] + 2), np.int64),
            np.empty((2, len(layout.first_rows)), np.int64),
            np.zeros((len(layout.columns), 2), np.int64),
            np.zeros(len(layout.columns)),
            sums,
        )
        yield Strip(sums, layout.starts, first_size)


@lru_cache(maxsize=64)
def _lay_out(shape: tuple[int, ...], boxes: Boxes) -> list[tuple[int, _Layout]]:
    """Cut the sizes into groups of about a box to a pixel, and each group into strips of rows."""
    densities = np.array(boxes.r, np.float64) ** -len(shape)
    group_starts = np.unique((densities.cumsum() - densities).astype(int), return_index=True)[1]
    layouts = []
    for first, stop in pairwise([*group_starts.tolist(), len(densities)]):
        group = boxes._replace(r=boxes.r[first:stop])
        columns, column_starts = lay_lines(shape[-1], group)
        if len(shape) == 2:
            rows, row_starts = lay_lines(shape[0], group)
            n_strips = ceil(shape[0] * shape[1] * densities[first:stop].sum() / _BOXES_PER_STRIP)
        else:
            rows, row_starts = np.tile([0.0, 1.0], stop - first), 2 * np.arange(stop - first + 1)
            n_strips = 1
        n_down, n_across = np.diff(row_starts) - 1, np.diff(column_starts) - 1
        cuts = [row_starts[:-1] + n_down * k // n_strips for k in range(n_strips + 1)]
        for top, bottom in pairwise(cuts):
            starts = starts_of((bottom - top) * n_across)
            layouts.append((first, _Layout(rows, top, bottom, columns, column_starts, starts)))
    return layouts


@kernel(fastmath={"contract"})
def _flatten(
    volumes: np.ndarray, lines: np.ndarray, divisors: np.ndarray, layers: np.ndarray
) -> None:
    for i in range(len(volumes)):
        for k in range(len(divisors)):
            for z in range(int(lines[k]), int(np.ceil(lines[k + 1]))):
                weight = (min(lines[k + 1], z + 1.0) - max(lines[k], float(z))) / divisors[k]
                for x in range(volumes.shape[2]):
                    layers[i, k, x] += weight * volumes[i, z, x]


@kernel(fastmath={"contract"})
def _sum_strip(
    pixels: np.ndarray,
    scales: np.ndarray | None,
    as_shares: bool,
    rows: np.ndarray,
    first_rows: np.ndarray,
    last_rows: np.ndarray,
    columns: np.ndarray,
    column_starts: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    upcoming: np.ndarray,
    earlier: np.ndarray,
    carried: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill ``sums``, going down each image once.

    ``table`` holds two rows of a summed-area table. ``upcoming`` has each size's next grid line
    and the row that it cuts. Of its last line, ``earlier`` keeps the table beneath that row, and
    ``carried`` the part of the row that belongs to the next boxes.
    """
    n, height, width = pixels.shape
    for i in range(n):
        y, n_open = height, 0
        for s in range(len(first_rows)):
            upcoming[0, s], upcoming[1, s] = first_rows[s], -1
            if last_rows[s] > first_rows[s]:
                upcoming[1, s] = row = np.int64(rows[first_rows[s]])
                y = row if row < y else y
                n_open += 1
        while n_open:
            above, below = table[y & 1], table[~y & 1]
            total = np.int64(0)
            for x in range(width if y < height else 0):  # the last line lies past the image
                if scales is None:
                    total += np.int64(pixels[i, y, x])
                else:
                    total += np.int64(np.ceil(pixels[i, y, x] * scales[i] * scales[i]))
                below[x + 1] = above[x + 1] + total
            below[width + 1] = below[width]

            for s in range(len(first_rows)):
                if upcoming[1, s] != y:
                    continue
                line, sides = upcoming[0, s], columns[column_starts[s] : column_starts[s + 1]]
                n_bands = line - first_rows[s]
                # A size's first line ends no boxes; what it writes, its second replaces.
                band = sums[i, starts[s] + (n_bands - (n_bands > 0)) * (len(sides) - 1) :]
                share_above, offset = rows[line] - y, column_starts[s]
                whole_before = cut_before = 0
                whole_part = cut_part = 0.0
                for j in range(len(sides)):
                    column = np.int64(sides[j])
                    share = sides[j] - column
                    # Unsigned indices need no test for wrap-around.
                    at, after, k = np.uint64(column), np.uint64(column + 1), np.uint64(offset + j)
                    whole, whole_after = above[at] - earlier[k, 0], above[after] - earlier[k, 1]
                    cut, cut_after = below[at] - above[at], below[after] - above[after]
                    earlier[k, 0], earlier[k, 1] = below[at], below[after]
                    whole_column, cut_column = (
                        np.float64(whole_after - whole),
                        np.float64(cut_after - cut),
                    )
                    if j > 0:
                        cut_row = cut_part + (cut - cut_before) + share * cut_column
                        whole_rows = whole_part + (whole - whole_before) + share * whole_column
                        band[j - 1] = carried[k] + whole_rows + share_above * cut_row
                        carried[k] = (1 - share_above) * cut_row
                    whole_before, cut_before = whole_after, cut_after
                    whole_part, cut_part = (1 - share) * whole_column, (1 - share) * cut_column
                if scales is not None and n_bands:
                    _redo_faint_boxes(pixels[i], scales[i], rows[line - 1], rows[line], sides, band)
                if as_shares:
                    thickness = rows[line] - rows[line - 1]
                    if scales is not None:
                        thickness *= scales[i] * scales[i]
                    for j in range(len(sides) - 1):
                        share = band[j] / (thickness * (sides[j + 1] - sides[j]))
                        band[j] = share if share >= _HALF else 0.0
                if line < last_rows[s]:
                    upcoming[0, s], upcoming[1, s] = line + 1, np.int64(rows[line + 1])
                else:
                    n_open -= 1
            y += 1


@kernel
def _redo_faint_boxes(
    pixels: np.ndarray, scale: float, top: float, bottom: float, sides: np.ndarray, band: np.ndarray
) -> None:
    for j in range(len(sides) - 1):
        left, right = sides[j], sides[j + 1]
        if 0 < band[j] < _FAINT_LEVEL * (bottom - top) * (right - left):
            mass = 0.0
            for y in range(int(top), int(np.ceil(bottom))):
                height = min(bottom, y + 1.0) - max(top, float(y))
                for x in range(int(left), int(np.ceil(right))):
                    width = min(right, x + 1.0) - max(left, float(x))
                    mass += pixels[y, x] * scale * scale * height * width
            band[j] = mass
