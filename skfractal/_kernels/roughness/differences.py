"""How the third differences of heights grow with distance.

The third difference z(x + 3h) − 3 z(x + 2h) + 3 z(x + h) − z(x) is 0 on any tilt or parabolic bow,
and on a Brownian surface its mean square grows as h ** 2H. Rows and columns are read by the same
code, from both sides inwards, so that flipping or transposing a map changes no sum.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skfractal._runtime.jit import kernel

COUNT, ABSOLUTE, SQUARE, FOURTH = range(4)
"""The powers of the differences that are summed: 0, 1, 2 and 4."""
NOISE_GAIN = 20
"""White noise adds its variance times 1 + 9 + 9 + 1 to the mean square, at every lag."""

_NOTHING_HIDDEN = np.frombuffer(b"", np.uint8)
_TOLERANCE = 0.15
"""How far the logarithm of a mean square may be from a law, beyond 3.5 standard errors."""
_ENOUGH_PIXELS = 250_000
_ENOUGH_LINES = 32
_LONG_PROFILE, _ENOUGH_POINTS = 2**15, 2**11
_BATCH = 8
"""So many lines from each side show offsets, and so many points are read from a column at once."""
_CACHED_POINTS = 2**14
_VECTOR = 32


class Heights(NamedTuple):
    """A map, or a profile as a map of one row."""

    values: np.ndarray
    visible: np.ndarray | None = None
    scale: float = 1.0
    """A power of two that brings floats near 1, so that their fourth powers fit."""

    def with_gaps(self, part: tuple[int | slice, ...] = ()) -> np.ndarray:
        """Return the scaled values, with NaN where they are hidden."""
        scaled = np.multiply(self.values[part], self.scale, dtype=np.float64)
        return scaled if self.visible is None else np.where(self.visible[part], scaled, np.nan)

    def sum_powers(self, lags: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
        """Return sums of powers of the scaled differences, as (axes, 3, lags, powers).

        The first of the three layers is for the lines themselves. The others are for the mean and
        the half difference of two average lines, one from each side of the map. Offsets between
        scan lines show only in the mean.
        """
        sums, flat = np.zeros((len(axes), 3, len(lags), 4)), self.values.ravel()
        visible = _NOTHING_HIDDEN if self.visible is None else self.visible.ravel()
        for i, axis in enumerate(axes):
            length, n_lines = self.values.shape[axis], self.values.shape[1 - axis]
            between, along = (1, n_lines) if axis == 0 else (length, 1)
            for indices, layers, n_sides in _plan_batches(length, n_lines, tuple(lags.tolist())):
                lines = np.empty((len(indices), length + _VECTOR))
                _read_lines(flat, visible, indices, between, along, self.scale, lines)
                _sum_lines(lines, layers, n_sides, lags, sums[i])
        return sums


class Curve(NamedTuple):
    """The mean square difference at each lag, and what else is known of the differences."""

    ndim: int
    lags: np.ndarray
    mean_squares: np.ndarray
    variances: np.ndarray
    """Of the logarithms of the mean squares, if the heights were Gaussian."""
    spreads: np.ndarray
    """The share of the data that holds the roughness: 1 if Gaussian, and near 0 for a few jumps."""
    patchiness: float
    """How many times greater the variances are, as the roughness is uneven."""

    def is_near(self, fitted: np.ndarray) -> np.ndarray:
        misses = np.abs(np.log(self.mean_squares / fitted))
        return misses <= _TOLERANCE + 3.5 * np.sqrt(self.variances)


def pool(heights: Heights, sums: np.ndarray, lags: np.ndarray, side: int) -> Curve:
    """Average the directions whose sums are given, as far as the mask leaves room for the lags."""
    area = heights.values.size if heights.visible is None else np.count_nonzero(heights.visible)
    ndim, rows = min(len(heights.values), 2), np.empty((3, len(lags)))
    n, patchiness = _pool(sums, lags, ndim, area, side, rows)
    if n < 2:
        raise ValueError("the mask leaves too few runs of four evenly spaced pixels in a line")
    return Curve(ndim, lags[:n], rows[0, :n], rows[1, :n], rows[2, :n], patchiness)


@lru_cache(maxsize=64)
def _plan_batches(
    length: int, n_lines: int, lags: tuple[int, ...]
) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """Choose the lines to read, in batches, and for each lag the layer that they add to, or −1.

    Lines much closer together than the lag tell the same, so some are skipped, and more of them in
    a large map. An odd step cannot fall in with JPEG's blocks or interlaced lines. The third item
    is how many lines, from each side, open the batch only to be averaged.
    """
    indices, widest = np.arange(n_lines), n_lines // _ENOUGH_LINES | 1
    step = min(length * n_lines // _ENOUGH_PIXELS | 1, widest)
    ranks, rests = np.divmod(np.minimum(indices, indices[::-1]), step)
    every = np.minimum(np.array(lags) // (4 if length * n_lines > 2**17 else 8), widest) // step | 1
    layers = np.where(ranks[:, np.newaxis] % every == every // 2, 0, -1)
    indices, layers = indices[rests == step // 2], layers[rests == step // 2]
    n_sides = _BATCH if n_lines >= 2 * _BATCH else 0
    if n_sides:
        near = (2 * np.arange(n_sides) + 1) * n_lines // (4 * n_sides)
        side_layers = np.outer([1, 2] + [-1] * (2 * n_sides - 2), np.ones(len(lags), int))
        indices, layers = np.r_[near, n_lines - 1 - near, indices], np.r_[side_layers, layers]
    n = max(_CACHED_POINTS // length, 2 * _BATCH)
    starts = range(0, len(indices), n)
    return [(indices[i : i + n], layers[i : i + n], n_sides * (i == 0)) for i in starts]


@kernel(fastmath={"reassoc", "contract"})
def _sum_lines(
    lines: np.ndarray, layers: np.ndarray, n_sides: int, lags: np.ndarray, sums: np.ndarray
) -> None:
    length = lines.shape[1] - _VECTOR
    if n_sides:
        _average_sides(lines, length)
    for j in range(len(lines)):
        n, halvings = length, 0
        for k in range(len(lags)):
            # As lines are skipped in a map, points are in a long profile.
            if length >= _LONG_PROFILE and n > _ENOUGH_POINTS and lags[k] == 4 << halvings:
                n, halvings = (n + 1) // 2, halvings + 1
                for i in range(n):
                    lines[j, np.uint64(i)] = lines[j, np.uint64(2 * i)]
                for i in range(n, n + _VECTOR):
                    lines[j, i] = np.nan
            lag, layer = lags[k] >> halvings, layers[j, k]
            if layer < 0:
                continue
            count, absolute, square, fourth = 0, 0.0, 0.0, 0.0
            # Running on into the NaN, to a whole number of vectors, leaves no slow remainder.
            for i in range((n - 3 * lag + _VECTOR - 1) // _VECTOR * _VECTOR):
                a, b = lines[j, np.uint64(i)], lines[j, np.uint64(i + lag)]
                c, d = lines[j, np.uint64(i + 2 * lag)], lines[j, np.uint64(i + 3 * lag)]
                size = abs((d - a) - 3.0 * (c - b))
                count += size == size
                size = size if size > 0 else 0.0
                absolute += size
                square += size * size
                fourth += (size * size) * (size * size)
            sums[layer, k, COUNT] += count
            sums[layer, k, ABSOLUTE] += absolute
            sums[layer, k, SQUARE] += square
            sums[layer, k, FOURTH] += fourth


@kernel
def _average_sides(lines: np.ndarray, length: int) -> None:
    """Put the mean and the half difference of two sides' average lines in place of the first two.

    It is the rises that are averaged, so that a hidden point leaves no step.
    """
    mean = half_difference = 0.0
    for i in range(length - 1):
        near = far = n_near = n_far = 0.0
        for j in range(_BATCH):
            a, b = lines[j, i + 1] - lines[j, i], lines[j + _BATCH, i + 1] - lines[j + _BATCH, i]
            near, n_near = near + (a if a == a else 0.0), n_near + (a == a)
            far, n_far = far + (b if b == b else 0.0), n_far + (b == b)
        lines[0, i], lines[1, i] = mean, half_difference
        if n_near and n_far:
            mean += (near / n_near + far / n_far) / 2
            half_difference += (near / n_near - far / n_far) / 2
    lines[0, length - 1], lines[1, length - 1] = mean, half_difference


@kernel
def _read_lines(
    heights: np.ndarray,
    visible: np.ndarray,
    indices: np.ndarray,
    between: int,
    along: int,
    scale: float,
    lines: np.ndarray,
) -> None:
    """Copy some rows or columns, with NaN where they are hidden and past their ends."""
    length = lines.shape[1] - _VECTOR
    tile = length if along == 1 else _BATCH  # columns are read side by side, for the cache's sake
    for start in range(0, length, tile):
        for j in range(len(indices)):
            for i in range(start, min(start + tile, length)):
                place = np.uint64(indices[j] * between + i * along)  # needs no test for wrap-around
                is_hidden = len(visible) and not visible[place]
                lines[j, np.uint64(i)] = np.nan if is_hidden else scale * heights[place]
    for j in range(len(indices)):
        for i in range(_VECTOR):
            lines[j, length + i] = np.nan


@kernel
def _pool(
    sums: np.ndarray, lags: np.ndarray, ndim: int, area: int, side: int, rows: np.ndarray
) -> tuple[int, float]:
    """Fill in the three rows of a Curve, and return its length and its patchiness.

    The constants of the variance are for Gaussian heights. The tests check them on repeated draws.
    """
    n_axes, kurtosis = len(sums), 0.0
    white, relief = (4.4, 2.3) if n_axes == 1 else (3.0, 1.3)
    for k in range(len(lags)):
        count = square = squared_absolute = fourth = squared_square = 0.0
        for axis in range(n_axes):
            own = sums[axis, 0, k]
            if own[COUNT] < 2:
                return k, max(kurtosis / 3, 1.0)
            absolute, mean = own[ABSOLUTE] / own[COUNT], max(own[SQUARE] / own[COUNT], 1e-140)
            count, square = count + own[COUNT] / n_axes, square + mean / n_axes
            squared_absolute += absolute * absolute / n_axes
            fourth, squared_square = fourth + own[FOURTH] / own[COUNT], squared_square + mean * mean
        rows[0, k], rows[2, k] = square, np.pi / 2 * squared_absolute / square
        if k < 5:  # a running mean over the first lags
            kurtosis += (fourth / squared_square - kurtosis) / (k + 1)
        # What the last two octaves added comes from relief about a lag across, of which there are
        # few samples. The rest is finer, and each difference is a new sample of it.
        added = max(1 - rows[0, max(k - 4, 0)] / square, 0.0)
        cell = float(lags[k]) * (lags[k] if ndim == 2 else 1) - 1
        reach = area * np.sqrt(1 - 3 * lags[k] / side)
        rows[1, k] = white / count + relief * added * added * cell / reach
    return len(lags), max(kurtosis / 3, 1.0)
