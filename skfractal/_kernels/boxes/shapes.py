"""Tell shapes from grey images, and find which pixels a shape has and where it lies."""

import numpy as np

from skfractal._kernels.boxes.grid import as_planes
from skfractal._kernels.stack import Stack, frozen
from skfractal._kernels.tones import sample_pixels
from skfractal._runtime.jit import kernel

_LEAST_BACKGROUND = 0.1
_LEAST_SHAPE = 16  # pixels


def two_values(stack: Stack) -> np.ndarray:
    """Return each image's lower and higher value as (2, n), or NaN if it has more than two."""
    n = len(stack.pixels)
    values = np.full((2, n), np.nan)
    sample = sample_pixels(stack.pixels)
    ends = (sample == sample.max(axis=1, keepdims=True)) | (sample == 0)  # hidden pixels are 0
    others = np.where(ends, sample.max(axis=1, keepdims=True), sample)
    if (ends | (sample == others.min(axis=1, keepdims=True))).all(axis=1).any():
        visible = None if stack.visible is None else stack.visible.reshape(n, -1)
        _find_two_values(stack.pixels.reshape(n, -1), visible, values)
    return values


def are_frayed_shapes(stack: Stack) -> np.ndarray:
    """Flag images that would be 0 and one other value, but for JPEG's ripples or some strays."""
    flags = np.zeros(len(stack.pixels), bool)
    has_background = (sample_pixels(stack.pixels) == 0).mean(axis=1) > _LEAST_BACKGROUND
    for i in np.flatnonzero(has_background):
        values = stack.pixels[i][stack.pixels[i] > 0]
        if not len(values):
            continue
        top = values.max()
        n_visible = stack.pixels[i].size if stack.visible is None else stack.visible[i].sum()
        n_zero, n_top = n_visible - len(values), np.count_nonzero(values == top)
        n_bright = int(np.count_nonzero(values > 0.625 * top))
        n_between = np.count_nonzero(values > 0.375 * top) - n_bright
        # JPEG clips about half of each side to black or white, and leaves the middle empty.
        flags[i] = (
            _LEAST_SHAPE <= n_top < len(values)
            and n_top >= 0.3 * n_bright
            and n_zero >= 0.5 * (n_visible - n_bright)
            and n_between <= 0.02 * n_bright
            and not _has_third_phase(values[values < top], n_bright)
        )
    return flags


def _has_third_phase(others: np.ndarray, n_bright: int) -> bool:
    """Tell a few flat tones, as in a map of phases, from ripples of every height."""
    return len(others) > 0.1 * n_bright and len(np.unique(others[:4096])) < 4


def as_shapes(stack: Stack, thresholds: np.ndarray, dark: bool = False) -> Stack:
    """Return 1 where each image is above its threshold or, if it is ``dark``, where it is not."""
    if stack.is_binary and not dark:
        return stack
    pixels, each = stack.pixels, (-1,) + (1,) * len(stack.shape)
    if pixels.dtype.kind == "u":  # comparing within the dtype is many times faster
        limits = np.minimum(np.maximum(thresholds, 0), np.iinfo(pixels.dtype).max)
        shapes = pixels > limits.astype(pixels.dtype).reshape(each)
        shapes[thresholds < 0] = True
    else:
        shapes = pixels > thresholds.astype(pixels.dtype).reshape(each)
    if dark:
        np.logical_not(shapes, out=shapes)
    if stack.visible is not None:
        shapes &= stack.visible.view(bool)
    return Stack(frozen(shapes.view(np.uint8)), stack.visible, 1.0)


def shape_bounds(shapes: np.ndarray) -> np.ndarray:
    """Return where each shape starts and stops along the axes of ``as_planes``, as (n, 2, 3).

    An empty shape starts and stops at 0.
    """
    bounds = np.zeros((len(shapes), 2, 3), np.int64)
    _find_bounds(as_planes(shapes), bounds)
    return bounds


def longest_sides(bounds: np.ndarray) -> np.ndarray:
    """Return the longest side of each shape's bounding box."""
    return (bounds[:, 1] - bounds[:, 0]).max(axis=1)


@kernel
def _find_two_values(pixels: np.ndarray, visible: np.ndarray | None, values: np.ndarray) -> None:
    for i in range(len(pixels)):
        first = second = pixels[i, 0]
        n_values = 0
        for x in range(pixels.shape[1]):
            value = pixels[i, x]
            is_new = ((value != first) & (value != second)) | (n_values == 0)
            if is_new and (visible is None or visible[i, x]):
                first, second = first if n_values else value, value
                n_values += 1
                if n_values > 2:
                    break
        if n_values <= 2:
            values[0, i], values[1, i] = (first, second) if first < second else (second, first)


@kernel
def _find_bounds(shapes: np.ndarray, bounds: np.ndarray) -> None:
    n, depth, height, width = shapes.shape
    for i in range(n):
        front, back, top, bottom, left, right = depth, 0, height, 0, width, 0
        for z in range(depth):
            for y in range(height):
                found = np.uint8(0)
                for x in range(width):
                    found = np.uint8(found | shapes[i, z, y, x])
                if found:
                    front, back = min(front, z), z + 1
                    top, bottom = min(top, y), max(bottom, y + 1)
                    start, stop = 0, width
                    while start < left and not shapes[i, z, y, start]:
                        start += 1
                    while stop > right and not shapes[i, z, y, stop - 1]:
                        stop -= 1
                    left, right = start, stop
        if back:
            bounds[i, 0, 0], bounds[i, 0, 1], bounds[i, 0, 2] = front, top, left
            bounds[i, 1, 0], bounds[i, 1, 1], bounds[i, 1, 2] = back, bottom, right
