"""Offsets between the scan lines of a height map."""

import numpy as np

from skfractal._runtime.jit import kernel

_SAMPLED_LINES = 512
_SAMPLED_POINTS = 64
_MIN_SIDE = 24
_SIGNIFICANCE = 5.0


def has_line_offsets(
    heights: np.ndarray, visible: np.ndarray | None, scale: float, axis: int
) -> bool:
    """Tell whether the lines that follow one another along ``axis`` jump as wholes.

    The two halves of a line then jump together. So they do across real grooves, but those make up
    as much of the relief over long distances as over short ones, and offsets fade.
    """
    if min(heights.shape) < _MIN_SIDE:
        return False
    levels = np.zeros((2, min(heights.shape[axis], _SAMPLED_LINES)))
    skip = max(1, heights.shape[1 - axis] // _SAMPLED_POINTS)
    first = (heights.shape[axis] - levels.shape[1]) // 2
    _follow_halves(heights, visible, scale, axis, first, skip, levels)
    shared, own = _split_variance(levels, 1)
    standard_error = 1.5 * (shared + own) / levels.shape[1] ** 0.5
    if shared <= min(_SIGNIFICANCE * standard_error, 4 * own):
        return False
    if _split_variance(levels, 2)[0] > 4 * shared:  # smooth, as ripples are and jumps are not
        return False
    far_shared, far_own = _split_variance(levels, 5)
    is_outgrown = shared > own and far_shared * own < shared * far_own / 2
    return bool(far_shared < 2 * shared or is_outgrown)


def level_lines(heights: np.ndarray, visible: np.ndarray | None, axis: int) -> np.ndarray:
    """Subtract from each line the level of its first half.

    The level of the whole line would take some real relief with it. That of one half takes as
    much from its own half as it adds to the other, so mean square differences are unbiased.
    """
    levels = np.zeros((2, heights.shape[axis]))
    _follow_halves(heights, visible, 1.0, axis, 0, 1, levels)
    return heights - np.expand_dims(levels[0], 1 - axis)


@kernel
def _follow_halves(
    heights: np.ndarray,
    visible: np.ndarray | None,
    scale: float,
    axis: int,
    first: int,
    skip: int,
    levels: np.ndarray,
) -> None:
    """Add up the mean rise from line to line, in each half of the points that both lines show."""
    height, width = heights.shape
    length, between, along = (width, width, 1) if axis == 0 else (height, 1, width)
    rises = np.empty(length)
    previous = 0
    for line in range(1, levels.shape[1]):
        n = n_shown = np.int64(0)
        for point in range(0, length, skip):
            before = np.uint64((first + previous) * between + point * along)
            after = np.uint64((first + line) * between + point * along)
            rises[n] = np.float64(heights.flat[after]) - np.float64(heights.flat[before])
            n += 1 if visible is None else np.int64(visible.flat[before] & visible.flat[after])
            n_shown += 1 if visible is None else np.int64(visible.flat[after])
        for half in range(2):
            start, end = half * int(n) // 2, (half + 1) * int(n) // 2
            total = 0.0
            for i in range(start, end):
                total += rises[i]
            levels[half, line] = levels[half, previous] + scale * total / max(end - start, 1)
        if n_shown:  # a hidden line is stepped over
            previous = line


@kernel
def _split_variance(levels: np.ndarray, lag: int) -> tuple[float, float]:
    """Return how much of their third differences the halves share, and how much is each's own."""
    n = levels.shape[1] - 3 * lag
    shared = own = 0.0
    for i in range(n):
        a, b = _third_difference(levels[0], i, lag), _third_difference(levels[1], i, lag)
        shared += a * b / n
        own += (a - b) ** 2 / (2 * n)
    return shared, own


@kernel
def _third_difference(z: np.ndarray, i: int, lag: int) -> float:
    return z[i + 3 * lag] - z[i] - 3 * (z[i + 2 * lag] - z[i + lag])
