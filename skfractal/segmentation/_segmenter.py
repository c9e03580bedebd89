"""A class for every pixel, learnt from label images or from a few scribbles."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from skfractal._images.estimator import images_of, reading_of
from skfractal._images.faults import Fault
from skfractal._images.reading import Source
from skfractal._kernels.octaves.walk import side_needed
from skfractal._parameters import as_numbers, check_number
from skfractal._raster import Raster
from skfractal._runtime.parallel import count_workers, run_tasks
from skfractal._storage import StoredEstimator
from skfractal.features._fractal import FractalFeatures
from skfractal.segmentation._cells import Cells, check_side, for_window
from skfractal.segmentation._classifier import classify, describe, fit_classifier
from skfractal.segmentation._labels import (
    MAX_CLASSES,
    as_label_images,
    mean_iou,
    read_labels,
)
from skfractal.segmentation._sampling import count_draws, draw_pixels

USUAL_WINDOWS = (24, 48, 96)
MAX_WINDOW, MAX_WINDOW_SIZES = 512, 8

_ROWS_AT_A_TIME = 256

T = TypeVar("T")


class FractalSegmenter(StoredEstimator):
    """Give every pixel a class, by the texture around it.

    A small neural network classifies each 2 × 2 cell from :class:`FractalFeatures` of the windows
    around it, and from filters for edges, lines and patchiness that place boundaries and thin
    structures.

    Parameters
    ----------
    extractor : FractalFeatures, default=None
        Reads the images and describes the windows, so ``crop``, ``pixel_size``, ``n_jobs`` and the
        like are set there. None is ``FractalFeatures()``, with which gain and offset change
        nothing. With ``brightness=True`` there, grey levels are compared between images too.
    windows : int or sequence of int, default=None
        The sides of the windows, from 20 to 512 pixels. None is 24, 48 and 96, as far as they fit
        the training images.
    unlabelled : int, default=-1
        The label of pixels whose class is not known. Masked pixels and NaN are unlabelled too.
    class_names : dict or sequence, default=None
        The name of each label, or of 0, 1, 2 and so on. ``fit`` then checks that these, and no
        others, are labelled.
    random_state : int, RandomState or None, default=0
        Decides which labelled pixels are trained on, and how the network starts.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in rising order.
    class_names_ : list of str
        Their names.
    windows_ : tuple of int
        The windows in force. No image may be smaller than the largest.
    extractor_ : FractalFeatures
        The fitted extractor.

    See Also
    --------
    skfractal.plot.SegmentationDisplay : Lay the classes over their image.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import FractalSegmenter
    >>> from skfractal.datasets import make_fbm_surface
    >>> image = np.hstack([make_fbm_surface((64, 64), h, random_state=0) for h in (0.1, 0.9)])
    >>> scribbles = np.full(image.shape, -1)
    >>> scribbles[32, 8:56], scribbles[32, 72:120] = 0, 1
    >>> segmenter = FractalSegmenter().fit([image], [scribbles])
    >>> segmenter.predict([image]).shape
    (1, 64, 128)
    >>> segmenter.area_fractions([image]).round(1)
    array([[0.5, 0.5]])
    """

    def __init__(
        self,
        extractor: FractalFeatures | None = None,
        *,
        windows: Any = None,
        unlabelled: int = -1,
        class_names: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.extractor = extractor
        self.windows = windows
        self.unlabelled = unlabelled
        self.class_names = class_names
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the classes from the labelled pixels.

        Parameters
        ----------
        X : collection of images
            In any form that :class:`FractalFeatures` takes, of any shapes.
        y : collection of label images
            Arrays of whole numbers, or PNG, TIFF, BMP or GIF files, of which a palette gives its
            indices. Each has its image's shape, with or without the data bar.

        Returns
        -------
        self
        """
        extractor = self._checked_extractor()
        images = images_of(extractor, X, reset=True)
        label_images = as_label_images(y, len(images))

        def labels(index: int, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
            return read_labels(label_images[index], raster, self.unlabelled)

        side_required = max(self._given_windows() or USUAL_WINDOWS[:1])

        def survey(index: int, raster: Raster) -> tuple[int, Counter[int]]:
            shape = tuple(
                (np.multiply(reading_of(extractor).zooms(raster.pixel_size), raster.shape) + 1e-6)
                .astype(int)
                .tolist()
            )
            check_side(shape, side_required)
            return min(shape), _count(labels(index, raster)[1])

        sides, counts = zip(*_for_each(images, extractor, survey), strict=True)
        classes, names = self._classes(sum(counts, Counter()))
        windows = self._given_windows() or tuple(w for w in USUAL_WINDOWS if w <= min(sides))
        extractor.fit(images)
        extractors = [for_window(extractor, side) for side in windows]

        random = check_random_state(self.random_state)
        table = np.array([[count[label] for label in classes] for count in counts])
        draws, seed = count_draws(table, random), random.randint(2**31)

        def sample(index: int, raster: Raster) -> list[list[np.ndarray]]:
            if not draws[index].any():
                return []
            drawn = draw_pixels(*labels(index, raster), classes, draws[index], [seed, index])
            return describe(Cells(raster, extractor, windows), *drawn)

        described = [part for parts in _for_each(images, extractor, sample) for part in parts]
        self._scorers, self._layers = fit_classifier(described, extractors, table, random)
        self.classes_, self.class_names_ = classes, names
        self.extractor_, self.windows_ = extractor, windows
        return self

    def predict(self, X: Any) -> Any:
        """Return the most likely class of every pixel.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images, height, width), or a list if the shapes differ
            On the pixels of each image as it was read, and ``unlabelled`` where it is masked.
        """
        return _stacked(self._for_each(X, lambda _, raster: self._labels(raster)))

    def predict_proba(self, X: Any) -> Any:
        """Return the probability of each class at every pixel.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images, height, width, n_classes), or a list if the shapes differ
            float32, in the order of ``classes_``, and NaN where an image is masked.
        """
        return _stacked(self._for_each(X, lambda _, raster: self._probabilities(raster)))

    def area_fractions(self, X: Any) -> np.ndarray:
        """Return the share of each image's visible pixels that :meth:`predict` gives each class.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images, n_classes)
            In the order of ``classes_``.
        """
        counts = self._for_each(X, lambda _, raster: _count(self._labels(raster)))
        areas = np.array([[count[label] for label in self.classes_] for count in counts])
        return areas / areas.sum(axis=1, keepdims=True)

    def score(self, X: Any, y: Any) -> float:
        """Return the mean over the classes of intersection over union, on all labelled pixels.

        Parameters
        ----------
        X : collection of images
        y : collection of label images
            As for :meth:`fit`.

        Returns
        -------
        float
            From 0 to 1. A class that is neither labelled nor predicted there does not count.
        """
        check_is_fitted(self)
        images = images_of(self.extractor_, X)
        label_images = as_label_images(y, len(images))

        def confusion(index: int, raster: Raster) -> Counter[tuple[int, int]]:
            places, true = read_labels(label_images[index], raster, self.unlabelled)
            predicted = self._labels(raster).ravel()[places]
            rows = {label: _count(true[predicted == label]) for label in self.classes_.tolist()}
            return Counter({(t, p): n for p, row in rows.items() for t, n in row.items()})

        total = sum(_for_each(images, self.extractor_, confusion), Counter())
        if not total:
            raise ValueError("No pixel of y is labelled, so there is nothing to score")
        return mean_iou(total)

    def _for_each(self, X: Any, function: Callable[[int, Raster], T]) -> list[T]:
        check_is_fitted(self)
        return _for_each(images_of(self.extractor_, X), self.extractor_, function)

    def _fill(self, raster: Raster, out: np.ndarray, convert: Callable[..., np.ndarray]) -> None:
        """Interpolate the probabilities to the pixels a strip at a time, and convert each strip."""
        cells = Cells(raster, self.extractor_, self.windows_)
        found = classify(cells, self._scorers, self._layers)
        for rows in gen_batches(len(out), _ROWS_AT_A_TIME):
            out[rows] = convert(cells.on_pixels(found, rows))

    def _labels(self, raster: Raster) -> np.ndarray:
        labels = np.empty(raster.shape, np.int32)
        self._fill(raster, labels, lambda strip: self.classes_[strip.argmax(axis=0)])
        labels[raster.hidden()] = self.unlabelled
        return labels

    def _probabilities(self, raster: Raster) -> np.ndarray:
        probabilities = np.empty((*raster.shape, len(self.classes_)), np.float32)
        self._fill(raster, probabilities, lambda strip: np.moveaxis(strip, 0, -1))
        probabilities[raster.hidden()] = np.nan
        return probabilities

    def _checked_extractor(self) -> FractalFeatures:
        check_number(self.unlabelled, "unlabelled", -(2**31), 2**31 - 1, whole=True)
        if self.extractor is None:
            return FractalFeatures()
        if type(self.extractor) is not FractalFeatures:
            raise ValueError(f"extractor must be None or a FractalFeatures; got {self.extractor!r}")
        if self.extractor.on_error != "raise":
            raise ValueError('A segmenter leaves no image out, so on_error must be "raise"')
        return clone(self.extractor)

    def _given_windows(self) -> tuple[int, ...]:
        if self.windows is None:
            return ()
        sides = as_numbers(self.windows, "windows", side_needed(0), MAX_WINDOW, MAX_WINDOW_SIZES)
        if (sides % 1).any():
            raise ValueError(f"windows must be whole numbers; got {self.windows!r}")
        return tuple(sorted(map(int, sides)))

    def _classes(self, counts: Counter[int]) -> tuple[np.ndarray, list[str]]:
        """Return the labels and their names."""
        found, names = sorted(counts), self.class_names
        if len(found) > MAX_CLASSES:
            raise ValueError(
                f"The label images hold {len(found):,} different labels, which is past the limit "
                f"of {MAX_CLASSES} classes; number the classes, and not the objects"
            )
        if names is None:
            names = {label: label for label in found}
        elif isinstance(names, str) or not np.iterable(names):
            raise ValueError(f"class_names must be None, a dict or a sequence; got {names!r}")
        elif not isinstance(names, Mapping):
            names = dict(enumerate(names))
        if unseen := [label for label in names if label not in [*found, self.unlabelled]]:
            raise ValueError(
                f"Class {unseen[0]!r} ({names[unseen[0]]}) is never labelled on a visible pixel, "
                "so it cannot be learnt; label some of it, or take it out of class_names"
            )
        if unnamed := [label for label in found if label not in names]:
            raise ValueError(f"The label images hold {unnamed[0]}, which is not in class_names")
        if len(found) < 2:
            raise ValueError(
                "At least two classes must be labelled on visible pixels, but "
                + (f"only class {found[0]} is; label the background too" if found else "none is")
            )
        return np.array(found), [str(names[label]) for label in found]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.string = tags.target_tags.required = True
        return tags


def _for_each(images: list[Any], extractor: Any, function: Callable[[int, Raster], T]) -> list[T]:
    """Read each image, one a thread, and name it in any error."""

    def run(task: tuple[int, Any]) -> T:
        index, image = task
        try:
            return function(index, Source(index, image, reading_of(extractor)).read())
        except (ValueError, OSError) as error:
            Fault(index, image, error).raise_error()

    return list(run_tasks(run, enumerate(images), count_workers(extractor.n_jobs)))


def _count(labels: np.ndarray) -> Counter[int]:
    values, counts = np.unique(labels, return_counts=True)
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))


def _stacked(arrays: list[np.ndarray]) -> Any:
    if len(arrays) == 1:
        return arrays[0][np.newaxis]
    return np.stack(arrays) if len({array.shape for array in arrays}) == 1 else arrays
