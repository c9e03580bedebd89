"""What a model knows of its own limits, from the specimens that it held out.

An error has a part that a specimen's images share and a scatter from image to image. The scatter
is known from many images, but the shared part only from as many values as there are specimens.
"""

import numpy as np
from scipy.special import stdtrit

from skfractal._images.collection import Images
from skfractal._parameters import check_number
from skfractal._storage import StoredEstimator
from skfractal.models._familiarity import Familiarity, is_unfamiliar, warn_of_unfamiliar

Spread = dict[str, np.ndarray]
"""The "scale" and the degrees of freedom, "dof", of a Student-t distribution of errors."""


class HeldOutModel(StoredEstimator):
    """A model that flags unfamiliar images.

    Its ``fit`` sets ``feature_cloud_`` by ``fit_familiarity`` and, if it gives intervals,
    ``spread_`` by :func:`fit_spread`.
    """

    feature_cloud_: Familiarity

    def flag_unfamiliar(self, X: Images) -> np.ndarray:
        """Tell which images are unlike the training images, so that predictions may be far off.

        Such an image's features lie further from those of the nearest training images than almost
        any held-out image's did.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of bool, of shape (n_images,)
            Also true for an image that an extractor with ``on_error="nan"`` could not measure.
        """
        features, _ = self._features(X)
        return is_unfamiliar(self.feature_cloud_, features) | np.isnan(features).all(axis=1)

    def _features(self, X: Images) -> tuple[np.ndarray, Images]:
        """Return the table by which images are judged, and X in a form that can name them."""
        raise NotImplementedError

    def _warn_of_unfamiliar(self, features: np.ndarray, X: Images, stacklevel: int) -> np.ndarray:
        """Flag the rows, and name those flagged. ``stacklevel`` counts from the caller."""
        unfamiliar = is_unfamiliar(self.feature_cloud_, features)
        warn_of_unfamiliar(unfamiliar, X, stacklevel + 1)
        return unfamiliar


def fit_spread(
    residuals: np.ndarray, groups: np.ndarray, *, by_specimen: bool = False, optimism: float = 1
) -> Spread:
    """Describe the error on one image of a new specimen.

    ``residuals`` are held out, with shape (n_images,) or (n_images, n_outputs). ``groups`` counts
    at least two specimens from 0, with no gap. Coverage is a share of all images or,
    ``by_specimen``, that to expect of one specimen whatever its size. The specimens' mean errors
    are multiplied by ``optimism``.
    """
    offsets = np.apply_along_axis(lambda column: mean_by(groups, column), 0, residuals)
    counts = np.bincount(groups)
    weights = None if by_specimen else counts
    old_share, scatter = np.average(1 / counts, weights=weights), residuals - offsets[groups]
    return combine_errors(optimism * offsets, scatter, len(offsets), old_share, 1.0, weights)


def interval_around(predicted: np.ndarray, spread: Spread, coverage: float) -> np.ndarray:
    """Return the lower and the upper bound of each prediction, along a new last axis."""
    check_number(coverage, "coverage", 0, 1, exclusive=True)
    half_width = stdtrit(spread["dof"], (1 + coverage) / 2) * spread["scale"]
    return np.stack([predicted - half_width, predicted + half_width], axis=-1)


def combine_errors(
    shared: np.ndarray,
    scatter: np.ndarray,
    n_fitted: int,
    old_share: np.ndarray | float,
    new_share: np.ndarray | float,
    weights: np.ndarray | None = None,
) -> Spread:
    """Combine the two parts of an error by Satterthwaite's rule.

    ``shared`` has a row for each specimen, and ``scatter`` one for each image, from which
    ``n_fitted`` values were taken out. The shared values hold ``old_share`` of the scatter's
    variance, which is exchanged for the ``new_share`` that the new images will leave. ``weights``
    are the specimens'.
    """
    n_effective = len(shared) if weights is None else weights.sum() ** 2 / np.sum(weights**2)
    shared_dof, scatter_dof = max(n_effective - 1, 1), max(len(scatter) - n_fitted, 1)
    variance = np.sum(scatter**2, axis=0) / scatter_dof
    # An offset's variance shows as K / (K - 1) times itself against the other K - 1 specimens, and
    # as (K + 1) / K times itself against all K.
    between = np.average(shared**2, axis=0, weights=weights) * (1 - len(shared) ** -2)
    between = np.maximum(between, old_share * variance)
    total = between + (new_share - old_share) * variance
    # Shares of the total, so that the unit of the target does not matter.
    part = np.divide(between, total, out=np.ones_like(total), where=total > 0)
    dof = 1 / (part**2 / shared_dof + (1 - part) ** 2 / scatter_dof)
    return {"scale": np.sqrt(total), "dof": np.maximum(dof, shared_dof)}


def mean_by(label: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average the values of each label, where labels count from 0 with no gap."""
    return np.bincount(label, values) / np.bincount(label)
