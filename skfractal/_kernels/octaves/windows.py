"""The sums of a grid of windows, pooled from one pass over the blocks that they share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from skfractal._kernels.octaves.blocks import BLOCK, N_MAPS, SPARE_COLUMNS
from skfractal._kernels.octaves.own_background import use_own_backgrounds
from skfractal._kernels.octaves.surfaces import Level, Stretch, n_blocks
from skfractal._kernels.octaves.walk import N_SUMS, pool_octaves, with_surroundings
from skfractal._kernels.stack import Stack
from skfractal._runtime.lanes import LANES

_TILE_SIDE = 512
_MOST_ALONG_A_TILE = 64


def sum_windows(
    stack: Stack,
    stretch: Stretch,
    octaves: Sequence[int],
    window: tuple[int, int],
    tops: np.ndarray,
    lefts: np.ndarray,
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Yield, for one image, places in the grid and their sums as (octave, sum, top, left)."""
    for down in _runs(tops, window[0]):
        for across in _runs(lefts, window[1]):
            corners = tops[down], lefts[across]
            sums = np.zeros((len(octaves), N_SUMS, *map(len, corners)), np.float32)
            pool_octaves(stack, stretch, octaves, _Windows(corners, window, octaves[-1]), sums)
            yield (down, across), sums


def _runs(corners: np.ndarray, length: int) -> Iterator[slice]:
    """Split the windows along one side into runs that lie close together."""
    start = 0
    while start < len(corners):
        stop = int(np.searchsorted(corners, corners[start] + max(_TILE_SIDE, length)))
        stop = min(stop, start + _MOST_ALONG_A_TILE)
        yield slice(start, stop)
        start = stop


class _Windows:
    """Pools as many blocks for each window as it would have if cut out, and the nearest ones."""

    def __init__(
        self, corners: tuple[np.ndarray, np.ndarray], window: tuple[int, int], coarsest: int
    ) -> None:
        (tops, lefts), (height, width) = corners, window
        self.part = (
            with_surroundings(tops[0], tops[-1] + height, coarsest),
            with_surroundings(lefts[0], lefts[-1] + width, coarsest),
        )
        self._down = tops - self.part[0].start, height
        self._across = lefts - self.part[1].start, width

    def blocks(self, add: Callable[..., None], level: Level, size: int, out: np.ndarray) -> None:
        totals = np.empty((1, level.n_rows, N_MAPS, level.n_columns + SPARE_COLUMNS), np.float32)
        self(partial(add, totals), level, size, 0, out)
        use_own_backgrounds(level.block_means, totals, *self._blocks(level, size, 0), out)

    def _blocks(self, level: Level, size: int, overhang: int) -> tuple[np.ndarray, np.ndarray]:
        return (
            window_blocks(*self._down, level.n_rows, size, overhang),
            window_blocks(*self._across, level.n_columns, size, overhang),
        )

    def __call__(
        self, add: Callable[..., None], level: Level, size: int, overhang: int, out: np.ndarray
    ) -> None:
        down, across = self._blocks(level, size, overhang)
        # Rows of blocks that lie in the same windows share a slot.
        edges = np.union1d(0, down)
        slots = np.searchsorted(edges, np.arange(level.n_rows), "right") - 1
        width = level.n_columns + -level.n_columns % LANES
        sums = np.zeros((1, len(edges), len(out), width), np.float32)
        add(sums, slots, 0, level.n_columns - overhang, 1)
        columns = sums.reshape(-1, width) @ _membership(across, np.arange(width)).T
        pooled = _membership(down, edges) @ columns.reshape(len(edges), -1)
        out[:] = pooled.reshape(len(pooled), len(out), -1).transpose(1, 0, 2)


def window_blocks(
    corners: np.ndarray, length: int, count: int, size: int, overhang: int
) -> np.ndarray:
    """Return the first block of each window along one side, and the one after its last."""
    block, held = BLOCK * size, n_blocks(length // size)
    first = np.minimum((corners + block // 2) // block, count - held)
    return np.array([first, first + held - overhang], np.int64)


def _membership(ends: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    first, stop = ends[..., np.newaxis]
    return ((first <= blocks) & (blocks < stop)).astype(np.float32)
