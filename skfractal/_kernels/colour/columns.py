"""Turn the blocks of one octave into the columns of colour."""

from functools import cache

import numpy as np

from skfractal._kernels.colour.blocks import sum_products
from skfractal._kernels.colour.components import n_components
from skfractal._kernels.matrix_log import log_matrices
from skfractal._kernels.octaves.left_out import LeftOut
from skfractal._kernels.octaves.surfaces import Level
from skfractal._kernels.octaves.walk import pixel_size
from skfractal._kernels.pooling import (
    QUANTILES,
    Windows,
    lower_triangle,
    make_pool,
    new_table,
)

# Floors that keep each logarithm finite, and tame, where an image has little or no colour.
LEAST_EIGENVALUE = 1e-3
LEAST_SLOPE = 0.003
LEAST_SATURATION = 0.03
FLAT = 1e-6
"""A share of the image's range, below which there is only rounding."""

FIRST_OCTAVE = 1
"""Colour is measured on means of 2 × 2 boxes. They are not smoothed again until octave 2."""


@cache
def colour_names(octave: int, n_bands: int) -> list[str]:
    """Return the name of each column."""
    names = ["light", "red_blue", "purple_green"]
    if n_bands != 3:
        names[1:] = [f"cosine{k}" for k in range(1, n_components(n_bands))]
    slopes = [f"{name}_slope" for name in names]
    hues = [f"{name}_p{100 * share:g}" for name in names[1:] for share in QUANTILES]
    return [
        *([*hues, "saturation"] if octave == FIRST_OCTAVE else []),
        *slopes,
        *_pair_names([f"{name}_gradient" for name in names]),
        *_pair_names(names + slopes),
    ]


def colour_columns(
    level: Level, octave: int, n_bands: int, windows: Windows | LeftOut | None
) -> np.ndarray:
    """Return (column, item), with NaN where too little is visible."""
    count = n_components(n_bands)
    pool = make_pool(level, max(pixel_size(octave), 2), windows)
    sums, products = (
        new_table(level, n, count) for n in (1 + 2 * count, 5 * count * (count + 1) // 2)
    )
    unfilled = level.filled if level.unfilled is None else level.unfilled
    sum_products(level.filled, unfilled, int(octave > FIRST_OCTAVE), count, sums, products)
    totals = pool.sum(sums)
    measurable = totals[0] > 0
    area = np.where(measurable, totals[0], 1)
    means, areas = totals[1:] / area, sums[:, :, :1]
    moments = (pool.sum(products) / area).reshape(-1, 5, len(area))
    with np.errstate(invalid="ignore", divide="ignore"):
        block_means = sums[:, :, 1 : 1 + count] / areas
        moments[:, 0] += np.where(measurable, pool.covariances(block_means, areas), 0)
    gradients, covariance = _as_matrices(moments, means)

    spread = np.sqrt(np.trace(covariance[:count, :count]) + FLAT**2)
    steepness = np.sqrt(np.trace(gradients) + FLAT**2)
    units = np.repeat([spread, steepness], count, axis=0)
    covariance /= units * units[:, np.newaxis]
    parts = [
        np.log(means[count:] / steepness + LEAST_SLOPE),
        _log_entries(gradients / steepness**2),
        _log_entries(covariance),
    ]
    if octave == FIRST_OCTAVE:
        # The mean square of the opponents, in units of the spread of all components.
        power = sum((means[k] / spread) ** 2 + covariance[k, k] for k in range(1, count))
        saturation = np.sqrt(power) + LEAST_SATURATION
        hues = pool.quantiles(block_means[:, :, 1:], QUANTILES) / (saturation * spread)
        parts = [*hues, np.log(saturation), *parts]
    return np.where(measurable, np.vstack(parts), np.nan)


def _as_matrices(moments: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean products of the gradients, and the covariance of values and slopes."""
    count = len(means) // 2
    i, j = lower_triangle(count)
    values, slopes, gradient_products, value_slopes, slope_values = moments.swapaxes(0, 1)
    gradients = np.empty((count, count, means.shape[1]))
    gradients[i, j] = gradients[j, i] = gradient_products
    covariance = np.empty((2 * count, 2 * count, means.shape[1]))
    covariance[i, j] = covariance[j, i] = values
    for a, b, product in (
        (count + i, count + j, slopes),
        (i, count + j, value_slopes),
        (count + i, j, slope_values),
    ):
        covariance[a, b] = covariance[b, a] = product - means[a] * means[b]
    return gradients, covariance


def _log_entries(matrices: np.ndarray) -> np.ndarray:
    """Return the lower triangle of the logarithm of matrices whose trace is at most 2."""
    size = len(matrices)
    floored = matrices.transpose(2, 0, 1) + LEAST_EIGENVALUE * np.eye(size)
    return log_matrices(floored, LEAST_EIGENVALUE, 2.0).transpose(1, 2, 0)[lower_triangle(size)]


def _pair_names(names: list[str]) -> list[str]:
    return [
        f"{names[i]}_variance" if i == j else f"{names[i]}_with_{names[j]}"
        for j, i in zip(*lower_triangle(len(names)), strict=True)
    ]
