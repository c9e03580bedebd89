"""Where to add up blocks: over an image, in each window of a grid, or outside each.

The kinds of region differ only in how much of each row and column of blocks they hold. So every
sum is a product ``down @ blocks @ across.T``, and one ``Pool`` serves them all. A table is (image,
row of blocks, entry, column of blocks). A result is (entry, item), where the items are the regions
of each image, row by row.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, lru_cache, partial, reduce
from itertools import product, starmap
from math import prod
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from skfractal._kernels.chunks import slices
from skfractal._kernels.stack import MAX_PIXELS
from skfractal._kernels.texture.blocks import BLOCK, MARGIN, SURROUNDINGS
from skfractal._kernels.texture.octaves import Level, n_blocks
from skfractal._runtime.lanes import LANES

QUANTILES = np.array([0.02, 0.15, 0.5, 0.85, 0.98])
"""Those of a normal distribution lie about a standard deviation apart."""

_TILE_SIDE = 2048
_BLOCKS_IN_A_SLOT = 4096  # few enough to be added in float32
# The windows that are measured together have their corners within this many pixels.
_WINDOW_TILE_SIDE = 512
_MOST_ALONG_A_TILE = 64
_WINDOWS_IN_A_STRIP = 2**15
_VALUES_AT_A_TIME = 2**17

lower_triangle = cache(np.tril_indices)  # NumPy is slow to list its rows and columns

Kernel = Callable[..., None]
Part = tuple[slice, slice]
"""The rows and columns of pixels that some regions need."""
WHOLE = slice(0, MAX_PIXELS), slice(0, MAX_PIXELS)


class Rectangles:
    """A grid of rectangles, in pixels. A block that lies partly in one counts by that share.

    They may be smaller than a block. Those on the border, which is not measured, are moved inwards.
    """

    def __init__(self, tops: ArrayLike, lefts: ArrayLike, shape: Sequence[float]) -> None:
        self.tops, self.lefts, self.shape = np.asarray(tops), np.asarray(lefts), tuple(shape)
        self._corners = self.tops[:, np.newaxis], self.lefts[:, np.newaxis]
        # A pool takes longer to set up than to use on a small image.
        self._pools = cache(partial(Pool, self))

    def pool(self, level: Level) -> "Pool":
        return self._pools((level.n_rows, level.n_columns), level.size)

    def strips(self, block: int) -> Iterator[list[tuple[Part, Self]]]:
        """Yield a few rows of the grid at a time, cut from left to right into tiles.

        ``block`` is the side in pixels of the coarsest blocks that will be measured.
        """
        yield [(WHOLE, self)]

    def cropped(self, block: int) -> tuple[Part, Self]:
        """Return the part of the image that the grid needs, and the grid placed within that part.

        The part is wide enough for the grid's blocks to be measured as they are in the whole image.
        """
        reach = SURROUNDINGS + 1  # one more block for filling gaps
        firsts = np.array([self.tops[0], self.lefts[0]]) // block - reach
        # Blocks begin after the margin, and the largest boxes reach one further than backgrounds.
        stops = np.ceil(np.add([self.tops[-1], self.lefts[-1]], self.shape) / block) + reach + 2
        rows, columns = map(slice, firsts.clip(0) * block, stops.astype(int) * block)
        moved = type(self)(self.tops - rows.start, self.lefts - columns.start, self.shape)
        return (rows, columns), moved

    def shares(self, axis: int, count: int, size: int, overhang: int) -> np.ndarray:
        """Return how much of each box lies in each rectangle along an axis, as (rectangle, box).

        There are ``count`` blocks of pixels of ``size``. A box starts at each, and covers
        ``overhang`` further ones.
        """
        block, length, corners = BLOCK * size, self.shape[axis], self._corners[axis] - MARGIN * size
        if not isinstance(self, Outside):
            corners = corners.clip(0, count * block - length)
        starts, side = block * np.arange(count - overhang) - corners, block * (1 + overhang)
        return ((starts + side).clip(0, length) - starts.clip(0, length)) / side


class Outside(Rectangles):
    """All but each rectangle in turn. They may lie between pixels, or off the image."""


class Windows(Rectangles):
    """Rectangles that are measured as if they were cut out. Their corners must be in rising order.

    Each holds as many whole blocks as the cut-out would: those of the image that lie nearest.
    """

    def strips(self, block: int) -> Iterator[list[tuple[Part, Self]]]:
        height, width = map(int, self.shape)
        for tops in _close_together(self.tops, height, _WINDOWS_IN_A_STRIP // len(self.lefts)):
            runs = _close_together(self.lefts, width, _MOST_ALONG_A_TILE)
            yield [type(self)(tops, lefts, self.shape).cropped(block) for lefts in runs]

    def shares(self, axis: int, count: int, size: int, overhang: int) -> np.ndarray:
        block, held = BLOCK * size, n_blocks(int(self.shape[axis]) // size)
        first = np.minimum((self._corners[axis] + block // 2) // block, count - held)
        boxes = np.arange(count - overhang)
        return (first <= boxes) & (boxes < first + held - overhang)


class WholeTile(Rectangles):
    """All the boxes that start in one rectangle. The tiles of an image add up to the whole."""

    @classmethod
    @lru_cache(maxsize=64)
    def covering(cls, shape: tuple[int, ...], block: int) -> list[tuple[Part, Self]]:
        """Cut an image into tiles of about equal size, each a whole number of coarsest blocks."""
        counts = np.ceil(np.divide(shape, max(_TILE_SIDE, 16 * block)))
        height, width = (block * int(n) for n in np.ceil(shape / (counts * block)))
        corners = product(range(0, shape[0], height), range(0, shape[1], width))
        return [cls([top], [left], (height, width)).cropped(block) for top, left in corners]

    def shares(self, axis: int, count: int, size: int, overhang: int) -> np.ndarray:
        starts = BLOCK * size * np.arange(count - overhang) - self._corners[axis]
        return (starts >= 0) & (starts < self.shape[axis])


class Pool:
    """Adds up the blocks of one level over each of a grid of regions."""

    def __init__(self, regions: Rectangles, counts: tuple[int, int], size: int) -> None:
        self._regions, self._counts, self._size = regions, counts, size
        self._is_outside, self._is_tile = type(regions) is Outside, type(regions) is WholeTile
        self._shares, self._slots = cache(self._find_shares), cache(self._find_slots)

    def sum(
        self, kernel: Kernel, level: Level, smoothed: bool, n_sums: int, side: int = 0
    ) -> np.ndarray:
        """Run a kernel that loops over ``each_block``, and return the sums that it adds to.

        With a ``side``, what it adds at a block describes four boxes of so many blocks a side.
        """
        slots, wanted, down, across = self._slots(max(2 * side - 1, 0))
        sums = np.zeros((level.n_images, down.shape[1], n_sums, across.shape[1]), np.float32)
        surface = level.filled, level.unfilled, level.block_means, int(smoothed)
        kernel(sums, slots, wanted, int(not self._is_tile), *surface)
        if self._is_tile and down.tolist() == [[1]]:  # a small image has only lanes to add
            return (sums[:, 0] @ across[0]).T
        return self._add_up(sums, down, across)

    def total(self, table: np.ndarray) -> np.ndarray:
        """Add up a table that a kernel has already written, in the table's precision."""
        return self._add_up(table[..., : self._counts[1]], *self._shares(0))

    def max(self, table: np.ndarray) -> np.ndarray:
        """Return the greatest of each entry. A block counts if more than half of it does."""
        table = table[..., : self._counts[1]]
        if self._is_outside:  # what lies outside a rectangle lies outside its rows or its columns
            by_row, by_column = table[0].max(axis=2).T, table[0].max(axis=0)
            down, across = (
                np.where(shares < 0.5, line[:, np.newaxis], -np.inf).max(axis=-1)
                for shares, line in zip(self._shares(0), (by_row, by_column), strict=True)
            )
            return np.maximum(down[..., np.newaxis], across[:, np.newaxis]).reshape(len(down), -1)
        rows, columns = self.blocks
        strips = table[:, rows].max(axis=2, initial=-np.inf).transpose(3, 2, 0, 1)
        greatest = strips[columns].max(axis=1, initial=-np.inf)
        return greatest.transpose(1, 2, 3, 0).reshape(table.shape[2], -1)

    def values(self, table: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the blocks in a few rows of windows at a time, as (entry, item, block)."""
        rows, columns = self.blocks
        for some in slices(len(rows), _VALUES_AT_A_TIME / max(rows[0].size * columns.size, 1)):
            found = table[:, rows[some]].take(columns, axis=-1).transpose(3, 0, 1, 4, 2, 5)
            yield found.reshape(len(found), prod(found.shape[1:4]), -1)

    def quantiles(self, table: np.ndarray, others: list[Iterator[np.ndarray]]) -> np.ndarray:
        """Return each entry's QUANTILES without NaN, joined with the ``values`` of other tiles."""
        if self._is_outside:
            maps = table[0, ..., : self._counts[1]].swapaxes(0, 1)
            inside = [shares >= 0.5 for shares in self._shares(0)]
            return np.vstack([_quantiles_outside(values, *inside) for values in maps])
        strips = zip(self.values(table), *others, strict=True)
        return np.concatenate([_quantiles(np.concatenate(row, axis=-1)) for row in strips], axis=1)

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The rows of blocks in each row of windows, and then the same for columns."""
        return [shares.nonzero()[1].reshape(len(shares), -1) for shares in self._shares(0)]

    def _find_shares(self, overhang: int) -> list[np.ndarray]:
        found = (self._regions.shares(k, self._counts[k], self._size, overhang) for k in (0, 1))
        return [shares.astype(np.float32) for shares in found]

    def _find_slots(self, overhang: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Group the neighbouring rows of blocks that every region weighs alike into slots.

        A kernel adds up each slot itself, and in a tile its columns too. Return the slot of each
        row, which columns to add, and the weights of the slots and of the columns that are left.
        """
        down, across = self._shares(overhang)
        padded = np.zeros((len(across), across.shape[1] + -across.shape[1] % LANES), np.float32)
        padded[:, : across.shape[1]] = across
        starts_slot = abs(np.diff(down, prepend=-1)).max(axis=0) > 0
        if self._is_tile:
            starts_slot[:: max(_BLOCKS_IN_A_SLOT // self._counts[1], 1)] = True
            wanted, padded, down = padded[0], np.ones((1, LANES), np.float32), down.astype(float)
        else:
            wanted = (np.arange(padded.shape[1]) < across.shape[1]).astype(np.float32)
        return np.cumsum(starts_slot) - 1, wanted, down[:, starts_slot], padded

    def _add_up(self, table: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        if self._is_outside:  # taking the inside from the whole would leave rounding behind
            above_and_below = _weighted(table, 1 - down, np.ones_like(across[:1]))
            return (above_and_below + _weighted(table, down, 1 - across)).reshape(
                table.shape[2], -1
            )
        return _weighted(table, down, across).reshape(table.shape[2], -1)


class Pooled(NamedTuple):
    """What one family of columns finds at one octave, in one tile of an image."""

    pool: Pool
    sums: list[np.ndarray]
    peaks: np.ndarray | None = None
    means: np.ndarray | None = None
    """A table of each block's area, and then its mean of some values; NaN if it has no area."""
    n_ranked: int = 0
    """How many of the last means need quantiles."""


def join(tiles: Sequence[Pooled]) -> list[np.ndarray]:
    """Return the sums, peaks, covariance of the blocks' means and quantiles of all the tiles."""
    found = [sum(more, part) for part, *more in zip(*(tile.sums for tile in tiles), strict=True)]
    if peaks := [tile.peaks for tile in tiles if tile.peaks is not None]:
        found.append(reduce(np.maximum, peaks))
    if tables := [(tile.pool, tile.means) for tile in tiles if tile.means is not None]:
        found.append(_covariances(tables))
    if n_ranked := tiles[0].n_ranked:
        (pool, table), *rest = [(pool, table[:, :, -n_ranked:]) for pool, table in tables]
        found.append(pool.quantiles(table, [pool.values(table) for pool, table in rest]))
    return found


def _weighted(table: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return ``down @ table @ across.T`` for every entry, as (entry, image, top, left)."""
    count, n_rows, n_entries, width = table.shape
    strips = (table.reshape(count, -1, width) @ across.T).reshape(count, n_rows, -1)
    return (down @ strips).reshape(count, len(down), n_entries, -1).transpose(2, 0, 1, 3)


def _covariances(tables: list[tuple[Pool, np.ndarray]]) -> np.ndarray:
    """Return the lower triangle of the covariance of the blocks' means, weighted by their areas.

    It is taken in float64, as a faint texture may lie on a bright ground.
    """
    count = tables[0][1].shape[2] - 1
    i, j = lower_triangle(count)

    def sums_of(pool: Pool, table: np.ndarray) -> np.ndarray:
        areas = table[:, :, :1]
        means = np.where(areas > 0, table[:, :, 1:], 0).astype(float)
        terms = np.concatenate([areas > 0, means, means[:, :, i] * means[:, :, j]], axis=2)
        return pool.total(terms * areas)

    totals = reduce(np.add, starmap(sums_of, tables))
    moments = totals[1:] / totals[0]
    return moments[count:] - moments[i] * moments[j]


def _close_together(corners: np.ndarray, length: int, most: int) -> Iterator[np.ndarray]:
    """Split the corners along one side into runs that are worth measuring together."""
    while len(corners):
        n_close = np.searchsorted(corners, corners[0] + max(_WINDOW_TILE_SIDE, length))
        run, corners = np.split(corners, [min(int(n_close), max(most, 1), _MOST_ALONG_A_TILE)])
        yield run


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Turn (entry, item, value) into (entry × quantile, item), interpolating as NumPy does."""
    ordered = np.sort(values)  # NaN comes last
    places = np.maximum((ordered == ordered).sum(axis=-1, keepdims=True) - 1, 0) * QUANTILES
    nearest = np.array([np.floor(places), np.ceil(places)], np.intp)
    below, above = np.take_along_axis(ordered[np.newaxis], nearest, axis=-1)
    return (below + places % 1 * (above - below)).swapaxes(1, 2).reshape(-1, values.shape[1])


def _quantiles_outside(values: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return (quantile, rectangle) of the values outside each rectangle.

    The values are sorted once, and the ranks that a rectangle takes away are stepped over.
    """
    order, ranks = np.argsort(values, axis=None), np.empty(values.shape, np.intp)
    ranks.flat[order] = np.arange(values.size)
    n_known = np.count_nonzero(~np.isnan(values))
    ordered, found = np.append(values.flat[order], np.nan), []
    for band in (ranks[rows] for rows in down):
        for inside in (band[:, columns] for columns in across):
            lost = np.sort(inside[inside < n_known])
            places = max(n_known - len(lost) - 1, 0) * QUANTILES
            kept = np.array([np.floor(places), np.ceil(places)], np.intp)
            n_lost_below = (lost - np.arange(len(lost))).searchsorted(kept, "right")
            below, above = ordered[kept + n_lost_below]
            found.append(below + places % 1 * (above - below))
    return np.transpose(found)
