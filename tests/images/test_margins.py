import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from samples import CARPET, noise_images
from scipy.ndimage import rotate

from skfractal import FractalFeatures, Lacunarity
from skfractal._images.margins import without_margin

IMAGE = noise_images(1, (100, 100))[0]
COLOUR = np.moveaxis(noise_images(3, (100, 100)), 0, -1)
TINTED = IMAGE[..., np.newaxis] // 2 + COLOUR // 2


@pytest.mark.parametrize("fill", [0, 114, 255])
@pytest.mark.parametrize("pad", [12, 1, ((0, 24), (0, 24)), ((30, 30), (0, 0)), ((0, 0), (0, 300))])
def test_padding_is_not_texture(pad, fill):
    extractor = FractalFeatures().fit([IMAGE])
    padded = np.pad(IMAGE, pad, constant_values=fill)
    assert_array_equal(extractor.transform([padded]), extractor.transform([IMAGE]))


def test_a_frame_within_a_frame_and_coloured_padding_are_cut():
    framed = np.pad(np.pad(IMAGE, 2), 9, constant_values=255)
    assert_array_equal(without_margin(framed), IMAGE)
    padded = np.full((120, 130, 3), [-2.1, -2.0, -1.8])
    padded[10:110, 5:105] = COLOUR
    assert_array_equal(without_margin(padded), COLOUR)


@pytest.mark.parametrize("kind", ["turned", "round"])
def test_constant_corners_are_masked(kind):
    if kind == "turned":
        image = rotate(IMAGE // 2 + 9, 30, order=1)
    else:
        image = (IMAGE // 2 + 9) * (np.hypot(*np.ogrid[-50:50, -50:50]) < 46)
    found = without_margin(image)
    assert found.min() >= 9
    assert found.count() > 0.9 * np.count_nonzero(image)


def test_a_flat_background_is_part_of_the_texture():
    particles = np.pad(IMAGE * (IMAGE > 240), 5)
    stripes = np.tile(np.sin(np.arange(64) / 3), (64, 1))
    glare = np.pad(IMAGE[:32, :18], ((0, 0), (0, 14)), constant_values=255)
    for image in (stripes, glare, particles, np.pad(CARPET, 9), np.zeros((50, 50)), IMAGE):
        found = without_margin(image)
        assert found.shape == image.shape
        assert not np.ma.is_masked(found)


def test_the_other_extractors_measure_what_they_are_given():
    padded, plain = Lacunarity(r=2).fit_transform([np.pad(IMAGE, 50), IMAGE])
    assert padded > 3 * plain


@pytest.mark.parametrize("image", [IMAGE, TINTED], ids=["grey", "colour"])
@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize("pad", [((5, 5), (5, 5)), ((13, 13), (0, 0)), ((0, 21), (0, 21))])
def test_padding_that_was_saved_as_jpeg_is_cut(image, fill, pad):
    padded = np.pad(image, (*pad, (0, 0))[: image.ndim], constant_values=fill)
    Image.fromarray(padded).save(file := io.BytesIO(), "JPEG", quality=85)
    decoded, (top, _), (left, _) = np.array(Image.open(file)), *pad
    assert_array_equal(without_margin(decoded), decoded[top : top + 100, left : left + 100])


def test_the_line_that_resizing_blends_with_padding_is_cut():
    padded = Image.fromarray(np.pad(IMAGE // 8 + 200, 21))
    found = without_margin(np.array(padded.resize((128, 128), Image.Resampling.BILINEAR)))
    assert found.min() > 160
    assert found.shape >= (88, 88)


def test_particles_on_a_noisy_ground_keep_it():
    image = np.pad(IMAGE * (IMAGE > 200), 9) + np.pad(IMAGE % 3, 9, "wrap") * 1.0
    assert without_margin(image).shape == image.shape
