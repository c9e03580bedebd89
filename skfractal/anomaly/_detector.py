"""Learn what the cells of good images look like, and score others by their strangest cell."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.sparse import csr_array
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from skfractal._images.collection import Images
from skfractal._images.estimator import (
    INPUT_PARAMETERS_DOC,
    ImageEstimator,
    for_each_raster,
    reading_of,
    stacked_if_alike,
)
from skfractal._images.margins import with_margin_hidden
from skfractal._images.reading import prepare
from skfractal._images.runner import Job, Runner
from skfractal._kernels.stack import Stack
from skfractal._parameters import as_group_codes, check_choice, check_number, with_shared_doc
from skfractal._raster import Raster
from skfractal.anomaly._description import CellFeatures, describe, on_pixels
from skfractal.features._fractal import Margins

_MOST_CELLS, _MOST_IMAGES = 10_000, 500  # in the sample that is learnt from
_CELLS_PER_CLUSTER, _N_ROUNDS, _N_FOLDS = 40, 3, 5
_RARITY_POWER = 4  # prototypes start at cells drawn by this power of their squared distance
_FEW_IMAGES = 5  # what fewer training images show may be a defect
_SHRINKAGE = 0.1  # added to the eigenvalues of the features' correlations
_LEAST_SPREAD = 0.01  # of any feature, so that one which is constant in training stays finite
_N_POSITIONS = 24  # down and across
_PRIOR_CELLS = 10  # the weight of the overall mean in the estimate for one position
_SMOOTHING = 0.7  # in cells, and in positions
_MEAN_WEIGHT = 0.4  # an image's mean tells only when it is several times as far off as is usual
_BULK = 0.7, 0.13  # the shares of training images that pass the ends of the bulk of their peaks
_SLACK = 1e-3  # on the threshold, so that rounding cannot flag a copy of identical good images


@with_shared_doc(input_parameters=INPUT_PARAMETERS_DOC)
@dataclass(eq=False, repr=False, kw_only=True)
class FractalAnomalyDetector(OutlierMixin, ImageEstimator):
    """Find defects, having seen only good parts.

    Each cell of 16 × 16 pixels is described by its edges, ridges and spots at five octaves, its
    tone and its colour. It is as strange as it is far from the nearest kind of good cell, compared
    with what is usual at its place in the image. An image is as strange as its strangest cell.

    Parameters
    ----------
    false_alarm_rate : float, default=0.05
        The share of new good images that :meth:`predict` should flag.
    margins : {"auto", "keep"}, default="auto"
        "auto" leaves out a plain margin, as padding, letterboxing and turning leave around a
        picture. "keep" inspects it.
    {input_parameters}

    Attributes
    ----------
    offset_ : float
        The score below which an image is flagged.
    held_out_scores_ : ndarray of shape (n_images,)
        The score of each training image, without its own group. The lowest deserve a second look.
    n_bands_ : int
        The bands of the first training image: 1 for grey.
    reference_ : dict of str to ndarray
        What was learnt of good images. Its size is bounded.
    pixel_size_range_ : ndarray or None
        The least and the greatest pixel size stated in training.

    See Also
    --------
    skfractal.plot.AnomalyMapDisplay : Draw where an image is strange.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import FractalAnomalyDetector
    >>> images = np.random.default_rng(0).normal(size=(32, 64, 64))
    >>> images[31, 20:44, 40] -= 8  # a scratch
    >>> detector = FractalAnomalyDetector().fit(images[:30])
    >>> detector.predict(images[30:]).tolist()
    [1, -1]
    >>> int(detector.anomaly_map(images[31:])[0, 32].argmax())
    40
    """

    false_alarm_rate: float = 0.05
    margins: Margins = "auto"

    def fit(self, X: Images, y: object = None, groups: ArrayLike | None = None) -> Self:
        """Learn from good images, and set the threshold from their held-out scores.

        Parameters
        ----------
        X : collection of images
            Of any shapes; 30 or more for a threshold that holds. A few may be defective.
        y : ignored
        groups : array-like of shape (n_images,), default=None
            The part or batch of each image. The false alarm rate then holds for new groups.

        Returns
        -------
        self
        """
        runner = self._start(X, reset=True, again=True)
        count = runner.n_images
        codes = np.arange(count) if groups is None else as_group_codes(groups, count)
        if not codes.any():
            given = "1 sample" if groups is None else "1 group"
            raise ValueError(f"The threshold is set on held-out images, so {given} is too few")
        self.n_bands_ = runner.run(Job(layout=True), [0]).layouts[0].n_bands
        folds = codes % _N_FOLDS
        reference, held_out = _learn(self._draw_sample(runner, folds))
        scores = np.empty(count)
        for place, description in self._describe_each(runner, range(count)):
            scores[place] = -held_out[folds[place]].strangeness(description).max()
        self.reference_, self.held_out_scores_ = reference._asdict(), scores
        self.offset_ = -_threshold(-scores, self.false_alarm_rate)
        self._learn_pixel_sizes(runner)
        return self

    def score_samples(self, X: Images) -> np.ndarray:
        """Return minus the peak of each image's :meth:`anomaly_map`, so higher is more ordinary.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images,)
        """
        check_is_fitted(self)
        reference, runner = _Reference(**self.reference_), self._start(X, reset=False)
        job = Job(function=lambda stack: reference.strangeness(self._describe(stack)).max())
        return -np.array([peak for _, peak in sorted(runner.run(job).results.items())], float)

    def decision_function(self, X: Images) -> np.ndarray:
        """Return :meth:`score_samples` less ``offset_``, which is negative for a flagged image."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Images) -> np.ndarray:
        """Return 1 for each ordinary image, and -1 for each that is flagged."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def anomaly_map(self, X: Images) -> np.ndarray | list[np.ndarray]:
        """Return how strange each pixel's neighbourhood is.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images, height, width), or a list if the shapes differ
            float32, on the pixels of each image as it was read. About 1 is usual, and what passes
            ``-offset_`` is flagged. It is 0 under a mask and in a margin.
        """
        check_is_fitted(self)
        images = self._start(X, reset=False, again=True).images
        return stacked_if_alike(list(for_each_raster(self, images, self._map)))

    def _map(self, _: int, raster: Raster) -> np.ndarray:
        reading = reading_of(self)
        raster = with_margin_hidden(raster) if reading.strips_margins else raster
        stack = prepare(raster, reading._replace(strips_margins=False))
        description = self._describe(stack)
        cells = _Reference(**self.reference_).strangeness(description)
        found = on_pixels(cells, description.corner, stack.shape, raster.shape)
        return np.where(raster.hidden(), np.float32(0), found)

    def _draw_sample(self, runner: Runner, folds: np.ndarray) -> "_TrainingCells":
        """Take equally many cells from each of some images, among which is one of every fold."""
        chosen = np.random.default_rng(0).permutation(len(folds))[:_MOST_IMAGES]
        places = np.union1d(chosen, np.unique(folds, return_index=True)[1]).tolist()
        parts = {}
        for place, image in self._describe_each(runner, places):
            order = np.random.default_rng(place).permutation(len(image.cells))
            kept = order[: _MOST_CELLS // len(places)]
            parts[place] = image.cells[kept], image.positions().T[kept], image.mean
        cells, positions, means = map(np.vstack, zip(*map(parts.get, places), strict=True))
        owners = np.arange(len(places)).repeat([len(parts[place][0]) for place in places])
        return _TrainingCells(cells, positions, owners, means, folds[places])

    def _describe_each(self, runner: Runner, places: Iterable[int]) -> Iterator[tuple]:
        """Yield the place in X and the features of each image, in no set order."""
        for found in runner.stream(Job(function=self._describe), places):
            yield from found.results.items()

    def _describe(self, stack: Stack) -> CellFeatures:
        # A grey image counts as one of equal bands, so a stain on a grey part shows.
        return describe(stack, 3 if self.n_bands_ == 1 else self.n_bands_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.false_alarm_rate, "false_alarm_rate", 0, 1, exclusive=True)
        check_choice(self.margins, "margins", get_args(Margins))

    def _own_reading(self) -> dict[str, object]:
        return {"keeps_bands": True, "strips_margins": self.margins == "auto"}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pixel_size_range_")  # which a failed fit removes


class _Reference(NamedTuple):
    """What good images are like."""

    whitening: np.ndarray
    """Maps features to the space in which distances are taken."""
    prototypes: np.ndarray
    """The centres of clusters of cells, whitened."""
    penalties: np.ndarray
    """Added to the squared distance from each prototype."""
    image_means: np.ndarray
    """The mean cell of each image, whitened."""
    usual_by_position: np.ndarray
    """A cell's usual distance from the nearest prototype, on a grid over the image."""
    usual_for_means: np.ndarray
    """The usual value of ``mean_distance``."""

    def cell_distances(self, cells: np.ndarray) -> np.ndarray:
        """Return each cell's distance from the nearest prototype."""
        whitened = cells @ self.whitening
        nearest = _relative_distances(whitened, self.prototypes, self.penalties).min(axis=0)
        return np.sqrt(np.maximum(nearest + _squared_lengths(whitened), 0))

    def mean_distance(self, mean: np.ndarray) -> np.ndarray:
        """Return the distance within which a few training images have their means."""
        distances = np.sort(np.linalg.norm(self.image_means - mean @ self.whitening, axis=1))
        return distances[_least_support(len(distances)) - 1]

    def strangeness(self, image: CellFeatures) -> np.ndarray:
        """Return a value for each cell of the grid. A usual one is about 1."""
        places = image.positions() * _N_POSITIONS - 0.5
        usual = ndimage.map_coordinates(self.usual_by_position, places, order=1, mode="nearest")
        # Where nothing is inspected all is usual, which calms the noisy cells at the borders.
        grid = np.ones(image.inspected.shape, np.float32)
        grid[image.inspected] = self.cell_distances(image.cells) / usual
        local = ndimage.gaussian_filter(grid, _SMOOTHING, mode="constant", cval=1)
        overall = _MEAN_WEIGHT * self.mean_distance(image.mean) / self.usual_for_means
        return np.sqrt(np.hypot(local**2, overall**2))  # a soft maximum


class _TrainingCells(NamedTuple):
    """Some cells of some training images."""

    cells: np.ndarray
    positions: np.ndarray
    owners: np.ndarray
    """The image of each cell, as a rising index into the two arrays below."""
    image_means: np.ndarray
    image_folds: np.ndarray


def _learn(sample: _TrainingCells) -> tuple[_Reference, list[_Reference]]:
    """Return the reference from the whole sample, and those that each leave a fold out."""
    clusters, cell_folds = _cluster(sample.cells), sample.image_folds[sample.owners]

    def without(fold: int) -> _Reference:
        kept = cell_folds != fold
        cells = sample.cells[kept]
        centres, whitening = _fit_clusters(cells, clusters[kept])
        prototypes = centres @ whitening
        penalties = _penalties(prototypes, cells @ whitening, sample.owners[kept])
        means = sample.image_means[sample.image_folds != fold] @ whitening
        return _Reference(whitening, prototypes, penalties, means, np.ones(()), np.ones(()))

    references = [without(fold) for fold in range(_N_FOLDS + 1)]  # the last leaves nothing out
    distances = np.empty(len(clusters))
    for fold, reference in enumerate(references):
        distances[cell_folds == fold] = reference.cell_distances(sample.cells[cell_folds == fold])
    of_means = [
        references[fold].mean_distance(mean)
        for fold, mean in zip(sample.image_folds, sample.image_means, strict=True)
    ]
    # Identical images are no distance apart, so the floors are the least change that should count.
    usual = {
        "usual_by_position": np.maximum(_mean_by_position(distances, sample.positions), 1),
        "usual_for_means": np.maximum(np.median(of_means), np.float32(0.5)),
    }
    *by_fold, whole = (reference._replace(**usual) for reference in references)
    return whole, by_fold


def _cluster(cells: np.ndarray) -> np.ndarray:
    """Number each cell's cluster, by k-means in a metric that whitens the spread within clusters.

    Rare cells start more than their share of clusters, since edges and corners of a good part
    would otherwise be its strangest places.
    """
    whitening = _whitening(cells)
    rarity = _RARITY_POWER * np.log1p(_squared_lengths(cells @ whitening))
    draws = rarity + np.random.default_rng(0).gumbel(size=len(cells))
    centres = cells[np.argsort(-draws)[: 1 + len(cells) // _CELLS_PER_CLUSTER]]
    for _ in range(_N_ROUNDS):
        clusters = _relative_distances(cells @ whitening, centres @ whitening).argmin(axis=0)
        centres, whitening = _fit_clusters(cells, clusters)
    return clusters


def _fit_clusters(cells: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the clusters' centres, and the matrix that whitens the spread about them."""
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    shares = (1 / sizes).astype(np.float32)[clusters]
    centres = csr_array((shares, (clusters, np.arange(len(cells))))) @ cells
    return centres, _whitening(cells - centres[clusters])


def _whitening(residuals: np.ndarray) -> np.ndarray:
    """Return the matrix that turns a shrunk Mahalanobis distance into a plain one."""
    covariance = (residuals.T @ residuals / len(residuals)).astype(float)
    covariance += np.diag(_SHRINKAGE * covariance.diagonal() + _LEAST_SPREAD**2)
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)


def _penalties(prototypes: np.ndarray, cells: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Return how much further than usual each prototype is from having cells of several images.

    A defect that a few training images share gets prototypes too, and this undoes them.
    """
    distances = _relative_distances(cells, prototypes) + _squared_lengths(cells)
    by_image = np.minimum.reduceat(distances, np.unique(owners, return_index=True)[1], axis=1)
    reach = np.sort(by_image)[:, _least_support(by_image.shape[1]) - 1]
    return np.maximum(reach - np.median(reach), 0)


def _least_support(count: int) -> int:
    """Return how many of some training images must show a thing for it to count as good."""
    return min(_FEW_IMAGES, 1 + count // 6)


def _relative_distances(
    cells: np.ndarray, centres: np.ndarray, extra: np.ndarray | int = 0
) -> np.ndarray:
    """Return (centre, cell): squared distances, less the cell's own squared length."""
    distances = (-2 * centres) @ cells.T
    distances += (_squared_lengths(centres) + extra)[:, np.newaxis]
    return distances


def _squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _mean_by_position(distances: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Average the distances on a grid over the image, leaning on their overall mean."""
    bins = [np.linspace(0, 1, _N_POSITIONS + 1)] * 2
    sums, counts = (
        ndimage.gaussian_filter(np.histogramdd(positions, bins, weights=weights)[0], _SMOOTHING)
        for weights in (distances, None)
    )
    return (sums + _PRIOR_CELLS * distances.mean()) / (counts + _PRIOR_CELLS)


def _threshold(peaks: np.ndarray, rate: float) -> float:
    """Return the level that a new good image's peak passes at the given rate.

    That is a quantile of the held-out peaks, but a few defective images would set it themselves.
    So it is capped by a power-law tail that is fitted to the bulk of the peaks alone.
    """

    def passed_by(share: float) -> float:
        return np.quantile(np.log(peaks), max(1 - share, 0), method="weibull")

    (low, high), one_image = _BULK, 1 / (len(peaks) + 1)
    steepness = (passed_by(high) - passed_by(low)) / np.log(low / high)
    # A rate of less than one image lies beyond the highest peak.
    quantile = passed_by(rate) + steepness * max(np.log(one_image / rate), 0)
    cap = passed_by(high) + steepness * np.log(high / (rate / 2))
    # Where many images pass the cap, they are part of what is good.
    cap = max(cap, passed_by(1.5 * rate + _FEW_IMAGES * one_image))
    return float(np.exp(min(quantile, cap) + _SLACK))
