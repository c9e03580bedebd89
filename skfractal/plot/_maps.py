"""Maps of features, predictions and contributions, over their image."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from sklearn.base import BaseEstimator

from skfractal._images.picture import ImageLike
from skfractal._parameters import Sides
from skfractal.fractography import CrackGrowthRegressor
from skfractal.inspection import contribution_map
from skfractal.inspection._feature_map import (
    ResponseMethod,
    choose_method,
    feature_map,
    fitted_to_windows,
)
from skfractal.inspection._windows import WindowedImage, make_grid, read_for, window_and_step
from skfractal.models._parts import first_extractor
from skfractal.plot._display import Style, as_texts, find_column
from skfractal.plot._image import Canvas, ImageDisplay, drawable, read_to_draw

_SCORES = {"predict_proba": "Probability of", "decision_function": "Score of"}
# Blue, clear and red. Most parts count for little, and those stay as they are.
_CLEAR_AT_ZERO = LinearSegmentedColormap.from_list(
    "contribution",
    [
        (0.0, (0.0, 0.35, 1.0, 0.5)),
        (0.4, (0.0, 0.35, 1.0, 0.05)),
        (0.5, (0.5, 0.2, 0.5, 0.0)),
        (0.6, (1.0, 0.1, 0.0, 0.05)),
        (1.0, (1.0, 0.1, 0.0, 0.5)),
    ],
)


@dataclass(eq=False)
class FeatureMapDisplay(ImageDisplay):
    """One layer of a :func:`skfractal.feature_map`, laid over the image.

    Each value colours a cell the size of a step, at the centre of its window. NaN stays clear.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        Numbers, which get a colour bar, or labels, which get a legend.
    image : array, path or Picture
        If its pixel size is known, the axes are in physical units and there is a scale bar.
    window, step : int or (int, int)
        As given to ``feature_map``.
    name : str, default="Value"
        The title of the colour bar or the legend.
    classes : sequence, default=None
        Every label that the values could hold, in the legend's order. With it, numbers are labels.

    Examples
    --------
    >>> from skfractal import Lacunarity, datasets, plot
    >>> image = datasets.make_cascade(levels=5)
    >>> display = plot.FeatureMapDisplay.from_estimator(Lacunarity(r=2), image, window=16, step=8)
    >>> display.name, display.values.shape
    ('lacunarity_r2', (3, 3))
    """

    values: np.ndarray
    image: ImageLike
    window: Sides
    step: Sides | None = None
    name: str = "Value"
    classes: Collection | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        image: ImageLike,
        window: Sides,
        step: Sides | None = None,
        *,
        feature: Hashable = None,
        response_method: ResponseMethod = "auto",
        length_unit: str = "mm",
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Map a prediction or a function's value.

        Where there are several, ``feature`` picks one: an extractor's column by its name or index,
        a model's output by its index, or the class whose probability or score is wanted.
        """
        method = choose_method(estimator, response_method)
        raster, reading = read_for(first_extractor(estimator), image)
        if method is not None:
            grid = make_grid(raster.shape, window, step)
            estimator = fitted_to_windows(estimator, WindowedImage(raster, reading, grid))
        values = feature_map(estimator, raster, window, step, response_method=response_method)
        name, classes = getattr(estimator, "__name__", "Prediction"), None
        if isinstance(estimator, CrackGrowthRegressor):
            name, style = f"Growth rate ({length_unit}/cycle)", {"norm": "log", **style}
        elif method in _SCORES:
            labels = list(estimator.classes_)
            if values.ndim == 2:  # with two classes, the one score is the second's
                values = np.dstack([-values, values])
            wanted = labels[1] if feature is None and len(labels) == 2 else feature
            if wanted not in labels:
                raise ValueError(f"feature must be one of {as_texts(labels)}; got {feature!r}")
            values, name = values[..., labels.index(wanted)], f"{_SCORES[method]} {wanted}"
        elif values.ndim > 2:
            names = [f"{name} {output}" for output in range(values.shape[2])]
            if method == "transform":
                names = list(estimator.get_feature_names_out())
            column, name = find_column(names, feature)
            values = values[..., column]
        else:
            classes = getattr(estimator, "classes_", None)
        return cls(values, drawable(raster), window, step, name, classes).plot(ax, **style)

    def _draw(self, style: Style) -> None:
        raster, values = read_to_draw(self.image), np.asarray(self.values)
        shape = make_grid(raster.shape, self.window, self.step).shape
        if values.shape != shape:
            raise ValueError(
                f"values must have shape {shape}, one for each window; got shape {values.shape}"
            )
        are_labels = self.classes is not None or values.dtype.kind not in "buif"
        look: Style = {"cmap": "viridis"}
        if are_labels:
            classes = self.classes
            if classes is None:
                classes = sorted(set(values[values == values].tolist()), key=str)
            codes = np.select(
                [values == label for label in classes], list(range(len(classes))), np.nan
            )
            values, look = codes, self._class_colours(classes, self.name)
        window, step = np.array(window_and_step(self.window, self.step))
        canvas = Canvas(self.ax_, raster)
        look = {"alpha": 0.55, "interpolation": "nearest", "zorder": 1, **look, **style}
        layer = canvas.layer(values, (window - step) / 2, step, **look)
        canvas.picture()
        if not are_labels:
            self._colour_bar(layer, self.name)


@dataclass(eq=False)
class ContributionMapDisplay(ImageDisplay):
    """A :func:`skfractal.inspection.contribution_map` over its image: red raises, blue lowers.

    The colours fade to nothing at zero, and never hide the image.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
    image : array, path or Picture
        If its pixel size is known, the axes are in physical units and there is a scale bar.
    window, step : int or (int, int)
        As ``contribution_map`` returns them.
    name : str, default="Contribution"
        The colour bar's label.

    Examples
    --------
    >>> from skfractal import datasets, make_fractal_pipeline, plot
    >>> hurst = [0.2, 0.4, 0.6, 0.8]
    >>> images = [datasets.make_fbm_surface((48, 48), h, random_state=0) for h in hurst]
    >>> model = make_fractal_pipeline().fit(images, hurst)
    >>> plot.ContributionMapDisplay.from_estimator(model, images[0]).values.shape
    (11, 11)
    """

    values: np.ndarray
    image: ImageLike
    window: Sides
    step: Sides | None = None
    name: str = "Contribution"

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        image: ImageLike,
        window: Sides | None = None,
        *,
        target: Hashable = None,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Explain one image, with the arguments of ``contribution_map``."""
        raster, _ = read_for(first_extractor(estimator), image)
        found = contribution_map(estimator, raster, window, target=target)
        subject = "the prediction" if target is None else f"output {target}"
        if hasattr(estimator, "classes_"):
            subject = f"the score of {found.target}"
        elif isinstance(estimator, CrackGrowthRegressor):
            subject = "ln(rate)"
        name = f"Contribution to {subject}"
        return cls(found.contributions, drawable(raster), found.window, found.step, name).plot(
            ax, **style
        )

    def _draw(self, style: Style) -> None:
        window, step = np.array(window_and_step(self.window, self.step))
        look: Style = {"cmap": _CLEAR_AT_ZERO, "interpolation": "bilinear", "zorder": 1}
        if not style.keys() & {"vmin", "vmax"}:
            look["norm"] = CenteredNorm()
        # The outer windows also speak for the strip between their centres and the image's sides.
        values = np.pad(np.asarray(self.values, np.float64), 1, "edge")
        canvas = Canvas(self.ax_, read_to_draw(self.image))
        layer = canvas.layer(values, (window - step) / 2 - step, step, **look | style)
        canvas.picture()
        self._colour_bar(layer, self.name)
