"""The measures of each pixel, for drawing."""

import numpy as np

from skfractal._kernels.octaves.blocks import (
    BLOCK,
    FINER,
    MARGIN,
    MEASURES,
    N_BLOCK_SUMS,
    WEIGHT,
    measure_blocks,
)
from skfractal._kernels.octaves.images import prepared
from skfractal._kernels.octaves.walk import NO_TOTALS, check_room, levels, outputs_for, pixel_size
from skfractal._kernels.stack import Stack
from skfractal._runtime.lanes import LANES


def measure_maps(stack: Stack, octave: int) -> dict[str, np.ndarray]:
    """Return each measure as (n, H, W), in the images' brightness; NaN where it is not taken."""
    check_room(stack.shape, octave)
    stack, stretch = prepared(stack, mend=True)
    (level,) = levels(stack, stretch, [octave])
    count, height, width = len(stack.pixels), BLOCK * level.n_rows, BLOCK * level.n_columns
    none_carried, roots = outputs_for(level, carry=False)
    drawn = np.empty((count, FINER, level.n_rows, BLOCK, BLOCK, roots.shape[-1]), np.float32)
    unused_sums = np.zeros((count, 1, N_BLOCK_SUMS, LANES), np.float32)
    measure_blocks(
        *(level.filled, level.unfilled, int(octave > 0), level.block_means),
        *(none_carried, none_carried, roots, drawn, NO_TOTALS),
        *(unused_sums, np.zeros(level.n_rows, np.int64), 0, 0, 0),
    )
    maps = drawn[..., : level.n_columns].swapaxes(-1, -2).reshape(count, FINER, height, width)
    units = np.where(maps[:, WEIGHT] > 0, stretch.unit[:, None, None], np.nan).astype(np.float32)
    return {
        name: _on_the_pixels(maps[:, k] * units, pixel_size(octave), stack.shape)
        for k, name in enumerate(MEASURES, WEIGHT + 1)
    }


def _on_the_pixels(maps: np.ndarray, size: int, shape: tuple[int, ...]) -> np.ndarray:
    enlarged, start = maps.repeat(size, axis=1).repeat(size, axis=2), MARGIN * size
    ends = [
        (start, side - start - used) for side, used in zip(shape, enlarged.shape[1:], strict=True)
    ]
    return np.pad(enlarged, [(0, 0), *ends], constant_values=np.nan)
