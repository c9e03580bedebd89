"""Lay a grid of windows over one image, and measure them in one pass or by cutting them out."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.arrays import CHANNELS_FIRST
from skfractal._images.collection import Images
from skfractal._images.estimator import reading_of
from skfractal._images.faults import BadImageWarning
from skfractal._images.picture import ImageLike, Picture, is_file
from skfractal._images.reading import Reading, prepare_in_place, read_raster
from skfractal._kernels.chunks import slices
from skfractal._kernels.texture.pooling import Windows
from skfractal._parameters import Sides, as_shape
from skfractal._raster import Raster, in_any_band
from skfractal.features._base import FeatureExtractor, changed_copy, measure_leniently
from skfractal.features._fractal import FractalFeatures
from skfractal.io._read import as_grey
from skfractal.models._parts import Parts, run

MAX_WINDOWS = 10**7
_MOST_PER_CALL = 2048
_PIXELS_PER_CALL = 2**24

Results = Iterator[tuple[np.ndarray, np.ndarray]]


class Grid(NamedTuple):
    """Windows of one shape. They are numbered row by row."""

    window: tuple[int, int]
    tops: np.ndarray
    lefts: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.tops), len(self.lefts)

    @property
    def size(self) -> int:
        return len(self.tops) * len(self.lefts)

    def boxes(self, numbers: np.ndarray) -> list[tuple[slice, slice]]:
        (height, width), (rows, columns) = self.window, np.divmod(numbers, len(self.lefts))
        corners = zip(self.tops[rows].tolist(), self.lefts[columns].tolist(), strict=True)
        return [(slice(top, top + height), slice(left, left + width)) for top, left in corners]

    def counts(self, flags: np.ndarray) -> np.ndarray:
        """Count the flagged pixels of each window."""
        if not flags.any():
            return np.zeros(self.size, np.int32)
        for corners, length in zip((self.tops, self.lefts), self.window, strict=True):
            running = np.cumsum(flags, axis=0, dtype=np.int32)
            flags = (running[corners + length - 1] - running[corners] + flags[corners]).T
        return flags.ravel()

    def zoomed(self, zooms: tuple[float, ...], shape: tuple[int, ...]) -> "Grid":
        """Return the same windows in the resampled image, which has the given shape."""
        window = np.rint(np.multiply(self.window, zooms)).astype(int)
        height, width = np.minimum(window, shape).tolist()
        tops = np.minimum(np.rint(self.tops * zooms[0]).astype(int), shape[0] - height)
        lefts = np.minimum(np.rint(self.lefts * zooms[1]).astype(int), shape[1] - width)
        return Grid((height, width), tops, lefts)


def window_and_step(window: Sides, step: Sides | None) -> tuple[tuple[int, int], tuple[int, int]]:
    sides = as_shape(window, "window")
    return sides, sides if step is None else as_shape(step, "step")


def make_grid(shape: tuple[int, ...], window: Sides, step: Sides | None) -> Grid:
    """Return every window that fits an image, from its top left corner on."""
    (height, width), (down, across) = window_and_step(window, step)
    if height > shape[0] or width > shape[1]:
        raise ValueError(f"window {(height, width)} does not fit an image of shape {shape}")
    tops = np.arange(0, shape[0] - height + 1, down)
    grid = Grid((height, width), tops, np.arange(0, shape[1] - width + 1, across))
    if grid.size > MAX_WINDOWS:
        raise ValueError(
            f"{grid.size:,} windows is past the limit of {MAX_WINDOWS:,}; use a larger step"
        )
    return grid


def read_for(extractor: FeatureExtractor | None, image: ImageLike) -> tuple[Raster, Reading]:
    """Read an image as the extractor would or, if there is none, as ``read_image`` does."""
    reading = Reading() if extractor is None else reading_of(extractor)
    if reading.ndim != 2:
        raise ValueError(f"Maps are of images, but the extractor has ndim={reading.ndim}")
    raster = read_raster(image, reading)
    if extractor is None and is_file(Picture(image).source):
        raster = raster._replace(pixels=as_grey(raster.pixels))
    return raster, reading


def as_input(raster: Raster, reading: Reading) -> ImageLike:
    """Return an image in a form that any step of a model takes: a plain array, if that says all."""
    if reading.pixel_size or (raster.inverted and reading.foreground):
        return Picture(raster)
    is_first = raster.pixels.ndim == 3 and reading.channel_axis in CHANNELS_FIRST
    pixels = np.moveaxis(raster.pixels, -1, 0) if is_first else raster.pixels
    return np.require(pixels, requirements="C")  # in which form a patch needs no reading


def takes_one_pass(parts: Parts) -> bool:
    """A user's function or subclass may treat a window otherwise than it does a whole image."""
    is_plain = type(parts.extractor) is FractalFeatures and not parts.before
    return is_plain and reading_of(parts.extractor).function is None


class WindowedImage:
    """An image under a grid of windows.

    Each way of measuring them yields, a few windows at a time, the numbers of those that could be
    measured and their values.
    """

    def __init__(self, raster: Raster, reading: Reading, grid: Grid) -> None:
        self.raster, self.reading, self.grid = raster, reading, grid
        self.zooms = reading.zooms(raster.pixel_size)
        self.cause = "too little of it is visible, or it contains NaN"
        """Why a window could not be measured."""

    def not_finite(self) -> np.ndarray:
        """Flag any NaN or infinity that is not masked."""
        return in_any_band(np.ma.filled(~np.isfinite(self.raster.pixels), False), 2)

    def take(self, numbers: np.ndarray) -> list[ImageLike]:
        return [as_input(window, self.reading) for window in self._cut(numbers)]

    def through(self, parts: Parts) -> Results:
        """Measure with a model's extractor, and finish with its head."""
        if takes_one_pass(parts):
            tables = self._pooled(parts.extractor)
        else:
            tables = (self.measure(parts, numbers) for numbers in self._batches())
        return ((numbers, parts.finish(table)) for numbers, table in tables if len(numbers))

    def given_to(self, method: Callable[[Images], ArrayLike], inner: list[Parts]) -> Results:
        """Call a model on the windows that its extractors can measure; it finds them cached."""
        for numbers in self._batches():
            for parts in inner:
                numbers = self.measure(parts, numbers)[0] if len(numbers) else numbers
            if len(numbers):
                yield numbers, np.asarray(method(self.take(numbers)))

    def one_by_one(self, function: Callable[[np.ndarray], ArrayLike]) -> Results:
        for numbers in self._batches():
            values = {}
            for number, window in zip(numbers, self._cut(numbers), strict=True):
                try:
                    values[number] = function(window.pixels.copy())
                except ValueError as error:
                    self.cause = str(error)
            yield np.array(list(values), int), np.array(list(values.values()))

    def _pooled(self, extractor: FeatureExtractor) -> Results:
        raster, invalid = self.raster, self.not_finite()
        is_sound = self.grid.counts(invalid) == 0
        if not is_sound.any():
            return
        stack = prepare_in_place(raster.hiding(invalid) if invalid.any() else raster, self.reading)
        (window, tops, lefts), start = self.grid.zoomed(self.zooms, stack.shape), 0
        for rows in extractor.region_rows(stack, Windows(tops, lefts, window)):
            table = rows.reshape(-1, rows.shape[-1])
            numbers = np.arange(start, start := start + len(table))
            kept = is_sound[numbers] & np.isfinite(table.sum(axis=1))
            yield numbers[kept], table if kept.all() else table[kept]

    def _batches(self) -> list[np.ndarray]:
        area = self.grid.window[0] * self.grid.window[1]
        shown = np.flatnonzero(self.grid.counts(self.raster.hidden()) < area)
        size = min(max(_PIXELS_PER_CALL // area, 1), _MOST_PER_CALL)
        return [shown[part] for part in slices(len(shown), size)]

    def measure(self, parts: Parts, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the windows that the extractor can measure, and their rows."""
        windows = run(parts.before, self.take(numbers))
        extractor = changed_copy(parts.extractor, on_error="nan", verbose=0)
        if extractor.channel_axis is None and not parts.before:
            extractor.channel_axis = -1  # the shape of a tiny window would not tell
        with warnings.catch_warnings(action="ignore", category=BadImageWarning):
            table = np.asarray(extractor.transform(windows))
        kept = np.isfinite(table).all(axis=1)
        if not kept.any():
            self.cause = measure_leniently(extractor, windows)[1].get(0, self.cause)
        return numbers[kept], table[kept]

    def _cut(self, numbers: np.ndarray) -> list[Raster]:
        pixels, pixel_size, inverted, *_ = self.raster
        return [Raster(pixels[box], pixel_size, inverted) for box in self.grid.boxes(numbers)]


@contextmanager
def one_warning_of_each_kind() -> Iterator[None]:
    """Keep a warning that every window would repeat from burying all else."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for category, first in {w.category: w for w in reversed(caught)}.items():
        if category is not BadImageWarning:
            warnings.warn(first.message, stacklevel=4)
