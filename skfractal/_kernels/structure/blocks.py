"""The kernels that describe each 4 × 4 block of a surface. Each lane is a block."""

from itertools import product
from typing import Any

import numpy as np

from skfractal._kernels.octaves.blocks import (
    BLOCK,
    MARGIN,
    N_SHAPES,
    PIXELS,
    dot,
    pixels_of_row,
    read_patch,
)
from skfractal._kernels.octaves.local_shapes import derivatives_of, shapes_of
from skfractal._runtime.lanes import LANES, lane_kernel, lanes, loop, scratch

FLAT = 1e-6
"""A pixel whose shapes add up to less than this share of the range holds only rounding."""

N_PEAKED = 5
"""The first shapes, which are edges, ridges and spots, have their greatest value kept."""

# The sums of a block. SCATTER is the sum of squares about the block's own mean brightness.
AREA, TONE, SCATTER, MASSES = range(4)
SHARES = MASSES + N_PEAKED
N_SUMS = SHARES + N_SHAPES
# Its peaks are those of the shapes, then the greatest brightness, and minus the least.
N_PEAKS = N_PEAKED + 2
# Its directions are the sums of (cos 2θ, sin 2θ) and (cos 4θ, sin 4θ), where θ is the angle of the
# slope: first weighted by the edge, then not. The two weights follow.
N_VECTORS = 4
N_DIRECTIONS = 2 * N_VECTORS + 2

_NO_PEAK = -2.0  # surfaces lie between 0 and 1


@lane_kernel
def describe_blocks(
    filled: Any, unfilled: Any, smoothed: Any, sums: Any, peaks: Any, directions: Any
) -> None:
    """Write the three tables. ``unfilled`` is the surface before its gaps were filled."""
    patch, own = scratch(BLOCK + 2, BLOCK + 2), scratch(BLOCK, BLOCK)
    totals, greatest = scratch(N_SUMS + N_DIRECTIONS), scratch(N_PEAKS)
    for image in loop(sums.shape[0]):
        for row in loop(sums.shape[1]):
            for column in loop(sums.shape[3], LANES):
                read_patch(filled, (image, row, column), smoothed, patch)
                read_own_pixels(unfilled, (image, row, column), own)
                for k in range(N_SUMS + N_DIRECTIONS):
                    totals[k] = 0
                for k in range(N_PEAKS):
                    greatest[k] = _NO_PEAK
                for y in loop(BLOCK):
                    for x in loop(BLOCK):
                        _add_pixel(patch, own, y, x, totals, greatest)
                totals[SCATTER] = _scatter(own, totals[TONE] / totals[AREA])
                for k in range(N_SUMS):
                    sums[image, row, k, lanes(column)] = totals[k]
                for k in range(N_PEAKS):
                    peaks[image, row, k, lanes(column)] = greatest[k]
                for k in range(N_DIRECTIONS):
                    directions[image, row, k, lanes(column)] = totals[N_SUMS + k]


@lane_kernel
def measure_lengths(directions: Any, side: Any, lengths: Any) -> None:
    """Write the length of each vector, and the weights.

    Unless ``side`` is 0, four boxes of that many blocks a side are first joined, in place. So
    ``directions`` needs that many spare columns.
    """
    for image in loop(lengths.shape[0]):
        for row in loop(lengths.shape[1] - side):
            for column in loop(lengths.shape[3], LANES):
                joined = []
                for k in range(N_DIRECTIONS):
                    first, *others = (
                        directions[image, row + y * side, k, lanes(column + x * side)]
                        for y, x in product((0, 1), repeat=2)
                    )
                    joined.append(np.where(side > 0, sum(others, first), first))
                    directions[image, row, k, lanes(column)] = joined[k]
                vectors = zip(joined[:-2:2], joined[1:-2:2], strict=True)
                for k, entry in enumerate(
                    [np.sqrt(a * a + b * b) for a, b in vectors] + joined[-2:]
                ):
                    lengths[image, row, k, lanes(column)] = entry


def _add_pixel(patch: Any, own: Any, y: Any, x: Any, totals: Any, greatest: Any) -> None:
    """Add one pixel to its block, and leave its brightness in ``own``, or NaN if it is hidden."""
    derivatives = derivatives_of([[patch[y + i, x + j] for j in range(3)] for i in range(3)])
    hidden = np.isnan(sum(derivatives[2:], own[y, x]))
    shapes, vertical, diagonal = shapes_of(*(np.where(hidden, 0, d) for d in derivatives))
    tone, area = patch[y + 1, x + 1], np.where(hidden, 0, 1)
    own[y, x] = np.where(hidden, np.nan, tone)

    total, edge = sum(shapes[1:], shapes[0]), shapes[0]
    share, unit = (np.where(total > FLAT, 1 / whole, 0) for whole in (total, edge))
    cosine, sine = vertical * unit, diagonal * unit
    waves = [cosine, sine, cosine * cosine - sine * sine, 2 * cosine * sine]

    terms = [area, np.where(hidden, 0, tone), 0, *shapes[:N_PEAKED]]
    terms += [shape * share for shape in shapes]
    terms += [*(wave * edge for wave in waves), *waves, edge, area]
    for k, term in enumerate(terms):
        totals[k] += term
    extremes = [np.where(hidden, _NO_PEAK, signed) for signed in (tone, -tone)]
    for k, value in enumerate(shapes[:N_PEAKED] + extremes):
        greatest[k] = np.maximum(greatest[k], value)


def read_own_pixels(surface: Any, place: Any, own: Any) -> None:
    """Read the pixels of a block, unsmoothed."""
    image, row, column = place
    for y in loop(BLOCK):
        pixels = pixels_of_row(surface, image, BLOCK * row + MARGIN + y, BLOCK * column + MARGIN)
        for x in range(BLOCK):
            own[y, x] = pixels[x]


def _scatter(own: Any, mean: Any) -> Any:
    parts = [own[y, x] - mean for y, x in PIXELS]
    known = [np.where(np.isnan(part), 0, part) for part in parts]
    return dot(known, known)
