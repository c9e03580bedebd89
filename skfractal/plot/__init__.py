"""Figures, in the manner of scikit-learn's displays. This needs matplotlib."""

from skfractal.plot._anomaly import AnomalyMapDisplay
from skfractal.plot._curves import (
    BoxCountDisplay,
    DimensionsDisplay,
    FluctuationDisplay,
    SelectionDisplay,
    SpectrumDisplay,
)
from skfractal.plot._explanations import ImportanceDisplay, MeasureDisplay
from skfractal.plot._fractography import (
    FeatureRateDisplay,
    GrowthRateDisplay,
    HistoryDisplay,
    RateProfileDisplay,
)
from skfractal.plot._maps import ContributionMapDisplay, FeatureMapDisplay
from skfractal.plot._scaling import ScalingDisplay
from skfractal.plot._segmentation import SegmentationDisplay

__all__ = [
    "AnomalyMapDisplay",
    "BoxCountDisplay",
    "ContributionMapDisplay",
    "DimensionsDisplay",
    "FeatureMapDisplay",
    "FeatureRateDisplay",
    "FluctuationDisplay",
    "GrowthRateDisplay",
    "HistoryDisplay",
    "ImportanceDisplay",
    "MeasureDisplay",
    "RateProfileDisplay",
    "ScalingDisplay",
    "SegmentationDisplay",
    "SelectionDisplay",
    "SpectrumDisplay",
]
