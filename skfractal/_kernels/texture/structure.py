"""The columns of what averages miss: tones, extremes, and how far edges keep their direction."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from skfractal._kernels.texture import blocks
from skfractal._kernels.texture.blocks import BLOCK, FLAT, N_SHAPES, SHAPES, Block
from skfractal._kernels.texture.octaves import Level, box_sides, large_sides
from skfractal._kernels.texture.pooling import QUANTILES, Pooled, Rectangles
from skfractal._runtime.lanes import Array, Integer, Lanes, lane_kernel, scratch

# Floors that keep each logarithm finite, and tame.
LEAST_PEAK = 0.1
LEAST_SHARE = 0.003
LEAST_COHERENCE = 0.02
LEAST_RATIO = 0.01

N_PEAKED = 5
"""The first shapes, which are edges, ridges and spots, have their greatest value kept."""
WAVES = ("strong_parallel", "strong_square", "parallel", "square")
"""The vectors (cos 2θ, sin 2θ) and (cos 4θ, sin 4θ): first weighted by the edge, and then not."""

# What an octave yields. SCATTER is the sum of squares about each block's own mean brightness.
AREA, TONE, SCATTER, MASSES = range(4)
SHARES = MASSES + N_PEAKED
# The vectors and their two weights. Then, for each size of box, their lengths and the weights.
DIRECTIONS, N_DIRECTIONS, N_LENGTHS = SHARES + N_SHAPES, 2 * len(WAVES) + 2, len(WAVES) + 2
LENGTHS = DIRECTIONS + N_DIRECTIONS
# The peaks of the shapes, the greatest brightness, and minus the least.
PEAKS, N_PEAKS = LENGTHS + 3 * N_LENGTHS, N_PEAKED + 2
# The variance of the blocks' mean brightness, and its quantiles.
BETWEEN = PEAKS + N_PEAKS
N_ENTRIES = BETWEEN + 1 + len(QUANTILES)

_NO_PEAK = -2.0  # surfaces lie between 0 and 1


def measure(levels: dict[int, Level], regions: Rectangles) -> Iterator[Pooled]:
    """Yield what makes up the N_ENTRIES entries of each octave."""
    for octave, level in levels.items():
        pool, sides = regions.pool(level), large_sides(octave)
        peaks, tones, directions = map(level.new_table, (N_PEAKS, 2, N_DIRECTIONS))
        kernel = partial(_describe_blocks, peaks, tones, directions)
        sums = [pool.sum(kernel, level, octave > 0, LENGTHS + N_LENGTHS)]
        sums += [pool.sum(partial(_join, directions, k), level, True, N_LENGTHS, k) for k in sides]
        sums += sums[-1:] * (3 - len(sums))  # a stand-in, where the largest box is missing
        yield Pooled(pool, sums, pool.max(peaks), tones[..., : level.n_columns], n_ranked=1)


def names(octave: int) -> Iterator[blocks.Name]:
    """Describe as many of the ``values`` as the octave has."""
    yield from ((f"tone_p{100 * share:g}", ("tone",)) for share in (0, *QUANTILES, 1))
    yield "slope_to_spread", ("tone",)
    yield from ((f"{shape}_peak", (shape,)) for shape in SHAPES[:N_PEAKED])
    yield from ((f"{shape}_share", (shape,)) for shape in SHAPES)
    for side in ("whole", *(f"r{2 * side}" for side in box_sides(octave)[1:])):
        yield from ((f"{wave}_{side}", ("alignment",)) for wave in WAVES)


def values(found: np.ndarray) -> np.ndarray:
    """Turn (entry, octave, item) into (column, octave, item)."""
    means, peaks = found[:DIRECTIONS] / found[AREA], found[PEAKS:BETWEEN]
    spread = np.sqrt(means[SCATTER] + found[BETWEEN] + FLAT**2)
    ranked = np.concatenate([-peaks[-1:], found[BETWEEN + 1 :], peaks[-2:-1]])
    # A flat image has every tone at 0, whatever rounding has made of its mean.
    ranked = np.where(ranked[-1] - ranked[0] > FLAT, ranked - means[TONE], 0)
    masses = np.maximum(means[MASSES:SHARES], FLAT * LEAST_RATIO)

    # How little the directions cancel, in boxes of each size and in the whole.
    boxes = found[LENGTHS:PEAKS].reshape(-1, N_LENGTHS, *spread.shape)
    weights = np.where(boxes[:, -2:] > 0, boxes[:, -2:], 1).repeat(2, axis=1)
    vectors = found[DIRECTIONS : LENGTHS - 2] ** 2
    parts = (
        np.arcsinh(ranked / spread),
        np.log(means[MASSES : MASSES + 1] / spread + LEAST_RATIO),
        np.log(peaks[:N_PEAKED] / masses + LEAST_PEAK),
        np.log(means[SHARES:] + LEAST_SHARE),
        np.sqrt(np.sqrt(vectors[::2] + vectors[1::2]) / weights[0]),
        *np.log(boxes[:, :-2] / weights + LEAST_COHERENCE),
    )
    return np.concatenate(parts)


@lane_kernel
def _describe_blocks(peaks: Array, tones: Array, directions: Array, *rest: Array) -> None:
    """Add up the sums as far as the lengths in single blocks, and write the three tables."""
    totals, greatest = scratch(LENGTHS), scratch(N_PEAKS)
    for block in blocks.each_block(*rest):
        patch, own = block.read(block.image)
        for k in range(LENGTHS):
            totals[k] = 0
        for k in range(N_PEAKS):
            greatest[k] = _NO_PEAK
        for y, x in blocks.each_index(BLOCK, BLOCK):
            _add_pixel(patch, own, y, x, totals, greatest)
        mean = totals[TONE] / totals[AREA]
        parts = [np.where(np.isnan(tone), 0, tone - mean) for tone in blocks.pixels_of(own)]
        totals[SCATTER] = blocks.dot(parts, parts)
        block.add(0, *(totals[k] for k in range(LENGTHS)))
        block.write(peaks, 0, *(greatest[k] for k in range(N_PEAKS)))
        block.write(tones, 0, totals[AREA], mean)
        vectors = [totals[DIRECTIONS + k] for k in range(N_DIRECTIONS)]
        _keep_directions(block, vectors, directions, LENGTHS)


@lane_kernel
def _join(directions: Array, side: Integer, *rest: Array) -> None:
    """Join four boxes of ``side`` blocks into one, in place, and add up its lengths."""
    for block in blocks.each_block(*rest):
        vectors = [blocks.total(block.quarters(directions, k, side)) for k in range(N_DIRECTIONS)]
        _keep_directions(block, vectors, directions, 0)


def _keep_directions(block: Block, vectors: Sequence[Lanes], directions: Array, first: int) -> None:
    """Write a box's vectors, and add their lengths and weights to the sums from ``first`` on."""
    block.write(directions, 0, *vectors)
    pairs = zip(vectors[:-2:2], vectors[1:-2:2], strict=True)
    block.add(first, *(np.sqrt(a * a + b * b) for a, b in pairs), *vectors[-2:])


def _add_pixel(
    patch: Array, own: Array, y: Integer, x: Integer, totals: Array, greatest: Array
) -> None:
    """Add one pixel to its block, and leave its brightness in ``own``, or NaN if it is hidden."""
    derivatives = blocks.derivatives_of(patch, y, x)
    hidden = np.isnan(blocks.total([own[y, x], *derivatives[2:]]))
    shapes, vertical, diagonal = blocks.shapes_of(*(np.where(hidden, 0, d) for d in derivatives))
    tone, area = patch[y + 1, x + 1], np.where(hidden, 0, 1)
    own[y, x] = np.where(hidden, np.nan, tone)

    strength, edge = blocks.total(shapes), shapes[0]
    share, unit = (np.where(strength > FLAT, 1 / whole, 0) for whole in (strength, edge))
    cosine, sine = vertical * unit, diagonal * unit
    waves = [cosine, sine, cosine * cosine - sine * sine, 2 * cosine * sine]

    terms: list[Lanes] = [area, np.where(hidden, 0, tone), 0, *shapes[:N_PEAKED]]
    terms += [shape * share for shape in shapes]
    terms += [*(wave * edge for wave in waves), *waves, edge, area]
    for k, term in enumerate(terms):
        totals[k] += term
    extremes = [np.where(hidden, _NO_PEAK, signed) for signed in (tone, -tone)]
    for k, value in enumerate([*shapes[:N_PEAKED], *extremes]):
        greatest[k] = np.maximum(greatest[k], value)
