"""Classes over their image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from skfractal._images.estimator import reading_of
from skfractal._images.faults import blaming
from skfractal._images.picture import ImageLike
from skfractal._images.reading import read_raster
from skfractal.plot._image import Canvas, ImageDisplay, drawable, read_to_draw
from skfractal.segmentation import FractalSegmenter
from skfractal.segmentation._labels import MAX_CLASSES, LabelImages, Names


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

    labels: ImageLike
    image: ImageLike
    class_names: Names | None = None
    unlabelled: int = -1
    show_fractions: bool = True

    @classmethod
    def from_estimator(
        cls,
        segmenter: FractalSegmenter,
        image: ImageLike,
        *,
        class_names: Names | None = None,
        show_fractions: bool = True,
        ax: Axes | None = None,
        **style: object,
    ) -> Self:
        """Segment one image with a fitted :class:`skfractal.FractalSegmenter`."""
        if not isinstance(segmenter, FractalSegmenter):
            raise ValueError(f"segmenter must be a FractalSegmenter; got {segmenter!r}")
        check_is_fitted(segmenter)
        raster = read_raster(image, reading_of(segmenter.extractor_))
        if class_names is None:
            class_names = dict(
                zip(segmenter.classes_.tolist(), segmenter.class_names_, strict=True)
            )
        labels = segmenter.predict([raster])[0]
        display = cls(labels, drawable(raster), class_names, segmenter.unlabelled, show_fractions)
        return display.plot(ax, **style)

    def _draw(self, style: dict[str, object]) -> None:
        raster = read_to_draw(self.image)
        source = LabelImages([self.labels], 1, self.unlabelled, {})
        with blaming("The image cannot be drawn"):
            (areas,) = source.settle_legend([source.count_marks(0, raster)])
            names, labels = source.name_classes(areas, self.class_names), source.read(0, raster)
        if not 0 < len(names) <= MAX_CLASSES:
            raise ValueError(f"labels must hold 1 to {MAX_CLASSES} classes; got {len(names):,}")
        layer, texts = np.full(raster.shape, np.nan, np.float32), []
        total = max(sum(areas[label] for label in names), 1)
        for number, (label, name) in enumerate(sorted(names.items())):
            layer[labels == label] = number
            share = f" ({_percent(areas[label] / total)})"
            texts.append(name + share if self.show_fractions else name)
        look: dict = {
            "alpha": 0.45,
            "interpolation": "nearest",
            "zorder": 1,
            **self._class_colours(texts),
            **style,
        }
        canvas = Canvas(self.ax_, raster)
        canvas.layer(layer, **look)
        canvas.picture()


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 else f"{share:.0%}"
