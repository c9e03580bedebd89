"""Ridge regression whose penalty is chosen by leaving groups out, without fitting again."""

from functools import cached_property, reduce
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, lapack
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from xxhash import xxh3_64_intdigest

from skfractal._parameters import as_group_codes, as_numbers
from skfractal._storage import StoredEstimator
from skfractal.linear._rounding import rounding_of

_DEFAULT_ALPHAS = np.logspace(-3, 5, 33)
_BLOCK_ROWS = 512  # few enough to stay in the processor's cache


class GroupRidgeCV(MultiOutputMixin, RegressorMixin, StoredEstimator):
    """Ridge regression on standardised columns, with the penalty that best predicts a new group.

    Images of one specimen are alike, so leaving out one image at a time asks for too weak a
    penalty. Here each group is left out in turn, in closed form, at the cost of a few fits.
    Each output gets its own penalty, as if it were fitted alone.

    Parameters
    ----------
    alphas : sequence of float, default=None
        The penalties to try. None is ``logspace(-3, 5, 33)``, moved by whole decades if the mean
        sample weight is 10 or more, or 0.1 or less.

    Attributes
    ----------
    alpha_ : float or ndarray of shape (n_outputs,)
        The penalty chosen.
    held_out_errors_ : ndarray of shape (n_alphas,) or (n_alphas, n_outputs)
        The mean squared error of each penalty on the groups left out.
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
        In the units of X.
    intercept_ : float or ndarray of shape (n_outputs,)

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import GroupRidgeCV
    >>> X = np.random.default_rng(0).normal(size=(30, 2))
    >>> model = GroupRidgeCV().fit(X, X @ [3, -1], groups=np.arange(30) // 10)
    >>> model.coef_.round(2)
    array([ 3., -1.])
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(self, alphas: ArrayLike | None = None) -> None:
        self.alphas = alphas

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Choose the penalty, and fit with it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        groups : array-like of shape (n_samples,), default=None
            Each row's specimen. Metadata routing sends it here unasked. With none, single rows
            are left out instead, each with its exact copies. So they are if one group has most
            rows and y is constant in the rest, or y is constant in each of two groups: a model
            of a constant says nothing of the penalty.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice, in the scaling, the fit and the held-out errors.

        Returns
        -------
        self
        """
        given = _DEFAULT_ALPHAS if self.alphas is None else self.alphas
        alphas = as_numbers(given, "alphas", 1e-9, 1e15, most=1_000)
        table, y = validate_data(self, X, y, dtype=float, y_numeric=True, multi_output=True)
        Y = check_array(y, dtype=float, ensure_2d=False, input_name="y").reshape(len(table), -1)
        codes = None if groups is None else as_group_codes(groups, len(Y))
        weights = as_weights(sample_weight, len(Y))
        if weights is not None:
            counts = weights > 0
            table, Y, weights = table[counts], Y[counts], weights[counts]
            codes = None if codes is None else codes[counts]
            if self.alphas is None:
                alphas = alphas * 10 ** np.trunc(np.log10(weights.mean()))

        standardized, mean, scale = standardize(table, weights)
        path = RidgePath(standardized, Y, alphas, weights)
        errors = np.zeros((len(alphas), Y.shape[1]))
        by_group = np.array([codes is not None and _can_judge(codes, output) for output in Y.T])
        for uses_groups in set(by_group):
            left_out = np.asarray(codes) if uses_groups else _number_distinct_rows(table, Y)
            outputs = by_group == uses_groups
            if left_out.any():  # one distinct row has nothing to be predicted from
                squares = path.held_out_residuals(left_out) ** 2
                errors[:, outputs] = np.average(squares, axis=0, weights=weights)[:, outputs]
        best = errors.argmin(axis=0)
        fits = {index: path.coefficients(index) for index in set(best)}
        coefficients = np.array([fits[index][:, j] for j, index in enumerate(best)]) / scale
        intercepts = np.average(Y, axis=0, weights=weights) - coefficients @ mean

        each = 0 if Y.shape[1] == 1 else slice(None)  # one output has no axis of its own
        self.held_out_errors_, self.alpha_ = errors[:, each], alphas[best][each]
        self.coef_, self.intercept_ = coefficients[each], intercepts[each]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the linear model's value for each row."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        return X @ self.coef_.T + self.intercept_


def as_weights(sample_weight: ArrayLike | None, n_samples: int) -> np.ndarray | None:
    """Return one weight a row, none negative and some positive; or None if none were given."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_array(sample_weight, dtype=float, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight must have shape ({n_samples},); got {weights.shape}")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}")
    if not weights.any():
        raise ValueError("every sample_weight is zero, so there is nothing to fit")
    return weights


def standardize(
    X: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return (X - mean) / scale, the mean and the scale. Constant columns come out as zeros.

    ``StandardScaler`` alone takes a third of the time of a ridge fit.
    """
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    mean = shares @ X
    centred = X - mean
    scale = np.sqrt(np.einsum("i,ij,ij->j", shares, centred, centred))
    varies = scale > len(X) * np.finfo(float).eps * np.abs(mean)
    # Rounding that was scaled up to unit variance would send any new value far off.
    doubtful = np.flatnonzero(varies & (scale < 1e-6 * np.abs(mean)))
    varies[doubtful] = scale[doubtful] > rounding_of(X[:, doubtful]) * np.abs(mean[doubtful])
    scale[~varies] = 1
    centred *= varies / scale
    return centred, mean, scale


def _can_judge(groups: np.ndarray, y: np.ndarray) -> bool:
    """Say whether y still varies without a row's group, for at least half of the rows."""
    # Only the groups of the least and the greatest y can leave a constant behind.
    suspects = [groups == group for group in {groups[y.argmin()], groups[y.argmax()]}]
    blind = sum(rows.sum() for rows in suspects if rows.all() or not np.ptp(y[~rows]))
    return 2 * blind <= len(y)


def _number_distinct_rows(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    if len(np.unique(y[:, 0])) == len(y):
        return np.arange(len(y))
    digests = [xxh3_64_intdigest(row.tobytes()) for row in np.hstack([X, y])]
    return np.unique(np.array(digests, dtype=np.uint64), return_inverse=True)[1]


class RidgePath:
    """Ridge fits with a free intercept, for many penalties, of y as (row, output) on X.

    Weights are positive. X has a weighted mean of 0, and is overwritten.
    """

    def __init__(
        self, X: np.ndarray, y: np.ndarray, alphas: np.ndarray, weights: np.ndarray | None
    ) -> None:
        self._roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
        self._alphas, self._total_weight = alphas, self._roots @ self._roots
        # Weighted least squares is plain least squares on rows scaled by the weights' roots.
        self._X = X if weights is None else np.multiply(X, self._roots[:, np.newaxis], out=X)
        self._y = (y - np.average(y, axis=0, weights=weights)) * self._roots[:, np.newaxis]
        self._moments = self._X.T @ self._y
        self._is_wide, self._is_tall = len(X) <= X.shape[1], len(X) > 3 * X.shape[1]

    def coefficients(self, index: int | np.integer) -> np.ndarray:
        """Return the coefficients under one of the penalties, as (column, output)."""
        gram, right = (self._row_gram, self._y) if self._is_wide else (self._gram, self._moments)
        found = np.linalg.solve(gram + self._alphas[index] * np.eye(len(gram)), right)
        return self._X.T @ found if self._is_wide else found

    def held_out_residuals(self, groups: np.ndarray) -> np.ndarray:
        """Return y minus its prediction by the fit without its group, as (row, penalty, output).

        ``groups`` numbers two or more groups from 0.
        """
        order = np.argsort(groups, kind="stable")
        sizes = np.bincount(groups)[groups[order]]
        residuals = np.empty((len(groups), len(self._alphas), self._y.shape[1]))

        # A group's system has a side for each of its rows or for each column: take the cheaper.
        is_large = sizes > max((0.65 if self._is_tall else 0.2) * self._X.shape[1], 64)
        large = [groups == group for group in set(groups[order[is_large]].tolist())]
        grams = [table.T @ table for table in (self._X[rows] for rows in large)]
        if is_large.all():
            self._gram = reduce(np.add, grams)
        for rows, gram in zip(large, grams, strict=True):
            residuals[rows] = self._by_downdating(rows, gram)
        for size in set(sizes[~is_large].tolist()):
            alike, step = order[sizes == size].reshape(-1, size), _BLOCK_ROWS // size + 1
            for rows in (alike[start : start + step] for start in range(0, len(alike), step)):
                residuals[rows] = self._by_hat_matrix(rows)
        return residuals / self._roots[:, np.newaxis, np.newaxis]

    @cached_property
    def _gram(self) -> np.ndarray:
        return self._X.T @ self._X

    @cached_property
    def _row_gram(self) -> np.ndarray:
        return self._X @ self._X.T

    def _by_downdating(self, rows: np.ndarray, gram: np.ndarray) -> np.ndarray:
        """Take one group, whose Gram matrix is given, out of the normal equations."""
        X, y, roots = self._X[rows], self._y[rows], self._roots[rows]
        weight_left = self._total_weight - roots @ roots
        x_mean, y_mean = -roots @ X / weight_left, -roots @ y / weight_left
        matrix = blas.dsyr(-weight_left, x_mean, a=(self._gram - gram).T, lower=1, overwrite_a=1)
        right = self._moments - X.T @ y - np.outer(weight_left * x_mean, y_mean)
        coefficients = _solve_shifted(matrix, right, self._alphas)
        fitted = X @ coefficients - np.outer(roots, x_mean @ coefficients)
        centred = y - np.outer(roots, y_mean)
        return centred[:, np.newaxis] - fitted.reshape(len(X), len(self._alphas), -1)

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the principal scores, 1 / (eigenvalue + penalty), and the in-sample residuals.

        The intercept is one more score, the last, and has no penalty.
        """
        values, axes = np.linalg.eigh(self._row_gram if self._is_wide else self._gram)
        is_real = values > values[-1] * len(values) * np.finfo(float).eps
        values, axes = values[is_real], axes[:, is_real]
        scores = axes * np.sqrt(values) if self._is_wide else self._X @ axes
        scores = np.column_stack([scores, self._roots])
        unpenalised = np.full(len(self._alphas), self._total_weight)
        gains = 1 / np.vstack([values[:, np.newaxis] + self._alphas, unpenalised])
        slopes = gains[:, :, np.newaxis] * (scores.T @ self._y)[:, np.newaxis]
        return scores, gains, self._y[:, np.newaxis] - np.tensordot(scores, slopes, 1)

    def _by_hat_matrix(self, rows: np.ndarray) -> np.ndarray:
        """Divide in-sample residuals by I - H, with H their group's block of the hat matrix.

        ``rows`` is (group, place), and H is ``scores diag(gains) scores'``.
        """
        scores, gains, residuals = self._spectrum
        scores, residuals, size = scores[rows], residuals[rows], rows.shape[1]
        if size == 1:
            return residuals / (1 - scores[:, 0] ** 2 @ gains)[:, np.newaxis, :, np.newaxis]
        # With many more rows than columns H is small, and a few iterations beat forming it.
        if self._is_tall and (steps := size // self._y.shape[1]) >= 6:
            # Along a column that only this group has, I - H is as small as alpha / rows.
            tolerances = np.minimum(1e-7, 0.01 * self._alphas / self._total_weight)
            if (found := _iterate(scores, gains, residuals, tolerances, steps)) is not None:
                return found
        hats = np.empty((len(rows), size, size, len(self._alphas)))
        for i in range(size):
            products = (scores[:, : i + 1] * scores[:, i, np.newaxis]).reshape(-1, len(gains))
            row = (products @ gains).reshape(len(rows), i + 1, -1)
            hats[:, i, : i + 1] = hats[:, : i + 1, i] = row
        systems = np.eye(size) - hats.transpose(0, 3, 1, 2)
        return np.linalg.solve(systems, residuals.swapaxes(1, 2)).swapaxes(1, 2)


def _iterate(
    scores: np.ndarray, gains: np.ndarray, right: np.ndarray, tolerances: np.ndarray, steps: int
) -> np.ndarray | None:
    """Solve (I - H) x = right by conjugate gradients, or return None if that takes more steps.

    Each system takes its own steps. Joined into one for SciPy's ``cg``, they are up to four times
    slower wherever one group has a column to itself.
    """
    gains, tiny = np.repeat(gains, right.shape[3], axis=1), np.finfo(float).tiny
    remainder = right.reshape(*right.shape[:2], -1).copy()
    solution, direction = np.zeros_like(remainder), remainder.copy()

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("grk,grk->gk", a, b)[:, np.newaxis] + tiny

    length = dot(remainder, remainder)
    goal = np.repeat(tolerances, right.shape[3]) ** 2 * length + tiny
    for _ in range(steps):
        image = direction - scores @ (scores.swapaxes(1, 2) @ direction * gains)
        step = length / dot(direction, image)
        solution += step * direction
        remainder -= step * image
        length, previous = dot(remainder, remainder), length
        if (length <= goal).all():
            return solution.reshape(right.shape)
        direction = remainder + length / previous * direction
    return None


def _solve_shifted(matrix: np.ndarray, right: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Solve (matrix + shift I) x = right for each shift, and set the solutions side by side.

    The symmetric matrix, of which the lower triangle is read, is made tridiagonal once. That takes
    a quarter of the time of its eigenvectors.
    """
    if len(matrix) == 1:
        return np.hstack([right / (matrix + shift) for shift in shifts])
    packed, diagonal, beside, scales, _ = lapack.dsytrd(matrix, lower=1, lwork=8 * len(matrix))
    reflectors = np.asfortranarray(packed[1:, :-1])

    def rotate(columns: np.ndarray, transpose: str) -> np.ndarray:
        # LAPACK applies the reflectors in blocks if it has room, which pays for several columns.
        room = 16 * columns.shape[1] + 4160 if columns.shape[1] > 1 else 1
        rest = lapack.dormqr("L", transpose, reflectors, scales, columns[1:], room)[0]
        return np.vstack([columns[:1], rest])

    right = rotate(right, "T")
    solved = [lapack.dgtsv(beside, diagonal + shift, beside, right)[3] for shift in shifts]
    return rotate(np.hstack(solved), "N")
