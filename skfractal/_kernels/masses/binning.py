"""Summarise a million masses in a few thousand numbers, from which any power sum follows.

Masses are binned by the leading bits of their float. A mass is its bin's centre times (1 + d) with
|d| < 1/64, and a bin keeps its sums of d**k / k!.
"""

from math import factorial
from typing import Any, NamedTuple

import numpy as np

from skfractal._runtime.jit import intrinsic, kernel

N_TERMS = 16
OCTAVE_BITS = 5
BIN_BITS = 11 + OCTAVE_BITS
CENTRES = 1 + (np.arange(1 << OCTAVE_BITS) + 0.5) / (1 << OCTAVE_BITS)

_OFFSET_BITS = 52 - OCTAVE_BITS
_INVERSE_FACTORIALS = np.array([1 / factorial(k) for k in range(N_TERMS)])
_OFFSET_TO_SHARE = 2.0**-52 / CENTRES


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
    bits = masses.view(np.int64)
    keys = np.empty(min(bits.size, runs.size << BIN_BITS) + 1, np.int64)
    keys = keys[: _find_keys(bits, starts, runs, np.zeros(1 << BIN_BITS, np.uint8), keys)].copy()
    terms = np.zeros((len(keys), N_TERMS))
    _add_terms(bits, weights, starts, runs, keys, np.empty(1 << BIN_BITS, np.uint32), terms)
    return Moments(keys, terms)


def merge(parts: list[Moments]) -> Moments:
    """Summarise several sets of masses together."""
    if len(parts) == 1:
        return parts[0]
    keys = np.unique(np.concatenate([part.keys for part in parts]))
    terms = np.zeros((len(keys), N_TERMS))
    for part in parts:
        terms[np.searchsorted(keys, part.keys)] += part.terms
    return Moments(keys, terms)


@kernel
def _find_keys(
    bits: np.ndarray, starts: np.ndarray, runs: np.ndarray, used: np.ndarray, keys: np.ndarray
) -> int:
    """List the occupied bins in ``keys``, and return how many there are."""
    n, last_bin = np.int64(0), (1 << BIN_BITS) - 1
    for i in range(len(bits)):
        for s in range(len(starts) - 1):
            before_lowest, highest = last_bin, 0
            for j in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
                place = bits[i, j] >> _OFFSET_BITS
                before = (place - 1) & last_bin  # zeros wrap around, and so are never the lowest
                before_lowest = before if before < before_lowest else before_lowest
                highest = place if place > highest else highest
            for j in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
                used[np.uint64(bits[i, j] >> _OFFSET_BITS)] = 1
            for place in range(before_lowest + 1, highest + 1):
                keys[np.uint64(n)] = (runs[i, s] << BIN_BITS) + place
                n += np.int64(used[np.uint64(place)])
                used[np.uint64(place)] = 0
    return int(n)


@kernel
def _add_terms(
    bits: np.ndarray,
    weights: np.ndarray | None,
    starts: np.ndarray,
    runs: np.ndarray,
    keys: np.ndarray,
    rows: np.ndarray,
    terms: np.ndarray,
) -> None:
    n = 0
    for i in range(len(bits)):
        for s in range(len(starts) - 1):
            while n < len(keys) and keys[n] >> BIN_BITS == runs[i, s]:
                rows[keys[n] & ((1 << BIN_BITS) - 1)] = n
                n += 1
            for j in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
                place = bits[i, j] >> _OFFSET_BITS
                if place:
                    offset = (bits[i, j] & ((1 << _OFFSET_BITS) - 1)) - (1 << (_OFFSET_BITS - 1))
                    d = offset * _OFFSET_TO_SHARE[place & ((1 << OCTAVE_BITS) - 1)]
                    weight = 1.0 if weights is None else weights[i, j]
                    _add_powers(terms, rows[np.uint64(place)], d, weight)


def _in_vectors(typing_context: Any, table: Any, row: Any, x: Any, weight: Any) -> Any:
    """Emit ``_add_powers`` in vector registers, which numba does not use for so short a loop."""
    from llvmlite import ir
    from numba import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        table, row, x, weight = arguments
        half = N_TERMS // 2
        vector, lane = ir.VectorType(ir.DoubleType(), half), ir.IntType(32)
        ones = ir.Constant(vector, 1.0)

        def pick(from_x: list[bool], x: Any) -> Any:
            lanes = ir.Constant(ir.VectorType(lane, half), [0 if use else half for use in from_x])
            return builder.shuffle_vector(builder.insert_element(ones, x, lane(0)), ones, lanes)

        low = pick([True] * half, weight)
        for bit in (1, 2, 4):  # lane k takes x, x² and x⁴ as the bits of k say
            low = builder.fmul(low, pick([bool(k & bit) for k in range(half)], x))
            x = builder.fmul(x, x)
        high = builder.fmul(low, pick([True] * half, x))
        data = context.make_array(signature.args[0])(context, builder, table).data
        start = builder.gep(data, [builder.mul(row, row.type(N_TERMS))])
        for offset, powers in ((0, low), (half, high)):
            factors = ir.Constant(vector, _INVERSE_FACTORIALS[offset : offset + half].tolist())
            powers = builder.fmul(powers, factors, flags=["contract"])
            place = builder.bitcast(builder.gep(start, [lane(offset)]), vector.as_pointer())
            builder.store(
                builder.fadd(builder.load(place, align=8), powers, flags=["contract"]),
                place,
                align=8,
            )

    return types.void(table, types.int64, types.float64, types.float64), emit


@intrinsic(_in_vectors)
def _add_powers(table: np.ndarray, row: int, x: float, weight: float) -> None:
    for k in range(N_TERMS):
        table[row, k] += weight * _INVERSE_FACTORIALS[k]
        weight *= x
