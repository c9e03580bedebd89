"""Turn the sums of an octave into its statistics. The last axis runs over images or windows."""

from collections.abc import Sequence
from functools import lru_cache
from math import log

import numpy as np

from skfractal._kernels.matrix_log import log_matrices
from skfractal._kernels.octaves.blocks import (
    BOXES,
    DIAGONAL,
    FIRST_SHAPE,
    N_BOX_SUMS,
    N_MAPS,
    N_SHAPES,
    NUMBER,
    SHORTFALL,
    TONE,
    VERTICAL,
    WEIGHT,
    WHOLE,
    product_index,
)
from skfractal._kernels.octaves.walk import boxes

# Floors that keep each logarithm finite, and tame, where an image is flat.
LEAST_SPREAD = 0.01
LEAST_EIGENVALUE = 0.03

_LOWER, _HIGHER = np.sort(np.indices((N_MAPS, N_MAPS)), axis=0)
_PRODUCT = product_index(_HIGHER, _LOWER)


@lru_cache
def _products_of(measures: tuple[int, ...]) -> np.ndarray:
    """Return where the product of each pair of the measures is among the sums."""
    maps = FIRST_SHAPE + np.array(measures)
    return _PRODUCT[np.ix_(maps, maps)]


class Statistics:
    """The statistics of one octave, for brightness between 0 and 1.

    Measures are numbered as in MEASURES, and those carried from the finer octave follow.
    """

    def __init__(self, sums: np.ndarray, octave: int) -> None:
        self._sums = sums
        self._boxes = sums[BOXES:].reshape(-1, N_BOX_SUMS, sums.shape[1])[: len(boxes(octave))]
        self.measurable = self._boxes[:, NUMBER].min(axis=0) > 0
        """False where so little is visible that some size has no box; the rest is then void."""
        self._area = np.maximum(sums[_PRODUCT[WEIGHT, WEIGHT]], 1)
        self.means = sums[_PRODUCT[WEIGHT, FIRST_SHAPE:]] / self._area
        self.slope = self.means[0]
        self.tone = sums[TONE] / self._area
        self.direction = sums[[VERTICAL, DIAGONAL]] / self._area
        """The mean of slope × cos 2θ and of slope × sin 2θ."""

    def codimensions(self, shapes: Sequence[int]) -> np.ndarray:
        """Return 2 − D at q = 1/2, for each of the shapes and each of the octave's boxes."""
        chosen = np.array(shapes, np.intp)
        shortfall, whole = self._boxes[:, SHORTFALL + chosen], self._boxes[:, WHOLE + chosen]
        unevenness = shortfall / np.where(whole > 0, whole, 1)
        return np.log1p(-unevenness.clip(0, 0.5)).swapaxes(0, 1) * (-2 / log(2))  # from 0 to 2

    def covariance(self, measures: Sequence[int]) -> np.ndarray:
        means = self.means.take(measures, axis=0)
        return self._sums[_products_of(tuple(measures))] / self._area - means * means[:, None]

    def log_correlation(self, measures: Sequence[int]) -> np.ndarray:
        """Correlations lie on a curved set, which their logarithm flattens for a linear model."""
        covariance, diagonal = self.covariance(measures), (np.arange(len(measures)),) * 2
        strength = sum(self.means[:N_SHAPES])
        floor = LEAST_SPREAD * np.where(strength > 0, strength, 1)
        scale = 1 / np.sqrt(np.maximum(covariance[diagonal], 0) + floor**2)
        correlation = covariance * scale * scale[:, None]
        correlation[diagonal] = 1 + LEAST_EIGENVALUE
        bounds = LEAST_EIGENVALUE, len(measures) + LEAST_EIGENVALUE
        return log_matrices(correlation.transpose(2, 0, 1), *bounds).transpose(1, 2, 0)
