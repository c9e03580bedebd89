"""From a stack of images to its partition function: on a grid, or around a shape's pixels."""

from collections.abc import Callable, Iterator
from itertools import groupby
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.boxes.grid import Boxes
from skfractal._kernels.boxes.shapes import (
    are_frayed_shapes,
    as_shapes,
    longest_sides,
    shape_bounds,
    two_values,
)
from skfractal._kernels.chunks import select, slices
from skfractal._kernels.masses.centred import weigh_centred_boxes
from skfractal._kernels.masses.partition import BinnedMasses, Partition, weigh_boxes
from skfractal._kernels.stack import Stack, refuse
from skfractal.features._scales import WORTH_STORING, sizes_for_shapes

_NUMBERS_AT_ONCE = 2**17


class Weighing(NamedTuple):
    """How images are cut into boxes."""

    grid: Boxes
    centred_r: tuple[int, ...] = ()
    """The sizes of the boxes centred on a shape's pixels; none if shapes take the grid too."""
    fit_to_shape: bool = False
    """Whether those sizes are cut down to what each shape has room for."""
    only_shapes: bool = False


def partition_scans(
    shape: tuple[int, ...], weighing: Weighing, columns: object, q: tuple[float, ...], *_: object
) -> list[Scan]:
    if prod(shape) < WORTH_STORING:
        return [Scan(_scan_patches, (weighing, len(q)), is_stored=False)]
    # The scan of grey images knows nothing of the rules for shapes, so all extractors share it.
    return [Scan(_scan_shapes, (weighing,)), Scan(_scan_grey, (weighing.grid,))]


def partition_rows(
    found: dict[Scan, list[Piece]],
    shape: tuple[int, ...],
    weighing: Weighing,
    columns: Callable[..., np.ndarray],
    q: tuple[float, ...],
    with_alpha: bool,
    *settings: Any,
) -> np.ndarray:
    """Return ``columns(partition, *settings)`` for each image."""
    scans = [BinnedMasses(*max(pieces, key=len)) for pieces in zip(*found.values(), strict=True)]
    # Stored scans are of one image each, and those of equal sizes are evaluated at once.
    keys = [(len(s.factors) == 1 or -k, s.r.tobytes()) for k, s in enumerate(scans)]
    runs = groupby(zip(keys, scans, strict=True), key=itemgetter(0))
    partitions = (Partition([scan for _, scan in run], q, with_alpha) for _, run in runs)
    return np.concatenate([columns(partition, *settings) for partition in partitions])


def _scan_patches(stack: Stack, weighing: Weighing, n_orders: int) -> Iterator[BinnedMasses]:
    start = 0
    for centred_r, run in groupby(_centred_sizes(stack, weighing)):
        alike = select(stack, slice(start, start := start + len(list(run))))
        r = np.array(centred_r or weighing.grid.r, np.float64)
        n_numbers = prod(stack.shape) * (r ** -len(stack.shape)).sum() + len(r) * n_orders
        for part in slices(len(alike.pixels), _NUMBERS_AT_ONCE / n_numbers):
            yield _weigh(select(alike, part), weighing.grid, centred_r)


def _scan_grey(stack: Stack, grid: Boxes) -> Iterator[Piece]:
    for one, is_shape in zip(slices(len(stack.pixels), 1), _are_shapes(stack), strict=True):
        yield () if is_shape else weigh_boxes(select(stack, one), grid)


def _scan_shapes(stack: Stack, weighing: Weighing) -> Iterator[Piece]:
    each = slices(len(stack.pixels), 1), _are_shapes(stack), _centred_sizes(stack, weighing)
    for one, is_shape, centred_r in zip(*each, strict=True):
        yield _weigh(select(stack, one), weighing.grid, centred_r) if is_shape else ()


def _are_shapes(stack: Stack) -> np.ndarray:
    low, high = two_values(stack)
    return (low == 0) & (high > 0)


def _centred_sizes(stack: Stack, weighing: Weighing) -> list[tuple[int, ...]]:
    """Return the sizes of each image's centred boxes, or none if it takes the grid."""
    sizes: list[tuple[int, ...]] = [()] * len(stack.pixels)
    if not weighing.centred_r:
        return sizes
    low, high = two_values(stack)
    is_shape = (low == 0) & (high > 0)
    if weighing.only_shapes:
        refuse(
            ~is_shape & (low != high),
            'edges="centred" is for shapes, which have only 0 and one value above it; '
            "threshold it with preprocess, or leave edges at its default",
        )
    elif not is_shape.all():
        refuse(
            are_frayed_shapes(stack),
            "it looks like a mask with faint pixels besides, as JPEG leaves, and those would rule "
            "every negative q. Threshold it, such as by preprocess=lambda x: x > x.max() / 2, or "
            'set edges="rescale" to weigh it as a grey image',
        )
    places = np.flatnonzero(is_shape)
    found = [weighing.centred_r] * len(places)
    if len(places) and weighing.fit_to_shape:
        sides = longest_sides(shape_bounds(_above_zero(stack).pixels))
        found = sizes_for_shapes(weighing.centred_r, sides[places])
    for place, its_sizes in zip(places, found, strict=True):
        sizes[place] = its_sizes
    return sizes


def _weigh(stack: Stack, grid: Boxes, centred_r: tuple[int, ...]) -> BinnedMasses:
    if centred_r:
        return weigh_centred_boxes(_above_zero(stack), np.array(centred_r))
    return weigh_boxes(stack, grid)


def _above_zero(stack: Stack) -> Stack:
    return as_shapes(stack, np.zeros(len(stack.pixels)))
