"""Which images are unlike a model's training images, judged by their features.

Training images of several kinds form clusters, and a strange image may lie beyond them or between
them. So it is compared with its nearest training images, in two ways:

- Its isolation is its distance from them over their distance from their own neighbours. Directions
  in which neighbours differ anyway count for less.
- Its novelty is its angle from them, seen from the mean, and is greater if they are hardly nearer
  than the rest. It is high where an image departs from the mean in a way that no training image
  does, however slightly. The angle is taken in the two finest octaves, which sampling sways least.

The limits on both come from training images that were held out.
"""

import warnings

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import GroupKFold
from sklearn.utils.extmath import randomized_svd

from skfractal._images.collection import Images
from skfractal.features._fractal import FractalFeatures
from skfractal.models._rows import in_batches, name_rows

MAX_IMAGES = 1000
"""A sample of this many training images stands for them all, which bounds time and memory."""
N_FOLDS = 5
N_AXES = 64
N_NEAREST, N_SPACING = 3, 5
CLUSTER_SIZE = 6
"""Where no specimens are given, about this many images that look alike are held out together."""
SHRINKAGE = 0.5  # added to the covariance of neighbours' differences, whose mean variance is 1
LEAST_LIMITS = (1.25, 0.9)
"""Of isolation and novelty. New images of a tight class lie further out than held-out ones show."""
LEAST_LIMITS_OF_SINGLES = (1.28, 0.97)  # an image held out alone may leave its likes behind
GREATEST_LIMIT = 8  # a fold of one or two images can put any other as far off as a blank frame

Familiarity = dict[str, np.ndarray]
"""Where the training images lie, and the limits on isolation and novelty."""


class UnfamiliarImageWarning(UserWarning):
    """Images are unlike those that a model was trained on, so its predictions may be far off."""


def fit_familiarity(
    features: np.ndarray,
    groups: np.ndarray | None = None,
    classes: np.ndarray | None = None,
    fine: np.ndarray | None = None,
) -> Familiarity:
    """Describe the training features, and how far from the others a held-out image may lie.

    ``groups`` and ``classes`` number each image's specimen and, for a classifier, its class.
    ``fine`` is as from :func:`fine_columns`.
    """
    rows = sample_rows(len(features))
    features = np.asarray(features[rows], dtype=np.float64)
    if groups is not None and np.ptp(groups[rows]):
        groups, margin = groups[rows], 1.0
    else:
        groups = look_alike_clusters(features, None if classes is None else classes[rows])
        margin = 1 + min(1 / (groups.max() + 1), 0.05)  # they are only a guess at specimens
    limits = _limits(features, groups, fine, margin) if len(rows) >= N_FOLDS else np.full(2, np.inf)
    return _describe(features, groups, fine) | {"limits": limits}


def fine_columns(extractor: object) -> np.ndarray | None:
    """Return the columns of octaves 0 and 1, or None if the extractor has none."""
    if not isinstance(extractor, FractalFeatures):
        return None
    is_fine = [name.startswith(("o0_", "o1_")) for name in extractor.get_feature_names_out()]
    return np.flatnonzero(is_fine) if any(is_fine) else None


def sample_rows(n_images: int) -> np.ndarray:
    """Return the training images that stand for them all."""
    return np.sort(np.random.default_rng(0).permutation(n_images)[:MAX_IMAGES])


def is_unfamiliar(known: Familiarity, features: np.ndarray, times: float = 1) -> np.ndarray:
    """Tell which rows are past so many ``times`` either limit."""
    scores = np.concatenate([_scores(known, batch) for batch in in_batches(features)])
    return np.asarray((scores > times * known["limits"]).any(axis=1))


def warn_of_unfamiliar(unfamiliar: np.ndarray, X: Images, stacklevel: int = 2) -> None:
    """Name the flagged rows of X, if any. ``stacklevel`` counts from the caller."""
    if unfamiliar.any():
        warnings.warn(
            f"{unfamiliar.sum()} of {len(unfamiliar)} images are unlike the training images, so "
            f"their predictions may be far off: {name_rows(X, np.flatnonzero(unfamiliar))}. "
            "flag_unfamiliar marks them.",
            UnfamiliarImageWarning,
            stacklevel=stacklevel + 1,
        )


def look_alike_clusters(
    features: np.ndarray, classes: np.ndarray | None, size: int = CLUSTER_SIZE, least: int = 0
) -> np.ndarray:
    """Number clusters of images, since those that look alike tend to share a specimen.

    Each class gets Ward's clusters of about ``size`` images, and at least ``least`` of them.
    """
    scores = _standardize(_centre_and_scale(features), features)
    axes, spreads = _leading_axes(scores)
    places, groups = scores @ (axes / np.sqrt(spreads)), np.arange(len(features))
    classes = np.zeros(len(features)) if classes is None else classes
    for rows in (np.flatnonzero(classes == label) for label in np.unique(classes)):
        sample = places[rows[sample_rows(len(rows))]]
        if 1 < (n_clusters := max(len(sample) // size, least)) < len(rows):
            clusters = fcluster(ward(sample), n_clusters, "maxclust")
            if len(sample) < len(rows):
                clusters = clusters[pairwise_distances_argmin(places[rows], sample)]
            if np.ptp(clusters):  # copies of one image cannot be split
                groups[rows] = rows[clusters - 1]
    return np.unique(groups, return_inverse=True)[1]


def _limits(
    features: np.ndarray, groups: np.ndarray, fine: np.ndarray | None, margin: float
) -> np.ndarray:
    """Return the isolation and the novelty that about 2% of new images exceed, together."""
    n_images, n_groups = len(groups), len(np.unique(groups))
    held_out = [
        _scores(_describe(features[train], groups[train], fine), features[test])
        for train, test in GroupKFold(min(n_groups, N_FOLDS)).split(features, groups=groups)
    ]
    isolation, novelty = np.concatenate(held_out).T
    # A few images, or specimens, show little of their range, so they need wider margins.
    # Isolation has a long tail, for which a lower quantile with a margin is the steadier limit.
    isolation_limit = np.max(np.quantile(isolation, [0.9, 0.98]) * [1.12 + 6 / n_images, 1])
    novelty_limit = np.quantile(novelty, 0.975) * (1 + 2 / n_images + 0.2 / n_groups)
    least = LEAST_LIMITS if n_groups < n_images else LEAST_LIMITS_OF_SINGLES
    return np.clip(margin * np.array([isolation_limit, novelty_limit]), least, GREATEST_LIMIT)


def _describe(features: np.ndarray, groups: np.ndarray, fine: np.ndarray | None) -> Familiarity:
    """Choose the coordinates for distances and for angles, and place the images in both."""
    known = _centre_and_scale(features)
    scores = _standardize(known, features)
    owner = groups if np.ptp(groups) else np.arange(len(groups))
    related = owner[:, np.newaxis] == owner
    axes, spreads = _leading_axes(scores)
    known |= {"axes": axes, "metric": _metric(scores @ axes, related)}
    if fine is not None:
        axes, spreads = _leading_axes(scores[:, fine])
    known["angle_columns"] = np.arange(scores.shape[1]) if fine is None else fine
    known["angle_axes"] = axes / np.sqrt(spreads)  # half way to equal spreads
    known["places"], known["directions"] = _place(known, scores)

    distances = _squared_distances(known["places"], known["places"])
    distances[related] = np.inf
    nearest = np.ma.masked_invalid(_smallest(distances, N_SPACING))
    spacing = np.sqrt(nearest).mean(axis=1).filled(np.inf)
    least = 0.5 * np.median(spacing) + 1e-3  # copies are no distance apart
    return known | {"spacing": np.maximum(spacing, least).astype(np.float32)}


def _centre_and_scale(features: np.ndarray) -> Familiarity:
    finite = np.isfinite(features)
    count = np.maximum(finite.sum(axis=0), 1)
    centre = features.sum(axis=0, where=finite) / count
    scale = np.sqrt(np.sum((features - centre) ** 2, axis=0, where=finite) / count)
    scale[scale <= 1e-12 * np.abs(centre)] = np.inf  # no spread gives no measure of distance
    return {"centre": centre, "scale": scale}


def _leading_axes(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the principal axes as columns, and the spread along each."""
    n_axes = min(N_AXES, len(scores) // 2 + 1)
    _, spreads, axes = randomized_svd(scores.astype(np.float32), n_axes, n_iter=2, random_state=0)
    return axes.T, np.maximum(spreads, 0.01 * spreads[0] + 1e-30)


def _metric(points: np.ndarray, related: np.ndarray) -> np.ndarray:
    """Return the matrix that evens out how images differ from the nearest of other specimens."""
    points = points.astype(np.float32)
    distances = np.sum(points**2, axis=1) - 2 * points @ points.T
    distances[related] = np.inf
    count = min(N_NEAREST, len(points))
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    differences = _unit(points - points[nearest].mean(axis=1))
    n_images, n_axes = differences.shape
    covariance = differences.T @ differences * n_axes / n_images + SHRINKAGE * np.eye(n_axes)
    return np.linalg.cholesky(np.linalg.inv(covariance))


def _scores(known: Familiarity, features: np.ndarray) -> np.ndarray:
    """Return each row's isolation and novelty."""
    places, directions = _place(known, _standardize(known, features))
    distances = np.sqrt(_squared_distances(places, known["places"]))
    isolation = _smallest(distances / known["spacing"], N_NEAREST).mean(axis=1)
    remoteness = _smallest(distances, N_NEAREST).mean(axis=1) / (distances.mean(axis=1) + 1e-30)
    cosines = -_smallest(-directions @ known["directions"].T, N_NEAREST)
    angle = np.arccos(cosines.clip(-1, 1)).mean(axis=1)
    return np.column_stack([isolation, angle * np.sqrt(remoteness)])


def _standardize(known: Familiarity, features: np.ndarray) -> np.ndarray:
    scores = (features - known["centre"]) / known["scale"]
    return np.where(np.isfinite(scores), scores, 0)


def _place(known: Familiarity, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates for distances, of which the last is off the axes, and for angles."""
    scores = scores.clip(-1e9, 1e9).astype(np.float32)  # as far as matters, and safe to square
    along = scores @ known["axes"]
    weight = 4 / np.sqrt(along.shape[1])  # what many axes leave over is mostly noise
    places = np.column_stack([along @ known["metric"], weight * _off_axes(scores, along)])
    return places.astype(np.float32), _unit(scores[:, known["angle_columns"]] @ known["angle_axes"])


def _off_axes(scores: np.ndarray, along: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(np.sum(scores**2, axis=1) - np.sum(along**2, axis=1), 0))


def _squared_distances(places: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Compare all pairs, taking what two images have off the axes to be at right angles."""
    distances = -2 * places[:, :-1] @ others[:, :-1].T
    distances += np.sum(places**2, axis=1)[:, np.newaxis]
    distances += np.sum(others**2, axis=1)
    return np.maximum(distances, 0, out=distances)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


def _smallest(rows: np.ndarray, count: int) -> np.ndarray:
    count = min(count, rows.shape[1])
    return np.partition(rows, count - 1, axis=1)[:, :count]
