import io
import pickle
import warnings

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import tifffile
import zarr
from scipy.ndimage import gaussian_filter
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostRegressor, HistGradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from skfractal import (
    BoxCountingFeatures,
    FractalRegressor,
    GroupRidgeCV,
    Picture,
    make_fractal_pipeline,
)
from skfractal.datasets import make_fatigue_specimens
from skfractal.fractography import CrackGrowthRegressor, UnfamiliarImageWarning, cycles_to_grow
from skfractal.models._parts import image_readers

ROUTING = pytest.mark.parametrize("routing", [False, True])
DATA = make_fatigue_specimens(3, 6, (32, 32), random_state=0)

GROUPS = np.repeat(["d", "a", "c", "b"], 10)
TABLE = np.random.default_rng(0).normal(size=(40, 3))
RATE = np.exp(TABLE[:, 0] + np.random.default_rng(1).normal(0, 0.2, 40))


def counts_model(**inputs):
    return make_pipeline(BoxCountingFeatures(r=[2, 4, 8], **inputs), GroupRidgeCV())


def save(folder, images, micrometres):
    paths = [folder / f"{micrometres}um_{i}.tif" for i in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        scale = {"resolution": (1 / micrometres,) * 2, "metadata": {"unit": "um"}}
        tifffile.imwrite(path, image, imagej=True, **scale)
    return paths


class Spy(TransformerMixin, BaseEstimator):
    """Takes groups without requesting them, and notes what it was given."""

    seen = None

    def fit(self, X, y=None, groups=None):
        Spy.seen.append((np.array(X), groups))
        self.fitted_ = True
        return self

    def transform(self, X):
        return X


@pytest.fixture
def seen(monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])
    return Spy.seen


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [Ridge(), GroupRidgeCV()])
def test_common_checks(estimator):
    results = check_estimator(CrackGrowthRegressor(estimator))
    assert sum(result["status"] == "passed" for result in results) >= 45
    check_dataframe_column_names_consistency("regressor", CrackGrowthRegressor(estimator))


def test_error_is_leave_one_specimen_out():
    model = CrackGrowthRegressor(Ridge()).fit(TABLE, RATE, GROUPS)
    expected = cross_val_predict(Ridge(), TABLE, np.log(RATE), groups=GROUPS, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(model.held_out_rate_, np.exp(expected))
    rms = np.sqrt(np.mean((expected - np.log(RATE)) ** 2))
    assert model.error_factor_ == pytest.approx(np.exp(rms))
    plain = Ridge().fit(TABLE, np.log(RATE))
    np.testing.assert_allclose(model.predict(TABLE), np.exp(plain.predict(TABLE)))
    assert model.score(TABLE, RATE) == pytest.approx(plain.score(TABLE, np.log(RATE)))


@ROUTING
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(Spy(), Ridge()),
        make_pipeline(make_pipeline(Spy()), "passthrough", GroupRidgeCV()),
        make_pipeline(make_union(Spy(), FunctionTransformer()), Ridge()),
        make_pipeline(make_column_transformer((Spy(), [0, 1, 2])), Ridge()),
        make_pipeline(Spy(), AdaBoostRegressor(n_estimators=2)),
        VotingRegressor([("only", make_pipeline(Spy(), Ridge()))]),
    ],
)
def test_groups_reach_inner_steps_and_no_fold_sees_its_own_specimen(estimator, routing, seen):
    with config_context(enable_metadata_routing=routing):
        CrackGrowthRegressor(estimator).fit(TABLE, RATE, groups=GROUPS)
    assert sorted("".join(np.unique(g)) for _, g in seen) == ["abc", "abcd", "abd", "acd", "bcd"]
    for X, groups in seen:
        np.testing.assert_array_equal(X, TABLE[np.isin(GROUPS, groups)])


@ROUTING
def test_groups_reach_a_search_inside(routing, seen):
    search = GridSearchCV(make_pipeline(Spy(), Ridge()), {"ridge__alpha": [1]}, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=routing):
        CrackGrowthRegressor(search).fit(TABLE, RATE, groups=GROUPS)
    assert len(seen) == 5 * 3
    assert all(len(X) == 10 * len(set(groups)) for X, groups in seen)


@ROUTING
def test_inside_a_search(routing):
    grid = {"estimator__alpha": [1e4, 0.1]}
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(CrackGrowthRegressor(Ridge()), grid, cv=LeaveOneGroupOut())
        search.fit(TABLE, RATE, groups=GROUPS)
    assert search.best_params_ == {"estimator__alpha": 0.1}
    assert search.best_estimator_.n_specimens_ == (4 if routing else 1)


def test_the_number_of_fits_is_bounded(seen):
    CrackGrowthRegressor(make_pipeline(Spy(), Ridge())).fit(TABLE, RATE, np.arange(40))
    assert len(seen) == 21


def test_two_specimens_are_enough_for_a_step_that_holds_groups_out():
    model = CrackGrowthRegressor(GroupRidgeCV()).fit(TABLE, RATE, np.arange(40) // 20)
    assert np.isfinite(model.predict_interval(TABLE)).all()


@pytest.mark.parametrize("groups", [None, ["only"] * 40])
def test_one_specimen_gives_no_made_up_error(groups):
    model = CrackGrowthRegressor(Ridge()).fit(TABLE, RATE, groups)
    assert np.isnan(model.error_factor_)
    with pytest.raises(ValueError, match="cannot be known from one"):
        model.predict_interval(TABLE)
    with pytest.warns(UserWarning, match="no band"):
        history = model.history(TABLE, np.arange(40))
    np.testing.assert_allclose(history.cycles, cycles_to_grow(np.arange(40), model.predict(TABLE)))
    assert np.isnan([history.lower, history.upper]).all()


def test_intervals_and_history():
    model = CrackGrowthRegressor(Ridge()).fit(TABLE, RATE, GROUPS)
    (low, high), (lower, higher) = (model.predict_interval(TABLE, c).T for c in (0.5, 0.99))
    assert (np.diff([lower, low, model.predict(TABLE), high, higher], axis=0) > 0).all()

    length, shuffle = np.arange(40) // 2, np.random.default_rng(0).permutation(40)
    history = pd.DataFrame(model.history(TABLE, length))
    pd.testing.assert_frame_equal(
        history, pd.DataFrame(model.history(TABLE[shuffle], length[shuffle]))
    )
    assert (history.loc[:1, ["lower", "cycles", "upper"]] == 0).all(axis=None)
    assert history[2:].eval("lower < cycles < upper").all()


def test_the_band_never_falls():
    noisy = np.log(RATE) + np.random.default_rng(2).normal(0, 1.5, 40)
    model = CrackGrowthRegressor(Ridge()).fit(TABLE, np.exp(noisy), GROUPS)
    history = model.history(TABLE[TABLE[:, 0].argsort()], np.arange(40))
    assert (np.diff([history.lower, history.upper]) >= 0).all()


def test_every_form_of_images_gives_one_model(tmp_path):
    paths = save(tmp_path, DATA.images, 0.2)
    names = [str(path) for path in paths]
    np.save(tmp_path / "stack.npy", DATA.images)
    with h5py.File(tmp_path / "stack.h5", "w") as file:
        file["images"] = DATA.images
    stored = h5py.File(tmp_path / "stack.h5")
    encoded = [path.read_bytes() for path in paths]
    pictures = [Picture(image) for image in DATA.images]
    forms = [
        stored["images"],
        zarr.array(DATA.images),
        encoded,
        [io.BytesIO(file) for file in encoded],
        pictures,
        pd.DataFrame({"picture": pictures}),
        DATA.images[:, np.newaxis],
        list(DATA.images),
        tuple(paths),
        iter(paths),
        np.array(names),
        [[name] for name in names],
        np.load(tmp_path / "stack.npy", mmap_mode="r"),
        np.ma.array(DATA.images),
        np.stack([DATA.images] * 3, axis=-1),
        pd.Series(paths, index=np.arange(18)[::-1]),
        pd.DataFrame({"file": names}),
        pl.Series(names),
        pl.DataFrame({"file": names}),
    ]
    model = CrackGrowthRegressor(counts_model())
    expected = clone(model).fit(DATA.images, DATA.rate, DATA.specimen).held_out_rate_
    for X in forms:
        np.testing.assert_allclose(model.fit(X, DATA.rate, DATA.specimen).held_out_rate_, expected)
    stored.close()
    flat = CrackGrowthRegressor(counts_model(image_shape=(32, 32)))
    flat.fit(DATA.images.reshape(18, -1), DATA.rate, DATA.specimen)
    np.testing.assert_allclose(flat.held_out_rate_, expected)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda m: VotingRegressor([("only", m)])])
def test_ragged_images(wrap):
    images = [image[: 32 - i % 3] for i, image in enumerate(DATA.images)]
    model = CrackGrowthRegressor(wrap(counts_model())).fit(images, DATA.rate, DATA.specimen)
    assert model.predict(images).shape == (18,)


def test_missing_values_are_the_estimators_business():
    table = np.column_stack([np.where(TABLE > 1.5, np.nan, TABLE), np.ones(40)])
    model = CrackGrowthRegressor(HistGradientBoostingRegressor(max_iter=2)).fit(table, RATE, GROUPS)
    assert model.flag_unfamiliar([[np.nan, 0, 0, 1], [np.nan, 50, 0, 1]]).tolist() == [False, True]


@pytest.mark.filterwarnings("ignore::skfractal.fractography.UnfamiliarImageWarning")
@pytest.mark.parametrize("as_table", [False, True])
def test_pixel_sizes(tmp_path, as_table):
    def form(paths):
        return pd.DataFrame({"alloy": "A", "load": 1.0, "file": paths}) if as_table else paths

    columns = make_column_transformer(
        (BoxCountingFeatures(), ["file"]), (OneHotEncoder(), ["alloy"]), remainder="passthrough"
    )
    model = CrackGrowthRegressor(make_pipeline(columns, Ridge()) if as_table else counts_model())
    paths, near, far = (save(tmp_path, DATA.images, size) for size in (0.2, 0.201, 0.4))
    with pytest.raises(ValueError, match=r"0.4 µm in .*0.4um_17.tif, but 0.2 µm in .*0.2um_0"):
        model.fit(form(paths[:17] + far[17:]), DATA.rate, DATA.specimen)
    model.fit(form(paths), DATA.rate, DATA.specimen)
    np.testing.assert_allclose(model.pixel_size_, [2e-7])
    np.testing.assert_allclose(model.predict(form(near)), model.predict(form(paths)))
    for method in (model.predict, model.predict_interval, lambda X: model.history(X, [1])):
        with pytest.raises(ValueError, match=r"0.4 µm, but that of the training images was 0.2 µm"):
            method(form(far[:1]))


def test_default_pipeline_on_an_unseen_specimen(tmp_path):
    data = make_fatigue_specimens(5, 12, (96, 96), random_state=0)
    lab, part = data.specimen < 4, data.specimen == 4
    model = CrackGrowthRegressor().fit(data.images[lab], data.rate[lab], data.specimen[lab])
    saved = pickle.dumps(model)
    assert b"skfractal.fractography._" not in saved
    model = pickle.loads(saved)
    assert model.score(data.images[part], data.rate[part]) > 0.6
    with warnings.catch_warnings(action="error"):
        model.predict(data.images[part])

    noise = np.random.default_rng(0).integers(0, 256, (96, 96), dtype=np.uint8)
    images = [data.images[-5], noise, gaussian_filter(data.images[-5], 3)]
    assert model.flag_unfamiliar(images).tolist() == [False, True, True]
    with pytest.warns(UnfamiliarImageWarning, match="2 of 3 images .*: image 1, image 2"):
        model.predict(images)
    with pytest.warns(UnfamiliarImageWarning, match=r"1um_1.tif, .*1um_2.tif"):
        assert model.history(save(tmp_path, images, 1), [3, 2, 1]).unfamiliar[0]


@pytest.fixture(scope="module")
def campaign():
    return make_fatigue_specimens(6, 16, (96, 96), random_state=1)


def calibrate(data, rows):
    return CrackGrowthRegressor().fit(data.images[rows], data.rate[rows], data.specimen[rows])


def test_the_microscopes_contrast_does_not_change_a_life(campaign):
    model, part = calibrate(campaign, campaign.specimen < 5), campaign.specimen == 5
    images, length = campaign.images[part], campaign.length[part]
    life = model.history(images, length).cycles[-1]
    assert model.history(images / 2 + 64, length).cycles[-1] == pytest.approx(life, rel=1e-3)
    assert model.history(images // 2 + 64, length).cycles[-1] == pytest.approx(life, rel=0.03)


@pytest.mark.parametrize(("frames", "tone"), [([7], 0), ([7], 255), ([0, 16, 32], 0)])
@pytest.mark.parametrize("n_specimens", [1, 3])
def test_blank_training_frames_are_named(campaign, frames, tone, n_specimens):
    images = campaign.images[:48].copy()
    images[frames] = tone
    with pytest.raises(ValueError, match="blank.*: " + ", ".join(f"image {i}" for i in frames)):
        CrackGrowthRegressor().fit(images, campaign.rate[:48], np.arange(48) * n_specimens // 48)


@pytest.mark.filterwarnings("ignore:.*read far worse")
@pytest.mark.parametrize("method", ["multiparametric", "multifractal"])
def test_sound_images_pass_for_features_with_long_tails(campaign, method):
    model = CrackGrowthRegressor(make_fractal_pipeline(method))
    assert model.fit(campaign.images, campaign.rate, campaign.specimen % 2).error_factor_ > 1


def test_a_blank_frame_in_a_history_ends_its_band(campaign):
    model, images = calibrate(campaign, campaign.specimen < 5), campaign.images[80:].copy()
    images[4] = 0
    with pytest.warns(UnfamiliarImageWarning), pytest.warns(UserWarning, match=r"image at 9\.8 is"):
        history = model.history(images, campaign.length[80:])
    assert np.isfinite(history.upper).tolist() == [True] * 4 + [False] * 12


def test_around_a_fractal_regressor_it_warns_once(campaign):
    model = CrackGrowthRegressor(FractalRegressor(ignore=()))
    with warnings.catch_warnings(action="error"):
        model.fit(campaign.images[:48], campaign.rate[:48], campaign.specimen[:48])
    images = [campaign.images[0], 0 * campaign.images[0]]
    with pytest.warns(UnfamiliarImageWarning, match="1 of 2") as caught:
        rate = model.predict(images)
    assert len(caught) == 1
    assert np.log(rate[0]) == pytest.approx(model.estimator_.predict(images[:1])[0])


def test_a_mistyped_rate_is_named():
    with pytest.warns(UserWarning, match=r"image 12\. Is a rate mistyped"):
        CrackGrowthRegressor(Ridge()).fit(
            TABLE, RATE * np.where(np.arange(40) == 12, 100, 1), GROUPS
        )


def test_a_specimen_of_one_image(campaign):
    assert np.isfinite(calibrate(campaign, slice(17)).predict_interval(campaign.images[:2])).all()
    with pytest.raises(ValueError, match=r"without specimen A .* the 1 image"):
        CrackGrowthRegressor(RidgeCV(cv=2)).fit(TABLE[:21], RATE[:21], ["A"] * 20 + ["B"])


def saturating_crack(length, rng):
    """A Paris crack, whose one feature stops changing below 12 mm and above 40 mm."""
    feature = 2 * np.log(length.clip(12, 40)) + rng.normal(0, 0.1) + rng.normal(0, 0.1, len(length))
    return feature[:, np.newaxis], 1e-6 * length**2


@pytest.fixture(scope="module")
def saturating_model():
    rng = np.random.default_rng(0)
    X, rate = zip(*[saturating_crack(np.linspace(12, 40, 20), rng) for _ in range(6)], strict=True)
    return CrackGrowthRegressor(Ridge()).fit(np.vstack(X), np.hstack(rate), np.arange(120) // 20)


@pytest.mark.filterwarnings("error", "ignore::skfractal.UnfamiliarImageWarning")
@pytest.mark.parametrize("n_images", [2, 3, 20])
def test_the_band_holds_the_life_within_the_calibration(saturating_model, n_images):
    rng, length = np.random.default_rng(1), np.linspace(13, 38, n_images)
    histories = [
        saturating_model.history(saturating_crack(length, rng)[0], length) for _ in range(40)
    ]
    life = 1e6 * (1 / 13 - 1 / 38)
    assert np.mean([h.lower[-1] < life < h.upper[-1] for h in histories]) >= 0.85
    assert np.median([h.upper[-1] / h.lower[-1] for h in histories]) < (
        3.5 if n_images < 4 else 1.8
    )


@pytest.mark.filterwarnings("ignore::skfractal.UnfamiliarImageWarning")
@pytest.mark.parametrize(
    ("length", "stretch", "n_known"),
    [
        (np.arange(5.0, 30), "from 5 to 1[1-3] ", [1]),
        (np.arange(30.0, 200, 4), "to 198 ", range(2, 6)),
    ],
)
def test_no_band_outside_the_calibration(saturating_model, length, stretch, n_known):
    X, _ = saturating_crack(length, np.random.default_rng(1))
    with pytest.warns(UserWarning, match=f"{stretch}appear to lie outside the calibration"):
        history = saturating_model.history(X, length)
    assert np.isfinite(history.cycles).all()
    assert np.isfinite(history.upper).sum() in n_known


def test_pictures_are_held_to_one_pixel_size_unless_resampled(campaign):
    sizes = np.where(np.arange(48) < 40, 2e-7, 1.5e-7)
    X = [Picture(image, pixel_size=s) for image, s in zip(campaign.images, sizes, strict=False)]
    rest = campaign.rate[:48], campaign.specimen[:48]
    with pytest.raises(ValueError, match=r"0.2 µm in image 0, but 0.15 µm in image 40.*size=2e-07"):
        CrackGrowthRegressor().fit(X, *rest)
    model = CrackGrowthRegressor(make_fractal_pipeline(pixel_size=2e-7)).fit(X, *rest)
    np.testing.assert_allclose(model.pixel_size_, [2e-7])


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (None, "estimator__features__crop"),
        (None, "extractor__crop"),
        (FractalRegressor(ignore=()), "extractor__crop"),
        (counts_model(), "extractor__crop"),
    ],
)
def test_parameters_reach_the_extractor(estimator, name):
    model = clone(CrackGrowthRegressor(estimator, n_jobs=2)).set_params(**{name: None})
    *_, extractor = image_readers(clone(model).fit(DATA.images, DATA.rate).estimator_)
    assert (extractor.crop, extractor.n_jobs) == (None, 2)
    with pytest.raises(ValueError, match="none of skfractal's extractors"):
        CrackGrowthRegressor(Ridge()).set_params(extractor__crop=None)


def test_rates_intervals_and_flags_come_from_one_pass():
    model = CrackGrowthRegressor().fit(DATA.images, DATA.rate, DATA.specimen)
    read = model.read_rates(iter(DATA.images), 0.8)
    np.testing.assert_array_equal(read.rate, model.predict(DATA.images))
    np.testing.assert_array_equal(read.interval, model.predict_interval(DATA.images, 0.8))
    np.testing.assert_array_equal(read.unfamiliar, model.flag_unfamiliar(DATA.images))
    assert model.fit(DATA.images, DATA.rate).read_rates(DATA.images).interval is None


def test_the_regressors_flag_the_same_images(campaign):
    X, y, groups = campaign.images, campaign.rate, campaign.specimen
    pipeline = make_fractal_pipeline().fit(X, np.log(y), model__groups=groups)
    for model in (
        CrackGrowthRegressor().fit(X, y, groups),
        FractalRegressor(pipeline[0], ignore=()).fit(X, y, groups),
    ):
        np.testing.assert_equal(model.feature_cloud_, pipeline.feature_cloud_)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(TABLE, np.log(RATE)), "not their logarithms"),
        (lambda model: model.fit(TABLE, RATE[1:]), "40 rows, but there are 39 rates"),
        (lambda model: model.fit(TABLE, RATE, GROUPS[1:]), "groups must be 40 labels"),
        (lambda model: model.fit(TABLE, RATE, [None, *GROUPS[1:]]), "no label in row 0"),
        (lambda model: model.fit("image.tif", [1]), "X is one image"),
        (lambda model: model.set_params(estimator="ridge").fit(TABLE, RATE), "estimator must"),
        (lambda model: model.predict_interval(TABLE, coverage=90), "coverage must"),
        (lambda model: model.history(TABLE, [1, 2]), "2 lengths"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(CrackGrowthRegressor(LinearRegression()).fit(TABLE, RATE, GROUPS))
