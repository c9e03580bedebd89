"""The stand-ins that turn the body of a lane kernel into LLVM instructions as it runs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any, NoReturn, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.lib.mixins import NDArrayOperatorsMixin

Integer: TypeAlias = "Value | int | np.ndarray"
"""An index or a size. It is a ``Value`` if it is not known until the kernel runs."""
Lanes: TypeAlias = "Value | float | np.ndarray"
"""A float in each lane, or one for all of them."""
Index: TypeAlias = "Integer | Span | slice"

_FLOAT, _INTEGER, _LANE_NUMBER = ir.FloatType(), ir.IntType(64), ir.IntType(32)
_ENTRY_TYPES = {"float32": _FLOAT, "int32": ir.IntType(32), "int64": _INTEGER}
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_COMPARISONS = {"less": "<", "greater": ">", "greater_equal": ">=", "not_equal": "!="}
_INTRINSICS = {"sqrt": "sqrt", "absolute": "fabs"}
_OTHERS = {"negative": "fneg", "bitwise_and": "and_", "floor_divide": "udiv"}


class Recorder:
    """Writes the instructions of one kernel, given numba's target context and an IR builder."""

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder

    def arguments(self, types: Iterable[Any], packed: ir.Value) -> Iterator["Array | Value | None"]:
        """Yield a stand-in for each of the kernel's arguments, given their numba types."""
        for place, kind in enumerate(types):
            argument = self.builder.extract_value(packed, place)
            if hasattr(kind, "layout"):
                if kind.layout != "C" or kind.dtype.name not in _ENTRY_TYPES:
                    raise TypeError(f"arrays must be C-ordered, of float32 or integers; got {kind}")
                array = self.context.make_array(kind)(self.context, self.builder, argument)
                sides = [self.builder.extract_value(array.shape, axis) for axis in range(kind.ndim)]
                shape = tuple(map(self.number, sides))
                yield Array(self, array.data, _ENTRY_TYPES[kind.dtype.name], shape)
            else:
                yield None if kind.name == "none" else self.number(argument)

    def number(self, register: ir.Value) -> "Value":
        """Stand in for an argument or an entry of an array. All integers become 64-bit."""
        is_integer = isinstance(register.type, ir.IntType)
        return Value(self, self.builder.sext(register, _INTEGER) if is_integer else register)

    def loop(self, stop: Integer, step: int) -> Iterator["Value"]:
        from numba.core.cgutils import for_range_slice

        with for_range_slice(self.builder, *self.broadcast(0, stop, step)) as (index, _):
            yield Value(self, index)

    def scratch(self, shape: tuple[int, ...], n_lanes: int) -> "Array":
        from numba.core.cgutils import alloca_once

        entry_type = ir.VectorType(_FLOAT, n_lanes)
        return Array(self, alloca_once(self.builder, entry_type, prod(shape)), entry_type, shape)

    def broadcast(self, *operands: Lanes, like: ir.Type | None = None) -> list[ir.Value]:
        """Return a register for each operand, all of one type and number of lanes."""
        types = [x.register.type for x in operands if isinstance(x, Value)] + [like] * bool(like)
        is_float = any(map(_is_float, types)) or any(isinstance(x, float) for x in operands)
        widths = [getattr(kind, "count", 1) for kind in types]
        widths += [x.size for x in operands if isinstance(x, np.ndarray)]
        found = [x.register if isinstance(x, Value) else _constant(x, is_float) for x in operands]
        if is_float:
            found = [self.builder.sitofp(x, _FLOAT) if x.type == _INTEGER else x for x in found]
        return [self._repeat(register, max(widths, default=1)) for register in found]

    def shuffle(self, vector: ir.Value, lane_numbers: Sequence[int]) -> ir.Value:
        """Return the given lanes of a vector."""
        chosen = ir.Constant(ir.VectorType(_LANE_NUMBER, len(lane_numbers)), list(lane_numbers))
        return self.builder.shuffle_vector(vector, vector, chosen)

    def apply(self, name: str, *operands: Lanes) -> ir.Value:
        """Record the NumPy function of that name."""
        builder, registers = self.builder, self.broadcast(*operands)
        kind = registers[0].type
        if name in _ARITHMETIC:
            if _is_float(kind):  # "contract" allows fused multiply-adds
                return getattr(builder, f"f{_ARITHMETIC[name]}")(*registers, flags=["contract"])
            return getattr(builder, _ARITHMETIC[name])(*registers)
        if name in _COMPARISONS:
            compare = builder.fcmp_ordered if _is_float(kind) else builder.icmp_signed
            return compare(_COMPARISONS[name], *registers)
        if name in _INTRINSICS:
            symbol = f"llvm.{_INTRINSICS[name]}.v{kind.count}f32"
            declared = builder.module.declare_intrinsic(symbol, fnty=ir.FunctionType(kind, [kind]))
            return builder.call(declared, registers)
        if name in ("minimum", "maximum"):
            takes_first = self.apply("less" if name == "minimum" else "greater", *operands)
            return builder.select(takes_first, *registers)
        if name == "isnan":
            return builder.fcmp_unordered("uno", *registers, *registers)
        return getattr(builder, _OTHERS[name])(*registers)

    def check_bounds(self, positions: Iterable[Integer], sides: Iterable[Integer]) -> None:
        """Raise IndexError as the kernel runs, if a position is negative or beyond its side."""
        builder, pairs = self.builder, map(self.broadcast, positions, sides)
        outside = reduce(builder.or_, [builder.icmp_unsigned(">=", *pair) for pair in pairs])
        with builder.if_then(outside, likely=False):
            self.context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))

    def _repeat(self, register: ir.Value, n_lanes: int) -> ir.Value:
        if n_lanes == 1 or isinstance(register.type, ir.VectorType):
            return register
        if isinstance(register, ir.Constant):
            return ir.Constant(ir.VectorType(register.type, n_lanes), [register] * n_lanes)
        empty = ir.Constant(ir.VectorType(register.type, 1), None)
        single = self.builder.insert_element(empty, register, _LANE_NUMBER(0))
        return self.shuffle(single, [0] * n_lanes)


class Value(NDArrayOperatorsMixin):
    """A number, or one in each lane, that is not known until the kernel runs."""

    def __init__(self, recorder: Recorder, register: ir.Value) -> None:
        self.recorder, self.register = recorder, register

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Lanes, **_: Any) -> Any:
        return Value(self.recorder, self.recorder.apply(function.__name__, *operands))

    def __array_function__(self, function: object, _: object, operands: Any, __: object) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, *choices = operands
        if not isinstance(condition, Value):
            return choices[0] if condition else choices[1]
        like = ir.VectorType(_FLOAT, getattr(condition.register.type, "count", 1))
        registers = self.recorder.broadcast(*choices, like=like)
        return Value(self.recorder, self.recorder.builder.select(condition.register, *registers))

    def __getitem__(self, part: slice) -> "Value":
        lane_numbers = range(self.register.type.count)[part]
        return Value(self.recorder, self.recorder.shuffle(self.register, lane_numbers))

    def __array__(self) -> NoReturn:
        raise TypeError("a lane kernel cannot read a value, or branch on it; use np.where")

    __bool__ = __array__


@dataclass
class Span:
    """Neighbouring entries along an array's last axis, one for each lane."""

    start: Integer
    n_lanes: int


@dataclass
class Array:
    """An array, indexed on every axis. The last index may be ``lanes(start, count)``."""

    recorder: Recorder
    pointer: ir.Value
    entry_type: ir.Type
    shape: tuple[Integer, ...]

    def __getitem__(self, index: "Index | tuple[Index, ...]") -> Value:
        address, kind = self._locate(index)
        return self.recorder.number(self.recorder.builder.load(address, align=4, typ=kind))

    def __setitem__(self, index: "Index | tuple[Index, ...]", value: Lanes) -> None:
        address, kind = self._locate(index)
        self.recorder.builder.store(*self.recorder.broadcast(value, like=kind), address, align=4)

    def _locate(self, index: Any) -> tuple[ir.Value, ir.Type]:
        """Return the address of an entry or a span, and the type that lies there."""
        recorder, kind = self.recorder, self.entry_type
        *positions, last = index if isinstance(index, tuple) else (index,)
        span = last if isinstance(last, Span) else Span(last, 1)
        if span is last:
            kind = ir.VectorType(_FLOAT, span.n_lanes)
        if recorder.context.enable_boundscheck:
            ends = span.start, span.start + (span.n_lanes - 1)
            recorder.check_bounds([*positions, *ends], [*self.shape, self.shape[-1]])
        offset, *positions = *positions, span.start
        for position, side in zip(positions, self.shape[1:], strict=True):
            offset = offset * side + position
        address = recorder.builder.gep(
            self.pointer, recorder.broadcast(offset), inbounds=True, source_etype=self.entry_type
        )
        # With opaque pointers the cast does nothing. LLVM 15, under numba 0.61, still needs it.
        return recorder.builder.bitcast(address, kind.as_pointer()), kind


def _is_float(kind: ir.Type) -> bool:
    return getattr(kind, "element", kind) == _FLOAT


def _constant(value: Any, is_float: bool) -> ir.Constant:
    kind, number = (_FLOAT, float) if is_float else (_INTEGER, int)
    if np.ndim(value):
        return ir.Constant(ir.VectorType(kind, len(value)), [number(x) for x in value])
    return kind(number(value))
