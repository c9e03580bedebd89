"""Solve one linear system for every ridge penalty at once."""

import numpy as np
from scipy.linalg import lapack


def solve_shifted(matrix: np.ndarray, right: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Solve (matrix + shift I) x = right for each shift, and set the solutions side by side.

    The symmetric matrix is made tridiagonal once, in a quarter of the time of its eigenvectors.
    """
    if len(matrix) == 1:
        return np.hstack([right / (matrix + shift) for shift in shifts])
    packed, diagonal, beside, scales, _ = lapack.dsytrd(
        matrix, lower=1, lwork=8 * len(matrix), overwrite_a=1
    )
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotate(columns: np.ndarray, transpose: str) -> np.ndarray:
        # LAPACK applies the reflectors in blocks if it has room, which pays for several columns.
        room = 16 * columns.shape[1] + 4160 if columns.shape[1] > 1 else 1
        rest = lapack.dormqr("L", transpose, reflectors, scales, columns[1:], room)[0]
        return np.vstack([columns[:1], rest])

    right = rotate(right, "T")
    solved = [lapack.dgtsv(beside, diagonal + shift, beside, right)[3] for shift in shifts]
    return rotate(np.hstack(solved), "N")


def solve_directly(scores: np.ndarray, gains: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve (I - scores diag(gains) scores') x = right, as (group, row, penalty, output)."""
    n_groups, size, _ = scores.shape
    systems = np.empty((n_groups, size, size, gains.shape[1]))
    for i in range(size):
        products = (scores[:, : i + 1] * scores[:, i, np.newaxis]).reshape(-1, len(gains))
        row = -(products @ gains).reshape(n_groups, i + 1, -1)
        row[:, i] += 1
        systems[:, i, : i + 1] = systems[:, : i + 1, i] = row
    return np.linalg.solve(systems.transpose(0, 3, 1, 2), right.swapaxes(1, 2)).swapaxes(1, 2)


def solve_iteratively(
    scores: np.ndarray,
    gains: np.ndarray,
    right: np.ndarray,
    tolerances: np.ndarray,
    most_steps: int,
) -> np.ndarray | None:
    """Solve the same by conjugate gradients, or return None if that takes too many steps."""
    gains = np.repeat(gains, right.shape[3], axis=1)
    remainder = right.reshape(*right.shape[:2], -1).copy()
    solution, direction = np.zeros_like(remainder), remainder.copy()
    tiny = np.finfo(float).tiny

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("grk,grk->gk", a, b)[:, np.newaxis] + tiny

    length = dot(remainder, remainder)
    goal = np.repeat(tolerances, right.shape[3]) ** 2 * length + tiny
    for _ in range(most_steps):
        along_axes = scores.swapaxes(1, 2) @ direction
        along_axes *= gains
        image = direction - scores @ along_axes
        step = length / dot(direction, image)
        solution += step * direction
        remainder -= step * image
        length, previous = dot(remainder, remainder), length
        if (length <= goal).all():
            return solution.reshape(right.shape)
        direction = remainder + length / previous * direction
    return None
