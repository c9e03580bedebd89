"""The parts of an image that raise and lower its prediction."""

from collections.abc import Hashable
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
from skfractal.inspection._grid import window_and_step
from skfractal.inspection._windows import read_for
from skfractal.models._parts import first_extractor
from skfractal.plot._base import Style
from skfractal.plot._image import Canvas, ImageDisplay, drawable, read_to_draw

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
