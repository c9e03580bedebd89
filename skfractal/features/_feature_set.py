"""The columns that a fitted ``FractalFeatures`` makes, and how they follow from a scan."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from skfractal._images.measuring import Measurement, Piece, Scan
from skfractal._kernels.stack import Stack, refuse
from skfractal._kernels.texture import averages, colour, structure
from skfractal._kernels.texture.blocks import Name
from skfractal._kernels.texture.octaves import Stretch, check_room, side_needed
from skfractal._kernels.texture.pooling import Rectangles
from skfractal._kernels.texture.scan import Mended, ScanSettings, scan_images
from skfractal._kernels.tones import Tones
from skfractal.features._brightness_scale import BrightnessScale, data_ranges, ranges_of, tone_rows

White = np.ndarray | float | None


class Column(NamedTuple):
    """A feature, and what explanations group it by."""

    name: str
    measures: tuple[str, ...]
    scale: float | None
    """The size of the detail that it describes, in pixels; None if it has none."""
    family: str
    place: int
    """Where it is among its family's values."""


@lru_cache
def catalogue(octaves: tuple[int, ...], measures: tuple[str, ...], n_bands: int) -> list[Column]:
    """List every column that these settings allow, in the order of the output."""

    def of_family(family: str, names: dict[int, Iterator[Name | None]]) -> Iterator[Column]:
        for index, octave in enumerate(names):
            for k, found in enumerate(names[octave]):
                if found:
                    name, place = f"o{octave}_{found[0]}", k * len(names) + index
                    yield Column(name, found[1], 2.0**octave, family, place)

    coloured = _colour_octaves(octaves, n_bands)
    return [
        *of_family("averages", {k: averages.names(k, octaves, measures) for k in octaves}),
        Column("tone", ("tone",), None, "brightness", 0),
        Column("contrast", ("contrast",), None, "brightness", 1),
        *of_family("structure", {k: structure.names(k) for k in octaves}),
        *of_family("colour", {k: colour.names(k, n_bands) for k in coloured}),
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
    dead_zone: float
    """How near 0 a column of colour must be to become 0."""

    def columns(self) -> list[Column]:
        names, everything = set(self.names), catalogue(self.octaves, self.measures, self.n_bands)
        return [column for column in everything if column.name in names]

    def measurement(self) -> Measurement:
        return Measurement(_image_rows, (self,), _plan)

    def region_rows(self, stack: Stack, regions: Rectangles) -> Iterator[np.ndarray]:
        """Yield (top, left, column) for one image, a strip of the grid at a time."""
        octaves = sorted({*self.octaves, *_colour_octaves(self.octaves, self.n_bands)})
        settings, scale = _settings(self, octaves), self.white
        white = ranges_of(stack, scale) if isinstance(scale, BrightnessScale) else scale
        mended = Mended(stack, settings)
        for strip in regions.strips(settings.block):
            tiles = []
            for part, grid in strip:
                found = _rows(self, mended.sums([(part, grid)]), octaves, mended.stretch, white)
                tiles.append(found.reshape(len(grid.tops), len(grid.lefts), -1))
            rows = np.concatenate(tiles, axis=1, dtype=float)
            rows[np.isnan(rows.sum(axis=-1))] = np.nan
            yield rows


def _colour_octaves(octaves: tuple[int, ...], n_bands: int) -> list[int]:
    return sorted({max(octave, colour.FIRST_OCTAVE) for octave in octaves if n_bands > 1})


@lru_cache
def _places(features: FeatureSet) -> dict[str, np.ndarray]:
    """Return the places of the columns in each family that has any."""
    families = groupby(features.columns(), attrgetter("family"))
    return {family: np.array([column.place for column in own]) for family, own in families}


def _settings(features: FeatureSet, octaves: list[int]) -> ScanSettings:
    extended = "structure" in _places(features)
    return ScanSettings(tuple(octaves), features.repair, extended, features.n_bands)


def _plan(shape: tuple[int, ...], features: FeatureSet) -> list[Scan]:
    check_room(shape, features.octaves[-1])
    settings = _settings(features, [k for k in features.scanned if side_needed(k) <= min(shape)])
    needs_tones = isinstance(features.white, BrightnessScale)
    return [Scan(scan_images, (settings,))] + [Scan(_scan_tones)] * needs_tones


def _scan_tones(stack: Stack) -> Iterator[Piece]:
    return zip(tone_rows(stack))


def _image_rows(found: dict[Scan, list[Piece]], _: object, features: FeatureSet) -> np.ndarray:
    table, *tones = (np.array([row for (row,) in pieces]).T.copy() for pieces in found.values())
    octaves, scale = next(iter(found)).settings[0].octaves, features.white
    white = data_ranges(Tones(*tones[0]), scale) if isinstance(scale, BrightnessScale) else scale
    sums = table[2:].reshape(-1, len(octaves), table.shape[1])
    rows = _rows(features, sums, octaves, Stretch(*table[:2]), white)
    if (is_missing := np.isnan(rows)).any():
        first = is_missing.any(axis=0).argmax()
        octave = features.names[first].partition("_")[0].removeprefix("o")
        advice = "mask less, or leave that octave out"
        refuse(is_missing[:, first], f"too little of it is visible for octave {octave}; {advice}")
    return rows


def _rows(
    features: FeatureSet, sums: np.ndarray, scanned: Sequence[int], stretch: Stretch, white: White
) -> np.ndarray:
    """Turn (entry, octave, item) into rows, which hold NaN where too little is visible."""
    places, octaves, first = _places(features), features.octaves, averages.N_SUMS
    own = sums if len(scanned) == len(octaves) else sums[:, [*map(scanned.index, octaves)]]
    values = {"averages": averages.values(own, octaves, features.measures)}
    if white is not None:
        tone, slopes = averages.tone_and_slopes(own)
        contrasts = np.log(slopes * (stretch.unit / white * 255) + averages.LEAST_CONTRAST)
        tone = (stretch.low + stretch.unit * tone) / white
        values["brightness"] = np.array([tone, contrasts.mean(axis=0)])
        if features.absolute_contrast:
            np.copyto(values["averages"][0], contrasts, where=~np.isnan(values["averages"][0]))
    with np.errstate(invalid="ignore", divide="ignore"):  # where nothing is visible
        if "structure" in places:
            values["structure"] = structure.values(own[first : first + structure.N_ENTRIES])
            first += structure.N_ENTRIES
        if "colour" in places:
            found = sums[first:, [*map(scanned.index, _colour_octaves(octaves, features.n_bands))]]
            values["colour"] = colour.values(found, features.n_bands, features.dead_zone)
    return np.concatenate([values[k].reshape(-1, sums.shape[-1])[at] for k, at in places.items()]).T
