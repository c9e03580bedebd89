"""The variance of each segment's running sum about its polynomial trend.

Most come from running sums along whole rows, which all sizes share. Those that are too small to
be read from such long sums, or partly masked, are summed again by themselves.
"""

import numpy as np

from skfractal._kernels.detrending.segments import Segments, polynomials
from skfractal._kernels.stack import Stack
from skfractal._runtime.jit import kernel

_CHUNK = 2**17  # values worked on at once
_LEAST_SHARE_OF_SUMS = 1e-9  # which leaves a fluctuation seven digits
_LEAST_SHARE_OF_SQUARES = 1e-7
_ROUNDING = 1e-14


class Detrender:
    """Finds the variances of a stack at one size after another, in units of ``self.units``."""

    def __init__(self, stack: Stack, order: int) -> None:
        self._order = order
        self._pixels = stack.pixels.reshape(len(stack.pixels), -1)
        self._visible = stack.visible
        largest = np.maximum(self._pixels.max(axis=1), -self._pixels.min(axis=1).astype(float))
        # A power of two rounds nothing, and keeps the squares from overflowing or vanishing.
        self.units = np.ldexp(1.0, np.frexp(largest)[1] - 1)
        self._means = self._pixels.sum(axis=1, dtype=float) / stack.areas() / self.units
        rows = stack.pixels.reshape(len(stack.pixels), -1, stack.shape[-1])
        self._sums, self._largest_sums = _sum_along_rows(rows, self.units, self._means)

    def variances(self, segments: Segments) -> np.ndarray:
        """Return (image, segment) variances; NaN where less than half of a segment is visible."""
        variances = self._from_shared_sums(segments)
        n_rows = segments.r ** (len(segments.shape) - 1)
        least = n_rows * (_LEAST_SHARE_OF_SUMS * self._largest_sums[:, np.newaxis]) ** 2
        again = variances <= least
        if self._visible is not None:
            shares = _visible_shares(self._visible, segments)
            again = (again | (shares < 1)) & (shares >= 0.5)
            variances[shares < 0.5] = np.nan
        for image in np.flatnonzero(again.any(axis=1)).tolist():
            variances[image, again[image]] = self._one_by_one(image, segments, again[image])
        return variances

    def _from_shared_sums(self, segments: Segments) -> np.ndarray:
        """Detrend along each row of a segment, and then the rows' coefficients across the rows."""
        r, ndim, n_terms = segments.r, len(segments.shape), self._order + 1
        starts, basis = segments.starts(-1), polynomials(r, max(n_terms, 2))
        across = Segments(segments.shape[:-1], r)
        bands = across.corners()[:, np.newaxis] + across.offsets()
        bands = bands.reshape(len(bands), r if ndim == 3 else 1, -1)
        step = max(_CHUNK // (len(self._sums) * bands[0].size * len(starts) * n_terms), 1)
        trends = polynomials(r, n_terms, ndim - 1) if ndim > 1 else None
        found = []
        for first in range(0, len(bands), step):
            chunk = bands[first : first + step]
            rss, squares, coefficients = _detrend_rows(self._sums, chunk, starts, basis, n_terms)
            if trends is not None:
                coefficients -= trends.T @ (trends @ coefficients)
                left = np.einsum("nbij,nbij->nbj", coefficients, coefficients)
                rss += left.reshape(*rss.shape[:2], n_terms, -1).sum(axis=2)
            rss[rss < _LEAST_SHARE_OF_SQUARES * squares] = 0
            found.append(rss.reshape(len(rss), -1))
        return np.concatenate(found, axis=1) / r**ndim

    def _one_by_one(self, image: int, segments: Segments, chosen: np.ndarray) -> np.ndarray:
        r, ndim = segments.r, len(segments.shape)
        corners, offsets = segments.corners()[chosen], segments.offsets()
        trends = polynomials(r, self._order + 1, ndim)
        step, found = max(_CHUNK // len(offsets), 1), []
        for first in range(0, len(corners), step):
            members = corners[first : first + step, np.newaxis] + offsets
            values = self._pixels[image].take(members) / self.units[image]
            rounding = _ROUNDING * np.abs(values).max(axis=1) * r ** (ndim / 2)
            visible = None if self._visible is None else self._visible[image].take(members)
            values = self._level(values, visible, self._means[image], segments)
            sums = values.reshape(-1, *[r] * ndim)
            for axis in range(ndim):
                sums = sums.cumsum(axis=axis + 1)
            sums = sums.reshape(values.shape)
            rounding += _ROUNDING * np.abs(sums).max(axis=1)
            sums -= (sums @ trends.T) @ trends
            variances = np.einsum("ij,ij->i", sums, sums) / len(offsets)
            variances[variances <= rounding**2] = 0
            found.append(variances if visible is None else variances / visible.mean(axis=1))
        return np.concatenate(found)

    def _level(
        self, values: np.ndarray, visible: np.ndarray | None, mean: float, segments: Segments
    ) -> np.ndarray:
        """Subtract what detrending would remove anyway, and put hidden values on that trend."""
        if not self._order:
            return values - mean if visible is None else (values - mean) * visible
        if visible is None:
            return values - values.mean(axis=1, keepdims=True)
        values = values - values.sum(axis=1, keepdims=True) / visible.sum(axis=1, keepdims=True)
        if self._order > 1:
            terms = polynomials(segments.r, self._order, len(segments.shape))
            weighted = terms * visible[:, np.newaxis]
            inverses = np.linalg.pinv(weighted @ terms.T, 1e-12, hermitian=True)
            values -= (inverses @ (weighted @ values[..., np.newaxis]))[..., 0] @ terms
        return values * visible


def _visible_shares(visible: np.ndarray, segments: Segments) -> np.ndarray:
    counts, r = visible, segments.r
    for axis in range(len(segments.shape)):
        rows = counts.take(segments.starts(axis)[:, np.newaxis] + np.arange(r), axis=axis + 1)
        counts = rows.sum(axis=axis + 2, dtype=np.uint32)
    return counts.reshape(len(visible), -1) / r ** len(segments.shape)


@kernel
def _sum_along_rows(
    rows: np.ndarray, units: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the running sums of each row, from 0, and the largest of each image."""
    n_images, n_rows, width = rows.shape
    sums, largest = np.empty((n_images, n_rows, width + 1)), np.zeros(n_images)
    for image in range(n_images):
        unit, mean, most = units[image], means[image], 0.0
        for row in range(n_rows):
            total = sums[image, row, 0] = 0.0
            for i in range(width):
                total += rows[image, row, i] / unit - mean
                sums[image, row, i + 1] = total
                most = max(most, abs(total))
        largest[image] = most
    return sums, largest


@kernel
def _detrend_rows(
    sums: np.ndarray, bands: np.ndarray, starts: np.ndarray, basis: np.ndarray, n_terms: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sum down each band's (plane, line) rows, and fit each row's part of every segment.

    Returns, as (image, band, segment), the RSS and the squares that it was subtracted from; and
    the coefficients as (image, band, row, term × segment).
    """
    (n_bands, n_planes, n_lines), width = bands.shape, sums.shape[2]
    rss = np.zeros((len(sums), n_bands, len(starts)))
    squares = np.zeros((len(sums), n_bands, len(starts)))
    coefficients = np.empty((len(sums), n_bands, n_planes * n_lines, n_terms * len(starts)))
    down = np.empty(width if n_lines > 1 else 0)
    deep = np.empty((n_lines if n_planes > 1 else 0, width))
    for image in range(len(sums)):
        for band in range(n_bands):
            for plane in range(n_planes):
                for line in range(n_lines):
                    row = sums[image, bands[band, plane, line]]
                    if n_lines > 1:
                        row = _accumulate(down, row, line == 0)
                    if n_planes > 1:
                        row = _accumulate(deep[line], row, plane == 0)
                    fits = coefficients[image, band, plane * n_lines + line]
                    _fit_row(row, starts, basis, fits, rss[image, band], squares[image, band])
    return rss, squares, coefficients


@kernel
def _accumulate(total: np.ndarray, row: np.ndarray, restart: bool) -> np.ndarray:
    for i in range(len(row)):
        total[i] = row[i] if restart else total[i] + row[i]
    return total


@kernel(fastmath={"reassoc", "contract"})
def _fit_row(
    row: np.ndarray,
    starts: np.ndarray,
    basis: np.ndarray,
    coefficients: np.ndarray,
    rss: np.ndarray,
    squares: np.ndarray,
) -> None:
    n_segments, r, ramp = len(starts), basis.shape[1], basis[1]
    n_terms = len(coefficients) // n_segments
    root, per_rise = np.sqrt(r), 1 / (ramp[r - 1] - ramp[0]) if n_terms > 1 else 0.0
    for segment in range(n_segments):
        # Unsigned indices spare numba the test for negative ones, so that the loops vectorise.
        first = np.uint64(starts[segment] + 1)
        head, tail = row[first], row[starts[segment] + r]
        # The chord is taken off first, so that little cancels in the sum of squares.
        middle, slope = (head + tail) / 2, (tail - head) * per_rise
        total = tilt = square = 0.0
        for i in range(r):
            value = row[first + np.uint64(i)] - middle - slope * ramp[i]
            total += value
            tilt += value * ramp[i]
            square += value * value
        explained = total * total / r
        coefficients[segment] = total / root + (middle - row[starts[segment]]) * root
        if n_terms > 1:
            coefficients[n_segments + segment] = tilt + slope
            explained += tilt * tilt
        for term in range(2, n_terms):
            projection = 0.0
            for i in range(r):
                value = row[first + np.uint64(i)] - middle - slope * ramp[i]
                projection += value * basis[term, i]
            coefficients[term * n_segments + segment] = projection
            explained += projection * projection
        rss[segment] += square - explained
        squares[segment] += square
