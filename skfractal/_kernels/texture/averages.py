"""The columns that every ``FractalFeatures`` has: how shapes fill space, and occur together."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import combinations, product
from math import log

import numpy as np

from skfractal._kernels.texture import blocks
from skfractal._kernels.texture.blocks import BLOCK, FINER, N_MAPS, N_SHAPES, Block, dot, total
from skfractal._kernels.texture.hot_pixels import HotPixels
from skfractal._kernels.texture.matrix_log import diagonals, log_matrices
from skfractal._kernels.texture.octaves import Level, box_sides, large_sides
from skfractal._kernels.texture.pooling import Pool, Pooled, Rectangles, Windows
from skfractal._runtime.lanes import LANES, Array, Integer, Lanes, lane_kernel, lanes, loop, scratch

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
_SPOT_MAPS = [blocks.FIRST_SHAPE + blocks.SHAPES.index(spot) for spot in _SPOTS.values()]


def measure(levels: dict[int, Level], regions: Rectangles, hot: HotPixels) -> Iterator[Pooled]:
    """Yield the N_SUMS sums of each octave, in the order that is laid out above."""
    carried, is_cut_out = np.empty((0,) * 5, np.float32), isinstance(regions, Windows)
    for octave, level in levels.items():
        pool, finer = regions.pool(level), carried
        n_carried = blocks.N_CARRIED if octave > 0 and octave + 1 in levels else 0
        shape = level.n_images, n_carried, 2 * level.n_rows, 2, level.n_columns + 2 * LANES
        carried = np.empty(shape, np.float32)
        roots, totals = level.new_table(N_SHAPES + 1), level.new_table(N_MAPS * is_cut_out)
        mask = 1 if level.masked else None
        kernel = partial(_measure_blocks, mask, finer, carried, roots, totals)
        sums = [pool.sum(kernel, level, octave > 0, LARGE_BOXES)]
        for side in large_sides(octave):
            sums += [pool.sum(partial(_join_boxes, roots, side), level, True, N_BOX_SUMS, side)]
        sums += sums[-1:] * (3 - len(sums))  # a stand-in, where the largest box is missing
        if is_cut_out:
            sums[0][_PRODUCT[blocks.RELIEF]] += _changes_of_relief(level, pool, totals)
        counts_hot = octave == 0 and len(hot.shares)
        n_hot = pool.total(hot.count_by_block(level)) if counts_hot else 0 * sums[0][:2]
        yield Pooled(pool, [*sums, n_hot])


def _has_finer(octave: int, octaves: Sequence[int]) -> bool:
    """Tell whether the octave is compared with one whose pixels are half its size."""
    return octave > 1 and octave - 1 in octaves


def names(
    octave: int, octaves: Sequence[int], measures: tuple[str, ...]
) -> Iterator[blocks.Name | None]:
    """Describe each of the ``values``; None is for one that the octave does not have."""
    yield "contrast", ("contrast",)
    for shape, r in product(blocks.SHAPES, box_sides(0)):
        is_made = shape in measures and r in box_sides(octave)
        yield (f"{shape}_q0.5_r{r}", (shape,)) if is_made else None
    carried = [f"finer_{name}" for name in blocks.SHAPES[: blocks.N_CARRIED] if name in measures]
    for one, other in combinations([*measures, *carried], 2):
        is_made = one in measures and (_has_finer(octave, octaves) or other in measures)
        yield (f"{one}_with_{other}", (one, other.removeprefix("finer_"))) if is_made else None
    yield from ((name, ("direction",)) for name in ("vertical", "diagonal"))
    for name, spot in _SPOTS.items():
        yield (name, (spot,)) if octave == 0 and spot in measures else None


def values(sums: np.ndarray, octaves: tuple[int, ...], measures: tuple[str, ...]) -> np.ndarray:
    """Turn (sum, octave, item) into (column, octave, item), with NaN if too little is visible."""
    moments = sums[:BOXES] / np.maximum(sums[0], 1)
    means = moments[_PRODUCT[blocks.WEIGHT]]
    slopes, strength = means[blocks.FIRST_SHAPE], means[blocks.FIRST_SHAPE :][:N_SHAPES].sum(axis=0)
    contrasts = np.log(_ratio(slopes * len(slopes), slopes.sum(axis=0)) + LEAST_CONTRAST)
    contrasts -= contrasts.sum(axis=0) / len(slopes)

    # 2 − D at q = 1/2, which runs from 0 to 2.
    boxes = sums[BOXES:HOT].reshape(-1, N_BOX_SUMS, *slopes.shape).swapaxes(0, 1)
    unevenness = np.minimum(np.maximum(_ratio(boxes[:WHOLE], boxes[WHOLE:NUMBER]), 0), 0.5)
    codimensions = np.log1p(-unevenness) * (-2 / log(2))
    np.copyto(contrasts, np.nan, where=boxes[NUMBER].min(axis=0) <= 0)

    spots, squares = means[_SPOT_MAPS], moments[_PRODUCT[_SPOT_MAPS, _SPOT_MAPS]]
    n_hot = sums[HOT:N_SUMS]
    spottiness = np.maximum(_ratio(squares, spots**2), 1) * (1 + n_hot / (n_hot + HALF_SATURATION))
    parts = (
        contrasts[np.newaxis],
        np.log(codimensions + LEAST_CODIMENSION).reshape(-1, *slopes.shape),
        _log_correlations(moments, strength, _compared(octaves, measures)),
        _ratio(moments[VERTICAL:TONE], slopes),
        np.log(spottiness),
    )
    return np.concatenate(parts)


def tone_and_slopes(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean brightness at the finest octave, and the mean slope at each."""
    area = np.maximum(sums[0], 1)
    return sums[TONE, 0] / area[0], sums[_PRODUCT[blocks.WEIGHT, blocks.FIRST_SHAPE]] / area


@lru_cache
def _compared(octaves: tuple[int, ...], measures: tuple[str, ...]) -> tuple[np.ndarray, ...]:
    """Return the maps that are correlated, whether each octave has them, and their pairs."""
    own = [blocks.MEASURES.index(name) for name in measures]
    maps = [blocks.FIRST_SHAPE + k for k in own] + [FINER + k for k in own if k < blocks.N_CARRIED]
    has_map = [[[k < FINER or _has_finer(octave, octaves)] for octave in octaves] for k in maps]
    return np.array(maps), np.array(has_map), *np.triu_indices(len(maps), 1)


def _log_correlations(moments: np.ndarray, strength: np.ndarray, compared: tuple) -> np.ndarray:
    """Return the entries above the diagonal of the logarithm of the maps' correlation matrix.

    Correlation matrices lie on a curved set, which the logarithm flattens for a linear model.
    """
    maps, has_map, i, j = compared
    means, matrices = moments[_PRODUCT[blocks.WEIGHT, maps]], moments[_PRODUCT[maps][:, maps]]
    matrices -= means * means[:, np.newaxis]
    floor = LEAST_SPREAD * np.where(strength > 0, strength, 1)
    scale = has_map / np.sqrt(np.maximum(diagonals(matrices), 0) + floor * floor)
    matrices *= scale
    matrices *= scale[:, np.newaxis]
    diagonals(matrices)[:] = 1 + LEAST_EIGENVALUE
    return log_matrices(matrices, LEAST_EIGENVALUE, len(maps) + LEAST_EIGENVALUE)[i, j]


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


@lane_kernel
def _measure_blocks(
    mask: int | None, finer: Array, carried: Array, roots: Array, totals: Array, *rest: Array
) -> None:
    """Add up the sums before LARGE_BOXES.

    ``mask`` is None if nothing is hidden, which compiles to a faster kernel. ``finer`` is what the
    octave before wrote into ``carried``; either may hold no maps. The table
    ``roots`` receives √(mass × area) of each shape, and the area. The table ``totals`` receives the
    sums of as many maps as it has room for.
    """
    maps, n_maps = scratch(N_MAPS, BLOCK, BLOCK), FINER + finer.shape[1]
    masked = mask is not None
    for block in blocks.each_block(*rest):
        _read_finer(block, finer, maps)
        block.add(VERTICAL, *blocks.measure_pixels(block, maps, finer.shape[1], masked))
        for i in loop(n_maps):
            held = blocks.pixels_of(maps, i)
            for j in loop(i + 1):
                other = blocks.pixels_of(maps, j)
                block.add(_product_index(i, j), dot(held[:8], other[:8]) + dot(held[8:], other[8:]))
        _add_small_boxes(block, maps, roots, masked)
        _carry(block, maps, carried)
        for k in loop(totals.shape[2]):
            block.write(totals, k, np.where(k < n_maps, total(blocks.pixels_of(maps, k)), 0))


@lane_kernel
def _join_boxes(roots: Array, side: Integer, *rest: Array) -> None:
    """Compare boxes of ``side`` blocks with boxes twice as large, whose roots then replace theirs.

    Large boxes are taken at every block, as they are few and one grid would favour a corner.
    """
    for block in blocks.each_block(*rest):
        box = _Box(block.quarters(roots, N_SHAPES, side), (2 * BLOCK * side) * (2 * BLOCK * side))
        block.write(roots, N_SHAPES, box.area)
        block.add(NUMBER, box.room)
        for k in loop(N_SHAPES):
            root, shortfall = box.join(block.quarters(roots, k, side))
            block.add(SHORTFALL + k, shortfall)
            block.add(WHOLE + k, root * box.room)
            block.write(roots, k, root)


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
    return [maps[k, 2 * y + i, 2 * x + j] for i, j in blocks.QUARTERS]


def _add_small_boxes(block: Block, maps: Array, roots: Array, masked: bool) -> None:
    """Compare pixels with the quarters of their block, and those with the block."""
    areas = [_quarter(maps, blocks.WEIGHT, *corner) for corner in blocks.QUARTERS]
    quarters = [_Box(area if masked else [1.0] * 4, 4) for area in areas]
    rooms = [quarter.room for quarter in quarters]
    whole = _Box([quarter.area for quarter in quarters], BLOCK**2)
    block.add(BOXES + NUMBER, total(rooms))
    block.add(BOXES + N_BOX_SUMS + NUMBER, whole.room)
    block.write(roots, N_SHAPES, whole.area)
    for k in loop(N_SHAPES):
        masses = [_quarter(maps, blocks.FIRST_SHAPE + k, *corner) for corner in blocks.QUARTERS]
        joined = [box.join([*map(np.sqrt, of)]) for box, of in zip(quarters, masses, strict=True)]
        parts, shortfalls = zip(*joined, strict=True)
        block.add(BOXES + SHORTFALL + k, total(shortfalls))
        block.add(BOXES + WHOLE + k, dot(parts, rooms))
        root, shortfall = whole.join(parts)
        block.add(BOXES + N_BOX_SUMS + SHORTFALL + k, shortfall)
        block.add(BOXES + N_BOX_SUMS + WHOLE + k, root * whole.room)
        block.write(roots, k, root)


def _carry(block: Block, maps: Array, carried: Array) -> None:
    """Write the means over each quarter of a block, or NaN if less than half of it counts."""
    for y, x in blocks.each_index(2, 2):
        area = total(_quarter(maps, blocks.WEIGHT, y, x))
        share = np.where(area >= 2, 1 / area, np.nan)
        for k in loop(carried.shape[1]):
            mean = total(_quarter(maps, blocks.FIRST_SHAPE + k, y, x)) * share
            carried[block.image, k, 2 * block.row + y, x, lanes(block.column)] = mean


def _read_finer(block: Block, finer: Array, maps: Array) -> None:
    """Copy in the maps that ``_carry`` wrote, which begin a pixel sooner than this octave's."""
    for k, y in blocks.each_index(finer.shape[1], BLOCK):
        for x in range(BLOCK):
            further, half = divmod(x + 1, 2)
            run, row = lanes(2 * block.column + further, 2 * LANES), BLOCK * block.row + y + 1
            maps[FINER + k, y, x] = finer[block.image, k, row, half, run][::2]


def _changes_of_relief(level: Level, pool: Pool, totals: np.ndarray) -> np.ndarray:
    """Return what the products with relief would gain if each window were cut out.

    Near a window's edge, a block's background in the whole image includes blocks outside the
    window. Leaving them out shifts the relief of all the block's pixels alike, so the products can
    be put right from the block's totals.
    """
    down, across = map(np.ascontiguousarray, pool.blocks)
    changes = np.zeros((len(down), len(across), N_MAPS, LANES), np.float32)
    _add_changes(level.block_means, totals, down, across, changes)
    return np.einsum("yxkl->kyx", changes).reshape(N_MAPS, -1)


@lane_kernel
def _add_changes(means: Array, totals: Array, down: Array, across: Array, changes: Array) -> None:
    """Add up, in each window, the shift of each block's background times the block's totals."""

    def holds(row: Integer, column: Integer) -> Lanes:
        columns = column + np.arange(LANES)
        inside = (columns >= left) & (columns < left + across.shape[1])
        return inside & (row >= top) & (row < top + down.shape[1])

    for i, j in blocks.each_index(down.shape[0], across.shape[0]):
        top, left = down[i, 0], across[j, 0]
        for y, x in blocks.each_index(down.shape[1], across.shape[1], step=LANES):
            row, column = top + y, left + x
            own = blocks.background_of(means, 0, row, column, is_seen=holds)
            shift = blocks.background_of(means, 0, row, column) - own
            shift, inside = np.where(np.isnan(shift), 0, shift), holds(row, column)
            of_maps = [totals[0, row, k, lanes(column)] for k in range(N_MAPS)]
            # In relief's own square, both factors shift.
            of_maps[blocks.RELIEF] = 2 * of_maps[blocks.RELIEF] + shift * of_maps[blocks.WEIGHT]
            for k, of_map in enumerate(of_maps):
                changes[i, j, k, lanes(0)] += np.where(inside, shift * of_map, 0)
