"""How estimates and features follow the measured growth rates of a calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skfractal._images.collection import Images
from skfractal.fractography._records import as_columns, check_rates
from skfractal.plot._base import Display, Style, find_column, fitted, tidy_log_ticks


@dataclass(eq=False)
class GrowthRateDisplay(Display):
    """Estimated against measured growth rate, by specimen.

    Parameters
    ----------
    measured, estimated : array-like of shape (n_images,)
        The rates themselves, not their logarithms.
    groups : array-like of shape (n_images,), default=None
        Each image's specimen.
    length_unit : str, default="mm"

    Examples
    --------
    >>> from skfractal.plot import GrowthRateDisplay
    >>> display = GrowthRateDisplay.from_predictions([1e-4, 1e-3], [2e-4, 8e-4], groups=["A", "B"])
    >>> display.ax_.get_xlabel()
    'Measured growth rate (mm/cycle)'
    """

    measured: ArrayLike
    estimated: ArrayLike
    groups: ArrayLike | None = None
    length_unit: str = "mm"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        length_unit: str = "mm",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw the held-out rates of a fitted :class:`.CrackGrowthRegressor`."""
        check_is_fitted(estimator, "held_out_rate_")
        if estimator.n_specimens_ < 2:
            raise ValueError("The model saw one specimen, so it has no held-out rates to draw")
        return cls(estimator.rate_, estimator.held_out_rate_, estimator.groups_, length_unit).plot(
            ax, **style
        )

    @classmethod
    def from_predictions(
        cls,
        measured: ArrayLike,
        estimated: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        length_unit: str = "mm",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw rates that were estimated in any way."""
        return cls(measured, estimated, groups, length_unit).plot(ax, **style)

    def _draw(self, style: Style) -> None:
        measured, estimated = as_columns(measured=self.measured, estimated=self.estimated)
        check_rates(np.minimum(measured, estimated))
        self.ax_.set(xscale="log", yscale="log")
        self._series(measured, estimated, self.groups, "Specimen", style, linestyle="")
        ends = np.quantile([measured, estimated], [0, 1])
        self.ax_.plot(ends, ends, color="grey", linewidth=1, zorder=1)
        for axis in (self.ax_.xaxis, self.ax_.yaxis):
            tidy_log_ticks(axis, ends)
        rate = f"growth rate ({self.length_unit}/cycle)"
        self._name_axes(f"Measured {rate}", f"Estimated {rate}")


@dataclass(eq=False)
class FeatureRateDisplay(Display):
    """One feature, such as a fluctuation, against growth rate, by specimen.

    Parameters
    ----------
    rate, values : array-like of shape (n_images,)
    name : str
        The feature's name.
    groups : array-like of shape (n_images,), default=None
        Each image's specimen.
    length_unit : str, default="mm"

    Examples
    --------
    >>> from skfractal import MultifractalFluctuations, datasets, plot
    >>> data = datasets.make_fatigue_specimens(2, 4, (32, 32), random_state=0)
    >>> plot.FeatureRateDisplay.from_estimator(
    ...     MultifractalFluctuations(q=2), data.images, data.rate, data.specimen, feature=0
    ... ).name
    'f_q2_r4'
    """

    rate: ArrayLike
    values: ArrayLike
    name: str
    groups: ArrayLike | None = None
    length_unit: str = "mm"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Images,
        rate: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        feature: str | int | None = None,
        length_unit: str = "mm",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Measure images, and draw the column that ``feature`` names or numbers."""
        estimator = fitted(estimator, X)
        column, name = find_column(list(estimator.get_feature_names_out()), feature)
        values = np.asarray(estimator.transform(X))[:, column]
        return cls(rate, values, name, groups, length_unit).plot(ax, **style)

    def _draw(self, style: Style) -> None:
        rate, values = as_columns(rate=self.rate, values=self.values)
        check_rates(rate)
        self.ax_.set_xscale("log")
        tidy_log_ticks(self.ax_.xaxis, rate)
        self._series(rate, values, self.groups, "Specimen", style, linestyle="")
        self._name_axes(f"Growth rate ({self.length_unit}/cycle)", self.name)
