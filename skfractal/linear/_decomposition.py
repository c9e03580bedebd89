"""The principal component transform."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from skfractal._parameters import check_choice, check_number
from skfractal._storage import StoredEstimator
from skfractal.linear._rounding import FLOATS, rounding_of


@dataclass(eq=False, repr=False)
class PCTransform(TransformerMixin, StoredEstimator):
    """Principal components, down to the last one that is more than rounding noise.

    Unlike :class:`sklearn.decomposition.PCA`, it always takes the full SVD and drops the empty
    components, which whitening would blow up and selection would fit. If no column varies, the
    output is one column of zeros, from which a later step predicts the mean.

    Parameters
    ----------
    n_components : int or float, default=None
        Keep at most this many or, if between 0 and 1, the fewest that explain this share of the
        variance. None keeps all.
    standardize : bool, default=False
        Scale each column to unit variance first.
    whiten : bool, default=False
        Scale each component to unit variance.
    tol : float, default=1e-8
        Drop components whose singular value is under this share of the first. Those within the
        rounding of the columns that they are made of, as in float32, are dropped in any case.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    n_components_ : int
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
        One value for each component.
    mean_, scale_ : ndarray of shape (n_features,)
        What is subtracted from each column, and what it is then divided by.

    Examples
    --------
    >>> from skfractal import PCTransform
    >>> on_a_line = [[0, 0], [3, 4], [6, 8]]
    >>> pct = PCTransform().fit(on_a_line)
    >>> pct.transform([[9, 12]]), pct.explained_variance_ratio_
    (array([[10.]]), array([1.]))
    """

    n_components: float | None = None
    _: KW_ONLY
    standardize: bool = False
    whiten: bool = False
    tol: float = 1e-8

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Find the components of X."""
        self._check_parameters()
        table = validate_data(self, X, dtype=FLOATS)
        noise = rounding_of(table) * np.abs(table).max(axis=0)
        table = table.astype(np.float64, copy=False)
        self.mean_, self.scale_ = table.mean(axis=0), np.ones(table.shape[1])
        varies = np.ptp(table, axis=0) > 2 * noise
        centred = (table - self.mean_).compress(varies, axis=1)
        if self.standardize and varies.any():
            self.scale_[varies] = centred.std(axis=0, ddof=1)
            centred /= self.scale_[varies]

        singular, ratios, directions = self._decompose(centred, (noise / self.scale_)[varies])
        most = self.n_components or len(singular)
        if most < 1:  # a share of the variance
            most = int(np.searchsorted(ratios.cumsum(), most)) + 1
        k = self.n_components_ = min(len(singular), int(most))
        self.components_ = np.zeros((k, table.shape[1]))
        self.components_[:, varies] = directions[:k]
        self.singular_values_, self.explained_variance_ratio_ = singular[:k], ratios[:k]
        self.explained_variance_ = self.singular_values_**2 / max(len(table) - 1, 1)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the coordinates of X along the components."""
        check_is_fitted(self)
        centred = validate_data(self, X, reset=False, dtype=np.float64) - self.mean_
        return (centred / self.scale_) @ self.components_.T / self._score_scale()

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return the points that have these coordinates."""
        check_is_fitted(self)
        scores = check_array(X, dtype=np.float64)
        if scores.shape[1] != self.n_components_:
            raise ValueError(f"X has {scores.shape[1]} columns for {self.n_components_} components")
        return (scores * self._score_scale()) @ self.components_ * self.scale_ + self.mean_

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the names pc1, pc2, and so on."""
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks them
        return np.array([f"pc{i + 1}" for i in range(self.n_components_)], dtype=object)

    def _decompose(self, centred: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the singular values, variance ratios and directions that are not rounding."""
        if centred.size:
            pca = PCA(svd_solver="full", copy=False).fit(centred)
            singular, directions = pca.singular_values_, pca.components_
            # An n × p table of unit noise has singular values up to √n + √p, and ``noise`` is over
            # three standard deviations of the rounding.
            rounding = np.linalg.norm(directions * noise, axis=1) * np.sqrt(centred.shape).sum() / 2
            is_real = singular > np.maximum(self.tol * singular[0], rounding)
            is_real[len(centred) - 1 :] = False
            if is_real.any():
                ratios = pca.explained_variance_ratio_
                return singular[is_real], ratios[is_real], directions[is_real]
        return np.zeros(1), np.zeros(1), np.zeros((1, centred.shape[1]))

    def _check_parameters(self) -> None:
        if not (isinstance(self.n_components, float) and 0 < self.n_components < 1):
            name = "n_components, unless a share between 0 and 1,"
            check_number(self.n_components, name, 1, whole=True, optional=True)
        check_choice(self.standardize, "standardize", (True, False))
        check_choice(self.whiten, "whiten", (True, False))
        check_number(self.tol, "tol", 0, 1)

    def _score_scale(self) -> np.ndarray | float:
        whitens = self.whiten and self.explained_variance_.all()
        return np.sqrt(self.explained_variance_) if whitens else 1.0
