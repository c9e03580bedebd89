import io

import numpy as np
import pytest
from PIL import Image
from samples import NOISE
from skimage import data

from skfractal._kernels.stack import Stack
from skfractal._kernels.two_tones import find_threshold, find_two_tones

Y, X = np.indices((256, 256))
RADII = np.hypot(X - 120, Y - 130)
GASKET = (Y & X) == 0
SHAPES = {
    "gasket": GASKET,
    "disc": RADII < 100,
    "dot": RADII < 5,
    "ring": np.abs(RADII - 100) < 0.5,
    "line": Y == 250,
    "dust": NOISE < 2,
    "horse": data.horse(),
}
RNG = np.random.default_rng(0)
GREY = {
    "noise": NOISE,
    "page": data.page(),
    "sparse counts": RNG.poisson(0.3, X.shape),
    "counts": RNG.poisson(1, X.shape).astype(np.uint8),
    "a dark frame with hot pixels": np.where(X + 256 * Y < 20, 255, RNG.poisson(1, X.shape)),
    "texture on black": data.grass()[:256, :256] * (RADII < 90),
    "faint texture on black": RNG.normal(90, 1.2, X.shape).round() * (RADII < 90),
    "a step with noise": (X > 99) + RNG.normal(0, 0.01, X.shape),
    "three phases": np.array([0, 200, 255, 255], np.uint8)[NOISE // 64],
    "four pixels": np.array([[0, 10], [240, 255]]),
}


def as_jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "jpeg", quality=quality)
    return np.array(Image.open(file))


@pytest.mark.parametrize("quality", [60, 70, 75, 95])
@pytest.mark.parametrize("name", SHAPES)
def test_a_mask_saved_as_jpeg_is_the_same_shape(name, quality):
    for shape in (SHAPES[name], ~SHAPES[name]):
        image = as_jpeg(shape * np.uint8(255), quality)
        for form in (image, image / 255, image * np.uint16(257)):
            assert np.array_equal(form > find_threshold(form), shape)
        assert find_threshold(image.T) == find_threshold(image[::-1]) == find_threshold(image)


@pytest.mark.parametrize(
    ("tone", "stray"), [(255, 1), (255, 127), (255, 254), (1, 2), (1, 255), (1, -9)]
)
def test_a_stray_pixel_leaves_the_threshold(tone, stray):
    image = GASKET * tone
    image[5, 7] = stray
    assert find_threshold(image) == tone / 2


@pytest.mark.parametrize("name", GREY)
def test_grey_images_are_grey_however_they_lie(name):
    image = GREY[name]
    assert {find_threshold(form) for form in (image, image.T, image[::-1, ::-1])} == {None}


def test_hidden_pixels_are_no_tone():
    assert find_threshold(np.ma.array(NOISE / 99 + 50, mask=RADII > 60)) is None
    pixels = np.array([GASKET * 3 + 4, NOISE, 0 * X + 9, 0 * X], np.uint8)
    visible = np.broadcast_to(RADII < 99, pixels.shape).astype(np.uint8)
    tones = find_two_tones(Stack(pixels * visible, visible))
    np.testing.assert_array_equal(tones, [[4, np.nan, 9, 0], [7, np.nan, 9, 0]])


def test_any_two_values_are_two_tones():
    assert find_threshold(np.array([-1e308, 1e308, 1e308])) == 0
    assert find_threshold(np.arange(10**5) == 77) == 0.5
    assert find_threshold(np.ones((9, 9))) is None
