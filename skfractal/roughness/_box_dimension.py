"""The box dimension of a shape or of its outline, in one to three dimensions.

Boxes are counted at every offset of their grid, so where the shape lies and which way it faces do
not matter. Dilated by a box of side r, a fractal drawn with lines of width w has an area that goes
as (r + w) ** (ndim − D). Where that law does not hold, the dimension is the plain slope.
"""

from collections.abc import Collection
from functools import lru_cache, reduce
from math import exp, log, log2, nan
from typing import NamedTuple

import numpy as np

from skfractal._kernels.roughness import gliding_boxes, power_law
from skfractal._kernels.roughness.gliding_boxes import Bitmap, dilate, find_strays, pack, unpack
from skfractal._kernels.roughness.power_law import NO_WIDTH, SCALES, fit_lines, ramp
from skfractal._kernels.stack import Stack
from skfractal.roughness._result import ScalingFit

_WIDTHS = 2 * 2 ** (np.arange(-8, 41) / 8) - 2
"""From −1, for a line that cuts every corner, through 0 to 62 pixels."""
_N_PLAIN_SIZES = 12
"""The plain slope is from 2 to 64 pixels."""
_LARGEST_CUBE = 32
_LEAST_LENGTH = 36
"""Shorter shapes get the boxes of one so long."""


class _Counts(NamedTuple):
    """Box counts, and the curve that was fitted to those in ``span``."""

    sizes: np.ndarray
    counts: np.ndarray
    fitted: np.ndarray
    span: slice
    slope: float
    holds: bool = True
    width: float = 0.0
    is_exact: bool = False


def fit_shape(
    stack: Stack,
    outline: bool,
    size_range: tuple[float, float] | None,
    corrections: Collection[str],
) -> ScalingFit:
    """Fit a stack of one shape, in pixels."""
    shape = stack.pixels[0]
    usual = _LARGEST_CUBE if shape.ndim == 3 else max(*shape.shape, _LEAST_LENGTH) // 4
    wanted = max(usual, size_range[1] if size_range else 0)
    largest = int(min(wanted, 2 * min(shape.shape)))  # room to grow is paid for on every axis
    bitmap, region = pack(shape, largest + 2), None
    if stack.visible is not None or outline:
        visible = np.broadcast_to(True, shape.shape) if stack.visible is None else stack.visible[0]
        region = pack(visible, largest + 2)

    def count(words: np.ndarray) -> _Counts:
        marks, seen = Bitmap(words, bitmap.strides), region
        if outline and region is not None:
            marks, seen = _trace_outline(marks, region), _corners(region)
        bounds = np.empty((2, shape.ndim), np.int64)
        gliding_boxes.find_bounds(*marks, bounds)
        if bounds[1, 0] <= 0:
            raise ValueError(
                "shape and background never meet, so there is no outline"
                if outline
                else "no pixel is on the chosen side of the threshold, so there is no shape"
            )
        seen = None if stack.visible is None else seen
        return _count(marks, seen, bounds, largest, size_range, "width" in corrections)

    # Each stray needs a box of every size, so a few would outnumber the large boxes. But where
    # they are much of the shape, it is a dust, and they belong to it.
    n_strays, dust = 0, 1.0
    if "strays" in corrections and shape.ndim > 1:
        strays, n_strays, n_pixels = find_strays(*bitmap)
        if outline and region is not None:
            pinholes, n_pinholes, _ = find_strays(region.words ^ bitmap.words, bitmap.strides)
            strays, n_strays = strays | pinholes, n_strays + n_pinholes
        dust = ramp(n_strays / max(n_pixels, 1), 0.1, 0.25) if n_strays else 1.0
    found = count(bitmap.words ^ strays if dust < 1 else bitmap.words)
    if 0 < dust < 1:
        slope = found.slope + dust * (count(bitmap.words).slope - found.slope)
        found = found._replace(slope=slope, holds=False, is_exact=False)

    # Exact counts should not differ from an exact dimension by the rounding of logarithms.
    dimension = min(max(round(-found.slope, 9), 0.0), float(shape.ndim)) + 0.0  # never −0.0
    low, high = float(found.sizes[found.span.start]), float(found.sizes[found.span.stop - 1])
    return ScalingFit(
        dimension=dimension,
        interval=(dimension, dimension) if found.is_exact else (nan, nan),
        hurst=nan,
        scale_range=(low, high),
        verdict="scales" if found.holds and high >= 4 * low else "no scaling",
        kind="outline" if outline else "shape",
        scales=found.sizes,
        values=found.counts,
        fitted=found.fitted,
        slope=found.slope,
        n_strays=n_strays if dust < 1 else 0,
        errors=0 * found.counts if found.is_exact else found.counts**-0.5,
        width=round(found.width, 2) + 0.0,
    )


def _corners(bitmap: Bitmap) -> Bitmap:
    """Mark the corners of the marked pixels."""
    return Bitmap(dilate(*bitmap, SCALES[:2], np.empty(2)), bitmap.strides)


def _trace_outline(shape: Bitmap, region: Bitmap) -> Bitmap:
    """Mark the corners between pixels at which shape and background meet.

    Unlike a ring of border pixels, these corners are hit by as many boxes as the true edge is, at
    every size. The frame of the image and the edge of a mask are no outline.
    """
    background = Bitmap(region.words ^ shape.words, shape.strides)
    return Bitmap(_corners(shape).words & _corners(background).words, shape.strides)


def _count(
    bitmap: Bitmap,
    region: Bitmap | None,
    bounds: np.ndarray,
    largest: int,
    size_range: tuple[float, float] | None,
    with_width: bool,
) -> _Counts:
    """Count boxes at every offset, and fit the counts."""
    ndim, length = len(bitmap.strides), max(*bounds[1].tolist(), _LEAST_LENGTH)
    sizes = power_law.scales_up_to(largest if size_range else min(largest, (length - 1) // 4))
    areas, seen = np.empty(len(sizes)), np.zeros(len(sizes))
    dilate(*bitmap, sizes, areas)
    if exact := _count_on_own_grid(bitmap, bounds, areas.item(0), size_range):
        return exact
    if region is not None:
        dilate(*pack(unpack(region, *bounds), largest), sizes, seen)
    solidity = ramp(log2(areas[1] / areas[0]), 0.1, 0.02)
    gliding_boxes.allow_for_edges(sizes, bounds[1], solidity, areas, seen)

    scales = sizes.astype(np.float64)
    span, plain_span = slice(1, len(sizes)), slice(1, min(len(sizes), _N_PLAIN_SIZES))
    weights = np.minimum(length / 12 / scales - 1 / 3, 1)  # boxes near the shape's size fade out
    if size_range:
        span = plain_span = power_law.scales_within(sizes, size_range)
        weights, with_width = np.ones(len(sizes)), False
    widths = _WIDTHS if with_width else NO_WIDTH
    growth, intercept, width, residual = fit_lines(sizes[span], areas[span], weights[span], widths)
    plain = fit_lines(sizes[plain_span], areas[plain_span], weights[plain_span], NO_WIDTH)
    # The counts of a nearly solid shape cannot bend much, so they must bend less to scale.
    tolerance = min(0.008 + 0.04 * max(growth, 0), 0.03)
    trust = ramp(residual / tolerance, 1.5, 0.75) * ramp(width / length, 0.025, 0.015)
    slope = plain[0] + trust * (growth - plain[0]) - ndim
    if trust < 0.5:
        span, (growth, intercept, width, _) = plain_span, plain
    fitted = exp(intercept) * np.maximum(scales + width, 0.1) ** growth
    holds, stop = trust >= 0.5 or slope < 0.05 - ndim, span.stop
    may_shorten = holds and not size_range
    while may_shorten and stop > 3 and abs(areas[stop - 1] / fitted[stop - 1] - 1) > 0.05:
        stop -= 1
    boxes, span = scales**ndim, slice(span.start, stop)
    return _Counts(scales, areas / boxes, fitted / boxes, span, slope, holds, width)


def _count_on_own_grid(
    bitmap: Bitmap, bounds: np.ndarray, n_pixels: float, size_range: tuple[float, float] | None
) -> _Counts | None:
    """Fit a shape that is made of smaller copies of itself on a grid, such as Sierpinski's carpet.

    That grid gives its dimension exactly, where an average over offsets is off by hundredths.
    """
    sides = [side for side in bounds[1].tolist() if side > 1]
    for base, depth in _subdivisions(sides[0]) if len(set(sides)) == 1 else ():
        finest = sides[0] // base**depth
        n_cells = n_pixels / finest ** len(sides)
        n_copies = round(n_cells ** (1 / depth))
        if not 1 < n_copies < base ** len(sides) or abs(n_copies**depth / n_cells - 1) > 0.02:
            continue
        cells, counts = unpack(bitmap, *bounds), np.empty(depth)
        for level in range(depth):
            cells = _join(cells, base if level else finest)
            counts[level] = np.count_nonzero(cells)
        sizes, fitted = finest * base ** np.arange(depth), n_copies ** np.arange(depth, 0, -1.0)
        if np.allclose(counts[:3], fitted[:3], rtol=0.03):
            span = power_law.scales_within(sizes, size_range) if size_range else slice(0, depth)
            return _Counts(1.0 * sizes, counts, fitted, span, -log(n_copies, base), is_exact=True)
    return None


@lru_cache(maxsize=256)
def _subdivisions(side: int) -> list[tuple[int, int]]:
    """Return each way to divide a side evenly into ``base`` parts, ``depth`` times over."""
    depths = range(side.bit_length(), 2, -1)
    return [(base, depth) for base in (2, 3, 4, 5) for depth in depths if side % base**depth == 0]


def _join(cells: np.ndarray, step: int) -> np.ndarray:
    """Join the cells ``step`` at a time along each axis that has more than one."""
    for axis, side in enumerate(cells.shape):
        layers = [np.moveaxis(cells, axis, 0)[i::step] for i in range(min(step, side))]
        cells = np.moveaxis(reduce(np.bitwise_or, layers), 0, axis)
    return cells
