"""The columns that describe tones, extremes and the coherence of direction."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.octaves.images import prepared
from skfractal._kernels.octaves.left_out import LeftOut
from skfractal._kernels.octaves.surfaces import Stretch
from skfractal._kernels.octaves.walk import levels, stack_part
from skfractal._kernels.pooling import Windows, strip_of_windows
from skfractal._kernels.stack import Stack
from skfractal._kernels.structure.columns import structure_columns, structure_names
from skfractal.features._by_octave import rows_by_octave, scan_by_octave
from skfractal.features._family import Column
from skfractal.features._texture import grey_of


class Structure(NamedTuple):
    """The family of columns that ``FractalFeatures(extended=True)`` adds."""

    octaves: tuple[int, ...]

    def columns(self) -> list[Column]:
        return [
            Column(f"o{octave}_{name}", (measure,), 2.0**octave)
            for octave in self.octaves
            for name, measure in structure_names(octave)
        ]

    def scans(self, shape: tuple[int, ...]) -> list[Scan]:
        return [scan_by_octave(self, shape)]

    def rows(self, found: dict[Scan, list[Piece]], shape: tuple[int, ...]) -> np.ndarray:
        return rows_by_octave(found, self, shape)

    def measure(self, stack: Stack) -> Iterator[np.ndarray]:
        return _measure(*prepared(grey_of(stack), mend=True), self.octaves, None)

    def window_rows(
        self, stack: Stack, window: tuple[int, int], strips: Sequence[np.ndarray], lefts: np.ndarray
    ) -> Iterator[np.ndarray]:
        stack, stretch = prepared(grey_of(stack), mend=True)
        for tops in strips:
            part, windows = strip_of_windows(tops, lefts, window, self.octaves[-1])
            found = _measure(stack_part(stack, np.s_[:, part]), stretch, self.octaves, windows)
            yield np.vstack(list(found)).T.reshape(len(tops), len(lefts), -1)

    def rows_without(self, stack: Stack, windows: LeftOut) -> np.ndarray:
        found = _measure(*prepared(grey_of(stack), mend=True), self.octaves, windows)
        return np.vstack(list(found)).T


def _measure(
    stack: Stack, stretch: Stretch, octaves: tuple[int, ...], windows: Windows | LeftOut | None
) -> Iterator[np.ndarray]:
    for octave, level in zip(octaves, levels(stack, stretch, octaves), strict=True):
        yield structure_columns(level, octave, windows)
