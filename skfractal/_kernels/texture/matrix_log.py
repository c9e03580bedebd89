"""The logarithms of many small symmetric matrices at once.

ln A is the integral of (A − I)(tA + (1 − t)I)⁻¹ over t from 0 to 1. Gauss-Legendre quadrature
makes that a sum of inverses, which take the same steps for every matrix, as eigenvectors do not.
"""

from collections.abc import Iterator
from functools import cache
from math import ceil, log, sqrt

import numpy as np

from skfractal._runtime.lanes import LANES, Array, Integer, lane_kernel, lanes, loop, scratch

_TOLERANCE = 1e-7
MOST_ROWS = 16
_NODES_AT_ONCE = 4  # they share the cost of the short loops
_NODES = range(_NODES_AT_ONCE)


def log_matrices(matrices: np.ndarray, least: float, greatest: float) -> np.ndarray:
    """Return ln of (m, m, ...) matrices whose eigenvalues lie between two positive bounds.

    The arithmetic is float32, so entries are good to about 1e-7 × greatest / least.
    """
    size, count = len(matrices), matrices[0, 0].size
    shifts, weights, diagonal = _quadrature(least, greatest)
    padded = np.zeros((size, size, count + -count % LANES), np.float32)
    padded[..., :count] = matrices.reshape(size, size, count)
    logs = np.zeros_like(padded)
    _add_inverses(padded, shifts, weights, logs)
    diagonals(logs)[:] += diagonal
    return logs[..., :count].reshape(matrices.shape)


def diagonals(matrices: np.ndarray) -> np.ndarray:
    """Return a view of the diagonals of (m, m, ...) matrices, which can be written to."""
    return np.einsum("ii...->i...", matrices)


@cache
def _quadrature(least: float, greatest: float) -> tuple[np.ndarray, np.ndarray, float]:
    """Return s, w and d for which ln A = d I + Σ w (A + s I)⁻¹."""
    middle, spread = sqrt(least * greatest), (greatest / least) ** 0.25
    n_nodes = ceil(log(_TOLERANCE) / (2 * log((spread - 1) / (spread + 1))))
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes + -n_nodes % _NODES_AT_ONCE)
    t, weights = (nodes + 1) / 2, weights / 2
    shifts, factors = np.array([middle * (1 - t) / t, -middle * weights / t**2], np.float32)
    return shifts, factors, log(middle) + (weights / t).sum()


@lane_kernel
def _add_inverses(matrices: Array, shifts: Array, weights: Array, sums: Array) -> None:
    """Add up weight × (matrix + shift × I)⁻¹ over the nodes."""
    size, work = matrices.shape[0], scratch(MOST_ROWS, MOST_ROWS, _NODES_AT_ONCE)
    for first in loop(matrices.shape[2], LANES):
        for node in loop(shifts.shape[0], _NODES_AT_ONCE):
            for i, j in _lower_triangle(size):
                entry = matrices[i, j, lanes(first)]
                for n in _NODES:
                    work[i, j, n] = np.where(j < i, entry, entry + shifts[node + n])
            for pivot in loop(size):
                _sweep(work, size, pivot)
            for i, j in _lower_triangle(size):
                terms = [-weights[node + n] * work[i, j, n] for n in _NODES]
                entry = sum(terms, sums[i, j, lanes(first)])
                sums[i, j, lanes(first)] = sums[j, i, lanes(first)] = entry


def _sweep(work: Array, size: Integer, k: Integer) -> None:
    """Eliminate on pivot k, keeping the symmetry. Sweeping every pivot leaves minus the inverse."""
    column, inverses = scratch(MOST_ROWS, _NODES_AT_ONCE), [1 / work[k, k, n] for n in _NODES]
    for i in loop(size):
        for n in _NODES:
            column[i, n] = work[np.maximum(i, k), np.minimum(i, k), n]
    for i in loop(size):
        factors = [column[i, n] * inverses[n] for n in _NODES]
        for j in loop(i + 1):
            for n in _NODES:
                work[i, j, n] -= factors[n] * column[j, n]
    for i in loop(size):
        for n in _NODES:
            scaled = np.where(i != k, column[i, n], -1) * inverses[n]
            work[np.maximum(i, k), np.minimum(i, k), n] = scaled


def _lower_triangle(size: Integer) -> Iterator[tuple[Integer, Integer]]:
    for i in loop(size):
        for j in loop(i + 1):
            yield i, j
