"""Estimators that turn each image into a row of named features."""

from skfractal.features._box_counting import BoxCountingFeatures
from skfractal.features._detrended import DetrendedFluctuations
from skfractal.features._fractal import FractalFeatures
from skfractal.features._lacunarity import Lacunarity
from skfractal.features._multifractal import (
    GeneralizedDimensions,
    MultifractalFluctuations,
    SingularitySpectrum,
)
from skfractal.features._normalizer import ImageNormalizer

__all__ = [
    "BoxCountingFeatures",
    "DetrendedFluctuations",
    "FractalFeatures",
    "GeneralizedDimensions",
    "ImageNormalizer",
    "Lacunarity",
    "MultifractalFluctuations",
    "SingularitySpectrum",
]
