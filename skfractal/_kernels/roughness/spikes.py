"""Dust, hot pixels and codes for no data, a few of which can outweigh a whole surface."""

import numpy as np

from skfractal._kernels.roughness.differences import Differences

_MOST_SPIKES = 0.002
_NEIGHBOUR_DISTANCE = 3
_LOCAL_LIMIT = 12
"""In units of the departure from their neighbours that nine heights in ten stay within."""


def may_have_spikes(curve: Differences) -> bool:
    """Tell whether one of many blocks holds much of the finest roughness."""
    return curve.influences.shape[1] >= 16 and curve.influences[0].max() > 0.2


def find_spikes(heights: np.ndarray, visible: np.ndarray | None) -> np.ndarray | None:
    """Mark the heights that are far from their neighbours or from all others, if they are few."""
    shown = np.ones(heights.shape, bool) if visible is None else visible.view(bool)
    low, high = np.quantile(_sample(heights, shown), [0.01, 0.99])
    z = np.where(shown, (heights - low) / (high - low or np.inf), np.nan).astype(np.float32)
    departures = np.abs(z - _median_of_neighbours(z))
    known = _sample(departures, np.isfinite(departures))
    usual = np.quantile(known, 0.9) if len(known) else 0
    spikes = (np.abs(z - 0.5) > 2.5) | (departures > _LOCAL_LIMIT * (usual or np.inf))
    return spikes if 0 < np.count_nonzero(spikes) <= _MOST_SPIKES * z.size else None


def _sample(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    step = values.size // 4096 | 1
    sample = values.ravel()[::step][usable.ravel()[::step]]
    return (sample if len(sample) >= 256 else values[usable]).astype(np.float64)


def _median_of_neighbours(z: np.ndarray) -> np.ndarray:
    """Take the four on the axes or, for a profile, two on each side. At the edges it is NaN."""
    d, (height, width) = _NEIGHBOUR_DISTANCE, z.shape
    other = (0, 2 * d) if height == 1 else (d, 0)
    padded = np.pad(z, [(other[0],) * 2, (2 * d, 2 * d)], constant_values=np.nan)
    a, b, c, e = (
        padded[other[0] + down :, 2 * d + across :][:height, :width]
        for down, across in ((0, d), (0, -d), other, (-other[0], -other[1]))
    )
    lower = np.maximum(np.minimum(a, b), np.minimum(c, e))
    return (lower + np.minimum(np.maximum(a, b), np.maximum(c, e))) / 2
