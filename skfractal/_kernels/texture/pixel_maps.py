"""The measures themselves: at each pixel for drawing, or averaged over cells."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from skfractal._kernels.stack import Stack
from skfractal._kernels.texture import blocks
from skfractal._kernels.texture.blocks import BLOCK, FINER, MARGIN, MEASURES, RELIEF, WEIGHT
from skfractal._kernels.texture.octaves import Level, check_room
from skfractal._kernels.texture.pooling import Rectangles
from skfractal._kernels.texture.scan import Mended, ScanSettings
from skfractal._runtime.lanes import Array, lane_kernel, loop, scratch

_N_SQUARED = 5
_SQUARED = tuple(f"{shape}_squared" for shape in MEASURES[:_N_SQUARED])
CELL_MEASURES = (*MEASURES, "vertical", "diagonal", "tone", "absolute_relief", *_SQUARED)


def cell_means(stack: Stack, octaves: Sequence[int], cells: Rectangles) -> np.ndarray:
    """Return the means of CELL_MEASURES as (image, octave, measure, top, left).

    They are in the images' units of brightness, or their square, with hot pixels left in. A cell
    in which nothing is measured has NaN.
    """
    check_room(stack.shape, octaves[-1])
    mended = Mended(stack, ScanSettings(tuple(octaves), None))
    sums = np.array([_describe(level, k, cells, 0)[0] for k, level in mended.levels()[0].items()])
    sums = sums.reshape(*sums.shape[:2], len(stack.pixels), len(cells.tops), -1)
    low, unit = np.reshape(mended.stretch, (2, -1, 1, 1))
    with np.errstate(invalid="ignore"):
        means = sums[:, 1:] / sums[:, :1] * unit
    means[:, CELL_MEASURES.index("tone")] += low
    means[:, -_N_SQUARED:] *= unit
    return means.transpose(2, 0, 1, 3, 4)


def measure_maps(stack: Stack, octave: int, repair: str | None = None) -> dict[str, np.ndarray]:
    """Return each measure as (n, H, W), in the images' brightness; NaN where it is not taken."""
    check_room(stack.shape, octave)
    mended = Mended(stack, ScanSettings((octave,), repair))
    level = mended.levels()[0][octave]
    _, drawn = _describe(level, octave, Rectangles([0], [0], stack.shape), FINER)
    # From (image, row of blocks, map, y, x, column of blocks) to (map, image, row, column).
    drawn = drawn.reshape(*drawn.shape[:2], FINER, BLOCK, BLOCK, -1)[..., : level.n_columns]
    maps = drawn.transpose(2, 0, 1, 3, 5, 4).reshape(FINER, len(drawn), BLOCK * level.n_rows, -1)
    units = np.where(maps[WEIGHT] > 0, mended.stretch.unit[:, None, None], np.nan)
    start, found = MARGIN * level.size, {}
    for name, values in zip(MEASURES, maps[WEIGHT + 1 :], strict=True):
        enlarged = (values * units).repeat(level.size, axis=1).repeat(level.size, axis=2)
        found[name] = np.full((len(values), *stack.shape), np.nan, np.float32)
        found[name][:, start:, start:][:, : enlarged.shape[1], : enlarged.shape[2]] = enlarged
    return found


def _describe(level: Level, octave: int, cells: Rectangles, n_drawn: int) -> tuple[np.ndarray, ...]:
    """Return the cells' areas and sums, and a table of the pixels of the first few maps."""
    drawn, n_sums = level.new_table(n_drawn * BLOCK**2), 1 + len(CELL_MEASURES)
    return cells.pool(level).sum(partial(_add_maps, drawn), level, octave > 0, n_sums), drawn


@lane_kernel
def _add_maps(drawn: Array, *rest: Array) -> None:
    maps = scratch(FINER, BLOCK, BLOCK)
    for block in blocks.each_block(*rest):
        directions_and_tone = blocks.measure_pixels(block, maps, 0, masked=True)
        reliefs = [abs(relief) for relief in blocks.pixels_of(maps, RELIEF)]
        block.add(FINER, *directions_and_tone, blocks.total(reliefs))
        for k in loop(FINER):
            block.add(k, blocks.total(blocks.pixels_of(maps, k)))
        for k in loop(_N_SQUARED):
            shape = blocks.pixels_of(maps, WEIGHT + 1 + k)
            block.add(1 + CELL_MEASURES.index(_SQUARED[0]) + k, blocks.dot(shape, shape))
        for k in loop(drawn.shape[2] // BLOCK**2):
            block.write(drawn, k * BLOCK**2, *blocks.pixels_of(maps, k))
