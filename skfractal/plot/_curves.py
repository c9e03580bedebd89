"""Curves: those that an extractor measures in each image, and a selector's criterion."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from skfractal._images.collection import Images
from skfractal._kernels.lines import fit_lines
from skfractal.features._box_counting import BoxCountingFeatures
from skfractal.features._multifractal import (
    GeneralizedDimensions,
    MultifractalFluctuations,
    SingularitySpectrum,
)
from skfractal.linear._selection import Criterion
from skfractal.plot._display import COLOURS, PLAIN, Display, Style, fitted, tidy_log_ticks

_CRITERIA = {
    "sigma": "Residual standard deviation σ (units of y)",
    "pvalue": "Largest p-value",
    "bic": "BIC",
    "aicc": "AICc",
    "cv": "Held-out mean squared error (units of y, squared)",
}


@dataclass(eq=False)
class CurveDisplay(Display):
    """Curves with a row of ``y`` each, against ``x``, coloured by ``labels``."""

    x: np.ndarray
    y: np.ndarray
    labels: ArrayLike | None = None
    legend_title: str = ""

    _extractor: ClassVar[type]
    _parameters: ClassVar[dict[str, str]] = {}
    _axes: ClassVar[tuple[str, str]]

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Images,
        *,
        labels: ArrayLike | None = None,
        legend_title: str = "",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Measure images and draw their curves.

        Parameters
        ----------
        estimator : extractor
            Of the kind that the display names, fitted or not. It is left unchanged.
        X : collection of images
        labels : array-like of shape (n_images,), default=None
            What to colour each image by, such as its specimen or its growth rate.
        legend_title : str, default=""
            What the labels are.
        ax : matplotlib Axes, default=None
        **style
            Properties of the lines.

        Returns
        -------
        display
        """
        if not isinstance(estimator, cls._extractor):
            raise ValueError(f"estimator must be a {cls._extractor.__name__}; got {estimator!r}")
        estimator = cls._fitted(estimator, X)
        table = np.asarray(estimator.transform(X))
        return cls._from_table(estimator, table, labels, legend_title).plot(ax, **style)

    @classmethod
    def _fitted(cls, estimator: BaseEstimator, X: Images) -> BaseEstimator:
        return fitted(estimator, X, **cls._parameters)

    @classmethod
    def _from_table(
        cls, estimator: BaseEstimator, table: np.ndarray, labels: ArrayLike | None, title: str
    ) -> Self:
        raise NotImplementedError

    def _draw(self, style: Style) -> None:
        self._series(self.x, self.y, self.labels, self.legend_title, style, markevery=0.15)
        self._name_axes(*self._axes)


class BoxCountDisplay(CurveDisplay):
    """ln N(r) against ln r, with its least-squares line, from :class:`BoxCountingFeatures`.

    The slope, which is minus the dimension, is printed; for several images, its range.

    Attributes
    ----------
    slopes_ : ndarray of shape (n_images,)
    text_ : matplotlib Text

    Examples
    --------
    >>> from skfractal import BoxCountingFeatures, datasets, plot
    >>> surface = datasets.make_fbm_surface((64, 64), random_state=0)
    >>> display = plot.BoxCountDisplay.from_estimator(BoxCountingFeatures(), [surface])
    """

    _extractor = BoxCountingFeatures
    _parameters: ClassVar = {"output": "log_counts"}
    _axes = "ln r, box size in pixels", "ln N(r), number of boxes"

    @classmethod
    def _fitted(cls, estimator: BaseEstimator, X: Images) -> BaseEstimator:
        # Such an extractor fits its sizes to each shape, so its r_ may be too large for these.
        if estimator.method == "binary" and estimator.output in ("dimension", "r2"):
            estimator = clone(estimator)
        return super()._fitted(estimator, X)

    @classmethod
    def _from_table(
        cls, estimator: BaseEstimator, table: np.ndarray, labels: ArrayLike | None, title: str
    ) -> Self:
        return cls(np.log(estimator.r_), table, labels, title)

    def _draw(self, style: Style) -> None:
        colours = self._series(self.x, self.y, self.labels, self.legend_title, style, linestyle="")
        slopes, residuals, _ = fit_lines(np.exp(self.x), self.y)
        for line, colour in zip(self.y - residuals, colours, strict=True):
            self.ax_.plot(self.x, line, color=colour, linewidth=1)
        self.slopes_ = slopes
        ends = dict.fromkeys(
            f"{slope:z.3f}".replace("-", "−") for slope in (np.nanmax(slopes), np.nanmin(slopes))
        )
        # Counts fall to the right, which leaves this corner free.
        self.text_ = self.ax_.text(
            0.03,
            0.03,
            f"slope{'s' * (len(ends) > 1)} {' to '.join(ends)}",
            transform=self.ax_.transAxes,
            **PLAIN,
        )
        self._name_axes(*self._axes)


class DimensionsDisplay(CurveDisplay):
    """D_q against q, from :class:`GeneralizedDimensions`.

    Examples
    --------
    >>> from skfractal import GeneralizedDimensions, datasets, plot
    >>> cascade = datasets.make_cascade(levels=5)
    >>> display = plot.DimensionsDisplay.from_estimator(GeneralizedDimensions(), [cascade])
    """

    _extractor = GeneralizedDimensions
    _axes = "Order q", "Generalized dimension D(q)"

    @classmethod
    def _from_table(
        cls, estimator: BaseEstimator, table: np.ndarray, labels: ArrayLike | None, title: str
    ) -> Self:
        order = estimator.q_.argsort()
        return cls(estimator.q_[order], table[:, order], labels, title)


class FluctuationDisplay(CurveDisplay):
    """f(q, r) against r, from :class:`MultifractalFluctuations`; coloured by q if not by label.

    Examples
    --------
    >>> from skfractal import MultifractalFluctuations, datasets, plot
    >>> cascade = datasets.make_cascade(levels=5)
    >>> display = plot.FluctuationDisplay.from_estimator(MultifractalFluctuations(), [cascade])
    """

    _extractor = MultifractalFluctuations
    _axes = "Box size r (pixels)", "Fluctuation f(q, r)"

    @classmethod
    def _from_table(
        cls, estimator: BaseEstimator, table: np.ndarray, labels: ArrayLike | None, title: str
    ) -> Self:
        q, order = estimator.q_, estimator.r_.argsort()
        curves = table.reshape(-1, len(order))[:, order]
        if labels is None:
            return cls(estimator.r_[order], curves, np.tile(q, len(table)), "Order q")
        return cls(estimator.r_[order], curves, np.repeat(labels, len(q)), title)

    def _draw(self, style: Style) -> None:
        self.ax_.set_xscale("log")
        tidy_log_ticks(self.ax_.xaxis, self.x)
        super()._draw(style)


class SpectrumDisplay(CurveDisplay):
    """f(α) against α, from :class:`SingularitySpectrum`.

    Examples
    --------
    >>> from skfractal import SingularitySpectrum, datasets, plot
    >>> cascade = datasets.make_cascade(levels=5)
    >>> display = plot.SpectrumDisplay.from_estimator(SingularitySpectrum(), [cascade])
    """

    _extractor = SingularitySpectrum
    _parameters: ClassVar = {"output": "spectrum"}
    _axes = "Singularity strength α", "Dimension f(α)"

    @classmethod
    def _from_table(
        cls, estimator: BaseEstimator, table: np.ndarray, labels: ArrayLike | None, title: str
    ) -> Self:
        alpha, f = (half[:, estimator.q_.argsort()] for half in np.hsplit(table, 2))
        return cls(alpha, f, labels, title)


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
