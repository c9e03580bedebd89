"""The steps that lane kernels share: reading a 4 × 4 block, and measuring its pixels.

Each lane is a block, so no sum crosses lanes. In a surface, NaN is a hidden pixel. Rows are padded
so that the last lanes stay inside them, and what those lanes compute is thrown away.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from skfractal._runtime.lanes import (
    LANE_NUMBERS,
    LANES,
    Array,
    Integer,
    Lanes,
    lanes,
    loop,
    scratch,
)

SHAPES = (
    "edge",
    "bright_ridge",
    "dark_ridge",
    "bright_spot",
    "dark_spot",
    "saddle",
    "convex",
    "concave",
)
MEASURES = (*SHAPES, "alignment", "relief")
N_SHAPES = len(SHAPES)
N_CARRIED = 3
"""The first shapes, edges and ridges, are carried to the next octave and compared with it."""

BLOCK = 4
PIXELS = tuple(product(range(BLOCK), repeat=2))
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

Place = tuple[Integer, Integer, Integer]
"""The image, the row of blocks, and the column of the first lane's block."""
Add = Callable[[Integer, Lanes], None]


class Surface(NamedTuple):
    """The first arguments of a kernel, as ``Level.arguments`` gives them."""

    filled: Array
    unfilled: Array | None
    """The surface before its gaps were filled, or None if nothing is hidden."""
    smoothed: Integer


def each_block(
    sums: Array, slots: Array, wanted: Array, apart: Integer
) -> Iterator[tuple[Place, Add]]:
    """Loop over the blocks, and yield with each a function that adds a value to one of its sums.

    ``Pool.sum`` supplies the arguments. ``sums`` is (image, slot, sum, column), and ``slots`` gives
    the slot of each row of blocks. Only the ``wanted`` columns are added. They stay apart if
    ``apart`` is 1, and share one set of lanes if it is 0.
    """

    def add(index: Integer, value: Lanes) -> None:
        sums[image, slot, index, lanes(column * apart)] += np.where(is_wanted, value, 0)

    for image in loop(sums.shape[0]):
        for row in loop(slots.shape[0]):
            for column in loop(wanted.shape[0], LANES):
                slot, is_wanted = slots[row], wanted[lanes(column)] > 0
                yield (image, row, column), add


def write(table: Array, place: Place, index: Integer, value: Lanes) -> None:
    """Set an entry of a table that is (image, row of blocks, entry, column of blocks)."""
    image, row, column = place
    table[image, row, index, lanes(column)] = value


def total(terms: Sequence[Lanes]) -> Lanes:
    """Add in pairs, so that the additions need not wait for each other."""
    half = len(terms) // 2
    return total(terms[:half]) + total(terms[half:]) if half else terms[0]


def dot(first: Sequence[Lanes], second: Sequence[Lanes]) -> Lanes:
    """Sum the products of two lists, lane by lane."""
    products = [a * b for a, b in zip(first, second, strict=True)]
    return sum(products[1:], products[0])


def pixels_of(maps: Array, *index: Integer) -> list[Lanes]:
    """Return the 16 pixels of one of a block's maps."""
    return [maps[(*index, y, x)] for y, x in PIXELS]


def read_patch(surface: Surface, place: Place, patch: Array) -> None:
    """Read a block and the pixels round it, weighed by [1, 2, 1] / 4 both ways if smoothed."""

    def smooth(before: Lanes, middle: Lanes, after: Lanes) -> Lanes:
        return np.where(surface.smoothed != 0, (before + after) * 0.25 + middle * 0.5, middle)

    image, row, column = place
    across = scratch(BLOCK + 2 * MARGIN, BLOCK + 2)
    for y in loop(BLOCK + 2 * MARGIN):
        pixels = _four_pixels(surface.filled, image, BLOCK * row + y, BLOCK * column)
        pixels += _four_pixels(surface.filled, image, BLOCK * row + y, BLOCK * (column + 1))
        for x in range(BLOCK + 2):
            across[y, x] = smooth(*pixels[x : x + 3])
    for y in loop(BLOCK + 2):
        for x in loop(BLOCK + 2):
            patch[y, x] = smooth(across[y, x], across[y + 1, x], across[y + 2, x])


def read_unfilled(unfilled: Array, place: Place, pixels: Array) -> None:
    """Read the pixels of a block as they are, to learn which of them are hidden."""
    image, row, column = place
    for y in loop(BLOCK):
        found = _four_pixels(unfilled, image, BLOCK * row + MARGIN + y, BLOCK * column + MARGIN)
        for x in range(BLOCK):
            pixels[y, x] = found[x]


def _four_pixels(surface: Array, image: Integer, y: Integer, x: Integer) -> list[Lanes]:
    """Return the pixels from x on, for one block after another."""
    run = surface[image, y, lanes(x, BLOCK * LANES)]
    return [run[offset::BLOCK] for offset in range(BLOCK)]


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


def measure_pixels(
    surface: Surface, block_means: Array, place: Place, n_finer: Integer, maps: Array
) -> list[Lanes]:
    """Write a block's maps, and return its sums of slope × cos 2θ, slope × sin 2θ and brightness.

    ``maps`` already holds ``n_finer`` maps of the finer octave, and a pixel that is hidden there
    does not count. ALIGNMENT is the block's slope, less what crossing edges cancel. RELIEF is the
    pixel's height above the block's background.
    """
    patch, unfilled, sums = scratch(BLOCK + 2, BLOCK + 2), scratch(BLOCK, BLOCK), scratch(3)
    masked = surface.unfilled is not None
    read_patch(surface, place, patch)
    if surface.unfilled is not None:
        read_unfilled(surface.unfilled, place, unfilled)
    sums[0] = sums[1] = sums[2] = 0
    for y, x in each_pixel():
        derivatives, hidden = derivatives_of(patch, y, x), False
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
    background = background_of(block_means, place)
    for y, x in each_pixel():
        counts = maps[WEIGHT, y, x] > 0 if masked else True
        relief = np.where(np.isnan(background), 0, patch[y + 1, x + 1] - background)
        maps[ALIGNMENT, y, x] = np.where(counts, alignment, 0)
        maps[RELIEF, y, x] = np.where(counts, relief, 0)
    return [sums[0], sums[1], sums[2]]


def each_pixel() -> Iterator[tuple[Integer, Integer]]:
    """Loop over a block's pixels. A loop over PIXELS is unrolled, and compiles more slowly."""
    for y in loop(BLOCK):
        for x in loop(BLOCK):
            yield y, x


def background_of(
    block_means: Array, place: Place, is_seen: Callable[[Integer, Integer], Lanes] | None = None
) -> Lanes:
    """Average the known blocks round each, or only those where ``is_seen(row, column)``."""
    image, row, column = place
    sums = scratch(2)
    sums[0] = sums[1] = 0
    for y in loop(2 * SURROUNDINGS + 1):
        for x in loop(2 * SURROUNDINGS + 1):
            mean: Lanes = block_means[image, row + y, lanes(column + x)]
            if is_seen:
                seen = is_seen(row + y - SURROUNDINGS, column + x - SURROUNDINGS + LANE_NUMBERS)
                mean = np.where(seen, mean, np.nan)
            sums[0] += np.where(np.isnan(mean), 0, mean)
            sums[1] += np.where(np.isnan(mean), 0, 1)
    return sums[0] / sums[1]
