"""Summarise a million masses in a few thousand numbers, from which any sum of powers follows.

Masses are binned by the leading bits of their float. A mass is its bin's centre times exp(d), with
|d| < 1/64, and a bin keeps its sums of d**k / k!. Its sum of mass**q is then the centre's power
times a polynomial in q, and no power that could overflow is ever formed.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import factorial, log
from typing import Any, NamedTuple

import numpy as np

from skfractal._kernels.buffers import Arrays, aligned_zeros, bare_kernel
from skfractal._kernels.stack import frozen
from skfractal._runtime.jit import intrinsic

MAX_ABS_Q = 128
"""Up to here, cutting the polynomial costs less than 1e-7 of a sum, whatever the masses."""

_N_TERMS = 16
_N_FEW_TERMS, _MODERATE_Q = 12, 64  # so few terms cost less than 1e-8 up to that order
_OCTAVE_BITS = 5
_BIN_BITS = 11 + _OCTAVE_BITS
_OFFSET_BITS = 52 - _OCTAVE_BITS
_WITHIN_OCTAVE = (1 << _OCTAVE_BITS) - 1
_CENTRES = 1 + (np.arange(1 << _OCTAVE_BITS) + 0.5) / (1 << _OCTAVE_BITS)
_INVERSE_FACTORIALS = np.array([1 / factorial(k) for k in range(_N_TERMS)])
_LOG_2, _LOG_CENTRES = log(2), np.log(_CENTRES)
_LANES = 8
_USUAL_BINS = 256  # of a run
_BLOCK = 128


class Moments(NamedTuple):
    """The occupied bins of several runs of masses, in order of run and then of mass."""

    keys: np.ndarray
    """The run's index, the float exponent and the leading mantissa bits, as one integer."""
    terms: np.ndarray
    """Each bin's sums of d**k / k!."""


def bin_masses(
    masses: np.ndarray, starts: np.ndarray, runs: np.ndarray, weights: np.ndarray | None = None
) -> Moments:
    """Summarise ``masses[i, starts[s]:starts[s + 1]]`` as run ``runs[i, s]``, zeros left out."""
    runs_of_bits = masses.view(np.int64), starts, runs.astype(np.int64)
    keys, used = np.empty(runs.size * _USUAL_BINS, np.int64), np.zeros(1 << _BIN_BITS, np.uint8)
    while (n_keys := _find_keys(runs_of_bits, used, keys)) >= len(keys):
        keys = np.empty(n_keys + 1, np.int64)
    keys = keys[:n_keys].copy()
    terms, rows = aligned_zeros(len(keys) + 1, _N_TERMS), np.empty(1 << _BIN_BITS, np.uint32)
    rows[0] = len(keys)  # zeros go to a spare row
    _add_terms(runs_of_bits, weights, Moments(keys, terms), (rows, np.empty(_BLOCK)))
    return Moments(keys, terms[:-1])


def merge(parts: list[Moments]) -> Moments:
    """Summarise several sets of masses together."""
    if len(parts) == 1:
        return parts[0]
    keys = np.unique(np.concatenate([part.keys for part in parts]))
    terms = np.zeros((len(keys), _N_TERMS))
    for part in parts:
        terms[np.searchsorted(keys, part.keys)] += part.terms
    return Moments(keys, terms)


def sum_powers(
    parts: Sequence[Moments], n_runs: int, q: tuple[float, ...], with_logs: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Sum mass**q over the ``n_runs`` runs of each part, in units that let nothing overflow.

    The unit is that of a run's highest octave, or of its lowest if q is negative. Returns the sums
    as (1, runs, q and some padding), and ln of the ratio of the two units. ``with_logs`` adds a
    second table, of the sums of mass**q · ln(mass in the higher unit).
    """
    tables = _tables(q)
    # The length of a tuple is known when the kernel is compiled, so that its loop is unrolled.
    degrees = (0,) * (_N_TERMS if max(map(abs, q)) > _MODERATE_Q else _N_FEW_TERMS)
    sums = aligned_zeros(1 + with_logs, len(parts), n_runs, len(tables[0]))
    depths, weights = np.zeros((len(parts), n_runs)), aligned_zeros(len(tables[0]))
    for i, (keys, terms) in enumerate(parts):
        logged = sums[1, i] if with_logs else None
        out = weights, depths[i], sums[0, i]
        _sum_powers(Moments(frozen(keys), frozen(terms)), tables, degrees, out, logged)
    return sums.reshape(len(sums), depths.size, -1), depths.ravel()


@lru_cache(maxsize=64)
def _tables(q: tuple[float, ...]) -> Arrays:
    """Return q, padded to whole vectors, the factors for an octave, and the centres' powers."""
    tables = aligned_zeros(3 + len(_CENTRES), len(q) + -len(q) % _LANES)
    orders = tables[0]
    orders[: len(q)] = q
    tables[1:3] = 2.0 ** -np.maximum(orders, 0), 2.0 ** np.minimum(orders, 0)
    tables[3:] = _CENTRES[:, np.newaxis] ** orders
    return *tables[:3], tables[3:]


@bare_kernel
def _find_keys(masses: Arrays, used: np.ndarray, keys: np.ndarray) -> int:
    """List the occupied bins in ``keys``, as far as there is room, and return their number."""
    bits, starts, runs = masses
    n, last_bin = np.int64(0), (1 << _BIN_BITS) - 1
    for i in range(len(bits)):
        for s in range(len(starts) - 1):
            before_lowest, highest = last_bin, 0
            for j in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
                place = bits[i, j] >> _OFFSET_BITS
                before_lowest = min((place - 1) & last_bin, before_lowest)  # zeros wrap around
                highest = max(place, highest)
            for j in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
                used[np.uint64(bits[i, j] >> _OFFSET_BITS)] = 1
            for place in range(before_lowest + 1, highest + 1):
                keys[np.uint64(n if n < len(keys) else 0)] = (runs[i, s] << _BIN_BITS) + place
                n += np.int64(used[np.uint64(place)])
                used[np.uint64(place)] = 0
    return int(n)


@bare_kernel(fastmath={"contract"})
def _add_terms(masses: Arrays, weights: np.ndarray | None, moments: Moments, work: Arrays) -> None:
    (bits, starts, runs), (keys, terms), (rows, offsets) = masses, moments, work
    n, half_bin = 0, 1 << (_OFFSET_BITS - 1)
    for i in range(len(bits)):
        for s in range(len(starts) - 1):
            while n < len(keys) and keys[n] >> _BIN_BITS == runs[i, s]:
                rows[keys[n] & ((1 << _BIN_BITS) - 1)] = n
                n += 1
            for start in range(starts[s], starts[s + 1], _BLOCK):
                first, count = np.uint64(start), np.uint64(min(starts[s + 1] - start, _BLOCK))
                for j in range(count):  # d = 2 artanh((mass - centre) / (mass + centre))
                    mass = (bits[i, first + j] & ((1 << 52) - 1)) | (1 << 52)
                    centre = (mass & -(2 * half_bin)) | half_bin
                    x = (mass - centre) / (mass + centre)
                    offsets[j] = x * (2 + x * x * (2 / 3 + x * x * (2 / 5 + x * x * (2 / 7))))
                for j in range(count):
                    row = rows[np.uint64(bits[i, first + j] >> _OFFSET_BITS)]
                    weight = 1.0 if weights is None else weights[i, first + j]
                    _add_powers(terms, row, offsets[j], weight)


def _in_vectors(typing_context: object, table: Any, row: object, x: object, weight: object) -> Any:
    """Emit ``_add_powers`` in vector registers, which numba does not use for so short a loop."""
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, row, x, weight = arguments
        vector, lane = ir.VectorType(ir.DoubleType(), _LANES), ir.IntType(32)
        ones = ir.Constant(vector, 1.0)

        def spread(x: ir.Value, bit: int = 0) -> ir.Value:
            """Return x in the lanes whose number has a bit set, and 1 in the others."""
            picks = [0 if k & bit == bit else _LANES for k in range(_LANES)]
            lanes = ir.Constant(ir.VectorType(lane, _LANES), picks)
            return builder.shuffle_vector(builder.insert_element(ones, x, lane(0)), ones, lanes)

        low = spread(weight)
        for bit in (1, 2, 4):
            low, x = builder.fmul(low, spread(x, bit)), builder.fmul(x, x)
        array = context.make_array(signature.args[0])(context, builder, table)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, row, builder.extract_value(array.shape, 0))
        start = builder.bitcast(array.data, vector.as_pointer())
        for half, powers in enumerate((low, builder.fmul(low, spread(x)))):
            factors = ir.Constant(vector, _INVERSE_FACTORIALS.reshape(2, -1)[half].tolist())
            index = builder.add(builder.add(row, row), row.type(half))
            place = builder.gep(start, [index], source_etype=vector)
            added = builder.fmul(powers, factors, flags=["contract"])
            before = builder.load(place, align=8, typ=vector)
            builder.store(builder.fadd(before, added, flags=["contract"]), place, align=8)

    return types.void(table, types.int64, types.float64, types.float64), emit


@intrinsic(_in_vectors)
def _add_powers(table: np.ndarray, row: int, x: float, weight: float) -> None:
    for k in range(_N_TERMS):
        table[row, k] += weight * _INVERSE_FACTORIALS[k]
        weight *= x


@bare_kernel(fastmath={"contract"})
def _sum_powers(
    moments: Moments,
    tables: Arrays,
    degrees: tuple[int, ...],
    out: Arrays,
    logged: np.ndarray | None,
) -> None:
    """Go up through each run's bins, keeping every sum in the unit of the octave that rules it."""
    (keys, terms), (q, shrink_earlier, shrink_later, centre_powers) = moments, tables
    weights, depths, sums = out
    run = octave = -1
    for b in range(len(keys)):
        if keys[b] >> _BIN_BITS != run:
            run, octave = keys[b] >> _BIN_BITS, keys[b] >> _OCTAVE_BITS
            for i in range(len(q)):
                weights[i] = 1.0
        row = np.uint64(run)
        while octave < keys[b] >> _OCTAVE_BITS:
            octave += 1
            depths[row] += _LOG_2
            for i in range(len(q)):
                if logged is not None:
                    logged[row, i] = (logged[row, i] - _LOG_2 * sums[row, i]) * shrink_earlier[i]
                sums[row, i] *= shrink_earlier[i]
                weights[i] *= shrink_later[i]

        place = keys[b] & _WITHIN_OCTAVE
        for i in range(len(q)):
            value, slope = terms[b, len(degrees) - 1], 0.0
            for k in range(len(degrees) - 2, -1, -1):
                value, slope = value * q[i] + terms[b, k], slope * q[i] + value
            weight = weights[i] * centre_powers[place, i]
            sums[row, i] += weight * value
            if logged is not None:
                logged[row, i] += weight * (slope + value * _LOG_CENTRES[place])
