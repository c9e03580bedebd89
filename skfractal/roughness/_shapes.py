"""The box dimension of a shape or of its outline, in one to three dimensions."""

from math import inf, isnan, nan, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from skfractal._kernels.occupied import shape_bounds
from skfractal._kernels.roughness.covers import VISIBLE, Cover, cover
from skfractal._kernels.roughness.neighbours import (
    clear_lone_pixels,
    count_lone_pixels,
    trace_outline,
)
from skfractal._kernels.roughness.power_law import EXPONENT, find_power_law, points_within
from skfractal._kernels.stack import frozen
from skfractal.roughness._result import ScalingFit

_MOST_STRAYS = 0.1
"""If more of a shape than this is lone pixels, it is a dust, and they belong to it."""
_LEAST_REMOTE = 0.4
"""If fewer lone pixels than this are far from all else, they are the islands of a rough coast."""
_CLEARLY_FEWER = 0.05
_STEP_ERROR = 0.01
_MOST_BEND = 0.3
_POINT_PRICES = (10.0, 8.0)
"""Pixels distort the smallest boxes, so the largest are not given up as readily as long lags."""


class _Line(NamedTuple):
    """A fit to the box counts ``start:stop``."""

    start: int
    stop: int
    slope: float
    error: float
    """Half of the slope's 95% interval, or NaN if the counts do not scale."""
    fitted: np.ndarray


def fit_shape(
    shape: np.ndarray,
    visible: np.ndarray | None,
    *,
    outline: bool,
    size_range: tuple[float, float] | None,
    correct: bool,
) -> ScalingFit:
    """Fit a shape of 0 and 1, in pixels. It is overwritten, to save memory, if it is writable."""
    ndim = shape.ndim
    marks = shape[(np.newaxis,) * (3 - ndim)]
    n_strays = 0
    if correct and ndim > 1:
        marks, n_strays = _without_strays(marks, outline)
    if outline:
        marks = _writable(marks)
        if correct and ndim > 1:
            marks ^= 1  # pinholes are strays too, and swapping the sides keeps the outline
            n_strays += _without_strays(marks, outline)[1]
        trace_outline(marks, visible)
    (bounds,) = shape_bounds(frozen(marks)[np.newaxis])
    if not bounds.any():
        raise ValueError(
            "shape and background never meet, so there is no outline"
            if outline
            else "no pixel is on the chosen side of the threshold, so there is no shape"
        )
    if visible is not None:
        marks, inside = _writable(marks), tuple(map(slice, *bounds))
        marks[inside] |= (visible.reshape(marks.shape)[inside] | marks[inside]) * VISIBLE

    halves, thirds = (cover(marks, bounds, base, visible is not None) for base in (2, 3))
    boxes = thirds if _is_tighter(thirds, halves) else halves
    line = _straight_stretch(boxes, size_range)
    if correct and boxes is halves and line.start > 0 and not size_range:
        line = _allow_for_width(boxes, ndim) or line
    start, stop, slope, error, fitted = line
    # Exact counts should not differ from an exact dimension by the rounding of logarithms.
    dimension = min(max(round(-slope, 12), 0.0), float(ndim)) + 0.0  # never −0.0
    return ScalingFit(
        dimension=dimension,
        interval=(max(dimension - error, 0.0), min(dimension + error, float(ndim))),
        hurst=nan,
        scale_range=(float(boxes.sizes[start]), float(boxes.sizes[stop - 1])),
        verdict="no scaling" if isnan(error) else "scales",
        kind="outline" if outline else "shape",
        scales=boxes.sizes,
        values=boxes.counts,
        fitted=fitted,
        slope=slope,
        n_strays=n_strays,
    )


def _writable(marks: np.ndarray) -> np.ndarray:
    return marks if marks.flags.writeable else marks.copy()


def _without_strays(shape: np.ndarray, outline: bool) -> tuple[np.ndarray, int]:
    """Each lone pixel needs a box of every size, so a few would outnumber the large boxes."""
    n_pixels = np.count_nonzero(shape)
    if not outline and _is_large_and_dense(shape, int(n_pixels)):
        return shape, 0
    n_lone = count_lone_pixels(shape)
    if not n_lone or n_lone > _MOST_STRAYS * n_pixels:
        return shape, 0
    if outline and count_lone_pixels(_joined_by_fours(shape)) < _LEAST_REMOTE * n_lone:
        return shape, 0
    shape = _writable(shape)
    clear_lone_pixels(shape)
    return shape, n_lone


def _is_large_and_dense(shape: np.ndarray, n_pixels: int) -> bool:
    """Such a shape needs so many boxes that strays make no difference."""
    if n_pixels < 2**18:
        return False
    ((starts, stops),) = shape_bounds(frozen(shape)[np.newaxis])
    return bool(n_pixels > 0.4 * np.prod(stops - starts))


def _joined_by_fours(shape: np.ndarray) -> np.ndarray:
    """Join the pixels four at a time along each axis."""
    for axis in range(3):
        layers = np.moveaxis(shape, axis, 0)
        joined = layers[::4].copy(order="K")
        for offset in (1, 2, 3):
            joined[: len(layers[offset::4])] |= layers[offset::4]
        shape = np.moveaxis(joined, 0, axis)
    return shape


def _is_tighter(thirds: Cover, halves: Cover) -> bool:
    """Tell whether sizes 3 and 9 need clearly fewer boxes, as for a shape that is built on them."""
    sizes, counts = np.log([[*halves.sizes, max(halves.length, 3)], [*halves.counts, 1]])
    expected = np.interp(np.log(thirds.sizes), sizes, counts)
    savings = (expected - np.log(thirds.counts))[1:3]
    return bool(savings.mean() > _CLEARLY_FEWER)


def _straight_stretch(boxes: Cover, size_range: tuple[float, float] | None) -> _Line:
    """Find where the counts are straight; if nowhere, take the plain slope from 2 to 32 pixels."""
    sizes, counts = boxes.sizes, boxes.counts
    if size_range:  # sizes are a little under the powers that users know them by
        within = points_within(sizes, (size_range[0] / 1.25, size_range[1]))
    else:
        within = _usable(boxes)
    errors = _step_variances(boxes).cumsum()
    covariance = np.minimum.outer(errors, errors)
    law = find_power_law(
        sizes, counts, covariance, within=within, search=not size_range, point_prices=_POINT_PRICES
    )
    part = slice(law.start, law.stop)
    slopes = np.diff(np.log(counts[part])) / np.diff(np.log(sizes[part]))
    n, error = len(slopes), nan
    if n > 1 and slopes.max() - slopes.min() <= _MOST_BEND:
        deviations = slopes - law.parameters[EXPONENT]
        error = float(stdtrit(n - 1, 0.975)) * sqrt(deviations @ deviations / (n * (n - 1)))
    elif n == 1 and (size_range or len(sizes) == 2):
        error = inf
    elif not size_range:
        plain = int(len(sizes) > 2), min(len(sizes), 6)
        law = find_power_law(sizes, counts, 0 * covariance, within=plain, search=False)
    return _Line(law.start, law.stop, float(law.parameters[EXPONENT]), error, np.exp(law.fitted))


def _allow_for_width(boxes: Cover, ndim: int) -> _Line | None:
    """Fit ln N = a − D ln r + w / r from 2 pixels up, if that explains why the counts bend.

    A drawn line is too thick, or where it cuts corners too thin, by a part of a pixel or by
    several. That share of the count falls as 1 / r, too slowly to be left behind.
    """
    start, stop = _usable(boxes)
    if start > 1 or stop < 5:
        return None
    if stop > 5 and boxes.sizes[stop - 1] > boxes.length / 16:
        stop -= 1  # the shape's own ends would pass for a part of the bend
    terms = np.column_stack([np.log(boxes.sizes), 1 / boxes.sizes])
    weights = _step_variances(boxes)[2:stop] ** -0.5
    design = np.diff(terms[1:stop], axis=0) * weights[:, np.newaxis]
    steps = np.diff(np.log(boxes.counts[1:stop])) * weights
    inverse = np.linalg.inv(design.T @ design)
    solution = inverse @ design.T @ steps
    misfit = np.square(steps - design @ solution).sum() / (stop - 4)
    last_slope = steps[-1] / design[-1, 0]
    if (
        misfit > 2
        or not 0 <= -solution[0] <= ndim
        or abs(solution[0] - last_slope) > _MOST_BEND / 2
    ):
        return None
    curve = terms @ solution
    fitted = boxes.counts[1] * np.exp(curve - curve[1])
    return _Line(1, stop, float(solution[0]), 1.96 * sqrt(inverse[0, 0] * max(misfit, 1)), fitted)


def _step_variances(boxes: Cover) -> np.ndarray:
    """Each count is made from the one before, and adds about this much to the error of ln N."""
    return _STEP_ERROR**2 + 0.05 / boxes.counts


def _usable(boxes: Cover) -> tuple[int, int]:
    """Leave out boxes that hold single points, that are all hit, or that near the shape's size."""
    sizes, counts, is_full, length = boxes
    stop = len(sizes)
    while stop > 4 and sizes[stop - 1] > length / 8:
        stop -= 1
    if is_full[:stop].any() and not is_full[:3].any():
        stop = int(is_full.argmax()) + 1
    start = int((counts[1:] < 0.8 * counts[:-1]).argmax())
    return min(start, stop - 2), stop
