"""Images in, classes out."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skfractal._parameters import MISSING_LABELS, check_choice, check_number
from skfractal.linear._ridge import as_weights
from skfractal.models._image_model import Ignore, ImageModel, with_shared_passages


@with_shared_passages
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
        has. NaN if there are none. It is a little optimistic, since it also guided the choices.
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

    def __init__(
        self,
        extractor: Any = None,
        *,
        ignore: Ignore = "auto",
        alpha: float | None = None,
        kernel: bool = True,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
    ) -> None:
        super().__init__(extractor, ignore=ignore, alpha=alpha, kernel=kernel)
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Measure the images and views of them, and fit the model.

        Parameters
        ----------
        X : collection of images
            In any form that the extractor takes.
        y : array-like of shape (n_images,)
            Labels of any kind. A class may have a single image.
        groups : array-like of shape (n_images,), default=None
            Each image's specimen. Without them, or if most classes have only one, images are held
            out singly. Metadata routing sends them here unasked.
        sample_weight : array-like of shape (n_images,), default=None
            Only their ratios matter.

        Returns
        -------
        self
        """
        labels = _as_labels(y)
        classes, codes = np.unique(labels, return_inverse=True)
        class_weights = self._class_weights(classes)
        training = self._measure(X, labels, groups, _weighted(sample_weight, class_weights[codes]))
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
        learnt = self._learn(training, members, of_classes=True)
        wrong, weights = (
            learnt.held_out.argmax(axis=1) != codes[learnt.judged],
            training.weights[learnt.judged],
        )
        self.held_out_error_ = float(np.average(wrong, weights=weights)) if len(wrong) else np.nan
        self.classes_, self.intercept_, self.coef_ = classes, learnt.intercept, learnt.coef
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable label of each image, and warn of unfamiliar ones."""
        return self._from_images(X, "predict")

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return calibrated probabilities, with a column for each of ``classes_``."""
        return self._from_images(X, "predict_proba")

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's logit; for two classes, the log odds of the second."""
        return self._from_images(X, "decision_function")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of right labels, with no warning of unfamiliar images."""
        return accuracy_score(y, self._from_table(self._table(X)), sample_weight=sample_weight)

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
        if method == "decision_function":
            return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits
        if (unmeasured := np.isnan(logits).any(axis=1)).any():
            raise ValueError(
                f"Image {unmeasured.argmax()} could not be measured, so it has no label; "
                "predict_proba gives it NaN"
            )
        return self.classes_[logits.argmax(axis=1)]


def _as_labels(y: Any) -> np.ndarray:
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


def _weighted(sample_weight: Any, factors: np.ndarray) -> np.ndarray:
    weights = as_weights(sample_weight, len(factors))
    return factors if weights is None else weights * factors
