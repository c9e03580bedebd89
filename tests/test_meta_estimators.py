"""The manual's table of which meta-estimators take images."""

import numpy as np
import pandas as pd
import pytest
from samples import saved
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.model_selection import TunedThresholdClassifierCV, learning_curve
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.semi_supervised import SelfTrainingClassifier

from skfractal import FractalClassifier, FractalRegressor
from skfractal.datasets import make_fbm_surface

Y = np.arange(24) % 2
SURFACES = [make_fbm_surface((32, 32), 0.2 + 0.6 * y, random_state=i) for i, y in enumerate(Y)]
STACK = np.array([255 * (z - z.min()) / np.ptp(z) for z in SURFACES], np.uint8)
MODEL = FractalClassifier(ignore=())

pytestmark = pytest.mark.filterwarnings("ignore::skfractal.UnfamiliarImageWarning")


@pytest.fixture(params=["list", "stack", "column"])
def X(request, tmp_path):
    paths = saved(STACK, tmp_path)
    return {"list": paths, "stack": STACK, "column": pd.DataFrame({"path": paths})}[request.param]


@pytest.mark.parametrize(
    "meta",
    [
        VotingClassifier([("only", MODEL)], voting="soft"),
        StackingClassifier([("only", MODEL)], cv=2),
        CalibratedClassifierCV(MODEL, cv=2),
        OneVsRestClassifier(MODEL),
        TunedThresholdClassifierCV(MODEL, cv=2),
        TransformedTargetRegressor(FractalRegressor(ignore=())),
    ],
    ids=lambda meta: type(meta).__name__,
)
def test_these_take_images(meta, X):
    assert np.mean(meta.fit(X, Y).predict(X).round() == Y) > 0.9


def test_a_learning_curve_takes_images(X):
    _, _, scores = learning_curve(MODEL, X, Y, train_sizes=[1.0], cv=2, error_score="raise")
    assert scores.min() > 0.7


@pytest.mark.parametrize("meta", [BaggingClassifier, OneVsOneClassifier, SelfTrainingClassifier])
def test_these_insist_on_a_table(meta):
    with pytest.raises(ValueError, match="dim"):
        meta(MODEL).fit(STACK, Y)
