"""The columns of colour: how the bands of an image vary together, octave by octave.

Bands become cosine components, at half the resolution. For red, green and blue they are brightness,
red against blue, and green against both. The bands of real images are much alike, so this nearly
decorrelates them, whatever their number.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from scipy.fft import dct

from skfractal._kernels.chunks import slices
from skfractal._kernels.stack import Stack
from skfractal._kernels.texture import blocks
from skfractal._kernels.texture.blocks import BLOCK, FLAT, dot, pixels_of, total
from skfractal._kernels.texture.matrix_log import diagonals, log_matrices
from skfractal._kernels.texture.octaves import Level, Stretch, new_surface
from skfractal._kernels.texture.pooling import QUANTILES, Pooled, Rectangles, lower_triangle
from skfractal._runtime.lanes import Array, Integer, lane_kernel, loop, scratch

# Floors that keep each logarithm finite, and tame, where an image has little or no colour.
LEAST_EIGENVALUE = 1e-3
LEAST_SLOPE = 0.003
LEAST_SATURATION = 0.03
DEAD_ZONE = 0.005

MOST_COMPONENTS = 8
FIRST_OCTAVE = 1
"""Colour is measured on means of 2 × 2 boxes. They are not smoothed again until octave 2."""

# The maps of a component. The last is its value less the block's mean.
_VALUE, _SLOPE, _ACROSS, _DOWN, _CENTRED, _N_MAPS = range(6)
# The maps of two components that are multiplied. Those across and down are added into one product.
_PAIRS = [*((k, k) for k in (_CENTRED, _ACROSS, _DOWN, _SLOPE)), (_VALUE, _SLOPE), (_SLOPE, _VALUE)]
_N_PRODUCTS = len(_PAIRS) - 1
_SHARES = np.array([np.nan, np.nan, 1 / 2, 1 / 3, 1 / 4], np.float32)
"""The weight of each visible pixel of a box, by their number."""
_VALUES_AT_A_TIME = 2**17
_SAMPLE_STEP = 7
# An image has colour if the squared gaps between its bands add up to this, in levels of 8 bits or
# hundredths of its range. Each gap is capped, so that a few faulty pixels are not enough.
_LEAST_COLOUR, _WIDEST_GAP = 10**4, 25


def has_visible_colour(stack: Stack) -> np.ndarray:
    """Tell which images have so much colour that one level in one pixel is nothing beside it."""
    found, level = np.zeros(len(stack.pixels), bool), np.ones((len(stack.pixels), 1, 1))
    if stack.n_bands > 1 and stack.white != 255:  # quantiles, as a hot pixel would rule the range
        sample = stack.pixels[:, ::_SAMPLE_STEP, ::_SAMPLE_STEP].reshape(len(found), 1, 1, -1)
        level = np.ptp(np.quantile(sample / 100, [0.05, 0.95], axis=-1), axis=0)
    for step in (_SAMPLE_STEP, 1) if stack.n_bands > 1 else ():  # a sample settles nearly all
        gaps = np.ptp(np.moveaxis(stack.pixels[:, ::step, ::step][~found], -1, 0).copy(), axis=0)
        with np.errstate(all="ignore"):  # a flat image has no levels
            levels = np.minimum(gaps / level[~found], _WIDEST_GAP)
        found[~found] = (levels**2).sum(axis=(1, 2), where=levels > 1) > _LEAST_COLOUR
    return found


def components(stack: Stack, stretch: Stretch, n_bands: int) -> np.ndarray:
    """Return surfaces of the components' means over 2 × 2 boxes, one image's after another's.

    A single band stands for ``n_bands`` equal ones. A box is NaN if less than half of it shows.
    """
    count, height, width = len(stack.pixels), stack.pixels.shape[1] // 2, stack.pixels.shape[2] // 2
    basis, box_row = _cosines(n_bands, stack.n_bands), 2 * stack.n_bands
    surfaces = new_surface(count * len(basis), height, width)
    means = surfaces.reshape(count, len(basis), height, -1)[..., :width]
    for part in slices(height, _VALUES_AT_A_TIME // (2 * box_row * width)):
        index = np.s_[:, 2 * part.start : 2 * min(part.stop, height), : 2 * width]
        rows, shares = stretch.apply(stack.pixels[index].reshape(count, -1, box_row * width)), 0.25
        if stack.visible is not None:
            rows *= stack.visible[index].repeat(stack.n_bands, axis=-1)
            areas = stack.visible[index][:, ::2] + stack.visible[index][:, 1::2]
            shares = _SHARES[areas[:, np.newaxis, :, ::2] + areas[:, np.newaxis, :, 1::2]]
        pairs = (rows[:, ::2] + rows[:, 1::2]).reshape(count, -1, box_row)
        sums = (basis @ pairs.swapaxes(1, 2)).reshape(count, len(basis), -1, width)
        np.multiply(sums, shares, out=means[:, :, part])
    return surfaces


def measure(levels: dict[int, Level], regions: Rectangles, n_bands: int) -> Iterator[Pooled]:
    """Yield for each octave the sums of ``_add_products``, and the means of its blocks."""
    count = min(n_bands, MOST_COMPONENTS)
    n_sums = 1 + 2 * count + _N_PRODUCTS * count * (count + 1) // 2
    for octave, level in levels.items():
        pool, means = regions.pool(level), level.new_table(1 + count)
        sums = pool.sum(partial(_add_products, means), level, octave > FIRST_OCTAVE, n_sums)
        n_ranked = count - 1 if octave == FIRST_OCTAVE else 0
        yield Pooled(pool, [sums], None, means[..., : level.n_columns], n_ranked)


def names(octave: int, n_bands: int) -> Iterator[blocks.Name | None]:
    """Describe each of the ``values``; None is for one that the octave does not have."""
    labels = ["light", "red_blue", "purple_green"]
    if n_bands != 3:
        labels[1:] = [f"cosine{k}" for k in range(1, min(n_bands, MOST_COMPONENTS))]
    hues = [f"{name}_p{100 * share:g}" for name in labels[1:] for share in QUANTILES]
    for name in (*hues, "saturation"):
        yield (name, ("colour",)) if octave == FIRST_OCTAVE else None
    slopes = [f"{name}_slope" for name in labels]
    yield from ((name, ("colour",)) for name in slopes)
    for of in ([f"{name}_gradient" for name in labels], labels + slopes):
        for j, i in zip(*lower_triangle(len(of)), strict=True):
            yield f"{of[i]}_variance" if i == j else f"{of[i]}_with_{of[j]}", ("colour",)


def values(found: np.ndarray, n_bands: int, dead_zone: float) -> np.ndarray:
    """Turn (entry, octave, item) into (column, octave, item), with NaN where none is visible.

    Values within ``dead_zone`` of 0 become 0, and those beyond twice that stay. So a column that
    shows no colour in training is constant, and no model can scale its rounding up.
    """
    count = min(n_bands, MOST_COMPONENTS)
    i, j = lower_triangle(count)
    first_pair = 1 + 2 * count
    first_between = first_pair + _N_PRODUCTS * len(i)
    moments, shape = found[:first_between] / found[0], found.shape[1:]
    means, products = moments[1:first_pair], moments[first_pair:].reshape(len(i), -1, *shape)

    gradients = np.empty((count, count, *shape), found.dtype)
    covariance = np.empty((2 * count, 2 * count, *shape), found.dtype)
    gradients[i, j] = gradients[j, i] = products[:, 1]
    covariance[i, j] = covariance[j, i] = products[:, 0] + found[first_between:][: len(i)]
    for k, (a, b) in enumerate([(count + i, count + j), (i, count + j), (count + i, j)], 2):
        covariance[a, b] = covariance[b, a] = products[:, k] - means[a] * means[b]

    spread = np.sqrt(covariance[:count, :count].trace() + FLAT**2)
    steepness = np.sqrt(gradients.trace() + FLAT**2)
    units = np.array([spread] * count + [steepness] * count)
    covariance /= units * units[:, np.newaxis]
    # The root mean square of all but the first component, in units of the spread of them all.
    power = ((means[1:count] / spread) ** 2).sum(axis=0) + covariance[1:count, 1:count].trace()
    saturation = np.sqrt(power)[np.newaxis] + LEAST_SATURATION
    hues = np.zeros(((count - 1) * len(QUANTILES), *shape), found.dtype)
    quantiles = found[first_between + len(i) :]  # there are none without the first octave
    hues[: len(quantiles)] = quantiles / (saturation * spread)
    parts = (
        hues,
        np.log(saturation),
        np.log(means[count:] / steepness + LEAST_SLOPE),
        _log_entries(gradients / steepness**2),
        _log_entries(covariance),
    )
    columns = np.concatenate(parts)
    return columns * np.fmin(np.fmax(abs(columns) / dead_zone - 1, 0), 1)


def _log_entries(matrices: np.ndarray) -> np.ndarray:
    """Return the lower triangle of the logarithm of matrices whose trace is at most 2."""
    diagonals(matrices)[:] += LEAST_EIGENVALUE
    return log_matrices(matrices, LEAST_EIGENVALUE, 2.0)[lower_triangle(len(matrices))]


@cache
def _cosines(n_bands: int, n_given: int) -> np.ndarray:
    """Return orthogonal rows of weights for two pixels. The first takes the mean of the bands."""
    waves = dct(np.eye(n_bands), norm="ortho", axis=0)[:MOST_COMPONENTS] / np.sqrt(n_bands)
    waves = waves if n_given > 1 else waves.sum(axis=1, keepdims=True)
    return np.tile(waves, 2).astype(np.float32)


@lane_kernel
def _add_products(means: Array, *rest: Array) -> None:
    """Add up the area, each component's value, its slope, and then the products of each pair.

    The table ``means`` receives each block's area, and its mean of each component.
    """
    maps, shown = scratch(MOST_COMPONENTS, _N_MAPS, BLOCK, BLOCK), scratch(BLOCK, BLOCK)
    count = means.shape[2] - 1
    for block in blocks.each_block(*rest):
        for i in loop(count):
            _differentiate(*block.read(block.image * count + i), i, maps, shown)
            area, value = total(pixels_of(shown)), total(pixels_of(maps, i, _VALUE))
            for y, x in blocks.each_index(BLOCK, BLOCK):
                centre = value / np.maximum(area, 1) * shown[y, x]
                maps[i, _CENTRED, y, x] = maps[i, _VALUE, y, x] - centre
            block.write(means, 0, area)
            block.write(means, 1 + i, value / area)
            block.add(0, np.where(i < 1, area, 0))
            block.add(1 + i, value)
            block.add(1 + count + i, total(pixels_of(maps, i, _SLOPE)))
            for j in loop(i + 1):
                found = [dot(pixels_of(maps, i, a), pixels_of(maps, j, b)) for a, b in _PAIRS]
                first = 1 + 2 * count + _N_PRODUCTS * (i * (i + 1) // 2 + j)
                block.add(first, found[0], found[1] + found[2], *found[3:])


def _differentiate(patch: Array, own: Array, i: Integer, maps: Array, shown: Array) -> None:
    """Write a component's first four maps, with 0 where a pixel or one beside it is hidden."""
    for y, x in blocks.each_index(BLOCK, BLOCK):
        across, down, *_ = blocks.derivatives_of(patch, y, x)
        value, slope = patch[y + 1, x + 1], np.sqrt(across * across + down * down)
        hidden = np.isnan(value + slope + own[y, x])
        shown[y, x] = np.where(hidden, 0, 1)
        for kind, entry in enumerate((value, slope, across, down)):
            maps[i, kind, y, x] = np.where(hidden, 0, entry)
