"""The columns that describe the brightness of an image: its edges, ridges and spots."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.octaves.blocks import MEASURES, N_CARRIED
from skfractal._kernels.octaves.images import prepared, sum_images
from skfractal._kernels.octaves.left_out import LeftOut, sum_without_windows
from skfractal._kernels.octaves.local_shapes import SHAPES
from skfractal._kernels.octaves.quick_grey import quick_grey
from skfractal._kernels.octaves.statistics import Statistics
from skfractal._kernels.octaves.surfaces import Stretch
from skfractal._kernels.octaves.walk import boxes, check_room, has_finer, side_needed
from skfractal._kernels.octaves.windows import sum_windows
from skfractal._kernels.stack import Stack, refuse
from skfractal._kernels.tones import Tones
from skfractal.features._brightness_scale import BrightnessScale, data_ranges, tone_rows
from skfractal.features._family import Column

# Floors that keep each logarithm finite, and tame, where an image is flat.
LEAST_CONTRAST = 1e-4
LEAST_CODIMENSION = 1e-3

_SHARED_SCANS = (range(5), range(2, 5), range(4, 8))
"""Runs of octaves that are scanned together, so that a search over ``octaves`` shares its scans."""


class Texture(NamedTuple):
    """The family of columns that every ``FractalFeatures`` has."""

    octaves: tuple[int, ...]
    measures: tuple[str, ...]
    directional: bool
    as_in_0_1: bool
    """Whether to measure as release 0.1 did: contrast in grey levels, and hot pixels left in."""
    scale: BrightnessScale | float | None
    """The value of white, or how to find it. With None, no column depends on it."""

    def columns(self) -> list[Column]:
        columns = [
            Column(f"o{octave}_{name}", measures, 2.0**octave)
            for octave in self.octaves
            for name, measures in self._of(octave).names
        ]
        absolute = [Column(name, (name,), None) for name in ("tone", "contrast")]
        return columns + absolute * (self.scale is not None and not self.as_in_0_1)

    def scans(self, shape: tuple[int, ...]) -> list[Scan]:
        check_room(shape, self.octaves[-1])
        scans = [Scan(_scan, (run, not self.as_in_0_1)) for run in self._scans(min(shape))]
        needs_tones = isinstance(self.scale, BrightnessScale)
        return scans + [Scan(_scan_tones)] * needs_tones

    def rows(self, scans: dict[Scan, list[Piece]], shape: tuple[int, ...]) -> np.ndarray:
        found: dict[int, np.ndarray] = {}
        for scanned in self._scans(min(shape)):
            table = np.array(
                [row for (row,) in scans[Scan(_scan, (scanned, not self.as_in_0_1))]]
            ).T
            stretch, sums = Stretch(*table[:2]), table[2:].reshape(len(scanned), -1, table.shape[1])
            found = dict(zip(scanned, np.ascontiguousarray(sums), strict=True)) | found
        statistics = [Statistics(found[octave], octave) for octave in self.octaves]
        for octave, of_octave in zip(self.octaves, statistics, strict=True):
            refuse(
                ~of_octave.measurable,
                f"too little of it is visible for octave {octave}; mask less, or leave that "
                "octave out",
            )
        white = self.scale
        if isinstance(white, BrightnessScale):
            white = data_ranges(
                Tones(*np.array([row for (row,) in scans[Scan(_scan_tones)]]).T), white
            )
        return self._values(statistics, stretch, white).T

    def window_rows(
        self, stack: Stack, window: tuple[int, int], strips: Sequence[np.ndarray], lefts: np.ndarray
    ) -> Iterator[np.ndarray]:
        check_room(window, self.octaves[-1], "the window")
        grey, stretch = prepared(grey_of(stack), not self.as_in_0_1)
        white, n_columns = self._white(stack), len(self.columns())
        for tops in strips:
            rows = np.empty((len(tops), len(lefts), n_columns))
            for place, sums in sum_windows(grey, stretch, self.octaves, window, tops, lefts):
                table = self._rows_from(sums.reshape(*sums.shape[:2], -1), stretch, white)
                rows[place] = table.reshape(*sums.shape[2:], -1)
            yield rows

    def rows_without(self, stack: Stack, windows: LeftOut) -> np.ndarray:
        grey, stretch = prepared(grey_of(stack), not self.as_in_0_1)
        sums = sum_without_windows(grey, stretch, self.octaves, windows)
        return self._rows_from(sums, stretch, self._white(stack))

    def _rows_from(
        self, sums: np.ndarray, stretch: Stretch, white: np.ndarray | float | None
    ) -> np.ndarray:
        """Turn (octave, sum, window) into rows, which are NaN where too little is visible."""
        statistics = [Statistics(*pair) for pair in zip(sums, self.octaves, strict=True)]
        values = self._values(statistics, stretch, white)
        values[:, ~np.all([found.measurable for found in statistics], axis=0)] = np.nan
        return values.T

    def _of(self, octave: int) -> "_OctaveColumns":
        finer = has_finer(octave, self.octaves)
        return _octave_columns(self.measures, boxes(octave), finer, self.directional)

    def _scans(self, side: int) -> list[tuple[int, ...]]:
        """Return the octaves of each scan that is needed. An octave is read from the first."""
        if self.as_in_0_1:  # under a mask, an octave's sums depend a little on the one before
            return [self.octaves]
        usual, from_two, coarse = _SHARED_SCANS
        runs = [usual if self.octaves[0] < from_two[0] else from_two] * (self.octaves[0] in usual)
        if self.octaves[-1] not in usual:
            runs.append(range(coarse[0], max(coarse[-1], self.octaves[-1]) + 1))
        return [tuple(k for k in run if side_needed(k) <= side) for run in runs]

    def _white(self, stack: Stack) -> np.ndarray | float | None:
        if not isinstance(self.scale, BrightnessScale):
            return self.scale
        tones = tone_rows(stack)
        return data_ranges(Tones(*tones.T), self.scale)

    def _values(
        self, statistics: list[Statistics], stretch: Stretch, white: np.ndarray | float | None
    ) -> np.ndarray:
        """Return the columns as rows: the last axis runs over images or windows."""
        slopes = np.array([of_octave.slope for of_octave in statistics])
        usual = sum(slopes) / len(slopes)
        contrasts = np.log(slopes / np.where(usual > 0, usual, 1) + LEAST_CONTRAST)
        contrasts -= sum(contrasts) / len(slopes)
        absolute: list[np.ndarray] = []
        if white is not None:
            in_grey_levels = np.log(slopes * (stretch.unit / white * 255) + LEAST_CONTRAST)
            if self.as_in_0_1:
                contrasts = in_grey_levels
            else:
                tone = (stretch.low + stretch.unit * statistics[0].tone) / white
                absolute = [np.array([tone, sum(in_grey_levels) / len(slopes)])]
        parts = [
            part
            for octave, contrast, found in zip(self.octaves, contrasts, statistics, strict=True)
            for part in (contrast[np.newaxis], *self._of(octave).values(found))
        ]
        return np.concatenate(parts + absolute)


def grey_of(stack: Stack) -> Stack:
    """Return the brightness, to the precision in which octaves are measured."""
    is_quick = stack.n_bands == 3 and stack.visible is None and stack.pixels.dtype == np.uint8
    return Stack(quick_grey(stack.pixels)) if is_quick else stack.grey()


def _scan_tones(stack: Stack) -> Iterator[Piece]:
    return zip(tone_rows(stack))


def _scan(stack: Stack, octaves: tuple[int, ...], mend: bool) -> Iterator[tuple[np.ndarray]]:
    """Return, for each image, its Stretch followed by the sums of each octave."""
    sums, low, unit = sum_images(grey_of(stack), octaves, mend)
    return zip(np.column_stack([low, unit, sums.reshape(len(sums), -1)]))


class _OctaveColumns:
    """The columns of one octave."""

    def __init__(
        self, measures: tuple[str, ...], sides: tuple[int, ...], finer: bool, directional: bool
    ) -> None:
        shapes = [name for name in measures if name in SHAPES]
        carried = [name for name in SHAPES[:N_CARRIED] if finer and name in measures]
        compared = [*measures, *carried]
        labels = [*measures, *(f"finer_{name}" for name in carried)]
        pairs = [(i, j) for i, j in combinations(range(len(compared)), 2) if i < len(measures)]
        self.names = [
            ("contrast", ("contrast",)),
            *((f"{shape}_q0.5_r{r}", (shape,)) for shape in shapes for r in sides),
            *((f"{labels[i]}_with_{labels[j]}", (compared[i], compared[j])) for i, j in pairs),
            *((name, ("direction",)) for name in ("vertical", "diagonal") if directional),
        ]
        self._shapes = [SHAPES.index(name) for name in shapes]
        self._compared = [MEASURES.index(name) for name in measures]
        self._compared += [len(MEASURES) + SHAPES.index(name) for name in carried]
        self._pairs = tuple(np.array(pairs, dtype=np.intp).reshape(-1, 2).T)
        self._directional = directional

    def values(self, found: Statistics) -> Iterator[np.ndarray]:
        """Yield all but the contrast, which depends on the other octaves."""
        yield np.log(found.codimensions(self._shapes) + LEAST_CODIMENSION).reshape(
            -1, len(found.slope)
        )
        yield found.log_correlation(self._compared)[self._pairs]
        if self._directional:
            yield found.direction / np.where(found.slope > 0, found.slope, 1)


_octave_columns = lru_cache(_OctaveColumns)
