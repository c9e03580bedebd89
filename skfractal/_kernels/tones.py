"""The range of values that each image uses, and a quick sample of its pixels."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skfractal._kernels.stack import Stack

_N_SAMPLES = 256
_GOLDEN_RATIO = (1 + 5**0.5) / 2
# A stray, such as a hot pixel, lies this many times the span of the bulk outside it, and is rare.
_STRAY_DISTANCE = 3
_STRAY_SHARE = 1e-3
_FEW_PIXELS = 4
_ENOUGH_FOR_A_STRAY = 32  # among so many values, one that is off the step does not change it


class Tones(NamedTuple):
    """What the values of each image tell of its scale of brightness."""

    white: np.ndarray
    """The value of full brightness that the dtype gives, or 0."""
    low: np.ndarray
    high: np.ndarray
    """The extremes of the visible pixels, strays aside."""
    step: np.ndarray
    """257 for 8-bit values stretched to 16 bits, 1 for other whole numbers, and otherwise 0."""


def read_tones(stack: Stack) -> Tones:
    """Describe the visible values of each image."""
    pixels = stack.pixels.reshape(len(stack.pixels), -1)
    white = np.full(len(pixels), stack.white or 0.0)
    if pixels.dtype == np.uint8:  # its scale is never in doubt
        return Tones(white, 0 * white, pixels.max(axis=1).astype(np.float64), 0 * white + 1)
    if stack.visible is None:
        return Tones(white, *_describe(pixels))
    visible = stack.visible.view(bool).reshape(pixels.shape)
    each = [_describe(row[shown][np.newaxis]) for row, shown in zip(pixels, visible, strict=True)]
    return Tones(white, *np.concatenate(each, axis=1))


def sample_pixels(images: np.ndarray) -> np.ndarray:
    """Return a few pixels from all over each image, as (n, samples)."""
    pixels = images.reshape(len(images), -1)
    return pixels.take(_sample_places(pixels.shape[1]), axis=1)


@lru_cache(maxsize=64)
def _sample_places(n_pixels: int) -> np.ndarray:
    # Steps of the golden ratio fall in with no pattern of rows or columns.
    return np.unique((np.arange(_N_SAMPLES) * _GOLDEN_RATIO % 1 * n_pixels).astype(np.intp))


def _describe(pixels: np.ndarray) -> np.ndarray:
    sample = np.sort(sample_pixels(pixels).astype(np.float64), axis=1)
    misses = [np.count_nonzero(sample != np.rint(sample / k) * k, axis=1) for k in (1, 257)]
    whole, is_stretched = misses <= (np.count_nonzero(sample, axis=1) > _ENOUGH_FOR_A_STRAY)
    low, high = pixels.min(axis=1).astype(np.float64), pixels.max(axis=1).astype(np.float64)

    n_trimmed = min(_FEW_PIXELS, sample.shape[1] // 8)
    bulk_low, bulk_high = sample[:, n_trimmed], sample[:, -1 - n_trimmed]
    with np.errstate(over="ignore"):
        margin = _STRAY_DISTANCE * (bulk_high - bulk_low)
        floor, ceiling = bulk_low - margin, bulk_high + margin
    for i in np.flatnonzero((margin > 0) & ((low < floor) | (high > ceiling))):
        kept = pixels[i][(pixels[i] >= floor[i]) & (pixels[i] <= ceiling[i])]
        if pixels.shape[1] - len(kept) <= max(_FEW_PIXELS, _STRAY_SHARE * pixels.shape[1]):
            low[i], high[i] = kept.min(), kept.max()
    return np.array([low, high, np.where(is_stretched, 257, whole)])
