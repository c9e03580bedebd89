import pickle
import pickletools
import warnings
from functools import cache, partial
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skfractal import (
    FractalClassifier,
    FractalFeatures,
    FractalRegressor,
    Lacunarity,
    Picture,
    UnfamiliarImageWarning,
)
from skfractal._images.measuring import Chunk
from skfractal.datasets import make_fbm_surface
from skfractal.fractography import CrackGrowthRegressor

pytestmark = pytest.mark.filterwarnings("ignore::skfractal.UnfamiliarImageWarning")


def grains(sizes, seed=0, side=40):
    """Return noise blurred by each size."""
    rng = np.random.default_rng(seed)
    blurred = [gaussian_filter(rng.normal(size=(side, side)), size) for size in sizes]
    return np.array([128 + 25 * image / image.std() for image in blurred]).round().astype(np.uint8)


SIZES = np.tile([0.6, 1.2, 2.4], 8)
IMAGES, NEW = grains(SIZES), grains(SIZES, seed=1)
LABELS = np.tile(["fine", "medium", "coarse"], 8)
GROUPS = np.arange(24) // 3
BOTH = pytest.mark.parametrize(
    ("cls", "y"), [(FractalClassifier, LABELS), (FractalRegressor, SIZES)]
)


@cache
def fitted(cls):
    return cls().fit(IMAGES, LABELS if cls is FractalClassifier else SIZES, GROUPS)


def on_numbers(cls, **parameters):
    """Return a model whose images are rows of features."""
    return cls(FunctionTransformer(validate=True), **parameters)


def test_new_images_are_predicted():
    classifier, regressor = fitted(FractalClassifier), fitted(FractalRegressor)
    assert_array_equal(classifier.predict(NEW), LABELS)
    assert_array_equal(classifier.classes_[classifier.predict_proba(NEW).argmax(axis=1)], LABELS)
    assert classifier.held_out_error_ == 0
    assert classifier.ignored_ == ("zoom", "tilt", "position")
    error = np.sqrt(np.mean((regressor.predict(NEW) - SIZES) ** 2))
    assert error < 0.2
    assert 0.5 < regressor.held_out_error_ / error < 2


def test_ignoring_zoom_carries_a_model_to_other_magnifications():
    def images(size, seed):
        noise = grains(np.full(32, size), seed, 64) - 128.0
        return [abs(image) if i % 2 else np.tanh(image / 40) for i, image in enumerate(noise)]

    def confidence_in_the_truth(ignore):
        model = FractalClassifier(ignore=ignore).fit(images(1.5, 0), np.arange(32) % 2)
        return np.mean(model.predict_proba(images(0.8, 1))[np.arange(32), np.arange(32) % 2])

    assert confidence_in_the_truth("zoom") > max(confidence_in_the_truth(()), 0.9)


def test_zoom_is_not_ignored_where_it_is_the_target():
    sizes = np.random.default_rng(0).uniform(0.7, 1.1, 80)
    assert "zoom" not in FractalRegressor().fit(grains(sizes, side=64), sizes).ignored_


def test_a_small_defect_is_found():
    def images(seed):
        found = grains(np.ones(60), seed, 64).astype(float)
        for image, (y, x) in zip(
            found[::2], np.random.default_rng(seed).integers(8, 52, (30, 2)), strict=True
        ):
            image[y : y + 4, x : x + 4] = 0
        return found

    y = np.arange(60) % 2
    assert FractalClassifier().fit(images(0), y).score(images(1), y) > 0.95


def test_colour_alone_tells_classes_apart():
    tints = np.tile([[1, 0.9, 0.8], [0.8, 0.9, 1]], (12, 1))[:, None, None]
    train, test = (grains(np.ones(24), seed)[..., None] * tints for seed in (0, 1))
    assert FractalClassifier().fit(train, np.arange(24) % 2).score(test, np.arange(24) % 2) == 1


@pytest.mark.parametrize("cls", [FractalClassifier, FractalRegressor])
def test_gain_offset_and_dtype_change_no_prediction(cls):
    model = fitted(cls)
    predict = getattr(model, "predict_proba", model.predict)
    assert_allclose(predict(NEW / 510 + 0.25), predict(NEW), atol=1e-3)


@BOTH
def test_the_order_of_the_images_does_not_matter(cls, y):
    reversed_ = cls().fit(IMAGES[::-1], y[::-1], GROUPS[::-1])
    assert_allclose(reversed_.coef_, fitted(cls).coef_, atol=1e-2 * abs(reversed_.coef_).max())


@BOTH
def test_one_level_in_one_pixel_of_each_training_image_hardly_matters(cls, y):
    nudged = IMAGES.copy()
    nudged[:, 20, 20] ^= 1
    method = "predict_proba" if cls is FractalClassifier else "predict"
    found, expected = (getattr(cls().fit(X, y), method)(NEW) for X in (nudged, IMAGES))
    assert_allclose(found, expected, atol=0.02)


@BOTH
def test_every_form_of_images_gives_one_model(cls, y, tmp_path):
    paths = [tmp_path / f"{i}.png" for i in range(len(IMAGES))]
    for path, image in zip(paths, IMAGES, strict=True):
        Image.fromarray(image).save(path)
    column = pd.DataFrame({"file": paths}, index=np.arange(24)[::-1])
    for X in (column, iter(IMAGES), [Picture(path.read_bytes()) for path in paths]):
        assert_allclose(cls().fit(X, y, GROUPS).coef_, fitted(cls).coef_)
    with config_context(transform_output="pandas"):
        flat = (
            cls().set_params(extractor__image_shape=(40, 40)).fit(IMAGES.reshape(24, -1), y, GROUPS)
        )
        assert_array_equal(flat.predict(NEW.reshape(24, -1)), fitted(cls).predict(NEW))
    assert flat.n_features_in_ == 1600


@BOTH
@pytest.mark.parametrize("sides", [[20], [24, 40, 33]])
def test_small_and_unequal_images(cls, y, sides):
    images = [image[:side, :side] for image, side in zip(IMAGES, sides * 24, strict=False)]
    assert cls().fit(images, y).score(images, y) > 0.9


@pytest.mark.parametrize(
    ("extractor", "takes_views"),
    [
        (Lacunarity(r=[2, 4, 8]), True),
        (make_union(FractalFeatures(), Lacunarity()), False),
        (make_pipeline(FractalFeatures(), StandardScaler()), False),
    ],
)
def test_other_extractors(extractor, takes_views):
    model = FractalClassifier(extractor).fit(IMAGES, LABELS)
    assert bool(model.ignored_) == takes_views
    assert model.score(NEW, LABELS) > 0.8
    assert not hasattr(extractor, "pixel_size_range_")


def test_a_search_reaches_the_default_extractor_and_routes_groups():
    grid = {"extractor__octaves": [1, 2]}
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(FractalRegressor(ignore=()), grid, cv=GroupKFold(2))
        best = search.fit(IMAGES, SIZES, groups=GROUPS).best_estimator_
    assert best.extractor_.extended
    assert len(best.extractor_.octaves_) == search.best_params_["extractor__octaves"]
    direct = FractalRegressor(best.extractor, ignore=()).fit(IMAGES, SIZES, GROUPS)
    assert best.spread_ == direct.spread_


def test_cross_validation_measures_each_view_once(cold_cache, monkeypatch):
    measured, measure = [], Chunk._table

    def counting(chunk, measurement, sources):
        measured.append(len(sources) if measurement.plan else 0)  # the survey scans nothing
        return measure(chunk, measurement, sources)

    monkeypatch.setattr(Chunk, "_table", counting)
    cross_validate(FractalClassifier(), IMAGES, LABELS, cv=3)
    assert sum(measured) == len(IMAGES) * 8


def test_groups_keep_the_held_out_error_honest():
    """Each specimen has a look of its own, and a target that has nothing to do with it."""
    rng = np.random.default_rng(0)
    groups = np.arange(200) // 10
    X = rng.normal(size=(20, 50))[groups] + 0.1 * rng.normal(size=(200, 50))
    y = rng.normal(size=20)[groups]
    for given, held_out_by in (groups, "groups"), (None, "look-alikes"):
        regressor = on_numbers(FractalRegressor).fit(X, y, given)
        assert regressor.held_out_error_ > 0.7 * y.std()
        assert regressor.held_out_by_ == held_out_by
        assert len(set(zip(regressor.held_out_groups_, groups, strict=True))) == 20
        classifier = on_numbers(FractalClassifier).fit(X, y > 0, given)
        assert classifier.held_out_error_ > 0.2
        assert classifier.predict_proba(rng.normal(size=(100, 50))).max(axis=1).mean() < 0.75


def coverage_of(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage).T
    return np.mean((low < y) & (y < high))


@pytest.mark.parametrize("n_images", [1, 8])
def test_intervals_hold_new_specimens_without_groups(n_images):
    rng, mixing = np.random.default_rng(0), np.random.default_rng(1).normal(size=40)

    def specimens(count):
        y, groups = rng.normal(size=count), np.arange(count).repeat(n_images)
        own = rng.normal(np.outer(y, mixing), 3)
        return rng.normal(own[groups], 1), y[groups]

    models = [on_numbers(FractalRegressor).fit(*specimens(160 // n_images)) for _ in range(8)]
    assert 0.85 < np.mean([coverage_of(model, *specimens(200)) for model in models]) < 0.96


@pytest.mark.parametrize(("n_images", "n_groups"), [(10, 10), (24, 6)])
def test_intervals_from_a_few_specimens_with_a_random_target(n_images, n_groups):
    rng, groups, found = np.random.default_rng(0), np.arange(n_images) % n_groups, []
    for _ in range(60):
        X, y = rng.normal(size=(n_images + 200, 30)), rng.normal(size=n_groups)[groups]
        model = on_numbers(FractalRegressor).fit(X[:n_images], y, groups)
        found.append(coverage_of(model, X[n_images:], rng.normal(size=200)))
    assert 0.88 < np.mean(found) < 0.97


@pytest.mark.parametrize("n_images", [2, 4, 10])
def test_a_few_images_with_random_labels_make_no_model_sure(n_images):
    pool, sure = FractalFeatures().fit_transform(grains(np.linspace(0.6, 2.4, 80))), []
    for seed in range(20):
        X = np.random.default_rng(seed).permutation(pool)
        model = on_numbers(FractalClassifier).fit(X[:n_images], np.arange(n_images) % 2)
        sure.append(model.predict_proba(X[n_images:]).max(axis=1) > 0.9)
    assert np.mean(sure) <= 0.05


def test_a_class_of_one_group_is_warned_of():
    groups = np.where(LABELS == "fine", -1, GROUPS)
    with pytest.warns(UserWarning, match=r"1 class.* of one group.* leaves them out"):
        assert FractalClassifier(ignore=()).fit(IMAGES, LABELS, groups).held_out_error_ == 0


def test_look_alikes_of_a_large_set_come_from_a_sample():
    rng, groups = np.random.default_rng(0), np.arange(2400) // 20
    X = rng.normal(rng.normal(size=(120, 20))[groups], 0.05)
    model = on_numbers(FractalRegressor, kernel=False).fit(X, rng.normal(size=120)[groups])
    assert len(set(zip(model.held_out_groups_, groups, strict=True))) == 120


def two_normal_classes(n, seed, share=0.2):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    X = rng.normal(size=(n, 20))
    X[:, 0] += 2 * y
    return X, y, 1 / (1 + np.exp(2 - 2 * X[:, 0]) * (1 - share) / share)


def test_probabilities_are_the_true_ones():
    (X, y, _), (new, _, truth) = two_normal_classes(1500, 0), two_normal_classes(500, 1)
    model = on_numbers(FractalClassifier).fit(X, y)
    assert np.abs(model.predict_proba(new)[:, 1] - truth).mean() < 0.03
    assert_allclose(1 / (1 + np.exp(-model.decision_function(new))), model.predict_proba(new)[:, 1])


def test_rare_classes_are_not_lost_in_many_features():
    rng = np.random.default_rng(0)
    means, y, truth = (
        0.5 * rng.normal(size=(4, 300)),
        np.repeat(range(4), [1, 2, 30, 30]),
        np.arange(200) % 4,
    )
    model = on_numbers(FractalClassifier).fit(rng.normal(means[y]), y)
    assert model.score(rng.normal(means[truth]), truth) > 0.95


def test_weights_shift_the_odds():
    (X, y, _), (new, _, _) = two_normal_classes(1500, 0), two_normal_classes(500, 1)
    even = 1 / (1 + np.exp(2 - 2 * new[:, 0]))
    for class_weight, sample_weight in (("balanced", None), ({True: 4}, None), (None, 1 + 3 * y)):
        model = on_numbers(FractalClassifier, class_weight=class_weight)
        found = model.fit(X, y, sample_weight=sample_weight).predict_proba(new)[:, 1]
        assert np.abs(found - even).mean() < 0.05


@BOTH
def test_no_weight_is_no_image(cls, y):
    X, wrong = np.concatenate([IMAGES, NEW]), np.concatenate([y, np.roll(y, 1)])
    model = cls().fit(X, wrong, np.tile(GROUPS, 2), np.repeat([7, 0], 24))
    assert_allclose(model.coef_, fitted(cls).coef_, atol=1e-3 * abs(model.coef_).max())


def test_a_class_with_no_weight_is_never_predicted():
    model = FractalClassifier(class_weight={"medium": 0}).fit(IMAGES, LABELS)
    assert_array_equal(model.predict_proba(NEW)[:, 2], 0)
    assert_array_equal(model.predict(NEW[::3]), "fine")


@pytest.mark.parametrize(
    "labels",
    [
        np.tile([10, -3, 7], 8),
        np.tile([1.0, 2.0, 5.0], 8),
        pd.Series(LABELS, dtype="category"),
        pd.Series(np.tile([3, 1, 2], 8), dtype=object),
        ["NA", "None", "nan"] * 8,
    ],
)
def test_any_labels(labels):
    assert list(FractalClassifier(ignore=()).fit(IMAGES, labels).predict(NEW)) == list(labels)


@pytest.mark.parametrize("rows", [[0, 2], [0, 1, 2], [0, 1, 2, 3, 4, 6, 7]])
def test_classes_with_one_image(rows):
    model = FractalClassifier(ignore=["tilt", "position"]).fit(IMAGES[rows], LABELS[rows])
    assert np.mean(model.predict(NEW[2::3]) == "coarse") > 0.8
    assert np.isnan(model.held_out_error_) == (len(rows) <= 3)


@BOTH
def test_groups_that_cannot_be_held_out_leave_the_error_unknown(cls, y):
    groups = LABELS if cls is FractalClassifier else np.zeros(24)
    with pytest.warns(UserWarning, match="all of one group.* is NaN") as caught:
        model = cls().fit(IMAGES, y, groups)
    assert caught[0].filename == __file__
    assert np.isnan(model.held_out_error_)
    assert_allclose(model.coef_, cls().fit(IMAGES, y).coef_)


def test_several_outputs_in_any_units():
    y = np.column_stack([SIZES * 1e-9, 1e6 - SIZES, np.full(24, 3.0)])
    model = FractalRegressor().fit(IMAGES, y, GROUPS)
    assert (np.abs(model.predict(NEW) - y).mean(axis=0) < [2e-10, 0.2, 1e-9]).all()
    assert model.predict_interval(NEW).shape == (24, 3, 2)
    assert model.held_out_error_.shape == (3,)
    assert FractalRegressor().fit(IMAGES, y[:, :1]).predict(NEW).shape == (24, 1)


def test_intervals_hold_new_specimens():
    rng = np.random.default_rng(0)

    def specimens(count):
        groups = np.arange(count * 5) // 5
        X = rng.normal(size=(count, 10))[groups] + 0.3 * rng.normal(size=(count * 5, 10))
        return X, X[:, 0] + 0.5 * rng.normal(size=count)[groups], groups

    model, (X, y, _) = on_numbers(FractalRegressor).fit(*specimens(100)), specimens(400)
    for coverage in (0.5, 0.9):
        assert coverage_of(model, X, y, coverage) == pytest.approx(coverage, abs=0.07)


def test_the_kernel_learns_what_a_line_cannot():
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = X[:, 0] * X[:, 1]
    for cls, target in ((FractalRegressor, y), (FractalClassifier, y > 0)):
        assert on_numbers(cls).fit(X[:400], target[:400]).score(X[400:], target[400:]) > 0.85
    line = on_numbers(FractalRegressor, kernel=False).fit(X, y)
    assert_allclose(line.predict(X), X @ line.coef_ + line.intercept_)


@pytest.mark.parametrize("cls", [FractalClassifier, FractalRegressor])
def test_strange_images_are_flagged_and_warned_of(cls):
    X = [NEW[0], np.full((40, 40), 128, np.uint8), np.indices((40, 40)).sum(axis=0) % 7]
    assert fitted(cls).flag_unfamiliar(X).tolist() == [False, True, True]
    with pytest.warns(UnfamiliarImageWarning, match="image 1, image 2") as caught:
        fitted(cls).predict(iter(X))
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        fitted(cls).predict(X[:1])
        fitted(cls).score(X, (LABELS if cls is FractalClassifier else SIZES)[:3])


@pytest.mark.filterwarnings("ignore:1 of")
@BOTH
def test_bad_images_may_be_skipped(cls, y):
    X = [*IMAGES, np.full((40, 40), np.nan)]
    model = cls().set_params(extractor__on_error="nan").fit(X, [*y, y[0]], [*GROUPS, 9])
    assert_allclose(model.coef_, fitted(cls).coef_)
    assert model.flag_unfamiliar(X[-2:]).tolist() == [False, True]
    assert np.isnan(getattr(model, "predict_proba", model.predict)(X)[-1]).all()
    if cls is FractalClassifier:
        with pytest.raises(ValueError, match="Image 24 could not be measured"):
            model.predict(X)


@pytest.mark.filterwarnings("ignore::skfractal.BadImageWarning")
@BOTH
def test_only_bad_images_are_skipped_beside_other_columns(cls, y):
    pictures = [Picture(image) for image in (*IMAGES[:-1], np.full((40, 40), np.nan))]
    X = pd.DataFrame({"image": pictures, "load": np.arange(24.0)})
    ours = FractalFeatures(on_error="nan")
    model = cls(make_column_transformer((ours, "image"), remainder="passthrough")).fit(X, y)
    assert np.flatnonzero(model.held_out_groups_ < 0).tolist() == [23]
    assert model.flag_unfamiliar(X)[-1]
    X.loc[4, "load"] = np.nan
    for call in (partial(model.score, y=y), partial(clone(model).fit, y=y)):
        with pytest.raises(ValueError, match=r"Row 4 has NaN.* no bad image"):
            call(X)


def test_our_features_beside_embeddings():
    def embed(images):  # a stand-in for a network, which sees the brightness that ours do not
        return np.mean(images, axis=(1, 2))[:, np.newaxis] * np.ones(20)

    is_bright = np.arange(24) % 2
    train, test = (X + 30.0 * is_bright[:, None, None] for X in (IMAGES, NEW))
    y = [f"{label} {bright}" for label, bright in zip(LABELS, is_bright, strict=True)]
    union = make_union(FractalFeatures(extended=True), FunctionTransformer(embed))
    assert FractalClassifier(union).fit(iter(train), y).score(iter(test), y) > 0.9
    assert FractalClassifier().fit(train, y).score(test, y) < 0.8


@BOTH
def test_threads_and_progress_change_no_model(cls, y, capsys):
    model = cls(n_jobs=2, verbose=1).fit(IMAGES, y, GROUPS)
    assert_array_equal(model.coef_, fitted(cls).coef_)
    assert (model.extractor, model.extractor_.n_jobs) == (None, 2)
    assert "image" in capsys.readouterr().err
    model.set_params(n_jobs=None, verbose=0).predict(NEW)
    assert (model.extractor_.n_jobs, capsys.readouterr().err) == (None, "")


class Fetched:
    """A data set that notes how many of its images are in memory at once."""

    def __init__(self, n_images):
        self.n_images, self.alive, self.most = n_images, WeakValueDictionary(), 0

    def __len__(self):
        return self.n_images

    def __getitem__(self, index):
        image = np.tile(IMAGES[index % 24], (6, 6)) + np.float64(index)
        self.alive[id(image)], self.most = image, max(self.most, len(self.alive))
        return image


@pytest.mark.parametrize("model", [FractalRegressor(ignore="tilt"), CrackGrowthRegressor()])
def test_a_data_set_or_an_iterator_is_never_in_memory_whole(model):
    data = Fetched(36)
    model.fit(data, np.resize(SIZES, 36), np.arange(36) // 12)
    assert_array_equal(model.predict(data), model.predict(data[i] for i in range(36)))
    assert 0 < data.most < 18


def test_views_that_hurt_only_together_are_dropped():
    rng = np.random.default_rng(0)
    hurst = rng.uniform(0.1, 0.9, 120)
    surfaces = [make_fbm_surface((64, 64), h, random_state=rng) for h in hurst]
    assert FractalRegressor().fit(surfaces, hurst).ignored_ == ()


@pytest.mark.parametrize("cls", [FractalClassifier, FractalRegressor])
def test_a_pickle_names_only_public_classes(cls):
    stored = pickle.dumps(fitted(cls))
    texts = [text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)]
    assert {text for text in texts if text.startswith("skfractal")} == {"skfractal"}
    assert_array_equal(pickle.loads(stored).predict(NEW), fitted(cls).predict(NEW))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (FractalClassifier(), LABELS[:5], "24 rows, but there are 5"),
        (FractalClassifier(), ["a"] * 24, "at least 2 classes"),
        (FractalClassifier(), SIZES, "continuous"),
        (FractalClassifier(), [*LABELS[1:], None], "no label in row 23"),
        (FractalClassifier(class_weight={"fien": 2}), LABELS, "fien"),
        (FractalClassifier(class_weight="even"), LABELS, "class_weight"),
        (FractalRegressor(), SIZES * np.nan, "NaN"),
        (FractalRegressor(ignore="colour"), SIZES, "ignore, unless .* must be"),
        (FractalRegressor(StandardScaler(), ignore=["zoom"]), SIZES, "needs one of skfractal's"),
        (FractalRegressor(FractalFeatures), SIZES, "extractor must be"),
        (FractalRegressor(alpha=-1), SIZES, "alpha"),
    ],
)
def test_mistakes_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(IMAGES, y)
    with pytest.raises(NotFittedError):
        model.predict(IMAGES)
