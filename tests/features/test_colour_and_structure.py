import naive_families
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from skfractal import FractalClassifier, FractalFeatures, clear_cache
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.texture import pooling


def texture(seed, shape=(64, 64), n_bands=3, dtype=np.uint8):
    """Return smooth noise whose bands are alike, but not equal."""
    rng = np.random.default_rng(seed)
    noise = gaussian_filter(rng.normal(size=(*shape, n_bands + 1)), (1, 1, 0))
    bands = 128 + 90 * noise[..., :1] + 40 * noise[..., 1:] + rng.uniform(-20, 20, n_bands)
    return np.squeeze(bands.clip(0, 255).astype(dtype))


def masked(image, seed):
    hidden = np.random.default_rng(seed).random(image.shape[:2]) < 0.05
    hidden[:9, :14] = True
    return np.ma.array(image, mask=np.broadcast_to(hidden.T, image.shape[::-1]).T)


def by_name(extractor, image):
    row = extractor.fit_transform([image])[0]
    return dict(zip(extractor.get_feature_names_out(), row, strict=True))


def added_columns(option, image, **parameters):
    without = by_name(FractalFeatures(**{option: False}, **parameters), image)
    found = by_name(FractalFeatures(**{option: True}, **parameters), image)
    assert {name: found[name] for name in without} == without
    return {name: value for name, value in found.items() if name not in without}


shapes = st.tuples(st.integers(48, 70), st.integers(48, 150))


@settings(max_examples=8)
@given(st.integers(0, 99), shapes, st.sampled_from([2, 3, 3, 5, 11]), st.booleans())
def test_colour_follows_its_definition(seed, shape, n_bands, hide):
    image = texture(seed, shape, n_bands)
    image = masked(image, seed) if hide else image
    expected = {k: v for o in (1, 2, 3) for k, v in naive_families.colour(image, o).items()}
    found = added_columns("colour", image, octaves=4, hot_pixels="keep", channel_axis=-1)
    assert found == pytest.approx(expected, abs=1e-3)


@settings(max_examples=8)
@given(st.integers(0, 99), shapes, st.booleans())
def test_structure_follows_its_definition(seed, shape, hide):
    image = texture(seed, shape, 1, np.float64)
    image = masked(image, seed) if hide else image
    expected = {k: v for o in range(4) for k, v in naive_families.structure(image, o).items()}
    assert added_columns("extended", image, octaves=4, hot_pixels="keep") == pytest.approx(
        expected, abs=1e-3
    )


def test_known_answers():
    y, x = np.indices((100, 100))
    extractor = FractalFeatures(extended=True)
    stripes = by_name(extractor, np.sin(x / 2))
    grid = by_name(extractor, np.maximum(x % 24 < 2, y % 24 < 2).astype(float))
    assert stripes["o1_strong_parallel_whole"] == pytest.approx(1, abs=0.02)
    assert grid["o1_strong_parallel_whole"] < 0.05 < 0.9 < grid["o1_strong_square_whole"]

    shades_of_red = by_name(extractor, (2 + np.sin(x / 2))[..., None] * [1, 0, 0])
    ratio = shades_of_red["o1_red_blue_p50"] / shades_of_red["o1_purple_green_p50"]
    assert ratio == pytest.approx(np.sqrt(3), rel=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image / 255,
        lambda image: image.astype(np.uint16) * 257,
        lambda image: (image * 0.37 - 20).astype(np.float32),
        lambda image: image * 1e-200,
        lambda image: image + 1e9,
        np.rot90,
        np.fliplr,
    ],
)
def test_gain_offset_and_quarter_turns_change_nothing(change):
    image = texture(0)
    extractor = FractalFeatures(extended=True).fit([image])
    assert_allclose(*extractor.transform([change(image), image]), atol=2e-3)


@pytest.mark.parametrize("bands", [0, slice(None)])
def test_a_hot_pixel_changes_little(bands):
    image = texture(0) / 255
    hot = image.copy()
    hot[20, 31, bands] = 20
    assert_allclose(*FractalFeatures(extended=True).fit_transform([hot, image]), atol=0.2)
    assert hot.max() == 20


def test_rows_do_not_depend_on_batch_mates(cold_cache):
    images = [texture(seed, (50, 70)) for seed in range(19)]
    extractor = FractalFeatures(extended=True)
    together = extractor.fit_transform(images)
    clear_cache()
    assert_array_equal(extractor.transform(images[17:18])[0], together[17])


def stained(image):
    return (np.dstack([image] * 3) * [1, 0.9, 0.95]).astype(np.uint8)


@pytest.mark.parametrize("n_stained", [4, 20, 21])
def test_a_stain_is_learnt_however_few_images_have_it(n_stained):
    greys, y = [texture(seed, n_bands=1) for seed in range(80)], np.arange(80) % 40 < n_stained
    X = [stained(grey) if c else np.dstack([grey] * 3) for grey, c in zip(greys, y, strict=True)]
    assert FractalClassifier().fit(X[:40], y[:40]).score(X[40:], y[40:]) == 1


@pytest.mark.parametrize("white", [np.uint8(1), np.uint16(257), 1 / 255])
@pytest.mark.parametrize("contrast", [0, 1])
def test_a_pixel_off_by_a_level_is_no_colour(white, contrast):
    greys = np.array([np.dstack([contrast * texture(seed, n_bands=1)] * 3) for seed in range(3)])
    nudged = greys.copy()
    nudged[:, 7, 7, 0] += 1
    extractor = FractalFeatures()
    rows = extractor.fit_transform(nudged * white)
    assert extractor.n_bands_ == 1
    if contrast:
        assert_allclose(rows, FractalFeatures().fit_transform(greys), atol=0.02)


def test_a_small_spot_of_colour_counts_and_rounding_does_not():
    spotted, rounded = np.array([np.dstack([texture(0, n_bands=1)] * 3)] * 2)
    spotted[8:13, 8:13, 1] += 25
    rounded[::2, :, 1] += 1
    assert [FractalFeatures().fit([image]).n_bands_ for image in (spotted, rounded)] == [3, 1]


@pytest.mark.parametrize("dtype", [np.uint16, np.float64])
def test_a_hot_pixel_hides_no_colour(dtype):
    image = texture(0, dtype=dtype)
    image[7, 7] = 65535
    assert FractalFeatures().fit([image]).n_bands_ == 3


def test_the_faintest_colour_that_counts_dwarfs_one_level_in_one_pixel():
    greys = np.array([np.dstack([texture(seed, n_bands=1)] * 3) for seed in range(40)])
    faint, nudged = greys.copy(), greys.copy()
    faint[0, 30, 10:27, 0] += 25
    nudged[:, 20, 20, 0] += 1
    extractor = FractalFeatures()
    spread = extractor.fit_transform(faint).std(axis=0)
    assert extractor.n_bands_ == 3
    moves = abs(extractor.transform(nudged) - extractor.transform(greys))
    assert not moves[:, spread == 0].any()
    assert (moves <= spread).all()


def test_an_extractor_of_colour_takes_grey_but_no_other_bands():
    colours = [texture(seed) for seed in range(3)]
    greys = [np.dstack([image[..., 0]] * 3) for image in colours]
    extractor = FractalFeatures().fit(greys + colours[:1])
    assert len(set(extractor.get_feature_names_out())) == extractor.transform(greys).shape[1]

    nearly_grey = greys[0] + 1e-4 * colours[1] / 255
    assert_allclose(*extractor.transform([greys[0], nearly_grey]), atol=2e-3)
    with pytest.raises(ValueError, match=r"Image 1.*2 bands, where the training images have 3"):
        extractor.transform([colours[0], colours[0][..., :2]])


@pytest.mark.parametrize("band", range(8))
def test_every_band_counts(band):
    image = texture(0, n_bands=8)
    changed = image.copy()
    changed[..., band] = changed[::-1, :, band]
    before, after = FractalFeatures(channel_axis=-1).fit_transform([image, changed])
    assert np.abs(before - after)[266:].max() > 0.3


def test_flat_images_have_the_same_finite_structure():
    flats = [np.full((64, 64, 3), value) for value in (0.0, 0.3, (0.1, 0.7, 0.2))]
    extractor = FractalFeatures(extended=True).fit([texture(0)])
    black, grey, green = extractor.transform(flats)
    assert_array_equal(black, grey)
    names = list(extractor.get_feature_names_out())
    first_colour = names.index("o1_red_blue_p2")
    assert_array_equal(black[:first_colour], green[:first_colour])
    assert green[names.index("o1_purple_green_p50")] < -0.9


def test_windows_match_cut_out_images():
    """Also where a faint texture lies on a bright ground, which float32 sums would lose."""
    image = texture(0, (112, 176), dtype=np.float64)
    image[:, 96:] = 250 + image[:, 96:] / 200
    tops, lefts = np.array([0, 16, 48]), np.array([0, 8, 64, 112])
    cut = [image[top : top + 64, left : left + 64] for top in tops for left in lefts]
    extractor = FractalFeatures(extended=True).fit(cut)
    (found,) = extractor.region_rows(stack_of_one(image, 2), pooling.Windows(tops, lefts, (64, 64)))
    assert_allclose(
        found.reshape(len(cut), -1)[:, 266:], extractor.transform(cut)[:, 266:], atol=0.02
    )
