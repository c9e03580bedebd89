"""The steps that lane kernels share: reading a 4 × 4 block, and measuring its pixels.

Each lane is a block, so no sum crosses lanes. In a surface, NaN is a hidden pixel. Rows are padded
so that the last lanes stay inside them, and what those lanes compute is thrown away.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from skfractal._runtime.lanes import LANES, Array, Integer, Lanes, lanes, loop, scratch

_RIDGES_AND_SPOTS = ("bright_ridge", "dark_ridge", "bright_spot", "dark_spot")
SHAPES = ("edge", *_RIDGES_AND_SPOTS, "saddle", "convex", "concave")
MEASURES = (*SHAPES, "alignment", "relief")
N_SHAPES = len(SHAPES)
N_CARRIED = 3
"""The first shapes, edges and ridges, are carried to the next octave and compared with it."""

BLOCK = 4
QUARTERS = tuple(product((0, 1), repeat=2))
MARGIN = 2
"""The border that is not measured: a pixel for smoothing and one for the derivatives."""
SURROUNDINGS = 2
"""The background of a block is the mean of the blocks up to this far from it."""

# The maps of a block's pixels. WEIGHT is 1 where a pixel counts; elsewhere every map is 0.
WEIGHT, FIRST_SHAPE = 0, 1
ALIGNMENT, RELIEF, FINER = range(FIRST_SHAPE + N_SHAPES, FIRST_SHAPE + N_SHAPES + 3)
N_MAPS = FINER + N_CARRIED

# Shares of the local contrast. As they are relative, no measure depends on the unit of brightness.
FLOOR = 0.01
"""Added to every shape, so that rounding cannot decide whether a box is empty."""
LEVEL_GROUND = 0.02
"""A slope below this has no direction to speak of."""

FLAT = 1e-6
"""The share of an image's range below which there is only rounding."""

Name = tuple[str, tuple[str, ...]]
"""The name of a column, and the measures that it describes."""


@dataclass
class Block:
    """A run of blocks along a row, one in each lane, as ``each_block`` yields them."""

    image: Integer
    row: Integer
    column: Integer
    """The column of the block in the first lane."""
    add: Callable[..., None]
    """Takes the index of a sum, and values to add to it and to those that follow."""
    filled: Array
    """The surfaces, in which small gaps in what is visible have been filled."""
    unfilled: Array
    means: Array
    """The mean of each block, inside a border of NaN."""
    smoothed: Integer

    def write(self, table: Array, first: Integer, *values: Lanes) -> None:
        """Set entries of a table that is (image, row of blocks, entry, column of blocks)."""
        for k, value in enumerate(values):
            table[self.image, self.row, first + k, lanes(self.column)] = value

    def quarters(self, table: Array, index: Integer, side: Integer) -> list[Lanes]:
        """Read an entry for the four boxes of ``side`` blocks that make up a box starting here."""
        corners = [(self.row + y * side, self.column + x * side) for y, x in QUARTERS]
        return [table[self.image, y, index, lanes(x)] for y, x in corners]

    def read(self, surface: Integer) -> tuple[Array, Array]:
        """Return a 6 × 6 patch round the block, and the block's own pixels, NaN where hidden.

        The patch has its gaps filled, and is weighed by [1, 2, 1] / 4 each way if smoothed.
        """

        def smooth(before: Lanes, middle: Lanes, after: Lanes) -> Lanes:
            return np.where(self.smoothed != 0, (before + after) * 0.25 + middle * 0.5, middle)

        across = scratch(BLOCK + 2 * MARGIN, BLOCK + 2)
        patch, own = scratch(BLOCK + 2, BLOCK + 2), scratch(BLOCK, BLOCK)
        for y in loop(BLOCK + 2 * MARGIN):
            pixels = [each for x in (0, BLOCK) for each in self._four(self.filled, surface, y, x)]
            for x in range(BLOCK + 2):
                across[y, x] = smooth(*pixels[x : x + 3])
        for i, j in each_index(BLOCK + 2, BLOCK + 2):
            patch[i, j] = smooth(across[i, j], across[i + 1, j], across[i + 2, j])
        for y in loop(BLOCK):
            for x, pixel in enumerate(self._four(self.unfilled, surface, MARGIN + y, MARGIN)):
                own[y, x] = pixel
        return patch, own

    def _four(self, surfaces: Array, surface: Integer, y: Integer, x: int) -> list[Lanes]:
        """Return four pixels along a row, counting from the corner of the block's margin."""
        run = surfaces[surface, BLOCK * self.row + y, lanes(BLOCK * self.column + x, BLOCK * LANES)]
        return [run[offset::BLOCK] for offset in range(BLOCK)]


def each_block(*arguments: Any) -> Iterator[Block]:
    """Loop over the blocks, given the arguments that ``Pool.sum`` adds to a kernel's own.

    ``sums`` is (image, slot, sum, column), and ``slots`` gives the slot of each row of blocks. Only
    the ``wanted`` columns are added. They stay apart if ``apart`` is 1, and else share their lanes.
    """
    sums, slots, wanted, apart, *surface = arguments

    def add(first: Integer, *values: Lanes) -> None:
        for k, value in enumerate(values):
            sums[image, slot, first + k, lanes(column * apart)] += np.where(is_wanted, value, 0)

    for image, row, column in each_index(sums.shape[0], *slots.shape, *wanted.shape, step=LANES):
        slot, is_wanted = slots[row], wanted[lanes(column)] > 0
        yield Block(image, row, column, add, *surface)


def each_index(*shape: Integer, step: int = 1) -> Iterator[tuple[Integer, ...]]:
    """Loop as ``np.ndindex`` does, with a step along the last axis, but without being unrolled."""
    for outer in each_index(*shape[:-1]) if len(shape) > 1 else [()]:
        for last in loop(shape[-1], step):
            yield *outer, last


def total(terms: Sequence[Lanes]) -> Lanes:
    """Add in pairs, so that 16 equal pixels add up exactly and a flat block stays flat."""
    half = len(terms) // 2
    return total(terms[:half]) + total(terms[half:]) if half else terms[0]


def dot(first: Sequence[Lanes], second: Sequence[Lanes]) -> Lanes:
    """Sum the products of two lists, lane by lane."""
    products = [a * b for a, b in zip(first, second, strict=True)]
    return sum(products[1:], products[0])


def pixels_of(maps: Array, *index: Integer) -> list[Lanes]:
    """Return the 16 pixels of one of a block's maps."""
    return [maps[(*index, y, x)] for y, x in product(range(BLOCK), repeat=2)]


def derivatives_of(patch: Array, y: Integer, x: Integer) -> list[Lanes]:
    """Return dx, dy, dxx, dyy and dxy at a pixel of the block."""
    above, middle, below = ([patch[y + i, x + j] for j in range(3)] for i in range(3))
    left, centre, right = middle
    return [
        (right - left) * 0.5,
        (below[1] - above[1]) * 0.5,
        (right - centre) + (left - centre),
        (below[1] - centre) + (above[1] - centre),
        ((below[2] - below[0]) - (above[2] - above[0])) * 0.25,
    ]


def shapes_of(
    dx: Lanes, dy: Lanes, dxx: Lanes, dyy: Lanes, dxy: Lanes
) -> tuple[list[Lanes], Lanes, Lanes]:
    """Return SHAPES, slope × cos 2θ and slope × sin 2θ, where θ is the angle of the slope."""
    # The principal curvatures are bowl ± bend.
    bowl, stretch = (dxx + dyy) * 0.5, (dxx - dyy) * 0.5
    bend = np.sqrt(stretch * stretch + dxy * dxy)
    slope = np.sqrt(dx * dx + dy * dy)
    contrast = slope + abs(bowl) + bend

    # Twice the angle of the slope, and from it the curvature along the contour line.
    level = LEVEL_GROUND * contrast
    scale = 1 / (slope * slope + level * level + 1e-30)
    cosine, sine = (dx * dx - dy * dy) * scale, 2 * dx * dy * scale
    contour = bowl - (cosine * stretch + sine * dxy)

    ridges = np.minimum(-bowl, bend), np.minimum(bowl, bend)
    signed = *ridges, -bowl - bend, bowl - bend, bend - abs(bowl), -contour, contour
    floor = FLOOR * contrast
    shapes = [floor + slope, *(floor + np.maximum(shape, 0) for shape in signed)]
    return shapes, cosine * slope, sine * slope


def measure_pixels(block: Block, maps: Array, n_finer: Integer, masked: bool) -> list[Lanes]:
    """Write a block's maps, and return its sums of slope × cos 2θ, slope × sin 2θ and brightness.

    ``maps`` already holds ``n_finer`` maps of the finer octave, and a pixel that is hidden there
    does not count. ALIGNMENT is the block's slope, less what crossing edges cancel. RELIEF is the
    pixel's height above the block's background.
    """
    (patch, unfilled), sums = block.read(block.image), scratch(3)
    sums[0] = sums[1] = sums[2] = 0
    for y, x in each_index(BLOCK, BLOCK):
        derivatives = derivatives_of(patch, y, x)
        hidden: Lanes = False
        if masked:
            for k in loop(n_finer):
                unfilled[y, x] += maps[FINER + k, y, x]
            hidden = np.isnan(total([unfilled[y, x], *derivatives[2:]]))
            for k in loop(n_finer):
                maps[FINER + k, y, x] = np.where(hidden, 0, maps[FINER + k, y, x])
        shapes, vertical, diagonal = shapes_of(*(np.where(hidden, 0, d) for d in derivatives))
        for k, value in enumerate([np.where(hidden, 0, 1), *shapes]):
            maps[k, y, x] = value
        for k, value in enumerate([vertical, diagonal, np.where(hidden, 0, patch[y + 1, x + 1])]):
            sums[k] += value

    area = total(pixels_of(maps, WEIGHT)) if masked else BLOCK**2
    alignment = np.sqrt(sums[0] * sums[0] + sums[1] * sums[1]) / area
    background = background_of(block.means, block.image, block.row, block.column)
    for y, x in each_index(BLOCK, BLOCK):
        counts = maps[WEIGHT, y, x] > 0 if masked else True
        relief = np.where(np.isnan(background), 0, patch[y + 1, x + 1] - background)
        maps[ALIGNMENT, y, x] = np.where(counts, alignment, 0)
        maps[RELIEF, y, x] = np.where(counts, relief, 0)
    return [sums[0], sums[1], sums[2]]


def background_of(means: Array, *place: Integer, is_seen: Callable = lambda *_: True) -> Lanes:
    """Average the blocks round an (image, row, column), if ``is_seen(row, column)`` and not NaN."""
    (image, row, column), sums = place, scratch(2)
    sums[0] = sums[1] = 0
    for y, x in each_index(2 * SURROUNDINGS + 1, 2 * SURROUNDINGS + 1):
        seen = is_seen(row + y - SURROUNDINGS, column + x - SURROUNDINGS)
        mean = np.where(seen, means[image, row + y, lanes(column + x)], np.nan)
        sums[0] += np.where(np.isnan(mean), 0, mean)
        sums[1] += np.where(np.isnan(mean), 0, 1)
    return sums[0] / sums[1]
