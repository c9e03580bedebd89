"""Estimators that predict from whole images."""

from skfractal.models._classifier import FractalClassifier
from skfractal.models._familiarity import UnfamiliarImageWarning
from skfractal.models._pipeline import FractalPipeline, make_fractal_pipeline
from skfractal.models._regressor import FractalRegressor

__all__ = [
    "FractalClassifier",
    "FractalPipeline",
    "FractalRegressor",
    "UnfamiliarImageWarning",
    "make_fractal_pipeline",
]
