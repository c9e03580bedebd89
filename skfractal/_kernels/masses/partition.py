"""The partition function Z(q, r) of an image's brightness, and the spectra that follow from it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skfractal._kernels.boxes.grid import Boxes, area_factors, refuse_by_size
from skfractal._kernels.lines import slope_weights
from skfractal._kernels.masses.binning import Moments, bin_masses, merge
from skfractal._kernels.masses.box_sums import box_sums, count_shown
from skfractal._kernels.masses.power_sums import sum_powers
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
    """Some images at some orders, from their scans: equally many in each, at equal sizes."""

    def __init__(
        self, scans: Sequence[BinnedMasses], q: tuple[float, ...], with_alpha: bool
    ) -> None:
        self.q, self.r = np.array(q), scans[0].r
        moments = [Moments(scan.keys, scan.terms) for scan in scans]
        sums = sum_powers(moments, scans[0].factors.size, q, with_alpha)
        totals = sums.totals.reshape(-1, len(self.r))
        refuse_by_size(totals == 0, self.r, "it has no mass in any box of size {size} that counts")
        # These are (n, sizes, q), or (n, sizes, 1) if they are the same for every order.
        self._log_sums = sums.log_sums.reshape(*totals.shape, -1)
        self._mean_logs = sums.mean_logs
        self._depths = sums.depths.reshape(*totals.shape, 1)
        self._log_factors = np.log(np.concatenate([scan.factors for scan in scans]))[..., None]
        self._log_totals = np.log(totals)[..., None] + self._log_factors

    def log_z(self) -> np.ndarray:
        """Return ln Z as (n, q, sizes)."""
        return self._of_log_z(lambda part: part).swapaxes(1, 2).copy()

    def tau(self) -> np.ndarray:
        """Return the slope of ln Z on ln r, as (n, q)."""
        return self._of_log_z(self._slopes)

    def alpha(self) -> np.ndarray:
        """Return the derivative of tau by q: the slope of the mean of ln p, weighted by p**q."""
        assert self._mean_logs is not None
        mean_logs = self._mean_logs.reshape(self._log_sums.shape)
        return self._slopes(mean_logs) - self._slopes(self._log_totals)

    def _of_log_z(self, linear: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply a linear function to ln Z part by part, since most parts are small."""
        found = linear(self._log_sums) + linear(self._log_factors)
        found -= linear(self._log_totals) * self.q
        if self.q.min() < 0:
            found -= linear(self._depths) * np.minimum(self.q, 0)
        return found

    def _slopes(self, curves: np.ndarray) -> np.ndarray:
        return np.einsum("nsq,s->nq", curves, self._slope_weights)

    @cached_property
    def _slope_weights(self) -> np.ndarray:
        return slope_weights(self.r)


def peak_masses(stack: Stack) -> np.ndarray:
    """Return each image's greatest value, refusing one that cannot be read as a mass."""
    pixels = stack.pixels.reshape(len(stack.pixels), -1)
    if pixels.dtype.kind == "f":
        # As unsigned integers, floats with a minus sign are the greatest, so one pass finds both.
        peaks = pixels.view(f"u{pixels.itemsize}").max(axis=1).view(pixels.dtype)
        if np.signbit(peaks).any():
            remedy = "preprocess=ImageNormalizer() makes any image positive"
            if len(stack.shape) != 2:
                remedy = "preprocess=np.abs or np.square weighs their size"
            refuse(peaks < 0, f"it has negative pixels, which cannot be masses; {remedy}")
            peaks = pixels.max(axis=1)  # it was only -0.0
    else:
        peaks = pixels.max(axis=1)
    refuse(peaks == 0, NO_MASS)
    return peaks.astype(np.float64)


def weigh_boxes(stack: Stack, boxes: Boxes) -> BinnedMasses:
    """Weigh every box of a grid, and keep the moments of their masses."""
    runs = np.arange(len(stack.pixels) * len(boxes.r)).reshape(-1, len(boxes.r))
    n_counted = np.zeros_like(runs)
    strips = box_sums(stack.pixels, boxes, peak_masses(stack))
    shares = None if stack.visible is None else box_sums(stack.visible, boxes, as_shares=True)
    groups: dict[int, Moments] = {}
    for strip in strips:
        masses, starts, first = strip
        if shares is None:
            n_counted[:, strip.sizes] += starts[1:] - starts[:-1]
        else:
            shown = next(shares)
            n_counted[:, strip.sizes] += count_shown(shown)
            masses = np.divide(masses, shown.sums, out=shown.sums, where=shown.sums > 0)
        moments = bin_masses(masses, starts, runs[:, strip.sizes].copy())
        groups[first] = merge([groups[first], moments]) if first in groups else moments
    factors = area_factors(stack.areas(), len(stack.shape), boxes, n_counted)
    return BinnedMasses(np.array(boxes.r, np.float64), *merge(list(groups.values())), factors)
