"""States as earlier releases stored them, made from today's models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from skfractal import BoxCountingFeatures, FractalClassifier, GroupRidgeCV, Picture
from skfractal.datasets import make_fatigue_specimens
from skfractal.fractography import CrackGrowthRegressor

DATA = make_fatigue_specimens(3, 6, (32, 32), random_state=0)


def opened(model, release, without=(), **changes):
    state = {name: value for name, value in vars(model).items() if name not in without}
    stored = object.__new__(type(model))
    stored.__setstate__(state | changes | ({"_skfractal_version": release} if release else {}))
    return stored


def calibration(groups=DATA.specimen):
    estimator = make_pipeline(BoxCountingFeatures(r=[2, 4, 8]), GroupRidgeCV())
    return CrackGrowthRegressor(estimator).fit(DATA.images, DATA.rate, groups)


def test_a_calibration_keeps_its_intervals():
    model = calibration()
    stored = opened(model, "0.2.0", without=("spread_", "n_jobs", "verbose"))
    assert_allclose(stored.predict_interval(DATA.images), model.predict_interval(DATA.images))
    with pytest.raises(ValueError, match="cannot be known from one"):
        opened(calibration(None), "0.2.0", without=["spread_"]).predict_interval(DATA.images)


def test_a_calibration_of_the_first_release_keeps_its_pixel_size_and_its_flags():
    model = calibration()
    features = model.estimator_[0].transform(DATA.images)
    centre, scale, axes = features.mean(axis=0), features.std(axis=0), np.array([[0.6], [0.6], [0]])
    scores = (features - centre) / scale
    expected = np.sum(scores**2, axis=1) - (scores @ axes).ravel() ** 2 > 1
    assert 0 < expected.sum() < 18
    known = {"centre": centre, "scale": scale, "axes": axes, "limit": 1.0}
    stored = opened(model, None, pixel_size_=np.array([2e-7]), feature_cloud_=known)
    assert_array_equal(stored.flag_unfamiliar(DATA.images), expected)
    with pytest.raises(ValueError, match=r"0.4 µm, but that of the training images was 0.2 µm"):
        stored.predict([Picture(DATA.images[0], pixel_size=4e-7)])


def test_a_classifier_keeps_its_kernel():
    model = FractalClassifier(ignore=()).fit(DATA.images, DATA.rate > 1e-3)
    kernel = {name: value for name, value in model.kernel_.items() if name != "squares"}
    kernel |= {name: kernel[name].astype(np.float32) for name in ("examples", "duals")}
    kernel |= {"weight": 4.0, "duals": kernel["duals"] / 4, "mean": kernel["mean"] / 4}
    stored = opened(model, "0.2.0", without=("held_out_by_", "held_out_groups_"), kernel_=kernel)
    assert_allclose(stored.predict_proba(DATA.images), model.predict_proba(DATA.images), atol=1e-5)
    assert stored.held_out_by_ is None
