"""The partition function Z(q, r) of an image's brightness, and the slopes that follow from it."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from skfractal._kernels.box_sums import box_sums
from skfractal._kernels.buffers import Arrays, bare_kernel
from skfractal._kernels.grid import Boxes, area_factors, as_planes, check_counted, starts_of
from skfractal._kernels.lines import slope_weights
from skfractal._kernels.moments import Moments, bin_masses, merge, sum_powers
from skfractal._kernels.occupied import longest_sides, shape_bounds
from skfractal._kernels.stack import Stack, refuse, refuse_by_size

_NO_MASS = "it is all zero, so it has no mass"


class BinnedMasses(NamedTuple):
    """All that a scan of some images needs to keep to answer for any q."""

    r: np.ndarray
    keys: np.ndarray
    terms: np.ndarray
    """The ``Moments`` of each size within each image."""
    factors: np.ndarray
    """c(r), as (n, sizes)."""
    slope_weights: np.ndarray
    """What turns a curve over the sizes into its slope."""


class Partition:
    """Z(q, r) of some images, from scans that have the same sizes and equally many images."""

    def __init__(
        self, scans: Sequence[BinnedMasses], q: tuple[float, ...], with_alpha: bool
    ) -> None:
        self.q, self.r, self._weights = np.array(q), scans[0].r, scans[0].slope_weights
        moments = [Moments(scan.keys, scan.terms) for scan in scans]
        sums, depths = sum_powers(moments, scans[0].factors.size, (*q, 1.0), with_alpha)
        sums = sums.reshape(len(sums), -1, len(self.r), sums.shape[-1])
        totals = sums[0, ..., len(q)]
        refuse_by_size(totals == 0, self.r, "it has no mass in any box of size {size} that counts")
        # ln Z = ln(sums) + ln c - q ln(c · total) - min(q, 0) · depth, and these are (n, sizes).
        log_factors = np.log(np.concatenate([scan.factors for scan in scans]))
        self._log_totals = np.log(totals) + log_factors
        self._offsets = np.stack([log_factors, self._log_totals, depths.reshape(totals.shape)], 1)
        self._multiples = np.array([np.ones(len(q)), -self.q, -np.minimum(self.q, 0)])
        self._mean_logs = (sums[1] / sums[0])[..., : len(q)] if with_alpha else None
        self._log_sums = np.log(sums[0], out=sums[0])[..., : len(q)]

    def log_z(self) -> np.ndarray:
        """Return ln Z as (n, q, sizes)."""
        offsets = np.einsum("nks,kq->nqs", self._offsets, self._multiples, order="C")
        return np.add(offsets, self._log_sums.swapaxes(1, 2), out=offsets)

    def tau(self) -> np.ndarray:
        """Return the slope of ln Z on ln r, as (n, q)."""
        offsets = np.einsum("nks,s->nk", self._offsets, self._weights)
        return self._slopes(self._log_sums) + np.einsum("nk,kq->nq", offsets, self._multiples)

    def alpha(self) -> np.ndarray:
        """Return the derivative of tau by q: the slope of the mean of ln p, weighted by p**q."""
        assert self._mean_logs is not None
        return self._slopes(self._mean_logs) - self._slopes(self._log_totals[..., np.newaxis])

    def _slopes(self, curves: np.ndarray) -> np.ndarray:
        return np.einsum("nsq,s->nq", curves, self._weights)


def peak_masses(stack: Stack) -> np.ndarray:
    """Return each image's greatest value, refusing one that cannot be read as a mass."""
    pixels = stack.pixels.reshape(len(stack.pixels), -1)
    # As unsigned integers, floats with a minus sign are the greatest, so one pass finds both.
    peaks = pixels.view(f"u{pixels.itemsize}").max(axis=1).view(pixels.dtype)
    if pixels.dtype.kind == "f" and np.signbit(peaks).any():
        remedy = "preprocess=ImageNormalizer() makes any image positive"
        if len(stack.shape) != 2:
            remedy = "preprocess=np.abs or np.square weighs their size"
        refuse(peaks < 0, f"it has negative pixels, which cannot be masses; {remedy}")
        peaks = pixels.max(axis=1)  # it was only -0.0
    refuse(peaks == 0, _NO_MASS)
    return peaks.astype(np.float64)


def weigh_boxes(stack: Stack, boxes: Boxes) -> BinnedMasses:
    """Weigh every box of a grid, and keep the moments of their masses."""
    runs = np.arange(len(stack.pixels) * len(boxes.r)).reshape(-1, len(boxes.r))
    n_counted = np.zeros(runs.shape, np.int64)
    weights = None if stack.visible is None else box_sums(stack.visible, boxes, None)
    groups: dict[int, Moments] = {}
    for masses, starts, sizes, counts in box_sums(stack.pixels, boxes, peak_masses(stack)):
        if weights is not None:
            mask = next(weights)
            masses, counts = np.multiply(masses, mask.values, out=masses), mask.n_counted
        n_counted[:, sizes] += counts
        moments, group = bin_masses(masses, starts, runs[:, sizes]), sizes.start
        groups[group] = merge([groups[group], moments]) if group in groups else moments
    factors = area_factors(stack, boxes.r, boxes.keep_partial, n_counted)
    moments = merge(list(groups.values()))
    return BinnedMasses(np.array(boxes.r, np.float64), *moments, factors, slope_weights(boxes.r))


def weigh_centred_boxes(shapes: Stack, sizes: dict[int, float]) -> BinnedMasses:
    """Weigh a box of each whole size around every pixel of each shape: the sandbox method.

    ``sizes`` maps each to its weight in a slope.

    A grid cuts slivers off a shape, and they rule every negative q. A box around one of its pixels
    cannot be a sliver. With m the pixels in such a box, each stands for 1 / m of a box of a grid.

    Near the edge of the shape's bounding box, a box is moved inwards until it fits. Under a mask
    it counts if half of it is visible, and its mass is scaled to all of it and rounded.
    """
    r = np.array(list(sizes), np.int64)
    planes, bounds = as_planes(shapes.pixels), shape_bounds(shapes.pixels)
    refuse(longest_sides(bounds) == 0, _NO_MASS)
    visible = None if shapes.visible is None else as_planes(shapes.visible)
    n, depth, height, width = planes.shape
    starts = starts_of(np.array([prod(min(size, s) for s in shapes.shape) + 1 for size in r]))
    frequencies = np.zeros((n, starts[-1]), np.int32)
    sums = np.int32 if visible is None else np.int64
    table = np.zeros((min(r.max(), depth) + 1, height + 1, width + 1), sums)
    centres, band = np.empty(width + 1, np.int64), np.empty(width + 1, sums)
    _count_masses(planes, visible, (bounds, r, starts), (table, centres, band, frequencies))

    # A box that does not count was given the mass 0.
    n_centres = np.add.reduceat(frequencies, starts[:-1], axis=1)
    n_counted = n_centres - frequencies[:, starts[:-1]]
    check_counted(n_counted, r)
    occurs = frequencies.max(axis=0) > 0
    occurs[starts[:-1]] = False
    places = np.flatnonzero(occurs)
    masses = places - starts[starts.searchsorted(places, "right") - 1].astype(np.float64)
    weights = np.ascontiguousarray(frequencies[:, places] / masses)
    runs = np.arange(n * len(r)).reshape(n, -1)
    moments = bin_masses(masses * (weights > 0), places.searchsorted(starts), runs, weights)
    return BinnedMasses(1.0 * r, *moments, n_centres / n_counted, np.array(list(sizes.values())))


@bare_kernel
def _count_masses(
    shapes: np.ndarray, visible: np.ndarray | None, boxes: Arrays, work: Arrays
) -> None:
    """Count the boxes of each size and mass.

    ``table`` is a ring of the last few planes of a summed-area table. Under a mask, the high half
    of each sum counts the visible pixels.
    """
    (bounds, r, starts), (table, centres, band, frequencies) = boxes, work
    n, _, height, width = shapes.shape
    n_planes = len(table)
    for i in range(n):
        front, top, left = bounds[i, 0, 0], bounds[i, 0, 1], bounds[i, 0, 2]
        back, bottom, right = bounds[i, 1, 0], bounds[i, 1, 1], bounds[i, 1, 2]
        summed = front
        for y in range(height + 1):
            for x in range(width + 1):
                table[front % n_planes, y, x] = 0
        for z in range(front, back):
            for s in range(len(r)):
                while summed < _span(z, r[s], front, back)[1]:
                    before, after = table[summed % n_planes], table[(summed + 1) % n_planes]
                    for y in range(height):
                        total = np.int64(0)
                        for x in range(width):
                            total += np.int64(shapes[i, summed, y, x])
                            if visible is not None:
                                total += np.int64(visible[i, summed, y, x]) << 32
                            after[y + 1, x + 1] = total
                        for x in range(width + 1):
                            after[y + 1, x] += before[y + 1, x] + after[y, x] - before[y, x]
                    summed += 1
            for y in range(top, bottom):
                n_centres = np.int64(0)
                for x in range(width):
                    centres[np.uint64(n_centres)] = x
                    n_centres += np.int64(shapes[i, z, y, x])
                for s in range(len(r) if n_centres else 0):
                    size, counts = r[s], frequencies[i, starts[s] :]
                    (z0, z1), (y0, y1) = _span(z, size, front, back), _span(y, size, top, bottom)
                    a, b = table[z0 % n_planes], table[z1 % n_planes]
                    for x in range(width + 1):
                        band[x] = b[y1, x] - b[y0, x] - a[y1, x] + a[y0, x]
                    for k in range(n_centres):
                        x0, x1 = _span(centres[k], size, left, right)
                        mass = band[np.uint64(x1)] - band[np.uint64(x0)]
                        if visible is not None:
                            area, seen = (z1 - z0) * (y1 - y0) * (x1 - x0), mass >> 32
                            scaled = (mass & 0xFFFFFFFF) * area / seen + 0.5
                            mass = np.int64(scaled) if 2 * seen >= area else 0
                        counts[np.uint64(mass)] += 1


@bare_kernel
def _span(centre: int, size: int, start: int, stop: int) -> tuple[int, int]:
    """Return the ends of a box around a pixel, moved and then cut to lie between two bounds."""
    size = min(size, stop - start)
    first = min(max(centre - (size >> 1), start), stop - size)
    return first, first + size
