"""Growth rates and histories: of a calibration, and along one crack."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from skfractal._images.collection import Images
from skfractal.fractography import CrackGrowthRegressor
from skfractal.fractography._rates import growth_rate
from skfractal.fractography._records import as_columns, check_rates, rising_record
from skfractal.plot._display import COLOURS, Display, Style, find_column, fitted, tidy_log_ticks

_CROSS = {"color": COLOURS[3], "marker": "x", "markersize": 9, "linestyle": ""}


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


@dataclass(eq=False)
class RateProfileDisplay(Display):
    """Growth rate against crack length, with each image's interval. Unfamiliar images are crossed.

    Parameters
    ----------
    length, rate : array-like of shape (n_images,)
        Each image's position, and its rate itself rather than the logarithm.
    interval : array-like of shape (n_images, 2), default=None
        The lower and the upper rate.
    coverage : float, default=None
        That of the intervals, for the legend.
    unfamiliar : array-like of bool, shape (n_images,), default=None
    record : array-like of shape (n_readings, 2), default=None
        Rows of [cycles, length], whose rates are drawn to compare with.
    length_unit : str, default="mm"

    Examples
    --------
    >>> from skfractal import datasets, fractography, plot
    >>> data = datasets.make_fatigue_specimens(4, 8, (96, 96), random_state=0)
    >>> model = fractography.CrackGrowthRegressor()
    >>> model = model.fit(data.images[8:], data.rate[8:], data.specimen[8:])
    >>> display = plot.RateProfileDisplay.from_estimator(model, data.images[:8], data.length[:8])
    >>> display.interval.shape
    (8, 2)
    """

    length: ArrayLike
    rate: ArrayLike
    interval: ArrayLike | None = None
    coverage: float | None = None
    unfamiliar: ArrayLike | None = None
    record: ArrayLike | None = None
    length_unit: str = "mm"

    @classmethod
    def from_estimator(
        cls,
        estimator: CrackGrowthRegressor,
        X: Images,
        length: ArrayLike,
        *,
        coverage: float = 0.9,
        record: ArrayLike | None = None,
        length_unit: str = "mm",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw the rates that a fitted :class:`.CrackGrowthRegressor` reads along one crack.

        One that was trained on a single specimen knows no intervals, and none are drawn.
        """
        read = estimator.read_rates(X, coverage)
        display = cls(
            length, read.rate, read.interval, coverage, read.unfamiliar, record, length_unit
        )
        return display.plot(ax, **style)

    @classmethod
    def from_predictions(
        cls,
        length: ArrayLike,
        rate: ArrayLike,
        interval: ArrayLike | None = None,
        *,
        coverage: float | None = None,
        record: ArrayLike | None = None,
        length_unit: str = "mm",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw rates that were estimated in any way."""
        return cls(length, rate, interval, coverage, None, record, length_unit).plot(ax, **style)

    def _draw(self, style: Style) -> None:
        length, rate = as_columns(length=self.length, rate=self.rate)
        check_rates(rate)
        self.ax_.set_yscale("log")
        points = self._line(length, rate, style, marker="o", markersize=4, linestyle="")
        drawn: dict[str, Artist] = {"Estimated": points}
        if self.interval is not None:
            if np.shape(self.interval) != (len(rate), 2):
                raise ValueError(f"interval must be {len(rate)} rows of [lower, upper]")
            lower, upper = np.asarray(self.interval, dtype=float).T
            check_rates(lower)
            name = "Interval" if self.coverage is None else f"{100 * self.coverage:g}% interval"
            drawn[name] = self.ax_.vlines(length, lower, upper, color=points.get_color(), alpha=0.4)
        if self.record is not None:
            cycles, readings = _as_record(self.record)
            rates = growth_rate(
                cycles, readings, method="polynomial" if len(cycles) > 20 else "secant"
            )
            drawn["Recorded"] = self._line(*rates, {}, color="black", linestyle="--")
        if (odd := np.asarray(self.unfamiliar, dtype=bool)).any():
            drawn["Unfamiliar image"] = self._line(length[odd], rate[odd], _CROSS)
        tidy_log_ticks(self.ax_.yaxis, self.ax_.dataLim.intervaly)
        self._legend(list(drawn.values()), list(drawn))
        unit = self.length_unit
        self._name_axes(f"Crack length ({unit})", f"Growth rate ({unit}/cycle)")


@dataclass(eq=False)
class HistoryDisplay(Display):
    """Cycles against crack length, with their band. Unfamiliar images are crossed.

    Parameters
    ----------
    history : Bunch
        From :meth:`.CrackGrowthRegressor.history`.
    coverage : float, default=None
        That of the band, for the legend.
    record : array-like of shape (n_readings, 2), default=None
        Rows of [cycles, length] to compare with, which are counted from the first image too.
    length_unit : str, default="mm"

    Examples
    --------
    >>> from skfractal import datasets, fractography, plot
    >>> data = datasets.make_fatigue_specimens(4, 8, (96, 96), random_state=0)
    >>> model = fractography.CrackGrowthRegressor()
    >>> model = model.fit(data.images[8:], data.rate[8:], data.specimen[8:])
    >>> display = plot.HistoryDisplay.from_estimator(
    ...     model, data.images[:8], data.length[:8], record=data.records[0]
    ... )
    """

    history: Bunch
    coverage: float | None = None
    record: ArrayLike | None = None
    length_unit: str = "mm"

    @classmethod
    def from_estimator(
        cls,
        estimator: CrackGrowthRegressor,
        X: Images,
        length: ArrayLike,
        *,
        coverage: float = 0.9,
        record: ArrayLike | None = None,
        length_unit: str = "mm",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Draw the history that a fitted :class:`.CrackGrowthRegressor` reads from one crack."""
        history = estimator.history(X, length, coverage)
        return cls(history, coverage, record, length_unit).plot(ax, **style)

    def _draw(self, style: Style) -> None:
        history, unit = self.history, self.length_unit
        line = self._line(history.length, history.cycles, style)
        drawn: dict[str, Artist] = {"Estimated": line}
        if (history.upper > 0).any():
            name = "Band" if self.coverage is None else f"{100 * self.coverage:g}% band"
            look: Style = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
            drawn[name] = self.ax_.fill_between(
                history.length, history.lower, history.upper, **look
            )
        if self.record is not None:
            drawn["Recorded"] = self._line(*self._recorded(), {}, color="black", linestyle="--")
        if (odd := history.unfamiliar).any():
            drawn["Unfamiliar image"] = self._line(history.length[odd], history.cycles[odd], _CROSS)
        self._legend(list(drawn.values()), list(drawn))
        self._name_axes(f"Crack length ({unit})", f"Cycles since {history.length[0]:.4g} {unit}")

    def _recorded(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the record's lengths and cycles over the stretch that was imaged."""
        cycles, length = rising_record(*_as_record(self.record))
        first, last = self.history.length[[0, -1]]
        if not length[0] <= first <= length[-1]:
            raise ValueError(f"record must be rows of [cycles, length] that pass length {first:g}")
        shown = length.clip(first, last)
        return shown, np.interp(shown, length, cycles) - np.interp(first, length, cycles)


def _as_record(record: ArrayLike | None) -> list[np.ndarray]:
    record = np.asarray(record)
    if record.shape[1:] != (2,):
        raise ValueError(f"record must be rows of [cycles, length]; got shape {record.shape}")
    return as_columns(cycles=record[:, 0], length=record[:, 1])
