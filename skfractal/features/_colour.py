"""The columns that describe colour, or any other bands."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skfractal._images.batch import Batch
from skfractal._kernels.colour.bands import prepared_bands
from skfractal._kernels.colour.columns import FIRST_OCTAVE, colour_columns, colour_names
from skfractal._kernels.colour.components import halved_components
from skfractal._kernels.octaves.left_out import LeftOut
from skfractal._kernels.octaves.surfaces import Level, Stretch
from skfractal._kernels.pooling import Windows, strip_of_windows
from skfractal.features._by_octave import rows_by_octave
from skfractal.features._family import Column


class Colour(NamedTuple):
    """The family of columns that ``FractalFeatures`` has if it was trained on several bands."""

    octaves: tuple[int, ...]
    n_bands: int

    def columns(self) -> list[Column]:
        return [
            Column(f"o{octave}_{name}", ("colour",), 2.0**octave)
            for octave in self._measured()
            for name in colour_names(octave, self.n_bands)
        ]

    def rows(self, batch: Batch) -> np.ndarray:
        return rows_by_octave(batch, self)

    def measure(self, batch: Batch, windows: LeftOut | None = None) -> Iterator[np.ndarray]:
        bands, visible = _bands_of(batch, self.n_bands)
        bands, stretch = prepared_bands(bands, visible)
        return _measure(bands, visible, stretch, self._measured(), self.n_bands, windows)

    def window_rows(
        self, batch: Batch, window: tuple[int, int], strips: Sequence[np.ndarray], lefts: np.ndarray
    ) -> Iterator[np.ndarray]:
        bands, visible = _bands_of(batch, self.n_bands)
        (bands, stretch), octaves = prepared_bands(bands, visible), self._measured()
        for tops in strips:
            part, windows = strip_of_windows(tops, lefts, window, max(octaves[-1], 2))
            shown = None if visible is None else visible[:, part]
            found = _measure(bands[:, part], shown, stretch, octaves, self.n_bands, windows)
            yield np.vstack(list(found)).T.reshape(len(tops), len(lefts), -1)

    def rows_without(self, batch: Batch, windows: LeftOut) -> np.ndarray:
        return np.vstack(list(self.measure(batch, windows))).T

    def _measured(self) -> tuple[int, ...]:
        return tuple(sorted({max(octave, FIRST_OCTAVE) for octave in self.octaves}))


def _bands_of(batch: Batch, n_bands: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the bands, of which a grey image has one, and which pixels are visible."""
    if batch.bands is None:
        return batch.grey.pixels[..., np.newaxis], batch.grey.visible
    if batch.n_bands != n_bands:
        raise ValueError(f"it has {batch.n_bands} bands, where the training images have {n_bands}")
    return batch.bands, batch.grey.visible if batch.facts.masked else None


def _measure(
    bands: np.ndarray,
    visible: np.ndarray | None,
    stretch: Stretch,
    octaves: tuple[int, ...],
    n_bands: int,
    windows: Windows | LeftOut | None,
) -> Iterator[np.ndarray]:
    level = Level(halved_components(bands, visible, stretch, n_bands), visible is not None)
    for octave in range(octaves[-1] + 1):
        if octave > 2:
            level = level.coarser()
        if octave in octaves:
            yield colour_columns(level, octave, n_bands, windows)
