"""From laboratory records and fractographs to the history of a crack."""

from skfractal.fractography._crack_growth import CrackGrowthRegressor
from skfractal.fractography._rates import GrowthRates, cycles_to_grow, growth_rate
from skfractal.models._familiarity import UnfamiliarImageWarning

__all__ = [
    "CrackGrowthRegressor",
    "GrowthRates",
    "UnfamiliarImageWarning",
    "cycles_to_grow",
    "growth_rate",
]
