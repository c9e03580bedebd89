"""The scans that the multifractal extractors share: of a grid, or around a shape's pixels."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.chunks import Part, in_groups, select, slices
from skfractal._kernels.grid import Boxes
from skfractal._kernels.lines import slope_weights
from skfractal._kernels.occupied import longest_sides, shape_bounds
from skfractal._kernels.partition import BinnedMasses, Partition, weigh_boxes, weigh_centred_boxes
from skfractal._kernels.stack import Stack, refuse
from skfractal._kernels.two_tones import as_shapes, clean_shapes, find_two_tones
from skfractal.features._scales import WORTH_STORING, sizes_for_shape

_NUMBERS_AT_ONCE = 2**17

Columns = Callable[[Partition], np.ndarray]
_Centred = tuple[tuple[int, float], ...] | None
"""The sizes of a shape's centred boxes, if any, each with its weight in a slope. None if grey."""


class ShapeRule(NamedTuple):
    """How shapes are weighed, once they are rid of strays and ripples."""

    centred_r: tuple[int, ...] = ()
    """The sizes of the boxes centred on a shape's pixels; none if shapes take the grid."""
    fits_sizes: bool = False
    """Whether those sizes are cut down to what each shape has room for."""
    refuses_grey: bool = False
    fade: float = 0.0
    """Sizes fade in over this share of the side that they need, so that no one row adds them."""


class Masses(NamedTuple):
    """A measurement of the partition function."""

    grid: Boxes
    shapes: ShapeRule | None
    """None if shapes are weighed like any other image."""
    q: tuple[float, ...]
    with_alpha: bool
    columns: Columns

    def rows(self, scans: list[BinnedMasses]) -> np.ndarray:
        return self.columns(Partition(scans, self.q, self.with_alpha))


def mass_scans(shape: tuple[int, ...], masses: Masses) -> list[Scan]:
    """List the scans. That of grey images knows no rule for shapes, so all extractors share it."""
    grid, rule = masses.grid, masses.shapes
    if prod(shape) < WORTH_STORING:
        return [Scan(_measure_patches, (masses,), is_stored=False)]
    grey = Scan(_scan_grey, (grid, rule is not None))
    return [grey] if rule is None else [Scan(_scan_shapes, (grid, rule)), grey]


def mass_rows(
    found: dict[Scan, Iterable[Piece]], shape: tuple[int, ...], masses: Masses
) -> np.ndarray:
    """Return the row of each image, from whichever of its scans is not empty."""
    pieces = [max(each, key=len) for each in zip(*found.values(), strict=True)]
    if prod(shape) < WORTH_STORING:
        return pieces[0][0]
    runs = groupby(
        map(BinnedMasses._make, pieces), lambda s: (s.r.tolist(), s.slope_weights.tolist())
    )
    return np.concatenate([masses.rows(list(scans)) for _, scans in runs])


def _measure_patches(stack: Stack, masses: Masses) -> Iterator[Piece]:
    """Yield the finished rows, made a few images at a time while their moments are at hand."""
    stack, sizes = _with_centred_sizes(stack, masses.shapes)

    def measure(part: Part, centred: _Centred) -> np.ndarray:
        alike, r = (
            select(stack, part),
            np.array(list(dict(centred or ()) or masses.grid.r), np.float64),
        )
        n_numbers = prod(stack.shape) * (r ** -len(stack.shape)).sum() + len(r) * len(masses.q)
        few = (select(alike, s) for s in slices(len(alike.pixels), _NUMBERS_AT_ONCE / n_numbers))
        return np.concatenate([masses.rows([_weigh(each, masses.grid, centred)]) for each in few])

    yield (in_groups(sizes, measure),)


def _scan_grey(stack: Stack, grid: Boxes, skips_shapes: bool) -> Iterator[Piece]:
    is_shape = clean_shapes(stack)[1] if skips_shapes else np.zeros(len(stack.pixels), bool)
    for one, skip in zip(slices(len(is_shape), 1), is_shape, strict=True):
        yield () if skip else weigh_boxes(select(stack, one), grid)


def _scan_shapes(stack: Stack, grid: Boxes, rule: ShapeRule) -> Iterator[Piece]:
    stack, sizes = _with_centred_sizes(stack, rule)
    for one, centred in zip(slices(len(sizes), 1), sizes, strict=True):
        yield () if centred is None else _weigh(select(stack, one), grid, centred)


def _with_centred_sizes(stack: Stack, rule: ShapeRule | None) -> tuple[Stack, list[_Centred]]:
    """Clean the shapes, and return the sizes of each one's centred boxes."""
    if rule is None:
        return stack, [None] * len(stack.pixels)
    stack, is_shape = clean_shapes(stack)
    if rule.refuses_grey:
        refuse(
            ~is_shape & ~np.equal(*find_two_tones(stack)),
            'edges="centred" is for shapes, which have only 0 and one value above it; '
            "threshold it with preprocess, or leave edges at its default",
        )
    sides = np.zeros(len(is_shape), np.int64)
    if rule.fits_sizes and is_shape.any():
        sides = longest_sides(shape_bounds(_above_0(stack).pixels))
    each = zip(sides.tolist(), is_shape.tolist(), strict=True)
    return stack, [_sizes_for(side, rule) if flag else None for side, flag in each]


@lru_cache(maxsize=1024)
def _sizes_for(side: int, rule: ShapeRule) -> _Centred:
    """Blend the slope over the sizes that fit a shape with that over those that nearly do."""
    sizes = nearly = rule.centred_r
    if rule.fits_sizes:
        sizes, nearly = [sizes_for_shape(sizes, n) for n in (side, int(side / (1 - rule.fade)))]
    if nearly == sizes or nearly[0] == 1:  # a tiny shape has every size, so one more is no jump
        return tuple(zip(sizes, slope_weights(sizes), strict=True)) if sizes else ()
    r, share = np.union1d(sizes, nearly), 1 - (1 - side / (2 * nearly[-1])) / rule.fade
    weights = np.zeros(len(r))
    weights[r.searchsorted(sizes)] = (1 - share) * slope_weights(sizes)
    weights[r.searchsorted(nearly)] += share * slope_weights(nearly)
    return tuple(zip(r.tolist(), weights, strict=True))


def _weigh(stack: Stack, grid: Boxes, centred: _Centred) -> BinnedMasses:
    if centred:
        return weigh_centred_boxes(_above_0(stack), dict(centred))
    return weigh_boxes(stack, grid)


def _above_0(stack: Stack) -> Stack:
    return as_shapes(stack, np.zeros(len(stack.pixels)))
