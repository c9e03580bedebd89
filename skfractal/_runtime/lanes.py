"""Kernels written as NumPy arithmetic on 16 numbers at a time, each in a lane of a SIMD register.

The body of a lane kernel is run once on stand-ins that record what is done to them, and numba
compiles the record. So Python's own loops and helper functions are unrolled and cost nothing, only
``loop`` is a loop in the result, and no step depends on the compiler choosing to vectorise it.
Lanes never mix. With NUMBA_DISABLE_JIT=1 the same body runs on the arrays themselves.

Arguments are integers, None, or C-ordered arrays of float32 or integers. Indices and the operands
of ``//`` may not be negative.
"""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, cast

import numpy as np

from skfractal._runtime.jit import intrinsic
from skfractal._runtime.recorder import Array, Integer, Lanes, Recorder, Span

__all__ = ["Array", "Integer", "Lanes", "Span"]  # the types of a lane kernel's values

LANES = 16
LANE_NUMBERS = np.arange(LANES)

_RECORDER: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def lane_kernel(body: Callable[..., None]) -> Callable[..., None]:
    """Compile a function that writes its results into its arguments, when it is first called."""

    def define(typing_context: object, *argument_types: object) -> object:
        from numba import types

        return types.void(types.StarArgTuple.from_types(argument_types)), record

    def record(context: object, builder: object, signature: Any, arguments: list[object]) -> None:
        recorder = Recorder(context, builder)
        token = _RECORDER.set(recorder)
        try:
            body(*recorder.arguments(signature.args[0], arguments[0]))
        finally:
            _RECORDER.reset(token)

    return intrinsic(define)(body)


def loop(stop: Integer, step: int = 1) -> Iterable[Integer]:
    """Count from 0. Only what is stored in an array outlasts a turn of the loop."""
    recorder = _RECORDER.get()
    return recorder.loop(stop, step) if recorder else range(0, cast(int, stop), step)


def lanes(start: Integer, count: int = LANES) -> Span | slice:
    """Index ``count`` neighbours along an array's last axis."""
    return Span(start, count) if _RECORDER.get() else slice(start, start + count)


def scratch(*shape: int) -> Array:
    """Return a small array, not cleared, each of whose entries is a set of lanes."""
    if recorder := _RECORDER.get():
        return recorder.scratch(shape, LANES)
    return cast(Array, np.empty((*shape, LANES), np.float32))
