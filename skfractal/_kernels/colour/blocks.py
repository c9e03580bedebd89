"""The kernel that sums the products of components over 4 × 4 blocks. Each lane is a block."""

from typing import Any

import numpy as np

from skfractal._kernels.colour.components import MOST_COMPONENTS
from skfractal._kernels.octaves.blocks import BLOCK, PIXELS, dot, read_patch
from skfractal._kernels.structure.blocks import read_own_pixels
from skfractal._runtime.lanes import LANES, lane_kernel, lanes, loop, scratch

_VALUE, _SLOPE, _ACROSS, _DOWN = range(4)


@lane_kernel
def sum_products(
    filled: Any, unfilled: Any, smoothed: Any, count: Any, sums: Any, products: Any
) -> None:
    """Describe each block of images that have ``count`` components.

    ``sums`` gets the area, then each component's value, then its slope. ``products`` gets five
    entries for each pair i ≥ j: value × value, slope × slope, gradient · gradient, value i × slope
    j, and value j × slope i. In the first, the block's own mean is taken from the values.
    """
    patch, own = scratch(BLOCK + 2, BLOCK + 2), scratch(BLOCK, BLOCK)
    maps, means = scratch(MOST_COMPONENTS, 4, BLOCK, BLOCK), scratch(MOST_COMPONENTS)
    shown = scratch(BLOCK, BLOCK)
    for image in loop(sums.shape[0]):
        for row in loop(sums.shape[1]):
            for column in loop(sums.shape[3], LANES):
                read_own_pixels(unfilled, (image * count, row, column), own)
                for i in loop(count):
                    read_patch(filled, (image * count + i, row, column), smoothed, patch)
                    _differentiate(patch, own, i, maps, shown)
                    area = _sum([shown[y, x] for y, x in PIXELS])
                    value, slope = (_sum(_block(maps, i, kind)) for kind in (_VALUE, _SLOPE))
                    means[i] = value / np.maximum(area, 1)
                    for index, total in ((0, area), (1 + i, value), (1 + count + i, slope)):
                        sums[image, row, index, lanes(column)] = total
                    for j in loop(i + 1):
                        first = 5 * (i * (i + 1) // 2 + j)
                        for k, total in enumerate(_products(maps, means, shown, i, j)):
                            products[image, row, first + k, lanes(column)] = total


def _differentiate(patch: Any, own: Any, i: Any, maps: Any, shown: Any) -> None:
    """Write a component's four maps, with 0 where a pixel or one beside it is hidden."""
    for y in loop(BLOCK):
        for x in loop(BLOCK):
            across = (patch[y + 1, x + 2] - patch[y + 1, x]) * 0.5
            down = (patch[y + 2, x + 1] - patch[y, x + 1]) * 0.5
            value, slope = patch[y + 1, x + 1], np.sqrt(across * across + down * down)
            hidden = np.isnan(value + slope + own[y, x])
            shown[y, x] = np.where(hidden, 0, 1)
            for kind, entry in enumerate((value, slope, across, down)):
                maps[i, kind, y, x] = np.where(hidden, 0, entry)


def _products(maps: Any, means: Any, shown: Any, i: Any, j: Any) -> list[Any]:
    def times(of_i: int, of_j: int) -> Any:
        return dot(_block(maps, i, of_i), _block(maps, j, of_j))

    centred = [[maps[k, _VALUE, y, x] - means[k] * shown[y, x] for y, x in PIXELS] for k in (i, j)]
    gradients = times(_ACROSS, _ACROSS) + times(_DOWN, _DOWN)
    return [
        dot(*centred),
        times(_SLOPE, _SLOPE),
        gradients,
        times(_VALUE, _SLOPE),
        times(_SLOPE, _VALUE),
    ]


def _block(maps: Any, i: Any, kind: int) -> list[Any]:
    return [maps[i, kind, y, x] for y, x in PIXELS]


def _sum(terms: list[Any]) -> Any:
    return sum(terms[1:], terms[0])
