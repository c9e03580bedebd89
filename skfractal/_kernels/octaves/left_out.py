"""The sums of one image without each window of a grid in turn, all from one pass.

A block or a box that lies partly in a window is left out by that share of its area.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from skfractal._kernels.octaves.blocks import BLOCK, MARGIN
from skfractal._kernels.octaves.surfaces import Level, Stretch
from skfractal._kernels.octaves.walk import N_SUMS, NO_TOTALS, pool_octaves
from skfractal._kernels.stack import Stack
from skfractal._runtime.lanes import LANES


class LeftOut(NamedTuple):
    """A grid of windows, numbered row by row. They may lie off the pixels, and off the image."""

    tops: np.ndarray
    lefts: np.ndarray
    shape: tuple[float, float]

    def shares(self, level: Level, size: int, overhang: int) -> list[np.ndarray]:
        """Return how much of each box lies in each window: (top, row) and (left, column).

        A box starts at a block, and covers ``overhang`` further ones down and across.
        """
        side, counts, shares = BLOCK * size * (1 + overhang), (level.n_rows, level.n_columns), []
        for corners, length, count in zip(self[:2], self.shape, counts, strict=True):
            starts = (MARGIN + BLOCK * np.arange(count - overhang)) * size - corners[:, np.newaxis]
            shares.append(((starts + side).clip(0, length) - starts.clip(0, length)) / side)
        return shares


def sum_outside(table: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return (entry, window) for a table of (row, entry, column), given the windows' shares."""
    table = table[: down.shape[1], :, : across.shape[1]].astype(np.float64)
    inside = np.tensordot(down, table, 1) @ across.T
    return table.sum(axis=(0, 2))[:, np.newaxis] - np.hstack(list(inside))


def sum_without_windows(
    stack: Stack, stretch: Stretch, octaves: Sequence[int], windows: LeftOut
) -> np.ndarray:
    """Return the sums of a stack's only image, as (octave, sum, window)."""
    sums = np.zeros((len(octaves), N_SUMS, len(windows.tops) * len(windows.lefts)))
    pool_octaves(stack, stretch, octaves, _Outside(windows), sums)
    return sums


class _Outside:
    """Pools, for each window, the blocks that lie outside it."""

    part = slice(None), slice(None)

    def __init__(self, windows: LeftOut) -> None:
        self._windows = windows

    def blocks(self, add: Callable[..., None], level: Level, size: int, out: np.ndarray) -> None:
        self(partial(add, NO_TOTALS), level, size, 0, out)

    def __call__(
        self, add: Callable[..., None], level: Level, size: int, overhang: int, out: np.ndarray
    ) -> None:
        down, across = self._windows.shares(level, size, overhang)
        # A run of rows that lie alike in every window shares a slot.
        starts_run = np.diff(down, prepend=-1).any(axis=0)
        slots = np.cumsum(starts_run) - 1
        width = level.n_columns + -level.n_columns % LANES
        sums = np.zeros((1, slots[-1] + 1, len(out), width), np.float32)
        add(sums, slots, 0, across.shape[1], 1)
        out[:] = sum_outside(sums[0], down[:, starts_run], across)
