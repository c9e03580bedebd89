"""Count the boxes that hold some of a shape, averaged over every offset of their grid.

That average is the size of the shape dilated by a box, over the size of the box. The shape is held
at one bit a pixel, with empty room after the end of each axis, so that a step along any axis is a
shift of the whole array.
"""

from typing import NamedTuple

import numpy as np

from skfractal._runtime.jit import kernel

_STRAY_DISTANCE, _ALL_BITS = 2, np.uint64(2**64 - 1)


class Bitmap(NamedTuple):
    """A shape of one to three axes, packed into the flat array ``words``."""

    words: np.ndarray
    strides: np.ndarray
    """How many bits apart the neighbours along each axis are."""


def pack(shape: np.ndarray, room: int) -> Bitmap:
    """Pack an array of 0 and 1, which can then grow by ``room`` pixels along each axis."""
    *sides, width = shape.shape
    rows = np.zeros([*(side + room for side in sides), (width + room + 63) // 64 * 8], np.uint8)
    rows[(*map(slice, sides), slice((width + 7) // 8))] = np.packbits(shape, -1, "little")
    strides = [8 * stride for stride in rows.strides[:-1]]
    return Bitmap(rows.reshape(-1).view(np.uint64), np.array([*strides, 1]))


def unpack(bitmap: Bitmap, starts: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return the part of a bitmap within these bounds, as an array of 0 and 1."""
    shape = -1, *(bitmap.strides[:-1] // bitmap.strides[1:])
    bits = np.unpackbits(bitmap.words.view(np.uint8), bitorder="little").reshape(shape)
    return bits[tuple(map(slice, starts, starts + sides))]


@kernel
def dilate(
    words: np.ndarray, strides: np.ndarray, sizes: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Dilate by each of the rising sizes, count the pixels, and return the last dilation.

    The first size is 1, and none is more than twice the one before.
    """
    source, target = np.zeros(len(words), np.uint64), np.zeros(len(words), np.uint64)
    for i in range(len(words)):
        source[i] = words[i]
    for k in range(len(sizes)):
        for axis in range(len(strides) if k else 0):
            _add_shifted(target, source, (sizes[k - 1] - sizes[k]) * strides[axis], True)
            source, target = target, source
        counts[k] = _count_bits(source)
    return source


@kernel
def find_strays(words: np.ndarray, strides: np.ndarray) -> tuple[np.ndarray, np.int64, np.int64]:
    """Mark the pixels with no other within two steps. Return them, their number and that of all."""
    near, others = np.zeros(len(words), np.uint64), np.zeros(len(words), np.uint64)
    for stride in strides:
        for i in range(len(words)):
            near[i] = words[i] | others[i]
        for step in range(-_STRAY_DISTANCE, _STRAY_DISTANCE + 1):
            if step:
                _add_shifted(others, near, step * stride, False)
    for i in range(len(words)):
        near[i] = words[i] & ~others[i]
    return near, _count_bits(near), _count_bits(words)


@kernel
def find_bounds(words: np.ndarray, strides: np.ndarray, bounds: np.ndarray) -> None:
    """Fill in the first place of the shape along each axis, and then its length along each."""
    row_length = strides[-2] // 64 if len(strides) > 1 else len(words)
    columns = np.zeros(row_length, np.uint64)
    for axis in range(len(strides)):
        bounds[0, axis], bounds[1, axis] = 64 * len(words), 0
    for start in range(0, len(words), row_length):
        in_row, place = np.uint64(0), 64 * start
        for i in range(row_length):
            columns[i] |= words[np.uint64(start + i)]
            in_row |= words[np.uint64(start + i)]
        for axis in range(len(strides) - 1 if in_row else 0):
            index, place = divmod(place, strides[axis])
            bounds[0, axis] = min(bounds[0, axis], index)
            bounds[1, axis] = max(bounds[1, axis], index + 1)
    for x in range(64 * row_length):
        if columns[x >> 6] >> np.uint64(x & 63) & np.uint64(1):
            bounds[0, -1], bounds[1, -1] = min(bounds[0, -1], x), x + 1
    for axis in range(len(strides)):
        bounds[1, axis] -= bounds[0, axis]


@kernel
def _add_shifted(target: np.ndarray, source: np.ndarray, shift: int, with_own: bool) -> None:
    """Set each bit of the target whose source bit ``shift`` places further on is set.

    ``with_own``, the source bit at its own place counts too.
    """
    n, ahead, keep = len(source), shift >> 6, _ALL_BITS * np.uint64(with_own)
    low, high, one = np.uint64(shift & 63), np.uint64(63 - (shift & 63)), np.uint64(1)
    for i in range(-ahead):
        target[i] |= source[i] & keep
    if ahead < 0:
        target[-ahead - 1] |= source[0] << high << one
    for i in range(max(-ahead, 0), min(n, n - ahead - 1)):
        here, there = np.uint64(i), np.uint64(i + ahead)  # unsigned: no test for wrap-around
        moved = source[there] >> low | source[there + one] << high << one
        target[here] |= source[here] & keep | moved


@kernel
def _count_bits(words: np.ndarray) -> np.int64:
    """The compiler knows this idiom, and uses the processor's own instruction for it."""
    total = np.uint64(0)
    for i in range(len(words)):
        x = words[i]
        x -= x >> np.uint64(1) & np.uint64(0x5555555555555555)
        x = (x & np.uint64(0x3333333333333333)) + (
            x >> np.uint64(2) & np.uint64(0x3333333333333333)
        )
        x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        total += x * np.uint64(0x0101010101010101) >> np.uint64(56)
    return np.int64(total)


@kernel
def allow_for_edges(
    sizes: np.ndarray, sides: np.ndarray, solidity: float, areas: np.ndarray, seen: np.ndarray
) -> None:
    """Take off the dilated ``areas`` what overhangs the bounds, as far as the shape fills them.

    ``seen`` holds the areas of the visible part of the bounds, or zeros if nothing is hidden. A
    solid then has the same area at every size. An axis along which the bounds are thin is a line's
    width, and no edge.
    """
    for k in range(len(sizes)):
        frame = growth = long_growth = 1.0
        for side in sides:
            longer = side + sizes[k] - 1
            frame, growth = frame * longer, growth * longer / side
            long_growth *= (longer / side) ** min(max((4 * side / sizes[-1] - 1) / 3, 0.0), 1.0)
        if seen[0]:
            frame, long_growth = seen[k], long_growth * seen[k] / seen[0] / growth
        fill = min(areas[k] / frame, 1.0)
        areas[k] /= long_growth ** max(fill * fill * fill, solidity)
