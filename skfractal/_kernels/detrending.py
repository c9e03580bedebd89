"""The fluctuation function F_q(r) of multifractal detrended fluctuation analysis.

Segments are cubes of side r, laid from both ends of every axis and numbered in C order. Most of
their variances come from running sums along whole rows, which all sizes share. A segment that is
partly masked, or too faint to be read from such long sums, is cut out and measured by itself.
"""

from functools import lru_cache, partial, reduce
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skfractal._kernels.buffers import Arrays, bare_kernel, flat_pair
from skfractal._kernels.chunks import slices
from skfractal._kernels.grid import starts_of
from skfractal._kernels.stack import Stack, refuse_by_size

_VALUES_AT_ONCE = 2**16
_LEAST_SHARE_OF_SUMS = 1e-9  # which leaves a fluctuation seven digits
_LEAST_SHARE_OF_SQUARES = 1e-6
_ROUNDING = 1e-14
_NEAR_ZERO = 1e-7  # where the geometric mean is nearer to the power mean than rounding leaves it
_LEAST_CELL_SIDES = {1: 8, 2: 3, 3: 2}  # eight values or more are seldom equal by chance
_MOST_CELLS_A_SIDE = 4


class _Segments(NamedTuple):
    """The segments of one size. Every image is seen as planes of rows, even if it has only one."""

    sides: tuple[int, ...]
    starts: Arrays
    """Where they begin along each axis. Where r divides it, both ends give the same."""
    cells: np.ndarray
    """The start and stop, along each axis, of the cells by which a segment is judged flat."""
    basis: np.ndarray
    """Orthonormal rows that span the polynomials up to the order, and at least up to degree 1."""
    order: int


def log_fluctuations(stack: Stack, q: np.ndarray, r: tuple[int, ...], order: int) -> np.ndarray:
    """Return ln F_q(r) as (image, q, r), with white as 1 where the stack knows it."""
    if max(r) > min(stack.shape):
        raise ValueError(f"its shape {stack.shape} is too small for segments of {max(r)}")
    sizes, starts = _lay_segments(stack.shape, r, order)
    volumes = len(stack.pixels), *(1, 1, *stack.shape)[-3:]
    visible = None if stack.visible is None else stack.visible.reshape(volumes)
    pixels, firsts = stack.pixels.reshape(volumes), starts[:-1]
    variances, units = _variances(Stack(pixels, visible), sizes, starts)

    counts, is_live = ~np.isnan(variances), variances > 0
    has_counted, has_live = np.logical_or.reduceat([counts, is_live], firsts, axis=2)
    refuse_by_size(~has_counted, r, "no segment of {size} is at least half visible")
    refuse_by_size(~has_live, r, "it is flat, or a pure trend, in every segment of {size}")
    if (pixels[..., 1:] == pixels[..., :-1]).any():
        is_full = is_live.copy()
        for segments, first in zip(sizes, firsts, strict=True):
            _clear_flat(flat_pair(pixels), volumes, segments, first, is_full)
        has_full = np.logical_or.reduceat(is_full, firsts, axis=1)
        is_live = np.where(has_full.repeat(np.diff(starts), axis=1), is_full, is_live)
    with np.errstate(divide="ignore"):
        curves = _log_power_means(np.log(variances) / 2, is_live, counts & ~is_live, q, starts)
    return curves + np.log(units / (stack.white or 1))[:, np.newaxis, np.newaxis]


@lru_cache(maxsize=4)
def _lay_segments(
    shape: tuple[int, ...], r: tuple[int, ...], order: int
) -> tuple[list[_Segments], np.ndarray]:
    """Return the segments of each size, and where those of each size start among all."""
    sizes, ndim = [], len(shape)
    for size in r:
        sides, starts = (1, 1, *[size] * ndim)[-3:], []
        for length, side in zip((1, 1, *shape)[-3:], sides, strict=True):
            forward = np.arange(0, length - side + 1, side, dtype=np.int64)
            starts.append(np.append(forward, forward + length % side) if length % side else forward)
        n_cells = min(max(size // _LEAST_CELL_SIDES[ndim], 1), _MOST_CELLS_A_SIDE)
        spans = list(pairwise(size * cell // n_cells for cell in range(n_cells + 1)))
        cells = np.array(list(product(*[[(0, 1)]] * (3 - ndim), *[spans] * ndim)), np.int64)
        sizes.append(_Segments(sides, tuple(starts), cells, _polynomials(size, order), order))
    return sizes, starts_of(np.array([prod(map(len, each.starts)) for each in sizes], np.int64))


@lru_cache(maxsize=128)
def _polynomials(size: int, order: int) -> np.ndarray:
    powers = np.vander(np.linspace(-1, 1, size), max(order, 1) + 1, increasing=True)
    return np.linalg.qr(powers)[0].T.copy()


def _variances(stack: Stack, sizes: list[_Segments], starts: np.ndarray) -> Arrays:
    """Return F² as (image, segment), NaN where less than half is visible, and each image's unit."""
    pixels = stack.pixels.reshape(len(stack.pixels), -1)
    largest = np.maximum(pixels.max(axis=1), -pixels.min(axis=1).astype(float))
    # A power of two rounds nothing, and keeps the squares from overflowing or vanishing.
    units = np.ldexp(1.0, np.frexp(largest)[1] - 1)
    means = pixels.sum(axis=1, dtype=float) / stack.areas() / units
    sums, largest_sums = _running_sums(stack.pixels, units, means)
    variances = _detrend(sums, sizes, starts)

    n_rows = np.repeat([float(prod(each.sides[:2])) for each in sizes], np.diff(starts))
    again = variances <= n_rows * (_LEAST_SHARE_OF_SUMS * largest_sums[:, np.newaxis]) ** 2
    if stack.visible is not None:
        shares = _visible_shares(stack.visible, sizes)
        again = (again | (shares < 1)) & (shares >= 0.5)
        variances[shares < 0.5] = np.nan
    for s in range(len(sizes) if again.any() else 0):
        images, chosen = again[:, starts[s] : starts[s + 1]].nonzero()
        for part in slices(len(images), _VALUES_AT_ONCE / prod(sizes[s].sides)):
            i, k = images[part], chosen[part]
            variances[i, starts[s] + k] = _detrend_alone(stack, (i, k), units, means, sizes[s])
    return variances, units


def _running_sums(volumes: np.ndarray, units: np.ndarray, means: np.ndarray) -> Arrays:
    """Return the running sums of each row, from 0, and the largest of each image."""
    n, depth, height, width = volumes.shape
    sums, largest = np.empty((n, depth, height, width + 1)), np.empty(n)
    _sum_along_rows(flat_pair(volumes), units, means, sums.reshape(n, -1, width + 1), largest)
    return sums, largest


def _detrend(sums: np.ndarray, sizes: list[_Segments], starts: np.ndarray) -> np.ndarray:
    """Return the variance of every segment, as (image, segment)."""
    (n, depth, height, width), longest = sums.shape, max(each.sides[2] for each in sizes)
    totals = np.empty((longest + 1 if depth > 1 else 1, width if height > 1 else 0))
    # A band has at most 2 width / r segments, and r or r² rows. One more row is for its trend.
    fits = np.empty(2 * width * (sizes[0].order + 1) * (longest + 1 if depth > 1 else 2))
    variances = np.zeros((n, starts[-1]))
    for segments, first in zip(sizes, starts.tolist(), strict=False):
        _detrend_bands(sums, segments, (totals, fits), first, variances)
    return variances


def _detrend_alone(
    stack: Stack, chosen: Arrays, units: np.ndarray, means: np.ndarray, segments: _Segments
) -> np.ndarray:
    """Cut out the segments chosen as (images, numbers), and sum each by itself.

    What detrending would remove is subtracted first, and hidden values are put on that trend.
    """
    (images, numbers), (sides, starts, _, basis, order) = chosen, segments
    steps = np.unravel_index(numbers, tuple(map(len, starts)))
    corners, n = (images, *map(np.take, starts, steps)), len(images)

    def cut(volumes: np.ndarray) -> np.ndarray:
        return sliding_window_view(volumes, sides, (1, 2, 3))[corners].reshape(n, -1)

    values = cut(stack.pixels) / units[images, np.newaxis]
    visible = np.ones((1, prod(sides))) if stack.visible is None else cut(stack.visible)
    n_visible, largest = visible.sum(axis=1), np.abs(values).max(axis=1)
    values -= (values.sum(axis=1) / n_visible if order else means[images])[:, np.newaxis]
    if order > 1:
        terms = reduce(np.kron, [basis[:order] for side in sides if side > 1])
        weighted = terms * visible[:, np.newaxis]
        inverses = np.linalg.pinv(weighted @ terms.T, 1e-12, hermitian=True)
        values -= ((inverses @ (weighted @ values[..., np.newaxis])) * terms).sum(axis=1)
    values *= visible
    sums, largest_sums = _running_sums(values.reshape(n, *sides), np.ones(n), np.zeros(n))
    alone = segments._replace(starts=(np.zeros(1, np.int64),) * 3)
    variances = _detrend(sums, [alone], np.arange(2))[:, 0]
    rounding = _ROUNDING * (largest * prod(sides) ** 0.5 + largest_sums * prod(sides[:2]))
    return np.where(variances > rounding**2, variances * prod(sides) / n_visible, 0)


def _visible_shares(visible: np.ndarray, sizes: list[_Segments]) -> np.ndarray:
    """Return the visible share of each segment, from a summed-area table of the mask."""
    axes, shares = [axis for axis in (1, 2, 3) if visible.shape[axis] > 1], []
    table = np.pad(visible, [(int(axis in axes), 0) for axis in range(4)]).astype(np.int32)
    for axis in axes:
        table.cumsum(axis, np.int32, table)
    for sides, starts, *_ in sizes:
        counts = table
        for axis in axes:
            before = starts[axis - 1]
            counts = counts.take(before + sides[-1], axis) - counts.take(before, axis)
        shares.append(counts.reshape(len(visible), -1) / prod(sides))
    return np.concatenate(shares, axis=1)


def _log_power_means(
    logs: np.ndarray, is_live: np.ndarray, is_flat: np.ndarray, q: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Return the logarithm of each power mean, as (image, q, size).

    Flat segments weigh 1 from q = 1 up, as in the usual definition, and nothing from q = 0 down,
    where they would rule the mean. Between, q² keeps the mean continuous.
    """
    sum_by_size = partial(np.add.reduceat, indices=starts[:-1], axis=-1, dtype=np.float64)
    orders, lengths, has_flat = q[:, None, None], starts[1:] - starts[:-1], is_flat.any()
    weights, n_live = np.minimum(np.maximum(orders, 0), 1) ** 2, sum_by_size(is_live)
    totals = n_live + weights * (sum_by_size(is_flat) if has_flat else 0)
    means = np.empty(totals.shape)
    means[np.abs(q) < _NEAR_ZERO] = sum_by_size(np.where(is_live, logs, 0)) / n_live
    for sign, included in ((-1, is_live), (1, is_live | is_flat)):
        # Each power is taken relative to the greatest, so that none overflows.
        relative = np.where(included, sign * logs, -np.inf)
        greatest = np.maximum.reduceat(relative, starts[:-1], axis=1)
        relative -= greatest.repeat(lengths, axis=1)
        # Each order's powers follow from the last one's, by a factor that even steps share.
        indices, powers, last_step = (sign * q >= _NEAR_ZERO).nonzero()[0], np.ones(logs.shape), 0
        indices = indices[np.abs(q[indices]).argsort()]
        for k, step in zip(indices, np.diff(np.abs(q[indices]), prepend=0).tolist(), strict=True):
            if abs(step - last_step) > _ROUNDING * step:
                factors, last_step = np.exp(relative * step), step
            powers *= factors
            is_partial = has_flat and 0 < q[k] < 1
            means[k] = sum_by_size(
                powers * np.where(is_flat, weights[k], 1) if is_partial else powers
            )
        means[indices] = (
            np.log(means[indices] / totals[indices]) / orders[indices] + sign * greatest
        )
    return means.swapaxes(0, 1)


@bare_kernel
def _sum_along_rows(
    pixels: Arrays, units: np.ndarray, means: np.ndarray, sums: np.ndarray, largest: np.ndarray
) -> None:
    narrow, wide = pixels
    at = np.uint64(0)
    for image in range(len(sums)):
        unit, mean, most = units[image], means[image], 0.0
        for row in range(sums.shape[1]):
            total = sums[image, row, 0] = 0.0
            for i in range(sums.shape[2] - 1):
                total += (narrow[at] if len(narrow) else wide[at]) / unit - mean
                sums[image, row, i + 1] = total
                most, at = abs(total) if abs(total) > most else most, at + np.uint64(1)
        largest[image] = most


@bare_kernel(fastmath={"reassoc", "contract"})
def _detrend_bands(
    sums: np.ndarray, segments: _Segments, work: Arrays, first: int, variances: np.ndarray
) -> None:
    """Detrend each row of a band of segments, and then the rows' coefficients across the rows."""
    (n_planes, n_rows, r), (fronts, tops, lefts), _, basis, order = segments
    totals, fits, length = work[0], work[1], (order + 1) * len(lefts)
    n_terms, n_segments, n_fits = order + 1, len(lefts), n_planes * n_rows
    n_axes = int(n_rows > 1) + int(n_planes > 1)  # across the rows
    for image in range(len(sums)):
        for band in range(len(fronts) * len(tops)):
            kz, ky = band // len(tops), band % len(tops)
            squares = variances[image, first + band * n_segments :]
            for z in range(n_planes):
                for y in range(n_rows):
                    row = sums[image, fronts[kz] + z, tops[ky] + y]
                    for axis in range(n_axes):
                        total, is_first = totals[axis * (y + 1)], (z if axis else y) == 0
                        for x in range(len(row)):
                            total[x] = row[x] if is_first else total[x] + row[x]
                        row = total
                    _fit_row(row, segments, fits[(z * n_rows + y) * length :], squares)

            trend = fits[n_fits * length :][:length]
            for term in range(n_terms**n_axes if n_axes else 0):
                for x in range(len(trend)):
                    trend[x] = 0.0
                for k in range(2 * n_fits):  # project on the term, and then subtract it
                    fit, z, y = fits[k % n_fits * length :], k % n_fits // n_rows, k % n_rows
                    weight = basis[term % n_terms, y]
                    weight *= basis[term // n_terms, z] if n_planes > 1 else 1.0
                    target, source = (trend, fit) if k < n_fits else (fit, trend)
                    weight = weight if k < n_fits else -weight
                    for x in range(len(trend)):
                        target[x] += weight * source[x]
            for k in range(n_fits * n_terms if n_fits > 1 else 0):
                left_over = fits[k * n_segments :]
                for x in range(n_segments):
                    squares[x] += left_over[x] * left_over[x]
            for x in range(n_segments):
                squares[x] /= n_fits * r


@bare_kernel(fastmath={"reassoc", "contract"})
def _fit_row(row: np.ndarray, segments: _Segments, fit: np.ndarray, squares: np.ndarray) -> None:
    """Fit each segment's part of a row. Keep the coefficients, and add up the squared residuals."""
    lefts, basis, n_terms = segments.starts[2], segments.basis, segments.order + 1
    n_segments, r, ramp = len(lefts), basis.shape[1], basis[1]
    root, per_rise = np.sqrt(r), 1 / (ramp[r - 1] - ramp[0]) if n_terms > 1 else 0.0
    for segment in range(n_segments):
        # Unsigned indices spare numba the test for negative ones, so that the loops vectorise.
        first = np.uint64(lefts[segment] + 1)
        head, tail = row[first], row[lefts[segment] + r]
        # The chord is taken off first, so that little cancels in the sum of squares.
        middle, slope = (head + tail) / 2, (tail - head) * per_rise
        total = tilt = square = 0.0
        for i in range(r):
            value = row[first + np.uint64(i)] - middle - slope * ramp[i]
            total += value
            tilt += value * ramp[i]
            square += value * value
        fit[segment] = total / root + (middle - row[lefts[segment]]) * root
        left_over = square - total * total / r
        if n_terms > 1:
            fit[n_segments + segment] = tilt + slope
            left_over -= tilt * tilt
        for term in range(2, n_terms):
            projection = 0.0
            for i in range(r):
                value = row[first + np.uint64(i)] - middle - slope * ramp[i]
                projection += value * basis[term, i]
            fit[term * n_segments + segment] = projection
            left_over -= projection * projection
        if n_terms > 2 and left_over < _LEAST_SHARE_OF_SQUARES * square:  # too much has cancelled
            left_over = 0.0
            for i in range(r):
                value = row[first + np.uint64(i)] - middle - total / r - (slope + tilt) * ramp[i]
                for term in range(2, n_terms):
                    value -= fit[term * n_segments + segment] * basis[term, i]
                left_over += value * value
        squares[segment] += left_over


@bare_kernel
def _clear_flat(
    pixels: Arrays, shape: tuple[int, ...], segments: _Segments, first: int, flags: np.ndarray
) -> None:
    """Clear the flags, from the first on, of segments in which half of the cells are constant."""
    (narrow, wide), (n, depth, height, width) = pixels, shape
    (fronts, tops, lefts), cells = segments.starts, segments.cells
    for band in range(n * len(fronts) * len(tops)):
        image, place = band // (len(fronts) * len(tops)), band % (len(fronts) * len(tops))
        row = (image * depth + fronts[place // len(tops)]) * height + tops[place % len(tops)]
        for k in range(len(lefts)):
            n_varying = cell = 0
            while cell < len(cells) and 2 * n_varying <= len(cells):
                z, y, x = cells[cell, 0, 0], cells[cell, 1, 0], cells[cell, 2, 0]
                start, varies = (row + z * height + y) * width + lefts[k] + x, False
                while z < cells[cell, 0, 1] and not varies:
                    at = (row + z * height + y) * width + lefts[k] + x
                    varies = narrow[at] != narrow[start] if len(narrow) else wide[at] != wide[start]
                    y, x = (y, x + 1) if x + 1 < cells[cell, 2, 1] else (y + 1, cells[cell, 2, 0])
                    z, y = (z, y) if y < cells[cell, 1, 1] else (z + 1, cells[cell, 1, 0])
                n_varying, cell = n_varying + varies, cell + 1
            flags[image, first + place * len(lefts) + k] &= 2 * n_varying > len(cells)
