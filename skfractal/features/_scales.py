"""The box sizes r and the orders q: their limits, their defaults and their names."""

from functools import lru_cache
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from skfractal._kernels.grid import ON_PIXEL_EDGE
from skfractal._kernels.moments import MAX_ABS_Q
from skfractal._parameters import as_numbers

MAX_SIZES = 2_000
MAX_ORDERS = 10_000
_MAX_SIZE = 2**15

WORTH_STORING = 2**15
"""An image of fewer pixels is scanned again in about the time it takes to fetch its scan."""

HALF_OCTAVES = {
    1: np.array([4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024]),
    3: np.array([2, 3, 4, 6, 8, 12, 16, 24, 32]),
}
"""The default sizes by number of axes. Signals are long, and volumes short along each side."""


def as_orders(q: ArrayLike | None, default: np.ndarray) -> np.ndarray:
    """Return q as a checked array."""
    return default.copy() if q is None else as_numbers(q, "q", -MAX_ABS_Q, MAX_ABS_Q, MAX_ORDERS)


def as_sizes(
    r: ArrayLike | None, *, whole: bool, least: int = 2, within: tuple[int, int] = (1, _MAX_SIZE)
) -> np.ndarray | None:
    """Return r, if given, as a checked array of at least ``least`` sizes, of ints if ``whole``."""
    if r is None:
        return None
    sizes = as_numbers(r, "r", *within, MAX_SIZES)
    if len(sizes) < least:
        raise ValueError(f"r must hold at least {least} sizes for a line to be fitted; got {r!r}")
    if whole and np.abs(sizes - sizes.round()).max() > ON_PIXEL_EDGE:
        raise ValueError(f"r must be whole numbers for this estimator; got {r!r}")
    return sizes.round().astype(np.int64) if whole else sizes


def sizes_that_fit(preferred: np.ndarray, shortest_side: int) -> np.ndarray:
    """Return the preferred sizes up to half the side or, if they span no octave, all from 1."""
    sizes = preferred[preferred <= shortest_side / 2]
    if len(sizes) and sizes[-1] >= 2 * sizes[0]:
        return sizes
    return np.arange(1, max(shortest_side // 2, 2) + 1).astype(preferred.dtype)


@lru_cache(maxsize=1024)
def sizes_for_shape(preferred: tuple[int, ...], side: int) -> tuple[int, ...]:
    """Return the sizes that fit a shape, given its longest side."""
    return tuple(sizes_that_fit(np.array(preferred), side).tolist())


def labels(values: np.ndarray) -> list[str]:
    """Write numbers with three decimals at most, or with as many as tell them apart."""
    for decimals in count(3):
        texts = [f"{value:z.{decimals}f}".rstrip("0").rstrip(".") for value in values]
        if len(set(texts)) == len(texts):
            break
    return texts
