"""Check the columns of a crack's record, and make it rise without letting one fault spread."""

import warnings
from bisect import bisect_right

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import maximum_filter1d
from scipy.optimize import isotonic_regression

from skfractal.models._held_out import mean_by

LARGEST_SLIP = 0.1  # of the record's span; a longer step back is not noise
MOST_GLITCHES = 0.1  # of the readings
GLITCH_SIZE = 15  # median absolute errors, which is about 12 standard deviations of the noise
NEARBY = 25  # readings on either side


def as_columns(**columns: ArrayLike) -> list[np.ndarray]:
    """Check that the named arguments are finite vectors of one size."""
    arrays = {name: _as_floats(column, name) for name, column in columns.items()}
    for name, array in arrays.items():
        if array.ndim != 1 or not array.size:
            raise ValueError(f"{name} must be a vector of numbers, but has shape {array.shape}")
        if (bad := np.flatnonzero(~np.isfinite(array))).size:
            raise ValueError(f"{name} must be finite, but row {bad[0]} is {array[bad[0]]}")
    sizes = {name: array.size for name, array in arrays.items()}
    if len(set(sizes.values())) > 1:
        raise ValueError(f"{' and '.join(sizes)} must be of one size, not {sizes}")
    return list(arrays.values())


def check_rates(rate: np.ndarray) -> None:
    """Refuse rates at which no crack grows."""
    if (bad := np.flatnonzero(rate <= 0)).size:
        raise ValueError(
            f"growth rates must be positive, but row {bad[0]} is {rate[bad[0]]:g}; "
            "pass the rates themselves, not their logarithms"
        )


def rising_record(cycles: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the readings, leave out glitches, and pool the rest until both columns rise strictly."""
    rows = np.lexsort([length, cycles])
    cycles, length = cycles[rows], length[rows]
    glitch = _find_glitches(cycles, length)
    if 0 < glitch.sum() <= max(MOST_GLITCHES * len(rows), 1):
        _warn_of_glitches(rows[glitch], cycles[glitch], length[glitch])
        rows, cycles, length = rows[~glitch], cycles[~glitch], length[~glitch]
    cycles, first, moment = np.unique(cycles, return_index=True, return_inverse=True)
    length = mean_by(moment, length)
    slips = np.maximum.accumulate(length) - length
    if slips.max() > LARGEST_SLIP * np.ptp(length):
        worst = slips.argmax()
        raise ValueError(
            f"length falls back by {slips[worst]:g} at {cycles[worst]:g} cycles, from row "
            f"{rows[first[length[:worst].argmax()]]} to row {rows[first[worst]]}, which is more "
            f"than {LARGEST_SLIP:.0%} of the record's span. Are readings mistyped, or is this more "
            "than one specimen?"
        )
    # Lengths that are closer than the record falls back, there or often nearby, are not told apart.
    resolution = np.maximum(maximum_filter1d(slips, 2 * NEARBY + 1), 2 * _by_stretch(slips, 0.99))
    pool = _bins(isotonic_regression(length).x, resolution)
    return mean_by(pool, cycles), mean_by(pool, length)


def _as_floats(column: ArrayLike, name: str) -> np.ndarray:
    """Convert to floats, with NaN for what is masked."""
    try:
        return np.ma.asarray(column, dtype=np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a vector of numbers: {error}") from None


def _find_glitches(cycles: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Mark the readings that lie far off the longest subsequence that never falls."""
    if len(length) < 3 or (np.diff(length) >= 0).all():
        return np.zeros(len(length), dtype=bool)
    # Where either of two readings could be the one out of order, neither is relied on.
    forward, backward = _longest_rise(length), _longest_rise(-length[::-1])[::-1]
    trusted = forward & backward if (forward & backward).any() else forward
    error = np.abs(length - np.interp(cycles, cycles[trusted], length[trusted])) * ~trusted
    # Noise that has been filtered is smooth, and shows only in the first of these.
    noise = np.maximum(_by_stretch(error, 0.75) / 1.5, _roughness(cycles, length))
    return error > GLITCH_SIZE * noise + 2.5 * _gauge_step(length) + 1e-9 * np.ptp(length)


def _longest_rise(values: np.ndarray) -> np.ndarray:
    """Mark a longest subsequence that never falls, found by patience sorting."""
    tails: list[float] = []
    ranks = []
    for value in values.tolist():
        rank = bisect_right(tails, value)
        tails[rank : rank + 1] = [value]
        ranks.append(rank)
    chosen, wanted = np.zeros(len(values), dtype=bool), len(tails) - 1
    for index in reversed(range(len(ranks))):
        if ranks[index] == wanted:
            chosen[index], wanted = True, wanted - 1
    return chosen


def _roughness(cycles: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Return how far the readings near each typically lie from the chord of their neighbours."""
    before, duration = np.diff(cycles)[:-1], cycles[2:] - cycles[:-2]
    share = np.divide(before, duration, out=np.full(len(before), 0.5), where=duration > 0)
    chord = length[:-2] + share * (length[2:] - length[:-2])
    return np.pad(_by_stretch(np.abs(length[1:-1] - chord), 0.5), 1, mode="edge")


def _by_stretch(values: np.ndarray, quantile: float) -> np.ndarray:
    """Replace each value by a quantile of its stretch, since noise may change during a test."""
    stretches = np.array_split(values, np.clip(len(values) // (2 * NEARBY), 1, 8))
    levels = [np.quantile(stretch, quantile, method="lower") for stretch in stretches]
    return np.repeat(levels, [len(stretch) for stretch in stretches])


def _gauge_step(length: np.ndarray) -> float:
    """Return the step of a gauge that is so coarse that its readings repeat, or else 0."""
    steps = np.abs(np.diff(length))
    return float(steps[steps > 0].min()) if np.mean(steps == 0) > 0.25 else 0.0


def _bins(rising: np.ndarray, resolution: np.ndarray) -> np.ndarray:
    """Number the bins of lengths that are about as wide as the resolution there."""
    span = float(np.ptp(rising)) or 1.0
    # Widths come from a fixed ladder and edges from a fixed origin, so no bin shifts the others.
    width = 2 ** (np.ceil(4 * np.log2(np.maximum(resolution[1:] / span, 1e-12))) / 4)
    grown = (rising - rising[0]) / span
    return np.append(0, np.cumsum(np.round(grown[1:] / width) > np.round(grown[:-1] / width)))


def _warn_of_glitches(rows: np.ndarray, cycles: np.ndarray, length: np.ndarray) -> None:
    named = [
        f"row {rows[i]} ({length[i]:g} at {cycles[i]:g} cycles)" for i in range(len(rows))[:10]
    ]
    warnings.warn(
        "These readings are out of order by far more than the record's noise, and are left out: "
        + ", ".join(named)
        + f" and {len(rows) - 10:,} more" * (len(rows) > 10),
        stacklevel=4,
    )
