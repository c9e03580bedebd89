"""Give every neighbourhood of an image the same mean and contrast.

A window's sum is the tail of one block plus the head of the next, blocks being a window long. That
costs as little as a running sum but never subtracts, so one wild pixel is felt only by the windows
that hold it.
"""

from typing import NamedTuple

import numpy as np

from skfractal._kernels.stack import Stack, frozen, unit_scale
from skfractal._runtime.jit import kernel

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
        return out

    def _fill(self, pixels: np.ndarray, visible: np.ndarray | None, out: np.ndarray) -> None:
        units = _float_units(pixels, visible) if pixels.dtype.kind == "f" else (1.0, 0.0, 0.0)
        # The sums of a very wide image would not stay in the cache, so it is done in slabs.
        step, halo = max(_SLAB, 16 * self.window), self.window // 2
        for left in range(0, pixels.shape[1], step):
            start = max(left - halo, 0)
            part = np.s_[:, start : left + step + halo]
            slab = np.empty(pixels[part].shape, np.uint8)
            shown = None if visible is None else frozen(visible[part])
            lines = map(self._mirrored, slab.shape)
            _normalize(frozen(pixels[part]), shown, *units, *lines, *self, slab)
            out[:, left : left + step] = slab[:, left - start :][:, :step]

    def _mirrored(self, length: int) -> np.ndarray:
        """Return the pixel that stands at each place of a padded line."""
        places = (np.arange(length + 2 * self.window) - self.window // 2) % (2 * length)
        return np.minimum(places, 2 * length - 1 - places).astype(np.uint64)


def _float_units(pixels: np.ndarray, visible: np.ndarray | None) -> tuple[float, float, float]:
    """Return a scale that lets squares fit, a typical value, and the dtype's relative noise."""
    values = pixels.ravel() if visible is None else pixels[visible.view(bool)]
    sample = np.sort(values[:: len(values) // 64 + 1])
    scale = unit_scale(max(-float(values.min()), float(values.max())))
    return scale, float(sample[len(sample) // 2]) * scale, 2 * float(np.finfo(values.dtype).eps)


@kernel
def _normalize(
    pixels: np.ndarray,
    visible: np.ndarray | None,
    scale: float,
    centre: float,
    noise: float,
    rows: np.ndarray,
    columns: np.ndarray,
    window: int,
    mean: float,
    std: float,
    out: np.ndarray,
) -> None:
    height, width = pixels.shape
    # Each line of sums holds the values, their squares and, under a mask, their number.
    n_sums = 2 if visible is None else 3
    tails = np.empty((min(window, height), n_sums, width))
    head, down = np.empty((n_sums, width)), np.empty((n_sums, width))
    sums, nothing = np.empty((n_sums, width + window)), np.zeros((n_sums, width))

    for top in range(0, height, window):
        below = nothing
        for i in range(window - 1, -1, -1):
            tail = tails[min(i, len(tails) - 1)]
            _add_row(below, pixels, visible, rows[top + i], scale, centre, tail)
            below = tail
        above = nothing
        for y in range(top, min(top + window, height)):
            for k in range(n_sums):
                for x in range(width):
                    down[k, x] = tails[y - top, k, x] + above[k, x]
            _add_row(above, pixels, visible, rows[y + window], scale, centre, head)
            above = head
            _sum_across(down[0], down[1], columns, window, sums[0], sums[1])
            if visible is not None:
                _sum_across(down[2], down[2], columns, window, sums[2], sums[2])

            for x in range(width):
                n = float(window * window) if visible is None else sums[2, x]
                value, total, squares = pixels[y, x] * scale, sums[0, x], n * sums[1, x]
                spread = max(squares - total * total, _VARIANCE_FLOOR * squares)
                deviation = (n * (value - centre) - total) / np.sqrt(spread)
                level = mean + std * deviation if spread > (noise * n * value) ** 2 else mean
                out[y, x] = np.int32(min(max(level + _HALF, 0.0), 255.0))
                if visible is not None:
                    out[y, x] *= visible[y, x]


@kernel
def _add_row(
    sums: np.ndarray,
    pixels: np.ndarray,
    visible: np.ndarray | None,
    y: int,
    scale: float,
    centre: float,
    out: np.ndarray,
) -> None:
    for x in range(pixels.shape[1]):
        value = pixels[y, x] * scale - centre
        if visible is not None:
            value *= visible[y, x]
            out[2, x] = sums[2, x] + visible[y, x]
        out[0, x], out[1, x] = sums[0, x] + value, sums[1, x] + value * value


@kernel
def _sum_across(
    a: np.ndarray,
    b: np.ndarray,
    columns: np.ndarray,
    window: int,
    a_out: np.ndarray,
    b_out: np.ndarray,
) -> None:
    """Sum two lines over every window at once, as one chain of additions would idle the core."""
    for left in range(0, len(a), window):
        block, after = columns[left : left + window], columns[left + window :]
        a_block, b_block = a_out[left:], b_out[left:]
        a_sum = b_sum = 0.0
        for step in range(window):
            i = np.uint64(window - 1 - step)
            a_sum, b_sum = a_sum + a[block[i]], b_sum + b[block[i]]
            a_block[i], b_block[i] = a_sum, b_sum
        a_sum = b_sum = 0.0
        for x in range(min(window, len(a) - left)):
            a_block[x], b_block[x] = a_block[x] + a_sum, b_block[x] + b_sum
            a_sum, b_sum = a_sum + a[after[x]], b_sum + b[after[x]]
