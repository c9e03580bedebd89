"""What FractalClassifier and FractalRegressor share: the way from images to scores."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_array, check_is_fitted

from skfractal._parameters import as_group_codes, check_choice, check_number
from skfractal._public import with_shared_doc
from skfractal._storage import StoredEstimator
from skfractal.features._fractal import FractalFeatures
from skfractal.linear._ridge import as_weights
from skfractal.models._familiarity import fine_columns, fit_cloud, outside, warn_of_unfamiliar
from skfractal.models._learning.learner import Learner, Learnt, curved_part
from skfractal.models._learning.views import Nuisance, can_take_views, measure_changes
from skfractal.models._rows import as_rows, n_rows

Ignore = Literal["auto"] | Nuisance | Collection[Nuisance]

with_shared_passages = with_shared_doc(
    shared_parameters="""\
extractor : transformer, default=None
    Turns images into features, and says how they are read. None is
    ``FractalFeatures(extended=True)``, which parameters like ``extractor__n_jobs`` also reach.
ignore : "auto" or collection of {"zoom", "tilt", "position"}, default="auto"
    What should not change a prediction: a zoom of 0.56 to 1.8, a squeeze to 0.7 one way, or seeing
    only a quarter of the image. "auto" ignores each unless held-out groups do clearly better
    without. Only this package's extractors, used directly on 2-D images, can ignore anything.
alpha : float, default=None
    The penalty, as a share of a feature's variance. None chooses it on held-out groups.
kernel : bool, default=True
    Whether to blend the linear model with a Gaussian kernel model, in the proportion that suits
    held-out groups. The kernel keeps the features of up to 4,000 training images.""",
    shared_attributes="""\
extractor_ : transformer
    The fitted extractor.
ignored_ : tuple of str
    What the model was made to ignore.
alpha_ : float
    The penalty in force.
kernel_ : dict or None
    The kernel model, if any was kept.
feature_cloud_ : dict
    Where the training features lie, for :meth:`flag_unfamiliar`.""",
)


class Training(NamedTuple):
    """The images that count: those that could be measured, and have some weight."""

    rows: np.ndarray
    images: list[Any]
    table: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None


class ImageModel(StoredEstimator):
    """An extractor, and a model of its features."""

    coef_: np.ndarray
    intercept_: Any

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        extractor: Any = None,
        *,
        ignore: Ignore = "auto",
        alpha: float | None = None,
        kernel: bool = True,
    ) -> None:
        self.extractor = extractor
        self.ignore = ignore
        self.alpha = alpha
        self.kernel = kernel

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those that begin ``extractor__`` also reach the default extractor."""
        nested = any(name.startswith("extractor__") for name in params)
        if nested and params.get("extractor", self.extractor) is None:
            params["extractor"] = _default_extractor()
        return super().set_params(**params)

    def flag_unfamiliar(self, X: Any) -> np.ndarray:
        """Tell which images are unlike the training images, so that predictions may be far off.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of bool, of shape (n_images,)
            Also true for an image that an extractor with ``on_error="nan"`` could not measure.
        """
        table = self._table(as_rows(X))
        return outside(self.feature_cloud_, table) | np.isnan(table).any(axis=1)

    @property
    def n_features_in_(self) -> int:
        """The length of a flattened image, if the model was fitted on such rows."""
        return self.extractor_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of a flattened image's columns, if the model was fitted on a DataFrame."""
        return self.extractor_.feature_names_in_

    def _nuisances(self) -> tuple[Nuisance, ...]:
        given = [self.ignore] if isinstance(self.ignore, str) else self.ignore
        names = list(given) if isinstance(given, Collection) else [given]
        if names == ["auto"]:
            return get_args(Nuisance) if can_take_views(self._unfitted_extractor()) else ()
        if not all(isinstance(name, str) and name in get_args(Nuisance) for name in names):
            raise ValueError(
                f'ignore must be "auto" or a collection of any of {get_args(Nuisance)}; '
                f"got {self.ignore!r}"
            )
        if names and not can_take_views(self._unfitted_extractor()):
            raise ValueError(
                f"ignore={self.ignore!r} needs one of skfractal's extractors of 2-D images; "
                f"got {self.extractor!r}"
            )
        return tuple(name for name in get_args(Nuisance) if name in names)

    def _unfitted_extractor(self) -> Any:
        return _default_extractor() if self.extractor is None else self.extractor

    def _measure(self, X: Any, y: np.ndarray, groups: Any, sample_weight: Any) -> Training:
        """Check everything that can be checked at once, and then fit the extractor."""
        check_number(self.alpha, "alpha", 0, optional=True)
        check_choice(self.kernel, "kernel", (False, True))
        extractor = self._unfitted_extractor()
        if isinstance(extractor, type) or not hasattr(extractor, "fit_transform"):
            raise ValueError(
                "extractor must be None or a transformer such as FractalFeatures(); "
                f"got {extractor!r}"
            )
        needs_views = bool(self._nuisances())
        X = as_rows(X)
        if n_rows(X) != len(y):
            raise ValueError(f"X has {n_rows(X)} images, but y has {len(y)} targets")
        weights = as_weights(sample_weight, len(y))
        weights = np.ones(len(y)) if weights is None else weights
        codes = None if groups is None else as_group_codes(groups, len(y))

        if self.__sklearn_is_fitted__():
            del self.coef_  # a fit that fails must not leave half of the last one
        self.extractor_ = clone(extractor)
        with config_context(transform_output="default"):
            table = self._checked(self.extractor_.fit_transform(X, y))
        rows = np.flatnonzero((weights > 0) & ~np.isnan(table).any(axis=1))
        images = self.extractor_._collect(X, reset=False) if needs_views else []
        return Training(
            rows,
            [images[row] for row in rows] if needs_views else [],
            table[rows],
            weights[rows],
            None if codes is None else np.unique(codes[rows], return_inverse=True)[1],
        )

    def _learn(self, training: Training, targets: np.ndarray, *, of_classes: bool) -> Learnt:
        _, images, table, weights, groups = training
        nuisances = self._nuisances()
        changes = measure_changes(self.extractor_, images, table, nuisances) if nuisances else {}
        learnt = Learner(table, targets, weights, groups, changes, of_classes=of_classes).learn(
            self.alpha,
            choose_nuisances=isinstance(self.ignore, str) and self.ignore == "auto",
            kernel=bool(self.kernel),
        )
        self.ignored_, self.alpha_ = learnt.choice
        self.kernel_ = learnt.kernel
        classes = targets.argmax(axis=1) if of_classes else None
        self.feature_cloud_ = fit_cloud(table, groups, classes, fine_columns(self.extractor_))
        return learnt

    def _table(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with config_context(transform_output="default"):
            return self._checked(self.extractor_.transform(X))

    def _checked(self, features: Any) -> np.ndarray:
        """Let a row be NaN only if the user asked for that in place of an error."""
        settings = self.extractor_.get_params().items()
        skips = any(name.endswith("on_error") and value == "nan" for name, value in settings)
        finite = "allow-nan" if skips else True
        return check_array(features, dtype=np.float64, ensure_all_finite=finite)

    def _from_images(self, X: Any, method: str) -> np.ndarray:
        """Answer for a public method, and warn its caller of unfamiliar images."""
        X = as_rows(X)
        table = self._table(X)
        warn_of_unfamiliar(outside(self.feature_cloud_, table), X, stacklevel=3)
        return self._from_table(table, method)

    def _from_table(self, table: np.ndarray, method: str = "predict") -> np.ndarray:
        """Return what a public method does for images with these features, with no warning."""
        raise NotImplementedError

    def _scores(self, table: np.ndarray) -> np.ndarray:
        scores = table @ np.atleast_2d(self.coef_).T + self.intercept_
        return scores if self.kernel_ is None else scores + curved_part(self.kernel_, table)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        extractor = self._unfitted_extractor()
        if isinstance(extractor, BaseEstimator):
            tags.input_tags = replace(get_tags(extractor).input_tags, sparse=False, allow_nan=False)
        return tags


def _default_extractor() -> FractalFeatures:
    return FractalFeatures(extended=True)
