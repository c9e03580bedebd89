"""Tell a shape from heights by its values, even after JPEG or a stray pixel has added some."""

import numpy as np
from scipy.ndimage import maximum_filter

_PLACES = np.sort(np.random.default_rng(0).random(1024))
"""Where to sample: a regular step would keep to a few columns or diagonals."""
_FEW_LEVELS = 16
_LEAST_SHAPE = 8
_ASK = (
    'Pass threshold={:.6g} to measure it as a shape, or kind="heights" to measure it as heights, '
    "with any background masked"
)


def sample_values(values: np.ndarray, visible: np.ndarray | None) -> np.ndarray:
    """Return about a thousand of the visible values, sorted."""
    flat = values.reshape(-1) if visible is None else values[visible.view(bool)]
    sample = flat if len(flat) <= len(_PLACES) else flat[(_PLACES * len(flat)).astype(np.intp)]
    return np.sort(sample, kind="stable" if flat.itemsize == 1 else None)


def distinct_levels(
    values: np.ndarray, visible: np.ndarray | None, sample: np.ndarray
) -> np.ndarray:
    """Return the sorted distinct values: all if they are few, else enough to show their step."""
    levels = np.append(sample[:1], sample[1:][sample[1:] != sample[:-1]])
    if len(levels) >= _FEW_LEVELS:
        return levels
    flat, seen = values.reshape(-1), None if visible is None else visible.reshape(-1).view(bool)
    for start in range(0, len(flat), 2**20):  # in parts, as a volume may fill the memory
        part = flat[start : start + 2**20]
        is_new = (part != levels[0]) & (part != levels[-1])
        if seen is not None:
            is_new &= seen[start : start + 2**20]
        if is_new.any():
            levels = np.union1d(levels, part[is_new])
    return levels


def find_threshold(
    values: np.ndarray, visible: np.ndarray | None, sample: np.ndarray, levels: np.ndarray
) -> float | None:
    """Return the value that parts a shape from its background, or None for heights."""
    if len(levels) <= 2:
        return float(levels[0]) if len(levels) == 2 else None
    if values.ndim == 1 or not _may_be_two_tones(sample):
        return None
    tones, counts = _histogram(values, visible)
    first, second = np.argsort(-counts)[:2]
    if counts[second] >= 0.9 * (counts.sum() - counts[first]) and counts[second] >= _LEAST_SHAPE:
        return float(tones[first] + tones[second]) / 2

    # Compression scatters each tone around itself, and leaves the middle nearly empty.
    ordered = counts.cumsum()
    low, high = tones[ordered.searchsorted([_LEAST_SHAPE, ordered[-1] - _LEAST_SHAPE + 1])]
    if low >= high:
        return None
    middle, gap = (low + high) / 2, (high - low) / 8
    sides = counts[tones <= middle], counts[tones > middle]
    n_between = counts[np.abs(tones - middle) < gap].sum()
    is_parted = n_between < 0.1 * min(side.sum() for side in sides)
    if is_parted and all(map(_is_one_tone, sides)):
        return float(middle)
    if counts.sum() < 32**2:  # any small patch across an edge would look like a shape
        return None
    if n_between < 0.01 * min(side.sum() for side in sides):
        raise ValueError(f"its values fall into two separate groups. {_ASK.format(middle)}")
    if values.ndim == 2 and _is_drawing(values, visible, tones, counts, middle, gap):
        raise ValueError(f"it looks like a shape with blurred edges. {_ASK.format(middle)}")
    return None


def _is_one_tone(counts: np.ndarray) -> bool:
    """Tell whether one value stands far above the rest, as black or white does in a JPEG."""
    *others, most = np.sort(counts)[-2:]
    return bool(most >= 0.2 * counts.sum() and most >= 3 * sum(others))


def _may_be_two_tones(sample: np.ndarray) -> bool:
    """Rule out nearly all heights quickly: they are neither largely flat nor empty in between."""
    fifth = len(sample) // 5
    if (sample[fifth:] == sample[:-fifth]).any():
        return True
    low, high = float(sample[0]), float(sample[-1])
    start, stop = sample.searchsorted([low * 0.625 + high * 0.375, low * 0.375 + high * 0.625])
    fewer = min(start, len(sample) - stop)  # a very few are spikes
    return bool(fewer > 3 and stop - start < 0.1 * fewer)


def _histogram(values: np.ndarray, visible: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    flat = values.reshape(-1) if visible is None else values[visible.view(bool)]
    if flat.dtype.kind == "f":
        tones, counts = np.unique(flat, return_counts=True)
        return tones.astype(np.float64), counts
    parts = np.array_split(flat, len(flat) // 2**20 + 1)
    counts = np.sum([np.bincount(part, minlength=256**flat.itemsize) for part in parts], axis=0)
    return np.flatnonzero(counts).astype(np.float64), counts[counts > 0]


def _is_drawing(
    values: np.ndarray,
    visible: np.ndarray | None,
    tones: np.ndarray,
    counts: np.ndarray,
    middle: float,
    gap: float,
) -> bool:
    """Tell whether the middle tones only fringe a flat background, as after smoothing or JPEG."""
    background = tones[counts.argmax()]
    if counts.max() < 0.3 * counts.sum() or abs(background - middle) < 2 * gap:
        return False
    is_between = np.abs(values - np.float32(middle)) < gap
    is_background = np.abs(values - np.float32(background)) < gap
    if visible is not None:
        is_between &= visible.view(bool)
    return bool(is_between.any() and maximum_filter(is_background, 5)[is_between].mean() > 0.8)
