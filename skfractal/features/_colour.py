"""The columns that describe colour, or any other bands."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.colour.bands import prepared_bands
from skfractal._kernels.colour.columns import FIRST_OCTAVE, colour_columns, colour_names
from skfractal._kernels.colour.components import halved_components
from skfractal._kernels.octaves.left_out import LeftOut
from skfractal._kernels.octaves.surfaces import Level, Stretch
from skfractal._kernels.pooling import Windows, strip_of_windows
from skfractal._kernels.stack import Stack
from skfractal.features._by_octave import rows_by_octave, scan_by_octave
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

    def scans(self, shape: tuple[int, ...]) -> list[Scan]:
        return [scan_by_octave(self, shape)]

    def rows(self, found: dict[Scan, list[Piece]], shape: tuple[int, ...]) -> np.ndarray:
        return rows_by_octave(found, self, shape)

    def measure(self, stack: Stack, windows: LeftOut | None = None) -> Iterator[np.ndarray]:
        bands, visible = _bands_of(stack, self.n_bands)
        bands, stretch = prepared_bands(bands, visible)
        return _measure(bands, visible, stretch, self._measured(), self.n_bands, windows)

    def window_rows(
        self, stack: Stack, window: tuple[int, int], strips: Sequence[np.ndarray], lefts: np.ndarray
    ) -> Iterator[np.ndarray]:
        bands, visible = _bands_of(stack, self.n_bands)
        (bands, stretch), octaves = prepared_bands(bands, visible), self._measured()
        for tops in strips:
            part, windows = strip_of_windows(tops, lefts, window, max(octaves[-1], 2))
            shown = None if visible is None else visible[:, part]
            found = _measure(bands[:, part], shown, stretch, octaves, self.n_bands, windows)
            yield np.vstack(list(found)).T.reshape(len(tops), len(lefts), -1)

    def rows_without(self, stack: Stack, windows: LeftOut) -> np.ndarray:
        return np.vstack(list(self.measure(stack, windows))).T

    def _measured(self) -> tuple[int, ...]:
        return tuple(sorted({max(octave, FIRST_OCTAVE) for octave in self.octaves}))


def _bands_of(stack: Stack, n_bands: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the bands, of which a grey image has one, and which pixels are visible."""
    if stack.n_bands == 1:
        return stack.pixels[..., np.newaxis], stack.visible
    if stack.n_bands != n_bands:
        raise ValueError(f"it has {stack.n_bands} bands, where the training images have {n_bands}")
    return stack.pixels, stack.visible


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
