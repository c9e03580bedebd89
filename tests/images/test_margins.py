import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from samples import CARPET, noise_images
from scipy.ndimage import rotate
from skimage import data

from skfractal import FractalFeatures, Lacunarity
from skfractal._images.margins import with_margin_hidden, without_margin
from skfractal._raster import Raster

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


def in_a_disc(image, radius, fill=0):
    side = len(image) / 2
    return np.where(np.hypot(*np.ogrid[0.5 - side : side, 0.5 - side : side]) < radius, image, fill)


def as_jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95)
    return np.array(Image.open(file))


def kept(image):
    return ~with_margin_hidden(Raster(image)).hidden()


FRAMINGS = {
    "disc on black": lambda image: in_a_disc(image, 78),
    "disc on white": lambda image: in_a_disc(image, 70, 255),
    "turned": lambda image: rotate(image, 25, order=1),
    "white top": lambda image: np.pad(image, ((43, 0), (0, 0)), constant_values=255),
    "grey letterbox": lambda image: np.pad(image, ((19, 19), (0, 0)), constant_values=114),
}


@pytest.mark.parametrize("texture", [data.brick, data.grass, data.gravel])
@pytest.mark.parametrize("framing", FRAMINGS)
def test_no_invisible_change_hides_a_margin(framing, texture):
    image = FRAMINGS[framing](texture()[:160, :160])
    expected = kept(image)
    assert expected.mean() < 0.85
    for place in [(0, 0), (3, 7), (0, -1)]:
        for change in (1, 128):  # one level, and a hot pixel
            changed = image.copy()
            changed[place] ^= change
            assert_array_equal(kept(changed), expected)
    assert_array_equal(kept(image[::-1, ::-1].T).T[::-1, ::-1], expected)
    assert np.mean(kept(image[1:]) != expected[1:]) < 0.005
    assert np.mean(kept(as_jpeg(image)) != expected) < 0.01


@pytest.mark.parametrize("diameter", [10, 30, 58])
def test_a_disc_too_small_to_measure_alone_is_measured_with_its_ground(diameter):
    grass = data.grass()[:200, :200]
    extractor = FractalFeatures(octaves=5).fit([in_a_disc(grass, 80)])
    assert np.isfinite(extractor.transform([in_a_disc(grass, diameter / 2)])).all()


def test_a_margin_can_be_kept():
    padded = np.pad(IMAGE, 40)
    cut, whole = (FractalFeatures(octaves=3, margins=rule) for rule in ("auto", "keep"))
    assert_array_equal(whole.fit_transform([IMAGE]), cut.fit_transform([padded]))
    assert np.abs(whole.transform([padded]) - whole.transform([IMAGE])).max() > 0.5


def test_one_saturated_edge_does_not_hide_the_padding():
    image = IMAGE.copy()
    image[:70, :9] = 255
    assert_array_equal(without_margin(np.pad(image, 15, constant_values=255)), image)
