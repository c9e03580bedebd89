"""Where the segments lie, and which of them are flat."""

from functools import reduce
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from skfractal._runtime.jit import kernel

_LEAST_CELL_SIDES = {1: 8, 2: 3, 3: 2}  # eight values or more are seldom equal by chance
_MOST_CELLS_A_SIDE = 4


class Segments(NamedTuple):
    """Cubes of side r, laid from both ends of every axis, and numbered in C order."""

    shape: tuple[int, ...]
    r: int

    def starts(self, axis: int) -> np.ndarray:
        """Return where they begin along one axis. Where r divides it, both ends give the same."""
        n, spare = divmod(self.shape[axis], self.r)
        forward = np.arange(0, n * self.r, self.r)
        return np.concatenate([forward, forward + spare]) if spare else forward

    def corners(self) -> np.ndarray:
        """Return the flat index of each segment's first value."""
        return self._flat([self.starts(axis) for axis in range(len(self.shape))])

    def offsets(self) -> np.ndarray:
        """Return the flat indices of a segment's values, counted from its first."""
        return self._flat([np.arange(self.r)] * len(self.shape))

    def _flat(self, indices: list[np.ndarray]) -> np.ndarray:
        flat = np.zeros(1, np.int64)
        for side, along in zip(self.shape, indices, strict=True):
            flat = np.add.outer(flat * side, along).ravel()
        return flat


def polynomials(r: int, n_terms: int, ndim: int = 1) -> np.ndarray:
    """Return orthonormal rows that span polynomials of degree under ``n_terms`` in each axis."""
    return reduce(np.kron, [_gram_polynomials(r, n_terms)] * ndim)


@kernel
def _gram_polynomials(r: int, n_terms: int) -> np.ndarray:
    """Evaluate them by their three-term recurrence."""
    rows, norm = np.full((n_terms, r), r**-0.5), 0.0
    for k in range(1, n_terms):
        previous, norm = norm, k / 2 * np.sqrt((r**2 - k**2) / (4 * k**2 - 1))
        for i in range(r):
            x = i - (r - 1) / 2
            rows[k, i] = (x * rows[k - 1, i] - previous * rows[k - 2, i]) / norm
    return rows


def find_flat(pixels: np.ndarray, segments: Segments) -> np.ndarray:
    """Flag, as (image, segment), those in which at least half of the cells are constant.

    A segment is cut into four cells a side, or fewer if they would be tiny.
    """
    ndim, r = len(segments.shape), segments.r
    n_cells = min(max(r // _LEAST_CELL_SIDES[ndim], 1), _MOST_CELLS_A_SIDE)
    spans = list(pairwise(r * cell // n_cells for cell in range(n_cells + 1)))
    cells = np.array(list(product(*[[(0, 1)]] * (3 - ndim), *[spans] * ndim))).reshape(-1, 6)
    _, height, width = (1, 1, *segments.shape)[-3:]
    return _find_flat(pixels.reshape(len(pixels), -1), height, width, segments.corners(), cells)


@kernel
def _find_flat(
    pixels: np.ndarray, height: int, width: int, corners: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    is_flat = np.zeros((len(pixels), len(corners)), np.bool_)
    for image in range(len(pixels)):
        values = pixels[image]
        for segment, corner in enumerate(corners):
            n_varying = 0
            for cell in range(len(cells)):
                front, back, top, bottom, left, right = cells[cell]
                first = values[corner + (front * height + top) * width + left]
                varies = False
                plane, line = front, top
                while plane < back and not varies:
                    row = corner + (plane * height + line) * width
                    for index in range(row + left, row + right):
                        if values[index] != first:
                            varies = True
                            break
                    plane, line = (plane, line + 1) if line + 1 < bottom else (plane + 1, top)
                n_varying += varies
                if 2 * n_varying > len(cells):
                    break
            is_flat[image, segment] = 2 * n_varying <= len(cells)
    return is_flat
