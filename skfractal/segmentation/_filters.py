"""Filters that describe each cell of a tile, whichever way it is turned. Lengths are in cells."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.linalg import circulant
from scipy.ndimage import gaussian_filter
from sklearn.utils import gen_batches

CELL = 2
"""Pixels are classified in square cells of this side, and the probabilities are interpolated."""

Lines = Sequence[tuple[float, float, int]]
"""The half-width, the half-length and the number of directions of each filter for lines."""

LINES = ((1.0, 6.0, 8), (0.7, 12.0, 16))
REACH = 3.0
"""A Gaussian is cut off at this many standard deviations."""

GREY_LEVEL, CONTRAST = [0, 1], [2, 3]
"""The places of the maps that depend on the image's exposure."""
FINE_TEXTURE = [*range(21, 26)]
"""The places of maps that see a few cells far, and are blind to grey level and contrast."""
TEXTURE = [*range(10, 15), *FINE_TEXTURE, *range(32, 37)]
"""The same at the three finest scales."""

_SCALES = (1, 2, 4, 8, 16)
_COLOUR_SCALES = (0.5, 2, 8)
_ROWS_AT_A_TIME = 32
# Floors that keep logarithms and ratios tame where an image is flat.
_LEAST_SLOPE = 2e-3
_LEAST_RESPONSE = 0.03
_LEAST_LIGHT = 0.05


class Filters(NamedTuple):
    """Takes pixels with a halo around them, and returns maps of the cells inside it."""

    shape: tuple[int, int]
    halo: int
    lines: Lines
    reach: float

    def texture(self, grey: np.ndarray) -> Iterator[np.ndarray]:
        """Describe float32 pixels whose image spans about −1/2 to 1/2."""
        smoothed = gaussian_filter(grey, 0.8, truncate=2.5)
        tone = cell_means(grey)
        slope = gaussian_filter(cell_means(slope_of(smoothed)), 0.7) + _LEAST_SLOPE
        # Means of the slope at orders 1, −1 and 2 tell an even texture from a patchy one. How the
        # finest detail and a coarser slope compare with it tells how rough the texture is.
        finest = cell_means(np.abs(grey - smoothed)) + _LEAST_SLOPE
        coarser = slope_of(gaussian_filter(tone, 1.0, truncate=3)) + _LEAST_SLOPE
        powers = np.array([slope, 1 / slope, slope**2, finest, coarser])
        levels = np.array([tone, np.log(slope)])
        usual_slope = np.maximum(self.blur(slope, _SCALES[-1]), _LEAST_SLOPE)

        finer = self.inside(levels)
        yield from (finer[0], self.blur(tone, 4), *(self.blur(levels[1], s) for s in (1, 4)))
        for sigma in _SCALES:
            blurred, steepness, bend = self._derivatives(levels, sigma)
            yield from (np.arcsinh((finer[0] - blurred[0]) / usual_slope), finer[1] - blurred[1])
            yield from (np.arcsinh(steepness[0] / usual_slope), np.arcsinh(bend[0] / usual_slope))
            yield from (steepness[1], bend[1])
            for order, power in zip((1, -1, 2, 1, 1), powers, strict=True):
                mean = np.maximum(self.blur(power, sigma), _LEAST_SLOPE**2)
                yield np.log(mean) / order - blurred[1]
            finer = blurred
        background, contrast = self.blur(np.array([tone, slope]), 4, margin=None)
        yield from self._lines((tone - background) / (2 * np.maximum(contrast, _LEAST_SLOPE)))

    def colour(self, bands: np.ndarray) -> Iterator[np.ndarray]:
        """Yield how far each band lies from the mean of all, as a share of their size (about 1)."""
        cells = np.moveaxis(cell_means(bands), -1, 0)
        shares = (cells - cells.mean(axis=0)) / (np.abs(cells).mean(axis=0) + _LEAST_LIGHT)
        for sigma in _COLOUR_SCALES:
            yield from self.blur(shares, sigma)

    def alignment(self, grey: np.ndarray) -> Iterator[np.ndarray]:
        """Yield how parallel the edges are, and whether they follow or cross the wider grain."""
        down, across = np.gradient(cell_means(grey))
        slope = np.sqrt(down**2 + across**2) + _LEAST_SLOPE
        edges = np.array([(across**2 - down**2) / slope, 2 * across * down / slope, slope])
        for sigma in _SCALES[::-2]:
            *direction, weight = self.blur(edges, sigma)
            cosine, sine = direction / np.maximum(weight, _LEAST_SLOPE)  # of twice the angle
            yield (coherence := np.sqrt(cosine**2 + sine**2))
            if sigma == _SCALES[-1]:
                grain = np.array([cosine, sine]) / (coherence + 0.1)
            else:
                yield cosine * grain[0] + sine * grain[1]

    def inside(self, maps: np.ndarray) -> np.ndarray:
        """Drop the halo."""
        return maps[..., self.halo :, self.halo :][..., : self.shape[0], : self.shape[1]]

    def blur(self, maps: np.ndarray, sigma: float, margin: int | None = 0) -> np.ndarray:
        """Apply a Gaussian, and keep this much of the halo; None keeps all of it.

        The filter is a banded matrix on each side. That is quicker than a Fourier transform.
        """
        for side in self.shape:
            length = maps.shape[-2]
            kept = (0, length) if margin is None else (self.halo - margin, side + 2 * margin)
            blurred = np.empty((*maps.shape[:-2], maps.shape[-1], kept[1]), np.float32)
            for outputs, inputs, weights in _gaussian_band(length, *kept, sigma, self.reach):
                np.matmul(maps[..., inputs, :].swapaxes(-1, -2), weights, out=blurred[..., outputs])
            maps = blurred  # transposed, so the second turn does the other side
        return maps

    def _derivatives(self, maps: np.ndarray, step: int) -> tuple[np.ndarray, ...]:
        """Return blurred maps, their slope, and the difference of their principal curvatures."""
        blurred, (height, width) = self.blur(maps, step, margin=step), self.shape
        top, middle, bottom = (blurred[:, k * step :][:, :height] for k in range(3))
        left, centre, right = (np.s_[..., k * step : k * step + width] for k in range(3))
        rise = bottom - top
        twist = (rise[right] - rise[left]) / 2
        stretch = top[centre] + bottom[centre] - middle[left] - middle[right]
        steepness = np.sqrt(rise[centre] ** 2 + (middle[right] - middle[left]) ** 2) / 2
        return middle[centre], steepness, np.sqrt(stretch**2 + twist**2)

    def _lines(self, detail: np.ndarray) -> Iterator[np.ndarray]:
        """Yield how much like a bright line and a dark one each cell is, in its best direction."""
        spectrum = fft.rfft2(np.arcsinh(detail))
        for width, length, n_angles in self.lines:
            best = np.zeros((3, *detail.shape), np.float32)
            brightest, darkest, total = best
            best[:2] = -np.inf
            for gain in line_gains(detail.shape, width, length, n_angles):
                response = fft.irfft2(spectrum * gain, detail.shape, overwrite_x=True)
                np.maximum(brightest, response, out=brightest)
                np.maximum(darkest, -response, out=darkest)
                total += np.abs(response) / n_angles
            nearby = *self.blur(best, 1.5), self.blur(brightest + darkest, 4)
            for response in (*self.inside(best[:2]), *nearby):
                yield np.log(np.maximum(response, 0) + _LEAST_RESPONSE)


def cell_means(pixels: np.ndarray) -> np.ndarray:
    """Average each cell of pixels whose sides are even."""
    rows = pixels[::2] + pixels[1::2]
    return (rows[:, ::2] + rows[:, 1::2]) / CELL**2


def slope_of(values: np.ndarray) -> np.ndarray:
    """Return the length of the gradient along the last two axes."""
    down, across = np.gradient(values, axis=(-2, -1))
    return np.sqrt(down**2 + across**2)


def levels_of(grey: np.ndarray) -> np.ndarray:
    """Return the grey level and the logarithm of the contrast of each cell, as (2, row, column)."""
    tone = cell_means(np.pad(grey, [(CELL, CELL + side % CELL) for side in grey.shape], "edge"))
    return np.array([tone, np.log(slope_of(tone) + _LEAST_SLOPE)])[:, 1:-1, 1:-1]


def line_gains(
    shape: tuple[int, ...], width: float, length: float, n_angles: int
) -> Iterator[np.ndarray]:
    """Yield the spectra of filters for the curvature across a direction, averaged along it."""
    down = (2 * np.pi * fft.fftfreq(shape[0])).astype(np.float32)[:, np.newaxis]
    across = (2 * np.pi * fft.rfftfreq(shape[1])).astype(np.float32)
    for angle in np.arange(n_angles) * np.pi / n_angles:
        cosine, sine = np.float32(np.cos(angle)), np.float32(np.sin(angle))
        along = (across * (cosine * length) + down * (sine * length)) ** 2
        normal = (down * (cosine * width) - across * (sine * width)) ** 2
        exponent = np.minimum(along + normal, 60)  # past this the gain is denormal, and slow
        yield normal * np.exp(exponent / -2)


@lru_cache(maxsize=128)
def _gaussian_band(
    length: int, first: int, count: int, sigma: float, reach: float
) -> list[tuple[slice, slice, np.ndarray]]:
    """Cut the matrix of a periodic Gaussian into blocks: their outputs, inputs and weights."""
    taps = fft.irfft(np.exp(-((2 * np.pi * sigma * fft.rfftfreq(length)) ** 2) / 2), length)
    taps[np.abs(fft.fftfreq(length, 1 / length)) > reach * sigma + 0.5] = 0
    matrix = circulant((taps / taps.sum()).astype(np.float32))[:, first : first + count]
    blocks = []
    for outputs in gen_batches(count, _ROWS_AT_A_TIME):
        used = np.flatnonzero(matrix[:, outputs].any(axis=1))
        inputs = slice(used[0], used[-1] + 1)
        blocks.append((outputs, inputs, matrix[inputs, outputs].copy()))
    return blocks
