"""From a stack of images to its box counts: of cubes over a surface, or boxes over a shape."""

from functools import reduce
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from skfractal._images.measuring import Piece, Scan
from skfractal._kernels.boxes.cubes import count_cubes, narrow
from skfractal._kernels.boxes.extrema import SLAB_BYTES, Extrema, find_extrema
from skfractal._kernels.boxes.grid import Boxes, refuse_by_size
from skfractal._kernels.boxes.occupied import count_occupied_boxes
from skfractal._kernels.boxes.shapes import as_shapes, longest_sides, shape_bounds, two_values
from skfractal._kernels.chunks import Part, in_groups, select, slices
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


def cube_scans(
    shape: tuple[int, ...], white: BrightnessScale | float, grids: tuple[Boxes, ...], *_: object
) -> list[Scan]:
    is_stored = prod(shape) >= WORTH_STORING
    return [Scan(_scan_extrema, (white, boxes, is_stored), is_stored) for boxes in grids]


def cube_rows(
    found: dict[Scan, list[Piece]],
    shape: tuple[int, ...],
    white: BrightnessScale | float,
    grids: tuple[Boxes, ...],
    pj: float,
    output: Output,
) -> np.ndarray:
    """Count the cubes that cover each image's brightness, averaged over the grids."""
    r = np.array(grids[0].r)
    counts = [
        np.concatenate(
            [count_cubes(Extrema(*rest), to_8_bit, pj / r) for to_8_bit, *rest in pieces]
        )
        for pieces in found.values()
    ]
    return _as_output(reduce(np.add, counts) / len(grids), r, output)


def shape_rows(
    stack: Stack,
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
    shapes = _shapes_of(stack, side)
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


def longest_side_rows(stack: Stack, side: Side) -> np.ndarray:
    """Return the longest side of each picture's shape, as a column."""
    return longest_sides(shape_bounds(_shapes_of(stack, side).pixels))[:, np.newaxis]


def _scan_extrema(
    stack: Stack, white: BrightnessScale | float, boxes: Boxes, one_by_one: bool
) -> list[Piece]:
    n_images = len(stack.pixels)
    ranges = np.full(n_images, white) if isinstance(white, float) else ranges_of(stack, white)
    stack, to_8_bit = narrow(stack, 255 / ranges)
    parts = slices(n_images, 1 if one_by_one else SLAB_BYTES / stack.pixels[0].nbytes)
    return [(to_8_bit[part], *find_extrema(select(stack, part), boxes)) for part in parts]


def _shapes_of(stack: Stack, side: Side) -> Stack:
    thresholds = np.full(len(stack.pixels), 0.0 if stack.is_binary else side.threshold or 0.0)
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
