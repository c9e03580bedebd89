"""Estimators that turn each image into a row of named features."""

from skfractal.features._box_counting import BoxCountingFeatures
from skfractal.features._detrended import DetrendedFluctuations
from skfractal.features._dimensions import GeneralizedDimensions
from skfractal.features._fluctuations import MultifractalFluctuations
from skfractal.features._fractal import FractalFeatures
from skfractal.features._lacunarity import Lacunarity
from skfractal.features._normalizer import ImageNormalizer
from skfractal.features._spectrum import SingularitySpectrum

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
