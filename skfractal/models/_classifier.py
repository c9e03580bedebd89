"""Images in, classes out."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skfractal._images.collection import Images
from skfractal._parameters import MISSING_LABELS, check_choice, check_number
from skfractal.linear._ridge import as_weights
from skfractal.models._image_model import ImageModel, with_shared_passages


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
        classes, codes = np.unique(labels, return_inverse=True)
        weights = as_weights(1 if sample_weight is None else sample_weight, len(codes))
        training = self._measure(X, labels, groups, self._class_weights(classes)[codes] * weights)
        codes = codes[training.rows]
        if len(np.unique(codes)) < 2:
            raise ValueError(
                "a classifier needs images of at least 2 classes, with some weight; "
                f"got {len(np.unique(codes))} class(es)"
            )
        if self.class_weight == "balanced":
            totals = np.bincount(codes, training.weights)
            training = training._replace(weights=training.weights / totals[codes])
        members = (codes[:, np.newaxis] == np.arange(len(classes))).astype(float)
        learnt = self._learn(training, members, codes)
        wrong = learnt.held_out.argmax(axis=1) != codes[learnt.judged]
        self.held_out_error_ = float(self._mean_loss(training, learnt, wrong))
        if len(wrong):
            weights = training.weights[learnt.judged]
            learnt = learnt.times(_caution(learnt.held_out, weights / weights.mean(), wrong))
        else:  # nothing could be held out, so all the images count as one right answer
            logits = training.table @ learnt.coef.T + learnt.intercept
            learnt = learnt.times(_caution(logits, np.full(len(codes), 1 / len(codes)), False))
        self.classes_, self.kernel_ = classes, learnt.kernel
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
        return accuracy_score(
            y, self._from_table(self._features(X)[0]), sample_weight=sample_weight
        )

    def _class_weights(self, classes: np.ndarray) -> np.ndarray:
        given = self.class_weight
        if not isinstance(given, Mapping):
            check_choice(given, "class_weight", (None, "balanced"))
            return np.ones(len(classes))
        labels = classes.tolist()
        # A fold may lack a class, so a key is taken for a slip only if some class has no weight.
        if (unknown := given.keys() - set(labels)) and set(labels) - given.keys():
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}")
        for label, weight in given.items():
            check_number(weight, f"class_weight[{label!r}]", 0)
        return np.array([given.get(label, 1.0) for label in labels])

    def _from_table(self, table: np.ndarray, method: str = "predict") -> np.ndarray:
        logits = self._scores(table)
        if method == "predict_proba":
            return softmax(logits, axis=1)
        if method in ("decision_function", "response"):
            return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits
        if (unmeasured := np.isnan(logits).any(axis=1)).any():
            raise ValueError(
                f"Image {unmeasured.argmax()} could not be measured, so it has no label; "
                "predict_proba gives it NaN"
            )
        return self.classes_[logits.argmax(axis=1)]


def _as_labels(y: ArrayLike) -> np.ndarray:
    if y is None:
        raise ValueError("FractalClassifier requires y to be passed, but the target y is None")
    labels = column_or_1d(y, warn=True)
    if labels.dtype == object:
        missing = [not isinstance(label, str) and str(label) in MISSING_LABELS for label in labels]
        if any(missing):
            raise ValueError(f"y has no label in row {missing.index(True)}")
    if labels.dtype.kind == "f":
        check_classification_targets(labels)
    return labels


def _caution(logits: np.ndarray, weights: np.ndarray, wrong: np.ndarray | bool) -> np.ndarray:
    """Return the factor, at most 1, that leaves held-out logits no surer than they were right.

    By Laplace's rule, one more right answer and one more wrong one are counted, so that a few
    lucky images make no model sure.
    """
    accuracy = 1 - (np.sum(weights * wrong) + 1) / (weights.sum() + 2)
    factors = np.geomspace(1e-4, 1, 21)
    sureness = [softmax(factor * logits, axis=1).max(axis=1) @ weights for factor in factors]
    return np.interp(accuracy * weights.sum(), sureness, factors)
