"""Linear discriminants and ridge regression that discount nuisances, with any fold left out.

Both solve (scatter + nuisance + penalty) × coefficients = signal. For classes, the scatter is the
covariance within classes and the signal is their means. For numbers, they are the covariance of the
features and their covariance with the targets. The nuisance is the mean square of the changes that
views make, which is what training on the views would add.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, solve_triangular

from skfractal.models._views import Changes

LEAST_VARIANCE = 0.01
"""Added to each feature's variance within classes, which may be estimated from nothing."""
LEAST_RELEVANCE = 0.2
"""Added to each feature's relevance, as a share of their mean."""
LEAST_PENALTY = 1e-4
"""Keeps the equations definite in float32."""

_MOST_DISTANCES = 32  # of each fold, which is plenty for a median


class Choice(NamedTuple):
    """What a fit ignores, and its penalty."""

    ignored: tuple[str, ...]
    alpha: float


class Line(NamedTuple):
    """Scores are ``features @ slopes + offsets``."""

    slopes: np.ndarray
    offsets: np.ndarray
    distances: np.ndarray
    """Squared Mahalanobis distances of held-out images from their class mean. They correct the
    intercepts of small classes."""

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.slopes + self.offsets


class _Signal(NamedTuple):
    """How the features go with the targets, in the rows outside one fold."""

    centre: np.ndarray
    target_means: np.ndarray
    rows: np.ndarray
    """For each target, its covariance with the features, or the class's mean less the centre."""
    explained: np.ndarray
    """The variance of each feature that the targets explain."""
    uncertainty: np.ndarray
    """The variance of each class's mean, over that of one image."""


class LinearFits:
    """The sums of each fold, from which any fit takes one Cholesky factorisation.

    Features and numeric targets are standardised. Classes are given as columns of 0 and 1.
    """

    def __init__(
        self,
        features: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        folds: np.ndarray,
        changes: dict[str, Changes],
        *,
        of_classes: bool,
    ) -> None:
        self._features, self._targets, self._folds = features, targets, folds
        self._of_classes, self._each_fold = of_classes, range(folds.max() + 1 if folds.any() else 0)
        self._lines: dict[tuple[Choice, int | None], Line] = {}
        self._signals, self._totals, self._scatters = {}, {}, {}
        for fold in (None, *self._each_fold):
            kept = np.where(folds == fold, 0, weights)
            self._totals[fold] = float(kept.sum())
            self._signals[fold] = signal = self._signal(kept / kept.sum())
            means = targets @ (signal.centre + signal.rows) if of_classes else signal.centre
            residuals = np.subtract(features, means, dtype=np.float32)
            self._scatters[fold] = _gram(residuals, kept / kept.sum())
        self._nuisances = {
            kind: self._grams(differences, weights[rows] * weight, folds[rows])
            for kind, (rows, differences, weight) in changes.items()
        }

    def fit(self, choice: Choice, without: int | None = None) -> Line:
        """Fit to every row, or to those outside one fold."""
        if (choice, without) not in self._lines:
            self._lines[choice, without] = self._fit(choice, without)
        return self._lines[choice, without]

    def _fit(self, choice: Choice, fold: int | None) -> Line:
        signal, matrix = self._signals[fold], self._scatters[fold].copy("F")
        for kind in choice.ignored:
            matrix += self._nuisances[kind][fold]
        variance = np.maximum(matrix.diagonal(), 0) + LEAST_VARIANCE
        # A small defect shows in a few features, which one penalty for all would drown.
        relevance = signal.explained / variance
        relevance += LEAST_RELEVANCE * relevance.mean() or 1
        relevance /= np.exp(np.log(relevance).mean())
        penalty = variance * (choice.alpha / relevance + LEAST_PENALTY)
        matrix[np.diag_indices_from(matrix)] += penalty
        factor = cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        slopes = cho_solve((factor, True), signal.rows.T.astype(np.float32), check_finite=False)
        if not self._of_classes:
            return Line(slopes, signal.target_means - signal.centre @ slopes, np.empty(0))

        # The mean of a few images lies too far from every new one, by its own error. Left in, that
        # would keep rare classes from ever being predicted.
        if fold is None:
            squares = np.hstack([[], *(self.fit(choice, k).distances for k in self._each_fold)])
        else:
            whitened = solve_triangular(factor, self._deviations(fold).T, lower=True)
            squares = np.sum(whitened**2, axis=0)
        excess = signal.uncertainty * (np.median(squares) if len(squares) else 0)
        lengths = np.sum(signal.rows.T * slopes, axis=0) - excess
        return Line(slopes, -lengths / 2 - signal.centre @ slopes, squares)

    def _signal(self, shares: np.ndarray) -> _Signal:
        centre, means = shares @ self._features, shares @ self._targets
        rows = ((self._targets - means).T * shares) @ self._features
        if not self._of_classes:
            return _Signal(centre, means, rows, np.sum(rows**2, axis=0), 0 * means)
        sizes = np.where(means > 0, means, 1)
        rows /= sizes[:, np.newaxis]  # now each class's mean, less the centre
        return _Signal(centre, means, rows, means @ rows**2, shares**2 @ self._targets / sizes**2)

    def _deviations(self, fold: int) -> np.ndarray:
        """Return how far some of a fold's images lie from their class's true mean."""
        signal = self._signals[fold]
        rows = np.flatnonzero((self._folds == fold) & (self._targets @ signal.target_means > 0))
        rows = rows[even_sample(self._features[rows].sum(axis=1), _MOST_DISTANCES)]
        deviations = self._features[rows] - signal.centre - self._targets[rows] @ signal.rows
        inflation = np.sqrt(1 + self._targets[rows] @ signal.uncertainty)
        return (deviations / inflation[:, np.newaxis]).astype(np.float32)

    def _grams(self, rows: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> dict:
        """Return the mean of weight × row × rowᵀ outside each fold, and for None over all rows."""
        inside = {
            k: _gram(rows[folds == k], weights[folds == k]) for k in np.unique(folds).tolist()
        }
        whole = sum(inside.values())
        return {fold: (whole - inside.get(fold, 0)) / total for fold, total in self._totals.items()}


def even_sample(values: np.ndarray, most: int) -> np.ndarray:
    """Return the places of at most so many values, spread over their ranks by the golden ratio.

    Unlike a random sample, it hardly changes when the values are shuffled or nudged.
    """
    ranks = np.argsort(np.arange(len(values)) * 0.6180339887 % 1)[:most]
    return np.argsort(values, kind="stable")[ranks]


def _gram(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the lower triangle of the sum of weight × row × rowᵀ, in float32."""
    scaled = np.multiply(rows, np.sqrt(weights)[:, np.newaxis], dtype=np.float32)
    return blas.ssyrk(1, scaled.T, lower=1)
