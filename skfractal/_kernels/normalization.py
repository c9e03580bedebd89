"""Give every neighbourhood of an image the same mean and contrast.

A window's sum is the tail of one block plus the head of the next, blocks being a window long. That
costs as little as a running sum but never subtracts, so one wild pixel is felt only by the windows
that hold it.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skfractal._kernels.buffers import Arrays, aligned_zeros, bare_kernel, flat_pair
from skfractal._kernels.stack import Stack, frozen, unit_scale

_SLAB = 2048
# A variance is a difference of two means, and below this share of them it is their rounding.
_VARIANCE_FLOOR = 1e-14
# Halves round up, whichever side of them the arithmetic of another dtype lands.
_HALF = 0.5 + 1e-7


class Normalization(NamedTuple):
    """A moving mean and standard deviation to impose, over mirrored edges."""

    window: int
    mean: float
    std: float

    def __call__(self, stack: Stack) -> np.ndarray:
        """Return the images as uint8, 0 where they are masked."""
        out = np.empty(stack.pixels.shape, np.uint8)
        for index, pixels in enumerate(stack.pixels):
            self._fill(pixels, None if stack.visible is None else stack.visible[index], out[index])
        return out if stack.visible is None else np.multiply(out, stack.visible, out=out)

    def _fill(self, pixels: np.ndarray, visible: np.ndarray | None, out: np.ndarray) -> None:
        units = _float_units(pixels, visible) if pixels.dtype.kind == "f" else (1.0, 0.0, 0.0)
        # The sums of a very wide image would not stay in the cache, so it is done in slabs.
        step, halo = max(_SLAB, 16 * self.window), self.window // 2
        for left in range(0, pixels.shape[1], step):
            start = max(left - halo, 0)
            part = np.s_[:, start : left + step + halo]
            slab: np.ndarray = np.empty(pixels[part].shape, np.uint8)
            shown = np.ones(slab.shape[1], np.uint8) if visible is None else visible[part]
            rows, columns = (_mirrored(length, self.window) for length in slab.shape)
            image = *flat_pair(pixels[part]), frozen(shown).reshape(-1), rows, columns
            # Each line of sums holds the values, their squares and, under a mask, their number.
            n_lines, n_sums = min(self.window, len(slab)) + 6, 2 if visible is None else 3
            work = aligned_zeros(n_lines, n_sums, (slab.shape[1] + self.window) // 8 * 8 + 8)
            _normalize(image, units, self, work, slab)
            out[:, left : left + step] = slab[:, left - start :][:, :step]


@lru_cache(maxsize=16)
def _mirrored(length: int, window: int) -> np.ndarray:
    """Return the pixel that stands at each place of a padded line."""
    places = (np.arange(length + 2 * window) - window // 2) % (2 * length)
    return np.minimum(places, 2 * length - 1 - places).astype(np.uint64)


def _float_units(pixels: np.ndarray, visible: np.ndarray | None) -> tuple[float, float, float]:
    """Return a scale that lets squares fit, a typical value, and the dtype's relative noise."""
    values = pixels.ravel() if visible is None else pixels[visible.view(bool)]
    sample = np.sort(values[:: len(values) // 64 + 1])
    scale = unit_scale(max(-float(values.min()), float(values.max())))
    return scale, float(sample[len(sample) // 2]) * scale, 2 * float(np.finfo(values.dtype).eps)


@bare_kernel
def _normalize(
    image: Arrays,
    units: tuple[float, ...],
    settings: Normalization,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Normalize one slab. With no mask, ``visible`` is one row of ones that serves for every row.

    The first lines of ``work`` hold a block's tails, and six more lines follow those.
    """
    (narrow, wide, visible, rows, columns), (scale, centre, noise) = image, units
    (height, width), (window, mean, std), is_masked = out.shape, settings, work.shape[1] == 3
    nothing = len(work) - 6
    head, down, sums, spare = nothing + 1, nothing + 3, nothing + 4, nothing + 5
    counts = work[sums, 2] if is_masked else work[spare, 0]
    for x in range(width):
        counts[x] = window * window
    for top in range(0, height, window):
        source = nothing
        for step in range(window + (window if top + window < height else height - top)):
            # First go up the block, summing its tails. Then go down it, summing the next's head.
            y = top + step - window
            if step < window:
                place = window - 1 - step
                target, row = place if place < nothing else nothing - 1, rows[top + place]
            else:
                source = source if step > window else nothing
                for k in range(work.shape[1]):
                    for x in range(width):
                        work[down, k, x] = work[y - top, k, x] + work[source, k, x]
                target, row = head + y % 2, rows[y + window]  # a sum in place would not vectorise
            first, before, after = row * np.uint64(width), work[source], work[target]
            shown = visible[first if is_masked else np.uint64(0) :]
            for x in range(np.uint64(width)):
                value = (narrow[first + x] if len(narrow) else wide[first + x]) * scale - centre
                value *= shown[x]
                after[0, x], after[1, x] = before[0, x] + value, before[1, x] + value * value
            for x in range(width if is_masked else 0):
                after[2, x] = before[2, x] + shown[x]
            source = target
            if step < window:
                continue

            for k in range(0, work.shape[1], 2):
                pair = k, 1 if k == 0 else 2
                _sum_across(work[down], pair, columns, window, work[sums])
            first, found = np.uint64(y * width), work[sums]
            for x in range(np.uint64(width)):
                value = (narrow[first + x] if len(narrow) else wide[first + x]) * scale
                n, total, squares = counts[x], found[0, x], counts[x] * found[1, x]
                spread = max(squares - total * total, _VARIANCE_FLOOR * squares)
                deviation = (n * (value - centre) - total) / np.sqrt(spread)
                level = mean + std * deviation if spread > (noise * n * value) ** 2 else mean
                out[y, x] = np.int32(min(max(level + _HALF, 0.0), 255.0))


@bare_kernel
def _sum_across(
    lines: np.ndarray, pair: tuple[int, int], columns: np.ndarray, window: int, out: np.ndarray
) -> None:
    """Sum a pair of lines over every window, as one chain of additions would idle the core."""
    a, b, width = lines[pair[0]], lines[pair[1]], len(columns) - 2 * window
    for left in range(0, width, window):
        block, after = columns[left : left + window], columns[left + window :]
        a_block, b_block = out[pair[0], left:], out[pair[1], left:]
        a_sum = b_sum = 0.0
        for step in range(window):
            i = np.uint64(window - 1 - step)
            a_sum, b_sum = a_sum + a[block[i]], b_sum + b[block[i]]
            a_block[i], b_block[i] = a_sum, b_sum
        a_sum = b_sum = 0.0
        for x in range(min(window, width - left)):
            a_block[x], b_block[x] = a_block[x] + a_sum, b_block[x] + b_sum
            a_sum, b_sum = a_sum + a[after[x]], b_sum + b[after[x]]
