"""The logarithms of many small symmetric matrices at once.

ln A is the integral of (A − I)(tA + (1 − t)I)⁻¹ over t from 0 to 1. Gauss-Legendre quadrature
makes that a sum of inverses, which take the same steps for every matrix, as eigenvectors do not.
"""

from collections.abc import Iterator
from functools import cache
from math import ceil, log, sqrt

import numpy as np

from skfractal._runtime.lanes import LANES, Array, Integer, lane_kernel, lanes, loop

_TOLERANCE = 1e-7
_GIVEN, _SWEPT, _TOTAL, _COLUMN = range(4)  # the parts of the kernel's workspace


def log_matrices(matrices: np.ndarray, least: float, greatest: float) -> np.ndarray:
    """Return ln of (m, m, ...) matrices whose eigenvalues lie between two positive bounds.

    The arithmetic is float32, so entries are good to about 1e-7 × greatest / least.
    """
    size, count = len(matrices), matrices[0, 0].size
    shifts, weights, diagonal = _quadrature(least, greatest)
    padded = np.zeros((size, size, count + -count % LANES), np.float32)
    padded[..., :count] = matrices.reshape(size, size, count)
    _sum_inverses(padded, shifts, weights, np.empty((4, size, size, LANES), np.float32))
    padded.reshape(size * size, -1)[:: size + 1] += diagonal
    return padded[..., :count].reshape(matrices.shape)


@cache
def _quadrature(least: float, greatest: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Return s, w and d for which ln A = d I + Σ w (A + s I)⁻¹."""
    middle, spread = sqrt(least * greatest), (greatest / least) ** 0.25
    n_nodes = ceil(log(_TOLERANCE) / (2 * log((spread - 1) / (spread + 1))))
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    t, weights = (nodes + 1) / 2, weights / 2
    shifts, factors = np.array([middle * (1 - t) / t, -middle * weights / t**2], np.float32)
    return shifts, factors, log(middle) + (weights / t).sum()


@lane_kernel
def _sum_inverses(matrices: Array, shifts: Array, weights: Array, work: Array) -> None:
    """Replace each matrix by the sum of weight × (matrix + shift × I)⁻¹."""
    size = matrices.shape[0]
    for first in loop(matrices.shape[2], LANES):
        for i, j in _lower_triangle(size):
            work[_GIVEN, i, j, lanes(0)] = matrices[i, j, lanes(first)]
            work[_TOTAL, i, j, lanes(0)] = 0
        for node in loop(shifts.shape[0]):
            for i, j in _lower_triangle(size):
                work[_SWEPT, i, j, lanes(0)] = work[_GIVEN, i, j, lanes(0)]
            for i in loop(size):
                work[_SWEPT, i, i, lanes(0)] += shifts[node]
            for k in loop(size):
                _sweep(work, size, k)
            for i, j in _lower_triangle(size):
                work[_TOTAL, i, j, lanes(0)] -= weights[node] * work[_SWEPT, i, j, lanes(0)]
        for i, j in _lower_triangle(size):
            total = work[_TOTAL, i, j, lanes(0)]
            matrices[i, j, lanes(first)] = matrices[j, i, lanes(first)] = total


def _sweep(work: Array, size: Integer, k: Integer) -> None:
    """Eliminate on pivot k, keeping the symmetry. Sweeping every pivot leaves minus the inverse."""

    def in_column(i: Integer) -> tuple:
        return _SWEPT, np.maximum(i, k), np.minimum(i, k), lanes(0)

    inverse = 1 / work[in_column(k)]
    for i in loop(size):
        work[_COLUMN, 0, i, lanes(0)] = work[in_column(i)]
    for i in loop(size):
        factor = work[_COLUMN, 0, i, lanes(0)] * inverse
        for j in loop(i + 1):
            work[_SWEPT, i, j, lanes(0)] -= factor * work[_COLUMN, 0, j, lanes(0)]
    for i in loop(size):
        work[in_column(i)] = work[_COLUMN, 0, i, lanes(0)] * inverse
    work[in_column(k)] = -inverse


def _lower_triangle(size: Integer) -> Iterator[tuple[Integer, Integer]]:
    for i in loop(size):
        for j in loop(i + 1):
            yield i, j
