"""Explanations must find a signal that is planted at a known place and scale."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import ExtraTreesRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skfractal as sf
from skfractal import FractalFeatures, Lacunarity, Picture, make_fractal_pipeline
from skfractal.datasets import make_fbm_surface
from skfractal.inspection import contribution_map, grouped_importance, measure_images

SIDE = 192
AMOUNTS = np.linspace(0, 1, 24)


def ground(seed):
    surface = make_fbm_surface((SIDE, SIDE), 0.3, random_state=seed)
    return surface / np.diff(surface).std()


def spots(seed, radius, sign=1, box=np.s_[:, :]):
    """Gaussian spots that cover the same share of a box whatever their radius."""
    centres = np.zeros((SIDE, SIDE))
    centres[box] = (np.random.default_rng(seed).random((SIDE, SIDE)) < 0.01 / radius**2)[box]
    return sign * 6 * radius**0.3 * 2 * np.pi * radius**2 * gaussian_filter(centres, radius)


def spotted(radius, sign=1):
    return [ground(i) + amount / 2 * spots(i, radius, sign) for i, amount in enumerate(AMOUNTS)]


def linear(extractor=None, head=None):
    extractor = extractor or FractalFeatures()
    return make_pipeline(extractor, StandardScaler(), Ridge(100) if head is None else head)


@pytest.fixture(scope="module")
def model():
    return linear().fit(spotted(1), AMOUNTS)


@pytest.mark.parametrize("radius", [1, 2, 4])
def test_importance_peaks_within_an_octave_of_the_planted_radius(radius):
    X = spotted(radius)
    found = grouped_importance(linear().fit(X, AMOUNTS), X)
    assert found.scales[found.by_scale.argmax()] in (radius, 2 * radius)


@pytest.mark.parametrize(
    ("sign", "planted", "opposite"),
    [(1, "bright_spot", "dark_spot"), (-1, "dark_spot", "bright_spot")],
)
def test_importance_finds_the_planted_measure(sign, planted, opposite):
    X = spotted(1, sign)
    measures = grouped_importance(linear().fit(X, AMOUNTS), X).measures
    assert measures.index(planted) < 2 < measures.index(opposite)


def test_importance_is_the_mean_of_adjusted_squared_correlations(model):
    X = spotted(1)
    squares = np.corrcoef(model.predict(X), model[0].transform(X).T)[0, 1:] ** 2
    adjusted = 1 - (1 - squares) * 23 / 22
    names = model[0].get_feature_names_out().astype(str)
    at_2, saddle = np.char.startswith(names, "o1_"), np.char.find(names, "saddle") >= 0
    found = grouped_importance(model, X)
    row = found.measures.index("saddle")
    assert found.by_scale[1] == pytest.approx(adjusted[at_2].mean())
    assert found.by_measure[row] == pytest.approx(adjusted[saddle].mean())
    assert found.importances[row, 1] == pytest.approx(adjusted[at_2 & saddle].mean())
    assert found.scales_um is None


def test_importance_of_a_model_that_cannot_be_taken_apart(model):
    X = spotted(1)
    ensemble = VotingRegressor([("only", linear())]).fit(X, AMOUNTS)
    expected = grouped_importance(model, X).importances
    assert_allclose(grouped_importance(ensemble, iter(X)).importances, expected)


def test_importance_of_a_forest_and_in_micrometres():
    X = [Picture(image, pixel_size=2.5e-7) for image in spotted(0.6)]
    extractor = FractalFeatures(measures=["bright_spot", "dark_spot"], octaves=4, brightness=True)
    forest = linear(extractor, ExtraTreesRegressor(10, random_state=0)).fit(X, AMOUNTS)
    found = grouped_importance(forest, X)
    assert_allclose(found.scales_um, [0.25, 0.5, 1, 2, np.nan])
    assert found.by_scale[:2].min() > found.by_scale[2:].max()


def test_each_class_is_explained_by_its_own_signal():
    kinds = {"fine": (0.6, 1), "coarse": (3, 1), "plain": (1, 0)}
    y = np.repeat(list(kinds), 8)
    X = [ground(i) + spots(i, *kinds[kind]) for i, kind in enumerate(y)]
    classifier = linear(head=LogisticRegression(C=0.01)).fit(X, y)
    fine, coarse = (grouped_importance(classifier, X, target=t) for t in ("fine", "coarse"))
    assert fine.by_scale.argmax() < coarse.by_scale.argmax()
    image = ground(50) + spots(50, 0.6, box=np.s_[:, :96])
    values = contribution_map(classifier, image, 48, target="fine").contributions
    assert values[:, :3].mean() > 0 > values[:, 4:].mean()
    assert contribution_map(classifier, X[8], 48).target == "coarse"


@pytest.mark.parametrize(("top", "left"), [(16, 80), (160, 0)])
def test_contributions_find_the_planted_place(model, top, left):
    box = np.s_[top : top + 32, left : left + 32]
    image = ground(60) + spots(60, 1, box=box) + spots(61, 1, box=box)
    found = contribution_map(model, image, 32)
    assert np.argwhere(found.contributions == found.contributions.max()).tolist() == [
        [top // 16, left // 16]
    ]
    assert found.response == pytest.approx(model.predict([image])[0])


@pytest.mark.parametrize("pixel_size", [None, 2e-6])
def test_one_pass_agrees_with_masking_each_window(pixel_size):
    X = [Picture(image, pixel_size=1e-6) for image in spotted(2)]
    model = linear(FractalFeatures(extended=True, pixel_size=pixel_size)).fit(X, AMOUNTS)
    opaque = VotingRegressor([("only", model)]).fit(X, AMOUNTS)
    box = np.s_[48:96, 96:144]
    image = ground(60) + spots(60, 2, box=box) + spots(61, 2, box=box)
    hidden = np.ma.array(image)
    hidden[box] = np.ma.masked
    image, hidden = (Picture(each, pixel_size=1e-6) for each in (image, hidden))
    pooled, masked = (contribution_map(m, image, 48).contributions for m in (model, opaque))
    assert masked[2, 4] == pytest.approx(np.subtract(*model.predict([image, hidden])))
    assert pooled.argmax() == masked.argmax()
    assert np.corrcoef(pooled.ravel(), masked.ravel())[0, 1] > 0.95
    assert pooled.max() == pytest.approx(masked.max(), rel=0.3)


def test_a_bare_patch_lowers_the_prediction_and_a_margin_does_not_move_it(model):
    signal = spots(62, 1) + spots(63, 1)
    signal[32:96, 128:] = 0
    values = contribution_map(
        model, np.pad(ground(62) + signal, [(32, 0), (0, 0)]), 32
    ).contributions
    assert np.isnan(values[0]).all()
    assert values[4:7, 8:].max() < 0 < np.nanmean(values[:, :6])


@pytest.mark.parametrize("octave", [1, 2])
def test_each_measure_shows_its_own_shape(octave):
    y, x = np.indices((96, 96))
    image = np.exp(-((y - 24) ** 2 + (x - 24) ** 2) / 8) - np.exp(-((x - 70) ** 2) / 8)
    picture = Picture(image.repeat(2, axis=0), pixel_size=(1e-6, 2e-6))
    found = measure_images(picture, octave, estimator=FractalFeatures(pixel_size=2e-6))
    assert {values.shape for values in found.values()} == {(192, 96)}
    spot = np.unravel_index(np.nanargmax(found["bright_spot"]), (192, 96))
    assert_allclose(spot, (48, 24), atol=2)
    assert np.nanargmax(found["dark_ridge"][100]) == pytest.approx(70, abs=1)


def test_what_cannot_be_explained_says_why(model):
    X = spotted(1)[:4]
    other = make_pipeline(Lacunarity(r=2), Ridge()).fit(np.abs(X), AMOUNTS[:4])
    for explain, message in [
        (lambda: grouped_importance(other, X), "built on FractalFeatures"),
        (lambda: grouped_importance(model, X[:1]), "three images or more"),
        (lambda: grouped_importance(model, X[:1] * 3), "same for every image"),
        (lambda: grouped_importance(model, X, target=1), r"target must be one of \[0\]"),
        (lambda: grouped_importance(make_fractal_pipeline(), X), "not fitted"),
        (lambda: contribution_map(FractalFeatures(), X[0]), "classifier or regressor"),
        (lambda: contribution_map(model, X[0], 150), "at most half"),
        (lambda: contribution_map(model, X[0], 2), "limit of 4,096"),
        (lambda: measure_images(X[0], 6), "octave 6 needs"),
    ]:
        with pytest.raises(ValueError, match=message):
            explain()


def with_marks(n_marks, sign, seed):
    """Noise with round spots about 8 pixels across, under a gain of its own."""
    rng = np.random.default_rng(seed)
    marks = np.zeros((96, 96))
    marks[tuple(rng.integers(4, 92, (2, n_marks)))] = sign * 150
    return (gaussian_filter(marks, 2) + rng.normal(20, 1, marks.shape)) * rng.uniform(1, 3)


@pytest.mark.parametrize(("sign", "spot"), [(-1, "dark_spot"), (1, "bright_spot")])
def test_an_explanation_says_which_class_has_fewer_spots(sign, spot):
    images = [with_marks(n, sign, seed) for seed, n in enumerate([3, 30] * 10)]
    model = sf.FractalClassifier().fit(images, ["clean", "spotted"] * 10)
    found = sf.inspection.grouped_importance(model, images)
    assert found.targets == ["clean", "spotted"]
    assert re.match(f"clean has less {spot} at", found.findings[0])
    assert re.match(f"spotted has more {spot} at", found.findings[1])
    assert found.directions[1, found.measures.index(spot), 2] > 0.1


def test_each_repair_can_be_seen_and_switched_off():
    image = np.pad(np.random.default_rng(0).normal(100, 5, (40, 40)), 5)
    image[20, 30] = 255
    found = sf.inspection.find_repairs(image)
    assert (found.margin == (image == 0)).all()
    assert np.argwhere(found.hot_pixels > 0.5).tolist() == [[20, 30]]
    untouched = sf.FractalFeatures(margins="keep", hot_pixels="keep")
    assert not any(map(np.any, sf.inspection.find_repairs(image, estimator=untouched).values()))
