"""Cube counts, on images whose scale of brightness is not that of the training images."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from skfractal import BoxCountingFeatures

SMOOTH = gaussian_filter(np.random.default_rng(0).normal(size=(6, 64, 64)), (0, 1, 1))
IMAGES = (128 + 160 * SMOOTH).clip(0, 255).astype(np.uint8)
FORMS = {
    "uint8": IMAGES,
    "fractions": IMAGES / 255,
    "levels": IMAGES * 1.0,
    "uint16": IMAGES.astype(np.uint16) * 257,
}
TWELVE_BITS = np.rint(IMAGES * (4095 / 255)).astype(np.uint16)
EXPECTED = BoxCountingFeatures().fit_transform(IMAGES)


@pytest.mark.parametrize("trained", FORMS)
@pytest.mark.parametrize("given", FORMS)
def test_any_usual_scale_is_read_after_training_on_any_other(trained, given):
    assert_array_equal(BoxCountingFeatures().fit(FORMS[trained]).transform(FORMS[given]), EXPECTED)


@pytest.mark.parametrize("trained", FORMS)
@pytest.mark.parametrize("white", [1, 255])
def test_overshoot_does_not_change_the_scale(trained, white):
    sharpened = (IMAGES / 255 * 1.3 - 0.15) * white
    expected = BoxCountingFeatures(data_range=white).fit_transform(sharpened)
    assert_array_equal(BoxCountingFeatures().fit(FORMS[trained]).transform(sharpened), expected)
    assert BoxCountingFeatures().fit(sharpened).data_range_ == white


@pytest.mark.parametrize("trained", ["uint8", "fractions", "levels"])
def test_twelve_or_eight_bits_in_uint16_are_read_as_such(trained):
    counter = BoxCountingFeatures().fit(FORMS[trained])
    assert_allclose(counter.transform(TWELVE_BITS), EXPECTED, atol=0.03)
    assert_array_equal(counter.transform(IMAGES.astype(np.uint16)), EXPECTED)


@pytest.mark.parametrize("trained", ["uint8", "fractions", "uint16"])
def test_a_dark_image_is_not_brightened(trained):
    dark, counter = IMAGES // 20, BoxCountingFeatures().fit(FORMS[trained])
    for same in (dark / 255, dark.astype(np.uint16) * 257):
        assert_array_equal(counter.transform(same), counter.transform(dark))


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (FORMS["uint16"], TWELVE_BITS),
        (TWELVE_BITS, IMAGES),
        (TWELVE_BITS, FORMS["uint16"]),
        (FORMS["levels"], SMOOTH / SMOOTH.std()),
        (FORMS["levels"], IMAGES / 127.5 - 1),
        (IMAGES, TWELVE_BITS // 4),
        (IMAGES, TWELVE_BITS * 4),
        (IMAGES, SMOOTH * 1e-6),
        (FORMS["levels"], (IMAGES > 250) * 1.0),
        (FORMS["levels"], IMAGES / 5000),
        (SMOOTH * 1e-6, SMOOTH * 1e-3),
        (SMOOTH * 1e-3, SMOOTH * 1e-6),
    ],
)
def test_a_scale_in_doubt_is_refused(trained, given):
    with pytest.raises(ValueError, match=r"Image 1.*data_range"):
        BoxCountingFeatures().fit(trained).transform([trained[0], given[0]])


@pytest.mark.parametrize("clean", [FORMS["fractions"], SMOOTH * 1e-6])
@pytest.mark.parametrize("n_images", [2, 6])
@pytest.mark.parametrize("fault", [20, -9999])
def test_a_hot_pixel_leaves_the_other_images_unchanged(clean, n_images, fault):
    clean = clean[:n_images]
    spoilt = clean.copy()
    spoilt[0, 5, 7] = fault
    found = BoxCountingFeatures().fit_transform(spoilt)
    assert_array_equal(found[1:], BoxCountingFeatures().fit_transform(clean)[1:])


def test_one_training_image_on_another_scale_does_not_decide():
    assert_array_equal(
        BoxCountingFeatures().fit_transform([FORMS["levels"][0], *FORMS["fractions"][1:]]), EXPECTED
    )
    assert_array_equal(
        BoxCountingFeatures().fit_transform([*FORMS["levels"][:3], *FORMS["fractions"][3:]]),
        EXPECTED,
    )


@pytest.mark.parametrize("white", [255, 1023])
def test_training_on_few_bits_in_uint16_asks_for_the_range(white):
    narrow = np.rint(IMAGES * (white / 255)).astype(np.uint16)
    for given in (narrow, narrow[:1], [IMAGES[0], narrow[0]]):
        with pytest.raises(ValueError, match="data_range"):
            BoxCountingFeatures().fit(given)
    assert_allclose(
        BoxCountingFeatures(data_range=white).fit_transform(narrow), EXPECTED, atol=0.03
    )


def test_one_level_in_one_pixel_leaves_a_dark_stretched_image_on_its_scale():
    counter, dark = BoxCountingFeatures().fit(IMAGES), IMAGES[0] // 16 * np.uint16(257)
    nudged = dark.copy()
    nudged[0, 0] += 1
    assert_array_equal(*counter.transform([dark, nudged]))


def test_one_dark_frame_or_a_dark_stretched_set_is_no_fault():
    BoxCountingFeatures().fit([IMAGES[0].astype(np.uint16), *FORMS["uint16"][1:]])
    dark = IMAGES // 64
    found = BoxCountingFeatures().fit_transform(dark.astype(np.uint16) * 257)
    assert_array_equal(found, BoxCountingFeatures().fit_transform(dark))
