"""Stray pixels and outlines of shapes, as (depth, height, width) arrays of 0 and 1."""

from math import prod

import numpy as np

from skfractal._kernels.stack import frozen
from skfractal._runtime.jit import kernel

_RUN = 2**15  # sums of so few fit in 16 bits, which vectorise better


def count_lone_pixels(shape: np.ndarray) -> int:
    """Count the pixels that touch no other, even at a corner."""
    return int(_find_lone(frozen(shape), np.empty((0, 0, 0), np.uint8)))


def clear_lone_pixels(shape: np.ndarray) -> None:
    """Set them to 0, in place."""
    _find_lone(frozen(shape), shape)


def trace_outline(shape: np.ndarray, visible: np.ndarray | None) -> None:
    """Mark, in place, the corners between pixels at which shape and background meet.

    Unlike a ring of border pixels, these corners are hit by as many boxes as the true edge is, at
    every size. The frame of the image and the edge of a mask are no outline.
    """
    shape += 1  # one bit for each side
    if visible is not None:
        shape *= visible
    for axis in range(3):
        _or_with_next(shape.reshape(prod(shape.shape[:axis]), -1), prod(shape.shape[axis + 1 :]))
    np.equal(shape, 3, out=shape.view(bool))


@kernel
def _or_with_next(slabs: np.ndarray, stride: int) -> None:
    for i in range(len(slabs)):
        slab, ahead = slabs[i], slabs[i, stride:]
        for j in range(len(ahead)):
            slab[j] |= ahead[j]


@kernel
def _find_lone(shape: np.ndarray, cleared: np.ndarray) -> int:
    depth, height, width = shape.shape
    pixels, sums = shape.flat, np.zeros(width + 2, np.uint8)  # of each column of neighbours
    n_lone = 0
    for z in range(depth):
        for y in range(height):
            has_above, has_below = np.uint8(y > 0), np.uint8(y + 1 < height)
            for plane in range(max(z - 1, 0), min(z + 2, depth)):
                level = (plane * height + y) * width
                above, below = level - width * (y > 0), level + width * (y + 1 < height)
                so_far = np.uint8(255 if plane > max(z - 1, 0) else 0)
                for x in range(width):
                    sums[x + 1] = (
                        (sums[x + 1] & so_far)
                        + (pixels[np.uint64(above + x)] & has_above)
                        + pixels[np.uint64(level + x)]
                        + (pixels[np.uint64(below + x)] & has_below)
                    )
            first, count = (z * height + y) * width, 0
            for start in range(0, width, _RUN):
                in_run = np.uint16(0)
                for x in range(start, min(start + _RUN, width)):
                    near = sums[np.uint64(x)] + sums[np.uint64(x + 1)] + sums[np.uint64(x + 2)]
                    is_alone = np.uint8(np.uint8(near) == np.uint8(1))
                    in_run = np.uint16(in_run + (pixels[np.uint64(first + x)] & is_alone))
                count += int(in_run)
            n_lone += count
            if count and len(cleared):
                for x in range(width):
                    cleared[z, y, x] &= np.uint8(sums[x] + sums[x + 1] + sums[x + 2]) > 1
    return n_lone
