"""Reduce the hundreds of columns of a window to a score for each class."""

import numpy as np
from sklearn.linear_model import Ridge

Scorer = dict[str, np.ndarray]

_PENALTY = 0.1
_LEAST_SPREAD = 1e-3


def fit_scorer(table: np.ndarray, codes: np.ndarray, kept: np.ndarray) -> Scorer:
    """Fit a ridge to the classes, which spans their linear discriminants.

    The columns that are flagged as ``kept`` follow the scores as they are.
    """
    mean = table.mean(axis=0, dtype=np.float64).astype(np.float32)
    spread = (table - mean).std(axis=0) + _LEAST_SPREAD
    standard = (table - mean) / spread
    furthest = _squared_distances(standard).max()
    classes = np.eye(codes.max() + 1, dtype=np.float32)[codes]
    ridge = Ridge(_PENALTY * len(table), copy_X=False).fit(standard, classes)
    weights = np.hstack([ridge.coef_.T, np.eye(len(kept), dtype=np.float32)[:, kept]])
    return {"mean": mean, "spread": spread, "furthest": furthest, "weights": weights}


def class_scores(scorer: Scorer, table: np.ndarray) -> np.ndarray:
    """Score the rows. They fade beyond all training windows, where a line would run wild."""
    standard = (table - scorer["mean"]) / scorer["spread"]
    excess = _squared_distances(standard) / max(scorer["furthest"], 1)
    return standard @ scorer["weights"] / np.maximum(excess, 1)[..., np.newaxis]


def _squared_distances(standard: np.ndarray) -> np.ndarray:
    return np.einsum("...j,...j", standard, standard)
