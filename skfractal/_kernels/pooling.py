"""Pool tables of blocks over whole images, or inside or outside each window on one image.

A table is (image, row of blocks, entry, column of blocks). Its columns may be padded. Every result
is (entry, item), where the items are the images, or the windows row by row.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skfractal._kernels.octaves.left_out import LeftOut, sum_outside
from skfractal._kernels.octaves.surfaces import Level
from skfractal._kernels.octaves.walk import with_surroundings
from skfractal._kernels.octaves.windows import window_blocks
from skfractal._runtime.lanes import LANES

QUANTILES = (0.02, 0.15, 0.5, 0.85, 0.98)
"""Those of a normal distribution lie about a standard deviation apart."""


class Windows(NamedTuple):
    """A grid of windows, in pixels."""

    tops: np.ndarray
    lefts: np.ndarray
    shape: tuple[int, int]


class Pool:
    """The blocks of one level, whose pixels have a given size, that belong to each item."""

    def __init__(self, level: Level, size: int, windows: Windows | None) -> None:
        self._counts, self._size, self._windows = (level.n_rows, level.n_columns), size, windows

    def sum(self, table: np.ndarray, overhang: int = 0) -> np.ndarray:
        """Add up entries, each of which covers ``overhang`` further blocks down and across."""
        return self._reduce(np.add, table, overhang)

    def max(self, table: np.ndarray) -> np.ndarray:
        return self._reduce(np.maximum, table, 0)

    def covariances(self, means: np.ndarray, areas: np.ndarray) -> np.ndarray:
        """Return the lower triangle of the covariance of blocks' means, weighted by their areas.

        It is taken in float64, as a faint texture may lie on a bright ground.
        """
        means, areas = means[..., : self._counts[1]], areas[..., : self._counts[1]]
        known = np.where(areas > 0, means, 0).astype(np.float64)
        masses, (i, j) = known * areas, lower_triangle(means.shape[2])
        area = self.sum(areas)
        centre = self.sum(masses) / area
        return self.sum(masses[:, :, i] * known[:, :, j]) / area - centre[i] * centre[j]

    def quantiles(self, table: np.ndarray, shares: Sequence[float]) -> np.ndarray:
        """Return (entry, share, item), leaving out NaN and interpolating as NumPy does."""
        maps = np.moveaxis(table[..., : self._counts[1]], 2, 0)
        if self._windows is None:
            return _quantiles(maps.reshape(*maps.shape[:2], -1), shares)
        (tops, height), (lefts, width) = self._runs(0)
        views = sliding_window_view(maps[:, 0], (height, width), axis=(1, 2))
        rows = (views[:, top, lefts].reshape(len(maps), len(lefts), -1) for top in tops)
        return np.concatenate([_quantiles(row, shares) for row in rows], axis=-1)

    def _runs(self, overhang: int) -> list[tuple[np.ndarray, int]]:
        """Return each window's first block and their number, down and then across."""
        assert self._windows is not None
        sides = zip(self._windows[:2], self._windows.shape, self._counts, strict=True)
        ends = [window_blocks(*side, self._size, overhang) for side in sides]
        return [(first, stop[0] - first[0]) for first, stop in ends]

    def _reduce(self, combine: np.ufunc, table: np.ndarray, overhang: int) -> np.ndarray:
        if self._windows is None:
            n_rows, n_columns = (count - overhang for count in self._counts)
            columns = combine.reduce(table[:, :n_rows], axis=1)[..., :n_columns]
            return combine.reduce(columns.T.astype(np.float64, order="C"))
        down, across = self._runs(overhang)
        strips = _reduce_runs(combine, table[0, ..., : self._counts[1]], *down)
        pooled = _reduce_runs(combine, strips.T.astype(np.float64, order="C"), *across)
        return pooled.transpose(1, 2, 0).reshape(table.shape[2], -1)


class _PoolOutside(Pool):
    """The blocks outside each window. Extremes and quantiles lose those that are half inside."""

    def __init__(self, level: Level, size: int, windows: LeftOut) -> None:
        super().__init__(level, size, None)
        self._shares = partial(windows.shares, level, size)
        self._down, self._across = (shares >= 0.5 for shares in self._shares(0))

    def sum(self, table: np.ndarray, overhang: int = 0) -> np.ndarray:
        return sum_outside(table[0], *self._shares(overhang))

    def max(self, table: np.ndarray) -> np.ndarray:
        table, found = table[0, ..., : self._counts[1]], []
        by_row = table.max(axis=-1)
        for rows in self._down:
            band = table[rows].max(axis=0, initial=-np.inf)[:, np.newaxis]
            beside = np.where(self._across, -np.inf, band).max(axis=-1)
            found.append(np.maximum(beside.T, by_row[~rows].max(axis=0, initial=-np.inf)))
        return np.vstack(found).T.astype(np.float64)

    def quantiles(self, table: np.ndarray, shares: Sequence[float]) -> np.ndarray:
        maps = np.moveaxis(table[0, ..., : self._counts[1]], 1, 0)
        return np.array([self._quantiles_of(values, np.asarray(shares)) for values in maps])

    def _quantiles_of(self, values: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Sort once, and step over the ranks that each window takes away."""
        order, ranks = np.argsort(values, axis=None), np.empty(values.shape, np.intp)
        ranks.flat[order] = np.arange(values.size)
        n_known = np.count_nonzero(~np.isnan(values))
        ordered, found = np.append(values.flat[order], np.nan), []
        for band in (ranks[rows] for rows in self._down):
            for inside in (band[:, columns] for columns in self._across):
                lost = np.sort(inside[inside < n_known])
                places = max(n_known - len(lost) - 1, 0) * shares
                kept = np.array([np.floor(places), np.ceil(places)], np.intp)
                n_lost_below = (lost - np.arange(len(lost))).searchsorted(kept, "right")
                below, above = ordered[kept + n_lost_below]
                found.append(below + places % 1 * (above - below))
        return np.transpose(found)


def make_pool(level: Level, size: int, windows: Windows | LeftOut | None) -> Pool:
    """Pool over each window, over all but each window or, with None, over each image."""
    if isinstance(windows, LeftOut):
        return _PoolOutside(level, size, windows)
    return Pool(level, size, windows)


def strip_of_windows(
    tops: np.ndarray, lefts: np.ndarray, shape: tuple[int, int], coarsest: int
) -> tuple[slice, Windows]:
    """Return the rows of pixels that some windows need, and the windows within those rows."""
    part = with_surroundings(tops[0], tops[-1] + shape[0], coarsest)
    return part, Windows(tops - part.start, lefts, shape)


@cache
def lower_triangle(size: int) -> tuple[np.ndarray, ...]:
    """Return its rows and columns, which NumPy is slow to list."""
    return np.tril_indices(size)


def new_table(
    level: Level, n_entries: int, surfaces_per_image: int = 1, spare_columns: int = 0
) -> np.ndarray:
    """Return room for a lane kernel to write each block's entries in."""
    count, width = (
        len(level.filled) // surfaces_per_image,
        level.n_columns + -level.n_columns % LANES,
    )
    table = np.empty((count, level.n_rows, n_entries, width + spare_columns), np.float32)
    table[..., width:] = 0
    return table


def _reduce_runs(
    combine: np.ufunc, lines: np.ndarray, firsts: np.ndarray, length: int
) -> np.ndarray:
    total = lines[firsts]
    for step in range(1, length):
        combine(total, lines[firsts + step], out=total)
    return total


def _quantiles(values: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    ordered = np.sort(values)  # NaN comes last
    n_known = np.count_nonzero(ordered == ordered, axis=-1, keepdims=True)
    places = np.maximum(n_known - 1, 0) * np.asarray(shares)
    below, above = (
        np.take_along_axis(ordered, side(places).astype(np.intp), -1)
        for side in (np.floor, np.ceil)
    )
    return (below + places % 1 * (above - below)).swapaxes(1, 2)
