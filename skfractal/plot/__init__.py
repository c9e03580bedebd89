"""Figures, in the manner of scikit-learn's displays. This needs matplotlib."""

from skfractal.plot._contributions import ContributionMapDisplay
from skfractal.plot._curves import (
    BoxCountDisplay,
    DimensionsDisplay,
    FluctuationDisplay,
    SpectrumDisplay,
)
from skfractal.plot._growth import FeatureRateDisplay, GrowthRateDisplay
from skfractal.plot._history import HistoryDisplay, RateProfileDisplay
from skfractal.plot._importance import ImportanceDisplay
from skfractal.plot._map import FeatureMapDisplay
from skfractal.plot._measures import MeasureDisplay
from skfractal.plot._scaling import ScalingDisplay
from skfractal.plot._segmentation import SegmentationDisplay
from skfractal.plot._selection import SelectionDisplay

__all__ = [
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
