"""Choosing the columns of a linear model of numbers or classes."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import gmean
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import BaseCrossValidator, GroupKFold, StratifiedKFold, check_cv
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from skfractal._parameters import as_group_codes, check_choice, check_number
from skfractal._storage import StoredEstimator
from skfractal.linear._elimination import Elimination, eliminate, wilks_pvalues
from skfractal.linear._rounding import FLOATS, rounding_of

Criterion = Literal["bic", "aicc", "sigma", "pvalue", "cv"]
Splits = Iterable[tuple[np.ndarray, np.ndarray]]
Target = Literal["auto", "classes", "numbers"]


@dataclass(eq=False, repr=False)
class SequentialBackwardSelector(SelectorMixin, StoredEstimator):
    """Drop columns from a least-squares fit one at a time, the least significant first.

    y may be a number, a class, or several of either. Classes and several targets are judged
    together by Wilks' lambda, as in stepwise discriminant analysis.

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
        The folds for "cv". An int keeps each of the ``groups`` given to ``fit`` on one side;
        without groups it spreads each class over the folds.
    max_start : {"auto", "all"} or int, default="auto"
        The most columns to start from. With n rows and m targets, "all" is n - m - 1, which no
        int exceeds. "auto" is that for a fixed size. When a criterion picks the size it is about
        half of that, since with more every criterion runs to a perfect fit on noise, unless more
        are plainly significant.
    allow_fewer : bool, default=False
        Accept X with fewer columns than ``n_features_to_select``, as :class:`PCTransform` may
        give on a small fold, instead of raising an error.
    target : {"auto", "classes", "numbers"}, default="auto"
        What y holds. "auto" takes text, bools and categoricals for classes, and so integers that
        run from 0 or 1 without a gap, unless no two are equal. Floats are numbers.

    Attributes
    ----------
    support_ : ndarray of bool, shape (n_features,)
    n_features_to_select_ : int
        The number of columns kept.
    elimination_order_ : ndarray of int, shape (n_features,)
        Every column, in the order dropped if none were kept. Those never started from come first.
    criterion_values_ : ndarray
        Entry k is the criterion of the model with k columns; for "pvalue", its largest p-value.
    classes_ : ndarray or None
        The classes, if y was one column of them. Each but the first is a target of 0 and 1.
    pvalues_ : ndarray of shape (n_kept,)
        Of the kept columns, in their order in X. Selection makes p-values too small.
    coef_ : ndarray of shape (n_kept,) or (n_targets, n_kept)
    intercept_ : float or ndarray of shape (n_targets,)
    sigma_ : float
        The residual standard deviation of the kept model.

    Notes
    -----
    With m targets, the m-th root of the determinant of their residuals' sums of squares and
    products takes the place of the RSS, also in ``sigma_`` and in the held-out error.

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
    >>> labels = np.array(["ductile", "brittle", "fatigue"] * 10)
    >>> X[labels == "brittle", 5] += 4
    >>> selector.fit(X, labels).get_support(indices=True)
    array([5])
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    n_features_to_select: int | None = None
    _: KW_ONLY
    criterion: Criterion = "bic"
    alpha: float = 0.05
    cv: int | BaseCrossValidator | Splits | None = 5
    max_start: int | Literal["auto", "all"] = "auto"
    allow_fewer: bool = False
    target: Target = "auto"

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose the columns.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        groups : array-like of shape (n_samples,), default=None
            Each row's specimen, for ``criterion="cv"``. Metadata routing sends it here unasked.

        Returns
        -------
        self
        """
        self._check_parameters()
        table, values = validate_data(
            self, X, y, dtype=FLOATS, multi_output=True, ensure_min_samples=2
        )
        Y, self.classes_ = _as_targets(y, self.target)
        (n, p), wanted = table.shape, self.n_features_to_select
        if wanted is not None and wanted > p and not self.allow_fewer:
            raise ValueError(f"n_features_to_select is {wanted}, but X has {p} feature(s)")

        path = self._eliminate(table, Y)
        if path.n_targets > max(n - 2, 1):
            raise ValueError(f"y has too many classes or targets to judge a column by {n} rows")
        if self.criterion == "cv":
            splits = self._splits(table, values, groups)
            self.criterion_values_ = self._held_out_errors(path, table, Y, splits)
        else:
            self.criterion_values_ = _fitted_criterion(self.criterion, path, n)
        k = self.n_features_to_select_ = self._best_size(len(path.columns))

        unused = np.delete(np.arange(p), path.columns)
        self.elimination_order_ = np.concatenate([unused, path.columns[::-1]])
        self.support_ = np.bincount(path.columns[:k], minlength=p) > 0

        as_in_x, freedom = np.argsort(path.columns[:k]), n - k - 1
        coefficients = path.to_scores[as_in_x, :k] @ path.slopes[:k]
        outputs = 0 if Y.shape[1] == 1 else slice(None)
        self.coef_ = coefficients.T[outputs]
        self.intercept_ = (path.y_means - path.x_means[as_in_x] @ coefficients)[outputs]
        self.sigma_ = float(np.sqrt(path.rss[k] / freedom))
        self.pvalues_ = wilks_pvalues(path.partial_lambdas[k, as_in_x], path.n_targets, 1, freedom)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the kept columns of X."""
        if self.get_support().any():
            return super().transform(X)
        return np.zeros_like(validate_data(self, X, reset=False)[:, :1])

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Put the kept columns back in their places, with zeros between them."""
        if self.get_support().any():
            return super().inverse_transform(X)
        return np.zeros((len(check_array(X)), self.n_features_in_))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names of the kept columns."""
        names = super().get_feature_names_out(input_features)
        return names if len(names) else np.array(["none"], dtype=object)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _check_parameters(self) -> None:
        wanted = self.n_features_to_select
        check_number(wanted, "n_features_to_select", 1, whole=True, optional=True)
        check_choice(self.criterion, "criterion", get_args(Criterion))
        check_number(self.alpha, "alpha", 0, 1, exclusive=True)
        check_choice(self.allow_fewer, "allow_fewer", (True, False))
        check_choice(self.target, "target", get_args(Target))
        if self.max_start not in ("auto", "all"):
            name = 'max_start, unless "auto" or "all",'
            check_number(self.max_start, name, wanted or 1, whole=True)
        if isinstance(self.cv, str) or not (hasattr(self.cv, "split") or np.iterable(self.cv)):
            check_number(self.cv, "cv, unless a splitter or splits,", 2, whole=True, optional=True)

    def _eliminate(self, X: np.ndarray, Y: np.ndarray) -> Elimination:
        most = len(X) if isinstance(self.max_start, str) else int(self.max_start)
        is_fixed = self.n_features_to_select is not None
        halve = self.max_start == "auto" and not is_fixed
        return eliminate(X, Y, most, halve=halve, greedy=is_fixed or self.criterion == "cv")

    def _splits(self, X: np.ndarray, y: np.ndarray, groups: ArrayLike | None) -> Splits:
        cv = 5 if self.cv is None else self.cv
        if self.classes_ is not None:
            y = np.unique(y.ravel(), return_inverse=True)[1]
        if isinstance(cv, Integral) and groups is not None:
            groups = as_group_codes(groups, len(y))
            if not groups.any():
                raise ValueError('criterion="cv" needs at least 2 groups to hold one out; got 1')
            cv = GroupKFold(min(cv, groups.max() + 1))
        elif isinstance(cv, Integral) and self.classes_ is not None:
            cv = StratifiedKFold(min(cv, np.bincount(y).max()))
        return check_cv(cv).split(X, y, groups)

    def _held_out_errors(
        self, whole: Elimination, X: np.ndarray, Y: np.ndarray, splits: Splits
    ) -> np.ndarray:
        """Return the held-out mean squared error at each size that ``whole`` reaches."""
        units = np.where(Y.any(axis=0), np.abs(Y).max(axis=0), 1).astype(np.float64)
        sizes, n_rows = np.arange(len(whole.rss)), 0
        products = np.zeros((len(sizes), len(units), len(units)))
        for train, test in splits:
            path = self._eliminate(X[train], Y[train])
            scores = (X[test][:, path.columns] - path.x_means) @ path.to_scores
            steps = scores.T[..., np.newaxis] * path.slopes[:, np.newaxis]  # (score, row, target)
            errors = np.vstack([[path.y_means - Y[test]], steps]).cumsum(axis=0) / units
            reached = np.minimum(sizes, len(path.columns))  # a fold may have fewer to offer
            products += (errors.swapaxes(1, 2) @ errors)[reached]
            n_rows += len(scores)
        if not n_rows:
            raise ValueError("cv gave no splits; a generator serves one fit, so pass a list")
        variances = np.linalg.eigvalsh(products / n_rows)[:, -whole.n_targets :]
        # Fits that are perfect to rounding tie, and the smallest wins.
        floor = max(rounding_of(Y).max() ** 2 / 4, 1e-20 * variances[0, -1])
        variances = np.maximum(variances, np.maximum(floor, 1e-14 * variances[:, -1:]))
        return gmean(variances, axis=1) * gmean(units) ** 2

    def _best_size(self, most: int) -> int:
        if self.n_features_to_select is not None:
            return min(int(self.n_features_to_select), most)
        if self.criterion == "pvalue":
            return int(np.flatnonzero(self.criterion_values_ <= self.alpha)[-1])
        return int(self.criterion_values_.argmin())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _as_targets(y: ArrayLike, kind: Target) -> tuple[np.ndarray, np.ndarray | None]:
    """Return y as a table of floats, and its classes if it is one column of them."""
    # The columns of a data frame are taken one by one, as each has a dtype of its own.
    frame: Any = y
    columns = [frame[name] for name in y.columns] if hasattr(y, "columns") else [y]
    targets, classes = [], None
    for given in columns:
        is_categorical = str(getattr(given, "dtype", "")) == "category"
        values = np.asarray(given)
        if values.dtype == object:
            if any(value is None or value in (np.inf, -np.inf) for value in values.flat):
                raise ValueError("y contains None or infinity")
            values = np.array(values.tolist())
        for column in values.reshape(len(values), -1).T:
            if kind == "classes" or (kind == "auto" and (is_categorical or _are_classes(column))):
                classes, codes = np.unique(column, return_inverse=True)
                targets.append(codes[:, np.newaxis] == np.arange(1, max(len(classes), 2)))
            else:
                targets.append(column if column.dtype in FLOATS else column.astype(np.float64))
    table = np.column_stack(targets)
    return table if table.dtype in FLOATS else table * 1.0, classes if len(targets) == 1 else None


def _are_classes(column: np.ndarray) -> bool:
    if column.dtype.kind not in "iu":
        return column.dtype.kind in "bSU"
    levels = np.unique(column)
    return levels[0] in (0, 1) and int(levels[-1] - levels[0]) + 1 == len(levels) < len(column)


def _fitted_criterion(criterion: Criterion, path: Elimination, n: int) -> np.ndarray:
    """Return a criterion of the fit to all n rows, for each number k of columns."""
    k, m = np.arange(len(path.rss)), path.n_targets
    if criterion == "sigma":
        return np.sqrt(path.rss / (n - k - 1))
    if criterion == "pvalue":
        return np.append(0, wilks_pvalues(path.partial_lambdas.diagonal(-1), m, 1, n - k[1:] - 1))
    n_parameters = m * (k + 1) + m * (m + 1) / 2  # with the intercepts and the covariance
    misfit = n * m * np.log(path.rss / n) + k * np.log(max(path.n_screened, 1))
    if criterion == "bic":
        return misfit + n_parameters * np.log(n)
    with np.errstate(divide="ignore"):
        return misfit + 2 * n_parameters * n / np.maximum(n - k - m - 2, 0)
