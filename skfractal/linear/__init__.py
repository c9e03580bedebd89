"""Reduction, selection and regression, for tables of features."""

from skfractal.linear._decomposition import PCTransform
from skfractal.linear._ridge import GroupRidgeCV
from skfractal.linear._selection import SequentialBackwardSelector

__all__ = ["GroupRidgeCV", "PCTransform", "SequentialBackwardSelector"]
