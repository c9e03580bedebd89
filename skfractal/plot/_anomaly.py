"""Where an image is strange."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from skfractal._images.estimator import reading_of
from skfractal._images.picture import ImageLike
from skfractal._images.reading import read_raster
from skfractal.anomaly import FractalAnomalyDetector
from skfractal.plot._display import Style
from skfractal.plot._image import Canvas, ImageDisplay, drawable, read_to_draw

_RAMP = np.linspace(0, 1, 256)
_CLEAR_TO_RED = ListedColormap(np.c_[colormaps["autumn_r"](_RAMP)[:, :3], 0.7 * _RAMP])


@dataclass(eq=False)
class AnomalyMapDisplay(ImageDisplay):
    """An anomaly map over its image: clear where it is usual, and red where it is strange.

    Parameters
    ----------
    values : ndarray of shape (height, width)
        As :meth:`skfractal.FractalAnomalyDetector.anomaly_map` gives for one image.
    image : array, path or Picture
        If its pixel size is known, the axes are in physical units and there is a scale bar.
    threshold : float
        What passes it is outlined. It also sets the colours, so that a good image stays pale.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import FractalAnomalyDetector, plot
    >>> images = np.random.default_rng(0).normal(size=(31, 48, 48))
    >>> images[30, 10:34, 20] -= 8  # a scratch
    >>> detector = FractalAnomalyDetector().fit(images[:30])
    >>> display = plot.AnomalyMapDisplay.from_estimator(detector, images[30])
    >>> bool(display.values[22, 20] > display.threshold)
    True
    """

    values: np.ndarray
    image: ImageLike
    threshold: float

    @classmethod
    def from_estimator(
        cls,
        detector: FractalAnomalyDetector,
        image: ImageLike,
        *,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Inspect one image with a fitted :class:`skfractal.FractalAnomalyDetector`."""
        if not isinstance(detector, FractalAnomalyDetector):
            raise ValueError(f"detector must be a FractalAnomalyDetector; got {detector!r}")
        raster = read_raster(image, reading_of(detector))
        values = detector.anomaly_map([raster])[0]
        return cls(values, drawable(raster), -detector.offset_).plot(ax, **style)

    def _draw(self, style: Style) -> None:
        raster, values = read_to_draw(self.image), np.asarray(self.values)
        if values.shape != raster.shape:
            raise ValueError(f"values must have shape {raster.shape}; got shape {values.shape}")
        look: Style = {"cmap": _CLEAR_TO_RED, "zorder": 1}
        if "norm" not in style:
            look |= {"vmin": 0.75 * self.threshold, "vmax": 1.25 * self.threshold}
        canvas = Canvas(self.ax_, raster)
        layer = canvas.layer(values, **look | style)
        if values.min() < self.threshold < values.max():
            place: Style = {"extent": layer.get_extent(), "origin": "lower"}
            self.ax_.contour(values[::-1], [self.threshold], colors="red", linewidths=1, **place)
        canvas.picture(in_colour=True)
        self._colour_bar(layer, "Strangeness")
