"""The fractal dimension of one profile, surface, shape or volume."""

from skfractal._warnings import NoScalingWarning
from skfractal.roughness._fit import fit_scaling, fractal_dimension
from skfractal.roughness._result import ScalingFit

__all__ = ["NoScalingWarning", "ScalingFit", "fit_scaling", "fractal_dimension"]
