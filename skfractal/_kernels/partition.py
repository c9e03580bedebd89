"""The partition function Z(q, r) of an image's brightness, and the slopes that follow from it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skfractal._kernels.box_sums import box_sums
from skfractal._kernels.grid import Boxes, area_factors, refuse_by_size
from skfractal._kernels.lines import slope_weights
from skfractal._kernels.moments import Moments, bin_masses, merge, sum_powers
from skfractal._kernels.stack import Stack, refuse

NO_MASS = "it is all zero, so it has no mass"


class BinnedMasses(NamedTuple):
    """All that a scan of some images needs to keep to answer for any q."""

    r: np.ndarray
    keys: np.ndarray
    terms: np.ndarray
    """The ``Moments`` of each size within each image."""
    factors: np.ndarray
    """c(r), as (n, sizes)."""


class Partition:
    """Z(q, r) of some images, from scans that have the same sizes and equally many images."""

    def __init__(
        self, scans: Sequence[BinnedMasses], q: tuple[float, ...], with_alpha: bool
    ) -> None:
        self.q, self.r = np.array(q), scans[0].r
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
        self._weights = slope_weights(self.r)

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
    refuse(peaks == 0, NO_MASS)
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
    factors = area_factors(stack.areas(), len(stack.shape), boxes, n_counted)
    return BinnedMasses(np.array(boxes.r, np.float64), *merge(list(groups.values())), factors)
