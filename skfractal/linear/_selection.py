"""Choosing the columns of a least-squares model."""

from numbers import Integral
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from scipy.special import stdtr
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from skfractal._parameters import as_group_codes, check_choice, check_number
from skfractal._storage import StoredEstimator
from skfractal.linear._elimination import Elimination, eliminate
from skfractal.linear._rounding import FLOATS, rounding_of

Criterion = Literal["bic", "aicc", "sigma", "pvalue", "cv"]


class SequentialBackwardSelector(SelectorMixin, StoredEstimator):
    """Drop columns from a least-squares fit one at a time, the least significant first.

    Columns that are constant or linearly dependent, to the precision of their numbers, are never
    kept. If no column is worth keeping, ``transform`` returns one column of zeros named "none",
    from which a model predicts the mean.

    Parameters
    ----------
    n_features_to_select : int, default=None
        Stop at this many columns, or at all the independent ones if they are fewer. None stops
        at the best size by ``criterion``.
    criterion : {"bic", "aicc", "sigma", "pvalue", "cv"}, default="bic"
        "sigma" is the paper's, the least sqrt(RSS / (n - k - 1)), and overfits. "pvalue" stops
        once every column is significant at ``alpha``. "cv" takes the least held-out mean squared
        error, with the elimination redone inside each fold.
    alpha : float, default=0.05
        The significance level for "pvalue".
    cv : int, splitter or iterable of splits, default=5
        The folds for "cv". An int keeps each of the ``groups`` given to ``fit`` on one side.
    max_start : {"auto", "all"} or int, default="auto"
        The most columns to start from. With n rows, "all" is n - 2, which no int exceeds. "auto"
        is that for a fixed size. When a criterion picks the size it is n / 2, since with more
        every criterion runs to a perfect fit on noise, unless more are plainly significant.
    allow_fewer : bool, default=False
        Accept X with fewer columns than ``n_features_to_select``, as :class:`PCTransform` may
        give on a small fold, instead of raising an error.

    Attributes
    ----------
    support_ : ndarray of bool, shape (n_features,)
    n_features_to_select_ : int
        The number of columns kept.
    elimination_order_ : ndarray of int, shape (n_features,)
        Every column, in the order dropped if none were kept. Those never started from come first.
    criterion_values_ : ndarray
        Entry k is the criterion of the model with k columns; for "pvalue", its largest p-value.
    coef_, pvalues_ : ndarray of shape (n_kept,)
        Of the kept columns, in their order in X. Selection makes p-values too small.
    intercept_ : float
    sigma_ : float
        The residual standard deviation of the kept model.

    Notes
    -----
    Where not all of the p columns can start, a stepwise screen first takes those that pass an
    F test corrected for the search. For a fixed size or "cv", forward selection fills the start.
    Otherwise pivoted QR does, without y, and "bic" and "aicc" charge ln p more for each column.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import SequentialBackwardSelector
    >>> X = np.random.default_rng(0).normal(size=(30, 6))
    >>> selector = SequentialBackwardSelector().fit(X, 2 * X[:, 1] - X[:, 4])
    >>> selector.get_support(indices=True), selector.coef_
    (array([1, 4]), array([ 2., -1.]))
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        criterion: Criterion = "bic",
        alpha: float = 0.05,
        cv: Any = 5,
        max_start: int | Literal["auto", "all"] = "auto",
        allow_fewer: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.criterion = criterion
        self.alpha = alpha
        self.cv = cv
        self.max_start = max_start
        self.allow_fewer = allow_fewer

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), default=None
            Each row's specimen, for ``criterion="cv"``. Metadata routing sends it here unasked.

        Returns
        -------
        self
        """
        self._check_parameters()
        X, y = validate_data(self, X, y, dtype=FLOATS, y_numeric=True, ensure_min_samples=2)
        y = y if y.dtype in FLOATS else y.astype(np.float64)
        wanted = self.n_features_to_select
        if wanted is not None and wanted > X.shape[1] and not self.allow_fewer:
            raise ValueError(f"n_features_to_select is {wanted}, but X has {X.shape[1]} feature(s)")

        path = self._eliminate(X, y)
        sigmas = np.sqrt(path.rss / (len(y) - 1 - np.arange(len(path.rss))))
        self.criterion_values_ = self._criterion(path, sigmas, X, y, groups)
        k = self.n_features_to_select_ = self._best_size(len(path.columns))

        unused = np.ones(X.shape[1], dtype=bool)
        unused[path.columns] = False
        self.elimination_order_ = np.concatenate([np.flatnonzero(unused), path.columns[::-1]])
        self.support_ = np.zeros(X.shape[1], dtype=bool)
        self.support_[path.columns[:k]] = True
        as_in_x = np.argsort(path.columns[:k])
        self.coef_ = path.coefficients[k, as_in_x]
        self.intercept_, self.sigma_ = float(path.intercepts[k]), float(sigmas[k])
        t = self.coef_ / (path.unit_errors[k, as_in_x] * self.sigma_)
        self.pvalues_ = _two_sided(t, len(y) - k - 1)
        return self

    def transform(self, X: Any) -> Any:
        """Return the kept columns of X."""
        check_is_fitted(self)
        if self.support_.any():
            return super().transform(X)
        return np.zeros_like(validate_data(self, X, reset=False)[:, :1])

    def inverse_transform(self, X: Any) -> Any:
        """Put the kept columns back in their places, with zeros between them."""
        check_is_fitted(self)
        if self.support_.any():
            return super().inverse_transform(X)
        return np.zeros((len(check_array(X)), self.n_features_in_))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the kept columns."""
        names = super().get_feature_names_out(input_features)
        return names if len(names) else np.array(["none"], dtype=object)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _check_parameters(self) -> None:
        check_number(
            self.n_features_to_select, "n_features_to_select", 1, whole=True, optional=True
        )
        check_choice(self.criterion, "criterion", get_args(Criterion))
        check_number(self.alpha, "alpha", 0, 1, exclusive=True)
        check_choice(self.allow_fewer, "allow_fewer", (True, False))
        if self.max_start not in ("auto", "all"):
            name, least = 'max_start, unless "auto" or "all",', self.n_features_to_select or 1
            check_number(self.max_start, name, least, whole=True)
        if isinstance(self.cv, str) or not (hasattr(self.cv, "split") or np.iterable(self.cv)):
            check_number(self.cv, "cv, unless a splitter or splits,", 2, whole=True, optional=True)

    def _eliminate(self, X: np.ndarray, y: np.ndarray) -> Elimination:
        most = max(len(y) - 2, 0)
        if not isinstance(self.max_start, str):
            most = min(most, int(self.max_start))
        is_fixed = self.n_features_to_select is not None
        n_start = min(most, len(y) // 2) if self.max_start == "auto" and not is_fixed else most
        return eliminate(X, y, n_start, most, greedy=is_fixed or self.criterion == "cv")

    def _criterion(
        self, path: Elimination, sigmas: np.ndarray, X: np.ndarray, y: np.ndarray, groups: Any
    ) -> np.ndarray:
        n, k = len(y), np.arange(len(path.rss))
        if self.criterion == "sigma":
            return sigmas
        if self.criterion == "cv":
            return self._held_out_errors(X, y, groups, k)
        if self.criterion == "pvalue":
            weakest_t = path.coefficients.diagonal(-1) / path.unit_errors.diagonal(-1) / sigmas[1:]
            return np.append(0, _two_sided(weakest_t, n - k[1:] - 1))
        n_parameters = k + 2  # with the intercept and the variance
        misfit = n * np.log(path.rss / n) + k * np.log(max(path.n_screened, 1))
        if self.criterion == "bic":
            return misfit + n_parameters * np.log(n)
        with np.errstate(divide="ignore"):
            return misfit + 2 * n_parameters * n / np.maximum(n - n_parameters - 1, 0)

    def _held_out_errors(
        self, X: np.ndarray, y: np.ndarray, groups: Any, sizes: np.ndarray
    ) -> np.ndarray:
        cv = 5 if self.cv is None else self.cv
        if groups is not None and isinstance(cv, Integral):
            groups = as_group_codes(groups, len(y))
            if not groups.any():
                raise ValueError('criterion="cv" needs at least 2 groups to hold one out; got 1')
            cv = GroupKFold(min(cv, groups.max() + 1))
        folds = []
        for train, test in check_cv(cv).split(X, y, groups):
            path = self._eliminate(X[train], y[train])
            predictions = X[test][:, path.columns] @ path.coefficients.T + path.intercepts
            reached = np.minimum(sizes, len(path.columns))  # a fold may have fewer to offer
            folds.append((predictions[:, reached] - y[test, np.newaxis]) ** 2)
        if not folds:
            raise ValueError("cv gave no splits; a generator serves one fit, so pass a list")
        errors = np.vstack(folds).mean(axis=0)
        noise = rounding_of(y[:, np.newaxis])[0] * float(np.abs(y).max()) / 2
        # Perfect fits tie, and the smallest wins.
        return np.maximum(errors, max(noise**2, 1e-20 * errors[0]))

    def _best_size(self, most: int) -> int:
        if self.n_features_to_select is not None:
            return min(int(self.n_features_to_select), most)
        if self.criterion == "pvalue":
            return int(np.flatnonzero(self.criterion_values_ <= self.alpha)[-1])
        return int(self.criterion_values_.argmin())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _two_sided(t: np.ndarray, degrees_of_freedom: Any) -> np.ndarray:
    return 2 * stdtr(degrees_of_freedom, -np.abs(t))
