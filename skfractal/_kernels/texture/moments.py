"""The columns that every ``FractalFeatures`` has: how shapes fill space, and occur together."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from math import log
from typing import NamedTuple

import numpy as np

from skfractal._kernels.texture.blocks import (
    BLOCK,
    FINER,
    FIRST_SHAPE,
    MARGIN,
    MEASURES,
    N_CARRIED,
    N_MAPS,
    N_SHAPES,
    QUARTERS,
    RELIEF,
    SHAPES,
    WEIGHT,
    Add,
    Place,
    Surface,
    background_of,
    dot,
    each_block,
    measure_pixels,
    pixels_of,
    total,
    write,
)
from skfractal._kernels.texture.hot_pixels import HotPixels
from skfractal._kernels.texture.matrix_log import log_matrices
from skfractal._kernels.texture.regions import Cells, Pool, Pooled, Windows
from skfractal._kernels.texture.surfaces import Level, box_sides
from skfractal._runtime.lanes import (
    LANE_NUMBERS,
    LANES,
    Array,
    Integer,
    Lanes,
    lane_kernel,
    lanes,
    loop,
    scratch,
)

# Floors that keep each logarithm finite, and tame, where an image is flat.
LEAST_CONTRAST = 1e-4
LEAST_CODIMENSION = 1e-3
LEAST_SPREAD = 0.01
LEAST_EIGENVALUE = 0.03

HALF_SATURATION = 4
"""So many hot pixels add half to the spots' mean square, whatever their values."""

# The sums of an octave begin with the products of its maps: the lower triangle, row by row.
N_PRODUCTS = N_MAPS * (N_MAPS + 1) // 2
VERTICAL, DIAGONAL, TONE, BOXES = range(N_PRODUCTS, N_PRODUCTS + 4)
# Then, for each size of box and each shape: how far √mass in the quarters falls short of √mass in
# the box, and the latter. After the shapes comes the number of boxes.
SHORTFALL, WHOLE, NUMBER, N_BOX_SUMS = 0, N_SHAPES, 2 * N_SHAPES, 2 * N_SHAPES + 1
LARGE_BOXES, HOT = BOXES + 2 * N_BOX_SUMS, BOXES + 4 * N_BOX_SUMS
# Last come the numbers of hot and of dead pixels.
N_SUMS = HOT + 2


def _product_index(higher: Integer, lower: Integer) -> Integer:
    return higher * (higher + 1) // 2 + lower


_PRODUCT = np.asarray(_product_index(*np.sort(np.indices((N_MAPS, N_MAPS)), axis=0)[::-1]))
"""Where the product of two maps is among the sums."""
_SPOTS = {"hot_pixels": "bright_spot", "dead_pixels": "dark_spot"}
_SPOT_MAPS = [FIRST_SHAPE + SHAPES.index(spot) for spot in _SPOTS.values()]


def measure(levels: dict[int, Level], regions: Cells, hot: HotPixels) -> Iterator[Pooled]:
    """Yield the N_SUMS sums of each octave."""
    carried = np.empty((0,) * 5, np.float32)
    for octave, level in levels.items():
        pool, count, is_cut_out = regions.pool(level), len(level.filled), type(regions) is Windows
        finer, n_carried = (
            carried,
            N_CARRIED * has_finer(octave + 1, levels) * (octave + 1 in levels),
        )
        shape = count, n_carried, 2 * level.n_rows, 2, level.n_columns + 2 * LANES
        carried = np.empty(shape, np.float32)
        roots, totals = level.new_table(N_SHAPES + 1), level.new_table(N_MAPS * is_cut_out)
        surface = level.filled, level.unfilled, int(octave > 0)
        arguments = *surface, level.block_means, finer, carried, roots, totals
        found = pool.sum(_measure_blocks, arguments, (count, LARGE_BOXES))
        sums = np.zeros((N_SUMS, found.shape[1]), found.dtype)
        sums[:LARGE_BOXES] = found
        for index, side in enumerate(box_sides(octave)[2:]):
            arguments = roots, None if level.unfilled is None else roots, side // BLOCK
            found = pool.sum(_join_boxes, arguments, (count, N_BOX_SUMS), 2 * side // BLOCK - 1)
            sums[LARGE_BOXES + index * N_BOX_SUMS :][:N_BOX_SUMS] = found
        if is_cut_out:
            sums[_PRODUCT[RELIEF]] += _changes_of_relief(level, pool, totals)
        if octave == 0 and len(hot.shares):
            sums[HOT:] = pool.total(_count_by_block(level, hot))
        yield Pooled(pool, sums)


def has_finer(octave: int, octaves: Sequence[int] | dict[int, Level]) -> bool:
    """Tell whether the octave is compared with one whose pixels are half its size."""
    return octave > 1 and octave - 1 in octaves


def names(
    octaves: tuple[int, ...], measures: tuple[str, ...]
) -> Iterator[tuple[int, int, str, tuple[str, ...]]]:
    """Yield each column's octave, its place in ``values``, its name and its measures."""
    compared = [*measures, *(name for name in SHAPES[:N_CARRIED] if name in measures)]
    labels = [*measures, *(f"finer_{name}" for name in compared[len(measures) :])]
    for octave in octaves:
        n_compared = len(compared) if has_finer(octave, octaves) else len(measures)
        columns = [("contrast", ("contrast",), True)]
        for shape in SHAPES:
            for r in box_sides(0):
                is_made = shape in measures and r in box_sides(octave)
                columns.append((f"{shape}_q0.5_r{r}", (shape,), is_made))
        for i, j in combinations(range(len(compared)), 2):
            is_made = i < len(measures) and j < n_compared
            columns.append((f"{labels[i]}_with_{labels[j]}", (compared[i], compared[j]), is_made))
        columns += [(name, ("direction",), True) for name in ("vertical", "diagonal")]
        columns += [
            (name, (spot,), octave == 0 and spot in measures) for name, spot in _SPOTS.items()
        ]
        yield from ((octave, k, name, of) for k, (name, of, made) in enumerate(columns) if made)


def values(sums: np.ndarray, octaves: tuple[int, ...], measures: tuple[str, ...]) -> np.ndarray:
    """Turn (sum, octave, item) into (column, octave, item), with NaN if too little is visible."""
    plan = _plan(octaves, measures)
    moments = sums[:BOXES] / np.maximum(sums[0], 1)
    means = moments[_PRODUCT[WEIGHT]]
    slopes, strength = means[FIRST_SHAPE], means[FIRST_SHAPE:][:N_SHAPES].sum(axis=0)
    contrasts = np.log(_ratio(slopes * len(slopes), slopes.sum(axis=0)) + LEAST_CONTRAST)
    contrasts -= contrasts.sum(axis=0) / len(slopes)

    # 2 − D at q = 1/2, which runs from 0 to 2.
    boxes = sums[BOXES:HOT].reshape(-1, N_BOX_SUMS, *slopes.shape).swapaxes(0, 1)
    unevenness = np.minimum(np.maximum(_ratio(boxes[:WHOLE], boxes[WHOLE:NUMBER]), 0), 0.5)
    codimensions = np.log1p(-unevenness) * (-2 / log(2))
    np.copyto(contrasts, np.nan, where=((boxes[NUMBER] <= 0) & plan.has_boxes).any(axis=0))

    spots, squares = means[_SPOT_MAPS], moments[_PRODUCT[_SPOT_MAPS, _SPOT_MAPS]]
    n_hot = sums[HOT:N_SUMS]
    spottiness = np.maximum(_ratio(squares, spots**2), 1) * (1 + n_hot / (n_hot + HALF_SATURATION))
    parts = (
        contrasts[np.newaxis],
        np.log(codimensions + LEAST_CODIMENSION).reshape(-1, *slopes.shape),
        _log_correlations(moments[plan.products], means[plan.maps], strength, plan),
        _ratio(moments[VERTICAL:TONE], slopes),
        np.log(spottiness),
    )
    return np.concatenate(parts)


def tone_and_slopes(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean brightness at the finest octave, and the mean slope at each."""
    area = np.maximum(sums[0], 1)
    return sums[TONE, 0] / area[0], sums[_PRODUCT[WEIGHT, FIRST_SHAPE]] / area


class _Plan(NamedTuple):
    """The indices that ``values`` needs, which take longer to find than to use."""

    maps: np.ndarray
    """Those that are correlated."""
    products: np.ndarray
    pairs: tuple[np.ndarray, ...]
    has_map: np.ndarray
    """(map, octave, 1); the finer maps are missing at some octaves."""
    has_boxes: np.ndarray


@lru_cache
def _plan(octaves: tuple[int, ...], measures: tuple[str, ...]) -> _Plan:
    own = [MEASURES.index(name) for name in measures]
    maps = np.array([FIRST_SHAPE + k for k in own] + [FINER + k for k in own if k < N_CARRIED])
    has_map = np.array([[[k < FINER or has_finer(o, octaves)] for o in octaves] for k in maps])
    has_boxes = np.array([[[r in box_sides(o)] for o in octaves] for r in box_sides(0)])
    pairs = np.triu_indices(len(maps), 1)
    return _Plan(maps, _PRODUCT[np.ix_(maps, maps)], pairs, has_map, has_boxes)


def _log_correlations(
    products: np.ndarray, means: np.ndarray, strength: np.ndarray, plan: _Plan
) -> np.ndarray:
    """Correlations lie on a curved set, which their logarithm flattens for a linear model."""
    matrices, size = products, len(means)
    matrices -= means * means[:, np.newaxis]
    diagonal = matrices.reshape(size * size, *strength.shape)[:: size + 1]
    floor = LEAST_SPREAD * np.where(strength > 0, strength, 1)
    scale = plan.has_map / np.sqrt(np.maximum(diagonal, 0) + floor * floor)
    matrices *= scale
    matrices *= scale[:, np.newaxis]
    diagonal[:] = 1 + LEAST_EIGENVALUE
    return log_matrices(matrices, LEAST_EIGENVALUE, size + LEAST_EIGENVALUE)[plan.pairs]


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def _count_by_block(level: Level, hot: HotPixels) -> np.ndarray:
    """Count hot pixels and dead ones. Those in the margin go to the nearest block."""
    counts = np.zeros((len(level.filled), level.n_rows, 2, level.n_columns), np.float32)
    image, y, x = hot.places
    row = ((y - MARGIN) // BLOCK).clip(0, level.n_rows - 1)
    column = ((x - MARGIN) // BLOCK).clip(0, level.n_columns - 1)
    np.add.at(counts, (image, row, (hot.shares < 0).astype(np.intp), column), abs(hot.shares))
    return counts


@lane_kernel
def _measure_blocks(
    filled: Array,
    unfilled: Array | None,
    smoothed: Integer,
    block_means: Array,
    finer: Array,
    carried: Array,
    roots: Array,
    totals: Array,
    *pooling: Array,
) -> None:
    """Add up the sums before LARGE_BOXES.

    ``finer`` is what the octave before wrote into ``carried``; either may hold no maps. The table
    ``roots`` receives √(mass × area) of each shape, and the area. The table ``totals`` receives the
    sums of as many maps as it has room for.
    """
    surface, maps = Surface(filled, unfilled, smoothed), scratch(N_MAPS, BLOCK, BLOCK)
    n_maps = FINER + finer.shape[1]
    for place, add in each_block(*pooling):
        _read_finer(finer, place, maps)
        for k, value in enumerate(
            measure_pixels(surface, block_means, place, finer.shape[1], maps)
        ):
            add(VERTICAL + k, value)
        for i in loop(n_maps):
            held = pixels_of(maps, i)
            for j in loop(i + 1):
                other = pixels_of(maps, j)
                add(_product_index(i, j), dot(held[:8], other[:8]) + dot(held[8:], other[8:]))
        _add_small_boxes(maps, unfilled is not None, place, roots, add)
        _carry(maps, place, carried)
        for k in loop(totals.shape[2]):
            write(totals, place, k, np.where(k < n_maps, total(pixels_of(maps, k)), 0))


@lane_kernel
def _join_boxes(roots: Array, areas: Array | None, side: Integer, *pooling: Array) -> None:
    """Compare boxes of ``side`` blocks with boxes twice as large, whose roots then replace theirs.

    Large boxes are taken at every block, as they are few and one grid would favour a corner.
    ``areas`` is ``roots`` again, or None if nothing is hidden.
    """
    for place, add in each_block(*pooling):
        image, row, column = place
        corners = [(row + y * side, lanes(column + x * side)) for y, x in QUARTERS]
        if areas is None:
            box = _Box([1.0] * 4, 4)
        else:
            full = (2 * BLOCK * side) * (2 * BLOCK * side)
            box = _Box([areas[image, y, N_SHAPES, x] for y, x in corners], full)
            write(areas, place, N_SHAPES, box.area)
        add(NUMBER, box.room)
        for k in loop(N_SHAPES):
            root, shortfall = box.join([roots[image, y, k, x] for y, x in corners])
            add(SHORTFALL + k, shortfall)
            add(WHOLE + k, root * box.room)
            write(roots, place, k, root)


class _Box:
    """Four quarters, of the given visible areas, in a box whose full area is ``full``.

    A box counts if half of it is visible. With quarters missing it has less room to be uneven, and
    counts for that much less, as in Bessel's correction.
    """

    def __init__(self, areas: Sequence[Lanes], full: Integer) -> None:
        self.area = total(areas)
        room = (1 - dot(areas, areas) / (self.area * self.area)) / 0.75
        self._counts = 2 * self.area >= full
        self.room = np.where(self._counts, room, 0)
        self._enlargements = [self.area / np.maximum(area, 1) for area in areas]

    def join(self, roots: Sequence[Lanes]) -> tuple[Lanes, Lanes]:
        """Return the box's √(mass × area) from its quarters', and how far those fall short."""
        root = np.sqrt(dot([root * root for root in roots], self._enlargements))
        return root, np.where(self._counts, root - total(roots), 0)


def _quarter(maps: Array, k: Integer, y: Integer, x: Integer) -> list[Lanes]:
    """Return the pixels of one quarter of a block."""
    return [maps[k, 2 * y + i, 2 * x + j] for i, j in QUARTERS]


def _add_small_boxes(maps: Array, masked: bool, place: Place, roots: Array, add: Add) -> None:
    """Compare pixels with the quarters of their block, and those with the block."""
    quarters = [_Box(_quarter(maps, WEIGHT, *at) if masked else [1.0] * 4, 4) for at in QUARTERS]
    rooms = [quarter.room for quarter in quarters]
    block = _Box([quarter.area for quarter in quarters], BLOCK**2)
    add(BOXES + NUMBER, total(rooms))
    add(BOXES + N_BOX_SUMS + NUMBER, block.room)
    write(roots, place, N_SHAPES, block.area)
    for k in loop(N_SHAPES):
        joined = [
            quarter.join([np.sqrt(mass) for mass in _quarter(maps, FIRST_SHAPE + k, *corner)])
            for quarter, corner in zip(quarters, QUARTERS, strict=True)
        ]
        parts, shortfalls = zip(*joined, strict=True)
        add(BOXES + SHORTFALL + k, total(shortfalls))
        add(BOXES + WHOLE + k, dot(parts, rooms))
        root, shortfall = block.join(parts)
        add(BOXES + N_BOX_SUMS + SHORTFALL + k, shortfall)
        add(BOXES + N_BOX_SUMS + WHOLE + k, root * block.room)
        write(roots, place, k, root)


def _carry(maps: Array, place: Place, carried: Array) -> None:
    """Write the means over each quarter of a block, or NaN if less than half of it counts."""
    image, row, column = place
    for y in loop(2):
        for x in loop(2):
            area = total(_quarter(maps, WEIGHT, y, x))
            share = np.where(area >= 2, 1 / area, np.nan)
            for k in loop(carried.shape[1]):
                mean = total(_quarter(maps, FIRST_SHAPE + k, y, x)) * share
                carried[image, k, 2 * row + y, x, lanes(column)] = mean


def _read_finer(finer: Array, place: Place, maps: Array) -> None:
    """The finer octave's margin is half as wide, so its maps begin one pixel sooner."""
    image, row, column = place
    for k in loop(finer.shape[1]):
        for y in loop(BLOCK):
            for x in range(BLOCK):
                block, half = divmod(x + 1, 2)
                run = lanes(2 * column + block, 2 * LANES)
                maps[FINER + k, y, x] = finer[image, k, BLOCK * row + y + 1, half, run][::2]


def _changes_of_relief(level: Level, pool: Pool, totals: np.ndarray) -> np.ndarray:
    """Return what the products with relief would gain if each window were cut out.

    Near a window's edge, a block's background in the whole image includes blocks outside the
    window. Leaving them out shifts the relief of all the block's pixels alike, so the products can
    be put right from the block's totals.
    """
    down, across = (np.ascontiguousarray(blocks) for blocks in pool.blocks)
    changes = np.zeros((len(down), len(across), N_MAPS, LANES), np.float32)
    _add_changes(level.block_means, totals, down, across, changes)
    return np.einsum("yxkl->kyx", changes).reshape(N_MAPS, -1)


@lane_kernel
def _add_changes(
    block_means: Array, totals: Array, down: Array, across: Array, changes: Array
) -> None:
    def holds(row: Integer, columns: Integer) -> Lanes:
        inside = (columns >= left) & (columns < left + across.shape[1])
        return inside & (row >= top) & (row < top + down.shape[1])

    for i in loop(down.shape[0]):
        for j in loop(across.shape[0]):
            top, left = down[i, 0], across[j, 0]
            for y in loop(down.shape[1]):
                for x in loop(across.shape[1], LANES):
                    place = image, row, column = 0, top + y, left + x
                    own = background_of(block_means, place, holds)
                    shift = background_of(block_means, place) - own
                    shift = np.where(np.isnan(shift), 0, shift)
                    inside = holds(row, column + LANE_NUMBERS)
                    for k in loop(N_MAPS):
                        change = shift * totals[image, row, k, lanes(column)]
                        changes[i, j, k, lanes(0)] += np.where(inside, change, 0)
                    # In relief's own square, both factors shift.
                    relief, area = (totals[image, row, k, lanes(column)] for k in (RELIEF, WEIGHT))
                    change = shift * (relief + shift * area)
                    changes[i, j, RELIEF, lanes(0)] += np.where(inside, change, 0)
