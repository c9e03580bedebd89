"""The ways of measuring a grid of windows: in one pass, or by cutting them out.

Each yields, some windows at a time, the numbers of those that could be measured and their values.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from skfractal._images.faults import BadImageWarning
from skfractal._images.scene import Scene
from skfractal.features._fractal import FractalFeatures
from skfractal.inspection._grid import Grid
from skfractal.models._parts import Parts

_MOST_PER_CALL = 2048
_PIXELS_PER_CALL = 2**24

Results = Iterator[tuple[np.ndarray, np.ndarray]]


def takes_one_pass(parts: Parts) -> bool:
    """A user's function or subclass may treat a window otherwise than it does a whole image."""
    is_plain = type(parts.extractor) is FractalFeatures and not parts.before
    return is_plain and parts.extractor._reading().function is None


def pooled(extractor: Any, scene: Scene, grid: Grid) -> Results:
    """Pool the windows from one pass over the image."""
    is_sound = np.ones(grid.size, bool)
    if (invalid := scene.invalid()) is not None:
        is_sound, scene = grid.counts(invalid) == 0, scene.hiding(invalid)
        if not is_sound.any():
            return
    batch, start = scene.with_margin_hidden().as_batch(), 0
    for rows in extractor._window_rows(batch, *grid.zoomed(scene.zooms, batch.shape)):
        table = rows.reshape(-1, rows.shape[-1])
        numbers = np.arange(start, start + len(table))
        start += len(table)
        kept = is_sound[numbers] & np.isfinite(table.sum(axis=1))
        yield numbers[kept], table if kept.all() else table[kept]


class CutOuts:
    """Windows that are each treated as an image of its own."""

    def __init__(self, scene: Scene, grid: Grid) -> None:
        self._scene, self._grid = scene, grid
        self.n_hidden = np.zeros(grid.size, np.int32)
        if np.ma.is_masked(scene.pixels):
            self.n_hidden = grid.counts(scene.hidden())
        self.cause = "too little of it is visible, or it contains NaN"
        """Why a window could not be measured."""

    def take(self, numbers: np.ndarray) -> list[Any]:
        scene = self._scene
        return [scene.as_input(scene.pixels[box]) for box in self._grid.boxes(numbers)]

    def measured(self, parts: Parts) -> Results:
        for numbers in self._batches():
            yield self.measure(parts, numbers)

    def given_to(self, method: Callable[[Any], Any], inner: list[Parts]) -> Results:
        """Call a model on the windows that its extractors can measure; it finds them cached."""
        for numbers in self._batches():
            for parts in inner:
                numbers = self.measure(parts, numbers)[0] if len(numbers) else numbers
            if len(numbers):
                yield numbers, np.asarray(method(self.take(numbers)))

    def one_by_one(self, function: Callable[[Any], Any]) -> Results:
        for numbers in self._batches():
            values = {}
            for number, window in zip(numbers, self.take(numbers), strict=True):
                try:
                    values[number] = function(window.copy())
                except ValueError as error:
                    self.cause = str(error)
            yield np.array(list(values), int), np.array(list(values.values()))

    def _batches(self) -> list[np.ndarray]:
        area = self._grid.window[0] * self._grid.window[1]
        shown = np.flatnonzero(self.n_hidden < area)
        size = min(max(_PIXELS_PER_CALL // area, 1), _MOST_PER_CALL)
        return [shown[start : start + size] for start in range(0, len(shown), size)]

    def measure(self, parts: Parts, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        settings = {"on_error": "nan", "verbose": 0}
        if self._scene.reading.channel_axis is None and not parts.before:
            settings["channel_axis"] = -1  # the shape of a tiny window would not tell
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", BadImageWarning)
            table = parts.with_settings(**settings).measure(self.take(numbers))
        kept = np.isfinite(table).all(axis=1)
        if not kept.any():
            try:
                parts.with_settings(on_error="raise").measure(self.take(numbers[:1]))
            except ValueError as error:
                self.cause = str(error).removeprefix("Image 0: ")
        return numbers[kept], table[kept]


@contextmanager
def one_warning_of_each_kind() -> Iterator[None]:
    """Keep a warning that every window would repeat from burying all else."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for category, first in {w.category: w for w in reversed(caught)}.items():
        if category is not BadImageWarning:
            warnings.warn(first.message, stacklevel=4)
