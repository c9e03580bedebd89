"""A class for every pixel, learnt from label images or from a few scribbles."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Literal, Self, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags, check_random_state, gen_batches, get_tags
from sklearn.utils.validation import check_is_fitted

from skfractal._images.collection import Images
from skfractal._images.estimator import for_each_raster, images_of, stacked_if_alike
from skfractal._parameters import as_numbers, check_number
from skfractal._raster import Raster
from skfractal._storage import StoredEstimator
from skfractal.features._base import changed_copy
from skfractal.features._fractal import FractalFeatures
from skfractal.models._familiarity import fit_familiarity, is_unfamiliar, warn_of_unfamiliar
from skfractal.segmentation import _labels
from skfractal.segmentation._cells import CellInputs, Cells, CoarseMaps
from skfractal.segmentation._learning import Sample, appearance, probabilities

USUAL_WINDOWS, WINDOWS_FOR_FEW_PIXELS = (32, 96), (24,)
FEW_PIXELS = 10**6
"""Fewer than this hold so few large windows that the network would learn each by heart."""
MIN_WINDOW, MAX_WINDOW, MAX_WINDOW_SIZES = 20, 512, 8

_ROWS_AT_A_TIME = 128
_MOSTLY = 0.7  # the share of its patches that must be unfamiliar for an image to be

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class FractalSegmenter(StoredEstimator):
    """Give every pixel a class, by the texture around it.

    A small neural network classifies each 2 × 2 cell from :class:`FractalFeatures` of the windows
    around it, and from filters for edges, lines and patchiness that place boundaries and thin
    structures. It is tuned to give each class as much area as it has in the training labels.

    Parameters
    ----------
    extractor : FractalFeatures, default=None
        Reads the images and describes the windows, so ``crop``, ``pixel_size``, ``n_jobs`` and the
        like are set there. None is ``FractalFeatures()``.
    windows : int or sequence of int, default=None
        The sides of the windows, from 20 to 512 pixels. None is 32 and 96, or 24 if the training
        images have under a million pixels in all.
    unlabelled : int, default=-1
        The label of pixels whose class is not known. So are masked and transparent pixels, NaN,
        and 255 beside classes 1, 2 and so on.
    class_names : dict or sequence, default=None
        The name of each label, or of 0, 1, 2 and so on. ``fit`` then checks that these, and no
        others, are labelled.
    class_weight : dict or "balanced", default=None
        A factor on the odds of each label, to miss less of a class at the price of more false
        finds. "balanced" takes all classes to be equally common. Either biases area fractions.
    random_state : int, RandomState or None, default=0
        Decides which labelled pixels are trained on, and how the network starts.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in rising order. The label of a colour is the number ``0xRRGGBB``.
    class_names_ : list of str
        Their names.
    windows_ : tuple of int
        The windows in force.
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

    extractor: FractalFeatures | None = None
    _: KW_ONLY
    windows: int | Sequence[int] | None = None
    unlabelled: int = -1
    class_names: _labels.Names | None = None
    class_weight: Mapping[int, float] | Literal["balanced"] | None = None
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: Images, y: Images) -> Self:
        """Learn the classes from the labelled pixels.

        Parameters
        ----------
        X : collection of images
            In any form that :class:`FractalFeatures` takes, of any shapes.
        y : collection of label images
            Arrays, or PNG, TIFF, BMP or GIF files, of whole numbers or of colours. Each has its
            image's shape, with or without the data bar.

        Returns
        -------
        self
        """
        extractor, sides = self._checked_parameters()
        images = images_of(extractor, X, reset=True)
        labels = _labels.LabelImages(y, len(images), self.unlabelled, {})
        for_each = partial(for_each_raster, extractor, images)
        surveys = list(for_each(lambda k, raster: (labels.count_marks(k, raster), raster.shape)))
        found = labels.settle_legend([marks for marks, _ in surveys])
        is_few = sum(height * width for _, (height, width) in surveys) < FEW_PIXELS
        sides = sides or (WINDOWS_FOR_FEW_PIXELS if is_few else USUAL_WINDOWS)
        names = labels.name_classes(set().union(*found), self.class_names)
        _labels.check_classes(names, set().union(*found), self.class_names)
        weights = self._class_weights(list(names))

        def find(index: int, raster: Raster) -> Iterator[np.ndarray]:
            pixels = labels.read(index, raster)
            return (np.flatnonzero(pixels == label) for label in names)

        counts = np.array([[areas[label] for label in names] for areas in found])
        sample = Sample(for_each, find, counts, check_random_state(self.random_state))
        how = sample.settle(CellInputs(extractor.fit(images), _windows(extractor, sides)))
        table, patches = sample.inputs(how)
        if self.class_names is None:
            sample.check_no_blank(table, list(names))
        self._layers = sample.train(table, how, self.class_weight == "balanced")
        self._layers[-1][1][:, 0] += np.log(weights)
        owners = np.repeat(np.arange(len(patches)), [len(rows) for rows in patches])
        self._familiarity = fit_familiarity(np.concatenate(patches), owners)
        self._description, self._legend = how._asdict(), labels.legend
        self.classes_, self.class_names_ = np.array(list(names)), list(names.values())
        self.extractor_, self.windows_ = extractor, tuple(side for side, *_ in how.windows)
        return self

    def predict(self, X: Images) -> np.ndarray | list[np.ndarray]:
        """Return the most likely class of every pixel.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images, height, width), or a list if the shapes differ
            On the pixels of each image as it was read, and ``unlabelled`` where it is masked.
        """
        return stacked_if_alike(self._segment(X, lambda _, raster, labels: labels))

    def predict_proba(self, X: Images) -> np.ndarray | list[np.ndarray]:
        """Return the probability of each class at every pixel.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images, height, width, n_classes), or a list if the shapes differ
            float32, in the order of ``classes_``, and NaN where an image is masked.
        """
        return stacked_if_alike(self._segment(X, lambda _, raster, found: found, as_labels=False))

    def area_fractions(self, X: Images) -> np.ndarray:
        """Return the share of each image's visible pixels that :meth:`predict` gives each class.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images, n_classes)
            In the order of ``classes_``.
        """

        def count(index: int, raster: Raster, labels: np.ndarray) -> list[np.intp]:
            return [np.count_nonzero(labels == label) for label in self.classes_]

        areas = np.array(self._segment(X, count))
        return areas / areas.sum(axis=1, keepdims=True)

    def class_iou(self, X: Images, y: Images) -> dict[int, float]:
        """Return the intersection over union (IoU) of each class, on all labelled pixels.

        Parameters
        ----------
        X : collection of images
        y : collection of label images
            As for :meth:`fit`.

        Returns
        -------
        dict of label to float
            From 0 to 1, for each class that is labelled or predicted on those pixels.
        """
        check_is_fitted(self)
        images = images_of(self.extractor_, X)
        labels = _labels.LabelImages(y, len(images), self.unlabelled, self._legend)

        def confusion(index: int, raster: Raster, predicted: np.ndarray) -> Counter[int]:
            true = labels.read(index, raster)
            pairs, counts = np.unique((true << 32 | predicted)[true >= 0], return_counts=True)
            return Counter(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))

        pairs = {
            divmod(pair, 2**32): n
            for pair, n in sum(self._segment(images, confusion), Counter()).items()
        }
        known = self.classes_.tolist()
        classes = _labels.without_void({*known, *(true for true, _ in pairs)}, known)
        total = Counter({pair: n for pair, n in pairs.items() if pair[0] in classes})
        if not total:
            raise ValueError("No pixel of y is labelled, so there is nothing to score")
        unions = {c: sum(n for pair, n in total.items() if c in pair) for c in classes}
        return {c: total[c, c] / union for c, union in unions.items() if union}

    def score(self, X: Images, y: Images) -> float:
        """Return the mean of :meth:`class_iou`, from 0 to 1."""
        return float(np.mean([*self.class_iou(X, y).values()]))

    def flag_unfamiliar(self, X: Images) -> np.ndarray:
        """Tell which images are mostly unlike the training images, so that results may be far off.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of bool, of shape (n_images,)
        """
        check_is_fitted(self)
        if self._familiarity is None:
            raise ValueError("This segmenter has no record of its training images; fit it again")
        images = images_of(self.extractor_, X)
        flags = for_each_raster(
            self.extractor_, images, lambda _, raster: self._classify(raster)[1]
        )
        return np.array(list(flags))

    def set_params(self, **params: object) -> Self:
        """Set parameters. Those that begin ``extractor__`` also reach the default extractor."""
        is_nested = any(name.startswith("extractor__") for name in params)
        if is_nested and params.get("extractor", self.extractor) is None:
            params["extractor"] = FractalFeatures()
        return super().set_params(**params)

    def _segment(
        self, X: Images, use: Callable[[int, Raster, np.ndarray], T], as_labels: bool = True
    ) -> list[T]:
        """Segment each image, keep what ``use`` makes of it, and warn of unfamiliar ones."""
        check_is_fitted(self)
        images = images_of(self.extractor_, X)

        def run(index: int, raster: Raster) -> tuple[T, bool]:
            found, is_strange = self._classify(raster, as_labels)
            return use(index, raster, found), is_strange

        results, flags = zip(*for_each_raster(self.extractor_, images, run), strict=True)
        warn_of_unfamiliar(np.array(flags), images, stacklevel=3)
        return list(results)

    def _classify(self, raster: Raster, as_labels: bool = True) -> tuple[np.ndarray, bool]:
        """Return the labels or the probabilities of an image, and whether it is unfamiliar."""
        how, patches = CellInputs(**self._description), []
        cells = Cells(raster, how)
        found = np.empty((len(self.classes_), *cells.shape), np.float32)
        for tile, maps in cells.inputs(count=self._layers[0][0].shape[1]):
            found[:, *tile] = probabilities(self._layers, maps)
            patches.append(appearance(maps, how))
        out = (
            np.empty(raster.shape, np.int32)
            if as_labels
            else np.empty((*raster.shape, len(found)), np.float32)
        )
        for rows in gen_batches(len(out), _ROWS_AT_A_TIME):
            strip = CoarseMaps(found, np.zeros(2), 1).at(cells.centres[0][rows], cells.centres[1])
            out[rows] = self.classes_[strip.argmax(0)] if as_labels else np.moveaxis(strip, 0, -1)
        out[raster.hidden()] = self.unlabelled if as_labels else np.nan
        known = self._familiarity
        unlike = [0] if known is None else is_unfamiliar(known, np.concatenate(patches))
        return out, bool(np.mean(unlike) > _MOSTLY)

    def _checked_parameters(self) -> tuple[FractalFeatures, tuple[int, ...]]:
        """Return an extractor to fit, and the sides of the windows if they are given."""
        check_number(self.unlabelled, "unlabelled", -(2**31), 2**31 - 1, whole=True)
        extractor = FractalFeatures() if self.extractor is None else self.extractor
        if not isinstance(extractor, FractalFeatures):
            raise ValueError(f"extractor must be None or a FractalFeatures; got {extractor!r}")
        if extractor.on_error != "raise":
            raise ValueError('A segmenter leaves no image out, so on_error must be "raise"')
        if self.windows is None:
            return clone(extractor), ()
        sides = as_numbers(self.windows, "windows", MIN_WINDOW, MAX_WINDOW, MAX_WINDOW_SIZES)
        if (sides % 1).any():
            raise ValueError(f"windows must be whole numbers; got {self.windows!r}")
        return clone(extractor), tuple(sorted(map(int, sides)))

    def _class_weights(self, classes: list[int]) -> list[float]:
        given = {} if self.class_weight in (None, "balanced") else self.class_weight
        if not (isinstance(given, Mapping) and given.keys() <= set(classes)):
            allowed = f'None, "balanced" or a dict whose keys are among {classes}'
            raise ValueError(f"class_weight must be {allowed}; got {given!r}")
        for weight in given.values():
            check_number(weight, "class_weight", 0, exclusive=True)
        return [given.get(label, 1.0) for label in classes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.extractor or FractalFeatures()).input_tags
        tags.target_tags.required = True
        return tags


def _windows(
    extractor: FractalFeatures, sides: Sequence[int]
) -> list[tuple[int, int, FractalFeatures]]:
    """Give each size of window the octaves that fit it and no smaller one, or else its coarsest."""
    windows, n_taken = [], 0
    for side in sides:
        octaves = extractor.for_window(side).octaves_
        own = changed_copy(
            extractor, octaves_=octaves[min(n_taken, len(octaves) - 1) :]
        ).for_window(side)
        windows.append((side, 2 ** ((side // 2).bit_length() - 1), own))  # a step of whole blocks
        n_taken = len(octaves)
    return windows
