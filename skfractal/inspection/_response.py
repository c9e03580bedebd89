"""The numbers that an explanation accounts for: a model's scores, or its predictions."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted


def check_explainable(estimator: BaseEstimator) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "predict"):
        raise ValueError(f"estimator must be a fitted classifier or regressor; got {estimator!r}")
    check_is_fitted(estimator)
    if hasattr(estimator, "area_fractions") or hasattr(estimator, "anomaly_map"):
        raise ValueError("A segmenter or a detector has no one prediction to explain; see its maps")


def as_outputs(responses: ArrayLike, model: BaseEstimator) -> np.ndarray:
    """Return (row, output). A class's score counts only as it stands to the mean of all."""
    values = np.asarray(responses)
    if values.dtype.kind not in "buif":
        raise ValueError("The classifier needs decision_function or predict_proba to be explained")
    values = values.reshape(len(values), -1).astype(np.float64)
    if not hasattr(model, "classes_"):
        return values
    if values.shape[1] == 1:  # with two classes, the one score is the second's
        return np.hstack([-values, values])
    if values.shape[1] != len(model.classes_):
        raise ValueError("The classifier must give one score for each class to be explained")
    return values - values.mean(axis=1, keepdims=True)


def targets_of(model: BaseEstimator, n_outputs: int, chosen: Hashable = None) -> list:
    """Return a classifier's classes, or the numbers of a regressor's outputs; check a choice."""
    targets = np.asarray(getattr(model, "classes_", range(n_outputs))).tolist()
    if chosen is not None and chosen not in targets:
        raise ValueError(f"target must be one of {targets}; got {chosen!r}")
    return targets
