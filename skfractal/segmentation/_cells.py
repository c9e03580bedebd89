"""Turn an image, tile by tile, into the maps that the network classifies its cells by."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len
from scipy.ndimage import distance_transform_edt, gaussian_filter, median_filter, uniform_filter
from scipy.special import expit

from skfractal._images.estimator import reading_of
from skfractal._images.reading import prepare
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.brightness import brightness
from skfractal._kernels.texture.pooling import Windows
from skfractal._raster import Raster
from skfractal.features._fractal import FractalFeatures
from skfractal.segmentation._filters import CELL, LINES, REACH, Filters, Lines, levels_of, slope_of

Arrays = dict[str, np.ndarray]
Tile = tuple[slice, slice]
"""Some rows and columns of cells."""

# These lengths are in cells.
_LONGEST_TILE = 512
_LEAST_HALO = 32
_ALIGNMENT = 16  # tiles start on the blocks of the coarsest usual octave
_CONTEXT_STEP = 8

_CONTEXT_SCALES = (2, 4, 8)  # in context steps
_EXTREME_SHARE = 0.02
_MOST_SPREADS = 3  # how far from the middle a pixel may lie, which tames hot ones
_SAMPLE_SIZE = 2**18


class CellInputs(NamedTuple):
    """How cells are described. A fitted segmenter keeps this as a dict."""

    extractor: FractalFeatures
    windows: Sequence[tuple[int, int, FractalFeatures]]
    """For each kind of window, its side and its step in pixels, and what measures it."""
    lines: Lines = LINES
    reach: float = REACH
    scorers: Sequence[Arrays] = ()
    """For each kind of window, what reduces its row of features to a few scores."""
    exposure: Arrays | None = None
    """If only grey level and contrast tell the classes apart: the training images' ``exposure``,
    the ``centres`` of those two in each class, and their ``weights``."""


class CoarseMaps(NamedTuple):
    """Maps that have one value every ``step`` cells, starting at the cell ``origin``."""

    maps: np.ndarray
    origin: np.ndarray
    step: np.ndarray | float

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Interpolate the maps to every pair of some rows and some columns of cells."""
        down, across = np.broadcast_to(self.step, 2)
        rows, columns = (rows - self.origin[0]) / down, (columns - self.origin[1]) / across
        first = int(np.clip(rows[0], 0, self.maps.shape[1] - 1))
        maps = self.maps[:, first : int(rows[-1]) + 2]
        for axis, wanted in ((-1, columns), (-2, rows - first)):
            places = np.clip(wanted, 0, maps.shape[axis] - 1)
            below, share = places.astype(np.intp), (places % 1).astype(np.float32)
            lower = maps.take(below, axis)
            maps = maps.take(below + 1, axis, mode="clip") - lower
            maps *= share if axis == -1 else share[:, np.newaxis]
            maps += lower
        return maps


class Cells:
    """One image, resampled and preprocessed, with whatever is masked filled in from nearby."""

    def __init__(self, raster: Raster, how: CellInputs) -> None:
        reading, n_bands = reading_of(how.extractor), how.extractor.n_bands_
        stack = prepare(raster, reading._replace(strips_margins=False))
        sides = np.array(stack.shape)
        expected = np.multiply(reading.zooms(raster.pixel_size), raster.shape)
        if np.abs(sides - expected).max() > 1 + 1e-3 * sides.max():
            raise ValueError("preprocess changed its shape, so its labels would not line up")
        if n_bands > 1 and stack.n_bands not in (1, n_bands):
            raise ValueError(f"it has {stack.n_bands} bands, but training images have {n_bands}")
        self._how, self._values = how, _filled(stack.pixels[0], stack.visible)
        self.shape = tuple((-(-sides // CELL)).tolist())
        self.centres = [
            (np.arange(own) + 0.5) * side / own / CELL - 0.5
            for own, side in zip(raster.shape, sides, strict=True)
        ]
        """Where the image's own rows and columns of pixels lie among the cells."""
        self.tiles: list[Tile] = list(product(_runs(self.shape[0]), _runs(self.shape[1])))
        halo = max(_LEAST_HALO, *((side // 2 + step) // CELL for side, step, _ in how.windows))
        self._halo = halo + -halo % _ALIGNMENT

        step = int(np.sqrt(sides.prod() / _SAMPLE_SIZE)) + 1
        sample = self._values[::step, ::step]
        self._usual_light = float(np.abs(sample, dtype=np.float64).mean()) or 1.0
        grey = _grey(sample)
        low, high = np.quantile(grey, [_EXTREME_SHARE, 1 - _EXTREME_SHARE])
        low, high = (low, high) if low < high else (grey.min(), grey.max())
        self.exposure = np.array([(low + high) / 2, high - low or 1.0])
        """The value that the filters take as 0, and the difference that they take as 1."""
        # After training on integers, floats are taken to be on the scale of 0 to 1 or of 8 bits.
        guess = 1 if how.extractor.data_range_ and high < 2 else 255
        self.white = stack.white or how.extractor.data_range or guess
        if how.exposure is not None:
            self.exposure = self._matched_exposure(how.exposure)

    def holding(self, places: np.ndarray) -> np.ndarray:
        """Return the row and the column of the cells that hold pixels, given their flat places."""
        rows, columns = np.divmod(places, len(self.centres[1]))
        return (np.array([self.centres[0][rows], self.centres[1][columns]]) + 0.5).astype(np.intp)

    def levels(self, exposure: np.ndarray) -> np.ndarray:
        """Return the grey level and the logarithm of the contrast, as (2, row, column)."""
        return levels_of(_exposed(self._values, exposure))

    def windows(self, tile: Tile) -> Iterator[CoarseMaps]:
        """Yield, for each kind of window, its features on a grid that covers the tile."""
        stack, halo = stack_of_one(self._cut(tile), 2), self._halo * CELL
        for side, step, extractor in self._how.windows:
            first = (halo - side // 2) // step * step
            centre = first + side / 2 - halo  # of the first window, from the tile's corner
            counts = [int(((part.stop - part.start) * CELL - centre) / step) + 2 for part in tile]
            tops, lefts = (
                np.minimum(first + step * np.arange(count), length - side)
                for count, length in zip(counts, stack.shape, strict=True)
            )
            strips = extractor.region_rows(stack, Windows(tops, lefts, (side, side)))
            table = np.concatenate([strip.astype(np.float32) for strip in strips])
            origin = np.array([part.start for part in tile]) + centre / CELL - 0.5
            yield CoarseMaps(np.moveaxis(table, -1, 0), origin, step / CELL)

    def inputs(
        self, count: int = -1, without_steps: bool = False
    ) -> Iterator[tuple[Tile, np.ndarray]]:
        """Yield each tile with the network's inputs, as (input, row, column).

        Their ``count``, once it is known, saves growing the array.
        ``without_steps`` hides the edges between regions of different grey from the filters.
        """
        scores = [list(map(_scored, self.windows(tile), self._how.scorers)) for tile in self.tiles]
        context = self._context(scores)
        for tile, grids in zip(self.tiles, scores, strict=True):
            shape = tile[0].stop - tile[0].start, tile[1].stop - tile[1].start
            filters = Filters(shape, self._halo, self._how.lines, self._how.reach)
            grey = _exposed(values := self._cut(tile), self.exposure)
            if without_steps:
                grey -= median_filter(grey, 5)
            parts = [filters.texture(grey)]
            if (n_bands := self._how.extractor.n_bands_) > 1:
                bands = np.atleast_3d(values / self._usual_light).astype(np.float32)
                parts.append(filters.colour(np.broadcast_to(bands, (*grey.shape, n_bands))))
            coarse = (grid.at(np.r_[tile[0]], np.r_[tile[1]]) for grid in (*grids, context))
            maps = chain(*parts, chain.from_iterable(coarse), filters.alignment(grey))
            yield tile, np.fromiter(maps, (np.float32, shape), count)

    def _context(self, scores: list[list[CoarseMaps]]) -> CoarseMaps:
        """Describe surroundings that are too wide for a tile's halo, on a coarse grid."""
        counts = np.array(self.shape) // _CONTEXT_STEP + 2
        step = np.divide(self.shape, counts)
        rows, columns = (np.arange(n) * k + (k - 1) / 2 for n, k in zip(counts, step, strict=True))
        whole = np.empty((sum(len(grid.maps) for grid in scores[0]), *counts))
        for tile, grids in zip(self.tiles, scores, strict=True):
            down = slice(*np.searchsorted(rows + 0.5, [tile[0].start, tile[0].stop]))
            across = slice(*np.searchsorted(columns + 0.5, [tile[1].start, tile[1].stop]))
            whole[:, down, across] = np.vstack([g.at(rows[down], columns[across]) for g in grids])
        maps = [*gaussian_filter(np.tanh(3 * whole), 3, axes=(1, 2))]
        smooth = uniform_filter(self.levels(self.exposure), _CONTEXT_STEP + 1, axes=(1, 2))
        levels = CoarseMaps(smooth, np.zeros(2), 1).at(rows, columns)
        for finer, sigma in pairwise(_CONTEXT_SCALES):
            near, far = (gaussian_filter(3 * levels, s, axes=(1, 2)) for s in (finer, sigma))
            maps += [*near - far, *sigma * slope_of(far)]
        return CoarseMaps(np.array(maps, np.float32), np.array([rows[0], columns[0]]), step)

    def _matched_exposure(self, trained: Arrays) -> np.ndarray:
        """Return the training images' exposure, unless the image's own fits the classes better.

        Its own range of grey shows its exposure only if it holds enough of every class.
        """
        usual, misfits = trained["exposure"] * self.white, []
        for exposure in (usual, self.exposure):
            levels = gaussian_filter(self.levels(exposure), 1, axes=(1, 2))[:, ::2, ::2].T
            distances = (
                np.hypot(*((levels - centre) * trained["weights"]).T)
                for centre in trained["centres"]
            )
            # The worst cells lie on boundaries, and fit no class.
            misfits.append(np.quantile(reduce(np.minimum, distances), 0.7) + 1e-3)
        # One class alone, stretched to the full range, could pass for any. It hardly varies.
        variation = gaussian_filter(levels * trained["weights"], 2, axes=(0, 1)).var((0, 1)).sum()
        handicap = 0.1 + 5e-4 / (variation + 1e-9)
        own_share = expit(40 * (np.log(misfits[0] / misfits[1]) - handicap))
        return usual + own_share * (self.exposure - usual)

    def _cut(self, tile: Tile) -> np.ndarray:
        """Return the pixels of a tile and its halo, mirrored beyond the image's sides."""
        pixels = self._values
        for axis, part in enumerate(tile):
            length = next_fast_len(part.stop - part.start + 2 * self._halo, real=True)
            period = 2 * pixels.shape[axis]
            places = (np.arange(length * CELL) + (part.start - self._halo) * CELL) % period
            pixels = pixels.take(np.minimum(places, period - 1 - places), axis)
        return pixels


def _scored(windows: CoarseMaps, scorer: Arrays) -> CoarseMaps:
    """Score the windows. Scores fade beyond all training windows, where a line would run wild."""
    standard = (np.moveaxis(windows.maps, 0, -1) - scorer["mean"]) / scorer["spread"]
    excess = np.einsum("...j,...j", standard, standard) / np.maximum(scorer["furthest"], 1)
    scores = np.moveaxis(standard @ scorer["weights"], -1, 0)
    return windows._replace(maps=scores / np.maximum(excess, 1))


def _runs(length: int) -> list[slice]:
    """Split a side into tiles of about equal length."""
    starts = np.linspace(0, length, -(-length // _LONGEST_TILE), endpoint=False, dtype=int)
    return [slice(*ends) for ends in pairwise([*(starts - starts % _ALIGNMENT).tolist(), length])]


def _grey(values: np.ndarray) -> np.ndarray:
    return brightness(values) if values.ndim == 3 else values.astype(np.float64)


def _exposed(values: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    grey = (_grey(values) - exposure[0]) / exposure[1]
    return grey.clip(-_MOST_SPREADS, _MOST_SPREADS, out=grey).astype(np.float32)


def _filled(values: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    """Mirror the image into what is masked, as at its sides, so that a mask has no edge."""
    if masks is None:
        return values
    visible = masks[0]
    nearest = distance_transform_edt(visible == 0, return_distances=False, return_indices=True)
    last = np.reshape(visible.shape, (2, 1, 1)) - 1
    mirrored = np.clip(2 * nearest - np.indices(visible.shape, np.int32), 0, last)
    return values[tuple(np.where(visible[tuple(mirrored)], mirrored, nearest))]
