"""Defects, found from good parts alone."""

from skfractal.anomaly._detector import FractalAnomalyDetector

__all__ = ["FractalAnomalyDetector"]
