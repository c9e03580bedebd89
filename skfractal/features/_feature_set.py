"""The columns that a fitted ``FractalFeatures`` makes, and how they follow from a scan."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skfractal._images.measuring import Measurement, Piece, Scan
from skfractal._kernels.chunks import slices
from skfractal._kernels.stack import Stack, refuse
from skfractal._kernels.texture import colour, moments, structure
from skfractal._kernels.texture.regions import Cells
from skfractal._kernels.texture.scan import Mended, Settings, scan_images
from skfractal._kernels.texture.surfaces import Stretch, check_room, side_needed
from skfractal._kernels.tones import Tones
from skfractal.features._brightness_scale import BrightnessScale, data_ranges, tone_rows

_ROWS_AT_A_TIME = 512  # their matrices stay in the processor's cache


class Column(NamedTuple):
    """A feature, and what explanations group it by."""

    name: str
    measures: tuple[str, ...]
    scale: float | None
    """The size of the detail that it describes, in pixels; None if it has none."""


class Entry(NamedTuple):
    """A column that can be made, and its place among its family's values."""

    column: Column
    family: str
    place: int


@lru_cache
def catalogue(octaves: tuple[int, ...], measures: tuple[str, ...], n_bands: int) -> list[Entry]:
    """List every column that these settings allow, in the order of the output."""

    def entries(family: str, at: tuple[int, ...], named: Iterable[tuple]) -> Iterator[Entry]:
        for octave, place, name, of in named:
            column = Column(f"o{octave}_{name}", of, 2.0**octave)
            yield Entry(column, family, place * len(at) + at.index(octave))

    coloured = _colour_octaves(octaves) * (n_bands > 1)
    return [
        *entries("moments", octaves, moments.names(octaves, measures)),
        Entry(Column("tone", ("tone",), None), "brightness", 0),
        Entry(Column("contrast", ("contrast",), None), "brightness", 1),
        *entries("structure", octaves, structure.names(octaves)),
        *entries("colour", coloured, colour.names(coloured, n_bands)),
    ]


class FeatureSet(NamedTuple):
    """The fitted state of an extractor, frozen so that it can be a cache key."""

    names: tuple[str, ...]
    octaves: tuple[int, ...]
    scanned: tuple[int, ...]
    """The octaves that are measured where there is room, for a search over ``octaves`` to share."""
    measures: tuple[str, ...]
    n_bands: int
    repair: str | None
    white: BrightnessScale | float | None
    """The value of white, or how to find it. With None, no column depends on it."""
    absolute_contrast: bool
    """Whether each octave's contrast is in grey levels, and not relative to the others'."""

    def columns(self) -> list[Column]:
        return _chosen(self)[0]

    def measurement(self) -> Measurement:
        return Measurement(_image_rows, (self,), _plan)

    def region_rows(self, stack: Stack, regions: Cells) -> Iterator[np.ndarray]:
        """Yield (top, left, column) for one image, a strip of the grid at a time."""
        octaves = {*self.octaves, *_colour_octaves(self.octaves) * (self.n_bands > 1)}
        settings = self._settings(sorted(octaves))
        mended, white = Mended(stack, settings), self.white
        if isinstance(white, BrightnessScale):
            white = data_ranges(Tones(*tone_rows(stack).T), white)
        for strip in regions.strips(settings.coarsest):
            tiles = []
            for part, grid in strip:
                sums = mended.sums([(part, grid)])
                rows = np.empty((sums.shape[-1], len(self.columns())))
                for some in slices(len(rows), _ROWS_AT_A_TIME):
                    rows[some] = self._rows(
                        sums[..., some], settings.octaves, mended.stretch, white
                    )
                rows[np.isnan(rows.sum(axis=1))] = np.nan
                tiles.append(rows.reshape(len(grid.tops), len(grid.lefts), -1))
            yield np.concatenate(tiles, axis=1) if len(tiles) > 1 else tiles[0]

    def _settings(self, octaves: Iterable[int]) -> Settings:
        return Settings(tuple(octaves), self.repair, "structure" in _chosen(self)[1], self.n_bands)

    def _rows(
        self,
        sums: np.ndarray,
        scanned: tuple[int, ...],
        stretch: Stretch,
        white: np.ndarray | float | None,
    ) -> np.ndarray:
        """Turn (entry, octave, item) into rows, which hold NaN where too little is visible."""
        places = _chosen(self)[1]
        own = sums if scanned == self.octaves else sums[:, [*map(scanned.index, self.octaves)]]
        values = {"moments": moments.values(own, self.octaves, self.measures)}
        if white is not None:
            tone, slopes = moments.tone_and_slopes(own)
            contrasts = np.log(slopes * (stretch.unit / white * 255) + moments.LEAST_CONTRAST)
            tone = (stretch.low + stretch.unit * tone) / white
            values["brightness"] = np.array([tone, contrasts.mean(axis=0)])
            if self.absolute_contrast:
                relative = values["moments"][0]
                relative[:] = np.where(np.isnan(relative), np.nan, contrasts)
        first = moments.N_SUMS
        with np.errstate(invalid="ignore", divide="ignore"):  # where nothing is visible
            if "structure" in places:
                values["structure"] = structure.values(own[first : first + structure.N_ENTRIES])
                first += structure.N_ENTRIES
            if "colour" in places:
                coloured = [*map(scanned.index, _colour_octaves(self.octaves))]
                values["colour"] = colour.values(sums[first:, coloured], self.n_bands)
        count = sums.shape[-1]
        return np.concatenate([values[k].reshape(-1, count)[at] for k, at in places.items()]).T


@lru_cache
def _chosen(features: FeatureSet) -> tuple[list[Column], dict[str, np.ndarray]]:
    """Return the columns that are made, and their places in each family that has any."""
    names, everything = (
        set(features.names),
        catalogue(features.octaves, features.measures, features.n_bands),
    )
    made = [entry for entry in everything if entry.column.name in names]
    families = dict.fromkeys(entry.family for entry in made)
    places = {k: np.array([entry.place for entry in made if entry.family == k]) for k in families}
    return [entry.column for entry in made], places


def _colour_octaves(octaves: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted({max(octave, colour.FIRST_OCTAVE) for octave in octaves}))


def _plan(shape: tuple[int, ...], features: FeatureSet) -> list[Scan]:
    check_room(shape, features.octaves[-1])
    settings = features._settings(k for k in features.scanned if side_needed(k) <= min(shape))
    needs_tones = isinstance(features.white, BrightnessScale)
    return [Scan(scan_images, (settings,))] + [Scan(_scan_tones)] * needs_tones


def _scan_tones(stack: Stack) -> Iterator[Piece]:
    return zip(tone_rows(stack))


def _image_rows(
    found: dict[Scan, list[Piece]], shape: tuple[int, ...], features: FeatureSet
) -> np.ndarray:
    (scan, pieces), *tones = found.items()
    white = features.white
    if isinstance(white, BrightnessScale):
        white = data_ranges(Tones(*np.transpose([row for (row,) in tones[0][1]])), white)
    table, scanned = np.array([row for (row,) in pieces]).T.copy(), scan.settings[0].octaves
    sums = table[2:].reshape(-1, len(scanned), len(pieces))
    rows = features._rows(sums, scanned, Stretch(*table[:2]), white)
    is_missing = np.isnan(rows)
    if is_missing.any():
        column = is_missing.any(axis=0).argmax()
        octave = features.names[column].split("_")[0].removeprefix("o")
        cause = (
            f"too little of it is visible for octave {octave}; mask less, or leave that octave out"
        )
        refuse(is_missing[:, column], cause)
    return rows
