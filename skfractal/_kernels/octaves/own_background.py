"""Give each window the relief that it would have if it were cut out.

Near a window's edge, a block's background in the whole image includes blocks outside the window.
Leaving them out shifts the relief of all the block's pixels alike, so the products with relief
can be put right from the block's totals.
"""

from typing import Any, NamedTuple

import numpy as np

from skfractal._kernels.octaves.blocks import N_MAPS, RELIEF, WEIGHT, background_of, product_index
from skfractal._runtime.lanes import LANE_NUMBERS, LANES, lane_kernel, lanes, loop

_WITH_RELIEF = [product_index(max(k, RELIEF), min(k, RELIEF)) for k in range(N_MAPS)]


def use_own_backgrounds(
    block_means: np.ndarray,
    totals: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Correct ``sums``, which is (sum, top, left), given each window's range of blocks."""
    changes = np.zeros((down.shape[1], across.shape[1], N_MAPS, LANES), np.float32)
    _add_changes(block_means, totals, down, across, changes)
    sums[_WITH_RELIEF] += np.einsum("yxkl->kyx", changes)


@lane_kernel
def _add_changes(block_means: Any, totals: Any, down: Any, across: Any, changes: Any) -> None:
    for i in loop(down.shape[1]):
        for j in loop(across.shape[1]):
            window = _Window(down[0, i], down[1, i], across[0, j], across[1, j])
            for y in loop(window.bottom - window.top):
                for x in loop(window.right - window.left, LANES):
                    place = image, row, column = 0, window.top + y, window.left + x
                    own = background_of(block_means, place, window.holds)
                    shift = background_of(block_means, place) - own
                    shift = np.where(np.isnan(shift), 0, shift)
                    inside = window.holds(row, column + LANE_NUMBERS)
                    for k in loop(N_MAPS):
                        change = shift * totals[image, row, k, lanes(column)]
                        changes[i, j, k, lanes(0)] += np.where(inside, change, 0)
                    # In relief's own square, both factors shift.
                    relief, area = (totals[image, row, k, lanes(column)] for k in (RELIEF, WEIGHT))
                    change = shift * (relief + shift * area)
                    changes[i, j, RELIEF, lanes(0)] += np.where(inside, change, 0)


class _Window(NamedTuple):
    """Its first row and column of blocks, and those after its last."""

    top: Any
    bottom: Any
    left: Any
    right: Any

    def holds(self, row: Any, columns: Any) -> Any:
        inside = (columns >= self.left) & (columns < self.right)
        return inside & (row >= self.top) & (row < self.bottom)
