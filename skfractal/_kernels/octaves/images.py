"""The sums of whole images: small ones many at a time, and large ones tile by tile."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np

from skfractal._kernels.hot_pixels import extremes, without_hot_pixels
from skfractal._kernels.octaves.blocks import BLOCK
from skfractal._kernels.octaves.surfaces import Level, Stretch
from skfractal._kernels.octaves.walk import (
    N_SUMS,
    NO_TOTALS,
    pixel_size,
    pool_octaves,
    side_needed,
    stack_part,
    with_surroundings,
)
from skfractal._kernels.stack import Stack, Unmeasurable
from skfractal._runtime.lanes import LANES

_PIXELS_AT_A_TIME = 2**17
_TILE_SIDE = 2048
_BLOCKS_IN_A_SLOT = 4096  # few enough to be added in float32
_LEAST_PIXELS_TO_CROP = 2**16  # below this, measuring images together saves more


def sum_images(
    stack: Stack, octaves: Sequence[int], mend: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sums, as (image, octave, sum), and the ``low`` and ``unit`` of their Stretch."""
    count = len(stack.pixels)
    sums, low, unit = np.zeros((count, len(octaves), N_SUMS)), np.empty(count), np.empty(count)
    for members, alike in _groups(stack, octaves[-1]):
        try:
            alike, stretch = prepared(alike, mend)
        except Unmeasurable as error:
            at_fault = np.isin(np.arange(count), members[error.at_fault])
            raise Unmeasurable(str(error), at_fault) from None
        low[members], unit[members] = stretch
        sums[members] = _sum_tiles(alike, stretch, octaves).transpose(2, 0, 1)
    return sums, low, unit


def prepared(stack: Stack, mend: bool) -> tuple[Stack, Stretch]:
    """Mend hot pixels if asked to, and find how to bring brightness between 0 and 1."""
    stack, low, high = without_hot_pixels(stack) if mend else (stack, *extremes(stack))
    return stack, Stretch.between(low, high)


def _groups(stack: Stack, coarsest: int) -> list[tuple[np.ndarray, Stack]]:
    """Split a stack into parts that suit the cache, and that leave out hidden surroundings."""
    alike = defaultdict(list)
    if stack.visible is None:
        alike[()] = list(range(len(stack.pixels)))
    else:
        for index, visible in enumerate(stack.visible):
            alike[_visible_part(visible, coarsest)].append(index)
    step = max(_PIXELS_AT_A_TIME // stack.pixels[0].size, 1)
    return [
        (members, _part(stack, members, bounds))
        for bounds, indices in alike.items()
        for members in (np.array(indices[i : i + step]) for i in range(0, len(indices), step))
    ]


def _part(stack: Stack, members: np.ndarray, bounds: tuple) -> Stack:
    first, last = members[0], members[-1]
    is_run = last - first < len(members)
    chosen = slice(first, last + 1) if is_run else members  # a slice is no copy
    return stack_part(stack, (chosen, *(slice(*ends) for ends in bounds)))


def _visible_part(visible: np.ndarray, coarsest: int) -> tuple:
    """Return where the rows and columns that matter start and stop, keeping the grid of blocks."""
    if visible.size < _LEAST_PIXELS_TO_CROP:
        return ()
    block, margin = BLOCK * pixel_size(coarsest), side_needed(coarsest)
    seen = [np.flatnonzero(visible.max(axis=axis)) for axis in (1, 0)]
    return tuple((max(at[0] - margin, 0) // block * block, at[-1] + 1 + margin) for at in seen)


def _sum_tiles(stack: Stack, stretch: Stretch, octaves: Sequence[int]) -> np.ndarray:
    total = np.zeros((len(octaves), N_SUMS, len(stack.pixels)))
    sums = np.zeros_like(total)
    for rows, columns in product(*(_runs(side, octaves[-1]) for side in stack.shape)):
        pool_octaves(stack, stretch, octaves, _Tile(rows, columns, octaves[-1]), sums)
        total += sums
    return total


def _runs(side: int, coarsest: int) -> list[range]:
    """Cut a side into runs of about equal length, each a whole number of the largest blocks."""
    block = BLOCK * pixel_size(coarsest)
    count = -(-side // max(_TILE_SIDE, 16 * block))
    length = -(-side // (count * block)) * block
    return [range(start, start + length) for start in range(0, side, length)]


class _Tile:
    """Pools all the blocks in some rows and columns of pixels."""

    def __init__(self, rows: range, columns: range, coarsest: int) -> None:
        self.part = (
            with_surroundings(rows.start, rows.stop, coarsest),
            with_surroundings(columns.start, columns.stop, coarsest),
        )
        self._runs = rows, columns

    def blocks(self, add: Callable[..., None], level: Level, size: int, out: np.ndarray) -> None:
        self(partial(add, NO_TOTALS), level, size, 0, out)

    def __call__(
        self, add: Callable[..., None], level: Level, size: int, overhang: int, out: np.ndarray
    ) -> None:
        (top, bottom), (left, right) = (
            [(end - part.start) // (BLOCK * size) for end in (run.start, run.stop)]
            for run, part in zip(self._runs, self.part, strict=True)
        )
        slots = np.arange(-top, level.n_rows - top) // max(_BLOCKS_IN_A_SLOT // level.n_columns, 1)
        n_slots = max(slots[:bottom][-1] + 1, 0)
        slots[:top] = slots[bottom:] = n_slots  # the surroundings are summed, and left behind
        sums = np.zeros((len(level.filled), slots.max() + 1, len(out), LANES), np.float32)
        add(sums, slots, left, min(right, level.n_columns - overhang), 0)
        out[:] = np.einsum("nskl->nsk", sums[:, :n_slots]).sum(axis=1, dtype=np.float64).T
