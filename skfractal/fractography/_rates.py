"""From a record of cycles and crack lengths to growth rates, and from rates back to cycles."""

from typing import Literal, NamedTuple, get_args, overload

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy.special import exprel

from skfractal._parameters import check_choice
from skfractal.fractography._records import as_columns, check_rates, rising_record
from skfractal.models._held_out import mean_by

Method = Literal["polynomial", "secant"]


class GrowthRates(NamedTuple):
    """Growth rates, and the crack lengths that they belong to."""

    length: np.ndarray
    rate: np.ndarray


@overload
def growth_rate(
    cycles: ArrayLike, length: ArrayLike, at: None = None, method: Method = ...
) -> GrowthRates: ...
@overload
def growth_rate(
    cycles: ArrayLike, length: ArrayLike, at: ArrayLike, method: Method = ...
) -> np.ndarray: ...
def growth_rate(
    cycles: ArrayLike, length: ArrayLike, at: ArrayLike | None = None, method: Method = "polynomial"
) -> GrowthRates | np.ndarray:
    """Compute da/dN from one specimen's record, by a method of ASTM E647.

    Rows may come in any order. A reading that is out of order by far more than the record's noise
    is left out, with a warning that names its row. Readings that show no growth are averaged into
    one: those at the same cycle count, those of the same length, and those that only noise tells
    apart. A record that rises at every reading is used as it is.

    Parameters
    ----------
    cycles, length : array-like of shape (n_readings,)
        The record. Rates are in its unit of length per cycle.
    at : float or array-like, optional
        Crack lengths at which to give the rates, by linear interpolation of ln(rate). A length
        outside those that the method reaches is an error.
    method : {"polynomial", "secant"}, default="polynomial"
        "polynomial" fits a parabola to each run of seven readings, and takes its slope and its
        length at the middle one, so the first and last three readings get no rate. Where the
        parabola does not rise, as at an arrest, the chord of the seven stands in for it.
        "secant" takes the slope between neighbouring readings, at their mean length.

    Returns
    -------
    GrowthRates or ndarray
        Without ``at``, the named pair ``(length, rate)`` in order of length. With ``at``, the
        rates alone, in the shape of ``at``.

    Examples
    --------
    >>> from skfractal.fractography import growth_rate
    >>> cycles, length = [0, 1000, 2000], [5.0, 6.0, 10.0]
    >>> growth_rate(cycles, length, method="secant")
    GrowthRates(length=array([5.5, 8. ]), rate=array([0.001, 0.004]))
    >>> growth_rate(cycles, length, at=[6.75], method="secant")
    array([0.002])
    """
    check_choice(method, "method", get_args(Method))
    differentiate = _incremental_polynomial if method == "polynomial" else _secant
    rates = differentiate(*rising_record(*as_columns(cycles=cycles, length=length)))
    if at is None:
        return rates
    at = np.ma.asarray(at, dtype=np.float64).filled(np.nan)
    first, last = rates.length[[0, -1]]
    rounding = 1e-9 * abs(last)
    outside = at[~((first - rounding <= at) & (at <= last + rounding))]
    if outside.size:
        raise ValueError(
            f"at={outside[0]:g} is outside {first:g} to {last:g}, the lengths at which this record "
            f"gives rates by the {method} method ({outside.size} of {at.size} positions are). "
            "Leave such positions out"
            + (", or reach further with method='secant'." if method == "polynomial" else ".")
        )
    return np.exp(np.interp(at, rates.length, np.log(rates.rate)))


def cycles_to_grow(length: ArrayLike, rate: ArrayLike) -> np.ndarray:
    """Count the cycles that a crack takes to reach each position, from the first that it passes.

    This is the integral of 1 / rate over length. Between positions the rate is a power of the
    length, which is exact for Paris growth however far apart they are.

    Parameters
    ----------
    length : array-like of shape (n_positions,)
        Crack lengths, in any order. Where one is repeated, 1 / rate is averaged. If any is 0 or
        less they are distances from some mark, and the rate is taken to be exponential in them.
    rate : array-like of shape (n_positions,)
        The growth rate at each, in the same unit of length per cycle.

    Returns
    -------
    ndarray of shape (n_positions,)
        Cycles in the order of ``length``, 0 at the shortest.

    Examples
    --------
    >>> from skfractal.fractography import cycles_to_grow
    >>> cycles_to_grow([5, 10, 20], [25e-6, 100e-6, 400e-6])
    array([     0., 100000., 150000.])
    """
    length, rate = as_columns(length=length, rate=rate)
    check_rates(rate)
    positions, place = np.unique(length, return_inverse=True)
    cycles, _ = cycles_between(positions, mean_by(place, 1 / rate))
    return np.append(0, cycles.cumsum())[place]


def cycles_between(positions: np.ndarray, slowness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cycles from each position to the next, given 1 / rate at each.

    Also return how much each step owes to its far end: d ln(cycles) / d ln(slowness there).
    """
    axis = straight_axis(positions)
    # Cycles per unit of that axis, which are exponential along it.
    density = slowness * positions if positions[0] > 0 else slowness
    growth = np.diff(np.log(density))
    cycles = np.diff(axis) * density[:-1] * exprel(growth)
    is_level = np.abs(growth) < 1e-5
    growth[is_level] = 1
    return cycles, np.where(is_level, 0.5, -1 / np.expm1(-growth) - 1 / growth)


def straight_axis(length: np.ndarray) -> np.ndarray:
    """Return the function of length along which ln(rate) is taken to be straight."""
    return np.log(length) if length.min() > 0 else length


def _secant(cycles: np.ndarray, length: np.ndarray) -> GrowthRates:
    if len(length) < 2:
        raise ValueError("the record shows no growth: it needs two readings that differ in length")
    return GrowthRates((length[:-1] + length[1:]) / 2, np.diff(length) / np.diff(cycles))


def _incremental_polynomial(cycles: np.ndarray, length: np.ndarray) -> GrowthRates:
    if len(length) < 7:
        raise ValueError(
            f"the polynomial method needs 7 readings that show growth, and the record has "
            f"{len(length)}; method='secant' needs 2"
        )
    cycles, length = sliding_window_view(cycles, 7), sliding_window_view(length, 7)
    duration = cycles[:, -1] - cycles[:, 0]
    # Centred on the middle reading, the parabola's first two coefficients are the answer.
    time = (cycles - cycles[:, 3:4]) / duration[:, np.newaxis]
    solver = np.linalg.pinv(time[..., np.newaxis] ** np.arange(3))
    fitted, slope, _ = np.einsum("wcr,wr->cw", solver, length)
    slope = np.where(slope > 0, slope, length[:, -1] - length[:, 0])
    order = np.argsort(fitted)
    return GrowthRates(fitted[order], (slope / duration)[order])
