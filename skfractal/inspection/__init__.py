"""Why a fitted model predicts what it does: which measures, at which scales, and where."""

from skfractal.inspection._contributions import contribution_map
from skfractal.inspection._importance import grouped_importance
from skfractal.inspection._measures import find_repairs, measure_images

__all__ = ["contribution_map", "find_repairs", "grouped_importance", "measure_images"]
