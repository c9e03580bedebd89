"""The importance of each measure at each scale."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skfractal._images.collection import Images
from skfractal._parameters import check_choice
from skfractal.inspection import grouped_importance
from skfractal.plot._base import COLOURS, PLAIN, Style
from skfractal.plot._image import ImageDisplay

Kind = Literal["both", "measure", "scale"]
_LEAST_CHANGE = 0.02
_LABEL = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
_IMPORTANCE = "Mean R² with the prediction"


@dataclass(eq=False)
class ImportanceDisplay(ImageDisplay):
    """The result of :func:`skfractal.inspection.grouped_importance`.

    Parameters
    ----------
    importance : Bunch
        What that function returns.
    kind : {"both", "measure", "scale"}, default="both"
        A table of measures by scales, with overall figures beside their names, or bars of those.
        For one target or two classes, the table's cells also say how much more or less there is of
        each shape as the last target's score rises by one standard deviation.

    Examples
    --------
    >>> from skfractal import datasets, make_fractal_pipeline, plot
    >>> hurst = [0.2, 0.4, 0.6, 0.8]
    >>> images = [datasets.make_fbm_surface((48, 48), h, random_state=0) for h in hurst]
    >>> model = make_fractal_pipeline().fit(images, hurst)
    >>> plot.ImportanceDisplay.from_estimator(model, images, kind="scale").ax_.get_xlabel()
    'Scale (pixels)'
    """

    importance: Bunch
    kind: Kind = "both"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Images,
        *,
        target: Hashable = None,
        kind: Kind = "both",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Explain a fitted model, with the arguments of ``grouped_importance``."""
        return cls(grouped_importance(estimator, X, target=target), kind).plot(ax, **style)

    def _draw(self, style: Style) -> None:
        check_choice(self.kind, "kind", get_args(Kind))
        found, ax = self.importance, self.ax_
        in_um = found.scales_um is not None
        scale_axis = f"Scale ({'µm' if in_um else 'pixels'})"
        scales = [_length(scale) for scale in (found.scales_um if in_um else found.scales)]
        measures = list(found.measures)
        if self.kind == "both":
            look: Style = {"cmap": "Blues", "aspect": "auto"}
            cells = ax.imshow(found.importances, origin="upper", **look | style)
            self._colour_bar(cells, _IMPORTANCE)
            self._add_directions()
            scales = [f"{name}\n({x:.2f})" for name, x in zip(scales, found.by_scale, strict=True)]
            pairs = zip(measures, found.by_measure, strict=True)
            measures = [f"{name} ({share:.2f})" for name, share in pairs]
            self._name_axes(scale_axis, "Measure")
        elif self.kind == "measure":
            ax.barh(range(len(measures)), found.by_measure, **{"color": COLOURS[0], **style})
            ax.invert_yaxis()
            self._name_axes(_IMPORTANCE, "Measure")
        else:
            ax.bar(range(len(scales)), found.by_scale, **{"color": COLOURS[0], **style})
            self._name_axes(scale_axis, _IMPORTANCE)
        if self.kind != "measure":
            ax.set_xticks(range(len(scales)), scales, **PLAIN)
        if self.kind != "scale":
            ax.set_yticks(range(len(measures)), measures, **PLAIN)

    def _add_directions(self) -> None:
        """Write in each cell how its shape changes, if one target or one pair is explained."""
        found = self.importance
        if "directions" not in found or len(found.targets) > 2:
            return
        for (row, column), change in np.ndenumerate(np.expm1(found.directions[-1])):
            if abs(change) >= _LEAST_CHANGE:
                text = f"{change:+.0%}".replace("-", "−")
                self.ax_.text(column, row, text, ha="center", va="center", bbox=_LABEL, **PLAIN)
        self.ax_.set_title(found.findings[-1], **PLAIN)


def _length(scale: float) -> str:
    if np.isnan(scale):
        return "none"
    digits = 3 if scale >= 100 else 2
    return np.format_float_positional(scale, digits, unique=False, fractional=False, trim="-")
