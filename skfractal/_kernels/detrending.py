"""The fluctuation function F_q(r) of multifractal detrended fluctuation analysis.

Segments are cubes of side r, laid from both ends of every axis and numbered in C order. Most of
their variances come from running sums along whole rows, which all sizes share. A segment that is
partly masked, or too faint to be read from such long sums, is cut out and measured by itself.
"""

from functools import lru_cache, reduce
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skfractal._kernels.chunks import slices
from skfractal._kernels.grid import refuse_by_size, starts_of
from skfractal._kernels.stack import PixelPair, Stack, bare_kernel, flat_pair

_VALUES_AT_ONCE = 2**16
_LEAST_SHARE_OF_SUMS = 1e-9  # which leaves a fluctuation seven digits
_ROUNDING = 1e-14
_NEAR_ZERO = 1e-7  # where the geometric mean is nearer to the power mean than rounding leaves it
_LEAST_CELL_SIDES = {1: 8, 2: 3, 3: 2}  # eight values or more are seldom equal by chance
_MOST_CELLS_A_SIDE = 4


class _Segments(NamedTuple):
    """The segments of one size. Every image is seen as planes of rows, even if it has only one."""

    r: int
    sides: tuple[int, ...]
    starts: tuple[np.ndarray, ...]
    """Where they begin along each axis. Where r divides it, both ends give the same."""
    cells: np.ndarray
    """The start and stop, along each axis, of the cells by which a segment is judged flat."""
    place: slice
    """Where they lie among the segments of all sizes."""


def log_fluctuations(stack: Stack, q: np.ndarray, r: tuple[int, ...], order: int) -> np.ndarray:
    """Return ln F_q(r) as (image, q, r), with white as 1 where the stack knows it."""
    if max(r) > min(stack.shape):
        raise ValueError(f"its shape {stack.shape} is too small for segments of {max(r)}")
    sizes, firsts, lengths = _lay_segments(stack.shape, r)
    variances, units = _variances(stack, sizes, lengths, order)

    def any_by_size(flags: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(flags, firsts, axis=1)

    counts, is_live = ~np.isnan(variances), variances > 0
    refuse_by_size(~any_by_size(counts), r, "no segment of {size} is at least half visible")
    flat_everywhere = "it is flat, or a pure trend, in every segment of {size}"
    refuse_by_size(~any_by_size(is_live), r, flat_everywhere)
    if (stack.pixels[..., 1:] == stack.pixels[..., :-1]).any():
        is_full = is_live & ~_are_flat(stack.pixels, sizes)
        is_live = np.where(any_by_size(is_full).repeat(lengths, axis=1), is_full, is_live)
    with np.errstate(divide="ignore"):
        logs = np.log(variances, out=variances)
    curves = _log_power_means(logs / 2, is_live, counts & ~is_live, q, firsts, lengths)
    return curves + np.log(units / (stack.white or 1))[:, np.newaxis, np.newaxis]


@lru_cache(maxsize=16)
def _lay_segments(
    shape: tuple[int, ...], r: tuple[int, ...]
) -> tuple[list[_Segments], np.ndarray, np.ndarray]:
    """Return the segments of each size, and where those of each start and how many they are."""
    sizes, stop, ndim = [], 0, len(shape)
    for size in r:
        sides, starts = (1, 1, *[size] * ndim)[-3:], []
        for length, side in zip((1, 1, *shape)[-3:], sides, strict=True):
            forward = np.arange(0, length - side + 1, side, np.int64)
            starts.append(np.append(forward, forward + length % side) if length % side else forward)
        n_cells = min(max(size // _LEAST_CELL_SIDES[ndim], 1), _MOST_CELLS_A_SIDE)
        spans = list(pairwise(size * cell // n_cells for cell in range(n_cells + 1)))
        cells = np.array(list(product(*[[(0, 1)]] * (3 - ndim), *[spans] * ndim)), np.int64)
        place = slice(stop, stop := stop + prod(map(len, starts)))
        sizes.append(_Segments(size, sides, tuple(starts), cells, place))
    lengths = np.array([each.place.stop - each.place.start for each in sizes], np.int64)
    return sizes, starts_of(lengths)[:-1], lengths


def _variances(
    stack: Stack, sizes: list[_Segments], lengths: np.ndarray, order: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return F² as (image, segment), NaN where less than half is visible, and each image's unit."""
    pixels = stack.pixels.reshape(len(stack.pixels), -1)
    largest = np.maximum(pixels.max(axis=1), -pixels.min(axis=1).astype(float))
    # A power of two rounds nothing, and keeps the squares from overflowing or vanishing.
    units = np.ldexp(1.0, np.frexp(largest)[1] - 1)
    means = pixels.sum(axis=1, dtype=float) / stack.areas() / units
    sums, largest_sums = _running_sums(stack.pixels, units, means)
    variances = np.concatenate([_detrend(sums, segments, order) for segments in sizes], axis=1)

    n_rows = np.repeat([float(prod(each.sides[:2])) for each in sizes], lengths)
    again = variances <= n_rows * (_LEAST_SHARE_OF_SUMS * largest_sums[:, np.newaxis]) ** 2
    if stack.visible is not None:
        shares = _visible_shares(stack.visible, sizes)
        again = (again | (shares < 1)) & (shares >= 0.5)
        variances[shares < 0.5] = np.nan
    for segments in sizes if again.any() else ():
        images, chosen = again[:, segments.place].nonzero()
        for part in slices(len(images), _VALUES_AT_ONCE / prod(segments.sides)):
            i, k = images[part], chosen[part]
            found = _detrend_alone(stack, i, k, units[i, None], means[i, None], segments, order)
            variances[i, segments.place.start + k] = found
    return variances, units


def _as_volumes(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), *(1, 1, *images.shape[1:])[-3:])


def _running_sums(
    images: np.ndarray, units: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the running sums of each row, from 0, and the largest of each image."""
    n, depth, height, width = _as_volumes(images).shape
    sums, largest = np.empty((n, depth, height, width + 1)), np.empty(n)
    _sum_along_rows(flat_pair(images), units, means, sums.reshape(n, -1, width + 1), largest)
    return sums, largest


def _detrend(sums: np.ndarray, segments: _Segments, order: int) -> np.ndarray:
    (n_planes, n_rows, r), n_terms = segments.sides, order + 1
    variances = np.zeros((len(sums), *map(len, segments.starts)))
    totals = np.empty((n_rows + 1 if n_planes > 1 else 1, sums.shape[3] if n_rows > 1 else 0))
    fits = np.empty((n_planes * n_rows + 1, n_terms * len(segments.starts[2])))
    work = totals, fits, np.empty(r if order > 1 else 0)
    basis = _polynomials(r, max(n_terms, 2))
    _detrend_bands(sums, *segments.starts, n_planes, n_rows, basis, n_terms, *work, variances)
    return variances.reshape(len(sums), -1)


def _detrend_alone(
    stack: Stack,
    images: np.ndarray,
    chosen: np.ndarray,
    units: np.ndarray,
    means: np.ndarray,
    segments: _Segments,
    order: int,
) -> np.ndarray:
    """Cut out some segments, and subtract what detrending would remove before summing them.

    Hidden values are put on that trend.
    """
    r, ndim = segments.r, len(stack.shape)
    steps = np.unravel_index(chosen, tuple(map(len, segments.starts)))
    corners = images, *(starts[step] for starts, step in zip(segments.starts, steps, strict=True))

    def cut(array: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(_as_volumes(array), segments.sides, (1, 2, 3))
        return windows[corners].reshape(len(chosen), -1)

    values = cut(stack.pixels) / units
    visible = np.ones((1, values.shape[1])) if stack.visible is None else cut(stack.visible)
    n_visible = visible.sum(axis=1, keepdims=True)
    largest = np.maximum(values.max(axis=1), -values.min(axis=1))
    values -= values.sum(axis=1, keepdims=True) / n_visible if order else means
    if order > 1:
        terms = reduce(np.kron, [_polynomials(r, order)] * ndim)
        weighted = terms * visible[:, np.newaxis]
        inverses = np.linalg.pinv(weighted @ terms.T, 1e-12, hermitian=True)
        values -= ((inverses @ (weighted @ values[..., np.newaxis])) * terms).sum(axis=1)
    values *= visible
    alone = values.reshape(-1, *segments.sides)
    sums, largest_sums = _running_sums(alone, np.ones(len(alone)), np.zeros(len(alone)))
    variances = _detrend(sums, segments._replace(starts=(np.zeros(1, np.int64),) * 3), order)[:, 0]
    rounding = _ROUNDING * (largest * r ** (ndim / 2) + largest_sums * r ** (ndim - 1))
    return np.where(variances > rounding**2, variances * values.shape[1] / n_visible[:, 0], 0)


def _visible_shares(visible: np.ndarray, sizes: list[_Segments]) -> np.ndarray:
    """Return the visible share of each segment, from a summed-area table of the mask."""
    ndim, shares = visible.ndim - 1, []
    table = np.zeros((len(visible), *np.add(visible.shape[1:], 1)), np.int32)
    table[(..., *[slice(1, None)] * ndim)] = visible
    for axis in range(1, ndim + 1):
        table.cumsum(axis, np.int32, table)
    for segments in sizes:
        counts = table
        for axis, starts in enumerate(segments.starts[-ndim:], 1):
            counts = counts.take(starts + segments.r, axis) - counts.take(starts, axis)
        shares.append(counts.reshape(len(visible), -1) / segments.r**ndim)
    return np.concatenate(shares, axis=1)


def _are_flat(images: np.ndarray, sizes: list[_Segments]) -> np.ndarray:
    """Flag, as (image, segment), those in which at least half of the cells are constant."""
    volumes = _as_volumes(images)
    # Each value has a bit for each axis, set if it differs from the one before it on that axis.
    changes = np.zeros(volumes.shape, np.uint8)
    for bit, axis in enumerate((3, 2, 1)):
        values, bits = volumes.swapaxes(0, axis), changes.swapaxes(0, axis)
        bits[1:] |= (values[1:] != values[:-1]).view(np.uint8) * np.uint8(1 << bit)
    flags = [np.empty((len(images), *map(len, each.starts)), bool) for each in sizes]
    for segments, its_flags in zip(sizes, flags, strict=True):
        _find_flat(changes, *segments.starts, segments.cells, its_flags)
    return np.concatenate([each.reshape(len(images), -1) for each in flags], axis=1)


def _log_power_means(
    logs: np.ndarray,
    is_live: np.ndarray,
    is_flat: np.ndarray,
    q: np.ndarray,
    firsts: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    """Return the logarithm of each power mean, as (image, q, size).

    Flat segments weigh 1 from q = 1 up, as in the usual definition, and nothing from q = 0 down,
    where they would rule the mean. Between, q² keeps the mean continuous.
    """

    def sum_by_size(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, firsts, axis=-1, dtype=np.float64)

    has_flat, weights = is_flat.any(), np.clip(q, 0, 1)[:, np.newaxis, np.newaxis] ** 2
    totals = sum_by_size(is_live) + weights * (sum_by_size(is_flat) if has_flat else 0)
    means, is_zero = np.empty(totals.shape), np.abs(q) < _NEAR_ZERO
    if is_zero.any():
        means[is_zero] = sum_by_size(np.where(is_live, logs, 0)) / sum_by_size(is_live)
    for sign, included in ((-1, is_live), (1, is_live | is_flat)):
        # Each power is taken relative to the greatest, so that none overflows.
        relative = np.where(included, sign * logs, -np.inf)
        greatest = np.maximum.reduceat(relative, firsts, axis=1)
        relative -= greatest.repeat(lengths, axis=1)
        indices = np.flatnonzero((sign * q > 0) & ~is_zero)
        for part in slices(len(indices), _VALUES_AT_ONCE / logs.size):
            orders, powers = (
                q[indices[part], None, None],
                relative * abs(q[indices[part], None, None]),
            )
            np.exp(powers, out=powers)
            if has_flat and sign > 0:
                powers[:, is_flat] *= weights[indices[part], 0]
            mean = sum_by_size(powers) / totals[indices[part]]
            means[indices[part]] = np.log(mean) / orders + sign * greatest
    return means.swapaxes(0, 1)


def _polynomials(r: int, n_terms: int) -> np.ndarray:
    """Return orthonormal rows that span the polynomials of degree under ``n_terms``."""
    rows = np.empty((n_terms, r))
    _fill_polynomials(rows)
    return rows


@bare_kernel
def _fill_polynomials(rows: np.ndarray) -> None:
    """Evaluate Gram's polynomials by their three-term recurrence."""
    r, norm = float(rows.shape[1]), 0.0
    for i in range(rows.shape[1]):
        rows[0, i] = 1 / np.sqrt(r)
    for k in range(1, len(rows)):
        previous, norm = norm, k / 2 * np.sqrt((r * r - k * k) / (4 * k * k - 1))
        before = k - 2 if k > 1 else 0
        for i in range(rows.shape[1]):
            rows[k, i] = ((i - (r - 1) / 2) * rows[k - 1, i] - previous * rows[before, i]) / norm


@bare_kernel
def _sum_along_rows(
    pixels: PixelPair, units: np.ndarray, means: np.ndarray, sums: np.ndarray, largest: np.ndarray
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
    sums: np.ndarray,
    fronts: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    n_planes: int,
    n_rows: int,
    basis: np.ndarray,
    n_terms: int,
    totals: np.ndarray,
    fits: np.ndarray,
    residuals: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Detrend each row of a band of segments, and then the rows' coefficients across the rows."""
    n_segments, n_fits = len(lefts), n_planes * n_rows
    for image in range(len(sums)):
        for band in range(len(fronts) * len(tops)):
            kz, ky = band // len(tops), band % len(tops)
            squares = variances[image, kz, ky]
            for z in range(n_planes):
                for y in range(n_rows):
                    row = sums[image, fronts[kz] + z, tops[ky] + y]
                    for axis in range(int(n_rows > 1) + int(n_planes > 1)):
                        total, is_first = totals[axis * (y + 1)], (z if axis else y) == 0
                        for x in range(len(row)):
                            total[x] = row[x] if is_first else total[x] + row[x]
                        row = total
                    _fit_row(row, lefts, basis, n_terms, residuals, fits[z * n_rows + y], squares)

            trend = fits[n_fits]
            for term in range(
                n_terms ** (int(n_rows > 1) + int(n_planes > 1)) if n_fits > 1 else 0
            ):
                for x in range(len(trend)):
                    trend[x] = 0.0
                for k in range(2 * n_fits):  # project on the term, and then subtract it
                    fit, z, y = fits[k % n_fits], k % n_fits // n_rows, k % n_rows
                    weight = basis[term % n_terms, y]
                    weight *= basis[term // n_terms, z] if n_planes > 1 else 1.0
                    target, source = (trend, fit) if k < n_fits else (fit, trend)
                    weight = weight if k < n_fits else -weight
                    for x in range(len(trend)):
                        target[x] += weight * source[x]
            for k in range(n_fits * n_terms if n_fits > 1 else 0):
                left_over = fits[k // n_terms, k % n_terms * n_segments :]
                for x in range(n_segments):
                    squares[x] += left_over[x] * left_over[x]
            for x in range(n_segments):
                squares[x] /= n_fits * basis.shape[1]


@bare_kernel(fastmath={"reassoc", "contract"})
def _fit_row(
    row: np.ndarray,
    lefts: np.ndarray,
    basis: np.ndarray,
    n_terms: int,
    residuals: np.ndarray,
    fit: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Fit each segment's part of a row. Keep the coefficients, and add up the squared residuals."""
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
        square -= total * total / r
        if n_terms > 1:
            fit[n_segments + segment] = tilt + slope
            square -= tilt * tilt
        if n_terms > 2:  # a curved trend may dwarf the residuals, so these are formed one by one
            for i in range(r):
                value = row[first + np.uint64(i)] - middle - slope * ramp[i]
                residuals[i] = value - total / r - tilt * ramp[i]
            for term in range(2, n_terms):
                projection = square = 0.0
                for i in range(r):
                    projection += residuals[i] * basis[term, i]
                for i in range(r):
                    residuals[i] -= projection * basis[term, i]
                    square += residuals[i] * residuals[i]
                fit[term * n_segments + segment] = projection
        squares[segment] += square


@bare_kernel
def _find_flat(
    changes: np.ndarray,
    fronts: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    cells: np.ndarray,
    flags: np.ndarray,
) -> None:
    for image in range(len(flags)):
        for kz in range(len(fronts)):
            for ky in range(len(tops)):
                for kx in range(len(lefts)):
                    n_varying = cell = 0
                    while cell < len(cells) and 2 * n_varying <= len(cells):
                        front, back = fronts[kz] + cells[cell, 0, 0], fronts[kz] + cells[cell, 0, 1]
                        top, bottom = tops[ky] + cells[cell, 1, 0], tops[ky] + cells[cell, 1, 1]
                        left, right = lefts[kx] + cells[cell, 2, 0], lefts[kx] + cells[cell, 2, 1]
                        z, y, x, varies = front, top, left, False
                        while z < back and not varies:
                            # Each value is compared with an earlier one in the same cell.
                            bit = 1 if x > left else 2 if y > top else 4 if z > front else 0
                            varies = changes[image, z, y, x] & bit != 0
                            y, x = (y, x + 1) if x + 1 < right else (y + 1, left)
                            z, y = (z, y) if y < bottom else (z + 1, top)
                        n_varying, cell = n_varying + varies, cell + 1
                    flags[image, kz, ky, kx] = 2 * n_varying <= len(cells)
