import io

import naive_measures
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import NOISE
from scipy.linalg import logm
from scipy.ndimage import gaussian_filter
from skimage import data

from skfractal import FractalClassifier, FractalFeatures, clear_cache
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.texture import scan
from skfractal.datasets import make_fbm_surface
from skfractal.features._base import changed_copy


def texture(side, seed=0):
    """A stationary texture of bright specks, from 0 to 1."""
    rng = np.random.default_rng(seed)
    specks = gaussian_filter(rng.normal(size=(side, side)), 1.5, mode="wrap").clip(0)
    return np.tanh(3 * specks + 0.1 * rng.random((side, side)))


def named(image, **parameters):
    extractor = FractalFeatures(**parameters)
    row = extractor.fit_transform([image])[0]
    return dict(zip(extractor.get_feature_names_out(), row, strict=True))


@pytest.mark.parametrize(
    ("side", "octaves", "columns"), [(32, 2, 158), (48, 3, 266), (191, 4, 366), (192, 5, 466)]
)
def test_fit_takes_the_octaves_that_have_room(side, octaves, columns):
    extractor = FractalFeatures()
    assert extractor.fit_transform([NOISE, NOISE[:side]]).shape == (2, columns)
    assert_array_equal(extractor.octaves_, range(octaves))
    assert len(set(extractor.get_feature_names_out())) == columns


def test_each_kind_of_column_is_what_its_name_says():
    image = texture(64)
    found = named(image, measures=["relief", "dark_ridge", "saddle"], directional=True)
    octaves = list(naive_measures.scan_octaves(image, 3))
    means, codimensions, covariance, direction = octaves[2]
    log_slopes = np.log([octave[0][0] for octave in octaves])
    rows = [2, 5, 9, 12]
    covariance = covariance[np.ix_(rows, rows)]
    spread = np.sqrt(covariance.diagonal() + (0.01 * means.sum()) ** 2)
    correlation = np.where(np.eye(4), 1, covariance / np.outer(spread, spread))
    couplings = logm(correlation + 0.03 * np.eye(4))
    expected = {
        "o2_contrast": log_slopes[2] - log_slopes.mean(),
        "o2_dark_ridge_q0.5_r1": np.log(codimensions[2, 0] + 1e-3),
        "o2_saddle_q0.5_r8": np.log(codimensions[5, 3] + 1e-3),
        "o2_dark_ridge_with_saddle": couplings[0, 1],
        "o2_relief_with_finer_dark_ridge": couplings[2, 3],
        "o2_diagonal": direction[1] / means[0],
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_brightness_adds_tone_and_the_slope_in_grey_levels():
    ramp = np.add.outer(np.arange(68), 2 * np.arange(68)).astype(np.uint8)
    plain, found = named(ramp), named(ramp, brightness=True)
    assert list(found) == [*plain, "tone", "contrast"]
    assert found["tone"] == pytest.approx(ramp.mean() / 255)
    slopes = np.exp([found[f"o{k}_contrast"] + found["contrast"] for k in range(3)])
    assert_allclose(slopes, 1.01 * np.sqrt([5, 5, 20]), rtol=1e-3)
    twelve_bits = named(ramp.astype(np.uint16) * 16, brightness=True, data_range=255 * 16)
    assert twelve_bits == pytest.approx(found)


def test_brightness_reads_a_converted_image_or_refuses_it():
    extractor = FractalFeatures(brightness=True).fit([NOISE])
    overshooting = NOISE * 1.02 - 2
    rows = extractor.transform([NOISE, NOISE / 255, overshooting, overshooting / 255])
    assert_allclose(rows[[1, 3]], rows[[0, 2]], atol=1e-5)
    assert rows[2, -1] - rows[0, -1] == pytest.approx(np.log(1.02), abs=1e-5)
    with pytest.raises(ValueError, match=r"Image 0: .* not on the scale"):
        extractor.transform([NOISE * 1e6])


@pytest.mark.parametrize("hurst", [0.3, 0.7])
def test_contrast_grows_with_the_hurst_exponent(hurst):
    found = named(make_fbm_surface((512, 512), hurst, random_state=0))
    assert (found["o4_contrast"] - found["o3_contrast"]) / np.log(2) == pytest.approx(
        hurst, abs=0.1
    )


def test_a_negative_swaps_bright_and_dark():
    image = texture(64)
    plain, negative = named(image), named(1 - image)
    for bright, dark in [("bright_spot", "dark_spot"), ("convex", "concave")]:
        assert plain[f"o1_{bright}_q0.5_r2"] == pytest.approx(negative[f"o1_{dark}_q0.5_r2"], 1e-4)
    assert plain["o1_bright_spot_q0.5_r2"] != pytest.approx(plain["o1_dark_spot_q0.5_r2"], 0.05)


def test_quarter_turns_and_mirrors_change_nothing():
    image = gaussian_filter(texture(256), (2, 0))[:, :192]  # whole blocks at every octave
    rows = FractalFeatures().fit_transform([image, np.rot90(image), image[::-1], image.T])
    assert_allclose(rows[1:], rows[[0] * 3], atol=1e-4)


def test_direction_counts_if_asked():
    y, x = np.indices((64, 64))
    for across, expected in [(x, [1, 0]), (y, [-1, 0]), (x + y, [0, 1]), (x - y, [0, -1])]:
        found = named(np.sin(across / 3), directional=True)
        assert_allclose([found["o1_vertical"], found["o1_diagonal"]], expected, atol=0.03)


@pytest.mark.parametrize("image", [NOISE, NOISE // 200 * 255, NOISE // 64 + 200])
def test_depth_does_not_matter(image):
    same = [image, image.astype(np.uint16) * 257, image / 255, np.float32(image / 255)]
    rows = FractalFeatures().fit([image]).transform(same)
    assert_allclose(rows[1:], rows[[0] * 3], atol=1e-5)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, -3e-6), (1e200, 0), (1e-200, 0), (7, 1e8)])
def test_height_maps_may_have_any_unit_and_offset(unit, offset):
    heights = texture(64) - 0.5
    assert named(heights * unit + offset) == pytest.approx(named(heights), abs=1e-5)


def test_gain_offset_and_dtype_change_no_column():
    image = (255 * texture(64)).astype(np.uint8)
    same = [
        image / 255 * 1.05 - 0.02,
        image / 2 + 60,
        image.astype("u2") * 16,
        image.astype(int) - 999,
    ]
    rows = FractalFeatures(directional=True).fit([image]).transform([image, *same])
    assert_allclose(rows[1:], rows[[0] * 4], atol=1e-5)


@pytest.mark.parametrize("value", [1.5, 20, -9999, 1e30])
def test_one_hot_pixel_changes_little(value):
    image = texture(128)
    spoilt = image.copy()
    spoilt[70, 31] = value
    found, expected = named(spoilt), named(image)
    counted = "o0_hot_pixels" if value > 0 else "o0_dead_pixels"
    assert found.pop(counted) - expected.pop(counted) == pytest.approx(np.log(1.2), abs=0.02)
    assert found == pytest.approx(expected, abs=0.02)


def dim_photographs(count):
    """Return crops of real gravel and grass in turn, which leave room for hot pixels."""
    rng, sources = np.random.default_rng(0), (data.gravel(), data.grass())
    corners = enumerate(rng.integers(400, size=(count, 2)))
    return [sources[k % 2][y : y + 96, x : x + 96] // 2 + 30 for k, (y, x) in corners]


def with_pixels_at(value, count, image, seed):
    changed = image.copy()
    changed.flat[np.random.default_rng(seed).permutation(image.size)[:count]] = value
    return changed


@pytest.mark.parametrize(("value", "count"), [(255, 5), (255, 15), (255, 60), (0, 5)])
def test_hot_pixels_are_learnt_when_they_are_the_class(value, count):
    images, y = dim_photographs(160)[::2], np.arange(80) % 2
    X = [with_pixels_at(value, count * y[k], image, k) for k, image in enumerate(images)]
    assert FractalClassifier().fit(X[:40], y[:40]).score(X[40:], y[40:]) >= 0.95


@pytest.mark.filterwarnings("ignore::skfractal.UnfamiliarImageWarning")
def test_hot_pixels_change_no_label_when_they_are_not():
    images = dim_photographs(80)
    model = FractalClassifier().fit(images[:40], np.arange(40) % 2)
    for count in (1, 5, 13, 15):
        spoilt = [with_pixels_at(255, count, image, k) for k, image in enumerate(images[40:])]
        assert_array_equal(model.predict(spoilt), model.predict(images[40:]))


def test_no_number_of_hot_pixels_is_a_cliff():
    image = data.gravel()[:200, :200] // 2 + 30
    series = [with_pixels_at(255, count, image, 0) for count in range(100)]
    rows = FractalFeatures(extended=True).fit_transform(series)
    steps = np.linalg.norm(np.diff(rows, axis=0), axis=1)
    assert steps.max() < 0.3 * np.linalg.norm(rows[-1] - rows[0])


@pytest.mark.parametrize("scale", [np.uint8(1), 1 / 255])
def test_a_mask_saved_as_jpeg_is_the_mask(scale):
    mask, file = np.uint8(255 * (gaussian_filter(data.gravel()[:96, :96], 2) > 125)), io.BytesIO()
    Image.fromarray(mask).save(file, "JPEG", quality=95)
    images = np.array([mask, Image.open(file), mask, data.gravel()[:96, :96] // 99]) * scale
    images[2, 40, 40] = 128 * scale
    extractor = FractalFeatures(extended=True, brightness=True)
    clean, rippled, with_a_stray, grey = extractor.fit_transform(images)
    assert_array_equal(rippled, clean)
    assert abs(with_a_stray - clean).max() > 1e-3
    clear_cache()
    assert_array_equal(grey, extractor.transform(images[3:])[0])
    clean, rippled = FractalFeatures(hot_pixels="keep").fit_transform(images[:2])
    assert abs(rippled - clean).max() > 0.1


def test_no_brightness_of_one_pixel_is_a_cliff():
    series = np.array([dim_photographs(1)[0]] * 100)
    series[:, 40, 40] = np.arange(120, 220)  # from inside the ordinary range to well outside it
    extractor = FractalFeatures(extended=True).fit(series)
    steps = abs(np.diff(extractor.transform(series), axis=0)).max(axis=1)
    sharp = np.diff(changed_copy(extractor, _repair="sharp").transform(series), axis=0)
    assert steps.max() < abs(sharp).max() / 3


def test_the_repair_can_be_seen_and_switched_off():
    image = texture(64)
    spoilt = image.copy()
    spoilt[9, 30], spoilt[40, 0] = 9, -9
    shares = FractalFeatures().hot_pixel_shares(stack_of_one(spoilt, 2))[0]
    assert_array_equal(shares, np.sign(spoilt - image))
    assert not FractalFeatures(hot_pixels="keep").hot_pixel_shares(stack_of_one(spoilt, 2)).any()
    clean, kept = (named(each, hot_pixels="keep") for each in (image, spoilt))
    assert kept["o0_bright_spot_q0.5_r4"] > clean["o0_bright_spot_q0.5_r4"] + 0.1
    assert "o0_hot_pixels" not in kept


def test_a_fitted_extractor_holds_its_columns():
    extractor = FractalFeatures(extended=True, brightness=True)
    rows, names = extractor.fit_transform([NOISE]), extractor.columns_
    assert_array_equal(extractor.set_params(extended=False).transform([NOISE]), rows)
    extractor.columns_ = names[::7]
    assert_array_equal(extractor.transform([NOISE]), rows[:, ::7])
    assert [column.name for column in extractor.describe_columns()] == list(names[::7])


def test_a_copy_for_a_window_keeps_the_octaves_that_fit():
    extractor = FractalFeatures(extended=True).fit([NOISE])
    small, alike = extractor.for_window(47), FractalFeatures(octaves=3, extended=True).fit([NOISE])
    assert (small.columns_, small.least_side_, extractor.least_side_) == (alike.columns_, 40, 96)
    assert_array_equal(small.transform([NOISE[:47]]), alike.transform([NOISE[:47]]))


@pytest.mark.usefixtures("cold_cache")
@pytest.mark.parametrize("masked", [False, True])
def test_a_row_does_not_depend_on_its_batch(masked):
    images = [texture(50, seed) * 10.0 ** (seed - 9) for seed in range(19)]
    images[3][9, 9] = 1
    if masked:
        images = [np.ma.masked_greater(image, np.quantile(image, 0.97)) for image in images]
    extractor = FractalFeatures(directional=True)
    together = extractor.fit_transform(images)
    clear_cache()
    assert_array_equal([extractor.transform([image])[0] for image in images], together)


@pytest.mark.usefixtures("cold_cache")
def test_a_search_over_octaves_and_measures_scans_once(monkeypatch):
    scanned, mended = [], scan.Mended
    monkeypatch.setattr(scan, "Mended", lambda *given: scanned.append(1) or mended(*given))
    for octaves in (2, 3, None, [1, 2, 4]):
        for measures in (None, ["edge", "relief"]):
            FractalFeatures(measures, octaves).fit_transform([NOISE])
    assert len(scanned) == 1


def test_octaves_from_different_scans_agree():
    image = texture(400)
    everything = named(image, octaves=7)
    for octaves in ([2, 3], [5, 6], [0, 6]):
        some = named(image, octaves=octaves)
        dimensions = {name: value for name, value in some.items() if "q0.5" in name}
        assert dimensions == pytest.approx({name: everything[name] for name in dimensions})


@pytest.mark.parametrize("value", [0, 77, 255])
def test_flat_images_are_alike_and_a_mask_adds_no_texture(value):
    flat = np.full((200, 200), value, np.uint8)
    disc = np.hypot(*np.ogrid[-50:150, -60:140]) < 40
    extractor = FractalFeatures(directional=True)
    rows = extractor.fit_transform([flat, np.ma.array(flat, mask=disc), flat[:192] * 0])
    assert np.isfinite(rows).all()
    assert_array_equal(rows[1:], rows[[0, 0]])


def test_a_mask_is_as_good_as_a_crop():
    image, hidden = texture(160), np.ones((160, 160), bool)
    hidden[:128, :96] = False
    masked, cropped = (
        named(np.ma.array(image, mask=hidden), octaves=3),
        named(image[:128, :96], octaves=3),
    )
    for name, value in masked.items():
        # Octave 0 and the large boxes come closer to a mask than to a border.
        sees_more = name.startswith("o0") or name.endswith(("_r4", "_r8", "contrast"))
        assert value == pytest.approx(cropped[name], abs=0.1 if sees_more else 1e-5)
    assert named(np.ma.array(image, mask=False)) == named(image)


def test_scattered_hidden_pixels_change_little():
    image = texture(256)
    hidden = np.random.default_rng(1).random(image.shape) < 0.03
    assert named(np.ma.array(image, mask=hidden)) == pytest.approx(named(image), abs=0.1)


def test_too_little_left_visible_is_an_error():
    hidden = np.ones(NOISE.shape, bool)
    hidden[:40] = False
    with pytest.raises(ValueError, match=r"Image 0: too little .* visible for octave 4"):
        FractalFeatures(octaves=5).fit_transform([np.ma.array(NOISE, mask=hidden)])


def test_default_octaves_fit_what_is_visible():
    disc = np.ma.array(np.tile(NOISE, (2, 2)), mask=np.hypot(*np.ogrid[-200:312, -300:212]) > 40)
    extractor = FractalFeatures()
    assert np.isfinite(extractor.fit_transform([disc])).all()
    assert_array_equal(extractor.octaves_, [0, 1, 2])


@pytest.mark.parametrize("side", [64, 91])
def test_image_size_does_not_leak(side):
    image = texture(1024)
    extractor = FractalFeatures(octaves=3).fit([image])
    starts = range(0, 1025 - side, side)
    crops = extractor.transform([image[y : y + side, x : x + side] for y in starts for x in starts])
    bias = (crops.mean(axis=0) - extractor.transform([image])[0]) / crops.std(axis=0)
    assert abs(bias).max() < 0.5


@pytest.mark.usefixtures("cold_cache")
def test_results_repeat_bit_for_bit():
    images = [texture(100, seed) for seed in range(4)]
    first = FractalFeatures().fit_transform(images)
    clear_cache()
    assert_array_equal(FractalFeatures(n_jobs=2).fit_transform(images), first)


def test_choosing_octaves_and_measures_chooses_columns():
    everything, some = named(NOISE), named(NOISE, octaves=[4, 1, 3], measures="edge")
    assert [name for name in some if "q0.5" not in name] == [
        "o1_contrast",
        "o3_contrast",
        "o4_contrast",
        "o4_edge_with_finer_edge",
    ]
    assert all(everything[name] == some[name] for name in some if "q0.5" in name)
    assert list(named(NOISE, octaves=1, measures=["relief"])) == ["o0_contrast"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("measures", [[], "ridge", ["edge", "edge"], ["edge", 1], 3, iter(["edge"]), np.array(1)]),
        ("octaves", [0, 13, 2.5, True, "all", [], [1, 1], [-1], [0.5], [[1]]]),
        ("directional", [None, "yes", 1]),
        ("brightness", [None, "yes", 1]),
        ("hot_pixels", [None, True, "auto"]),
        ("data_range", [0, np.inf, "255"]),
    ],
)
def test_bad_parameters_are_named_in_fit(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"{name} must be"):
            FractalFeatures(**{name: value}).fit([NOISE])


def test_the_texture_of_rgb_is_that_of_its_brightness():
    rgb = np.dstack([255 * texture(64, seed) for seed in range(3)]).astype(np.uint8)
    grey, colour = named(rgb @ [0.299, 0.587, 0.114]), named(rgb)
    assert {name: colour[name] for name in grey} == pytest.approx(grey, abs=1e-5)


def test_values_too_far_apart_are_an_error():
    with pytest.raises(ValueError, match=r"Image 0: .* too far apart"):
        FractalFeatures(data_range=1).fit_transform([np.where(NOISE > 9, 1e308, -1e308)])
