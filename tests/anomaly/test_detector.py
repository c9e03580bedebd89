import io
import pickle
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data
from sklearn import config_context
from sklearn.base import clone, is_outlier_detector
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skfractal import Picture, clear_cache
from skfractal.anomaly import FractalAnomalyDetector, _description
from skfractal.anomaly._detector import _penalties, _threshold
from skfractal.datasets import make_fbm_surface

SIDE = 80


def grain(count, seed=0, shape=(SIDE, SIDE)):
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    return (128 + 70 * ndimage.gaussian_filter(noise, (0, 1, 1))).round().clip(0, 255).astype("u1")


def scratched(images, row=30, column=50):
    images = np.array(images)
    images[..., row - 12 : row + 12, column] = 20
    return images


def peak(values):
    return np.array(np.unravel_index(values.argmax(), values.shape))


GOOD, NEW = grain(40), grain(20, seed=1)
MIXED = np.concatenate([NEW[:4], scratched(NEW[4:8])])


@pytest.fixture(scope="module")
def detector():
    return FractalAnomalyDetector().fit(GOOD)


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (np.s_[20:44, 50], 20),
        (np.s_[40:48, 16:24], 220),
        (np.s_[61, 33], 255),  # a pinhole, which must not be mended as a hot pixel
        (np.s_[61, 33], 0),
        (np.s_[30:54, -1], 20),
        (np.s_[:3, :3], 255),
    ],
)
def test_a_defect_is_flagged_and_located(detector, where, value):
    images, defect = NEW[:5].copy(), np.zeros((SIDE, SIDE), bool)
    defect[where] = True
    images[:, defect] = value
    assert (detector.predict(images) == -1).all()
    distances = ndimage.distance_transform_edt(~defect)
    assert max(distances[tuple(peak(one))] for one in detector.anomaly_map(images)) <= 12


def test_the_methods_agree(detector):
    scores = detector.score_samples(MIXED)
    np.testing.assert_allclose(-detector.anomaly_map(MIXED).max(axis=(1, 2)), scores, rtol=1e-6)
    np.testing.assert_array_equal(detector.decision_function(MIXED), scores - detector.offset_)
    np.testing.assert_array_equal(detector.predict(MIXED), np.sign(scores - detector.offset_))
    np.testing.assert_array_equal(detector.score_samples(MIXED[5:6]), scores[5:6])


@pytest.mark.parametrize("rate", [0.05, 0.2])
def test_false_alarms_come_at_about_the_stated_rate(rate):
    new = grain(60, 99, (48, 48))
    fitted = (
        FractalAnomalyDetector(false_alarm_rate=rate).fit(grain(30, seed, (48, 48)))
        for seed in range(6)
    )
    assert rate / 5 < np.mean([one.predict(new) == -1 for one in fitted]) < 2 * rate


@pytest.mark.parametrize("count", [30, 300])
@pytest.mark.parametrize("rate", [0.01, 0.05, 0.3])
@pytest.mark.parametrize("law", ["normal", "gumbel", "exponential"])
def test_the_threshold_holds_for_light_and_heavy_tails(count, rate, law):
    draw = getattr(np.random.default_rng(0), law)
    new = np.exp(1 + 0.1 * draw(size=20_000))
    levels = [_threshold(np.exp(1 + 0.1 * draw(size=count)), rate) for _ in range(100)]
    assert rate / 5 < np.mean([np.mean(new > level) for level in levels]) < 2 * rate


def test_a_few_defective_training_images_do_not_blind_it():
    dirty = FractalAnomalyDetector().fit([*GOOD[:30], *scratched(GOOD[30:33])])
    assert set(np.argsort(dirty.held_out_scores_)[:3]) == {30, 31, 32}
    assert (dirty.predict(scratched(NEW)) == -1).all()


def test_penalties_match_their_definition():
    rng = np.random.default_rng(0)
    cells, prototypes = rng.normal(size=(200, 3)), rng.normal(size=(9, 3))
    owners = np.sort(rng.integers(0, 40, 200))
    reach = [
        sorted(((cells[owners == k] - one) ** 2).sum(axis=1).min() for k in set(owners))[4]
        for one in prototypes
    ]
    expected = np.maximum(reach - np.median(reach), 0)
    np.testing.assert_allclose(_penalties(prototypes, cells, owners), expected, atol=1e-12)


def test_the_edges_of_a_real_part_are_no_defect():
    rng, part = np.random.default_rng(0), data.camera()[60:300:2, 150:390:2]
    corners = rng.integers(0, 8, (45, 2))
    images = [part[y : y + 112, x : x + 112] + rng.normal(0, 2, (112, 112)) for y, x in corners]
    fitted = FractalAnomalyDetector().fit(images[:35])
    marked = np.array(images[35:])
    marked[:, 70:78, 20:28] += 100
    assert fitted.score_samples(marked).max() < fitted.score_samples(images[35:]).min()
    assert max(abs(peak(one) - (74, 24)).max() for one in fitted.anomaly_map(marked)) <= 12


def test_an_image_that_is_wrong_all_over_is_flagged():
    def surfaces(hurst, seeds):
        return [make_fbm_surface((64, 64), hurst, seed) for seed in seeds]

    fitted = FractalAnomalyDetector().fit(surfaces(0.4, range(30)))
    wrong = [*surfaces(0.15, [40, 41]), *surfaces(0.7, [42, 43]), np.zeros((64, 64))]
    assert (fitted.predict(wrong) == -1).all()


@pytest.mark.parametrize("tint", [(0, 0, 0), (30, 0, -30)])
def test_a_stain_of_the_same_brightness_is_found(tint):
    images = grain(34)[..., np.newaxis] + np.array(tint, float)
    images[30:, 40:56, 16:32] += 30 * np.array([0.587, -0.299, 0])
    fitted = FractalAnomalyDetector().fit(images[:30])
    assert (fitted.predict(images[30:]) == -1).all()
    assert abs(peak(fitted.anomaly_map(images[30:])[0]) - (48, 24)).max() <= 10


def as_jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


def nudged(image):
    image = image.copy()
    image[0, 0] ^= 1
    return image


@pytest.mark.parametrize(
    ("change", "tolerance"),
    [
        (lambda image: image.astype(np.uint16) * 257, 1e-4),
        (lambda image: (image / 255).astype(np.float32), 1e-4),
        (lambda image: image * 1e-200, 1e-4),
        (lambda image: image * 1e200, 1e-4),
        (lambda image: image - 1e6, 1e-4),
        (lambda image: np.dstack([image] * 3), 0),
        (lambda image: np.pad(image, ((5, 30), (19, 2))), 0),
        (nudged, 1e-3),
        (as_jpeg, 0.05),
        (lambda image: image[:-1], 0.1),
        (lambda image: image[1:], 0.1),
    ],
)
@pytest.mark.parametrize("real", [False, True])
def test_unseen_changes_hardly_move_the_score(detector, gravel, real, change, tolerance):
    fitted, images = gravel if real else (detector, MIXED)
    changed = fitted.score_samples([change(image) for image in images])
    np.testing.assert_allclose(changed, fitted.score_samples(images), rtol=tolerance)


@pytest.fixture(scope="module")
def gravel():
    tiles = data.gravel()[:480, :480].reshape(6, SIDE, 6, SIDE).swapaxes(1, 2)
    tiles = tiles.reshape(-1, SIDE, SIDE)
    return FractalAnomalyDetector().fit(tiles[:30]), [*tiles[30:33], *scratched(tiles[33:])]


def test_one_level_in_a_training_pixel_hardly_moves_the_model(detector):
    other = FractalAnomalyDetector().fit([nudged(GOOD[0]), *GOOD[1:]])
    np.testing.assert_allclose(other.score_samples(MIXED), detector.score_samples(MIXED), 0.02)
    assert other.offset_ == pytest.approx(detector.offset_, 0.02)


def test_a_map_keeps_its_place_inside_a_margin(detector):
    widths = (5, 30), (19, 2)
    plain, padded = detector.anomaly_map([MIXED[5], np.pad(MIXED[5], widths)])
    np.testing.assert_allclose(padded, np.pad(plain, widths), rtol=1e-5)
    kept = FractalAnomalyDetector(margins="keep").fit(GOOD)
    assert kept.predict([np.pad(NEW[0], widths)]) == -1


def test_a_map_is_on_the_pixels_of_a_resampled_image():
    def fine(images):
        return [Picture(image.repeat(2, 0).repeat(3, 1), pixel_size=(3, 2)) for image in images]

    fitted = FractalAnomalyDetector(pixel_size=6).fit(fine(GOOD))
    (found,) = fitted.anomaly_map(fine(MIXED[5:6]))
    assert found.shape == (2 * SIDE, 3 * SIDE)
    assert abs(peak(found) / (2, 3) - (30, 50)).max() <= 10


def test_tiles_leave_no_seams(detector, monkeypatch):
    images = grain(1, shape=(300, 333))
    whole = detector.anomaly_map(images)
    monkeypatch.setattr(_description, "_TILE_SIDE", 96)
    np.testing.assert_allclose(detector.anomaly_map(images), whole, rtol=1e-4)


def test_only_the_region_is_inspected():
    disc = np.hypot(*np.mgrid[-40:40, -40:40]) < 36
    fitted = FractalAnomalyDetector().fit([Picture(image, region=disc) for image in GOOD])
    outside, inside = np.where(disc, NEW[0], 255 - NEW[1]), scratched(NEW[0], 40, 72)
    images = [Picture(image, region=disc) for image in (NEW[0], outside, inside)]
    plain, same, flawed = fitted.anomaly_map(images)
    np.testing.assert_array_equal(plain, same)
    np.testing.assert_array_equal(plain > 0, disc)
    assert flawed.max() > -fitted.offset_ > plain.max()


def test_every_form_of_input_gives_the_same(detector, tmp_path):
    paths = [tmp_path / f"{k}.png" for k in range(len(GOOD))]
    for image, path in zip(GOOD, paths, strict=True):
        Image.fromarray(image).save(path)
    expected = detector.decision_function(MIXED)
    for X in (paths, iter(GOOD)):
        fitted = FractalAnomalyDetector(n_jobs=2).fit(X)
        np.testing.assert_array_equal(fitted.decision_function(iter(MIXED)), expected)
    np.testing.assert_array_equal(fitted.anomaly_map(iter(MIXED)), detector.anomaly_map(MIXED))
    flat = FractalAnomalyDetector(image_shape=(SIDE, SIDE)).fit(GOOD.reshape(len(GOOD), -1))
    np.testing.assert_array_equal(flat.decision_function(MIXED.reshape(8, -1)), expected)


@pytest.mark.parametrize("shape", [(1, 1), (5, 200), (17, 9), (97, 131)])
def test_images_of_any_shape_have_maps(detector, shape):
    (found,) = detector.anomaly_map([grain(1, shape=shape)[0]])
    assert found.shape == shape
    assert np.isfinite(found).all()


@pytest.mark.parametrize("image", [GOOD[0], np.zeros((SIDE, SIDE), np.uint8)])
def test_identical_training_images_pass_only_their_like(image):
    fitted = FractalAnomalyDetector().fit([image] * 5)
    assert fitted.predict([image, scratched(image)]).tolist() == [1, -1]


def test_groups_keep_copies_from_vouching_for_each_other():
    copies, groups = GOOD[:8, :48, :48].repeat(7, axis=0), np.arange(8).repeat(7)
    alone, grouped = (FractalAnomalyDetector().fit(copies, groups=g) for g in (None, groups))
    new = NEW[:, :48, :48]
    assert np.mean(alone.predict(new) == -1) > 0.9
    assert np.mean(grouped.predict(new) == -1) < 0.5


def test_memory_does_not_grow_with_the_training_set():
    def peak_bytes(count):
        clear_cache()
        tracemalloc.start()
        FractalAnomalyDetector().fit(grain(1, seed, (200, 200))[0] for seed in range(count))
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(240) < 1.2 * peak_bytes(80)


def test_it_is_a_scikit_learn_novelty_detector(detector):
    assert is_outlier_detector(detector)
    scores = detector.score_samples(MIXED)
    for twin in (pickle.loads(pickle.dumps(detector)), clone(detector).fit(GOOD)):
        np.testing.assert_array_equal(twin.score_samples(MIXED), scores)
    for method in ("predict", "score_samples", "decision_function", "anomaly_map"):
        with pytest.raises(NotFittedError):
            getattr(clone(detector), method)(MIXED)

    groups = np.arange(len(GOOD)) // 4
    with config_context(enable_metadata_routing=True):
        last = clone(detector).set_fit_request(groups=True)
        pipeline = make_pipeline(FunctionTransformer(), last).fit(GOOD, groups=groups)
    assert pipeline[-1].offset_ == clone(detector).fit(GOOD, groups=groups).offset_

    X, y = np.concatenate([GOOD[:16], MIXED]), np.r_[np.ones(20), -np.ones(4)]
    folds = [(np.arange(16), np.arange(16, 24))]
    search = GridSearchCV(detector, {"margins": ["auto"]}, scoring="roc_auc", cv=folds, refit=False)
    assert search.fit(X, y).best_score_ == 1


@pytest.mark.parametrize(
    ("parameters", "X", "groups", "message"),
    [
        ({"false_alarm_rate": 0}, GOOD, None, "false_alarm_rate"),
        ({"false_alarm_rate": 5}, GOOD, None, "false_alarm_rate"),
        ({"margins": None}, GOOD, None, "margins"),
        ({}, GOOD[:1], None, "1 sample"),
        ({}, GOOD, np.zeros(len(GOOD)), "1 group"),
        ({}, GOOD, [0, 1], "groups must be 40"),
        ({}, [GOOD[0], np.full((9, 9), np.nan)], None, "Image 1.*NaN"),
    ],
)
def test_bad_input_to_fit_is_named(parameters, X, groups, message):
    with pytest.raises(ValueError, match=message):
        FractalAnomalyDetector(**parameters).fit(X, groups=groups)


@pytest.mark.parametrize("method", ["predict", "anomaly_map"])
def test_a_bad_image_is_named(method):
    fitted = FractalAnomalyDetector(channel_axis=-1).fit(list(GOOD[:5]))
    with pytest.raises(ValueError, match=r"Image 1.*5 bands"):
        getattr(fitted, method)([GOOD[0], np.dstack(GOOD[:5])])
    with pytest.raises(ValueError, match="empty"):
        getattr(fitted, method)(iter([]))
