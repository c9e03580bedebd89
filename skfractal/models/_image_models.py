"""FractalClassifier and FractalRegressor: an extractor, and a head learnt from its table."""

import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin, clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from skfractal._images.collection import Images
from skfractal._parameters import (
    MISSING_LABELS,
    as_group_codes,
    check_choice,
    check_number,
    with_shared_doc,
)
from skfractal.features._base import FeatureExtractor
from skfractal.features._fractal import FractalFeatures
from skfractal.linear._ridge import as_weights
from skfractal.models._familiarity import fine_columns, fit_familiarity
from skfractal.models._held_out import HeldOutModel, fit_spread, interval_around
from skfractal.models._learner import Learner, Learnt, kernel_values
from skfractal.models._parts import Step, image_readers, pass_on_settings, steps_of
from skfractal.models._rows import as_rows, check_one_each, take_rows
from skfractal.models._views import Nuisance, as_nuisances, measure_changes

with_shared_passages = with_shared_doc(
    shared_parameters="""\
extractor : transformer, default=None
    Turns images into features, and says how they are read. None is
    ``FractalFeatures(extended=True)``, which parameters like ``extractor__crop`` also reach. It
    may be a ``FeatureUnion`` or a ``ColumnTransformer``, to add other features to ours.
ignore : "auto" or collection of {"zoom", "tilt", "position"}, default="auto"
    What should not change a prediction: a zoom of 0.56 to 1.8, a squeeze to 0.7 one way, or seeing
    only a quarter of the image. "auto" ignores each unless held-out groups do clearly better
    without. Only this package's extractors, used directly on 2-D images, can ignore anything.
alpha : float, default=None
    The penalty, as a share of a feature's variance. None chooses it on held-out groups.
kernel : bool, default=True
    Whether to blend the linear model with a Gaussian kernel model, in the proportion that suits
    held-out groups. The kernel keeps the features of up to 4,000 training images.
n_jobs : int, default=None
    Threads for measuring images; -1 is every core. None leaves that to the extractor.
verbose : int, default=0
    Show progress bars if not 0.""",
    shared_attributes="""\
extractor_ : transformer
    The fitted extractor.
held_out_by_ : {"groups", "look-alikes"}
    What was held out to find the errors: the groups given, or clusters of images that look alike.
held_out_groups_ : ndarray of shape (n_images,)
    The number of each training image's group or cluster; −1 if the image did not count.
ignored_ : tuple of str
    What the model was made to ignore.
alpha_ : float
    The penalty in force.
kernel_ : dict or None
    The kernel model, if any was kept.
feature_cloud_ : dict
    Where the training features lie, for :meth:`flag_unfamiliar`.""",
)


@dataclass(eq=False, repr=False)
class ImageModel(HeldOutModel):
    """An extractor, and a model of its features."""

    extractor: BaseEstimator | None = None
    _: KW_ONLY
    ignore: Literal["auto"] | Nuisance | Collection[Nuisance] = "auto"
    alpha: float | None = None
    kernel: bool = True
    n_jobs: int | None = None
    verbose: int = 0

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def set_params(self, **params: object) -> Self:
        """Set parameters. Those that begin ``extractor__`` also reach the default extractor."""
        nested = any(name.startswith("extractor__") for name in params)
        if nested and params.get("extractor", self.extractor) is None:
            params["extractor"] = FractalFeatures(extended=True)
        super().set_params(**params)
        pass_on_settings(self, getattr(self, "extractor_", None), params)
        return self

    @property
    def n_features_in_(self) -> int:
        """The length of a flattened image, if the model was fitted on such rows."""
        return self.extractor_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of a flattened image's columns, if the model was fitted on a DataFrame."""
        return self.extractor_.feature_names_in_

    def _unfitted_extractor(self) -> BaseEstimator:
        return FractalFeatures(extended=True) if self.extractor is None else self.extractor

    def _fit(self, X: Images, y: np.ndarray, groups: ArrayLike | None, weight: ArrayLike) -> Learnt:
        """Check all that can be checked at once, and then fit the extractor and the head."""
        check_number(self.alpha, "alpha", 0, optional=True)
        check_choice(self.kernel, "kernel", (False, True))
        extractor, X = self._unfitted_extractor(), as_rows(X)
        if isinstance(extractor, type) or not hasattr(extractor, "fit_transform"):
            raise ValueError(f"extractor must be None or a transformer; got {extractor!r}")
        nuisances = as_nuisances(self.ignore, extractor)
        check_one_each(X, y, "targets")
        codes = None if groups is None else as_group_codes(groups, len(y))
        weights = np.asarray(as_weights(weight, len(y)))

        self.__dict__.pop("coef_", None)  # a fit that fails must not leave half of the last one
        self.extractor_ = clone(extractor)
        pass_on_settings(self, self.extractor_)
        table = self._table(partial(self.extractor_.fit_transform, y=y), X)
        rows = np.flatnonzero((weights > 0) & ~np.isnan(table).any(axis=1))
        table, (targets, weights, classes) = table[rows], self._targets(y, weights, rows)
        if (count := len(np.unique(table.sum(axis=1)))) < 2:
            raise ValueError(f"X needs 2 images that differ and have weight; got {count} sample")
        codes = None if codes is None else np.unique(codes[rows], return_inverse=True)[1]
        by_groups = codes is not None and _can_hold_out(codes, classes)
        changes = measure_changes(self.extractor_, X, rows, table, nuisances)
        drops_views = isinstance(self.ignore, str) and self.ignore == "auto"
        learner = Learner(table, targets, weights, changes)
        learnt = learner.learn(codes if by_groups else None, self.alpha, drops_views, self.kernel)

        (self.ignored_, self.alpha_), self.kernel_ = learnt.choice, learnt.kernel
        self.held_out_by_ = "groups" if by_groups else "look-alikes"
        self.held_out_groups_ = np.full(len(y), -1)
        self.held_out_groups_[rows] = learnt.groups
        self.feature_cloud_ = fit_familiarity(table, codes, classes, fine_columns(self.extractor_))
        is_known = by_groups or groups is None
        return learnt if is_known else learnt._replace(loss=learnt.loss * np.nan)

    def _targets(self, y: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> tuple:
        """Return the targets of the rows that count, their weights, and any classes."""
        return y.reshape(len(y), -1)[rows], weights[rows], None

    def _features(self, X: Images) -> tuple[np.ndarray, Images]:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # which takes as long as a small image
        X = as_rows(X, self.extractor_)
        return self._table(self.extractor_.transform, X), X

    def _table(self, extract: Callable[[Images], ArrayLike], X: Images) -> np.ndarray:
        """Give a row of NaN if ``on_error="nan"`` skips its image, and refuse any other NaN."""
        if isinstance(self.extractor_, FeatureExtractor):
            return np.asarray(extract(X))
        with config_context(transform_output="default"):
            table = check_array(extract(X), True, dtype=np.float64, ensure_all_finite="allow-nan")
        table = table if isinstance(table, np.ndarray) else table.toarray()
        if not (gaps := np.flatnonzero(np.isnan(table).any(axis=1))).size:
            return table
        strict = deepcopy(self.extractor_)
        for reader in image_readers(strict):
            reader.__dict__.update(on_error="raise", verbose=0)
        for row in gaps:
            try:
                strict.transform(take_rows(X, np.array([row])))
            except (ValueError, OSError):
                continue
            raise ValueError(
                f"Row {row} has NaN in feature {np.isnan(table[row]).argmax()}, and no bad image "
                "is the cause. Fill the gaps in its other columns, as SimpleImputer does."
            )
        return np.where(np.isnan(table).any(axis=1, keepdims=True), np.nan, table)

    def _from_images(self, X: Images, method: str) -> np.ndarray:
        """Answer for a public method, and warn its caller of unfamiliar images."""
        table, X = self._features(X)
        self._warn_of_unfamiliar(table, X, stacklevel=3)
        return self._from_table(table, method)

    def _from_table(self, table: np.ndarray, method: str = "predict") -> np.ndarray:
        """Return what a public method does for images with these features, with no warning."""
        scores = table @ np.atleast_2d(self.coef_).T + self.intercept_
        if self.kernel_ is not None:
            scores += kernel_values(self.kernel_, table)
        return scores.reshape(len(table), *self.coef_.shape[:-1])

    def __skfractal_steps__(self, method: str) -> list[Step]:
        return [
            *steps_of(self.extractor_, "transform"),
            Step(partial(np.asarray, dtype=np.float64), takes_features=True),
            Step(partial(self._from_table, method=method), self),
        ]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(extractor := self._unfitted_extractor(), BaseEstimator):
            tags.input_tags = replace(get_tags(extractor).input_tags, sparse=False, allow_nan=False)
        return tags


@with_shared_passages
@dataclass(eq=False, repr=False, kw_only=True)
class FractalClassifier(ClassifierMixin, ImageModel):
    """Classify images by their texture, with no tuning and no pretrained weights.

    The features go to linear discriminants [1]_, whose covariance is shrunk and also holds how the
    features move when training images are zoomed, tilted and cut. A kernel model is blended in.
    What to ignore, the penalty, the blend and the calibration of the probabilities [2]_ are all
    settled on groups of images that were held out.

    Parameters
    ----------
    {shared_parameters}
    class_weight : dict or "balanced", default=None
        A weight for each label, which multiplies ``sample_weight``. "balanced" makes every class
        count equally, and so gives probabilities as if all were equally common.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    held_out_error_ : float
        The weighted share of wrong labels on held-out groups, of those whose class another group
        has; NaN if most have no such group. It is a little optimistic, since it also guided the
        choices. On look-alikes it errs high if the images are independent.
    coef_ : ndarray of shape (n_classes, n_features)
    intercept_ : ndarray of shape (n_classes,)
        The linear part of each class's logit, which is all of it with ``kernel=False``.
    {shared_attributes}

    See Also
    --------
    FractalRegressor : The same for numbers.

    References
    ----------
    .. [1] Friedman, "Regularized discriminant analysis", Journal of the American Statistical
           Association 84 (1989), 165-175.
    .. [2] Guo, Pleiss, Sun and Weinberger, "On calibration of modern neural networks", ICML (2017).

    Examples
    --------
    >>> from skfractal import FractalClassifier
    >>> from skfractal.datasets import make_fbm_surface
    >>> hurst = [0.2, 0.8] * 10
    >>> surfaces = [make_fbm_surface((48, 48), h, random_state=i) for i, h in enumerate(hurst)]
    >>> model = FractalClassifier().fit(surfaces[:18], ["rough", "smooth"] * 9)
    >>> model.predict(surfaces[18:]).tolist()
    ['rough', 'smooth']
    """

    class_weight: Mapping[Hashable, float] | Literal["balanced"] | None = None

    def fit(
        self,
        X: Images,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Measure the images and views of them, and fit the model.

        Parameters
        ----------
        X : collection of images
            In any form that the extractor takes.
        y : array-like of shape (n_images,)
            Labels of any kind. A class may have a single image.
        groups : array-like of shape (n_images,), default=None
            Each image's specimen. Without them, clusters of images that look alike are held out in
            their place. Metadata routing sends them here unasked.
        sample_weight : array-like of shape (n_images,), default=None
            Only their ratios matter.

        Returns
        -------
        self
        """
        labels = _as_labels(y)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        weights = as_weights(1 if sample_weight is None else sample_weight, len(codes))
        learnt = self._fit(X, labels, groups, self._class_weights()[codes] * weights)
        self.held_out_error_ = float(learnt.loss)
        self.intercept_, self.coef_ = learnt.intercept, learnt.coef
        return self

    def predict(self, X: Images) -> np.ndarray:
        """Return the most probable label of each image, and warn of unfamiliar ones."""
        return self._from_images(X, "predict")

    def predict_proba(self, X: Images) -> np.ndarray:
        """Return calibrated probabilities, with a column for each of ``classes_``."""
        return self._from_images(X, "predict_proba")

    def decision_function(self, X: Images) -> np.ndarray:
        """Return each class's logit; for two classes, the log odds of the second."""
        return self._from_images(X, "decision_function")

    def score(self, X: Images, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of right labels, with no warning of unfamiliar images."""
        predicted = self._from_table(self._features(X)[0])
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def _targets(self, y: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> tuple:
        codes, weights = np.searchsorted(self.classes_, y[rows]), weights[rows]
        if (count := len(np.unique(codes))) < 2:
            raise ValueError(f"X needs at least 2 classes with some weight; got {count} class(es)")
        if self.class_weight == "balanced":
            weights = weights / np.bincount(codes, weights)[codes]
        return codes[:, np.newaxis] == np.arange(len(self.classes_)), weights, codes

    def _class_weights(self) -> np.ndarray:
        given, labels = self.class_weight, self.classes_.tolist()
        if not isinstance(given, Mapping):
            check_choice(given, "class_weight", (None, "balanced"))
            given = {}
        # A fold may lack a class, so a key is taken for a slip only if some class has no weight.
        if (unknown := given.keys() - set(labels)) and set(labels) - given.keys():
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}")
        for label, weight in given.items():
            check_number(weight, f"class_weight[{label!r}]", 0)
        return np.array([given.get(label, 1.0) for label in labels])

    def _from_table(self, table: np.ndarray, method: str = "predict") -> np.ndarray:
        logits = super()._from_table(table)
        if method == "predict_proba":
            return softmax(logits, axis=1)
        if method in ("decision_function", "response"):
            return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits
        if (unmeasured := np.isnan(logits).any(axis=1)).any():
            raise ValueError(f"Image {unmeasured.argmax()} could not be measured, and has no label")
        return self.classes_[logits.argmax(axis=1)]


@with_shared_passages
class FractalRegressor(MultiOutputMixin, RegressorMixin, ImageModel):
    """Predict numbers from the texture of images, with no tuning and no pretrained weights.

    The features go to a ridge regression, which is also penalised for what changes when training
    images are zoomed, tilted and cut. A kernel model is blended in. What to ignore, the penalty,
    the blend and the width of the intervals are all settled on groups of images that were held out.
    Several outputs share the first two.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    held_out_error_ : float or ndarray of shape (n_outputs,)
        The weighted root mean square error on held-out groups, in the units of y. It is a little
        optimistic, since it also guided the choices. On look-alikes it errs high if the images are
        independent. NaN if all images are of one group.
    coef_ : ndarray of shape (n_features,) or (n_outputs, n_features)
    intercept_ : float or ndarray of shape (n_outputs,)
        The linear part of the prediction, which is all of it with ``kernel=False``.
    spread_ : dict
        The distribution of errors, for :meth:`predict_interval`.
    {shared_attributes}

    See Also
    --------
    FractalClassifier : The same for classes.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import FractalRegressor
    >>> from skfractal.datasets import make_fbm_surface
    >>> hurst = np.linspace(0.1, 0.9, 30)
    >>> surfaces = [make_fbm_surface((64, 64), h, random_state=i) for i, h in enumerate(hurst)]
    >>> model = FractalRegressor().fit(surfaces, hurst)
    >>> new = [make_fbm_surface((64, 64), 0.5, random_state=99)]
    >>> model.predict(new).round(1)
    array([0.5])
    >>> model.predict_interval(new).shape
    (1, 2)
    """

    def fit(
        self,
        X: Images,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Measure the images and views of them, and fit the model.

        Parameters
        ----------
        X : collection of images
            In any form that the extractor takes.
        y : array-like of shape (n_images,) or (n_images, n_outputs)
        groups : array-like of shape (n_images,), default=None
            Each image's specimen. Without them, clusters of images that look alike are held out in
            their place. Metadata routing sends them here unasked.
        sample_weight : array-like of shape (n_images,), default=None
            Only their ratios matter. The intervals count every image with some weight alike.

        Returns
        -------
        self
        """
        if y is None:
            raise ValueError("FractalRegressor requires y to be passed, but the target y is None")
        targets = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        learnt = self._fit(X, targets, groups, 1 if sample_weight is None else sample_weight)
        outputs = slice(None) if targets.ndim > 1 else 0
        self.held_out_error_ = np.sqrt(learnt.loss[outputs])
        # The penalty and the blend were chosen to suit these errors, which a few specimens flatter.
        count = learnt.groups.max() + 1 if self.held_out_by_ == "groups" else len(learnt.groups)
        self.spread_ = fit_spread(learnt.errors[:, outputs], learnt.groups, optimism=1 + 2 / count)
        self.intercept_, self.coef_ = learnt.intercept[outputs], learnt.coef[outputs]
        return self

    def predict(self, X: Images) -> np.ndarray:
        """Return each image's prediction, shaped as y was, and warn of unfamiliar images."""
        return self._from_images(X, "predict")

    def predict_interval(self, X: Images, coverage: float = 0.9) -> np.ndarray:
        """Return bounds that should hold the target of an image from a new specimen.

        Parameters
        ----------
        X : collection of images
        coverage : float, default=0.9
            The share of images whose target should lie inside, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_images, 2) or (n_images, n_outputs, 2)
            The lower and the upper bound.
        """
        return interval_around(self._from_images(X, "predict"), self.spread_, coverage)

    def score(self, X: Images, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², with no warning of unfamiliar images."""
        return r2_score(y, self._from_table(self._features(X)[0]), sample_weight=sample_weight)


def _can_hold_out(groups: np.ndarray, classes: np.ndarray | None) -> bool:
    """Tell whether most rows have another group of their class, and warn of any that have none."""
    codes = np.zeros_like(groups) if classes is None else classes
    is_alone = np.bincount(np.unique([codes, groups], axis=1)[0]) == 1
    can = np.mean(is_alone[codes]) < 0.5
    if is_alone.any():
        whose = "" if classes is None else f" of each of {is_alone.sum()} class(es)"
        warnings.warn(
            f"The images{whose} are all of one group, so their error on a new group cannot be "
            f"known, and the model may be too sure of itself. held_out_error_ "
            f"{'leaves them out' if can else 'is NaN'}.",
            stacklevel=4,
        )
    return bool(can)


def _as_labels(y: ArrayLike) -> np.ndarray:
    labels = column_or_1d(y, warn=True)
    if labels.dtype == object:
        missing = [not isinstance(label, str) and str(label) in MISSING_LABELS for label in labels]
        if any(missing):
            raise ValueError(f"y has no label in row {missing.index(True)}")
    if labels.dtype.kind == "f":
        check_classification_targets(labels)
    return labels
