"""The kernels that measure the local shape of a surface, and sum the measures over 4 × 4 blocks.

Each lane is a block, so no sum crosses lanes. In a surface, NaN is a hidden pixel. Rows are padded
so that the last lanes stay inside them, and what those lanes compute is thrown away.
"""

from itertools import product
from typing import Any

import numpy as np

from skfractal._kernels.octaves.local_shapes import SHAPES, derivatives_of, shapes_of
from skfractal._runtime.lanes import LANE_NUMBERS, LANES, lane_kernel, lanes, loop, scratch

MEASURES = (*SHAPES, "alignment", "relief")
N_SHAPES = len(SHAPES)
N_CARRIED = 3
"""The first shapes, edges and ridges, are carried to the next octave and compared with it."""

BLOCK = 4
"""The side of the box over which alignment and background are taken."""
MARGIN = 2
"""The border that is not measured: a pixel for smoothing and one for the derivatives."""
SURROUNDINGS = 2
"""The background of a block is the mean of the blocks up to this far from it."""

# The maps of a block's pixels. WEIGHT is 1 where a pixel counts; elsewhere every map is 0.
WEIGHT, FIRST_SHAPE = 0, 1
ALIGNMENT, RELIEF, FINER = range(FIRST_SHAPE + N_SHAPES, FIRST_SHAPE + N_SHAPES + 3)
N_MAPS = FINER + N_CARRIED

# The sums of a block begin with the products of its maps: the lower triangle, row by row.
N_PRODUCTS = N_MAPS * (N_MAPS + 1) // 2
VERTICAL, DIAGONAL, TONE, BOXES = range(N_PRODUCTS, N_PRODUCTS + 4)
# Then, for each size of box and each shape: how far √mass in the quarters falls short of √mass in
# the box, and the latter. Last comes the number of boxes.
SHORTFALL, WHOLE, NUMBER, N_BOX_SUMS = 0, N_SHAPES, 2 * N_SHAPES, 2 * N_SHAPES + 1
N_BLOCK_SUMS = BOXES + 2 * N_BOX_SUMS

SPARE_COLUMNS = 2 * LANES
"""The padding of an array that has a column for each block."""

_QUARTERS = tuple(product((0, 1), repeat=2))
PIXELS = tuple(product(range(BLOCK), repeat=2))


def product_index(higher: Any, lower: Any) -> Any:
    """Return where the product of two maps is among the sums."""
    return higher * (higher + 1) // 2 + lower


@lane_kernel
def measure_blocks(
    filled: Any,
    unfilled: Any,
    smoothed: Any,
    block_means: Any,
    finer: Any,
    carried: Any,
    roots: Any,
    drawn: Any,
    totals: Any,
    *pooling: Any,
) -> None:
    """Measure every block of one octave, and add its sums where ``pooling`` says; see ``_Adder``.

    ``unfilled`` is the surface before its gaps were filled, or None if nothing is hidden.
    ``finer`` is what the octave before wrote into ``carried``; either may hold no maps. ``roots``
    receives √(mass × area) of each shape, and the area. ``drawn``, unless None, receives the maps,
    and ``totals`` the sums over each block of as many maps as it has room for.
    """
    masked = unfilled is not None
    n_images, n_rows, _, padded_columns = roots.shape
    patch, maps = scratch(BLOCK + 2, BLOCK + 2), scratch(N_MAPS, BLOCK, BLOCK)
    for k in loop(N_CARRIED):  # for the totals of an octave that has no finer one
        for y, x in PIXELS:
            maps[FINER + k, y, x] = 0
    for image in loop(n_images):
        for row in loop(n_rows):
            for column in loop(padded_columns - SPARE_COLUMNS, LANES):
                place = image, row, column
                add = _Adder(place, *pooling)
                read_patch(filled, place, smoothed, patch)
                _read_finer(finer, place, maps)
                if masked:
                    _find_wanted(unfilled, place, finer.shape[1], maps)
                vertical, diagonal = _measure_shapes(patch, masked, maps)
                add(VERTICAL, vertical)
                add(DIAGONAL, diagonal)
                length = np.sqrt(vertical * vertical + diagonal * diagonal)
                background = background_of(block_means, place)
                add(TONE, _measure_context(patch, length, background, masked, finer.shape[1], maps))
                _add_products(maps, FINER + finer.shape[1], add)
                _add_small_boxes(maps, masked, place, roots, add)
                _carry(maps, place, carried)
                for k in loop(totals.shape[2]):
                    totals[image, row, k, lanes(column)] = _total(
                        [maps[k, y, x] for y, x in PIXELS]
                    )
                if drawn is not None:
                    _draw(maps, place, drawn)


@lane_kernel
def measure_large_boxes(roots: Any, areas: Any, side: Any, *pooling: Any) -> None:
    """Compare boxes of ``side`` blocks with boxes twice as large, whose roots then replace theirs.

    Large boxes are taken at every block, as they are few and one grid would favour a corner.
    ``areas`` is ``roots`` again, or None if nothing is hidden.
    """
    n_images, n_rows, _, padded_columns = roots.shape
    for image in loop(n_images):
        for row in loop(n_rows - 2 * side + 1):
            for column in loop(padded_columns - SPARE_COLUMNS, LANES):
                add = _Adder((image, row, column), *pooling)
                corners = [(row + y * side, lanes(column + x * side)) for y, x in _QUARTERS]
                if areas is None:
                    box = _Box([1.0] * 4, 4)
                else:
                    full = (2 * BLOCK * side) * (2 * BLOCK * side)
                    box = _Box([areas[image, y, N_SHAPES, x] for y, x in corners], full)
                    areas[image, row, N_SHAPES, lanes(column)] = box.area
                add(NUMBER, box.room)
                for k in loop(N_SHAPES):
                    root, shortfall = box.join([roots[image, y, k, x] for y, x in corners])
                    add(SHORTFALL + k, shortfall)
                    add(WHOLE + k, root * box.room)
                    roots[image, row, k, lanes(column)] = root


class _Adder:
    """Adds to the sums of the blocks at one place.

    ``sums`` is (image, slot, sum, column). Each row of blocks goes to the slot that ``slots`` gives
    it. Columns outside ``first`` to ``stop`` are left out, and the rest stay apart if ``apart`` is
    1, or share one set of lanes if it is 0.
    """

    def __init__(
        self, place: Any, sums: Any, slots: Any, first: Any, stop: Any, apart: Any
    ) -> None:
        image, row, column = place
        self._sums, self._slot, self._lanes = sums, (image, slots[row]), lanes(column * apart)
        self._wanted = (column + LANE_NUMBERS >= first) & (column + LANE_NUMBERS < stop)

    def __call__(self, index: Any, value: Any) -> None:
        self._sums[(*self._slot, index, self._lanes)] += np.where(self._wanted, value, 0)


class _Box:
    """Four quarters, of the given visible areas, in a box whose full area is ``full``.

    A box counts if half of it is visible. With quarters missing it has less room to be uneven, and
    counts for that much less, as in Bessel's correction.
    """

    def __init__(self, areas: list[Any], full: Any) -> None:
        self.area = _total(areas)
        room = (1 - dot(areas, areas) / (self.area * self.area)) / 0.75
        self._counts = 2 * self.area >= full
        self.room = np.where(self._counts, room, 0)
        self._enlargements = [self.area / np.maximum(area, 1) for area in areas]

    def join(self, roots: list[Any]) -> tuple[Any, Any]:
        """Return the box's √(mass × area) from its quarters', and how far those fall short."""
        root = np.sqrt(dot([root * root for root in roots], self._enlargements))
        return root, np.where(self._counts, root - _total(roots), 0)


def _total(terms: list[Any]) -> Any:
    """Add in pairs, so that the additions need not wait for each other."""
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]


def dot(first: list[Any], second: list[Any]) -> Any:
    """Sum the products of two lists, lane by lane."""
    products = [a * b for a, b in zip(first, second, strict=True)]
    return sum(products[1:], products[0])


def pixels_of_row(surface: Any, image: Any, y: Any, x: Any) -> list[Any]:
    """Return the four pixels from x on, for one block after another."""
    run = surface[image, y, lanes(x, BLOCK * LANES)]
    return [run[offset::BLOCK] for offset in range(BLOCK)]


def read_patch(surface: Any, place: Any, smoothed: Any, patch: Any) -> None:
    """Read a block and the pixels round it, weighed by [1, 2, 1] / 4 both ways if ``smoothed``."""

    def smooth(before: Any, middle: Any, after: Any) -> Any:
        return np.where(smoothed != 0, (before + after) * 0.25 + middle * 0.5, middle)

    image, row, column = place
    across = scratch(BLOCK + 2 * MARGIN, BLOCK + 2)
    for y in loop(BLOCK + 2 * MARGIN):
        pixels = pixels_of_row(surface, image, BLOCK * row + y, BLOCK * column)
        pixels += pixels_of_row(surface, image, BLOCK * row + y, BLOCK * (column + 1))
        for x in range(BLOCK + 2):
            across[y, x] = smooth(*pixels[x : x + 3])
    for y in loop(BLOCK + 2):
        for x in loop(BLOCK + 2):
            patch[y, x] = smooth(across[y, x], across[y + 1, x], across[y + 2, x])


def _read_finer(finer: Any, place: Any, maps: Any) -> None:
    """The finer octave's margin is half as wide, so its maps begin one pixel sooner."""
    image, row, column = place
    for k in loop(finer.shape[1]):
        for y in loop(BLOCK):
            for x in range(BLOCK):
                block, half = divmod(x + 1, 2)
                run = lanes(2 * column + block, 2 * LANES)
                maps[FINER + k, y, x] = finer[image, k, BLOCK * row + y + 1, half, run][::2]


def _find_wanted(unfilled: Any, place: Any, n_finer: Any, maps: Any) -> None:
    """Set WEIGHT to NaN where a pixel is hidden, at this octave or the finer one."""
    image, row, column = place
    for y in loop(BLOCK):
        pixels = pixels_of_row(unfilled, image, BLOCK * row + MARGIN + y, BLOCK * column + MARGIN)
        for x in range(BLOCK):
            maps[WEIGHT, y, x] = pixels[x]
        for k in loop(n_finer):
            for x in loop(BLOCK):
                maps[WEIGHT, y, x] += maps[FINER + k, y, x]


def _measure_shapes(patch: Any, masked: bool, maps: Any) -> tuple[Any, Any]:
    """Write WEIGHT and the shapes, and return the sums of slope × cos 2θ and slope × sin 2θ."""
    direction = scratch(2)
    direction[0] = direction[1] = 0
    for y in loop(BLOCK):
        for x in loop(BLOCK):
            derivatives = derivatives_of(
                [[patch[y + i, x + j] for j in range(3)] for i in range(3)]
            )
            if masked:
                hidden = np.isnan(_total([maps[WEIGHT, y, x], *derivatives[2:]]))
                derivatives = [np.where(hidden, 0, derivative) for derivative in derivatives]
            maps[WEIGHT, y, x] = np.where(hidden, 0, 1) if masked else 1
            shapes, vertical, diagonal = shapes_of(*derivatives)
            for k, shape in enumerate(shapes):
                maps[FIRST_SHAPE + k, y, x] = shape
            direction[0] += vertical
            direction[1] += diagonal
    return direction[0], direction[1]


def background_of(block_means: Any, place: Any, is_seen: Any = None) -> Any:
    """Average the known blocks round each, or only those where ``is_seen(row, column)``.

    ``block_means`` has a border of NaN.
    """
    image, row, column = place
    sums = scratch(2)
    sums[0] = sums[1] = 0
    for y in loop(2 * SURROUNDINGS + 1):
        for x in loop(2 * SURROUNDINGS + 1):
            mean = block_means[image, row + y, lanes(column + x)]
            if is_seen:
                seen = is_seen(row + y - SURROUNDINGS, column + x - SURROUNDINGS + LANE_NUMBERS)
                mean = np.where(seen, mean, np.nan)
            sums[0] += np.where(np.isnan(mean), 0, mean)
            sums[1] += np.where(np.isnan(mean), 0, 1)
    return sums[0] / sums[1]


def _measure_context(
    patch: Any, length: Any, background: Any, masked: bool, n_finer: Any, maps: Any
) -> Any:
    """Write the maps that depend on a pixel's block, and return the sum of its brightness.

    ALIGNMENT is the block's slope, less what crossing edges cancel. RELIEF is the pixel's height
    above the block's background.
    """
    area = _total([maps[WEIGHT, y, x] for y, x in PIXELS]) if masked else BLOCK**2
    alignment, tone = length / area, scratch(1)
    tone[0] = 0
    for y in loop(BLOCK):
        for x in loop(BLOCK):
            counts = maps[WEIGHT, y, x] > 0 if masked else True
            relief = np.where(np.isnan(background), 0, patch[y + 1, x + 1] - background)
            maps[ALIGNMENT, y, x] = np.where(counts, alignment, 0)
            maps[RELIEF, y, x] = np.where(counts, relief, 0)
            tone[0] += np.where(counts, patch[y + 1, x + 1], 0)
            if masked:
                for k in loop(n_finer):
                    maps[FINER + k, y, x] = np.where(counts, maps[FINER + k, y, x], 0)
    return tone[0]


def _add_products(maps: Any, n_maps: Any, add: _Adder) -> None:
    for i in loop(n_maps):
        held = [maps[i, y, x] for y, x in PIXELS]
        for j in loop(i + 1):
            other = [maps[j, y, x] for y, x in PIXELS]
            halves = dot(held[:8], other[:8]), dot(held[8:], other[8:])
            add(product_index(i, j), halves[0] + halves[1])


def _quarter(maps: Any, k: Any, y: Any, x: Any) -> list[Any]:
    """Return the pixels of one quarter of a block."""
    return [maps[k, 2 * y + i, 2 * x + j] for i, j in _QUARTERS]


def _add_small_boxes(maps: Any, masked: bool, place: Any, roots: Any, add: _Adder) -> None:
    """Compare pixels with the quarters of their block, and those with the block."""
    image, row, column = place
    areas = [_quarter(maps, WEIGHT, *corner) if masked else [1.0] * 4 for corner in _QUARTERS]
    quarters = [_Box(pixels, 4) for pixels in areas]
    rooms = [quarter.room for quarter in quarters]
    block = _Box([quarter.area for quarter in quarters], BLOCK**2)
    add(BOXES + NUMBER, _total(rooms))
    add(BOXES + N_BOX_SUMS + NUMBER, block.room)
    roots[image, row, N_SHAPES, lanes(column)] = block.area
    for k in loop(N_SHAPES):
        joined = [
            quarter.join([np.sqrt(mass) for mass in _quarter(maps, FIRST_SHAPE + k, *corner)])
            for quarter, corner in zip(quarters, _QUARTERS, strict=True)
        ]
        parts, shortfalls = map(list, zip(*joined, strict=True))
        add(BOXES + SHORTFALL + k, _total(shortfalls))
        add(BOXES + WHOLE + k, dot(parts, rooms))
        root, shortfall = block.join(parts)
        add(BOXES + N_BOX_SUMS + SHORTFALL + k, shortfall)
        add(BOXES + N_BOX_SUMS + WHOLE + k, root * block.room)
        roots[image, row, k, lanes(column)] = root


def _carry(maps: Any, place: Any, carried: Any) -> None:
    """Write the means over each quarter of a block, or NaN if less than half of it counts."""
    image, row, column = place
    for y in loop(2):
        for x in loop(2):
            area = _total(_quarter(maps, WEIGHT, y, x))
            share = np.where(area >= 2, 1 / area, np.nan)
            for k in loop(carried.shape[1]):
                mean = _total(_quarter(maps, FIRST_SHAPE + k, y, x)) * share
                carried[image, k, 2 * row + y, x, lanes(column)] = mean


def _draw(maps: Any, place: Any, drawn: Any) -> None:
    image, row, column = place
    for k in loop(FINER):
        for y in loop(BLOCK):
            for x in loop(BLOCK):
                drawn[image, k, row, y, x, lanes(column)] = maps[k, y, x]
