"""Lone pixels outside an image's range, as a faulty sensor cell or a cosmic ray leaves them."""

from typing import NamedTuple

import numpy as np

from skfractal._kernels.stack import Stack
from skfractal._kernels.texture.blocks import BLOCK, MARGIN
from skfractal._kernels.texture.octaves import Level
from skfractal._kernels.two_tones import clean_shapes

Ramp = tuple[float, float]
"""Where a condition starts to hold, and where it holds in full."""
Places = tuple[np.ndarray, ...]
"""The image, row and column of some pixels."""

_STEPS = np.array([[-1], [0], [1]])
# Bands are only searched one by one if a few runs of their values widen their range so many times.
_LEAST_RUNS, _RUN_LENGTH = 16, 2048
_WIDENING = 2.0001
_RIPPLE = 0.25  # as a share of the contrast


class Repair(NamedTuple):
    """Which pixels are replaced by the median of their neighbours, and how far."""

    with_rows: bool
    """Whether the lines of an image are its rows and columns, or only its columns."""
    ranks: tuple[float, float]
    """The ordinary range is the mean of the lines' extremes between these shares of their order."""
    distance: Ramp
    """How far outside the ordinary range a hot pixel lies, in widths of that range."""
    jump: Ramp
    """How far it lies beyond every one of its neighbours. Optics blur a real speck over several."""
    textured: Ramp
    """The share of lines that are not flat. On a flat ground, the lone pixels are the picture."""
    by_band: bool
    """Whether each band is searched by itself, rather than mended where the brightness is."""
    ripples: bool
    """Whether a shape on black is rid of its ripples first."""


REPAIRS = {
    "gradual": Repair(True, (1 / 16, 1 / 4), (0.001, 0.1), (0.2, 0.4), (0.25, 0.5), False, True),
    # The odd digits keep whole numbers off the limits, where rounding would decide.
    "sharp": Repair(False, (1 / 16, 1 / 16), (0.05001,) * 2, (0.40001,) * 2, (0, 0), True, False),
}


class HotPixels(NamedTuple):
    """The pixels that are mended, in whole or in part."""

    places: Places
    shares: np.ndarray
    """How far each moves towards the median: up to 1 if it is hot, and down to −1 if dead."""
    values: np.ndarray
    """What each becomes."""

    def within(self, rows: slice, columns: slice) -> "HotPixels":
        """Return those in a part of the images, placed within that part."""
        if not len(self.shares):
            return self
        image, y, x = self.places
        kept = (rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop)
        places = image[kept], y[kept] - rows.start, x[kept] - columns.start
        return HotPixels(places, self.shares[kept], self.values[kept])

    def count_by_block(self, level: Level) -> np.ndarray:
        """Return a table of the hot and the dead. Those in the margin go to the nearest block."""
        counts = np.zeros((level.n_images, level.n_rows, 2, level.n_columns), np.float32)
        image, y, x = self.places
        row = ((y - MARGIN) // BLOCK).clip(0, level.n_rows - 1)
        column = ((x - MARGIN) // BLOCK).clip(0, level.n_columns - 1)
        np.add.at(counts, (image, row, (self.shares < 0) * 1, column), abs(self.shares))
        return counts


_NONE = HotPixels((np.empty(0, np.intp),) * 3, np.empty(0), np.empty(0))


def find_hot_pixels(grey: Stack, repair: Repair | None) -> HotPixels:
    """Return the pixels that lie outside the ordinary range, and far from all their neighbours."""
    if repair is None:
        return _NONE
    with np.errstate(all="ignore"):
        lows, highs = _line_extremes(grey, repair.with_rows)
        n_lines = (lows == lows).sum(axis=1, keepdims=True)
        first, last = np.ceil(np.multiply.outer(repair.ranks, n_lines))
        ranks = np.arange(lows.shape[1])
        is_chosen = (first <= ranks) & (ranks <= last)
        ordered = np.sort([lows, -highs]) / (last - first + 1)
        low, high = ordered.sum(axis=-1, where=is_chosen) * [[1], [-1]]
        places = _suspects(grey, low, high, repair)
        if not len(places[0]):
            return _NONE

        image, values, around = places[0], grey.pixels[places], _neighbours(grey, places)
        above, below = values - np.fmax.reduce(around), np.fmin.reduce(around) - values
        distances = np.maximum(low[image] - values, values - high[image])
        shares = _ramp(np.maximum(above, below) / (high - low)[image], *repair.jump)
        shares *= _ramp(distances / (high - low)[image], *repair.distance)
        shares *= _ramp((lows < highs).sum(axis=1) / n_lines[:, 0], *repair.textured)[image]
        values, kept = _towards_median(values, around, shares), shares > 0
    places = tuple(at[kept] for at in places)
    return HotPixels(places, np.copysign(shares, above)[kept], values[kept])


def without_ripples(grey: Stack) -> Stack:
    """Smooth away the ripples that JPEG leaves on a shape on black. Its stray pixels stay."""
    if grey.pixels.min(axis=(1, 2)).all():  # none has any black
        return grey
    cleaned, is_shape = clean_shapes(grey)
    if cleaned is grey:
        return grey
    white = grey.pixels.max(axis=(1, 2), keepdims=True)
    tones = white * (cleaned.pixels > 0)
    ripples = np.maximum(tones, grey.pixels) - np.minimum(tones, grey.pixels)
    is_ripple = ripples < white * _RIPPLE * is_shape[:, np.newaxis, np.newaxis]
    return grey._replace(pixels=np.where(is_ripple, tones, grey.pixels))


def mended_range(stack: Stack, hot: HotPixels = _NONE) -> np.ndarray:
    """Return the least and then the greatest visible value of each image, once it is mended."""
    pixels, visible, as_line = stack.pixels, stack.visible, (len(stack.pixels), -1, 1)
    if len(hot.values):
        pixels = pixels.copy()
        _replace(pixels, hot.places, hot.values)
    if visible is not None:
        visible = (visible.repeat(stack.n_bands) if stack.n_bands > 1 else visible).reshape(as_line)
    return _line_extremes(Stack(pixels.reshape(as_line), visible), False)[..., 0]


def mended_bands(stack: Stack, hot: HotPixels, repair: Repair | None) -> Stack:
    """Return the images with a last axis of bands, even if grey, and hot pixels mended in each."""
    bands, visible = stack.pixels.reshape(len(stack.pixels), *stack.shape, -1), stack.visible
    if repair and repair.by_band:
        suspects = np.flatnonzero(_has_outliers(bands) | (visible is not None))
        bands = bands.copy() if len(suspects) else bands
        for image in suspects:
            planes = np.moveaxis(bands[image], -1, 0)
            shown = None if visible is None else np.broadcast_to(visible[image], planes.shape)
            found = find_hot_pixels(Stack(np.ascontiguousarray(planes), shown), repair)
            _replace(planes, found.places, found.values)
    elif len(hot.shares):
        bands = bands.copy()
        for band in np.moveaxis(bands, -1, 0):
            around = _neighbours(Stack(band, visible), hot.places)
            _replace(band, hot.places, _towards_median(band[hot.places], around, abs(hot.shares)))
    return stack._replace(pixels=bands)


def _line_extremes(grey: Stack, with_rows: bool) -> np.ndarray:
    """Return (2, image, line): the least and greatest visible value, or NaN if there is none."""
    for_least = for_greatest = grey.pixels  # a hidden pixel is 0, the least of the unsigned
    if grey.visible is not None and grey.pixels.dtype.kind == "u":
        for_least = grey.pixels | (grey.visible.astype(grey.pixels.dtype) - 1)
    elif grey.visible is not None:
        for_least = for_greatest = np.where(grey.visible, grey.pixels, np.nan)
    least, greatest = (np.minimum, np.maximum) if grey.visible is None else (np.fmin, np.fmax)
    sides = (least, for_least), (greatest, for_greatest)
    found = [[extreme.reduce(pixels, axis=1) for extreme, pixels in sides]]
    if with_rows:  # for short rows, this is three times as fast as reducing the last axis
        starts = np.arange(0, for_least[0].size, grey.shape[1])
        found += [[f.reduceat(pixels.reshape(len(pixels), -1), starts, 1) for f, pixels in sides]]
    extremes = np.concatenate(found, axis=-1, dtype=float)
    return np.where(extremes[0] <= extremes[1], extremes, np.nan)


def _suspects(grey: Stack, low: np.ndarray, high: np.ndarray, repair: Repair) -> Places:
    """Return the visible pixels outside the ordinary range that are unlike the one before them.

    The second test is quick, and spares comparing all of a bright patch with its neighbours.
    """
    pixels, width = grey.pixels, high - low
    if not (width > 0).any():
        return _NONE.places
    slack = np.where(width > 0, repair.distance[0] * width, np.inf)
    limits = np.array([low - slack, high + slack])
    if pixels.dtype.kind == "u":  # comparing them as floats takes ten times as long
        limits = np.clip([np.ceil(limits[0]), np.floor(limits[1])], 0, np.iinfo(pixels.dtype).max)
    floor, ceiling = limits.astype(pixels.dtype)[..., np.newaxis, np.newaxis]
    flags = pixels < floor
    flags |= pixels > ceiling
    if grey.visible is not None:
        flags &= grey.visible.view(bool)
    at = np.flatnonzero(flags)
    steps = abs(np.subtract(pixels.take(at), pixels.take(at - 1), dtype=float))
    is_unlike = (steps > repair.jump[0] * width[at // flags[0].size]) | (at % grey.shape[1] == 0)
    if grey.visible is not None:
        is_unlike |= grey.visible.take(at - 1) == 0
    return np.unravel_index(at[is_unlike], flags.shape)


def _replace(pixels: np.ndarray, places: Places, values: np.ndarray) -> None:
    pixels[places] = values if pixels.dtype.kind == "f" else values.round()


def _ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Rise smoothly from 0 to 1."""
    along = np.fmin(np.fmax((values - start) / (end - start), 0), 1)
    return along * along * (3 - 2 * along)


def _towards_median(values: np.ndarray, around: np.ndarray, shares: np.ndarray) -> np.ndarray:
    median = np.sort(around, axis=0)[(around == around).sum(axis=0) // 2, np.arange(len(values))]
    return shares * median + (1 - shares) * values


def _neighbours(grey: Stack, places: Places) -> np.ndarray:
    """Return (neighbour, pixel), with NaN for those that are hidden or off the image."""
    image, y, x = places
    rows, columns = y + _STEPS[:, np.newaxis], x + _STEPS
    index = image, np.minimum(rows, grey.shape[0] - 1), np.minimum(columns, grey.shape[1] - 1)
    is_known = (abs(rows) == index[1]) & (abs(columns) == index[2])
    is_known[1, 1] = False
    if grey.visible is not None:
        is_known &= grey.visible.view(bool)[index]
    return np.where(is_known, grey.pixels[index], np.full(1, np.nan)).reshape(9, -1)


def _has_outliers(bands: np.ndarray) -> np.ndarray:
    """Tell in which images a few runs of values more than double the range."""
    values = bands.reshape(len(bands), -1)
    starts = np.arange(0, values.shape[1], min(values.shape[1] // _LEAST_RUNS, _RUN_LENGTH))
    lows = np.sort(np.minimum.reduceat(values, starts, axis=1) / 2)
    highs = np.sort(np.maximum.reduceat(values, starts, axis=1) / 2)
    n_odd = len(starts) // 8
    return (highs[:, -1] - lows[:, 0]) / _WIDENING > highs[:, -1 - n_odd] - lows[:, n_odd]
