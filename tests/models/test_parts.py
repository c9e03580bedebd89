import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skfractal import (
    FractalClassifier,
    FractalRegressor,
    ImageNormalizer,
    Lacunarity,
    make_fractal_pipeline,
)
from skfractal.datasets import make_fatigue_specimens
from skfractal.fractography import CrackGrowthRegressor
from skfractal.models._parts import inner_parts, run, steps_of, take_apart

pytestmark = pytest.mark.filterwarnings("ignore::skfractal.UnfamiliarImageWarning")

DATA = make_fatigue_specimens(3, 6, (32, 32), random_state=0)
X = DATA.images


def plain(last=None):
    return make_pipeline(Lacunarity(r=[2, 4]), StandardScaler(), last or Ridge())


@pytest.mark.parametrize(
    "model",
    [
        plain(),
        plain().set_output(transform="pandas"),
        make_pipeline(ImageNormalizer(9), "passthrough", plain()),
        make_fractal_pipeline(),
        FractalRegressor(plain()[:-1]),
        CrackGrowthRegressor(FractalRegressor(ignore=())),
        TransformedTargetRegressor(plain(), func=np.log, inverse_func=np.exp),
        GridSearchCV(plain(), {"ridge__alpha": [1, 2]}, cv=2),
    ],
)
def test_the_parts_give_the_prediction(model):
    model.fit(X, DATA.rate)
    for each in model, FrozenEstimator(model):
        parts = take_apart(each, "predict")
        assert not parts.before
        assert_allclose(parts.finish(parts.measure(X)), model.predict(X))


def test_the_response_is_a_score_or_a_logarithm():
    for model in FractalClassifier(ignore=()), plain(LogisticRegression()):
        model.fit(X, DATA.specimen)
        assert_allclose(run(steps_of(model, "response"), X), model.decision_function(X))
    model = CrackGrowthRegressor().fit(X, DATA.rate)
    assert_allclose(run(steps_of(model, "response"), X), np.log(model.predict(X)))


class Doubled(FractalRegressor):
    def predict(self, X):
        return 2 * super().predict(X)


@pytest.mark.parametrize(
    "model",
    [Doubled(ignore=()), VotingRegressor([("only", make_pipeline(FractalRegressor(ignore=())))])],
)
def test_what_cannot_be_opened_is_one_step(model):
    model.fit(X, DATA.rate)
    assert take_apart(model, "predict") is None
    assert len(list(inner_parts(model))) == 1
    assert_allclose(run(steps_of(model, "predict"), X), model.predict(X))
