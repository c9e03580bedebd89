import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import noise_images
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skfractal import (
    FractalFeatures,
    FractalPipeline,
    FractalRegressor,
    GroupRidgeCV,
    UnfamiliarImageWarning,
    make_fractal_pipeline,
)
from skfractal.datasets import make_fatigue_specimens
from skfractal.models._familiarity import fit_familiarity

DATA = make_fatigue_specimens(3, 20, (150, 150), random_state=0)
LOG_RATE = np.log(DATA.rate)
STEPS = {
    "default": ["features", "model"],
    "multiparametric": ["features", "select", "model"],
    "multifractal": ["features", "pct", "select", "model"],
    "fluctuation": ["features", "pct", "select", "model"],
    "combined": ["features", "pct", "select", "model"],
}


@pytest.mark.parametrize("method", STEPS)
def test_each_model_fits_pickles_and_copes_with_a_small_fold(method):
    pipeline = make_fractal_pipeline(method)
    assert isinstance(pipeline, Pipeline)
    assert list(pipeline.named_steps) == STEPS[method]
    assert pipeline.fit(DATA.images, LOG_RATE).score(DATA.images, LOG_RATE) > 0.5
    restored = pickle.loads(pickle.dumps(pipeline))
    assert_array_equal(restored.predict(DATA.images), pipeline.predict(DATA.images))
    pipeline.set_output(transform="pandas").fit(DATA.images[:8], LOG_RATE[:8])
    assert np.isfinite(pipeline.predict(DATA.images)).all()


@pytest.mark.parametrize("method", list(STEPS)[1:])
def test_least_squares_uses_every_column_that_selection_kept(method):
    pipeline = make_fractal_pipeline(method).fit(DATA.images, LOG_RATE)
    assert_allclose(pipeline["model"].coef_, pipeline["select"].coef_, rtol=1e-5)
    if method in ("multifractal", "combined"):
        assert len(pipeline["model"].coef_) == min(25, pipeline["pct"].n_components_)


def test_a_search_over_the_papers_q_fits_everywhere_and_zero_predicts_the_mean():
    grid = {"features__q": np.linspace(0, 15, 15)}
    search = GridSearchCV(make_fractal_pipeline("fluctuation"), grid, cv=3, error_score="raise")
    assert np.isfinite(search.fit(DATA.images, LOG_RATE).cv_results_["mean_test_score"]).all()
    at_zero = make_fractal_pipeline("fluctuation").set_params(features__q=0)
    no_empty_box = noise_images(60)
    assert_allclose(at_zero.fit(no_empty_box, LOG_RATE).predict(no_empty_box), LOG_RATE.mean())


def test_groups_reach_the_default_model_with_and_without_routing():
    def errors(**groups):
        fitted = make_fractal_pipeline().fit(DATA.images, LOG_RATE, **groups)
        return fitted["model"].held_out_errors_

    by_name = errors(model__groups=DATA.specimen)
    with config_context(enable_metadata_routing=True):
        assert_array_equal(errors(groups=DATA.specimen), by_name)
    assert by_name.min() > errors().min()


def test_the_default_predicts_unseen_specimens_best():
    folds = list(LeaveOneGroupOut().split(DATA.images, groups=DATA.specimen))
    errors = {
        method: np.std(
            cross_val_predict(make_fractal_pipeline(method), DATA.images, LOG_RATE, cv=folds)
            - LOG_RATE
        )
        for method in STEPS
    }
    assert min(errors, key=errors.get) == "default"


def test_input_parameters_reach_every_extractor():
    parameters = make_fractal_pipeline("combined", crop=None).get_params()
    assert parameters["features__fluctuation__features__crop"] is None
    assert parameters["features__multifractal__features__crop"] is None
    with pytest.raises(ValueError, match=r"method must be one of .*'combined'"):
        make_fractal_pipeline("best")


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_the_default_warns_of_strange_images_and_names_them(output, tmp_path):
    pipeline = make_fractal_pipeline().set_output(transform=output).set_params(memory=str(tmp_path))
    pipeline.fit(iter(DATA.images), LOG_RATE, model__groups=DATA.specimen)
    assert list(pipeline.named_steps) == ["features", "model"]
    images = [DATA.images[0], np.zeros((150, 150), np.uint8), noise_images(1, (150, 150))[0]]
    assert pipeline.flag_unfamiliar(images).tolist() == [False, True, True]
    with pytest.warns(UnfamiliarImageWarning, match="2 of 3 .*: image 1, image 2") as caught:
        predicted = pipeline.predict(iter(images))
    assert caught[0].filename == __file__
    assert_array_equal(predicted, Pipeline(pipeline.steps).predict(images))


def test_the_default_measures_each_image_once_and_is_otherwise_a_plain_pipeline():
    seen = []
    pipeline = make_fractal_pipeline(preprocess=lambda image: seen.append(1) or image)
    pipeline.set_params(model=RidgeClassifier()).fit(DATA.images, DATA.specimen)
    pipeline.predict(DATA.images[:5])
    assert len(seen) == 65
    assert type(clone(pipeline)) is type(pipeline)
    assert type(pipeline[:1]) is Pipeline
    assert not hasattr(pipeline.set_params(model="passthrough"), "predict")


def test_the_recipe_for_one_target_a_specimen():
    specimen = np.arange(60) // 10
    target = LOG_RATE.reshape(6, 10).mean(axis=1)[specimen]
    folds = LeaveOneGroupOut()
    predicted = cross_val_predict(
        make_fractal_pipeline(),
        DATA.images,
        target,
        groups=specimen,
        cv=folds,
        params={"model__groups": specimen},
    )
    table = FractalFeatures().fit_transform(DATA.images)
    for train, test in folds.split(table, groups=specimen):
        ridge = make_fractal_pipeline()["model"].fit(table[train], target[train], specimen[train])
        assert_allclose(predicted[test], ridge.predict(table[test]))
    assert np.std(predicted - target) < 0.8 * np.std(target)


def test_flags_follow_a_refit_and_survive_pickling():
    noise = noise_images(20, (150, 150))
    images = [DATA.images[0], noise[0]]
    pipeline = make_fractal_pipeline().fit(DATA.images, LOG_RATE)
    assert pipeline.flag_unfamiliar(images).tolist() == [False, True]
    stored = pickle.dumps(pipeline.fit(noise, LOG_RATE[:20]))
    assert b"skfractal.models" not in stored
    assert pickle.loads(stored).flag_unfamiliar(images).tolist() == [True, False]


class Shift(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self

    def transform(self, X, by=0):
        return X + by


TABLE = np.random.default_rng(0).normal(size=(60, 3))


@pytest.mark.parametrize(
    ("steps", "X"),
    [
        ([Ridge()], TABLE),
        (["passthrough", Ridge()], TABLE.tolist()),
        ([FunctionTransformer(csr_matrix), Ridge()], TABLE),
        ([HashingVectorizer(), Ridge()], [f"word{k % 7}" for k in range(60)]),
        ([FractalRegressor(ignore=())], DATA.images),
    ],
)
def test_any_steps_predict_as_in_a_plain_pipeline(steps, X):
    plain = make_pipeline(*steps)
    ours = pickle.loads(pickle.dumps(FractalPipeline(clone(plain).steps).fit(X, LOG_RATE)))
    assert_allclose(ours.predict(X), plain.fit(X, LOG_RATE).predict(X))
    if np.shape(X) == TABLE.shape:
        assert ours.flag_unfamiliar(np.array([[0, 0, 0], [0, 50, 0]])).tolist() == [False, True]
    else:
        with pytest.raises(ValueError, match="No table of numbers"):
            ours.flag_unfamiliar(X)


def test_metadata_is_routed_to_transform():
    with config_context(enable_metadata_routing=True):
        steps = [("shift", Shift().set_transform_request(by=True)), ("model", Ridge())]
        ours = FractalPipeline(steps).fit(TABLE, LOG_RATE)
        with pytest.warns(UnfamiliarImageWarning):
            assert_array_equal(ours.predict(TABLE, by=50), ours[-1].predict(TABLE + 50))
        with pytest.raises(TypeError, match="not routed"):
            ours.predict(TABLE, typo=1)


def test_groups_reach_the_flags():
    specimen = np.arange(60) // 10
    pipeline = FractalPipeline([("model", GroupRidgeCV())])
    found = pipeline.fit(TABLE, LOG_RATE, model__groups=specimen).feature_cloud_
    assert_array_equal(found["spacing"], fit_familiarity(TABLE, specimen)["spacing"])
