"""What FractalClassifier and FractalRegressor share: the way from images to scores."""

import warnings
from collections.abc import Collection
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_array, check_is_fitted

from skfractal._images.collection import Images
from skfractal._images.estimator import images_of
from skfractal._parameters import as_group_codes, check_choice, check_number
from skfractal._public import with_shared_doc
from skfractal.features._base import FeatureExtractor
from skfractal.features._fractal import FractalFeatures
from skfractal.models._familiarity import fine_columns, fit_familiarity, look_alike_clusters
from skfractal.models._held_out import HeldOutModel
from skfractal.models._learner import Learner, Learnt, kernel_scores
from skfractal.models._parts import Step, image_readers, pass_on_settings, steps_of
from skfractal.models._rows import as_rows, for_one_pass, n_rows, take_rows
from skfractal.models._views import Nuisance, can_take_views, measure_changes

# Clusters of these sizes are about as hard to predict as new specimens of steel.
_CLUSTER_OF_A_CLASS, _CLUSTER_OF_NUMBERS = 5, 10
_LEAST_CLUSTERS = 10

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


class Training(NamedTuple):
    """X, and which of its rows count: those that could be measured, and have some weight."""

    X: Images
    rows: np.ndarray
    table: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None


@dataclass(eq=False, repr=False)
class ImageModel(HeldOutModel):
    """An extractor, and a model of its features."""

    extractor: TransformerMixin | None = None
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

    def _unfitted_extractor(self) -> TransformerMixin:
        return FractalFeatures(extended=True) if self.extractor is None else self.extractor

    def _measure(
        self, X: Images, y: np.ndarray, groups: ArrayLike | None, weights: np.ndarray | None
    ) -> Training:
        """Check everything that can be checked at once, and then fit the extractor."""
        check_number(self.alpha, "alpha", 0, optional=True)
        check_choice(self.kernel, "kernel", (False, True))
        extractor = self._unfitted_extractor()
        if isinstance(extractor, type) or not hasattr(extractor, "fit_transform"):
            raise ValueError(
                "extractor must be None or a transformer such as FractalFeatures(); "
                f"got {extractor!r}"
            )
        self._nuisances()
        X = as_rows(X)
        if n_rows(X) != len(y):
            raise ValueError(f"X has {n_rows(X)} images, but y has {len(y)} targets")
        weights = np.ones(len(y)) if weights is None else weights
        codes = None if groups is None else as_group_codes(groups, len(y))

        vars(self).pop("coef_", None)  # a fit that fails must not leave half of the last one
        self.extractor_ = clone(extractor)
        pass_on_settings(self, self.extractor_)
        with config_context(transform_output="default"):
            table = self._as_table(self.extractor_.fit_transform(X, y), X)
        rows = np.flatnonzero((weights > 0) & ~np.isnan(table).any(axis=1))
        codes = None if codes is None else np.unique(codes[rows], return_inverse=True)[1]
        return Training(X, rows, table[rows], weights[rows], codes)

    def _learn(self, training: Training, targets: np.ndarray, classes: np.ndarray | None) -> Learnt:
        """Fit the head, and find its scores on held-out groups or else on look-alikes."""
        X, rows, table, weights, groups = training
        changes = {}
        if nuisances := self._nuisances():
            images = images_of(self.extractor_, X)
            changes = measure_changes(self.extractor_, images, rows, table, nuisances)
        if groups is not None and not _can_hold_out(groups, classes):
            groups = None
        # Copies of an image stay together, or they would vouch for each other.
        _, distinct, singles = np.unique(table.sum(axis=1), return_index=True, return_inverse=True)
        learner = partial(
            Learner, table, targets, weights, changes=changes, of_classes=classes is not None
        )
        learnt = learner(singles if groups is None else groups).learn(
            self.alpha,
            choose_nuisances=isinstance(self.ignore, str) and self.ignore == "auto",
            kernel=bool(self.kernel),
        )
        self.held_out_by_ = "look-alikes" if groups is None else "groups"
        if groups is None:
            # Clusters show the error on new specimens, but single images make the better choices.
            of_distinct = None if classes is None else classes[distinct]
            groups = _look_alikes(table[distinct], targets[distinct], of_distinct)[singles]
            if groups.max() < singles.max():
                learnt = learner(groups).judge(learnt)

        self.held_out_groups_ = np.full(n_rows(X), -1)
        self.held_out_groups_[rows] = groups
        self.ignored_, self.alpha_ = learnt.choice
        fine = fine_columns(self.extractor_)
        self.feature_cloud_ = fit_familiarity(table, training.groups, classes, fine)
        return learnt

    def _mean_loss(self, training: Training, learnt: Learnt, losses: np.ndarray) -> np.ndarray:
        """Average over the rows that were held out. NaN if the groups given could not be."""
        if not len(losses) or (training.groups is not None and self.held_out_by_ != "groups"):
            return np.full(losses.shape[1:], np.nan)[()]
        return np.average(losses, axis=0, weights=training.weights[learnt.judged])

    def _features(self, X: Images) -> tuple[np.ndarray, Images]:
        check_is_fitted(self)
        images, X = for_one_pass(X, self.extractor_)
        with config_context(transform_output="default"):
            return self._as_table(self.extractor_.transform(images), X), X

    def _as_table(self, features: ArrayLike, X: Images) -> np.ndarray:
        """Make a row NaN if ``on_error="nan"`` skipped its image, and refuse any other NaN."""
        if isinstance(self.extractor_, FeatureExtractor):
            return np.asarray(features)
        features = features.toarray() if hasattr(features, "toarray") else features
        table = check_array(features, dtype=np.float64, ensure_all_finite="allow-nan")
        if not (gaps := np.isnan(table).any(axis=1)).any():
            return table
        strict = deepcopy(self.extractor_)
        for reader in image_readers(strict):
            vars(reader).update(on_error="raise", verbose=0)
        for row in np.flatnonzero(gaps):
            try:
                strict.transform(take_rows(X, np.array([row])))
            except (ValueError, OSError):
                continue
            raise ValueError(
                f"Row {row} has NaN in feature {np.isnan(table[row]).argmax()}, and no bad image "
                "is the cause. Fill the gaps in its other columns, as SimpleImputer does."
            )
        return np.where(gaps[:, np.newaxis], np.nan, table)

    def _from_images(self, X: Images, method: str) -> np.ndarray:
        """Answer for a public method, and warn its caller of unfamiliar images."""
        table, X = self._features(X)
        self._warn_of_unfamiliar(table, X, stacklevel=3)
        return self._from_table(table, method)

    def _from_table(self, table: np.ndarray, method: str = "predict") -> np.ndarray:
        """Return what a public method does for images with these features, with no warning."""
        raise NotImplementedError

    def _scores(self, table: np.ndarray) -> np.ndarray:
        scores = table @ np.atleast_2d(self.coef_).T + self.intercept_
        return scores if self.kernel_ is None else scores + kernel_scores(self.kernel_, table)

    def __skfractal_steps__(self, method: str) -> list[Step]:
        check_is_fitted(self)
        return [
            *steps_of(self.extractor_, "transform"),
            Step(partial(np.asarray, dtype=np.float64), takes_features=True),
            Step(partial(self._from_table, method=method), self),
        ]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        extractor = self._unfitted_extractor()
        if isinstance(extractor, BaseEstimator):
            tags.input_tags = replace(get_tags(extractor).input_tags, sparse=False, allow_nan=False)
        return tags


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


def _look_alikes(table: np.ndarray, targets: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Number clusters of images that look alike in what the target does not explain.

    Clusters of like targets would make each fold extrapolate, as no new specimen does.
    """
    trend = np.vander(targets[:, 0], 3) if classes is None else targets
    residuals = table - trend @ (np.linalg.pinv(trend) @ table)
    size = _CLUSTER_OF_NUMBERS if classes is None else _CLUSTER_OF_A_CLASS
    clusters = look_alike_clusters(residuals, classes, size, _LEAST_CLUSTERS)
    return np.unique(clusters, return_inverse=True)[1]
