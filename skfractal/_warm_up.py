"""Compile the kernels before they are needed."""

import warnings
from collections.abc import Iterable
from itertools import product

import numpy as np
from numpy.typing import DTypeLike

from skfractal._warnings import NoScalingWarning
from skfractal.anomaly import FractalAnomalyDetector
from skfractal.features._box_counting import BoxCountingFeatures
from skfractal.features._detrended import DetrendedFluctuations
from skfractal.features._fractal import FractalFeatures
from skfractal.features._lacunarity import Lacunarity
from skfractal.features._multifractal import GeneralizedDimensions, SingularitySpectrum
from skfractal.features._normalizer import ImageNormalizer
from skfractal.inspection._feature_map import feature_map
from skfractal.roughness._fit import fractal_dimension

_SIDES = 48, 192  # patches and larger images take different ways


def warm_up(dtypes: Iterable[DTypeLike] = ("uint8", "uint16", "float32", "float64")) -> None:
    """Compile ahead, for an image build or a service's start, so that no first call waits.

    The compiled code is kept on disk, so in later processes this only loads it.

    Parameters
    ----------
    dtypes : sequence of dtype, default=("uint8", "uint16", "float32", "float64")
        The kinds of pixel to prepare for. Each is compiled by itself.

    Examples
    --------
    >>> import skfractal
    >>> skfractal.warm_up(["uint8"])
    """
    with warnings.catch_warnings(action="ignore", category=NoScalingWarning):
        for dtype, side in product(dtypes, _SIDES):
            _use_every_kernel(np.dtype(dtype), side)


def _use_every_kernel(dtype: np.dtype, side: int) -> None:
    """The classifier and the segmenter have no kernels of their own, and are slow to fit."""
    walk = np.random.default_rng(0).normal(size=(side, side, 3)).cumsum(axis=0).cumsum(axis=1)
    np.random.default_rng().shuffle(walk[0])  # a new image, which no cache can answer for
    white = np.iinfo(dtype.name).max if dtype.kind in "ui" else 1
    colour = (white * (0.1 + 0.8 * (walk - walk.min()) / np.ptp(walk))).astype(dtype)
    grey = np.ascontiguousarray(colour[..., 0])
    threshold = float(np.median(grey))
    extractors = (
        BoxCountingFeatures(),
        BoxCountingFeatures(method="binary", threshold=threshold, output="counts"),
        DetrendedFluctuations(ndim=2),
        GeneralizedDimensions(),
        ImageNormalizer(),
        Lacunarity(),
        SingularitySpectrum(),
        FractalFeatures(brightness=True, extended=True),
    )
    for image in (grey, colour, np.ma.array(grey, mask=np.eye(side, dtype=bool))):
        for extractor in extractors:
            extractor.fit_transform([image])
        feature_map(FractalFeatures(extended=True), image, 40, step=8)
        FractalAnomalyDetector().fit([image, image[::-1]])
        fractal_dimension(image)
        fractal_dimension(image, threshold=threshold)
    for extractor in (BoxCountingFeatures(method="binary"), GeneralizedDimensions()):
        extractor.fit_transform([np.where(grey > threshold, white, 0).astype(dtype)])
    DetrendedFluctuations(ndim=1).fit_transform([grey.ravel()])
