"""Lone pixels outside an image's range, as a faulty sensor cell or a cosmic ray leaves them."""

import numpy as np

from skfractal._kernels.stack import Stack

# In widths of the ordinary range. The odd digits keep whole numbers off the limits, where rounding
# would decide.
DISTANCE = 0.05001
"""How far outside the ordinary range a hot pixel lies."""
JUMP = 0.40001
"""How far it lies beyond every one of its neighbours. Optics blur a real speck over several."""
COLUMNS_PER_HOT_PIXEL = 16
"""The ordinary range leaves out the extremes of one column in this many."""

_PIXELS_AT_A_TIME = 2**20
_NEIGHBOURS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x])


def extremes(stack: Stack) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest visible value of each image."""
    lows, highs = _column_extremes(stack)
    return np.fmin.reduce(lows, axis=1), np.fmax.reduce(highs, axis=1)


def without_hot_pixels(stack: Stack) -> tuple[Stack, np.ndarray, np.ndarray]:
    """Give each hot or dead pixel the median of its neighbours; return also the new ``extremes``.

    Such a pixel lies outside the ordinary range, and far from all its neighbours. The stack itself
    comes back if it has none.
    """
    lows, highs = _column_extremes(stack)
    low, high = np.fmin.reduce(lows, axis=1), np.fmax.reduce(highs, axis=1)
    rank = -(-np.count_nonzero(~np.isnan(lows), axis=1) // COLUMNS_PER_HOT_PIXEL)
    place = np.arange(len(lows)), np.minimum(rank, lows.shape[1] - 1)
    usual_low, usual_high = np.sort(lows)[place], -np.sort(-highs)[place]
    with np.errstate(over="ignore"):
        width = usual_high - usual_low
        floor, ceiling = usual_low - DISTANCE * width, usual_high + DISTANCE * width
    suspect = (lows < floor[:, None]) | (highs > ceiling[:, None])
    suspect &= (width > 0)[:, None]  # on a flat ground, the lone pixels are the picture
    if not suspect.any():
        return stack, low, high

    image, x = np.nonzero(suspect)
    columns = _values(stack, (image, slice(None), x))
    found, y = np.nonzero((columns < floor[image, None]) | (columns > ceiling[image, None]))
    image, x = image[found], x[found]
    around = _neighbours(stack, image, y, x)
    known, value = np.count_nonzero(~np.isnan(around), axis=1), columns[found, y]
    with np.errstate(over="ignore"):
        above, below = value - np.fmax.reduce(around, 1), np.fmin.reduce(around, 1) - value
    hot = np.maximum(above, below) > JUMP * width[image]
    if not hot.any():
        return stack, low, high
    pixels = stack.pixels.copy()
    pixels[image[hot], y[hot], x[hot]] = np.sort(around)[hot, known[hot] // 2]
    mended = stack._replace(pixels=pixels)
    return mended, *extremes(mended)


def _values(stack: Stack, index: tuple) -> np.ndarray:
    """Return some pixels as floats, with NaN for the hidden ones."""
    values = stack.pixels[index].astype(np.promote_types(stack.pixels.dtype, np.float32))
    if stack.visible is not None:
        np.copyto(values, np.nan, where=stack.visible[index] == 0)
    return values


def _neighbours(stack: Stack, image: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    rows, columns = y[:, None] + _NEIGHBOURS[:, 0], x[:, None] + _NEIGHBOURS[:, 1]
    inner = rows.clip(0, stack.shape[0] - 1), columns.clip(0, stack.shape[1] - 1)
    inside = (rows == inner[0]) & (columns == inner[1])
    return np.where(inside, _values(stack, (image[:, None], *inner)), np.nan)


def _column_extremes(stack: Stack) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and greatest visible value of each column, or NaN if it has none."""
    if stack.visible is None:
        return stack.pixels.min(axis=1).astype(float), stack.pixels.max(axis=1).astype(float)
    lows, highs = np.full((2, len(stack.pixels), stack.shape[1]), np.nan)
    step = max(_PIXELS_AT_A_TIME // lows.size, 1)
    for top in range(0, stack.shape[0], step):
        values = _values(stack, np.s_[:, top : top + step])
        np.fmin(lows, np.fmin.reduce(values, axis=1), out=lows)
        np.fmax(highs, np.fmax.reduce(values, axis=1), out=highs)
    return lows, highs
