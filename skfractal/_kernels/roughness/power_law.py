"""Average over every power law that could explain how differences grow with distance.

A candidate is ``amplitude * curve + floor`` from the first lag to some last one. The curves are
tabulated by Hurst exponent and blur, and the amplitude and the floor of white noise are fitted.
Each candidate is weighed by its Bayesian evidence, beside the hypothesis that no law holds. None is
chosen, so where two nearly tie, the result moves smoothly from one to the other.
"""

from bisect import bisect
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skfractal._kernels.roughness.differences import Curve
from skfractal._runtime.jit import kernel

Arrays = tuple[np.ndarray, ...]

SCALES = np.unique(np.outer(2 ** np.arange(30), [1, 2, 3]))
"""1, 2, 3, 4, 6, 8, 12 and so on: two lags, or sides of boxes, to an octave."""

N_PLAIN_LAGS = 7
"""The plain slope of heights is over the last five of so many lags: 3 to 12 pixels."""
NO_WIDTH = np.zeros(1)

_SCALE_LIST, _EQUAL_WEIGHTS = SCALES.tolist(), np.ones(len(SCALES))
_EXACT_SCATTER, _REAL_SCATTER, _BLURRED_SCATTER, _LAWLESS_SCATTER = 0.002, 0.03, 0.02, 0.25
"""How far the logarithm of a mean square may be from each kind of law, beyond sampling error."""
_FINEST_SCATTER = 0.06
"""More is allowed at the first lags, where every instrument has quirks."""
_BLUR_STEP = 1 / 3
"""In octaves."""
_REAL_ODDS, _BLUR_ODDS, _END_ODDS, _LAWLESS_ODDS = 0.08, 0.01, 0.04, 0.003
"""Prior odds against an exact law that holds at every lag."""
_CLEAR_OF_BLUR = 4.0
"""A law shows from this many standard deviations of its blur..."""
_CLEAR_OF_NOISE = 3.0
"""...and from where the noise is no more than this many times itself."""


def ramp(value: float, start: float, end: float) -> float:
    """Go from 0 at ``start`` to 1 at ``end``, where a threshold would make the result jump."""
    return min(max((value - start) / (end - start), 0.0), 1.0)


_ramp = kernel(ramp)


def scales_up_to(largest: float) -> np.ndarray:
    return SCALES[: bisect(_SCALE_LIST, largest)]


def scales_within(scales: np.ndarray, scale_range: tuple[float, float]) -> slice:
    """Return the slice of the scales that lie in the user's range."""
    start, stop = scales.searchsorted([scale_range[0] * (1 - 1e-9), scale_range[1] * (1 + 1e-9)])
    if stop - start < 2:
        raise ValueError(
            f"scale_range is {scale_range[0]:.4g} to {scale_range[1]:.4g} pixels, which holds "
            f"fewer than two of its scales: {', '.join(map(str, scales))} pixels"
        )
    return slice(int(start), int(stop))


class Laws(NamedTuple):
    """The candidate curves, one a row, with a column for each lag."""

    curves: np.ndarray
    variances: np.ndarray
    """What is allowed beyond sampling error."""
    blur_effects: np.ndarray
    """How the logarithm of the curve moves as the blur grows by half a step of the table."""
    hursts: np.ndarray
    blurs: np.ndarray
    odds: np.ndarray


class Weighing(NamedTuple):
    """What the candidates say together. Each is trusted as far as its range is long."""

    weights: np.ndarray
    """The evidence for each law."""
    fitted: np.ndarray
    """The likeliest trusted candidate's curve. The next three are its own, too."""
    floor: float
    blur: float
    best_hurst: float
    trust: float
    """The probability that a trusted candidate holds. The rest are means over those."""
    hurst: float
    ln_start: float
    ln_end: float


@lru_cache(maxsize=32)
def tabulate_laws(ndim: int, start: int, stop: int, with_blur: bool) -> Laws:
    """Tabulate laws at ``SCALES[start:stop]``, in rising order of H."""
    lags = SCALES[start:stop].astype(np.float64)
    real = _REAL_SCATTER**2 + (_FINEST_SCATTER / lags) ** 2

    def family(hursts: np.ndarray, variance: np.ndarray, odds: float, blur: float = 0.0) -> Laws:
        curves = wider = lags ** (2 * hursts[:, np.newaxis])
        if blur:
            curves, wider = (_blurred(hursts, lags, b, ndim) for b in (blur, 1.01 * blur))
        effects = np.log(wider / curves) / np.log(1.01) * np.log(2) * _BLUR_STEP / 2
        each, prior = np.ones(len(hursts)), odds * np.gradient(hursts)
        variances = np.outer(each, variance)
        return Laws(curves / curves[:, :1], variances, effects, hursts, blur * each, prior)

    reach = lags[-1] ** (ndim / 2)  # the fewer the data, the less finely they tell laws apart
    exact = np.linspace(0, 1, int(np.clip(4 * reach, 40, 300)) + 1)
    families = [
        family(exact, np.full(len(lags), _EXACT_SCATTER**2), 1.0),
        family(np.r_[0:1.19:0.03, 1.2:3.01:0.1], real, _REAL_ODDS),
    ]
    for blur in 2 ** np.arange(-2, 3.01, _BLUR_STEP):
        if with_blur and 6 * blur <= lags[-1]:  # real blur is only roughly Gaussian
            variance = _BLURRED_SCATTER**2 + (_FINEST_SCATTER * (1 + blur) / lags) ** 2
            hursts = np.arange(0.02, 1.2, 0.05 if reach > 20 else 0.1)
            families.append(family(hursts, variance, _BLUR_ODDS, blur))
    laws = Laws(*map(np.concatenate, zip(*families, strict=True)))
    return Laws(*(column[laws.hursts.argsort()] for column in laws))


def _blurred(hursts: np.ndarray, lags: np.ndarray, blur: float, ndim: int) -> np.ndarray:
    """Return the mean square third differences of Brownian heights under Gaussian blur.

    Such heights are a sum of fields with Gaussian covariances of every squared width s, whose
    variances go as s ** H. Blur widens each of them and lowers it.
    """
    widths = np.exp(np.arange(-20, 2 * np.log(lags[-1]) + 10, 0.7))[:, np.newaxis]
    widened = widths + 4 * blur**2
    one, two, three = (np.expm1(-((k * lags) ** 2) / widened) for k in (1, 2, 3))
    differences = (widths / widened) ** (ndim / 2) * (6 * two - 15 * one - three)
    return widths.T ** hursts[:, np.newaxis] @ differences


def weigh(curve: Curve, part: slice, laws: Laws, noise_odds: float, may_end: bool) -> Weighing:
    """Weigh the laws for a part of a curve. If they ``may_end``, that is after two octaves.

    The errors of neighbouring lags go together, so a long curve counts as up to twice as unsure.
    """
    n_lags, reach = part.stop - part.start, _SCALE_LIST[part.stop - 1] ** (curve.ndim / 2)
    variances = max(curve.patchiness, 1 + ramp(reach, 6, 24)) * curve.variances[part]
    points = curve.lags[part], curve.mean_squares[part], variances
    outputs = np.zeros(len(laws.hursts)), np.empty(laws.curves.shape[1])
    least_lags = min(4, n_lags) if may_end else n_lags
    return Weighing(*outputs, *_weigh(points, tuple(laws), noise_odds, least_lags, outputs))


@kernel(fastmath={"arcp", "contract"})
def _weigh(
    points: Arrays, laws: Arrays, noise_odds: float, least_lags: int, outputs: Arrays
) -> tuple[float, ...]:
    (lags, values, sampling), (curves, variances, effects, hursts, blurs, odds) = points, laws
    weights, fitted = outputs
    last, middle, total = len(lags) - 1, min(len(lags) - 1, N_PLAIN_LAGS - 1), _LAWLESS_ODDS
    ln_lags, inverses = np.empty(len(lags)), np.empty(len(lags))
    for k in range(len(lags)):
        ln_lags[k], inverses[k] = np.log(lags[k]), values[0] / values[k]
    trusted = sum_hurst = sum_start = sum_end = most = 0.0
    best = 0, 1.0, 0.0, 0.0
    for law in range(len(hursts)):
        if last >= 3:  # most laws fail on three points, whatever their amplitude and floor
            share = (curves[law, 1] - 1) / (curves[law, 3] - 1)
            miss = 1 - (1 + share * (1 / inverses[3] - 1)) * inverses[1]
            leeway = (effects[law, 0] - effects[law, 3]) / 3
            if miss * miss > 30 * (sampling[3] + variances[law, 0] + leeway * leeway):
                continue
        ln_clear = np.log(max(_CLEAR_OF_BLUR * blurs[law], lags[0])) if blurs[law] else ln_lags[0]
        own_noise_odds = 5 * noise_odds if blurs[law] else noise_odds  # instruments add both
        # Least squares for amplitude * g + floor * f + shift * b = 1, where g and f are the curve
        # and a constant, each over the values, and b is the effect of blur between tabulated ones.
        # The shift is standard normal, and is eliminated point by point, as in a Kalman filter.
        gg = gf = ff = g1 = f1 = ones = shift_g = shift_f = shift_1 = 0.0
        sharpness = 1 / _LAWLESS_SCATTER**2  # of this law's predictions, over no law's
        doubt, level = 1.0, 1 / (curves[law, middle] * inverses[middle])
        for k in range(len(lags)):
            g = curves[law, k] * inverses[k]
            b = effects[law, k] * level * g  # less where noise hides the law
            weight = 1 / (sampling[k] + variances[law, k] + doubt * b * b)
            g, f, one = g - b * shift_g, inverses[k] - b * shift_f, 1 - b * shift_1
            gain = doubt * b * weight
            shift_g, shift_f, shift_1 = shift_g + gain * g, shift_f + gain * f, shift_1 + gain * one
            doubt *= 1 - gain * b
            gg, gf, ff = gg + weight * g * g, gf + weight * g * f, ff + weight * f * f
            g1, f1, ones = g1 + weight * g * one, f1 + weight * f * one, ones + weight * one * one
            sharpness *= weight * (sampling[k] + _LAWLESS_SCATTER**2)
            if k + 1 < least_lags or (4 < k < last and k % 2 == 0):  # long laws end at octaves
                continue
            determinant, noise = gg * ff - gf * gf, 0.0
            may_be_noisy = noise_odds > 0 and determinant > 1e-9 * gg * ff
            if may_be_noisy:
                noise = (gg * f1 - gf * g1) / determinant
                noise = max(noise if g1 > noise * gf else f1 / ff, 0.0)
            most_misfit = 16 + 2 * k
            if ones - (g1 - noise * gf) * g1 / gg - noise * f1 > most_misfit:
                break  # more lags would only add to it
            for is_noisy in range(1 + may_be_noisy):
                floor = noise * is_noisy
                amplitude = max((g1 - floor * gf) / gg, 1e-300)
                misfit = ones - amplitude * g1 - floor * f1
                if misfit > most_misfit:
                    continue
                evidence = odds[law] * np.exp(-misfit / 2) * np.sqrt(sharpness / ones)
                if k < last:  # a law ends by levelling off, and seldom by steepening
                    beyond = (amplitude * curves[law, last] + floor) * inverses[last]
                    evidence *= _END_ODDS * min(beyond * beyond, 1.0)
                if is_noisy:
                    evidence *= own_noise_odds * min(np.sqrt(2 * np.pi * gg / determinant), 1.0)
                if evidence < 1e-4 * most:
                    continue
                total += evidence
                weights[law] += evidence

                ln_start = ln_clear
                if floor:
                    ln_level = np.log(floor / (_CLEAR_OF_NOISE * amplitude * curves[law, k]))
                    ln_start = max(ln_start, ln_lags[k] + ln_level / max(2 * hursts[law], 0.02))
                # Any smooth surface passes for a blurred law over an octave or so.
                too_few = (1.5 if k < last else 1.0) if blurs[law] else 0.5
                evidence *= _ramp((ln_lags[k] - ln_start) / np.log(2), too_few, too_few + 1)
                trusted += evidence
                sum_hurst += evidence * hursts[law]
                sum_start += evidence * ln_start
                sum_end += evidence * ln_lags[k]
                if evidence > most:
                    shift = shift_1 - amplitude * shift_g - floor * shift_f
                    most, best = evidence, (law, amplitude, floor, shift)
    law, amplitude, floor, shift = best
    for k in range(len(fitted)):
        signal = amplitude * curves[law, k] * max(1 + shift * effects[law, k], 0.1)
        fitted[k] = (signal + floor) * values[0]
    blur, per = blurs[law] * np.exp2(shift * _BLUR_STEP / 2), 1 / max(trusted, 1e-300)
    means = sum_hurst * per, sum_start * per, sum_end * per
    return floor * values[0], blur, hursts[law], trusted / total, *means


@kernel
def allow_for_smoothness(values: np.ndarray, variances: np.ndarray, hurst: float) -> float:
    """Raise the H of the plain slope, where the curve shows that it hides a smooth surface.

    The curve of a wave falls again, so only its first slope counts. That of a smooth surface under
    noise is flat at first, and then steeper than any fractal's for two octaves.
    """
    peak = fall = rise = 0.0
    for k in range(len(values)):
        peak = max(peak, values[k])
        fall = max(fall, np.log(peak / values[k]) - 3 * np.sqrt(variances[k]))
        if N_PLAIN_LAGS <= k < N_PLAIN_LAGS + 3:
            rise = max(rise, np.log(values[k] / values[k - 4]) / np.log(16))
    first = _ramp(np.log2(values[1] / values[0]), 0.0, 2.0)
    hurst += _ramp(fall, 0.5, 1.5) * max(first - hurst, 0.0)
    return hurst + _ramp(rise, 1.0, 1.3) * (1 - hurst)


def fit_line(scales: np.ndarray, values: np.ndarray) -> tuple[float, float, float, float]:
    return fit_lines(scales, values, _EQUAL_WEIGHTS, NO_WIDTH)


@kernel
def fit_lines(
    scales: np.ndarray, values: np.ndarray, weights: np.ndarray, widths: np.ndarray
) -> tuple[float, float, float, float]:
    """Fit ln(values) to ln(scales + width) for each width, and average by how well they fit.

    Return the mean slope, intercept, width and root mean square residual.
    """
    y, total = np.empty(len(scales)), 0.0
    for k in range(len(scales)):
        y[k] = np.log(values[k] / values[0])
    slopes = intercepts = mean_width = residuals = 0.0
    for width in widths:
        n = sx = sy = sxx = sxy = syy = 0.0
        for k in range(len(scales)):
            w, x = weights[k], np.log(scales[k] + width)
            n, sx, sy = n + w, sx + w * x, sy + w * y[k]
            sxx, sxy, syy = sxx + w * x * x, sxy + w * x * y[k], syy + w * y[k] * y[k]
        slope = (n * sxy - sx * sy) / (n * sxx - sx * sx)
        intercept = (sy - slope * sx) / n
        variance = max((syy - intercept * sy - slope * sxy) / n, 1e-12)
        likelihood = variance**-4
        total += likelihood
        slopes += likelihood * slope
        intercepts += likelihood * (intercept + np.log(values[0]))
        mean_width += likelihood * width
        residuals += likelihood * np.sqrt(variance)
    return slopes / total, intercepts / total, mean_width / total, residuals / total
