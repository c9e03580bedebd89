"""How the third differences of heights grow with distance.

The third difference z(x + 3h) − 3 z(x + 2h) + 3 z(x + h) − z(x) is 0 on any tilt or parabolic bow,
and on a Brownian surface its mean square grows as h ** 2H.
"""

from typing import NamedTuple

import numpy as np

from skfractal._runtime.jit import kernel

NOISE_GAIN = 20
"""White noise adds its variance times 1 + 9 + 9 + 1 to the mean square, at every lag."""

_LAGS = np.unique(np.outer(2 ** np.arange(28), [1, 2, 3]))
_N_BLOCKS = 36
_PIXELS_WORTH_READING = 2**17


class Differences(NamedTuple):
    """The mean square at each lag, and how sure it is."""

    lags: np.ndarray
    mean_squares: np.ndarray
    n_differences: np.ndarray
    """How many were taken along each axis."""
    row_steps: np.ndarray
    """Every how many rows they were taken."""
    influences: np.ndarray
    """(lags, blocks): what each block of the data adds to the relative error of a mean square."""
    ndim: int
    n_axes: int


def lags_up_to(longest: float) -> np.ndarray:
    """Return 1, 2, 3, 4, 6, 8, 12 and so on: two lags to an octave."""
    return _LAGS[: _LAGS.searchsorted(longest, "right")]


def third_differences(
    heights: np.ndarray,
    visible: np.ndarray | None,
    scale: float,
    lags: np.ndarray,
    axes: tuple[int, ...],
) -> Differences:
    """Measure ``scale * heights`` along each of the axes, and average the axes.

    A profile is one row. The lags stop before the first that the mask leaves no room for.
    """
    n_rows, n_columns = heights.shape
    n_down = max(1, min(n_rows // 8, _N_BLOCKS // max(1, min(n_columns // 32, 6))))
    n_across = max(1, min(n_columns // (8 if n_down < 8 else 32), _N_BLOCKS // n_down))
    sums = np.zeros((2, len(axes), len(lags), n_down * n_across))
    steps = np.ones(len(lags), np.int64)
    _sum_squares(heights, visible, scale, lags, axes[0], n_across, steps, sums)
    (mean_squares, counts), influences = np.zeros((2, len(lags))), np.zeros(sums.shape[2:])
    n = _pool(sums[0], sums[1], mean_squares, counts, influences)
    if n < 2:
        raise ValueError("the mask leaves too few runs of four evenly spaced pixels in a line")
    _allow_for_grooves(influences[:n].reshape(n, n_down, n_across))
    found = lags[:n], mean_squares[:n], counts[:n], steps[:n], influences[:n]
    return Differences(*found, 1 if n_rows == 1 else 2, len(axes))


@kernel
def _sum_squares(
    heights: np.ndarray,
    visible: np.ndarray | None,
    scale: float,
    lags: np.ndarray,
    first_axis: int,
    n_across: int,
    steps: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Count and sum the squared differences by the block in which each has its middle."""
    height, width = heights.shape
    n_down = sums.shape[3] // n_across
    sides = np.empty(n_across + 1, np.int64)
    for j in range(n_across + 1):
        sides[j] = j * width // n_across
    least_step = 3 if heights.size > 8 * _PIXELS_WORTH_READING else 1
    for band in range(n_down):
        for s, lag in enumerate(lags):
            # Rows much closer than the lag tell the same, so some are skipped, and more of them in
            # a large image. An odd step cannot fall in with JPEG's blocks or interlaced lines.
            step = max(min(heights.size // _PIXELS_WORTH_READING, lag), lag // 4, least_step)
            steps[s] = step = min(step, height // 16) | 1
            for a in range(sums.shape[1]):
                down, across = (lag, 0) if first_axis + a == 0 else (0, lag)
                top = max(band * height // n_down - 3 * down // 2, 0)
                bottom = min((band + 1) * height // n_down - 3 * down // 2, height - 3 * down)
                for y in range((top + step - 1) // step * step, bottom, step):
                    for j in range(n_across):
                        left = max(sides[j] - 3 * across // 2, 0)
                        right = min(sides[j + 1] - 3 * across // 2, width - 3 * across)
                        start, stride = y * width + left, down * width + across
                        n, total = _sum_run(heights, visible, scale, start, right - left, stride)
                        sums[0, a, s, band * n_across + j] += n
                        sums[1, a, s, band * n_across + j] += total


@kernel(fastmath={"reassoc", "contract"}, forceinline=True)
def _sum_run(
    heights: np.ndarray, visible: np.ndarray | None, scale: float, start: int, n: int, stride: int
) -> tuple[np.int64, float]:
    """Count and sum the squared differences of ``n`` pixels from flat index ``start`` on."""
    z, count, total = heights.flat, np.int64(0), 0.0
    for i in range(start, start + n):
        a, b = np.uint64(i), np.uint64(i + stride)  # unsigned: no test for wrap-around
        c, d = np.uint64(i + 2 * stride), np.uint64(i + 3 * stride)
        difference = (_rise(z[a], z[d]) - 3.0 * _rise(z[b], z[c])) * scale
        if visible is None:
            seen = 1
        else:
            seen = visible.flat[a] & visible.flat[b] & visible.flat[c] & visible.flat[d]
        count += np.int64(seen)
        total += difference * difference if seen else 0.0
    return count, total


@kernel(forceinline=True)
def _rise(start: float, end: float) -> float:
    return np.float64(end) - np.float64(start)


@kernel
def _pool(
    counts: np.ndarray,
    totals: np.ndarray,
    mean_squares: np.ndarray,
    n_differences: np.ndarray,
    influences: np.ndarray,
) -> int:
    """Fill in the last three arrays, and return how many lags have enough data."""
    n_axes, n_lags, n_blocks = counts.shape
    for s in range(n_lags):
        for a in range(n_axes):
            count = total = 0.0
            for b in range(n_blocks):
                count += counts[a, s, b]
                total += totals[a, s, b]
            if count < 2:
                return s
            mean_squares[s] += total / count / n_axes
            n_differences[s] += count / n_axes
            for b in range(n_blocks):
                influences[s, b] += (totals[a, s, b] - counts[a, s, b] * total / count) / count
        for b in range(n_blocks):
            influences[s, b] /= n_axes * max(mean_squares[s], 1e-300)
    return n_lags


@kernel
def _allow_for_grooves(influences: np.ndarray) -> None:
    """Blocks along a groove repeat one another, so each stands for more error than it shows."""
    n_lags, n_down, n_across = influences.shape
    by_row = by_column = 0.0
    n_steps = min(n_lags - 1, 6)
    for s in range(n_steps):
        rows, columns, by_block = np.zeros(n_down), np.zeros(n_across), 1e-300
        for i in range(n_down):
            for j in range(n_across):
                step = influences[s + 1, i, j] - influences[s, i, j]
                rows[i] += step
                columns[j] += step
                by_block += step**2
        for total in rows:
            by_row += total**2 / by_block / n_steps
        for total in columns:
            by_column += total**2 / by_block / n_steps
    if max(by_row, by_column) > 2.5:
        for i in range(influences.size):
            influences.flat[i] *= np.sqrt(max(by_row, by_column))
