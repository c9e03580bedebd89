"""Lone pixels outside an image's range, as a faulty sensor cell or a cosmic ray leaves them."""

from typing import NamedTuple

import numpy as np

from skfractal._kernels.stack import Stack

Ramp = tuple[float, float]
"""Where a condition starts to hold, and where it holds in full."""
Places = tuple[np.ndarray, ...]
"""The image, row and column of some pixels."""

_NEIGHBOURS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]).T[..., None]
_LEAST_RUNS, _RUN_LENGTH = 16, 2048
_WIDENING = 2.0001


class Repair(NamedTuple):
    """Which pixels are replaced by the median of their neighbours, and how far."""

    axes: tuple[int, ...]
    """The axes along which lines run: 1 for columns and 2 for rows."""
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


REPAIRS = {
    "gradual": Repair((1, 2), (1 / 16, 1 / 4), (0, 0.1), (0.2, 0.4), (0.25, 0.5), False),
    # The odd digits keep whole numbers off the limits, where rounding would decide.
    "sharp": Repair((1,), (1 / 16, 1 / 16), (0.05001,) * 2, (0.40001,) * 2, (0, 0), True),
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
        if rows.stop is None or not len(self.shares):
            return self
        image, y, x = self.places
        kept = (rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop)
        places = image[kept], y[kept] - rows.start, x[kept] - columns.start
        return HotPixels(places, self.shares[kept], self.values[kept])


_NONE = HotPixels((np.empty(0, np.intp),) * 3, np.empty(0), np.empty(0))


def find_hot_pixels(grey: Stack, repair: Repair | None) -> tuple[HotPixels, np.ndarray, np.ndarray]:
    """Return the hot and dead pixels, and each image's least and greatest value once mended."""
    extremes, hot = _line_extremes(grey, repair.axes if repair else (1,)), _NONE
    if repair:
        with np.errstate(all="ignore"):
            hot = _mend_columns(grey, repair, extremes)
    low, negated_high = np.fmin.reduce(extremes[..., : grey.shape[1]], axis=-1)
    return hot, low, -negated_high


def mended_bands(
    stack: Stack, hot: HotPixels, repair: Repair | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (image, row, column, band), and each image's least and greatest value in any band."""
    bands, visible = stack.pixels.reshape(len(stack.pixels), *stack.shape, -1), stack.visible
    if repair and repair.by_band:
        suspects = np.flatnonzero(_has_outliers(bands) | (visible is not None))
        bands = bands.copy() if len(suspects) else bands
        for image in suspects:
            planes = np.moveaxis(bands[image], -1, 0)
            shown = None if visible is None else np.broadcast_to(visible[image], planes.shape)
            found = find_hot_pixels(Stack(np.ascontiguousarray(planes), shown), repair)[0]
            planes[found.places] = found.values
    elif len(hot.shares):
        bands = bands.copy()
        for band in np.moveaxis(bands, -1, 0):
            around = _neighbours(Stack(band, visible), hot.places)
            values = _towards_median(band[hot.places], around, abs(hot.shares))
            band[hot.places] = values if band.dtype.kind == "f" else values.round()
    shown = None if visible is None else visible.repeat(bands.shape[-1], axis=-1)
    return bands, *find_hot_pixels(Stack(bands.reshape(*bands.shape[:2], -1), shown), None)[1:]


def _line_extremes(grey: Stack, axes: tuple[int, ...]) -> np.ndarray:
    """Return (2, image, line): the least visible value and minus the greatest, or else NaN."""
    for_least = for_greatest = grey.pixels  # a hidden pixel is 0, the least of the unsigned
    if grey.visible is not None and grey.pixels.dtype.kind == "u":
        for_least = grey.pixels | (grey.visible.astype(grey.pixels.dtype) - 1)
    elif grey.visible is not None:
        for_least = for_greatest = np.where(grey.visible, grey.pixels, np.nan)
    least, greatest = (np.minimum, np.maximum) if grey.visible is None else (np.fmin, np.fmax)
    found = [[least.reduce(for_least, axis), greatest.reduce(for_greatest, axis)] for axis in axes]
    extremes = np.concatenate(found, axis=-1, dtype=float)
    if grey.visible is not None:
        extremes[:, extremes[0] > extremes[1]] = np.nan
    extremes[1] *= -1
    return extremes


def _mend_columns(grey: Stack, repair: Repair, extremes: np.ndarray) -> HotPixels:
    """Search the columns that reach outside the ordinary range, and correct their extremes."""
    n_lines = (extremes[0] == extremes[0]).sum(axis=-1, keepdims=True)
    first, last = (np.ceil(n_lines * share) for share in repair.ranks)
    ranks = np.arange(extremes.shape[-1])
    ordinary = np.where((first <= ranks) & (ranks <= last), np.sort(extremes), 0)
    ordinary = (ordinary / (last - first + 1)).sum(axis=-1)
    width = -ordinary[1] - ordinary[0]
    limits = np.where(width > 0, ordinary - repair.distance[0] * width, np.nan)
    image, x = (extremes[..., : grey.shape[1]] < limits[..., np.newaxis]).any(axis=0).nonzero()
    if not len(image):
        return _NONE

    columns = _values(grey, (image, slice(None), x))
    floor, negated_ceiling = limits[:, image, np.newaxis]
    column, y = ((columns < floor) | (columns > -negated_ceiling)).nonzero()
    owner, values = image[column], columns[column, y]
    around = _neighbours(grey, (owner, y, x[column]))
    above, below = values - np.fmax.reduce(around), np.fmin.reduce(around) - values
    jumps = np.maximum(above, below) / width[owner]
    (lone,) = (jumps > repair.jump[0]).nonzero()
    if not len(lone):
        return _NONE

    column, y, owner, values = column[lone], y[lone], owner[lone], values[lone]
    distances = np.maximum(ordinary[0, owner] - values, values + ordinary[1, owner]) / width[owner]
    textured = (extremes[0] < -extremes[1]).sum(axis=-1) / n_lines[:, 0]
    shares = _ramp(distances, *repair.distance) * _ramp(jumps[lone], *repair.jump)
    shares *= _ramp(textured, *repair.textured)[owner]
    columns[column, y] = values = _towards_median(values, around[:, lone], shares)
    extremes[:, image, x] = np.fmin.reduce(columns, axis=1), -np.fmax.reduce(columns, axis=1)
    return HotPixels((owner, y, x[column]), np.copysign(shares, above[lone]), values)


def _ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """Rise smoothly from 0 to 1."""
    along = np.fmin(np.fmax((values - start) / (end - start), 0), 1)
    return along * along * (3 - 2 * along)


def _towards_median(values: np.ndarray, around: np.ndarray, shares: np.ndarray) -> np.ndarray:
    median = np.sort(around, axis=0)[(around == around).sum(axis=0) // 2, np.arange(len(values))]
    return shares * median + (1 - shares) * values


def _values(grey: Stack, index: tuple) -> np.ndarray:
    """Return some pixels as floats, with NaN for the hidden ones."""
    values = grey.pixels[index].astype(float)
    return values if grey.visible is None else np.where(grey.visible[index], values, np.nan)


def _neighbours(grey: Stack, places: Places) -> np.ndarray:
    """Return (neighbour, pixel), with NaN for those that are hidden or off the image."""
    image, y, x = places
    rows, columns = y + _NEIGHBOURS[0], x + _NEIGHBOURS[1]
    wrapped = rows % grey.shape[0], columns % grey.shape[1]
    inside = (rows == wrapped[0]) & (columns == wrapped[1])
    return np.where(inside, _values(grey, (image, *wrapped)), np.nan)


def _has_outliers(bands: np.ndarray) -> np.ndarray:
    """Tell in which images a few runs of values more than double the range."""
    values = bands.reshape(len(bands), -1)
    starts = np.arange(0, values.shape[1], min(values.shape[1] // _LEAST_RUNS, _RUN_LENGTH))
    lows, highs = (
        np.sort(extreme.reduceat(values, starts, axis=1) / 2)
        for extreme in (np.minimum, np.maximum)
    )
    n_odd = len(starts) // 8
    return (highs[:, -1] - lows[:, 0]) / _WIDENING > highs[:, -1 - n_odd] - lows[:, n_odd]
