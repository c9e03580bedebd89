"""How backward selection chose its size."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skfractal.linear._selection import Criterion
from skfractal.plot._base import COLOURS, Display, Style

_CRITERIA = {
    "sigma": "Residual standard deviation σ (units of y)",
    "pvalue": "Largest p-value",
    "bic": "BIC",
    "aicc": "AICc",
    "cv": "Held-out mean squared error (units of y, squared)",
}


@dataclass(eq=False)
class SelectionDisplay(Display):
    """A selector's criterion against the number of columns kept.

    Parameters
    ----------
    values : ndarray
        Entry k is the criterion with k columns.
    n_kept : int
        The size that was chosen.
    criterion : str
        As in :class:`skfractal.SequentialBackwardSelector`.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import SequentialBackwardSelector, plot
    >>> table = np.random.default_rng(0).normal(size=(30, 6))
    >>> selector = SequentialBackwardSelector().fit(table, table[:, 1] - table[:, 4])
    >>> plot.SelectionDisplay.from_estimator(selector).n_kept
    2
    """

    values: np.ndarray
    n_kept: int
    criterion: Criterion

    @classmethod
    def from_estimator(
        cls, estimator: BaseEstimator, *, ax: Axes | None = None, **style: object
    ) -> Self:
        """Draw a fitted :class:`skfractal.SequentialBackwardSelector`."""
        check_is_fitted(estimator, "criterion_values_")
        display = cls(
            estimator.criterion_values_, estimator.n_features_to_select_, estimator.criterion
        )
        return display.plot(ax, **style)

    def _draw(self, style: Style) -> None:
        self._line(np.arange(len(self.values)), self.values, style, marker=".")
        chosen = self.ax_.axvline(self.n_kept, color=COLOURS[1], linestyle="--")
        self.ax_.xaxis.set_major_locator(MaxNLocator(integer=True))
        self._legend([chosen], [f"{self.n_kept} kept"])
        self._name_axes("Number of features k", _CRITERIA[self.criterion])
