"""An image as a grid of cells, each with the features of its surroundings."""

from copy import copy
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from skfractal._images.estimator import reading_of
from skfractal._images.reading import prepare
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.brightness import brightness
from skfractal._kernels.octaves.walk import side_needed
from skfractal._raster import Raster
from skfractal.segmentation import _filters as filters
from skfractal.segmentation._tiles import CELL, Tile, interpolate, interpolate_at, make_tiles
from skfractal.segmentation._window_scores import Scorer, class_scores

_STEPS_IN_A_WINDOW = 3
_EXTREME_SHARE = 0.02
_MOST_SPREADS = 3  # how far from the middle a pixel may lie, which tames hot ones
_SAMPLE_SIZE = 2**18


class Cells:
    """One image, resampled and preprocessed, with whatever is masked filled in from nearby."""

    def __init__(self, raster: Raster, extractor: Any, windows: tuple[int, ...]) -> None:
        self._raster, self._extractor, self._windows = raster, extractor, windows
        reading = reading_of(extractor)._replace(strips_margins=False)
        stack = prepare(raster, reading)
        sides = np.array(stack.shape)
        if (
            np.abs(sides - np.multiply(reading.zooms(raster.pixel_size), raster.shape)).max()
            > 1 + 1e-3 * sides.max()
        ):
            raise ValueError("preprocess changed its shape, so its labels would not line up")
        check_side(stack.shape, max(windows))
        if extractor.n_bands_ > 1 and stack.n_bands not in (1, extractor.n_bands_):
            raise ValueError(
                f"it has {stack.n_bands} bands, where the training images have {extractor.n_bands_}"
            )
        self._values = _filled(stack.pixels[0], None if stack.visible is None else stack.visible[0])
        self._pixels_per_cell = CELL * np.divide(raster.shape, sides)
        self.shape = tuple((-(-sides // CELL)).tolist())
        halo = max(filters.HALO, (max(windows) // 2 + _step(max(windows))) // CELL)
        self.tiles = list(make_tiles(self.shape, halo))

        step = int(np.sqrt(sides.prod() / _SAMPLE_SIZE)) + 1
        sample = self._values[::step, ::step]
        self._usual_light = float(np.abs(sample, dtype=np.float64).mean()) or 1.0
        grey = _grey(sample)
        low, high = np.quantile(grey, [_EXTREME_SHARE, 1 - _EXTREME_SHARE])
        low, high = (low, high) if low < high else (grey.min(), grey.max())
        self._middle, self._spread = (low + high) / 2, high - low or 1.0

    def holding(self, places: np.ndarray) -> np.ndarray:
        """Return the row and the column of the cells that hold pixels, given their flat places."""
        pixels = np.array(np.divmod(places, self._raster.shape[1]))
        return ((pixels + 0.5) / self._pixels_per_cell[:, np.newaxis]).astype(np.intp)

    def on_pixels(self, maps: np.ndarray, rows: slice) -> np.ndarray:
        """Interpolate (map, cell, cell) to some rows of the image's own pixels."""
        down, across = (
            (np.arange(side) + 0.5) / size - 0.5
            for side, size in zip(self._raster.shape, self._pixels_per_cell, strict=True)
        )
        first, last = max(int(down[rows][0]), 0), int(down[rows][-1]) + 1
        return interpolate(maps[:, first : last + 1], down[rows] - first, across)

    def features(self, tile: Tile) -> "TileFeatures":
        values = tile.cut(self._values)
        grey = ((_grey(values) - self._middle) / self._spread).clip(-_MOST_SPREADS, _MOST_SPREADS)
        maps = list(filters.texture_maps(grey.astype(np.float32)))
        if (n_bands := self._extractor.n_bands_) > 1:
            bands = np.broadcast_to(np.atleast_3d(values), (*grey.shape, n_bands))
            maps += filters.colour_maps((bands / self._usual_light).astype(np.float32))
        stack = stack_of_one(values, 2)
        windows = [WindowGrid(self._extractor, stack, side, tile) for side in self._windows]
        return TileFeatures([tile.inside(layer) for layer in maps], windows)


class WindowGrid:
    """The extractor's rows for overlapping windows of one size, whose centres cover a tile."""

    def __init__(self, extractor: Any, stack: Any, side: int, tile: Tile) -> None:
        extractor, self._step = for_window(extractor, side), _step(side)
        first = (tile.halo * CELL - side // 2) // self._step * self._step
        self._first_centre = first + side / 2 - tile.halo * CELL
        counts = [int((n * CELL - self._first_centre) / self._step) + 2 for n in tile.shape]
        tops, lefts = (
            np.minimum(first + self._step * np.arange(count), length - side)
            for count, length in zip(counts, stack.shape, strict=True)
        )
        strips = extractor._window_rows(stack, (side, side), tops, lefts)
        self._table = np.concatenate([strip.astype(np.float32) for strip in strips])

    def rows_at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return interpolate_at(self._table, self._places(rows), self._places(columns))

    def scores(self, scorer: Scorer, shape: tuple[int, ...]) -> np.ndarray:
        """Return (class, cell, cell)."""
        scores = np.moveaxis(class_scores(scorer, self._table), -1, 0)
        return interpolate(scores, *(self._places(np.arange(length)) for length in shape))

    def _places(self, cells: np.ndarray) -> np.ndarray:
        return ((cells + 0.5) * CELL - self._first_centre) / self._step


class TileFeatures:
    """The filter responses of a tile's cells, and its windows."""

    def __init__(self, maps: list[np.ndarray], windows: list[WindowGrid]) -> None:
        self._maps, self._windows = maps, windows

    def at(self, rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
        """Return a table of some cells' responses, and then one for each size of window."""
        responses = np.array([layer[rows, columns] for layer in self._maps]).T
        return [responses, *(grid.rows_at(rows, columns) for grid in self._windows)]

    def everywhere(self, scorers: list[Scorer]) -> np.ndarray:
        """Return (feature, cell, cell): the responses, and each window's score for each class."""
        shape, pairs = self._maps[0].shape, zip(self._windows, scorers, strict=True)
        scores = [layer for grid, scorer in pairs for layer in grid.scores(scorer, shape)]
        return np.array(self._maps + scores, np.float32)


def check_side(shape: tuple[int, ...], window: int) -> None:
    if min(shape) < window:
        raise ValueError(
            f"its shape is {shape}, which is smaller than the windows of {window} pixels a side"
        )


def for_window(extractor: Any, side: int) -> Any:
    """Return a copy of a fitted extractor, with those of its octaves that fit in a window."""
    octaves = [k for k in extractor.octaves_ if side_needed(k) <= side]
    if not octaves:
        raise ValueError(
            f"None of the extractor's octaves fits a window of {side}; set windows of at least "
            f"{side_needed(extractor.octaves_[0])}"
        )
    extractor = copy(extractor)
    extractor.octaves_ = np.array(octaves)
    return extractor


def _step(side: int) -> int:
    """Round down to a power of two, so that windows move in whole blocks."""
    return 2 ** ((side // _STEPS_IN_A_WINDOW).bit_length() - 1)


def _grey(values: np.ndarray) -> np.ndarray:
    return brightness(values) if values.ndim == 3 else values.astype(np.float64)


def _filled(values: np.ndarray, visible: np.ndarray | None) -> np.ndarray:
    """Mirror the image into what is masked, as at its sides, so that a mask has no edge."""
    if visible is None:
        return values
    nearest = distance_transform_edt(visible == 0, return_distances=False, return_indices=True)
    last = np.reshape(visible.shape, (2, 1, 1)) - 1
    mirrored = np.clip(2 * nearest - np.indices(visible.shape, np.int32), 0, last)
    return values[tuple(np.where(visible[tuple(mirrored)], mirrored, nearest))]
