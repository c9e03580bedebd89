"""Fractal features, classifiers and dimensions of images, as scikit-learn estimators."""

from importlib import import_module
from types import ModuleType

from skfractal._images.faults import BadImageWarning
from skfractal._images.picture import Picture
from skfractal._runtime.cache import clear_cache, set_cache_folder, set_cache_size
from skfractal._storage import _blank_instance as _blank_instance
from skfractal._version import __version__ as __version__
from skfractal._warm_up import warm_up
from skfractal.anomaly import FractalAnomalyDetector
from skfractal.features import (
    BoxCountingFeatures,
    DetrendedFluctuations,
    FractalFeatures,
    GeneralizedDimensions,
    ImageNormalizer,
    Lacunarity,
    MultifractalFluctuations,
    SingularitySpectrum,
)
from skfractal.inspection._feature_map import feature_map
from skfractal.linear import GroupRidgeCV, PCTransform, SequentialBackwardSelector
from skfractal.models import (
    FractalClassifier,
    FractalPipeline,
    FractalRegressor,
    UnfamiliarImageWarning,
    make_fractal_pipeline,
)
from skfractal.roughness import NoScalingWarning, ScalingFit, fit_scaling, fractal_dimension
from skfractal.segmentation import FractalSegmenter

__all__ = [
    "BadImageWarning",
    "BoxCountingFeatures",
    "DetrendedFluctuations",
    "FractalAnomalyDetector",
    "FractalClassifier",
    "FractalFeatures",
    "FractalPipeline",
    "FractalRegressor",
    "FractalSegmenter",
    "GeneralizedDimensions",
    "GroupRidgeCV",
    "ImageNormalizer",
    "Lacunarity",
    "MultifractalFluctuations",
    "NoScalingWarning",
    "PCTransform",
    "Picture",
    "ScalingFit",
    "SequentialBackwardSelector",
    "SingularitySpectrum",
    "UnfamiliarImageWarning",
    "clear_cache",
    "feature_map",
    "fit_scaling",
    "fractal_dimension",
    "make_fractal_pipeline",
    "set_cache_folder",
    "set_cache_size",
    "warm_up",
]


def __getattr__(name: str) -> ModuleType:
    """Import a subpackage when it is first used, so that nobody waits for one they do not need."""
    if name in ("datasets", "fractography", "inspection", "plot"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
