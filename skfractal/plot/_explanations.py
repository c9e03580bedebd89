"""What a model goes by: the importance of each measure, and pictures of the measures."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skfractal._images.collection import Images
from skfractal._images.picture import ImageLike
from skfractal._parameters import check_choice
from skfractal.features._fractal import FractalFeatures
from skfractal.inspection import grouped_importance, measure_images
from skfractal.inspection._windows import read_for
from skfractal.models._parts import first_extractor
from skfractal.plot._display import COLOURS, PLAIN, Style
from skfractal.plot._image import Canvas, ImageDisplay, drawable, read_to_draw

Kind = Literal["both", "measure", "scale"]
_LEAST_CHANGE = 0.02
_LABEL = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
_IMPORTANCE = "Mean R² with the prediction"
_PANELS_ACROSS = 4
_PANEL_INCHES = 2.6
_BRIGHTEST_SHARE = 0.005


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


@dataclass(eq=False)
class MeasureDisplay:
    """Pictures from :func:`skfractal.inspection.measure_images`, each on its own scale.

    Parameters
    ----------
    measures : dict of str to ndarray
    image : array, path or Picture
        If its pixel size is known, the axes are in physical units and there are scale bars.

    Examples
    --------
    >>> from skfractal import datasets, plot
    >>> image = datasets.make_fbm_surface((64, 64), 0.5, random_state=0)
    >>> display = plot.MeasureDisplay.from_image(image, measures=["edge", "dark_ridge"])
    >>> [ax.get_title() for ax in display.axes_]
    ['image', 'edge', 'dark_ridge']
    """

    measures: dict[str, np.ndarray]
    image: ImageLike

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        image: ImageLike,
        octave: int = 1,
        *,
        measures: str | Sequence[str] | None = None,
        ax: Axes | Sequence[Axes] | None = None,
        **style: object,
    ) -> Self:
        """Draw one measure, several or all, of an image as an extractor or a model reads it."""
        raster, _ = read_for(first_extractor(estimator), image)
        found = measure_images(raster, octave, estimator=estimator)
        names = [measures] if isinstance(measures, str) else found if measures is None else measures
        if not len(names) or any(name not in found for name in names):
            raise ValueError(f"measures must be among {tuple(found)}; got {measures!r}")
        return cls({name: found[name] for name in names}, drawable(raster)).plot(ax, **style)

    @classmethod
    def from_image(
        cls,
        image: ImageLike,
        octave: int = 1,
        *,
        measures: str | Sequence[str] | None = None,
        ax: Axes | Sequence[Axes] | None = None,
        **style: object,
    ) -> Self:
        """Draw one measure, several or all, of an image as ``FractalFeatures()`` reads it."""
        return cls.from_estimator(
            FractalFeatures(), image, octave, measures=measures, ax=ax, **style
        )

    def plot(self, ax: Axes | Sequence[Axes] | None = None, **style: object) -> Self:
        """Draw the panels, and keep them as ``axes_``, the first as ``ax_``, and ``figure_``.

        Parameters
        ----------
        ax : matplotlib Axes, or a sequence of them, default=None
            One for each measure, after one for the image if that is wanted. A single Axes is
            divided among several measures. None makes a new figure, which shows the image too.
        **style
            Properties of the measures' images.

        Returns
        -------
        self
        """
        raster, count = read_to_draw(self.image), len(self.measures)
        is_ours = ax is None or (isinstance(ax, Axes) and count > 1)
        axes = (
            _make_panels(count + 1, raster.shape, ax) if is_ours else list(np.ravel(np.array(ax)))
        )
        if len(axes) not in (count, count + 1):
            raise ValueError(f"ax must hold {count} or {count + 1} axes; got {len(axes)}")
        self.axes_, self.ax_, self.figure_ = axes, axes[0], axes[0].figure
        if len(axes) > count:
            Canvas(axes[0], raster).picture(in_colour=True)
            axes[0].set_title("image")
        for panel, (name, values) in zip(axes[-count:], self.measures.items(), strict=True):
            canvas = Canvas(panel, raster)
            canvas.layer(values, 0, 1, **_look(values) | style)
            canvas.add_scale()
            panel.set_title(name, **PLAIN)
        if is_ours:
            for place, panel in enumerate(axes):
                panel.xaxis.set_visible(place + _PANELS_ACROSS >= len(axes))
                panel.yaxis.set_visible(place % _PANELS_ACROSS == 0)
        return self


def _make_panels(count: int, shape: tuple[int, ...], within: Any) -> list[Axes]:
    across, down = min(count, _PANELS_ACROSS), -(-count // _PANELS_ACROSS)
    if within is None:
        height = _PANEL_INCHES * np.clip(shape[0] / shape[1], 0.3, 2) + 0.3
        size = across * _PANEL_INCHES + 0.6, down * height + 0.5
        figure = plt.figure(figsize=size, layout="constrained")
        grid: Any = figure.add_gridspec(down, across)
    else:
        figure, grid = within.figure, within.get_subplotspec().subgridspec(down, across)
        within.set_axis_off()
    return [figure.add_subplot(grid[place]) for place in range(count)]


def _look(values: np.ndarray) -> Style:
    known = values[np.isfinite(values)]
    top = np.quantile(np.abs(known), 1 - _BRIGHTEST_SHARE) if len(known) else 0
    if (known < 0).any():
        return {"cmap": "RdBu_r", "vmin": -top, "vmax": top}
    return {"cmap": "magma", "vmin": 0, "vmax": top or None}
