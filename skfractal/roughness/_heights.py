"""The Hurst exponent of a profile or a height map."""

from dataclasses import replace
from functools import partial
from math import nan, sqrt

import numpy as np

from skfractal._kernels.roughness.differences import (
    NOISE_GAIN,
    Differences,
    lags_up_to,
    third_differences,
)
from skfractal._kernels.roughness.power_law import (
    EXPONENT,
    FLOOR,
    LEAST_EXPONENT,
    LN_AMPLITUDE,
    MIN_RATIO,
    NO_BLUR,
    PowerLaw,
    blur_table,
    find_power_law,
    points_within,
)
from skfractal._kernels.roughness.sampling import log_covariance
from skfractal._kernels.roughness.scan_lines import has_line_offsets, level_lines
from skfractal._kernels.roughness.spikes import find_spikes, may_have_spikes
from skfractal._kernels.stack import frozen, unit_scale
from skfractal.roughness._interval import hurst_interval
from skfractal.roughness._result import ScalingFit, Verdict

_LEAST_HURST = LEAST_EXPONENT / 2
_PLAIN_LAG = 12
"""The longest lag of the slope that is given where no power law holds."""
_BENEFIT_OF_DOUBT = 3.0
"""Within this score, an image's whole numbers are taken as rounded, and a signal's as exact."""
_CLEAR_OF_BLUR = 4.0
"""A lag is clear of blur from this many of its standard deviations."""


def fit_heights(
    heights: np.ndarray,
    visible: np.ndarray | None,
    levels: np.ndarray,
    *,
    axis: int | None,
    lag_range: tuple[float, float] | None,
    correct: bool,
    with_interval: bool,
) -> ScalingFit:
    """Fit heights, of which ``levels`` is a sorted sample of distinct values, in pixels."""
    ndim = heights.ndim
    scale = unit_scale(max(-float(levels[0]), float(levels[-1])))
    rounding = _rounding_floor(levels, scale)
    axes = (1,) if ndim == 1 else (0, 1) if axis is None else (axis,)
    if ndim == 1:
        heights, visible = heights[np.newaxis], None if visible is None else visible[np.newaxis]
    lags = _lags(min(heights.shape[a] for a in axes), ndim, lag_range)
    curve, levelled, n_spikes = _measure(heights, visible, scale, lags, axes, correct)

    x, values = curve.lags.astype(np.float64), curve.mean_squares
    in_units = np.sqrt(values) / scale
    if values.max() <= 2 * rounding:
        span = float(x[0]), float(x[-1])
        flat = ScalingFit(
            float(ndim), (nan, nan), 1.0, span, "smooth", "heights", x, in_units, in_units, nan
        )
        return replace(flat, levelled=levelled, n_strays=n_spikes)
    verdict, law = _judge(x, curve, rounding, lag_range, correct)
    slope = float(law.parameters[EXPONENT]) / 2
    hurst = 0.0 if verdict == "noise" else min(max(slope, 0.0), 1.0)
    interval = nan, nan
    if with_interval and verdict == "scales":
        low, high = hurst_interval(law, curve, correct)
        interval = ndim + 1 - min(high, 1.0), ndim + 1 - max(low, 0.0)
    start = law.start if lag_range else _first_clear_lag(law, x)
    return ScalingFit(
        dimension=ndim + 1 - hurst,
        interval=interval,
        hurst=hurst,
        scale_range=(float(x[start]), float(x[law.stop - 1])),
        verdict=verdict,
        kind="heights",
        scales=x,
        values=in_units,
        fitted=np.exp(law.fitted / 2) / scale,
        slope=slope,
        noise=sqrt((max(law.parameters[FLOOR], 0) + law.known_floor) / NOISE_GAIN) / scale,
        blur=law.blur,
        levelled=levelled,
        n_strays=n_spikes,
    )


def _measure(
    heights: np.ndarray,
    visible: np.ndarray | None,
    scale: float,
    lags: np.ndarray,
    axes: tuple[int, ...],
    correct: bool,
) -> tuple[Differences, tuple[int, ...], int]:
    """Return the curve, the axes that were levelled for it, and the number of spikes hidden."""
    curve = third_differences(heights, visible, scale, lags, axes)
    if not correct:
        return curve, (), 0
    n_spikes = 0
    if may_have_spikes(curve) and (spikes := find_spikes(heights, visible)) is not None:
        n_spikes = int(np.count_nonzero(spikes))
        visible = frozen(~spikes if visible is None else visible & ~spikes, np.uint8)
    levelled = tuple(axis for axis in axes if has_line_offsets(heights, visible, scale, axis))
    for axis in levelled:
        heights = frozen(level_lines(heights, visible, axis))
    if levelled or n_spikes:
        curve = third_differences(heights, visible, scale, lags, axes)
    return curve, levelled, n_spikes


def _rounding_floor(levels: np.ndarray, scale: float) -> float:
    """Return what rounding to the step between levels, a variance of step² / 12, adds."""
    scaled = levels * np.float64(scale)
    gaps = scaled[1:] - scaled[:-1] if len(levels) > 1 else np.ones(1)
    step = float(gaps.min())
    least = max(2 * float(np.finfo(levels.dtype).eps), 1e-12) if levels.dtype.kind == "f" else scale
    if not step or np.abs((gaps / step + 0.5) % 1 - 0.5).max() > 0.1:  # the levels are not steps
        step = 0.0
    return NOISE_GAIN * max(step, least) ** 2 / 12


def _lags(side: int, ndim: int, lag_range: tuple[float, float] | None) -> np.ndarray:
    """Go as far as leaves several independent differences, or as far as is asked for and fits."""
    wanted = max(side / (8 if ndim == 1 else 5), 4, lag_range[1] if lag_range else 0)
    return lags_up_to(min(wanted, (side - 2) // 3))


def _judge(
    x: np.ndarray,
    curve: Differences,
    rounding: float,
    lag_range: tuple[float, float] | None,
    correct: bool,
) -> tuple[Verdict, PowerLaw]:
    """Find the power law; where there is none, take the plain slope at a few pixels."""
    covariance = log_covariance(curve)
    values, variances = curve.mean_squares, covariance.diagonal()
    within = points_within(x, lag_range) if lag_range else _usable(values, variances, rounding)
    blur = blur_table(curve.ndim) if correct else NO_BLUR
    fit = partial(find_power_law, x, values, covariance, within=within, blur=blur)
    law = fit(search=lag_range is None, known_floor=rounding)
    if rounding > 0.01 * values[0]:  # whole numbers may be exact, as those of a random walk are
        exact = fit(search=lag_range is None)
        if exact.score < law.score + _BENEFIT_OF_DOUBT * (1 if curve.ndim == 1 else -1):
            law = exact
    hurst = law.parameters[EXPONENT] / 2
    if law.holds and hurst >= 1 and hurst_interval(law, curve, False)[0] >= 1:
        return "smooth", law
    if law.holds and law.stop - law.start == len(x) and not law.blur and abs(hurst) < _LEAST_HURST:
        return "noise", law
    if lag_range:
        return "scales" if law.holds and hurst >= _LEAST_HURST else "no scaling", law
    # A curve that leaves blur only to level off soon after is nowhere straight.
    ratio = x[law.stop - 1] / x[_first_clear_lag(law, x)]
    is_wide = ratio >= 2 * MIN_RATIO if law.blur and law.stop < len(x) else ratio > 1
    if law.holds and hurst >= _LEAST_HURST and is_wide:
        return "scales", law

    stop = min(within[1], max(within[0] + 2, int(x.searchsorted(_PLAIN_LAG, "right"))))
    plain = max(within[0], stop - 5), stop
    law = find_power_law(
        x, values, 0 * covariance, within=plain, search=False, known_floor=rounding
    )
    return "smooth" if law.parameters[EXPONENT] >= 2 else "no scaling", law


def _usable(values: np.ndarray, variances: np.ndarray, rounding: float) -> tuple[int, int]:
    """Leave out the lags that rounding rules, and those past the peak of a periodic pattern."""
    start = min(int((values > 1.15 * rounding).argmax()), len(values) - 2)
    fallen = values * (2 + 8 * np.sqrt(variances)) < np.maximum.accumulate(values)
    stop = int(values[: fallen.argmax()].argmax()) + 1 if fallen.any() else len(values)
    return start, max(stop, start + 2)


def _first_clear_lag(law: PowerLaw, x: np.ndarray) -> int:
    """Return the first point of the fit that is past the blur, and not mostly floor."""
    for point in range(law.start, law.stop):
        if (
            x[point] >= _CLEAR_OF_BLUR * law.blur
            and 1 / 4 <= law.gradients[point, LN_AMPLITUDE] <= 3
        ):
            return point
    return law.stop - 1
