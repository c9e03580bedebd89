"""The ways of measuring a grid of windows: in one pass, or by cutting them out.

Each yields, some windows at a time, the numbers of those that could be measured and their values.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.arrays import CHANNELS_FIRST
from skfractal._images.collection import Images
from skfractal._images.estimator import reading_of
from skfractal._images.faults import BadImageWarning, blaming
from skfractal._images.margins import with_margin_hidden
from skfractal._images.picture import ImageLike, Picture, is_file
from skfractal._images.reading import Reading, prepare, read_raster
from skfractal._kernels.stack import Stack
from skfractal._kernels.texture.regions import Windows
from skfractal._raster import Raster, in_any_band
from skfractal.features._base import FeatureExtractor, changed_copy, measure_leniently
from skfractal.features._fractal import FractalFeatures
from skfractal.inspection._grid import Grid
from skfractal.io._read import as_grey
from skfractal.models._parts import Parts, run

_MOST_PER_CALL = 2048
_PIXELS_PER_CALL = 2**24

Results = Iterator[tuple[np.ndarray, np.ndarray]]


def read_for(extractor: FeatureExtractor | None, image: ImageLike) -> tuple[Raster, Reading]:
    """Read an image as the extractor would or, if there is none, as ``read_image`` does."""
    reading = Reading() if extractor is None else reading_of(extractor)
    if reading.ndim != 2:
        raise ValueError(f"Maps are of images, but the extractor has ndim={reading.ndim}")
    raster = read_raster(image, reading)
    if extractor is None and is_file(Picture(image).source):
        raster = raster._replace(pixels=as_grey(raster.pixels))
    return raster, reading


def prepare_in_place(raster: Raster, reading: Reading) -> Stack:
    """Resample and preprocess an image, but mask its margin instead of cutting it off."""
    raster = with_margin_hidden(raster) if reading.strips_margins else raster
    with blaming("The image cannot be measured"):
        return prepare(raster, reading._replace(strips_margins=False))


def as_input(raster: Raster, reading: Reading) -> ImageLike:
    """Return an image in a form that any step of a model takes: a plain array, if that says all."""
    if reading.pixel_size or (raster.inverted and reading.foreground):
        return Picture(raster)
    is_first = raster.pixels.ndim == 3 and reading.channel_axis in CHANNELS_FIRST
    return np.moveaxis(raster.pixels, -1, 0) if is_first else raster.pixels


def not_finite(raster: Raster) -> np.ndarray | None:
    """Flag any NaN or infinity that is not masked; None if there is none."""
    if raster.pixels.dtype.kind != "f":
        return None
    flags = in_any_band(~np.isfinite(np.ma.getdata(raster.pixels)), 2) & ~raster.hidden()
    return flags if flags.any() else None


def takes_one_pass(parts: Parts) -> bool:
    """A user's function or subclass may treat a window otherwise than it does a whole image."""
    is_plain = type(parts.extractor) is FractalFeatures and not parts.before
    return is_plain and reading_of(parts.extractor).function is None


def pooled(extractor: FeatureExtractor, raster: Raster, reading: Reading, grid: Grid) -> Results:
    """Pool the windows from one pass over the image."""
    is_sound = np.ones(grid.size, bool)
    if (invalid := not_finite(raster)) is not None:
        is_sound, raster = grid.counts(invalid) == 0, raster.hiding(invalid)
        if not is_sound.any():
            return
    stack, start = prepare_in_place(raster, reading), 0
    window, tops, lefts = grid.zoomed(reading.zooms(raster.pixel_size), stack.shape)
    for rows in extractor.region_rows(stack, Windows(tops, lefts, window)):
        table = rows.reshape(-1, rows.shape[-1])
        numbers = np.arange(start, start + len(table))
        start += len(table)
        kept = is_sound[numbers] & np.isfinite(table.sum(axis=1))
        yield numbers[kept], table if kept.all() else table[kept]


class CutOuts:
    """Windows that are each treated as an image of its own."""

    def __init__(self, raster: Raster, reading: Reading, grid: Grid) -> None:
        self._raster, self._reading, self._grid = raster, reading, grid
        self.n_hidden = np.zeros(grid.size, np.int32)
        if np.ma.is_masked(raster.pixels):
            self.n_hidden = grid.counts(raster.hidden())
        self.cause = "too little of it is visible, or it contains NaN"
        """Why a window could not be measured."""

    def take(self, numbers: np.ndarray) -> list[ImageLike]:
        return [as_input(window, self._reading) for window in self._cut(numbers)]

    def measured(self, parts: Parts) -> Results:
        for numbers in self._batches():
            yield self.measure(parts, numbers)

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

    def _batches(self) -> list[np.ndarray]:
        area = self._grid.window[0] * self._grid.window[1]
        shown = np.flatnonzero(self.n_hidden < area)
        size = min(max(_PIXELS_PER_CALL // area, 1), _MOST_PER_CALL)
        return [shown[start : start + size] for start in range(0, len(shown), size)]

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
        pixels, pixel_size, inverted, *_ = self._raster
        return [Raster(pixels[box], pixel_size, inverted) for box in self._grid.boxes(numbers)]


@contextmanager
def one_warning_of_each_kind() -> Iterator[None]:
    """Keep a warning that every window would repeat from burying all else."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for category, first in {w.category: w for w in reversed(caught)}.items():
        if category is not BadImageWarning:
            warnings.warn(first.message, stacklevel=4)
