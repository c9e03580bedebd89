"""The scans that the multifractal extractors share: of a grid, or around a shape's pixels."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.chunks import Part, in_groups, select, slices
from skfractal._kernels.grid import Boxes
from skfractal._kernels.occupied import longest_sides, shape_bounds
from skfractal._kernels.partition import BinnedMasses, Partition, weigh_boxes, weigh_centred_boxes
from skfractal._kernels.stack import Stack, refuse
from skfractal._kernels.two_tones import as_shapes, clean_shapes, find_two_tones
from skfractal.features._scales import WORTH_STORING, sizes_for_shape

_NUMBERS_AT_ONCE = 2**17

Columns = Callable[[Partition], np.ndarray]


class ShapeRule(NamedTuple):
    """How shapes are weighed, once they are rid of strays and ripples."""

    centred_r: tuple[int, ...] = ()
    """The sizes of the boxes centred on a shape's pixels; none if shapes take the grid."""
    fits_sizes: bool = False
    """Whether those sizes are cut down to what each shape has room for."""
    refuses_grey: bool = False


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
    runs = groupby(map(BinnedMasses._make, pieces), key=lambda scan: scan.r.tolist())
    return np.concatenate([masses.rows(list(scans)) for _, scans in runs])


def _measure_patches(stack: Stack, masses: Masses) -> Iterator[Piece]:
    """Yield the finished rows, made a few images at a time while their moments are at hand."""
    stack, sizes = _with_centred_sizes(stack, masses.shapes)

    def measure(part: Part, centred_r: tuple[int, ...] | None) -> np.ndarray:
        alike, r = select(stack, part), np.array(centred_r or masses.grid.r, np.float64)
        n_numbers = prod(stack.shape) * (r ** -len(stack.shape)).sum() + len(r) * len(masses.q)
        few = (select(alike, s) for s in slices(len(alike.pixels), _NUMBERS_AT_ONCE / n_numbers))
        return np.concatenate([masses.rows([_weigh(each, masses.grid, centred_r)]) for each in few])

    yield (in_groups(sizes, measure),)


def _scan_grey(stack: Stack, grid: Boxes, skips_shapes: bool) -> Iterator[Piece]:
    is_shape = clean_shapes(stack)[1] if skips_shapes else np.zeros(len(stack.pixels), bool)
    for one, skip in zip(slices(len(is_shape), 1), is_shape, strict=True):
        yield () if skip else weigh_boxes(select(stack, one), grid)


def _scan_shapes(stack: Stack, grid: Boxes, rule: ShapeRule) -> Iterator[Piece]:
    stack, sizes = _with_centred_sizes(stack, rule)
    for one, centred_r in zip(slices(len(sizes), 1), sizes, strict=True):
        yield () if centred_r is None else _weigh(select(stack, one), grid, centred_r)


def _with_centred_sizes(
    stack: Stack, rule: ShapeRule | None
) -> tuple[Stack, list[tuple[int, ...] | None]]:
    """Clean the shapes, and return the sizes of each one's centred boxes, or None if it is grey."""
    if rule is None:
        return stack, [None] * len(stack.pixels)
    stack, is_shape = clean_shapes(stack)
    if rule.refuses_grey:
        refuse(
            ~is_shape & ~np.equal(*find_two_tones(stack)),
            'edges="centred" is for shapes, which have only 0 and one value above it; '
            "threshold it with preprocess, or leave edges at its default",
        )
    sizes = [rule.centred_r if flag else None for flag in is_shape.tolist()]
    if rule.fits_sizes and is_shape.any():
        sides = longest_sides(shape_bounds(_above_0(stack).pixels)).tolist()
        sizes = [r and sizes_for_shape(r, side) for r, side in zip(sizes, sides, strict=True)]
    return stack, sizes


def _weigh(stack: Stack, grid: Boxes, centred_r: tuple[int, ...] | None) -> BinnedMasses:
    if centred_r:
        return weigh_centred_boxes(_above_0(stack), centred_r)
    return weigh_boxes(stack, grid)


def _above_0(stack: Stack) -> Stack:
    return as_shapes(stack, np.zeros(len(stack.pixels)))
