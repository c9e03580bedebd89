import io
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import saved
from scipy.ndimage import gaussian_filter, map_coordinates
from skimage import data
from sklearn.base import clone
from sklearn.exceptions import NotFittedError, SkipTestWarning
from sklearn.metrics import jaccard_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.utils import estimator_checks

from skfractal import (
    FractalFeatures,
    FractalSegmenter,
    Picture,
    UnfamiliarImageWarning,
    feature_map,
)
from skfractal.segmentation import _cells
from skfractal.segmentation._filters import Filters, line_gains

pytestmark = pytest.mark.filterwarnings("ignore::skfractal.UnfamiliarImageWarning")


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
    by_class = jaccard_score(OTHER_LABELS[known], labels[known], average=None)
    assert model.class_iou([OTHER], [sparse(OTHER_LABELS)]) == dict(enumerate(by_class))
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
    monkeypatch.setattr(_cells, "_LONGEST_TILE", 48)
    assert_allclose(model.predict_proba([image]), whole, atol=0.06)


def test_a_pickle_names_no_private_module(model):
    stored = pickle.dumps(model)
    assert b"skfractal._" not in stored
    assert b"skfractal.segmentation" not in stored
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


def blobs(cover, seed, scale=8, side=160):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), scale)
    return field >= np.quantile(field, 1 - cover) if cover else np.zeros(field.shape, bool)


def phases(inside, means=(90, 160), noises=(12, 12)):
    noise = np.random.default_rng(inside.sum()).normal(size=inside.shape)
    return (np.take(means, inside) + np.take(noises, inside) * noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("trained_at", "looks"),
    [(0.4, {}), (0.1, {}), (0.4, {"means": (128, 128), "noises": (8, 24)})],
    ids=["grey", "rare", "contrast"],
)
def test_fractions_are_right_where_only_grey_level_or_contrast_tells(trained_at, looks):
    inside = blobs(trained_at, 0)
    segmenter = FractalSegmenter().fit([phases(inside, **looks)], [sparse(inside)])
    covers = [0, 0.05, 0.4, 0.8, 0.95, 1]
    images = [phases(blobs(cover, 1), **looks) for cover in covers]
    assert_allclose(segmenter.area_fractions(images)[:, 1], covers, atol=0.03)
    full = images[-1]
    assert (
        segmenter.area_fractions([full * np.uint16(257), full / 255, full * 1.0])[:, 1].min() > 0.97
    )
    inside = blobs(trained_at, 2)
    assert np.mean(segmenter.predict([phases(inside, **looks) // 2 + 70]) == inside) > 0.95


def test_a_missing_phase_does_not_move_the_others():
    def three(cover, seed):
        labels = blobs(cover, seed) * (1 + blobs(0.5, seed + 9))
        return [phases(labels, (60, 120, 180), (10,) * 3)], [labels]

    assert FractalSegmenter().fit(*three(0.6, 0)).class_iou(*three(1, 1))[2] > 0.9


def test_where_texture_tells_neither_exposure_nor_dominance_matters():
    def image(inside):
        return np.where(inside, texture(inside.shape, 2, 0) + 50.0, texture(inside.shape, 0.5, 1))

    segmenter = FractalSegmenter().fit([image(blobs(0.4, 0))], [sparse(blobs(0.4, 0))])
    images = np.array([image(blobs(cover, 1)) for cover in (0, 0.95, 1)])
    assert_allclose(segmenter.area_fractions(images)[:, 1], [0, 0.95, 1], atol=0.03)
    assert_allclose(
        segmenter.predict_proba(images * 0.6 + 50), segmenter.predict_proba(images), atol=2e-3
    )


def test_a_rare_faint_class_keeps_its_area_unless_it_is_weighted():
    inside, new = blobs(0.01, 0, 2, 512), blobs(0.01, 1, 2, 400)

    def fraction(**parameters):
        segmenter = FractalSegmenter(**parameters).fit([phases(inside, (90, 106))], [inside])
        return segmenter.area_fractions([phases(new, (90, 106))])[0, 1]

    assert 0.01 / 1.5 < (plain := fraction()) < 0.01 * 1.5
    assert 1.1 * plain < fraction(class_weight={1: 4})
    assert 1.5 * plain < fraction(class_weight="balanced")


def photograph(seed, part):
    inside = blobs(0.5, seed, 20, 250)
    return np.where(inside, data.grass()[part][:250, :250], data.gravel()[part][:250, :250]), inside


def as_jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95)
    return np.asarray(Image.open(file))


@pytest.fixture(scope="module", params=["real", "simulated"])
def trained(request):
    def make(seed, part=np.s_[256:]):
        if request.param == "real":
            return photograph(seed, part)
        return phases(blobs(0.4, seed)), blobs(0.4, seed)

    image, labels = make(0, np.s_[:256])
    return FractalSegmenter().fit([image], [sparse(labels)]), make


@pytest.mark.parametrize("seed", range(1, 4))
def test_an_invisible_change_hardly_moves_the_segmentation(trained, seed):
    segmenter, make = trained
    image, _ = make(seed)
    nudged = image.copy()
    nudged.flat[seed * 2311] ^= 1
    changed = [image, nudged, as_jpeg(image), image[::-1], image[:, ::-1], image[:-1], image[1:]]
    labels, nudged, jpeg, flipped, mirrored, *cut = segmenter.predict(changed)
    assert np.mean(nudged != labels) < 1e-3
    pairs = [(jpeg, labels), (flipped[::-1], labels), (mirrored[:, ::-1], labels)]
    for found, expected in [*pairs, (cut[0], labels[:-1]), (cut[1], labels[1:])]:
        assert np.mean(found != expected) < 0.04
        assert abs(found.mean() - expected.mean()) < 0.035


@pytest.mark.filterwarnings("error::skfractal.UnfamiliarImageWarning")
def test_noise_is_unfamiliar(trained):
    segmenter, make = trained
    image, noise = make(1)[0], np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)
    assert segmenter.flag_unfamiliar([image, noise]).tolist() == [False, True]
    with pytest.warns(UnfamiliarImageWarning, match="1 of 2 images.*image 1") as caught:
        segmenter.area_fractions([image, noise])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("shape", [(40, 45), (9, 200), (1, 1)])
def test_an_image_smaller_than_the_windows_is_segmented(model, shape):
    assert model.predict([texture((64, 200), 2, 0)[: shape[0], : shape[1]]]).shape == (1, *shape)


def test_a_small_part_of_an_image_keeps_its_classes(model):
    assert model.score([OTHER[20:55, 20:60]], [OTHER_LABELS[20:55, 20:60]]) > 0.8


def test_a_lazy_data_set_is_not_held_in_memory():
    class DataSet:
        def __init__(self, part):
            self.part, self.alive, self.most = part, [], 0

        def __len__(self):
            return 8

        def __getitem__(self, index):
            self.alive.append(weakref.ref(item := disc(index)[self.part]))
            self.most = max(self.most, sum(each() is not None for each in self.alive))
            return item

    X, y = DataSet(0), DataSet(1)
    segmenter = FractalSegmenter().fit(X, y)
    X.most = 0  # the extractor's own fit reads small images a chunk at a time
    assert segmenter.score(X, y) > 0.9
    assert max(X.most, y.most) <= 2


def test_a_fit_on_a_small_image_takes_little_memory(model):
    image, labels = disc(0, (128, 128), (60, 60), 40)
    tracemalloc.start()
    FractalSegmenter().fit([image], [labels])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


def test_the_default_extractor_takes_parameters():
    assert clone(FractalSegmenter().set_params(extractor__n_jobs=2)).extractor.n_jobs == 2


@pytest.mark.parametrize(
    "check",
    [
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_scikit_learns_checks_that_need_no_table(check):
    getattr(estimator_checks, check)("FractalSegmenter", FractalSegmenter())


def test_a_fit_is_repeatable_and_changes_neither_input_nor_parameters(model):
    with pytest.warns(SkipTestWarning, match="requires input"):
        estimator_checks.check_estimator(FractalSegmenter())
    image, labels, extractor = IMAGE.copy(), sparse(LABELS), FractalFeatures()
    image.flags.writeable = labels.flags.writeable = False
    again = FractalSegmenter(extractor).fit([OTHER], [OTHER_LABELS + 3]).fit([image], [labels])
    assert vars(extractor) == vars(FractalFeatures())
    assert_allclose(
        again.predict_proba([IMAGE, IMAGE[::-1]])[0], model.predict_proba([IMAGE])[0], atol=1e-4
    )


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1.5, 2, 4]), st.integers(0, 12))
def test_the_banded_blur_matches_scipy(height, width, sigma, margin):
    values = np.random.default_rng(0).normal(size=(2, height + 40, width + 33)).astype(np.float32)
    expected = gaussian_filter(values, sigma, mode="wrap", truncate=3, axes=(1, 2))
    filters, first = Filters((height, width), 16, (), 3), 16 - margin
    assert_allclose(filters.blur(values, sigma, None), expected, atol=1e-4)
    expected = expected[:, first : 16 + height + margin, first : 16 + width + margin]
    assert_allclose(filters.blur(values, sigma, margin), expected, atol=1e-4)


def test_lines_and_interpolation_match_scipy():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 45)).astype(np.float32)
    line = np.fft.irfft2(np.fft.rfft2(values) * next(line_gains((40, 45), 2, 5, 4)), (40, 45))
    curvature = gaussian_filter(values, (2, 5), order=(2, 0), mode="wrap", truncate=6)
    assert_allclose(line, -4 * curvature, atol=1e-4)
    rows, columns = np.sort(rng.uniform(-2, 100, (2, 9)))
    places = np.meshgrid((rows - 3) / 2, (columns + 1) / 2, indexing="ij")
    (found,) = _cells.CoarseMaps(values[np.newaxis], np.array([3, -1]), 2).at(rows, columns)
    assert_allclose(found, map_coordinates(values, places, order=1, mode="nearest"), atol=1e-5)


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
        ({}, [IMAGE], [np.indices(IMAGE.shape)[1]], "limit of 64 classes|only along edges"),
        ({}, [IMAGE], [np.dstack([LABELS, LABELS, LABELS / 2])], "in colour"),
        ({}, [IMAGE], None, "requires y"),
        ({"class_weight": {2: 1}}, [IMAGE], [LABELS], r"keys are among \[0, 1\]"),
        ({"class_weight": {1: 0}}, [IMAGE], [LABELS], "^class_weight must"),
        ({"windows": 8}, [IMAGE], [LABELS], "^windows must"),
        ({"class_names": ["a", "b", "c"]}, [IMAGE], [LABELS], r"Class 2 \(c\) is never labelled"),
        ({"class_names": {0: "a"}}, [IMAGE], [LABELS], "1, which is not in class_names"),
        ({"extractor": FractalFeatures(octaves=[2])}, [IMAGE], [LABELS], "window.*at least 40"),
        ({"extractor": FractalFeatures(preprocess=np.transpose)}, [IMAGE], [LABELS], "line up"),
    ],
)
def test_what_cannot_be_learnt_from_says_why(parameters, X, y, message):
    with pytest.raises(ValueError, match=message):
        FractalSegmenter(**parameters).fit(X, y)


def test_what_cannot_be_predicted_says_why(model):
    with pytest.raises(ValueError, match=r"Image 0: .*NaN"):
        model.predict([IMAGE * np.nan])
    with pytest.raises(ValueError, match="needs no windows"):
        feature_map(model, IMAGE, 48)
    with pytest.raises(NotFittedError):
        FractalSegmenter().predict([IMAGE])
