"""Work on an image of any size tile by tile, and move between its pixels and coarser grids."""

from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

CELL = 2
"""Pixels are classified in cells of this side, and the probabilities are interpolated."""

_LONGEST_TILE = 512  # cells
_ALIGNMENT = 16  # cells; tiles start on the blocks of the coarsest usual octave


class Tile(NamedTuple):
    """A part of the grid of cells, and the width of the surroundings that it is measured with."""

    rows: slice
    columns: slice
    halo: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        """Return the pixels of the tile and its halo, mirrored beyond the image's sides."""
        for axis, part in enumerate((self.rows, self.columns)):
            length = next_fast_len(part.stop - part.start + 2 * self.halo, real=True)
            period = 2 * pixels.shape[axis]
            places = (np.arange(length * CELL) + (part.start - self.halo) * CELL) % period
            pixels = pixels.take(np.minimum(places, period - 1 - places), axis)
        return pixels

    def inside(self, maps: np.ndarray) -> np.ndarray:
        """Drop the halo from the last two axes."""
        height, width = self.shape
        return maps[..., self.halo : self.halo + height, self.halo : self.halo + width]

    def find(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return which of some (row, column) pairs lie in the tile, and their rows and columns."""
        rows, columns = cells[0] - self.rows.start, cells[1] - self.columns.start
        height, width = self.shape
        found = np.flatnonzero((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width))
        return found, rows[found], columns[found]


def make_tiles(shape: tuple[int, ...], halo: int) -> Iterator[Tile]:
    """Split a grid of cells into tiles of about equal size."""
    halo += -halo % _ALIGNMENT
    return (Tile(rows, columns, halo) for rows, columns in product(*map(_runs, shape)))


def _runs(length: int) -> list[slice]:
    starts = np.linspace(0, length, -(-length // _LONGEST_TILE), endpoint=False, dtype=int)
    return [slice(*ends) for ends in pairwise([*(starts - starts % _ALIGNMENT).tolist(), length])]


def interpolate(maps: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Read the last two axes on a grid of fractional places."""
    for axis, places in ((-1, columns), (-2, rows)):
        below, above, share = _neighbours(places, maps.shape[axis])
        lower = maps.take(below, axis)
        maps = maps.take(above, axis) - lower
        maps *= share if axis == -1 else share[:, np.newaxis]
        maps += lower
    return maps


def interpolate_at(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Read the first two axes at single fractional places."""
    (top, bottom, down), (left, right, across) = map(_neighbours, (rows, columns), table.shape)
    upper, lower = (
        table[row, left] + across[:, np.newaxis] * (table[row, right] - table[row, left])
        for row in (top, bottom)
    )
    return upper + down[:, np.newaxis] * (lower - upper)


def _neighbours(places: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    places = np.clip(places, 0, length - 1)
    below = places.astype(np.intp)
    return below, np.minimum(below + 1, length - 1), (places - below).astype(np.float32)
