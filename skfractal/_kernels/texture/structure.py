"""The columns of what averages miss: tones, extremes, and how far edges keep their direction."""

from collections.abc import Iterator, Sequence

import numpy as np

from skfractal._kernels.texture import blocks
from skfractal._kernels.texture.blocks import BLOCK, FLAT, N_SHAPES, SHAPES, Add, Surface, write
from skfractal._kernels.texture.regions import QUANTILES, Cells, Pooled
from skfractal._kernels.texture.surfaces import Level, box_sides
from skfractal._runtime.lanes import Array, Integer, Lanes, lane_kernel, lanes, scratch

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


def measure(levels: dict[int, Level], regions: Cells) -> Iterator[Pooled]:
    """Yield what makes up the N_ENTRIES entries of each octave."""
    for octave, level in levels.items():
        pool, count = regions.pool(level), len(level.filled)
        peaks, tones, directions = map(level.new_table, (N_PEAKS, 2, N_DIRECTIONS))
        arguments = *level.arguments(octave > 0), peaks, tones, directions
        sums = [pool.sum(_describe_blocks, arguments, (count, LENGTHS + N_LENGTHS))]
        for side in (1, 2):
            if BLOCK * side in box_sides(octave):
                sums += [pool.sum(_join, (directions, side), (count, N_LENGTHS), 2 * side - 1)]
            else:
                sums += [0 * sums[-1]]
        yield Pooled(pool, np.concatenate(sums), pool.max(peaks), tones[..., : level.n_columns], 1)


def names(octaves: tuple[int, ...]) -> Iterator[tuple[int, int, str, tuple[str, ...]]]:
    """Yield each column's octave, its place in ``values``, its name and its measure."""
    for octave in octaves:
        sides = ["whole", *(f"r{2 * side}" for side in box_sides(octave)[1:])]
        columns = [
            *((f"tone_p{100 * share:g}", "tone") for share in (0, *QUANTILES, 1)),
            ("slope_to_spread", "tone"),
            *((f"{shape}_peak", shape) for shape in SHAPES[:N_PEAKED]),
            *((f"{shape}_share", shape) for shape in SHAPES),
            *((f"{wave}_{side}", "alignment") for side in sides for wave in WAVES),
        ]
        yield from ((octave, k, name, (of,)) for k, (name, of) in enumerate(columns))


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
def _describe_blocks(
    filled: Array,
    unfilled: Array,
    smoothed: Integer,
    peaks: Array,
    tones: Array,
    directions: Array,
    *pooling: Array,
) -> None:
    """Add up the sums as far as the lengths in single blocks, and write the three tables."""
    patch, own = scratch(BLOCK + 2, BLOCK + 2), scratch(BLOCK, BLOCK)
    totals, greatest = scratch(LENGTHS), scratch(N_PEAKS)
    for place, add in blocks.each_block(*pooling):
        blocks.read_patch(Surface(filled, unfilled, smoothed), place, patch)
        blocks.read_unfilled(unfilled, place, own)
        for k in range(LENGTHS):
            totals[k] = 0
        for k in range(N_PEAKS):
            greatest[k] = _NO_PEAK
        for y, x in blocks.each_pixel():
            _add_pixel(patch, own, y, x, totals, greatest)
        mean = totals[TONE] / totals[AREA]
        parts = [np.where(np.isnan(tone), 0, tone - mean) for tone in blocks.pixels_of(own)]
        totals[SCATTER] = blocks.dot(parts, parts)
        for k in range(LENGTHS):
            add(k, totals[k])
        vectors = [totals[k] for k in range(DIRECTIONS, LENGTHS)]
        _add_lengths(vectors, add, LENGTHS)
        tables = peaks, tones, directions
        entries = [greatest[k] for k in range(N_PEAKS)], [totals[AREA], mean], vectors
        for table, of_table in zip(tables, entries, strict=True):
            for k, entry in enumerate(of_table):
                write(table, place, k, entry)


@lane_kernel
def _join(directions: Array, side: Integer, *pooling: Array) -> None:
    """Join four boxes of ``side`` blocks into one, in place, and add up its lengths."""
    for place, add in blocks.each_block(*pooling):
        image, row, column = place
        corners = [(row + y * side, lanes(column + x * side)) for y, x in blocks.QUARTERS]
        vectors = []
        for k in range(N_DIRECTIONS):
            vectors.append(blocks.total([directions[image, y, k, x] for y, x in corners]))
            write(directions, place, k, vectors[k])
        _add_lengths(vectors, add, 0)


def _add_lengths(vectors: Sequence[Lanes], add: Add, first: int) -> None:
    pairs = zip(vectors[:-2:2], vectors[1:-2:2], strict=True)
    for k, entry in enumerate([*(np.sqrt(a * a + b * b) for a, b in pairs), *vectors[-2:]]):
        add(first + k, entry)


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
