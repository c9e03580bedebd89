import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import saved
from scipy.ndimage import gaussian_filter, map_coordinates
from sklearn.exceptions import NotFittedError
from sklearn.metrics import jaccard_score
from sklearn.model_selection import GroupKFold, cross_val_score

from skfractal import FractalFeatures, FractalSegmenter, Picture, feature_map
from skfractal.segmentation import _tiles as tiles
from skfractal.segmentation._filters import Spectrum


def texture(shape, blur, seed):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return (128 + 25 * values / values.std()).clip(0, 255).astype(np.uint8)


def disc(seed, shape=(64, 80), centre=(30, 36), radius=20):
    """A coarse disc on a fine ground, of equal mean and variance."""
    y, x = np.indices(shape)
    inside = np.hypot(y - centre[0], x - centre[1]) < radius
    return np.where(inside, texture(shape, 2, seed), texture(shape, 0.5, seed)), inside.astype(int)


def sparse(labels):
    kept = np.full(labels.shape, -1)
    kept[::5, ::5] = labels[::5, ::5]
    return kept


IMAGE, LABELS = disc(0)
OTHER, OTHER_LABELS = disc(1, (75, 101), (40, 60), 24)


@pytest.fixture(scope="module")
def model():
    return FractalSegmenter().fit([IMAGE], [sparse(LABELS)])


def test_labels_probabilities_areas_and_score_agree(model):
    (labels,), (probabilities,) = model.predict([OTHER]), model.predict_proba([OTHER])
    assert np.mean(labels == OTHER_LABELS) > 0.96
    assert_array_equal(probabilities.argmax(axis=2), labels)
    assert_allclose(probabilities.sum(axis=2), 1, atol=1e-5)
    assert_allclose(model.area_fractions([OTHER]), [[1 - labels.mean(), labels.mean()]])
    known = sparse(OTHER_LABELS) >= 0
    expected = jaccard_score(OTHER_LABELS[known], labels[known], average="macro")
    assert model.score([OTHER], [sparse(OTHER_LABELS)]) == pytest.approx(expected)
    assert [each.shape for each in model.predict([IMAGE, OTHER])] == [(64, 80), (75, 101)]


def test_every_form_and_exposure_of_an_image_gives_one_result(model, tmp_path):
    (path,) = saved([OTHER], tmp_path)
    forms = [path, path.read_bytes(), OTHER.astype(np.uint16) * 257, OTHER * 1e-9 - 1e-6]
    found = model.predict_proba([*forms, np.dstack([OTHER] * 3), Image.fromarray(OTHER)])
    assert_allclose(found, model.predict_proba([OTHER] * 6), atol=2e-3)


def test_a_mask_is_unlabelled_and_leaves_the_rest_alone(model):
    region = np.indices(OTHER.shape).sum(axis=0) > 50
    picture = Picture(np.where(region, OTHER, np.nan), region=region)
    (labels,) = model.predict([picture])
    assert_array_equal(labels == -1, ~region)
    assert np.mean(labels[region] == OTHER_LABELS[region]) > 0.95
    assert np.isnan(model.predict_proba([picture])[0, ~region]).all()
    assert model.area_fractions([picture])[0, 1] == pytest.approx(labels[region].mean())


def test_tiles_leave_no_seams(model, monkeypatch):
    image, _ = disc(2, (131, 200), (60, 100), 45)
    whole = model.predict_proba([image])
    monkeypatch.setattr(tiles, "_LONGEST_TILE", 48)
    assert_allclose(model.predict_proba([image]), whole, atol=0.05)


def test_a_pickle_names_no_private_module(model):
    stored = pickle.dumps(model)
    assert b"skfractal." not in stored
    assert_array_equal(pickle.loads(stored).predict([OTHER]), model.predict([OTHER]))


def test_label_files_give_their_stored_values_and_may_keep_the_data_bar(model, tmp_path):
    (path,) = saved([np.pad(IMAGE, [(0, 9), (0, 0)])], tmp_path)
    drawn = np.pad(sparse(LABELS) * 2 + 2, [(0, 9), (0, 0)]).astype(np.uint8)  # 0, 2 and 4
    palette = Image.fromarray(drawn)
    palette.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    palette.save(tmp_path / "labels.png")
    names = {2: "ground", 4: "disc"}
    from_files = FractalSegmenter(FractalFeatures(crop=9), unlabelled=0, class_names=names)
    from_files.fit([path], [tmp_path / "labels.png"])
    assert (from_files.classes_.tolist(), from_files.class_names_) == ([2, 4], ["ground", "disc"])
    assert_array_equal(from_files.predict([path]), model.predict([IMAGE]) * 2 + 2)

    tifffile.imwrite(tmp_path / "signed.tif", sparse(LABELS).astype(np.int8))
    expected = model.score([IMAGE], [sparse(LABELS)])
    assert model.score([IMAGE], [tmp_path / "signed.tif"]) == expected


def test_cross_validation_by_group():
    X, y = zip(*(disc(k, (64, 64 + k), (32, 30), 20) for k in range(4)), strict=True)
    segmenter, y = FractalSegmenter(FractalFeatures(n_jobs=2)), [sparse(each) for each in y]
    assert cross_val_score(segmenter, X, y, groups=[0, 0, 1, 1], cv=GroupKFold(2)).min() > 0.8


def test_resampled_images_are_labelled_on_their_own_pixels():
    image, labels = disc(3, (150, 120), (70, 50), 40)
    segmenter = FractalSegmenter(FractalFeatures(pixel_size=2e-6))
    segmenter.fit([Picture(image, pixel_size=(1e-6, 1.5e-6))], [sparse(labels)])
    image, labels = disc(4, (150, 200), (80, 140), 45)
    assert segmenter.score([Picture(image, pixel_size=(1e-6, 1.5e-6))], [labels]) > 0.9


def test_images_of_one_class_each_teach_a_mixture():
    pure = [texture((64, 64), blur, 5) for blur in (0.5, 2)]
    segmenter = FractalSegmenter().fit(pure, [sparse(np.full((64, 64), k)) for k in (0, 1)])
    image, labels = disc(6, (128, 160), (60, 70), 50)
    assert segmenter.score([image], [labels]) > 0.8


@pytest.mark.parametrize("change", [[20, 20, 20], [30, -15.3, 0]], ids=["tone", "hue"])
def test_regions_of_one_texture_are_told_by_tone_or_by_hue(change):
    def tinted(labels, seed):
        return texture(labels.shape, 0.5, seed)[..., None] / 3 + labels[..., None] * change

    segmenter = FractalSegmenter().fit([tinted(LABELS, 0)], [sparse(LABELS)])
    assert segmenter.score([tinted(OTHER_LABELS, 1)], [OTHER_LABELS]) > 0.9


def test_with_brightness_grey_levels_are_compared_between_images():
    y = [LABELS * 0, LABELS * 0 + 1, LABELS]
    X = [texture(y[0].shape, 0.5, k) // 3 + np.uint8(40 * each) for k, each in enumerate(y + y)]
    segmenter = FractalSegmenter(FractalFeatures(brightness=True)).fit(X[:3], map(sparse, y))
    assert_allclose(segmenter.area_fractions(X[3:5]), np.eye(2), atol=0.02)


def test_a_window_unlike_all_training_windows_does_not_outvote_the_rest():
    segmenter = FractalSegmenter().fit([IMAGE * LABELS], [sparse(LABELS)])
    assert segmenter.score([OTHER * OTHER_LABELS], [OTHER_LABELS]) > 0.95


def test_filters_and_interpolation_match_scipy():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 45)).astype(np.float32)
    spectrum = Spectrum(values)
    assert_allclose(spectrum.blurred(2), gaussian_filter(values, 2, mode="wrap"), atol=1e-4)
    curvature = gaussian_filter(values, (2, 5), order=(2, 0), mode="wrap", truncate=6)
    assert_allclose(spectrum.line(2, 5, 0), -4 * curvature, atol=1e-4)
    rows, columns = rng.uniform(-2, 47, (2, 9))
    expected = map_coordinates(values, np.meshgrid(rows, columns), order=1, mode="nearest").T
    assert_allclose(tiles.interpolate(values, rows, columns), expected, atol=1e-5)
    found = tiles.interpolate_at(values[..., None], rows, columns)
    assert_allclose(found[:, 0], expected.diagonal(), atol=1e-5)


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({}, [IMAGE] * 2, [LABELS, LABELS.T], r"Image 1: .*\(64, 80\).*label image has \(80, 64\)"),
        ({}, [IMAGE], LABELS, r"pass one as \[labels\]"),
        ({}, [IMAGE] * 2, [0, 1], "not one for each pixel"),
        ({}, [IMAGE] * 2, [LABELS], "2 label image.*got 1"),
        ({}, [IMAGE], [LABELS - 1], "only class 0 is"),
        ({}, [IMAGE], [LABELS * 0 - 1], "none is"),
        ({}, [np.ma.array(IMAGE, mask=LABELS)], [LABELS], "only class 0 is"),
        ({}, [IMAGE], [LABELS / 2], "whole numbers.*0.5"),
        ({}, [IMAGE], [IMAGE], "limit of 64 classes"),
        ({}, [IMAGE], [np.dstack([LABELS, LABELS, 0 * LABELS])], "in colour"),
        ({}, [IMAGE[:16]], [LABELS[:16]], "Image 0: .*smaller than the windows of 24"),
        ({"windows": 70}, [IMAGE], [LABELS], "smaller than the windows of 70"),
        ({"windows": 8}, [IMAGE], [LABELS], "^windows must"),
        ({"class_names": ["a", "b", "c"]}, [IMAGE], [LABELS], r"Class 2 \(c\) is never labelled"),
        ({"class_names": {0: "a"}}, [IMAGE], [LABELS], "1, which is not in class_names"),
        ({"extractor": FractalFeatures(octaves=[2])}, [IMAGE], [LABELS], "windows of at least 40"),
        ({"extractor": FractalFeatures(preprocess=np.transpose)}, [IMAGE], [LABELS], "line up"),
    ],
)
def test_what_cannot_be_learnt_from_says_why(parameters, X, y, message):
    with pytest.raises(ValueError, match=message):
        FractalSegmenter(**parameters).fit(X, y)


def test_what_cannot_be_predicted_says_why(model):
    with pytest.raises(ValueError, match=r"Image 1: .*smaller than the windows of 48"):
        model.predict([IMAGE, IMAGE[:40]])
    with pytest.raises(ValueError, match=r"Image 0: .*NaN"):
        model.predict([IMAGE * np.nan])
    with pytest.raises(ValueError, match="needs no windows"):
        feature_map(model, IMAGE, 48)
    with pytest.raises(NotFittedError):
        FractalSegmenter().predict([IMAGE])
