"""Find how features move when an image is zoomed, tilted or cut, which should not matter."""

from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

import numpy as np

from skfractal._images.collection import Images
from skfractal._images.estimator import images_of
from skfractal._images.picture import View, viewed
from skfractal._parameters import check_choice
from skfractal.features._base import FeatureExtractor, measure_leniently
from skfractal.features._fractal import FractalFeatures

Nuisance = Literal["zoom", "tilt", "position"]

MOST_IMAGES_A_VIEW = 600
"""That many show how features move about as well as any greater number."""

_LEAST_CHANGE = 0.9
_CLOSER = View((16 / 9, 16 / 9), (7 / 32, 25 / 32) * 2)  # the middle, enlarged to the same size


class Changes(NamedTuple):
    """The features of some views, less those of the images that they are views of."""

    images: np.ndarray
    """The row of each view's image."""
    differences: np.ndarray
    weight: float
    """What one difference counts for, against one training image."""


def as_nuisances(ignore: object, extractor: object) -> tuple[Nuisance, ...]:
    """Check a model's ``ignore``, and return what it stands for with this extractor."""
    takes_views = isinstance(extractor, FeatureExtractor) and extractor.ndim == 2
    names = ignore if isinstance(ignore, Collection) and not isinstance(ignore, str) else [ignore]
    if isinstance(ignore, str) and ignore == "auto":
        names = get_args(Nuisance) if takes_views else ()
    for name in names:
        check_choice(name, 'ignore, unless it is "auto",', get_args(Nuisance))
    if len(names) and not takes_views:
        raise ValueError(f"ignore needs one of skfractal's 2-D extractors; got {extractor!r}")
    return tuple(name for name in get_args(Nuisance) if name in names)


def views_for(extractor: object, nuisances: tuple[Nuisance, ...]) -> list[tuple[Nuisance, View]]:
    """Return views that leave a fitted extractor's usual image large enough to be measured."""
    least_share = 0.0
    if isinstance(extractor, FractalFeatures) and extractor.image_side_:
        least_share = (extractor.least_side_ + 1) / extractor.image_side_
    return [(kind, view) for kind in nuisances for view in _views_of(kind, least_share)]


def _views_of(nuisance: Nuisance, least_share: float) -> list[View]:
    """Return the views that stand for a nuisance. None shrinks a side below ``least_share``."""

    def shares(*wanted: float) -> list[float]:
        allowed = {max(share, least_share) for share in wanted}
        return sorted(share for share in allowed if share <= _LEAST_CHANGE)

    if nuisance == "zoom":
        return [View((share, share)) for share in shares(0.75, 0.5625)] + [_CLOSER]
    if nuisance == "tilt":
        return [View(zoom) for share in shares(0.7) for zoom in ((1, share), (share, 1))]
    return [View(tile=ends * 2) for share in shares(0.5) for ends in ((0, share), (1 - share, 1))]


def measure_changes(
    extractor: FeatureExtractor, X: Images, rows: np.ndarray, table: np.ndarray, nuisances: tuple
) -> dict[str, Changes]:
    """Measure views of the images at ``rows``, whose features are ``table``.

    Views that are too small to be measured are left out.
    """
    if not (views := views_for(extractor, nuisances)) or not len(rows):
        return {}
    # A row's key depends on that row alone, so that the folds of a cross-validation ask for the
    # same views, which are then cached.
    images, keys = images_of(extractor, X), table.sum(axis=1) % 1
    samples = [np.argsort((keys - k / len(views)) % 1, kind="stable") for k in range(len(views))]
    jobs = sorted((i, k) for k, order in enumerate(samples) for i in order[:MOST_IMAGES_A_VIEW])
    pictures = (viewed(images[rows[image]], views[index][1]) for image, index in jobs)
    found, faults = measure_leniently(extractor, pictures)
    sources, indices = np.delete(jobs, list(faults), axis=0).T
    differences = np.delete(found, list(faults), axis=0) - table[sources]

    changes, kinds = {}, np.array([kind for kind, _ in views])
    for kind in nuisances:
        if (chosen := kinds[indices] == kind).any():
            weight = np.mean(kinds == kind) * len(table) / chosen.sum()
            changes[kind] = Changes(sources[chosen], differences[chosen], weight)
    return changes
