"""What all displays share: axes, colours, and text that is never read as markup."""

from collections.abc import Collection, Hashable, Sequence
from copy import copy
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from skfractal._images.collection import Images

# The palette of Okabe and Ito, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
MARKERS = "os^vDPX"
Style = dict[str, Any]
"""Keywords for matplotlib."""
PLAIN: Style = {"parse_math": False, "usetex": False}


class Display:
    """A figure's data, which can be drawn on any axes."""

    def plot(self, ax: Axes | None = None, **style: object) -> Self:
        """Draw the figure, and keep its axes as ``ax_`` and the figure as ``figure_``.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **style
            Properties of the main lines or markers, or of a map's image.

        Returns
        -------
        self
        """
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        self._draw(style)
        return self

    def _draw(self, style: Style) -> None:
        raise NotImplementedError

    def _name_axes(self, x: str, y: str) -> None:
        self.ax_.set_xlabel(x, **PLAIN)
        self.ax_.set_ylabel(y, **PLAIN)

    def _line(self, x: ArrayLike, y: ArrayLike, style: Style, **defaults: object) -> Line2D:
        (line,) = self.ax_.plot(x, y, color=COLOURS[0])
        line.set(**defaults)
        line.set(**style)
        return line

    def _series(
        self,
        x: ArrayLike,
        y: ArrayLike,
        labels: ArrayLike | None,
        title: str,
        style: Style,
        **defaults: object,
    ) -> np.ndarray:
        """Draw points, or rows as curves, coloured by label. Return the colour of each."""
        x, y = np.broadcast_arrays(x, y)
        if labels is not None and np.shape(labels) != (len(y),):
            raise ValueError(f"there must be {len(y)} labels; got shape {np.shape(labels)}")
        given = np.zeros(len(y)) if labels is None else np.asarray(labels)
        given = given.astype(str) if given.dtype == object else given
        keys, codes = np.unique(given, return_inverse=True)
        few = len(keys) <= len(COLOURS)
        scale = ScalarMappable(Normalize(0, len(keys) - 1), "viridis")
        colours: Any = np.array(COLOURS) if few else scale.to_rgba(np.arange(len(keys)))
        if y.ndim == 2:  # NaN breaks the line between one curve and the next
            x, y = (np.column_stack([a, np.full(len(a), np.nan)]) for a in (x, y))
        lines, by_label = [], codes.argsort(kind="stable")
        for i, rows in enumerate(np.split(by_label, np.bincount(codes).cumsum()[:-1])):
            marker = MARKERS[i] if few else "o"
            look = {"color": colours[i], "marker": marker, "markersize": 4 if few else 3}
            lines.append(self._line(x[rows].ravel(), y[rows].ravel(), style, **look | defaults))

        names = as_texts(keys)
        if not few:
            bar = self.figure_.colorbar(scale, ax=self.ax_)
            ticks = np.linspace(0, len(keys) - 1, 6).round().astype(int)
            bar.set_ticks(ticks.tolist(), labels=[names[tick] for tick in ticks], **PLAIN)
            bar.set_label(title, **PLAIN)
        elif labels is not None:
            self._legend(lines, names, title)
        return colours[codes]

    def _legend(
        self, handles: Sequence[Artist], names: Sequence[str], title: str = "", **place: Any
    ) -> None:
        # Names are set afterwards, since matplotlib drops those that start with an underscore.
        legend = self.ax_.legend(handles, ["name"] * len(names), title=title or None, **place)
        for text, name in zip([legend.get_title(), *legend.texts], [title, *names], strict=True):
            text.set(text=name, **PLAIN)


def tidy_log_ticks(axis: Axis, values: ArrayLike) -> None:
    """Label 1, 2 and 5 on a short logarithmic axis, where matplotlib's own labels collide."""
    if np.nanmax(values) < 200 * np.nanmin(values):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")


def as_texts(keys: Collection) -> list[str]:
    """Write labels as they were given. Only numbers that were plainly computed are rounded."""
    if np.asarray(keys).dtype.kind != "f":
        return [str(key) for key in keys]
    exact = [str(key).removesuffix(".0") for key in np.asarray(keys)]
    for digits in range(4, 17):
        texts = [text if len(text) <= 12 else f"{float(text):.{digits}g}" for text in exact]
        if len(set(texts)) == len(set(exact)):
            return texts
    return exact


def fitted(estimator: BaseEstimator, X: Images, **parameters: object) -> BaseEstimator:
    """Return a copy with these parameters, fitted to X unless the extractor is fitted already."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return clone(estimator).set_params(**parameters).fit(X)
    return copy(estimator).set_params(**parameters)


def find_column(names: list[str], feature: Hashable) -> tuple[int, str]:
    """Return the place and the name of a column, given either; the only one needs neither."""
    if feature is None and len(names) == 1:
        feature = 0
    if isinstance(feature, int | np.integer) and -len(names) <= feature < len(names):
        return int(feature), names[feature]
    if isinstance(feature, str) and feature in names:
        return names.index(feature), feature
    raise ValueError(
        f"feature must be the index or name of one of the {len(names)} columns, {names[0]!r} to "
        f"{names[-1]!r}; got {feature!r}"
    )
