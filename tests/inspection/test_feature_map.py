import tracemalloc
import warnings

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from samples import NOISE, noise_images, saved
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skfractal import (
    FractalFeatures,
    FractalRegressor,
    GeneralizedDimensions,
    ImageNormalizer,
    Lacunarity,
    Picture,
    feature_map,
    fractal_dimension,
    make_fractal_pipeline,
)
from skfractal.datasets import make_fbm_surface
from skfractal.fractography import CrackGrowthRegressor, UnfamiliarImageWarning
from skfractal.io import read_image

HURST = np.linspace(0.2, 0.8, 12)
TILES = [make_fbm_surface((48, 48), h, random_state=i) for i, h in enumerate(HURST)]
SURFACE = make_fbm_surface((96, 144), 0.5, random_state=99)


def cut_outs(image, side=48):
    tops, lefts = (range(0, length - side + 1, side) for length in image.shape[:2])
    return [image[y : y + side, x : x + side] for y in tops for x in lefts]


def ridge(*first_steps):
    return make_pipeline(*first_steps, FractalFeatures(), StandardScaler(), Ridge())


def test_each_entry_is_its_window_measured_alone(tmp_path):
    extractor = GeneralizedDimensions(q=[-2, 2])
    found = feature_map(extractor, saved([NOISE], tmp_path)[0], window=(40, 32), step=(9, 11))
    assert found.shape == (25, 21, 2)
    assert not hasattr(extractor, "r_")
    for i, j in [(0, 0), (3, 20), (24, 7)]:
        window = NOISE[9 * i : 9 * i + 40, 11 * j : 11 * j + 32]
        assert_array_equal(found[i, j], extractor.fit_transform([window])[0])


def test_a_window_that_cannot_be_measured_is_nan():
    image = np.ma.array(NOISE / 255)
    image[:64, :64] = 0
    image[64:128, 64:128] = np.ma.masked
    image[130, 130] = np.nan
    image[192:, 192:250] = np.ma.masked
    image[0, 200] = np.ma.masked
    found = feature_map(GeneralizedDimensions(q=2), image, window=64)
    assert_array_equal(np.isnan(found[..., 0]), np.eye(4))


def test_a_fitted_pipeline_maps_its_prediction():
    model = make_fractal_pipeline("multifractal").fit(noise_images(9, (64, 64)), np.arange(9))
    found = feature_map(model, NOISE, window=64)
    assert found.shape == (4, 4)
    assert found[1, 2] == pytest.approx(model.predict([NOISE[64:128, 128:192]])[0])
    with pytest.raises(NotFittedError):
        feature_map(make_fractal_pipeline("multifractal"), NOISE, window=64)


def test_a_file_is_read_and_checked_as_the_estimator_would(tmp_path):
    def write(name, image, pixels_per_um):
        scale = {"resolution": (pixels_per_um,) * 2, "metadata": {"unit": "um"}}
        tifffile.imwrite(tmp_path / name, image, imagej=True, **scale)
        return tmp_path / name

    stack = write("stack.tif", np.stack([NOISE // 2, NOISE]), 5)
    expected = feature_map(Lacunarity(), NOISE[:128], 64)
    assert_array_equal(feature_map(Lacunarity(crop=128, page=1), stack, 64), expected)

    paths = [write(f"{i}.tif", image, 5) for i, image in enumerate(noise_images(6, (64, 64)))]
    model = CrackGrowthRegressor().fit(paths, np.arange(1, 7))
    with pytest.raises(ValueError, match="pixel size"):
        feature_map(model, write("coarse.tif", NOISE, 2), 64)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        ridge(),
        ridge().set_output(transform="pandas"),
        make_pipeline(make_pipeline("passthrough", FractalFeatures()), Ridge()),
        make_fractal_pipeline(),
        GridSearchCV(ridge(), {"ridge__alpha": [1, 10]}, cv=2),
        TransformedTargetRegressor(ridge(), func=np.log, inverse_func=np.exp),
        CrackGrowthRegressor(),
        FractalRegressor(ignore=()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_of_fractal_features_take_one_pass_and_agree_with_cut_outs(model, monkeypatch):
    expected = model.fit(TILES, HURST).predict(cut_outs(SURFACE))
    passes, pool = [], FractalFeatures.region_rows
    monkeypatch.setattr(FractalFeatures, "region_rows", lambda *a: passes.append(1) or pool(*a))
    assert_allclose(feature_map(model, SURFACE, 48).ravel(), expected, atol=0.02)
    assert passes == [1]


def test_probabilities_are_mapped_on_request():
    model = make_pipeline(FractalFeatures(), LogisticRegression()).fit(TILES, HURST > 0.5)
    found = feature_map(model, SURFACE, 48, response_method="predict_proba")
    assert_allclose(found.reshape(-1, 2), model.predict_proba(cut_outs(SURFACE)), atol=0.03)


class Inverting(FractalFeatures):
    def transform(self, X):
        return super().transform([-image for image in X])


@pytest.mark.parametrize(
    "extractor",
    [
        Inverting(),
        FractalFeatures(preprocess=lambda image: image > image.mean()),
        make_pipeline(FunctionTransformer(np.square), FractalFeatures()),
        make_pipeline(ImageNormalizer(9), Lacunarity(r=2)),
        Lacunarity(r=2, preprocess=ImageNormalizer(9)),
    ],
)
def test_what_is_done_to_each_image_is_done_to_each_window(extractor):
    expected = extractor.fit(TILES).transform(cut_outs(SURFACE))
    assert_array_equal(feature_map(extractor, SURFACE, 48).reshape(expected.shape), expected)


@pytest.mark.filterwarnings("error")
def test_an_ensemble_skips_windows_that_a_member_cannot_measure():
    members = [("texture", ridge()), ("gaps", make_pipeline(Lacunarity(r=2), Ridge()))]
    model = VotingRegressor(members).fit(np.abs(TILES), HURST)
    image = np.abs(SURFACE)
    image[:48, 48:96] = 0
    found, windows = feature_map(model, image, 48).ravel(), cut_outs(image)
    assert np.isnan(found[1])
    assert_allclose(np.delete(found, 1), model.predict(windows[:1] + windows[2:]))


def test_one_pass_leaves_out_windows_with_nan_or_outside_the_region():
    image, region = SURFACE.copy(), np.ones(SURFACE.shape, bool)
    image[47, 48], region[48:, 96:] = np.nan, False
    found = feature_map(FractalFeatures(), Picture(image, region=region), 48)
    assert_array_equal(np.isnan(found).any(axis=2), [[0, 1, 0], [0, 0, 1]])
    assert np.isnan(image).sum() == 1


def test_a_margin_does_not_move_the_map():
    model = ridge().fit(TILES, HURST)
    found = feature_map(model, np.pad(SURFACE, [(48, 0), (96, 48)]), 48)
    assert np.isfinite(found).sum() == 6
    assert_allclose(found[1:, 2:5], feature_map(model, SURFACE, 48), atol=0.02)


@pytest.mark.parametrize("kind", [FractalFeatures, Lacunarity])
def test_windows_are_in_the_pixels_of_the_image_however_it_is_resampled(kind):
    image = np.abs(make_fbm_surface((192, 384), 0.5, random_state=0))
    image[96:, 192:288] *= NOISE[:96, :96] > 200
    extractor = kind(pixel_size=2e-6)
    found = feature_map(extractor, Picture(image, pixel_size=1e-6), 96)
    windows = [Picture(window, pixel_size=1e-6) for window in cut_outs(image, 96)]
    distances = np.abs(found.reshape(8, 1, -1) - extractor.fit_transform(windows)).sum(axis=2)
    assert_array_equal(distances.argmin(axis=1), range(8))


@pytest.mark.parametrize("kind", [FractalFeatures, Lacunarity])
def test_channels_first_and_flattened_images(kind):
    colour = np.dstack([NOISE[:64, :96], NOISE[64:128, :96], NOISE[128:192, :96]])
    expected = feature_map(kind(), colour, 32)
    assert_array_equal(feature_map(kind(channel_axis=0), colour.transpose(2, 0, 1), 32), expected)
    assert_array_equal(feature_map(kind(image_shape=colour.shape), colour.ravel(), 32), expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda **crop: Lacunarity(r=4, preprocess=ImageNormalizer(), **crop),
        lambda **crop: make_pipeline(ImageNormalizer(**crop), FractalFeatures()),
    ],
)
def test_the_crop_is_that_of_whatever_reads_the_file(make, tmp_path):
    found = feature_map(make(crop=128), saved([NOISE], tmp_path)[0], 64)
    assert_array_equal(found, feature_map(make(), NOISE[:128], 64))


def test_a_function_is_mapped():
    image = SURFACE.copy()
    image[0, 0] = np.nan
    expected = [np.nan, *map(fractal_dimension, cut_outs(image)[1:])]
    assert_array_equal(feature_map(fractal_dimension, image, 48).ravel(), expected)


@pytest.mark.parametrize(("n_bands", "photometric"), [(3, "rgb"), (5, "minisblack")])
def test_a_function_sees_a_file_as_read_image_gives_it(n_bands, photometric, tmp_path):
    bands, path = noise_images(n_bands, (32, 32)).transpose(1, 2, 0), tmp_path / "bands.tif"
    tifffile.imwrite(path, bands, photometric=photometric, planarconfig="contig")
    assert_array_equal(feature_map(np.std, path, 16), feature_map(np.std, read_image(path), 16))


def test_a_mask_saved_as_imagej_does_keeps_its_shape(tmp_path):
    gasket = np.bitwise_and(*np.indices((128, 128))) == 0
    tifffile.imwrite(tmp_path / "mask.tif", gasket * np.uint8(255), photometric="miniswhite")
    found = feature_map(fractal_dimension, tmp_path / "mask.tif", 64)
    assert_allclose(found.ravel(), [np.log2(3)] * 3 + [np.nan])
    found = feature_map(Lacunarity(r=2), tmp_path / "mask.tif", 128)
    assert_array_equal(found[0], Lacunarity(r=2).fit_transform([tmp_path / "mask.tif"]))


def test_a_warning_comes_once():
    def complain(window):
        warnings.warn(f"about {window.sum()}", stacklevel=1)
        return 0

    with pytest.warns(UserWarning, match="about") as caught:
        feature_map(complain, NOISE, 32)
    assert len(caught) == 1
    model = CrackGrowthRegressor().fit(TILES, HURST)
    with pytest.warns(UnfamiliarImageWarning, match="windows") as caught:
        feature_map(model, np.indices((256, 256)).sum(axis=0) % 7 + NOISE / 255, 48, 4)
    assert len(caught) == 1


def test_a_window_far_smaller_than_the_training_images_is_refused():
    model = make_pipeline(FractalFeatures(octaves=2), Ridge()).fit(TILES, HURST)
    with pytest.raises(ValueError, match=r"48 pixels a side.*at least 24"):
        feature_map(model, SURFACE, 20)
    assert feature_map(model, SURFACE, 24).shape == (4, 6)


def test_a_map_past_the_limit_is_refused_before_it_takes_memory():
    image = np.resize(NOISE, (1200, 1600))
    tracemalloc.start()
    with pytest.raises(ValueError, match="limit of 134,217,728 values"):
        feature_map(FractalFeatures(), image, 128, step=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**29


def test_a_classifier_maps_its_labels():
    tiles = [np.ones((8, 8)), np.eye(8)]
    model = make_pipeline(Lacunarity(r=1), KNeighborsClassifier(1)).fit(tiles, ["flat", "line"])
    assert feature_map(model, np.hstack(tiles), window=8).tolist() == [["flat", "line"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"window": 300}, "does not fit"),
        ({"window": 32, "response_method": "predict"}, "have the method predict"),
        ({"window": 0}, "^window must"),
        ({"window": 32, "step": 1.5}, "^step must"),
        ({"window": 16}, r"No window can be measured.*too small for boxes of size 20"),
    ],
)
def test_a_map_that_cannot_be_made_says_why(arguments, message):
    with pytest.raises(ValueError, match=message):
        feature_map(Lacunarity(r=20), NOISE, **arguments)
