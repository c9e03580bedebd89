"""Describe an image as a grid of overlapping cells, and spread the cells' values over it again."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from skfractal._kernels.brightness import brightness
from skfractal._kernels.stack import Stack
from skfractal._kernels.texture.pixel_maps import CELL_MEASURES, cell_means
from skfractal._kernels.texture.pooling import Rectangles

STEP = 8
"""The distance between cells, in pixels. A cell is two steps wide."""

_OCTAVES = range(5)
_COLOUR_OCTAVE = 2  # finer colour is mostly the work of the sensor's filter and of compression
# The coarsest octave leaves out a border, takes whole blocks only, and needs three of them.
_BORDER, _BLOCK, _LEAST_SIDE = 16, 32, 96
_TILE_SIDE, _TILE_REACH = 32 * _BLOCK, 2 * _BLOCK  # a block's background reaches two blocks
_SURROUNDINGS = 9  # the side, in cells, of the square that a cell's tone is compared with
# Added to strengths before their logarithm, so that noise in a smooth area counts for little. The
# first is a share of the octave's mean slope, and the second of the mean over all the octaves.
_OCTAVE_FLOOR, _IMAGE_FLOOR = 0.05, 0.002

_SIGNED = [CELL_MEASURES.index(name) for name in ("relief", "vertical", "diagonal", "tone")]
_RELIEF, _VERTICAL, _DIAGONAL, _TONE = _SIGNED
_EDGE = CELL_MEASURES.index("edge")
_SQUARES = [k for k, name in enumerate(CELL_MEASURES) if name.endswith("_squared")]
_STRENGTHS = [k for k in range(len(CELL_MEASURES)) if k not in _SQUARES + _SIGNED]


class CellFeatures(NamedTuple):
    """The features of one image."""

    cells: np.ndarray
    """(inspected cell, feature), less ``mean``, so that an even change of finish drops out."""
    mean: np.ndarray
    inspected: np.ndarray
    """(row, column): whether each cell of the grid holds visible pixels."""
    corner: tuple[int, int]
    """The pixel at which the grid starts."""

    def positions(self) -> np.ndarray:
        """Return (axis, inspected cell): how far down and across the grid each is, from 0 to 1."""
        return (np.array(self.inspected.nonzero()) + 0.5) / np.c_[list(self.inspected.shape)]


def describe(stack: Stack, n_bands: int) -> CellFeatures:
    """Measure the only image of a stack, within the bounds of what is visible."""
    if stack.n_bands not in (1, n_bands):
        raise ValueError(f"it has {stack.n_bands} bands, unlike the first training image")
    pixels, corner, depth = stack.pixels[0], (0, 0), None
    if stack.visible is not None:
        (box,) = ndimage.find_objects(stack.visible[0])
        corner = box[0].start, box[1].start
        pixels, depth = _mirrored_into_gaps(pixels[box], stack.visible[0][box] == 0)
    n_rows, n_columns = grid = [max((side - 1) // STEP, 1) for side in pixels.shape[:2]]
    inspected = np.ones(grid, bool)
    if depth is not None:
        centres = np.pad(depth, (0, STEP), "edge")[STEP::STEP, STEP::STEP]
        inspected = centres[:n_rows, :n_columns] <= 1.5 * STEP
    pixels = _mirrored_outwards(pixels)
    if pixels.dtype.kind == "f":
        pixels = np.ldexp(pixels, -np.frexp(abs(pixels).max())[1])  # so that squares fit

    grey = brightness(pixels) if stack.n_bands > 1 else pixels
    means = _means_by_tile(grey[np.newaxis], _OCTAVES, grid)[0]
    slopes = means[:, _EDGE, inspected].mean(axis=1)
    contrast = float(slopes.mean()) or 1.0
    colour = np.zeros((2 * n_bands, *inspected.shape), np.float32)
    if stack.n_bands > 1:  # how far each band is from grey, and how that varies
        tints = _means_by_tile(np.moveaxis(pixels, -1, 0) - grey, [_COLOUR_OCTAVE], grid)[:, 0]
        colour[:n_bands] = tints[:, _TONE] / abs(pixels).mean(dtype=float)
        colour[n_bands:] = np.log1p(tints[:, _EDGE] / contrast)
    tone = (means[0, _TONE] - means[0, _TONE, inspected].mean()) / contrast
    tones = np.array([tone, tone - ndimage.uniform_filter(tone, _SURROUNDINGS)])
    features = np.concatenate([*_strengths(means, slopes, contrast), tones, colour], dtype="f4")
    cells = features.reshape(len(features), -1).compress(inspected.ravel(), axis=1).T
    mean = cells.mean(axis=0)
    cells -= mean
    return CellFeatures(cells, mean, inspected, corner)


def on_pixels(
    values: np.ndarray, corner: tuple[int, int], measured: tuple[int, ...], shape: tuple[int, ...]
) -> np.ndarray:
    """Interpolate a grid's values onto an image of a shape, which was resampled to ``measured``."""
    for start, n_measured, n_pixels in zip(corner, measured, shape, strict=True):
        centres = start + STEP * np.arange(1, len(values) + 1)
        pixels = (np.arange(n_pixels) + 0.5) * n_measured / n_pixels - 0.5
        shares, below = np.modf(np.interp(pixels, centres, np.arange(len(values))))
        lower, upper = values[below.astype(int)], values[below.astype(int) + (shares > 0)]
        values = (lower + (upper - lower) * shares[:, np.newaxis].astype(np.float32)).T
    return values


def _means_by_tile(planes: np.ndarray, octaves: Sequence[int], grid: Sequence[int]) -> np.ndarray:
    """Return ``cell_means`` a tile at a time, as its cost grows faster than the area."""

    def means(down: slice, tops: range, across: slice, lefts: range) -> np.ndarray:
        return cell_means(Stack(planes[:, down, across]), octaves, _cells(tops, lefts))

    tiles = [[means(*rows, *columns) for columns in _tiles(grid[1])] for rows in _tiles(grid[0])]
    return tiles[0][0] if len(tiles) == len(tiles[0]) == 1 else np.block(tiles)


def _tiles(n_cells: int) -> Iterator[tuple[slice, range]]:
    """Yield the pixels that each run of cells needs along one axis, and their starts in those."""
    for first in range(0, n_cells * STEP, _TILE_SIDE):
        start, stop = max(first - _TILE_REACH, 0), min(first + _TILE_SIDE, n_cells * STEP)
        starts = range(_BORDER + first - start, _BORDER + stop - start, STEP)
        yield slice(start, stop + 2 * _BLOCK + _TILE_REACH), starts


@lru_cache(maxsize=32)  # cells remember their weights
def _cells(tops: range, lefts: range) -> Rectangles:
    return Rectangles(tops, lefts, (2 * STEP, 2 * STEP))


def _mirrored_into_gaps(pixels: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Continue the image under its mask, as beyond its border; return also each pixel's depth.

    The rim of a region is then inspected at every octave, and does not look like an edge.
    """
    depth, nearest = ndimage.distance_transform_edt(hidden, return_indices=True)
    gaps = np.array(hidden.nonzero())
    across = (2 * nearest[:, hidden] - gaps).clip(0, np.c_[list(hidden.shape)] - 1)
    filled = pixels.copy()
    filled[hidden] = pixels[tuple(nearest[:, across[0], across[1]])]
    return filled, depth


def _mirrored_outwards(pixels: np.ndarray) -> np.ndarray:
    """Enlarge an image until every octave measures all of it."""
    after = [max(_BORDER + -side % _BLOCK, _LEAST_SIDE - _BORDER - side) for side in pixels.shape]
    widths = (_BORDER, after[0]), (_BORDER, after[1]), (0, 0)
    return np.pad(pixels, widths[: pixels.ndim], "symmetric")


def _strengths(means: np.ndarray, slopes: np.ndarray, contrast: float) -> np.ndarray:
    """Turn (octave, measure, row, column) into logarithms that ignore gain and offset."""
    means = means.astype(np.float32)
    edge, vertical, diagonal = (means[:, [k]] for k in (_EDGE, _VERTICAL, _DIAGONAL))
    peaks = np.sqrt(means[:, _SQUARES])  # a thin crack or a pinhole hardly moves a plain mean
    directions = edge + vertical, edge - vertical, abs(diagonal)
    strengths = np.concatenate([means[:, _STRENGTHS], peaks, *directions], axis=1)
    strengths *= 1 / contrast
    floors = (_OCTAVE_FLOOR * slopes / contrast + _IMAGE_FLOOR).astype(np.float32)
    strengths += floors.reshape(-1, 1, 1, 1)
    return np.log(strengths, out=strengths)
