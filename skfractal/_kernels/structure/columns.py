"""Turn the blocks of one octave into the columns of structure."""

import numpy as np

from skfractal._kernels.octaves.blocks import BLOCK
from skfractal._kernels.octaves.left_out import LeftOut
from skfractal._kernels.octaves.local_shapes import SHAPES
from skfractal._kernels.octaves.surfaces import Level
from skfractal._kernels.octaves.walk import boxes, pixel_size
from skfractal._kernels.pooling import QUANTILES, Pool, Windows, make_pool, new_table
from skfractal._kernels.structure import blocks
from skfractal._kernels.structure.blocks import AREA, MASSES, N_PEAKED, SCATTER, SHARES, TONE

# Floors that keep each logarithm finite, and tame.
LEAST_PEAK = 0.1
LEAST_SHARE = 0.003
LEAST_COHERENCE = 0.02
LEAST_RATIO = 0.01

_WAVES = ("strong_parallel", "strong_square", "parallel", "square")


def structure_names(octave: int) -> list[tuple[str, str]]:
    """Return the name of each column, and the measure that it describes."""
    sides = [f"r{BLOCK * side}" for side in _box_sides(octave)]
    return [
        *((f"tone_p{100 * share:g}", "tone") for share in (0, *QUANTILES, 1)),
        ("slope_to_spread", "tone"),
        *((f"{shape}_peak", shape) for shape in SHAPES[:N_PEAKED]),
        *((f"{shape}_share", shape) for shape in SHAPES),
        *((f"{wave}_{side}", "alignment") for side in ("whole", *sides) for wave in _WAVES),
    ]


def structure_columns(level: Level, octave: int, windows: Windows | LeftOut | None) -> np.ndarray:
    """Return (column, item), with NaN where too little is visible."""
    pool = make_pool(level, pixel_size(octave), windows)
    sums, peaks = new_table(level, blocks.N_SUMS), new_table(level, blocks.N_PEAKS)
    directions = new_table(level, blocks.N_DIRECTIONS, spare_columns=_box_sides(octave)[-1] // 2)
    unfilled = level.filled if level.unfilled is None else level.unfilled
    blocks.describe_blocks(level.filled, unfilled, int(octave > 0), sums, peaks, directions)
    totals, greatest = pool.sum(sums), pool.max(peaks)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = totals / totals[AREA]
        tones = sums[:, :, [TONE]] / sums[:, :, [AREA]]
        between = pool.covariances(tones, sums[:, :, [AREA]])[0]
        spread = np.sqrt(means[SCATTER] + between + blocks.FLAT**2)
        ranked = np.vstack([-greatest[-1], pool.quantiles(tones, QUANTILES)[0], greatest[-2]])
        # A flat image has every tone at 0, whatever rounding has made of its mean.
        ranked = np.where(ranked[-1] - ranked[0] > blocks.FLAT, ranked - means[TONE], 0)
        masses = np.maximum(means[MASSES:SHARES], blocks.FLAT * LEAST_RATIO)
        return np.vstack(
            [
                np.arcsinh(ranked / spread),
                np.log(means[MASSES] / spread + LEAST_RATIO),
                np.log(greatest[:N_PEAKED] / masses + LEAST_PEAK),
                np.log(means[SHARES:] + LEAST_SHARE),
                *_coherences(level, octave, pool, directions),
            ]
        )


def _coherences(level: Level, octave: int, pool: Pool, directions: np.ndarray) -> list[np.ndarray]:
    """Return how little the directions cancel, in the whole and then in boxes of each side."""

    def shares(lengths: np.ndarray) -> np.ndarray:
        weights = lengths[-2:].repeat(2, axis=0)
        return lengths[:-2] / np.where(weights > 0, weights, 1)

    whole = pool.sum(directions)
    found = [np.sqrt(shares(np.vstack([np.hypot(whole[:-2:2], whole[1:-2:2]), whole[-2:]])))]
    lengths = new_table(level, blocks.N_VECTORS + 2)
    for side in _box_sides(octave):
        blocks.measure_lengths(directions, side // 2, lengths)
        found.append(np.log(shares(pool.sum(lengths, side - 1)) + LEAST_COHERENCE))
    return found


def _box_sides(octave: int) -> list[int]:
    """Return the sides of the boxes, in blocks."""
    return [2 * side // BLOCK for side in boxes(octave) if 2 * side >= BLOCK]
