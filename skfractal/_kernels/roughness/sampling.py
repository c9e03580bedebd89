"""The sampling errors of mean square differences, and how those of different lags go together.

For Gaussian heights with spectrum S, the mean squares of two filters with power gains F and G,
over N pixels, have the covariance 2 / N × mean(F G S²). S is taken as constant on rings of
frequency and is inferred from the mean squares themselves, so it holds any noise and blur.
"""

from functools import lru_cache

import numpy as np

from skfractal._kernels.roughness.differences import Differences
from skfractal._runtime.jit import kernel

_RINGS_PER_OCTAVE = 3
_POINTS_PER_RING = 2048
_STEADINESS = 200.0
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def log_covariance(curve: Differences, fitted: np.ndarray | None = None) -> np.ndarray:
    """Return the covariance of the logarithms of the mean squares, or of those ``fitted``.

    It is widened where the blocks of the data differ clearly more than those of Gaussian heights
    would, as on a patchy or spiky surface.
    """
    covariance = np.zeros((len(curve.lags), len(curve.lags)))
    rings = _rings(tuple(curve.lags.tolist()), curve.ndim, curve.n_axes)
    if fitted is None:
        steady = _steadied(curve.lags, curve.mean_squares, curve.n_differences[0], curve.ndim)
    else:
        steady = fitted / max(fitted[0], 1e-30 * fitted.max())
    spectrum = _infer_spectrum(curve.lags, steady, *rings[:3])
    _covary(spectrum, *rings[1:], curve.n_differences, curve.row_steps, covariance)
    _widen(covariance, curve.influences)
    return covariance


@lru_cache(maxsize=64)
def _rings(lags: tuple[int, ...], ndim: int, n_axes: int) -> tuple[np.ndarray, ...]:
    """Return each ring's area, its outer frequency, and its integrals of F and of F G."""
    n_rings = int(_RINGS_PER_OCTAVE * np.log2(16 * lags[-1]))
    outer = np.pi * 2 ** ((ndim - 1) / 2 - np.arange(n_rings) / _RINGS_PER_OCTAVE)
    points = np.arange(_POINTS_PER_RING) + 0.5
    radii = 2 ** (-points / _POINTS_PER_RING / _RINGS_PER_OCTAVE)
    angles = np.pi / 2 * (points * _GOLDEN_RATIO % 1) * (ndim - 1)
    areas, gains, products = [], [], []
    for frequency in outer:
        k = frequency * radii * np.array([np.cos(angles), np.sin(angles)])
        weights = (frequency * radii / np.pi) ** ndim * (k.max(axis=0) <= np.pi)
        weights *= np.log(2) / _RINGS_PER_OCTAVE / _POINTS_PER_RING * (np.pi / 2) ** (ndim - 1)
        gain = (np.square(2 * np.sin(np.multiply.outer(lags, k[:n_axes] / 2))) ** 3).mean(axis=1)
        areas.append(weights.sum())
        gains.append(gain @ weights)
        products.append(gain * weights @ gain.T)
    return np.array(areas), outer, np.array(gains), np.array(products)


@kernel
def _steadied(lags: np.ndarray, values: np.ndarray, n_pixels: float, ndim: int) -> np.ndarray:
    """Follow the curve's slope less closely as it grows uncertain, and start it from 1.

    Weights that followed each point's own error would bias the fit.
    """
    steady, slope = np.ones(len(lags)), 0.0
    for i in range(1, len(lags)):
        step = np.log(lags[i] / lags[i - 1])
        seen = np.log(max(values[i], 1e-300) / max(values[i - 1], 1e-300)) / step
        trust = 1 / (1 + _STEADINESS * (i > 1) * float(lags[i]) ** ndim / n_pixels)
        slope += trust * (min(max(seen, -6.0), 6.0) - slope)
        steady[i] = steady[i - 1] * np.exp(slope * step)
    return steady


@kernel
def _infer_spectrum(
    lags: np.ndarray, values: np.ndarray, areas: np.ndarray, outer: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """Start from white noise and what each octave adds, and refine by Richardson-Lucy steps."""
    n_rings, n_lags = gains.shape
    spectrum, ratios = np.empty(n_rings), np.empty(n_lags)
    s = 0
    for ring in range(n_rings):
        while s < n_lags - 1 and lags[s] * outer[ring] < np.pi:
            s += 1
        added = max(values[s] - values[max(s - 4, 0)], 0.0)
        spectrum[ring] = 1 + added / (1.5 * _RINGS_PER_OCTAVE * areas[ring])
    for _ in range(3):
        for i in range(n_lags):
            implied = 0.0
            for ring in range(n_rings):
                implied += gains[ring, i] * spectrum[ring]
            ratios[i] = 1 / implied
        for ring in range(n_rings):
            wanted = weight = 0.0
            for i in range(n_lags):
                weight += gains[ring, i] * ratios[i]
                wanted += gains[ring, i] * ratios[i] ** 2 * values[i]
            spectrum[ring] *= wanted / weight
    return spectrum


@kernel(fastmath={"reassoc", "contract"})
def _covary(
    spectrum: np.ndarray,
    outer: np.ndarray,
    gains: np.ndarray,
    products: np.ndarray,
    n_differences: np.ndarray,
    row_steps: np.ndarray,
    covariance: np.ndarray,
) -> None:
    n_rings, n_lags = gains.shape
    implied, aliased = np.zeros(n_lags), np.zeros(n_lags)
    for i in range(n_lags):
        for ring in range(n_rings):
            implied[i] += gains[ring, i] * spectrum[ring]
            if ring + 1 < n_rings:  # skipping rows folds the high frequencies onto the others
                width = min(outer[ring], np.pi) - max(outer[ring + 1], np.pi / row_steps[i])
                aliased[i] += spectrum[ring] * max(width, 0.0) * row_steps[i] / np.pi
    for i in range(n_lags):
        for j in range(i + 1):
            folded = aliased[i] if row_steps[i] == row_steps[j] else 0.0
            total = 0.0
            for ring in range(n_rings):
                total += products[ring, i, j] * spectrum[ring] * (spectrum[ring] + folded)
            n = max(n_differences[i] * row_steps[i], n_differences[j] * row_steps[j])
            n = (2 * n + n_differences[0] * row_steps[0]) / 3  # long ones reach the edges too
            covariance[i, j] = covariance[j, i] = 2 * total / (n * implied[i] * implied[j])


@kernel
def _widen(covariance: np.ndarray, influences: np.ndarray) -> None:
    """Add, to each step of the curve, what it varies between blocks beyond what is expected."""
    n = len(covariance)
    added, excess = np.zeros(n), 0.0
    for i in range(1, n):
        expected = covariance[i, i] + covariance[i - 1, i - 1] - 2 * covariance[i, i - 1]
        seen = 0.0
        for b in range(influences.shape[1]):
            seen += (influences[i, b] - influences[i - 1, b]) ** 2
        beyond = seen - expected if seen > 2 * expected else 0.0
        # Long lags reach across blocks, which hides their scatter, so the excess never falls.
        excess = max(excess if i > 2 else excess / 3, beyond)
        added[i] = added[i - 1] + excess
    for i in range(n):
        for j in range(n):
            covariance[i, j] += added[min(i, j)]
