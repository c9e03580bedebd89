"""How wrong a count of cycles will be, judged by the specimens that were held out.

A model reads an image from beyond that range much as it reads one at its end, so no one image
tells. The crack does: its estimates level off where its trend should carry on. Every power law of
length is weighed by how well it explains the estimates when it is cut off at the range's ends.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from skfractal.fractography._rates import cycles_between, straight_axis
from skfractal.models._held_out import combine_errors, interval_around, mean_by

LARGEST_EXCESS = 3.0  # of ln(rate) past the range, which is as far as a crack is followed
USUAL_EXPONENT = 1.5  # of length, for a Paris exponent of 3 under a constant load
USUAL_SHORTFALL = 1 / 6  # of ln(rate); set on simulated specimens
N_RATES, N_STEPS, MOST_IMAGES = 40, 16, 64
WIDENING = 2.25  # times the root mean square change in ln(cycles); set on simulated specimens
LARGEST_CHANGE = np.log(1.5)
"""If the cycles probably change by more, a band would rest on the power law and not on images."""


class HeldOutRates(NamedTuple):
    """ln(rate) of the training images, and their specimens counted from 0."""

    measured: np.ndarray
    predicted: np.ndarray
    specimen: np.ndarray


def cycles_margin(
    held_out: HeldOutRates, length: np.ndarray, predicted: np.ndarray, coverage: float
) -> np.ndarray:
    """Return the half-width of an interval on ln(cycles) at each of the sorted lengths.

    Each held-out specimen's error, an offset and a drift along its crack, is replayed on this
    crack, weighted by where the cycles are spent. An image's place along a crack is told by the
    specimen's predictions put in order, since its own prediction carries its own error.
    """
    weights = CycleWeights(length, np.exp(-predicted))
    slows_down = (length - length.mean()) @ predicted < 0
    place = np.sort(predicted)[:: -1 if slows_down else 1]

    in_order = np.lexsort([held_out.measured, held_out.specimen])
    shared, leverage, scatter, n_fitted = [], [], [], 0
    for images in np.split(in_order, np.bincount(held_out.specimen).cumsum()[:-1]):
        error = held_out.measured[images] - held_out.predicted[images]
        own = np.sort(held_out.predicted[images])
        centred = own - own.mean()
        drifts = len(images) > 2 and np.ptp(own) > 1e-6
        variation = centred @ centred if drifts else np.inf
        drift = centred @ error / variation
        # A drift is not followed past the ends of the crack that showed it.
        lever = weights.mean(place.clip(own[0], own[-1]) - own.mean())
        shared.append(error.mean() + drift * lever)
        leverage.append(1 / len(images) + lever**2 / variation)
        scatter.append(error - error.mean() - drift * centred)
        n_fitted += 1 + drifts
    spread = combine_errors(
        np.array(shared),
        np.concatenate(scatter),
        n_fitted,
        np.mean(leverage, axis=0),
        weights.summed_squares(),
    )
    return interval_around(np.zeros(len(length)), spread, coverage)[:, 1]


class CycleWeights:
    """For each length, d ln(cycles up to it) / d ln(1 / rate) at each image.

    A position has one weight in the step that reaches it and another in the step that leaves it.
    """

    def __init__(self, length: np.ndarray, slowness: np.ndarray) -> None:
        positions, self._place = np.unique(length, return_inverse=True)
        self._share = slowness / np.bincount(self._place, slowness)[self._place]
        cycles, far_end = cycles_between(positions, mean_by(self._place, slowness))
        self._reaching = np.append(0, cycles * far_end)
        self._passed = self._reaching + np.append(cycles * (1 - far_end), 0)
        self._total = np.append(np.inf, cycles.cumsum())  # no cycles yet, so no error in them

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of the images' values, up to each length."""
        return self._sum(self._share * values, power=1)

    def summed_squares(self) -> np.ndarray:
        """Return the share of one image's variance that is left in that mean."""
        return self._sum(self._share**2, power=2)

    def _sum(self, values: np.ndarray, power: int) -> np.ndarray:
        values = np.bincount(self._place, values)
        before = np.append(0, np.cumsum(values * self._passed**power)[:-1])
        return ((before + values * self._reaching**power) / self._total**power)[self._place]


def beyond_calibration(
    held_out: HeldOutRates, length: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """Return what to add to ln(lower) and ln(upper) at each of the sorted lengths.

    Also return the first and last length of each stretch that is too far out for any band.
    """
    if not np.ptp(length):
        return np.zeros((2, len(length))), []
    axis, is_power_law = straight_axis(length), length[0] > 0
    along = (axis - axis[0]) / np.ptp(axis)
    low, high = held_out.measured.min(), held_out.measured.max()
    # A law is given by its ln(rate) at the two ends of the crack.
    choices = np.linspace(low - LARGEST_EXCESS, high + LARGEST_EXCESS, N_RATES)
    ends = np.stack(np.meshgrid(choices, choices), axis=-1).reshape(-1, 2)

    # The more a crack grows, the further past the range it is likely to run.
    usual_excess = np.clip(np.ptp(axis), 0.2, 2) if is_power_law else 1
    log_prior = -np.abs(ends - ends.clip(low, high)).sum(axis=1) / usual_excess
    # Its rate usually rises too. A calibration narrower than that rise would read it as level.
    usual_rise = USUAL_EXPONENT * np.ptp(axis) if is_power_law else 0
    shortfall = np.maximum(usual_rise - np.maximum(ends[:, 1] - ends[:, 0], high - low), 0)
    log_prior -= shortfall / USUAL_SHORTFALL
    sample = np.unique(np.linspace(0, len(length) - 1, MOST_IMAGES).round().astype(int))
    log_likelihood = _log_likelihood(held_out, _between(ends, along[sample]), predicted[sample])
    belief = softmax(log_prior + log_likelihood)

    edges = np.linspace(0, 1, N_STEPS + 1)
    widths = np.diff(np.exp(edges * np.ptp(axis)) if is_power_law else edges)
    laws = _between(ends, (edges[:-1] + edges[1:]) / 2)

    def log_cycles(log_rate: np.ndarray) -> np.ndarray:
        return np.log(np.cumsum(widths * np.exp(low - log_rate), axis=1))

    trend = _between(belief @ ends, along)
    # Many images make the belief surer than it should be, so they need the larger factor.
    factor = WIDENING - 2 / len(sample)
    widening, stretches = [], []
    for uncut, is_out in (laws.clip(low, None), trend > high), (laws.clip(None, high), trend < low):
        change = np.abs(log_cycles(uncut) - log_cycles(laws.clip(low, high)))
        widening.append(np.interp(along, edges[1:], factor * np.sqrt(belief @ change**2)))
        if belief @ change[:, -1] > LARGEST_CHANGE and is_out.any():
            stretches.append(_reach(length, is_out))
    return np.array([-widening[0], widening[1]]), sorted(stretches)


def _between(ends: np.ndarray, along: np.ndarray) -> np.ndarray:
    return ends @ np.array([1 - along, along])


def _log_likelihood(held_out: HeldOutRates, laws: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Score rows of true ln(rate) by how the estimates of held-out specimens followed theirs."""
    centre, specimen = held_out.measured.mean(), held_out.specimen
    measured = held_out.measured - centre
    # Estimates flatten towards both ends even within the range, which takes a cubic.
    powers = np.vander(measured, 4 if len(measured) >= 16 else 2)
    response = np.linalg.lstsq(powers, held_out.predicted, rcond=1e-8)[0]
    residuals = held_out.predicted - powers @ response
    offsets = mean_by(specimen, residuals)

    # The most extreme rates are those of extreme specimens, and the images end sooner.
    cut_off = (laws - centre).clip(*np.quantile(measured, [0.07, 0.93]))
    misfit = predicted - np.polyval(response, cut_off)
    level, variance = misfit.mean(axis=1), misfit.var(axis=1)
    # A crack that follows no power law is weak evidence for any.
    scatter = max(np.var(residuals - offsets[specimen]), variance.min(), 1e-2)
    shared = offsets.var(ddof=1) + scatter / len(predicted)
    return -(len(predicted) * variance / scatter + level**2 / shared) / 2


def _reach(length: np.ndarray, chosen: np.ndarray) -> tuple[float, float]:
    """Return the ends of the steps that touch the chosen images."""
    first, last = np.flatnonzero(chosen)[[0, -1]]
    return float(length[max(first - 1, 0)]), float(length[min(last + 1, len(length) - 1)])
