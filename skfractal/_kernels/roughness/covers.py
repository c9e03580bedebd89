"""Cover a shape with few boxes of side 1, b, b² and so on.

A fixed grid counts too many boxes unless the shape happens to lie square on it. Here boxes are
joined b at a time along each axis in turn, at whichever of the b offsets leaves the fewest.
"""

from typing import NamedTuple

import numpy as np

from skfractal._kernels.stack import frozen
from skfractal._runtime.jit import kernel

SHAPE, VISIBLE = 1, 2
"""The bits of a pixel's mark. Visible pixels need be marked only if some are hidden."""


_RUN = 2**15  # sums of so few fit in 16 bits, which vectorise better


class Cover(NamedTuple):
    """The boxes of each size that a shape needs."""

    sizes: np.ndarray
    counts: np.ndarray
    is_full: np.ndarray
    """Whether the shape is in every box within its bounds."""
    length: int
    """The longest side of those bounds."""


def cover(marks: np.ndarray, bounds: np.ndarray, base: int, is_masked: bool = False) -> Cover:
    """Count boxes up to a third of the shape's length; ``marks`` is (depth, height, width).

    Boxes that overhang the shape's bounds or its mask cover less than their size. As far as the
    shape fills its bounds, each size is therefore given as that of boxes which would fit them
    exactly. Solids and straight lines then come out exact at any size.
    """
    sides = (bounds[1] - bounds[0]).tolist()
    n_sizes = 2
    while 3 * base**n_sizes <= max(sides):
        n_sizes += 1
    tallies = np.empty((n_sizes, 2), np.int64)
    _join_levels(frozen(marks).reshape(-1), marks.shape, bounds.copy(), base, is_masked, tallies)
    sizes = [1.0]
    for level, (n_hit, n_boxes) in enumerate(tallies[1:].tolist(), start=1):
        size, filled, n_long = base**level, int(tallies[0, 1]) / n_boxes, 0
        for side in sides:
            filled /= min(side, size)
            n_long += side > size
        fitting = size * filled ** (n_hit / n_boxes / n_long) if n_long else size
        sizes.append(max(fitting, 1.1 * sizes[-1]))  # a sparse mask may leave no boxes to join
    counts, n_inside = tallies.T
    return Cover(np.array(sizes), counts.astype(float), counts == n_inside, max(sides))


@kernel
def _join_levels(
    pixels: np.ndarray,
    shape: tuple[int, int, int],
    bounds: np.ndarray,
    base: int,
    is_masked: bool,
    tallies: np.ndarray,
) -> None:
    """Fill in, for each size, how many boxes hold some shape and how many lie in its bounds."""
    marks, sides = pixels, np.empty(3, np.int64)
    sides[0], sides[1], sides[2] = shape
    for level in range(len(tallies)):
        for axis in range(3 if level else 0):
            if bounds[1, axis] - bounds[0, axis] > 1:
                marks = _join(marks, sides, axis, bounds, base)
        n_shape = _count(marks, marks, marks, len(marks), SHAPE)
        n_visible = _count(marks, marks, marks, len(marks), VISIBLE) if is_masked else 0
        n_inside = 1
        for axis in range(3):
            n_inside *= bounds[1, axis] - bounds[0, axis]
        tallies[level, 0], tallies[level, 1] = n_shape, n_visible if is_masked else n_inside


@kernel
def _join(
    marks: np.ndarray, sides: np.ndarray, axis: int, bounds: np.ndarray, base: int
) -> np.ndarray:
    """Join boxes along an axis, and bring ``sides`` and ``bounds`` up to date. Base is 2 or 3."""
    n, start = sides[axis], bounds[0, axis]
    inner = 1 if axis == 2 else sides[2] if axis == 1 else sides[1] * sides[2]
    outer = len(marks) // (n * inner)
    occupied = np.zeros(n + base, np.int32)  # by the last pixel of a box
    if inner > 1:
        for slab in range(outer):
            for last in range(start, min(bounds[1, axis], n) + base - 1):
                a, b, c = _layers(marks, slab, n, inner, last, base)
                occupied[last] += _count(a, b, c, inner, SHAPE)
    row = np.zeros(n + 2 * base if inner == 1 else 0, np.uint8)
    middle, own = row[1:], row[base - 1 :]
    if inner == 1:
        for slab in range(outer):
            _copy(marks[slab * n :], own, n)
            for i in range(n + base - 1):
                occupied[i] += (row[i] | middle[i] | own[i]) & SHAPE

    fewest, best = len(marks) + 1, 0
    for shift in range(base):  # a tie goes to the boxes that start where the shape does
        first, total = (start + base - 1 - shift) % base, 0
        for last in range(first, n + base - 1, base):
            total += int(occupied[last])
        if total < fewest:
            fewest, best = total, first
    n_joined = (n + base - 2 - best) // base + 1
    joined = np.empty(outer * n_joined * inner, np.uint8)
    for slab in range(outer):
        if inner > 1:
            for j in range(n_joined):
                a, b, c = _layers(marks, slab, n, inner, best + j * base, base)
                out = joined[(slab * n_joined + j) * inner :]
                for i in range(inner):
                    out[i] = a[i] | b[i] | c[i]
        else:
            _copy(marks[slab * n :], own, n)
            out, window = joined[slab * n_joined :], row[best:]
            if base == 2:  # constant strides vectorise
                for j in range(n_joined):
                    out[j] = window[2 * j] | window[2 * j + 1]
            else:
                for j in range(n_joined):
                    out[j] = window[3 * j] | window[3 * j + 1] | window[3 * j + 2]
    sides[axis] = n_joined
    bounds[0, axis] = (start + base - 1 - best) // base
    bounds[1, axis] = (bounds[1, axis] + base - 2 - best) // base + 1
    return joined


@kernel(forceinline=True)
def _count(a: np.ndarray, b: np.ndarray, c: np.ndarray, n: int, bit: int) -> int:
    """Count the first ``n`` places at which any of three layers has the bit."""
    total = 0
    for start in range(0, n, _RUN):
        in_run = np.uint16(0)
        for i in range(start, min(start + _RUN, n)):
            place = np.uint64(i)
            in_run = np.uint16(in_run + np.uint8((a[place] | b[place] | c[place]) & bit != 0))
        total += int(in_run)
    return total


@kernel(forceinline=True)
def _layers(
    marks: np.ndarray, slab: int, n: int, inner: int, last: int, base: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three layers that make up a box; seeing one twice does no harm."""
    first = max(last - base + 1, 0)
    last = min(last, n - 1)
    middle = (first + last) // 2
    return (
        marks[(slab * n + first) * inner :],
        marks[(slab * n + middle) * inner :],
        marks[(slab * n + last) * inner :],
    )


@kernel(forceinline=True)
def _copy(source: np.ndarray, target: np.ndarray, n: int) -> None:
    for i in range(n):
        target[i] = source[i]
