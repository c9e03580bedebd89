"""Straight lines through log-log curves."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-12


class Lines(NamedTuple):
    """One least-squares line for each curve."""

    slopes: np.ndarray
    residuals: np.ndarray
    """Exactly 0 for a curve that is straight to rounding, so that nothing scales the noise up."""
    r_squared: np.ndarray


@lru_cache(maxsize=256)
def slope_weights(r: tuple[float, ...]) -> np.ndarray:
    """Return the weights that turn a curve into its slope on ln r."""
    x = _centred_logs(np.array(r, np.float64))
    return x / (x @ x)


def fit_slopes(r: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Return the slope on ln r of each curve, which runs along the last axis."""
    return _dot(curves, slope_weights(tuple(r.tolist())))


def fit_lines(r: np.ndarray, curves: np.ndarray) -> Lines:
    """Fit each curve, which runs along the last axis, on ln r."""
    x = _centred_logs(r)
    x_spread = x @ x
    residuals = curves - _dot(curves, np.full(len(x), 1 / len(x)))[..., np.newaxis]
    slopes = _dot(residuals, x / x_spread)
    residuals -= slopes[..., np.newaxis] * x
    unexplained = _dot(residuals, residuals)
    straight = unexplained <= _ROUNDING**2 * (len(x) + 2 * _dot(curves, curves))
    residuals[straight] = 0
    total = np.where(straight, np.inf, unexplained + slopes**2 * x_spread)
    return Lines(slopes, residuals, 1 - unexplained / total)


def _centred_logs(r: np.ndarray) -> np.ndarray:
    logs = np.log(r)
    return logs - logs.sum() / len(logs)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Unlike a matrix product, this rounds each curve the same whatever lies beside it."""
    return np.einsum("...i,...i->...", np.ascontiguousarray(a), np.ascontiguousarray(b))
