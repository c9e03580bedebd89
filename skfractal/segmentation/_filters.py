"""What each cell of an image looks like, and what lies around it. Lengths are in cells."""

from collections.abc import Iterator

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter

from skfractal.segmentation._tiles import CELL

HALO = 32
N_RELATIVE_TO_IMAGE = 4
"""The number of maps, at the start, that compare a cell with the image as a whole."""

_SCALES = (1, 2, 4, 8, 16)
_COLOUR_SCALES = (0.5, 2, 8)
# The half-width, the half-length and the number of directions of each filter for lines.
_LINES = ((0.7, 5, 12), (0.7, 12, 24), (1.5, 12, 12))
# Floors that keep logarithms and ratios tame where an image is flat.
_LEAST_SLOPE = 2e-3
_LEAST_RESPONSE = 0.03
_LEAST_LIGHT = 0.05


class Spectrum:
    """Maps in the frequency domain, where a filter of any size costs the same."""

    def __init__(self, maps: np.ndarray) -> None:
        self._shape = maps.shape[-2:]
        self._values = fft.rfft2(maps)
        self._down = (2 * np.pi * fft.fftfreq(self._shape[0])).astype(np.float32)[:, np.newaxis]
        self._across = (2 * np.pi * fft.rfftfreq(self._shape[1])).astype(np.float32)

    def blurred(self, sigma: float) -> np.ndarray:
        return self._filtered(_bell(self._down * sigma) * _bell(self._across * sigma))

    def line(self, width: float, length: float, angle: float) -> np.ndarray:
        """Return the curvature across a direction, averaged along it: positive on a bright line."""
        cosine, sine = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        along = (self._across * (cosine * length) + self._down * (sine * length)) ** 2
        across = (self._down * (cosine * width) - self._across * (sine * width)) ** 2
        return self._filtered(across * np.exp(-np.minimum(along + across, 60) / 2))

    def _filtered(self, gain: np.ndarray) -> np.ndarray:
        return fft.irfft2(self._values * gain, self._shape, overwrite_x=True)


def _bell(x: np.ndarray) -> np.ndarray:
    return np.exp(-np.minimum(x * x, 60) / 2)  # smaller values would be denormal, and slow


def cell_means(pixels: np.ndarray) -> np.ndarray:
    parts = (pixels[y::CELL, x::CELL] for y in range(CELL) for x in range(CELL))
    return sum(parts, np.float32(0)) / CELL**2  # type: ignore[return-value]


def texture_maps(grey: np.ndarray) -> Iterator[np.ndarray]:
    """Describe float32 pixels whose image spans about −1/2 to 1/2, with no regard to direction."""
    tone = cell_means(grey)
    smoothed = gaussian_filter(grey, 0.8, truncate=2.5)
    slope = gaussian_filter(cell_means(_slope(smoothed)), 0.7) + _LEAST_SLOPE
    # Means of the slope at orders 1, −1 and 2 tell an even texture from a patchy one. How the
    # finest detail and a coarser slope stand to it tells how rough the texture is.
    finest = cell_means(np.abs(grey - smoothed)) + _LEAST_SLOPE
    coarser = _slope(gaussian_filter(tone, 1.0, truncate=3)) + _LEAST_SLOPE
    powers = [slope, 1 / slope, slope**2, finest, coarser]
    unblurred = np.array([tone, np.log(slope), *powers])
    spectrum = Spectrum(unblurred)
    levels = [spectrum.blurred(sigma) for sigma in _SCALES]
    tones, log_slopes, slopes = np.swapaxes(levels, 0, 1)[:3]
    usual_slope = np.maximum(slopes[-1], _LEAST_SLOPE)

    yield from (tone, tones[2], log_slopes[0], log_slopes[2])
    for finer, level, sigma in zip([unblurred, *levels], levels, _SCALES, strict=False):
        yield np.arcsinh((finer[0] - level[0]) / usual_slope)
        yield finer[1] - level[1]
        yield from (np.arcsinh(change / usual_slope) for change in _changes(level[0], sigma))
        yield from _changes(level[1], sigma)
        for order, mean in zip((1, -1, 2, 1, 1), level[2:], strict=True):
            yield np.log(np.maximum(mean, _LEAST_SLOPE**2)) / order - level[1]
    detail = (tone - tones[2]) / (2 * np.maximum(slopes[2], _LEAST_SLOPE))
    yield from _line_maps(Spectrum(np.arcsinh(detail)))


def _slope(values: np.ndarray) -> np.ndarray:
    down, across = np.gradient(values)
    return np.sqrt(down**2 + across**2)


def _changes(blurred: np.ndarray, sigma: float) -> Iterator[np.ndarray]:
    """Yield the slope, and the difference of the principal curvatures, in steps of sigma."""
    reach = round(sigma)
    up, down, left, right = (np.roll(blurred, k, axis) for axis in (0, 1) for k in (reach, -reach))
    rise = down - up
    twist = (np.roll(rise, -reach, 1) - np.roll(rise, reach, 1)) / 2
    yield np.sqrt(rise**2 + (right - left) ** 2) / 2
    yield np.sqrt((up + down - left - right) ** 2 + twist**2)


def _line_maps(detail: Spectrum) -> Iterator[np.ndarray]:
    """Yield how much like a bright line and a dark one each cell is, in its best direction."""
    for width, length, n_angles in _LINES:
        angles = np.arange(n_angles) * np.pi / n_angles
        responses = np.array([detail.line(width, length, angle) for angle in angles])
        best = np.array([responses.max(0), -responses.min(0), np.abs(responses).mean(0)])
        around = Spectrum(best)
        for response in (*best[:2], *around.blurred(1.5), around.blurred(4)[:2].sum(axis=0)):
            yield np.log(np.maximum(response, 0) + _LEAST_RESPONSE)


def colour_maps(bands: np.ndarray) -> Iterator[np.ndarray]:
    """Yield how far each band lies from the mean of all, as a share of their size (about 1)."""
    cells = np.moveaxis(cell_means(bands), -1, 0)
    shares = Spectrum((cells - cells.mean(axis=0)) / (np.abs(cells).mean(axis=0) + _LEAST_LIGHT))
    for sigma in _COLOUR_SCALES:
        yield from shares.blurred(sigma)
