"""Estimators that predict from whole images."""

from skfractal.models._familiarity import UnfamiliarImageWarning
from skfractal.models._image_models import FractalClassifier, FractalRegressor
from skfractal.models._pipeline import FractalPipeline, make_fractal_pipeline

__all__ = [
    "FractalClassifier",
    "FractalPipeline",
    "FractalRegressor",
    "UnfamiliarImageWarning",
    "make_fractal_pipeline",
]
