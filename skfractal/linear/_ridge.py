"""The regularised linear model of the default pipeline."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data
from xxhash import xxh3_64_intdigest

from skfractal._parameters import as_group_codes, as_numbers
from skfractal._storage import StoredEstimator
from skfractal.linear._ridge_path import RidgePath
from skfractal.linear._rounding import rounding_of

_DEFAULT_ALPHAS = np.logspace(-3, 5, 33)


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

    def __init__(self, alphas: Any = None) -> None:
        self.alphas = alphas

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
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
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, multi_output=True)
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y").reshape(len(X), -1)
        codes = None if groups is None else as_group_codes(groups, len(y))
        weights = as_weights(sample_weight, len(y))
        if weights is not None:
            counts = weights > 0
            X, y, weights = X[counts], y[counts], weights[counts]
            codes = None if codes is None else codes[counts]
            if self.alphas is None:
                alphas = alphas * 10 ** np.trunc(np.log10(weights.mean()))

        standardized, mean, scale = standardize(X, weights)
        path = RidgePath(standardized, y, alphas, weights, overwrite=True)
        errors = _held_out_errors(path, X, y, codes, weights, len(alphas))
        best = errors.argmin(axis=0)
        fits = {index: path.coefficients(index) for index in set(best)}
        coefficients = np.array([fits[index][:, j] for j, index in enumerate(best)]) / scale
        intercepts = np.average(y, axis=0, weights=weights) - coefficients @ mean

        outputs = 0 if y.shape[1] == 1 else slice(None)
        self.held_out_errors_, self.alpha_ = errors[:, outputs], alphas[best][outputs]
        self.coef_, self.intercept_ = coefficients[outputs], intercepts[outputs]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the linear model's value for each row."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=np.float64)
        return X @ self.coef_.T + self.intercept_


def as_weights(sample_weight: Any, n_samples: int) -> np.ndarray | None:
    """Return one weight a row, none negative and some positive; or None if none were given."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_samples, sample_weight)
    weights = check_array(
        sample_weight, dtype=np.float64, ensure_2d=False, input_name="sample_weight"
    )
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


def _held_out_errors(
    path: RidgePath,
    X: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray | None,
    weights: np.ndarray | None,
    n_alphas: int,
) -> np.ndarray:
    """Return the mean squared error of each penalty and output, on groups or else on rows."""
    errors = np.zeros((n_alphas, y.shape[1]))

    def leave_out(codes: np.ndarray, outputs: np.ndarray) -> None:
        if codes.any():  # one distinct row has nothing to be predicted from
            squares = path.held_out_residuals(codes) ** 2
            errors[:, outputs] = np.average(squares, axis=0, weights=weights)[:, outputs]

    by_group = np.array([groups is not None and _can_judge(groups, output) for output in y.T])
    if groups is not None and by_group.any():
        leave_out(groups, by_group)
    if not by_group.all():
        leave_out(_number_distinct_rows(X, y), ~by_group)
    return errors


def _can_judge(groups: np.ndarray, y: np.ndarray) -> bool:
    """Say whether y still varies without a row's group, for at least half of the rows."""
    # Only the groups of the least and the greatest y can leave a constant behind.
    suspects = [groups == group for group in {groups[y.argmin()], groups[y.argmax()]}]
    blind = sum(rows.sum() for rows in suspects if rows.all() or not np.ptp(y[~rows]))
    return 2 * blind <= len(y)


def _number_distinct_rows(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    if len(np.unique(y[:, 0])) == len(y):
        return np.arange(len(y))
    rows = zip(np.ascontiguousarray(X), np.ascontiguousarray(y), strict=True)
    digests = [xxh3_64_intdigest(row, xxh3_64_intdigest(targets)) for row, targets in rows]
    return np.unique(np.array(digests, dtype=np.uint64), return_inverse=True)[1]
