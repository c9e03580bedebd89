"""From a batch of pictures to its box counts: of cubes over a surface, or boxes over a shape."""

from functools import reduce
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from skfractal._images.batch import Batch
from skfractal._kernels.boxes.cubes import count_cubes, narrow
from skfractal._kernels.boxes.extrema import SLAB_BYTES, Extrema, find_extrema
from skfractal._kernels.boxes.grid import Boxes, refuse_by_size
from skfractal._kernels.boxes.occupied import count_occupied_boxes
from skfractal._kernels.boxes.shapes import as_shapes, longest_sides, shape_bounds, two_values
from skfractal._kernels.chunks import Part, in_chunks, in_groups, select
from skfractal._kernels.lines import fit_lines, fit_slopes
from skfractal._kernels.stack import Stack, refuse
from skfractal.features._brightness_scale import BrightnessScale, ranges_of
from skfractal.features._scales import WORTH_STORING, sizes_for_shapes

Output = Literal["log_counts", "counts", "dimension", "fluctuations", "r2"]
Edges = Literal["auto", "rescale", "keep"]

_GOLDEN_SHARE = (5**0.5 - 1) / 2


class Side(NamedTuple):
    """Which pixels of an image are its shape."""

    threshold: float | None
    is_dark: bool


def cube_rows(
    batch: Batch,
    white: BrightnessScale | float,
    grids: tuple[Boxes, ...],
    pj: float,
    output: Output,
) -> np.ndarray:
    """Count the cubes that cover each picture's brightness, averaged over the grids."""
    ranges = np.full(len(batch), white) if isinstance(white, float) else ranges_of(batch, white)
    r = np.array(grids[0].r)

    def from_scans(part: Part, data_range: float) -> np.ndarray:
        alike = batch.only(np.arange(len(batch))[part].tolist())
        counts = np.zeros((len(alike), len(r)))
        for boxes in grids:
            for i, (to_8_bit, *extrema) in enumerate(alike.scan(_scan_each, boxes, data_range)):
                counts[i] += count_cubes(Extrema(*extrema), to_8_bit, pj / r)[0]
        return counts

    if prod(batch.shape) >= WORTH_STORING:
        return _as_output(in_groups(ranges.tolist(), from_scans) / len(grids), r, output)

    stack, to_8_bit = narrow(batch.grey, 255 / ranges)

    def from_pixels(chunk: slice) -> np.ndarray:
        extrema = (find_extrema(select(stack, chunk), boxes) for boxes in grids)
        return reduce(np.add, (count_cubes(found, to_8_bit[chunk], pj / r) for found in extrema))

    counts = np.concatenate(in_chunks(len(batch), SLAB_BYTES / stack.pixels[0].nbytes, from_pixels))
    return _as_output(counts / len(grids), r, output)


def shape_rows(
    batch: Batch,
    side: Side,
    r: tuple[int, ...],
    default_sizes: bool,
    edges: Edges,
    n_offsets: int,
    output: Output,
) -> np.ndarray:
    """Count the boxes that each picture's shape occupies, averaged over shifted grids.

    With the default sizes, each grid is shifted by another share of its box. Grids that all start
    at the shape's corner would err alike, which tilts the line.
    """
    shapes = _shapes_of(batch, side)
    rule: Literal["shape", "rescale", "keep"] = "shape" if edges == "auto" else edges
    bounds = shape_bounds(shapes.pixels)

    def count(part: Part, sizes: tuple[int, ...]) -> np.ndarray:
        alike, r = select(shapes, part), np.array(sizes)
        first = np.arange(len(r)) * (_GOLDEN_SHARE * default_sizes)
        counts = np.zeros((len(alike.pixels), len(r)))
        for k in range(n_offsets):
            counts += count_occupied_boxes(
                alike, r, rule, (first + k / n_offsets) % 1, bounds[part]
            )
        return _as_output(counts / n_offsets, r, output)

    if default_sizes and output in ("dimension", "r2"):  # no column is tied to a size
        return in_groups(sizes_for_shapes(r, longest_sides(bounds)), count)
    return count(slice(None), r)


def longest_side_rows(batch: Batch, side: Side) -> np.ndarray:
    """Return the longest side of each picture's shape, as a column."""
    return longest_sides(shape_bounds(_shapes_of(batch, side).pixels))[:, np.newaxis]


def _scan_each(batch: Batch, boxes: Boxes, data_range: float) -> list[tuple[np.ndarray, ...]]:
    stack, to_8_bit = narrow(batch.grey, np.full(len(batch), 255 / data_range))
    return in_chunks(
        len(batch), 1, lambda one: (to_8_bit[one], *find_extrema(select(stack, one), boxes))
    )


def _shapes_of(batch: Batch, side: Side) -> Stack:
    stack = batch.grey
    thresholds = np.full(len(batch), 0.0 if stack.is_binary else side.threshold or 0.0)
    if not stack.is_binary and side.threshold is None:
        low, high = two_values(stack)
        refuse(
            np.isnan(low),
            'it has more than two values, so method="binary" needs a threshold, such as half of '
            "white for a mask that was saved as JPEG or resized",
        )
        thresholds = np.where(low < high, low, 0)
    return as_shapes(stack, thresholds, side.is_dark)


def _as_output(counts: np.ndarray, r: np.ndarray, output: Output) -> np.ndarray:
    if output == "counts":
        return counts
    refuse_by_size(
        counts == 0,
        r,
        "no box of size {size} that counts holds any of a shape, above the threshold",
    )
    if output == "log_counts":
        return np.log(counts)
    if output == "dimension":
        return fit_slopes(r, np.log(counts[:, :1] / counts))[:, np.newaxis]
    lines = fit_lines(r, np.log(counts))
    return lines.residuals if output == "fluctuations" else lines.r_squared[:, np.newaxis]
