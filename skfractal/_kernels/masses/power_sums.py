"""Sums of any power of binned masses, by the binomial series of (1 + d)**q in each bin."""

from collections.abc import Sequence
from functools import lru_cache
from math import log
from typing import NamedTuple

import numpy as np

from skfractal._kernels.masses.binning import BIN_BITS, CENTRES, N_TERMS, OCTAVE_BITS, Moments
from skfractal._kernels.stack import frozen
from skfractal._runtime.jit import kernel

MAX_ABS_Q = 128
"""Up to here, cutting the series costs less than 1e-7 of a sum, whatever the masses."""

_LOG_2 = log(2)
_LOG_CENTRES = np.log(CENTRES)
_WITHIN_OCTAVE = (1 << OCTAVE_BITS) - 1
_LANES = 8


class PowerSums(NamedTuple):
    """Sums over each run of masses, taken in a unit of that run's own so that none overflows."""

    totals: np.ndarray
    """(parts, runs): the sum of the masses, in units of the run's highest octave."""
    depths: np.ndarray
    """(parts, runs): ln of that unit over the unit of its lowest octave."""
    log_sums: np.ndarray
    """(parts, runs, q): ln of the sum of mass**q, in the lower unit if q is negative."""
    mean_logs: np.ndarray | None
    """(parts, runs, q): the mean of ln mass in the higher unit, weighted by mass**q."""


def sum_powers(
    parts: Sequence[Moments], n_runs: int, q: tuple[float, ...], with_mean_logs: bool
) -> PowerSums:
    """Return the sums of the ``n_runs`` runs of each part."""
    orders, *tables = _tables(q)
    totals, depths = np.zeros((2, len(parts), n_runs))
    sums = np.zeros((len(parts), n_runs, len(orders)))
    logged = np.zeros_like(sums) if with_mean_logs else None
    weights = np.empty(len(orders))
    for i, (keys, terms) in enumerate(parts):
        outputs = totals[i], depths[i], sums[i], None if logged is None else logged[i]
        _sum_powers(frozen(keys), frozen(terms), orders, *tables, weights, *outputs)
    with np.errstate(divide="ignore", invalid="ignore"):  # runs with no mass
        mean_logs = None if logged is None else np.divide(logged, sums, out=logged)[..., : len(q)]
        return PowerSums(totals, depths, np.log(sums, out=sums)[..., : len(q)], mean_logs)


@lru_cache(maxsize=64)
def _tables(q: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    """Return q, padded to whole vectors, the centres' powers, and the factors for an octave."""
    orders = np.array(q + (0.0,) * (-len(q) % _LANES if len(q) > 2 else 0), np.float64)
    powers = CENTRES[:, np.newaxis] ** orders
    return orders, powers, 2.0 ** -np.maximum(orders, 0), 2.0 ** np.minimum(orders, 0)


@kernel(fastmath={"contract"})
def _sum_powers(
    keys: np.ndarray,
    terms: np.ndarray,
    q: np.ndarray,
    centre_powers: np.ndarray,
    shrink_earlier: np.ndarray,
    shrink_later: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    depths: np.ndarray,
    sums: np.ndarray,
    logged: np.ndarray | None,
) -> None:
    """Go up through each run's bins, keeping every sum in the unit of the octave that rules it."""
    run = octave = -1
    b = 0
    while b < len(keys):
        if keys[b] >> BIN_BITS != run:
            run, octave = keys[b] >> BIN_BITS, keys[b] >> OCTAVE_BITS
            for i in range(len(q)):
                weights[i] = 1.0
        row = np.uint64(run)
        while octave < keys[b] >> OCTAVE_BITS:
            octave += 1
            depths[row] += _LOG_2
            totals[row] *= 0.5
            for i in range(len(q)):
                if logged is not None:
                    logged[row, i] = (logged[row, i] - _LOG_2 * sums[row, i]) * shrink_earlier[i]
                sums[row, i] *= shrink_earlier[i]
                weights[i] *= shrink_later[i]

        # Two bins of an octave at a time keep the processor busy. A lone one is its own pair.
        paired = b + 1 < len(keys) and keys[b + 1] >> OCTAVE_BITS == octave
        one, other, share = np.uint64(b), np.uint64(b + paired), 1.0 if paired else 0.5
        u, v = keys[one] & _WITHIN_OCTAVE, keys[other] & _WITHIN_OCTAVE
        totals[row] += share * (
            (terms[one, 0] + terms[one, 1]) * CENTRES[u]
            + (terms[other, 0] + terms[other, 1]) * CENTRES[v]
        )
        for i in range(len(q)):
            first, second = terms[one, N_TERMS - 1], terms[other, N_TERMS - 1]
            first_slope = second_slope = 0.0
            for k in range(N_TERMS - 2, -1, -1):
                factor = q[i] - k
                first_slope, second_slope = (
                    first_slope * factor + first,
                    second_slope * factor + second,
                )
                first, second = first * factor + terms[one, k], second * factor + terms[other, k]
            weight = share * weights[i]
            sums[row, i] += weight * (first * centre_powers[u, i] + second * centre_powers[v, i])
            if logged is not None:
                logged[row, i] += weight * (
                    (first_slope + first * _LOG_CENTRES[u]) * centre_powers[u, i]
                    + (second_slope + second * _LOG_CENTRES[v]) * centre_powers[v, i]
                )
        b += 1 + paired
