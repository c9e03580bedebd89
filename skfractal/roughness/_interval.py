"""A 95% interval for the Hurst exponent."""

from math import sqrt

import numpy as np

from skfractal._kernels.roughness.differences import Differences
from skfractal._kernels.roughness.power_law import EXPONENT, FLOOR, SCATTERS, PowerLaw
from skfractal._kernels.roughness.sampling import log_covariance

_NORMAL = 1.96
_NEARLY_ONE_TAIL, _ONE_TAIL = 1.9, 1.58
"""In standard errors, set by simulation so that the two ends together fail 5% of the time."""
_TRIALS = np.linspace(0.001, 1, 1000)
_HALF_TRIAL_STEP = 0.0005


def hurst_interval(law: PowerLaw, curve: Differences, allow_noise: bool) -> tuple[float, float]:
    """Carry the sampling errors, and any scatter about the law, through the fit.

    Noise too faint to be detected still lowers H. So where no floor was fitted, the interval also
    reaches as high as one could hide. On clean data that end hardly ever fails, so the other takes
    most of the 5%.
    """
    part = slice(law.start, law.stop)
    whiten = _whitening(law, curve, np.exp(law.fitted[part]))
    design = whiten @ law.gradients[part][:, [True, True, law.has_floor, law.has_blur]]
    lengths = np.linalg.norm(design, axis=0)
    white_effects = np.linalg.pinv(design / lengths)[EXPONENT] / lengths[EXPONENT] / 2
    effects = white_effects @ whiten  # how H moves with the logarithm of each point

    variance = assumed = white_effects @ white_effects
    if law.scatter == SCATTERS[0]:  # that much only steadies the fit
        variance -= law.scatter**2 * effects @ effects
    between_blocks = np.square(effects @ curve.influences[part]).sum()
    if between_blocks > 2 * variance:
        variance = between_blocks
    hurst, error = float(law.parameters[EXPONENT]) / 2, sqrt(max(variance, 0))
    low, high = hurst - _NORMAL * error, hurst + _NORMAL * error
    if not allow_noise or law.blur or len(whiten) < 4 or not 0 < hurst < 1:
        return low, high

    has_noise = law.parameters[FLOOR] > 0
    misfits, curves = _misfits_above_noise(law, curve, whiten)
    (plausible,) = np.nonzero(misfits - misfits.min() <= _NORMAL**2 * variance / assumed)
    # A steeper curve would be less sure of its long lags, so the high end is judged by its errors.
    whiten = _whitening(law, curve, curves[:, plausible[-1]])
    misfits = _misfits_above_noise(law, curve, whiten)[0]
    highest = _TRIALS[misfits - misfits.min() <= _NEARLY_ONE_TAIL**2 * variance / assumed][-1]
    if has_noise:
        low = min(float(_TRIALS[plausible[0]]) - _HALF_TRIAL_STEP, hurst)
    else:
        low = hurst - _ONE_TAIL * error
    return low, max(float(highest) + _HALF_TRIAL_STEP, hurst + _ONE_TAIL * error)


def _whitening(law: PowerLaw, curve: Differences, expected: np.ndarray) -> np.ndarray:
    """Return the matrix that makes the errors independent, if ``expected`` is the true curve."""
    part, values = slice(law.start, law.stop), curve.mean_squares.copy()
    values[part] = expected
    covariance = log_covariance(curve, values)[part, part]
    return np.linalg.inv(np.linalg.cholesky(covariance + law.scatter**2 * np.eye(len(expected))))


def _misfits_above_noise(
    law: PowerLaw, curve: Differences, whiten: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best misfit and curve for each trial H, with a floor of either sign.

    Under noise the misfit is far from a parabola in H, so no standard error would describe it.
    """
    part = slice(law.start, law.stop)
    values, rounding = curve.mean_squares[part, np.newaxis], law.known_floor
    laws = np.exp(np.outer(np.log(curve.lags[part]), 2 * _TRIALS))
    highest = max(curve.mean_squares[0], 2 * law.parameters[FLOOR])
    curves = values
    for _ in range(3):  # Gauss-Newton steps on the logarithms, for all trials at once
        target = whiten @ ((curves - rounding) / curves + np.log(values / curves))
        by_law, by_floor = whiten @ (laws / curves), whiten @ (1 / curves)
        size, overlap = _dot(by_law, by_law), _dot(by_law, by_floor)
        floor_alone = by_floor - by_law * overlap / size
        floors = (_dot(floor_alone, target) / _dot(floor_alone, floor_alone)).clip(
            -4 * highest, highest
        )
        amplitudes = (_dot(by_law, target) - floors * overlap) / size
        curves = np.maximum(amplitudes * laws + floors + rounding, values / 100)
    residuals = whiten @ np.log(values / curves)
    return _dot(residuals, residuals), curves


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=0)
