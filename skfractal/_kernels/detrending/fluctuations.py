"""The fluctuation function F_q(r) of multifractal detrended fluctuation analysis."""

import numpy as np

from skfractal._kernels.detrending.segments import Segments, find_flat
from skfractal._kernels.detrending.variances import Detrender
from skfractal._kernels.stack import Stack, refuse

_NEAR_ZERO = 1e-7  # where the geometric mean is nearer to the power mean than rounding leaves it


def log_fluctuations(stack: Stack, q: np.ndarray, r: np.ndarray, order: int) -> np.ndarray:
    """Return ln F_q(r) as (image, q, r), with white as 1 where the stack knows it."""
    if r.max() > min(stack.shape):
        raise ValueError(f"its shape {stack.shape} is too small for segments of {r.max()}")
    detrender = Detrender(stack, order)
    may_be_flat = (stack.pixels[..., 1:] == stack.pixels[..., :-1]).any()
    variances, is_flat = [], []
    for size in r.tolist():
        segments = Segments(stack.shape, size)
        variances.append(detrender.variances(segments))
        if may_be_flat:
            is_flat.append(find_flat(stack.pixels, segments))
    sizes = _BySize([found.shape[1] for found in variances])
    variance = np.concatenate(variances, axis=1)

    counts, is_live = ~np.isnan(variance), variance > 0
    _refuse_without(sizes.any(counts), r, "no segment of {} is at least half visible")
    _refuse_without(sizes.any(is_live), r, "it is flat, or a pure trend, in every segment of {}")
    if may_be_flat:
        is_full = is_live & ~np.concatenate(is_flat, axis=1)
        is_live = np.where(sizes.spread(sizes.any(is_full)), is_full, is_live)
    with np.errstate(divide="ignore"):
        curves = _log_power_means(np.log(variance) / 2, is_live, counts, q, sizes)
    return curves + np.log(detrender.units / (stack.white or 1))[:, np.newaxis, np.newaxis]


class _BySize:
    """Reduces (image, segment) arrays to (image, size); the sizes' segments lie end to end."""

    def __init__(self, lengths: list[int]) -> None:
        self._lengths = np.array(lengths)
        self._starts = self._lengths.cumsum() - self._lengths

    def any(self, flags: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(flags, self._starts, axis=1)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._starts, axis=1, dtype=np.float64)

    def max(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self._starts, axis=1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        return values.repeat(self._lengths, axis=1)


def _refuse_without(found: np.ndarray, r: np.ndarray, cause: str) -> None:
    for index in np.flatnonzero(~found.all(axis=0)):
        refuse(~found[:, index], cause.format(r[index]))


def _log_power_means(
    logs: np.ndarray, is_live: np.ndarray, counts: np.ndarray, q: np.ndarray, sizes: _BySize
) -> np.ndarray:
    """Return the logarithm of each power mean, as (image, q, size).

    Segments that count but are not live weigh 1 from q = 1 up, as in the usual definition, and
    nothing from q = 0 down, where they would rule the mean. Between, q² keeps the mean continuous.
    """
    is_flat = counts & ~is_live
    has_flat = is_flat.any()
    n_live = sizes.sum(is_live)
    n_flat = sizes.sum(is_flat) if has_flat else 0
    means = np.empty((len(logs), len(q), n_live.shape[1]))
    is_zero = np.abs(q) < _NEAR_ZERO
    if is_zero.any():
        means[:, is_zero] = (sizes.sum(np.where(is_live, logs, 0)) / n_live)[:, np.newaxis]

    powers = np.empty_like(logs)
    for sign, included in ((-1, is_live), (1, counts)):
        # Each power is taken relative to the greatest, so that none overflows.
        relative = np.where(included, sign * logs, -np.inf)
        greatest = sizes.max(relative)
        relative -= sizes.spread(greatest)
        for index in np.flatnonzero((sign * q > 0) & ~is_zero):
            np.exp(np.multiply(relative, abs(q[index]), out=powers), out=powers)
            weight = min(max(q[index], 0), 1) ** 2
            if has_flat and 0 < weight < 1:
                powers[is_flat] *= weight
            mean = sizes.sum(powers) / (n_live + weight * n_flat)
            means[:, index] = np.log(mean) / q[index] + sign * greatest
    return means
