"""Find how features move when an image is zoomed, tilted or cut, which should not matter."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from skfractal._images.picture import View, viewed
from skfractal._kernels.octaves.walk import side_needed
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


def can_take_views(extractor: object) -> bool:
    return isinstance(extractor, FeatureExtractor) and extractor.ndim == 2


def views_for(extractor: object, nuisances: tuple[Nuisance, ...]) -> list[tuple[Nuisance, View]]:
    """Return views that leave a fitted extractor's usual image large enough to be measured."""
    least_share = 0.0
    if isinstance(extractor, FractalFeatures) and extractor.image_side_:
        least_share = (side_needed(int(extractor.octaves_[-1])) + 1) / extractor.image_side_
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
    extractor: FeatureExtractor,
    images: Sequence,
    rows: np.ndarray,
    table: np.ndarray,
    nuisances: tuple[Nuisance, ...],
) -> dict[Nuisance, Changes]:
    """Measure views of the images at ``rows``, whose features are ``table``.

    Views that are too small to be measured are left out.
    """
    views = views_for(extractor, nuisances)
    jobs = sorted(
        (image, index)
        for index in range(len(views))
        for image in _sample(table, index / len(views)).tolist()
    )
    if not jobs:
        return {}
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


def random_keys(table: np.ndarray) -> np.ndarray:
    """Draw a number from 0 to 1 for each row, which depends on that row alone.

    So the order of the images does not matter, and the folds of a cross-validation ask for the same
    views, which are then cached.
    """
    return table.sum(axis=1) % 1


def _sample(table: np.ndarray, start: float) -> np.ndarray:
    return np.argsort((random_keys(table) - start) % 1, kind="stable")[:MOST_IMAGES_A_VIEW]
