"""Classes over their image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from skfractal.inspection._windows import read_for
from skfractal.plot._image import Canvas, ImageDisplay, drawable, read_to_draw
from skfractal.segmentation._labels import MAX_CLASSES, read_labels


@dataclass(eq=False)
class SegmentationDisplay(ImageDisplay):
    """A label image, predicted or drawn, laid over its image. Unlabelled pixels stay clear.

    Parameters
    ----------
    labels : array or path
        A label for each pixel, as :class:`skfractal.FractalSegmenter` takes and gives them.
    image : array, path or Picture
        If its pixel size is known, the axes are in physical units and there is a scale bar.
    class_names : dict or sequence, default=None
        The name of each label, or of 0, 1, 2 and so on. All are in the legend, so that a class
        keeps its colour from one image to the next.
    unlabelled : int, default=-1
    show_fractions : bool, default=True
        Whether the legend gives each class's share of the labelled pixels.

    Examples
    --------
    >>> from skfractal import datasets, plot
    >>> image = datasets.make_cascade(levels=5)
    >>> display = plot.SegmentationDisplay(image > image.mean(), image, ["void", "mass"]).plot()
    >>> [text.get_text() for text in display.ax_.get_legend().texts]
    ['void (71%)', 'mass (29%)']
    """

    labels: Any
    image: Any
    class_names: Any = None
    unlabelled: int = -1
    show_fractions: bool = True

    @classmethod
    def from_estimator(
        cls,
        segmenter: Any,
        image: Any,
        *,
        class_names: Any = None,
        show_fractions: bool = True,
        ax: Axes | None = None,
        **style: Any,
    ) -> Self:
        """Segment one image with a fitted :class:`skfractal.FractalSegmenter`."""
        if not hasattr(segmenter, "area_fractions"):
            raise ValueError(f"segmenter must be a FractalSegmenter; got {segmenter!r}")
        check_is_fitted(segmenter)
        raster, _ = read_for(segmenter.extractor_, image)
        if class_names is None:
            class_names = dict(
                zip(segmenter.classes_.tolist(), segmenter.class_names_, strict=True)
            )
        labels = segmenter._labels(raster)
        display = cls(labels, drawable(raster), class_names, segmenter.unlabelled, show_fractions)
        return display.plot(ax, **style)

    def _draw(self, style: dict[str, Any]) -> None:
        raster = read_to_draw(self.image)
        try:
            places, labels = read_labels(self.labels, raster, self.unlabelled)
        except ValueError as error:
            raise ValueError(f"The image cannot be drawn: {error}") from None
        given = () if self.class_names is None else self.class_names
        names = {label: label for label in np.unique(labels).tolist()}
        names |= given if isinstance(given, Mapping) else dict(enumerate(given))
        classes = sorted(names.keys() - {self.unlabelled})
        if not 0 < len(classes) <= MAX_CLASSES:
            raise ValueError(f"labels must hold 1 to {MAX_CLASSES} classes; got {len(classes):,}")
        numbers = np.searchsorted(classes, labels)
        texts = [str(names[label]) for label in classes]
        if self.show_fractions:
            shares = np.bincount(numbers, minlength=len(classes)) / max(len(numbers), 1)
            texts = [
                f"{text} ({_percent(share)})" for text, share in zip(texts, shares, strict=True)
            ]
        layer = np.full(raster.shape, np.nan, np.float32)
        layer.flat[places] = numbers
        look = {
            "alpha": 0.45,
            "interpolation": "nearest",
            "zorder": 1,
            **self._class_colours(texts),
        }
        canvas = Canvas(self.ax_, raster)
        canvas.layer(layer, **look | style)
        canvas.picture()


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"
