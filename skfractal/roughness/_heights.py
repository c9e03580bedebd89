"""The Hurst exponent of a profile or a height map.

Where a power law holds, H is the mean over all laws that fit. Where none does, it is the plain
slope at a few pixels. In between it is a blend, so that H never jumps when the verdict does.
"""

from collections.abc import Collection
from dataclasses import replace
from math import exp, log, nan, sqrt
from typing import NamedTuple

import numpy as np

from skfractal._kernels.roughness import differences, power_law
from skfractal._kernels.roughness.differences import COUNT, NOISE_GAIN, SQUARE, Curve, Heights
from skfractal._kernels.roughness.power_law import N_PLAIN_LAGS, SCALES, Laws, ramp
from skfractal._kernels.stack import Stack, frozen, unit_scale
from skfractal.roughness._result import LEAST_SPREAD, ScalingFit, Verdict

_LEAST_HURST = 0.03
_NOISE_ODDS = 0.1
_MOST_SPIKES = 0.002
_SPIKE_REACH, _SPIKE_HEIGHT = 3, 12
"""In pixels, and in units of the departure that nine heights in ten stay within."""


class _Law(NamedTuple):
    """A curve that the points ``span`` lie on, or are summed up by."""

    span: slice
    slope: float
    fitted: np.ndarray
    floor: float = 0.0
    blur: float = 0.0


def fit_heights(
    stack: Stack,
    axis: int | None,
    lag_range: tuple[float, float] | None,
    corrections: Collection[str],
    in_full: bool,
) -> ScalingFit:
    """Fit heights, in pixels. The interval and the fit of each direction come only ``in_full``."""
    heights, is_profile = _as_heights(stack.pixels, stack.visible), stack.pixels.ndim == 2
    axes: tuple[int, ...] = (1,) if is_profile else (0, 1) if axis is None else (axis,)
    side = min(heights.values.shape[axes[0]], heights.values.shape[axes[-1]])
    # Go as far as leaves several independent differences, or as far as is asked for and fits.
    # The divisors are not whole, so that no round size is about to lose a lag.
    longest = max(side / (7.7 if is_profile else 4.85), 4, lag_range[1] if lag_range else 0)
    lags = power_law.scales_up_to(max(min(longest, (side - 2) // 3), 2))
    sums = heights.sum_powers(lags, axes)

    n_spikes = 0
    if "spikes" in corrections and (suspicion := _suspect_spikes(sums)):
        z = heights.with_gaps()
        spikes = _find_spikes(z, suspicion)
        if n_spikes := int(np.count_nonzero(spikes)):
            heights = _as_heights(heights.values, frozen(np.isfinite(z) & ~spikes, np.uint8))
            sums = heights.sum_powers(lags, axes)
    levelled = []
    for i, along in enumerate(axes if "line_offsets" in corrections else ()):
        if share := _share_of_offsets(sums[i]):
            sums[i] = _sums_after_levelling(heights, lags, along, share)
            levelled.append(along)

    def fit(chosen: slice) -> ScalingFit:
        curve = differences.pool(heights, sums[chosen], lags, side)
        found = _fit_curve(heights, curve, lag_range, corrections, in_full)
        own = tuple(along for along in levelled if along in axes[chosen])
        return replace(found, levelled=own, n_strays=n_spikes) if own or n_spikes else found

    pooled = fit(slice(None))
    if len(axes) == 1 or not in_full:
        return pooled
    return _with_directions(pooled, fit(slice(0, 1)), fit(slice(1, 2)), side)


def _as_heights(values: np.ndarray, visible: np.ndarray | None) -> Heights:
    """Make a map of the values, less any rows and columns at its sides that are wholly hidden."""
    values = values.reshape(values.shape[-2:])
    shown = values.ravel()
    if visible is not None:
        visible = visible.reshape(values.shape)
        rows, columns = (np.flatnonzero(visible.any(axis)) for axis in (1, 0))
        inside = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        values, visible = frozen(values[inside]), frozen(visible[inside])
        shown = values[visible.view(bool)]
    if values.dtype.kind != "f":
        return Heights(values, visible)
    return Heights(values, visible, unit_scale(np.abs(shown[:: len(shown) // 256 | 1]).max()))


def _suspect_spikes(sums: np.ndarray) -> float:
    """Return 0 unless the kurtosis of the differences, 3 if Gaussian, is huge near or far."""
    rows = sums[:, 0, ::3].reshape(-1, 4).tolist()
    kurtoses = [n * fourth / min(square, 1e150) ** 2 for n, _, square, fourth in rows if fourth]
    return ramp(max(kurtoses, default=0), 50, 100)


def _find_spikes(z: np.ndarray, suspicion: float) -> np.ndarray:
    """Mark the few heights that are far from their neighbours, or from all others.

    A spike bends every line of three pixels that it is in, and its neighbours bend only some. The
    limits rise as the suspicion falls, and as far as keeps the spikes few.
    """
    departures, d = np.full(z.shape, np.nan), _SPIKE_REACH
    for axis in (0, 1):
        line, least = np.moveaxis(z, axis, 0), np.moveaxis(departures, axis, 0)
        bends = np.abs(line[d:-d] - (line[: -2 * d] + line[2 * d :]) / 2)
        for part in (least[: -2 * d], least[d:-d], least[2 * d :]):
            np.fmin(part, bends, out=part)
    known, step = departures[np.isfinite(departures)], z.size // 2**19 | 1
    if not len(known):
        return np.zeros(z.shape, bool)
    low, high = np.quantile(z[np.isfinite(z)][::step], [0.01, 0.99])
    usual, rare = np.quantile(known[::step], [0.9, 1 - min(max(_MOST_SPIKES, 4 / len(known)), 0.1)])
    is_far = np.abs(z - (low + high) / 2) > 2.5 * (high - low) / suspicion
    return is_far | (departures > max(_SPIKE_HEIGHT * usual / suspicion, rare))


def _share_of_offsets(sums: np.ndarray) -> float:
    """Return how much of the lines' common profile, from 0 to 1, is taken as offsets between them.

    The two sides of a map jump together at an offset. So they do across real grooves, but those
    make up as much of the relief over long distances as over short ones, and offsets fade.
    """
    common, own = sums[1:, :10, SQUARE].tolist()
    if len(common) < 4 or not common[0] > own[0]:
        return 0.0
    excess = [(c - o) / (o + 1e-6 * c + 1e-300) for c, o in zip(common, own, strict=True)]
    is_clear = ramp(min(excess[:2]) * sqrt(sums[1, 0, COUNT]), 12, 24)
    n = min(3, len(excess) // 2)
    return is_clear * ramp(sum(excess[-n:]) / max(sum(excess[:n]), 1e-300), 0.6, 0.3)


def _sums_after_levelling(
    heights: Heights, lags: np.ndarray, axis: int, share: float
) -> np.ndarray:
    """Subtract a share of the mean profile along an axis, and measure again.

    That takes some real relief with it: as much as shows in half of the difference between the
    profiles of the map's two sides. So the mean square of that is added back.
    """
    z = np.moveaxis(heights.with_gaps(), axis, 1)
    shown = np.flatnonzero(np.isfinite(z).any(axis=0))  # a hidden line is stepped over
    rises, half = np.diff(z[:, shown]), (len(z) + 1) // 2
    is_known = np.isfinite(rises)
    rises[~is_known] = 0
    totals, counts = (np.array([a[:half].sum(0), a[-half:].sum(0)]) for a in (rises, is_known))
    mean, unshared = np.zeros((2, 1, z.shape[1]))
    mean[0, shown[1:]] = totals.sum(axis=0) / counts.sum(axis=0).clip(1)
    unshared[0, shown[1:]] = np.subtract(*totals / counts.clip(1)) / 2 * counts.all(axis=0)

    (sums,) = Heights(frozen(z - share * mean.cumsum(1))).sum_powers(lags, (1,))
    lost = Heights(frozen(unshared.cumsum(1))).sum_powers(lags, (1,))[0, 0]
    lost_per_point = share * (2 - share) * lost[:, SQUARE] / lost[:, COUNT].clip(1)
    sums[0, :, SQUARE] += sums[0, :, COUNT] * lost_per_point
    return sums


def _fit_curve(
    heights: Heights,
    curve: Curve,
    lag_range: tuple[float, float] | None,
    corrections: Collection[str],
    with_interval: bool,
) -> ScalingFit:
    lags, squares, n_plain = curve.lags, curve.mean_squares, min(len(curve.lags), N_PLAIN_LAGS)
    used = power_law.scales_within(lags, lag_range) if lag_range else slice(0, len(lags))
    plain = used if lag_range else slice(max(n_plain - 5, 0), n_plain)
    exponent, intercept, _, _ = power_law.fit_line(lags[plain], squares[plain])
    law = _Law(plain, exponent / 2, exp(intercept) * lags**exponent)

    laws = power_law.tabulate_laws(curve.ndim, used.start, used.stop, "blur" in corrections)
    noise_odds = _NOISE_ODDS * ("noise" in corrections)
    found = power_law.weigh(curve, used, laws, noise_odds, may_end=not lag_range)
    spread = min(curve.spreads[used.start : plain.stop].tolist())
    trust = found.trust * ramp(spread, 0.25, 0.5)
    hurst = ramp(exponent, 0, 2)
    if not lag_range:
        hurst = power_law.allow_for_smoothness(squares, curve.variances, hurst)
    if corrections or not lag_range:
        hurst += trust * (min(found.hurst, 1) - hurst)
    hurst += _flatness(heights, squares[plain].tolist()) * (1 - hurst)

    verdict: Verdict = "no scaling"
    low = high = nan
    if hurst > 0.995:
        verdict, hurst = "smooth", 1.0
    elif hurst < _LEAST_HURST and curve.is_near(squares[used.start])[used].all():
        verdict, hurst = "noise", 0.0
    elif hurst >= _LEAST_HURST and trust > 0.5:
        span = used if lag_range else slice(_nearest(found.ln_start), _nearest(found.ln_end) + 1)
        if abs(found.best_hurst - hurst) > 0.03:  # the curve that is shown must have about this H
            near = slice(*laws.hursts.searchsorted([hurst - 0.051, hurst + 0.051]))
            part, like = slice(used.start, span.stop), Laws(*(column[near] for column in laws))
            found = power_law.weigh(curve, part, like, noise_odds, may_end=False)
        best = _trim(hurst, curve, found, used, span)
        is_long = lags[best.span.stop - 1] >= 4 * lags[span.start]
        if is_long and (best.span.stop == used.stop or not lag_range):
            law = best._replace(span=used) if lag_range else best
            spread = _least_spread(curve, best._replace(span=slice(span.start, law.span.stop)))
            verdict = "scales" if spread >= LEAST_SPREAD else "no scaling"
    if with_interval and verdict == "scales":
        low, high = _hurst_interval(hurst, curve, used, laws, noise_odds, not lag_range)
    return ScalingFit(
        dimension=curve.ndim + 1 - hurst,
        interval=(curve.ndim + 1 - high, curve.ndim + 1 - low),
        hurst=hurst,
        scale_range=(float(lags[law.span.start]), float(lags[law.span.stop - 1])),
        verdict=verdict,
        kind="heights",
        scales=lags.astype(np.float64),
        values=np.sqrt(squares) / heights.scale,
        fitted=np.sqrt(law.fitted) / heights.scale,
        slope=law.slope,
        noise=sqrt(law.floor / NOISE_GAIN) / heights.scale,
        blur=law.blur,
        errors=np.sqrt(curve.variances * (curve.patchiness / 4)),
        spread=min(spread, 1.0),
    )


def _flatness(heights: Heights, squares: list[float]) -> float:
    """Return 1 if rounding to the heights' own levels explains these mean squares, and 0 if not.

    The step between levels is the smallest third difference, beyond the rounding errors of floats.
    """
    implied_step = sqrt(12 / NOISE_GAIN * sum(squares) / len(squares))
    least = 2e-6 if heights.values.dtype == np.float32 else 4e-15
    row = heights.with_gaps(np.s_[len(heights.values) // 2, :64]).tolist()
    for i in range(len(row) - 3):  # nearly always, a few points settle it
        if least < abs(row[i + 3] - row[i] - 3 * (row[i + 2] - row[i + 1])) < implied_step / 1.5:
            return 0.0
    sizes = [np.abs(np.diff(heights.with_gaps(), 3, axis)) for axis in (0, 1)]
    step = min(float(size.min(initial=np.inf, where=size > least)) for size in sizes)
    return ramp(implied_step / step, 1.5, 1.25)


def _nearest(ln_lag: float) -> int:
    """Return the place of the nearest lag: past 1, there are two to an octave."""
    return max(round(2 * ln_lag / log(2) - 1), int(ln_lag > log(2) / 2))


def _trim(hurst: float, curve: Curve, best: power_law.Weighing, used: slice, span: slice) -> _Law:
    """Return the likeliest law, over as much of ``span`` as lies on it."""
    fitted = np.full(len(curve.lags), np.nan)
    fitted[used] = best.fitted
    n_near = [*curve.is_near(fitted)[span].tolist(), False].index(False)
    start, last = span.start, span.start + max(n_near - 1, 0)
    # Lags at which noise or blur doubles or halves the straight line go, if they can be spared.
    while SCALES[last] >= 4 * SCALES[start + 1]:
        line = (fitted[last] - best.floor) * (SCALES[start] / SCALES[last]) ** (2 * hurst)
        if 0.5 < line / fitted[start] < 2:
            break
        start += 1
    return _Law(slice(start, last + 1), hurst, fitted, best.floor, best.blur)


def _least_spread(curve: Curve, law: _Law) -> float:
    """Return the least share of the data that holds the roughness, within the law's range.

    Noise fills the gaps between jumps. So where H is near ½, as it is for jumps, the share is that
    of a mixture in which the rest of the differences are noise alone.
    """
    spreads: list[float] = curve.spreads[law.span].tolist()
    floor = 2 * curve.mean_squares[0] - curve.mean_squares[1]  # jumps add in proportion to the lag
    if abs(law.slope - 0.5) < 0.1 and floor > 0.1 * curve.mean_squares[0]:
        errors = np.sqrt(curve.variances[law.span])
        noise = np.sqrt(floor / curve.mean_squares[law.span]).clip(max=1)
        beyond = np.clip(np.sqrt(spreads) + errors / 2, noise, 1) - noise
        spreads += (beyond**2 / (1 - noise**2 - 2 * beyond * noise + 1e-9))[noise < 0.7].tolist()
    return min(spreads)


def _hurst_interval(
    hurst: float, curve: Curve, used: slice, laws: Laws, noise_odds: float, may_end: bool
) -> tuple[float, float]:
    """Return the range of H that holds 95% of the laws' probability, or nearly.

    Noise too faint to be believed in still lowers H, so here it has far better odds. That makes
    the high end cautious, and the low end takes more of the 5%. Both were set by simulation.
    """
    weights = power_law.weigh(curve, used, laws, 30 * noise_odds, may_end).weights
    below = (weights.cumsum() - weights / 2) / weights.sum()
    low, high = np.interp([0.04 * curve.ndim, 0.98], below, laws.hursts).tolist()
    return min(low, hurst), min(max(high, hurst), 1.0)


def _with_directions(
    pooled: ScalingFit, down: ScalingFit, across: ScalingFit, side: int
) -> ScalingFit:
    """Add the fit of each direction. Where they differ, no one dimension can be given closely."""
    low, high = sorted((down.dimension, across.dimension))
    # The curves themselves must part, and by more than those of a small map do by chance.
    n = min(len(down.scales), len(across.scales), N_PLAIN_LAGS)
    slope, _, _, _ = power_law.fit_line(SCALES[:n], down.values[:n] / across.values[:n])
    differ = high - low > 0.1 and abs(slope) > max(0.1, 12 / side)
    interval = pooled.interval
    if differ and pooled.is_scaling:
        interval = min(interval[0], low), max(interval[1], high)
    return replace(pooled, interval=interval, by_axis=(down, across), directions_differ=differ)
