"""Ridge regression for many penalties, and with each group left out, without fitting again."""

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import blas, lapack

from skfractal.linear._ridge_solvers import solve_directly, solve_iteratively, solve_shifted

_BLOCK_ROWS = 512  # few enough to stay in the processor's cache


class RidgePath:
    """Ridge fits with a free intercept, of y on the columns of X as they are scaled.

    y is (row,) or (row, output), and every result ends in the same axis of outputs, if any.
    Weights must be positive. ``overwrite`` lets X be centred in place.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        alphas: np.ndarray,
        weights: np.ndarray | None = None,
        *,
        overwrite: bool = False,
    ) -> None:
        self._alphas, self._outputs = alphas, y.shape[1:]
        self._roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
        self._total_weight = self._roots @ self._roots
        shares = self._roots**2 / self._total_weight
        self._x_mean, self._y_mean = shares @ X, shares @ y
        # Weighted least squares is plain least squares on rows scaled by the weights' roots.
        self._X = np.subtract(X, self._x_mean, out=X if overwrite else None)
        if weights is not None:
            self._X *= self._roots[:, np.newaxis]
        self._y = (y - self._y_mean).reshape(len(y), -1) * self._roots[:, np.newaxis]
        self._is_wide, self._is_tall = len(X) <= X.shape[1], len(X) > 3 * X.shape[1]

    def coefficients(self, index: int | np.integer) -> np.ndarray:
        """Return the coefficients under one of the penalties, as (column, output)."""
        gram = _gram_of(self._X.T) if self._is_wide else self._gram.copy("F")
        gram[np.diag_indices_from(gram)] += self._alphas[index]
        right = self._y if self._is_wide else self._moments
        found = lapack.dsysv(gram, right, lwork=64 * len(gram), lower=1, overwrite_a=1)[2]
        found = self._X.T @ found if self._is_wide else found
        return found.reshape(-1, *self._outputs)

    def intercept(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the intercept that goes with these coefficients."""
        return self._y_mean - self._x_mean @ coefficients

    def held_out_residuals(self, groups: np.ndarray) -> np.ndarray:
        """Return y minus its prediction by the fit without its group, as (row, penalty, output).

        ``groups`` numbers two or more groups from 0.
        """
        counts = np.bincount(groups)
        order, starts = np.argsort(groups, kind="stable"), counts.cumsum() - counts
        residuals = np.empty((len(groups), len(self._alphas), self._y.shape[1]))

        # A group's system has a side for each of its rows or for each column: take the cheaper.
        is_large = counts > max((0.65 if self._is_tall else 0.2) * self._X.shape[1], 64)
        large = [order[starts[g] : starts[g] + counts[g]] for g in np.flatnonzero(is_large)]
        grams = [_gram_of(self._X[rows]) for rows in large]
        if is_large.all():
            self._gram = reduce(np.add, grams)
        for rows, gram in zip(large, grams, strict=True):
            residuals[rows] = self._by_downdating(rows, gram)
        for block in _blocks(counts, np.flatnonzero(~is_large & (counts > 0))):
            places = np.arange(counts[block].max())
            is_row = places < counts[block, np.newaxis]
            rows = order[starts[block, np.newaxis] + places * is_row]
            residuals[rows[is_row]] = self._by_hat_matrix(rows, is_row)[is_row]

        residuals /= self._roots[:, np.newaxis, np.newaxis]
        return residuals.reshape(len(groups), len(self._alphas), *self._outputs)

    @cached_property
    def _gram(self) -> np.ndarray:
        return _gram_of(self._X)

    @cached_property
    def _moments(self) -> np.ndarray:
        return self._X.T @ self._y

    def _by_downdating(self, rows: np.ndarray, gram: np.ndarray) -> np.ndarray:
        """Take one group, whose Gram matrix is used up, out of the normal equations."""
        X, y, roots = self._X[rows], self._y[rows], self._roots[rows]
        weight_left = self._total_weight - roots @ roots
        x_mean, y_mean = -roots @ X / weight_left, -roots @ y / weight_left
        rest = np.subtract(self._gram, gram, out=gram)
        coefficients = solve_shifted(
            blas.dsyr(-weight_left, x_mean, a=rest, lower=1, overwrite_a=1),
            self._moments - X.T @ y - np.outer(weight_left * x_mean, y_mean),
            self._alphas,
        )
        fitted = X @ coefficients - np.outer(roots, x_mean @ coefficients)
        centred = y - np.outer(roots, y_mean)
        return centred[:, np.newaxis] - fitted.reshape(len(rows), len(self._alphas), -1)

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the principal axes, and along them 1 / (eigenvalue + penalty) and the fits.

        For a wide table the rows' scores stand in for the axes. The intercept is one more score,
        the last, and has no penalty.
        """
        values, axes = np.linalg.eigh(_gram_of(self._X.T) if self._is_wide else self._gram)
        is_real = values > values[-1] * len(values) * np.finfo(float).eps
        values, axes = values[is_real], axes[:, is_real]
        if self._is_wide:
            axes *= np.sqrt(values)
        projections = axes.T @ (self._y if self._is_wide else self._moments)
        gains = 1 / (values[:, np.newaxis] + self._alphas)
        fits = gains[:, :, np.newaxis] * projections[:, np.newaxis]
        gains = np.vstack([gains, np.full(len(self._alphas), 1 / self._total_weight)])
        return axes, gains, fits.reshape(len(values), len(self._alphas) * self._y.shape[1])

    def _by_hat_matrix(self, rows: np.ndarray, is_row: np.ndarray) -> np.ndarray:
        """Divide in-sample residuals by I - H, with H their group's block of the hat matrix.

        ``rows`` is (group, place), padded where ``is_row`` is false.
        """
        axes, gains, fits = self._spectrum
        flat, (size, n_outputs) = rows.ravel(), (rows.shape[1], self._y.shape[1])
        scores = np.empty((len(flat), len(gains)))
        if self._is_wide:
            scores[:, :-1] = axes[flat]
        else:
            np.matmul(self._X[flat], axes, out=scores[:, :-1])
        scores[:, -1] = self._roots[flat]
        scores[~is_row.ravel()] = 0
        fitted = (scores[:, :-1] @ fits).reshape(*rows.shape, -1, n_outputs)
        residuals = (self._y[rows] * is_row[..., np.newaxis])[:, :, np.newaxis] - fitted
        scores = scores.reshape(*rows.shape, -1)

        if size == 1:
            return residuals / (1 - scores[:, 0] ** 2 @ gains)[:, np.newaxis, :, np.newaxis]
        # With many more rows than columns H is small, and a few iterations beat forming it.
        affordable = size // n_outputs
        if affordable >= 6 and self._is_tall:
            # Along a column that only this group has, I - H is as small as alpha / rows.
            tolerances = np.minimum(1e-7, 0.01 * self._alphas / self._total_weight)
            found = solve_iteratively(scores, gains, residuals, tolerances, affordable)
            if found is not None:
                return found
        return solve_directly(scores, gains, residuals)


def _gram_of(X: np.ndarray) -> np.ndarray:
    """Return the lower triangle of X'X, which is all that the solvers here read."""
    if X.flags.c_contiguous:  # BLAS takes Fortran order without a copy
        return blas.dsyrk(1, X.T, lower=1)
    return blas.dsyrk(1, X, trans=1, lower=1)


def _blocks(counts: np.ndarray, groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the groups in blocks of about one size, the largest first."""
    groups = groups[np.argsort(-counts[groups], kind="stable")]
    while len(groups):
        size = counts[groups[0]]
        block = groups[: max(_BLOCK_ROWS // size, 1)]
        block = block[counts[block] > 0.75 * size]
        yield block
        groups = groups[len(block) :]
