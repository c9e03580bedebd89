"""From a batch of pictures to its partition function: on a grid, or around a shape's pixels."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from skfractal._images.batch import Batch
from skfractal._kernels.boxes.grid import Boxes
from skfractal._kernels.boxes.shapes import (
    are_frayed_shapes,
    as_shapes,
    longest_sides,
    shape_bounds,
    two_values,
)
from skfractal._kernels.chunks import Part, in_chunks, in_groups, select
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


def partition_rows(
    batch: Batch,
    weighing: Weighing,
    columns: Callable[..., np.ndarray],
    q: tuple[float, ...],
    with_alpha: bool,
    *settings: Any,
) -> np.ndarray:
    """Return ``columns(partition, *settings)`` for each picture."""

    def evaluate(scans: list[BinnedMasses]) -> np.ndarray:
        return columns(Partition(scans, q, with_alpha), *settings)

    if prod(batch.shape) < WORTH_STORING:
        stack = batch.grey

        def measure_alike(part: Part, centred_r: tuple[int, ...]) -> np.ndarray:
            alike, r = select(stack, part), np.array(centred_r or weighing.grid.r, np.float64)
            n_numbers = prod(batch.shape) * (r ** -len(batch.shape)).sum() + len(r) * len(q)
            rows = in_chunks(
                len(alike.pixels),
                _NUMBERS_AT_ONCE / n_numbers,
                lambda chunk: evaluate([_weigh(select(alike, chunk), weighing.grid, centred_r)]),
            )
            return np.concatenate(rows)

        return in_groups(_centred_sizes(stack, weighing), measure_alike)

    def from_scans(part: Part, centred_r: tuple[int, ...]) -> np.ndarray:
        alike = batch.only(np.arange(len(batch))[part].tolist())
        # The scan knows nothing of the rules for shapes, so all extractors share that of a grid.
        scans = alike.scan(_scan_each, weighing.grid, centred_r)
        return evaluate([BinnedMasses(*arrays) for arrays in scans])

    if not weighing.centred_r:
        return from_scans(slice(None), ())
    sizes = [tuple(found.tolist()) for (found,) in batch.scan(_scan_centred_sizes, weighing)]
    return in_groups(sizes, from_scans)


def _scan_each(batch: Batch, grid: Boxes, centred_r: tuple[int, ...]) -> list[BinnedMasses]:
    stack = batch.grey
    return in_chunks(len(batch), 1, lambda one: _weigh(select(stack, one), grid, centred_r))


def _scan_centred_sizes(batch: Batch, weighing: Weighing) -> list[tuple[np.ndarray]]:
    sizes = _centred_sizes(batch.grey, weighing)
    return [(np.array(its_sizes, np.int64),) for its_sizes in sizes]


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
