"""A mask gives the same result however it was saved, and whatever is done on the way."""

import io

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import NOISE

from skfractal import BoxCountingFeatures, GeneralizedDimensions, Lacunarity, Picture

Y, X = np.indices(NOISE.shape)
GASKET = (Y & X) == 0
DISC = np.hypot(Y - 100, X - 140) < 60


def encoded(image, format, **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def white_is_zero(stored):
    tifffile.imwrite(file := io.BytesIO(), stored, photometric="miniswhite")
    return file.getvalue()


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


def box_dimension(**parameters):
    return BoxCountingFeatures(method="binary", output="dimension", **parameters)


@pytest.mark.parametrize("extractor", [box_dimension, GeneralizedDimensions, Lacunarity])
@pytest.mark.parametrize("step", [{"pixel_size": 2.5}, {"preprocess": lambda x: x[:128, 7:]}])
def test_every_form_of_a_shape_is_resampled_and_preprocessed_alike(extractor, step):
    levels = GASKET * np.uint8(255)
    red = np.dstack([levels, 0 * levels, 0 * levels])
    forms = [GASKET, levels, GASKET * 0.3, red, white_is_zero(levels), white_is_zero(GASKET)]
    rows = extractor(**step).fit_transform([Picture(form, pixel_size=1) for form in forms])
    assert_allclose(rows, rows[[0] * len(forms)])


@pytest.mark.parametrize("region", [None, X + Y < 300])
def test_thin_dark_lines_survive_resampling(region):
    dark, bright = (Picture(shape, pixel_size=1, region=region) for shape in (~GASKET, GASKET))
    found = box_dimension(pixel_size=3, foreground="dark").fit_transform([dark])
    assert_array_equal(found, box_dimension(pixel_size=3).fit_transform([bright]))


@pytest.mark.parametrize("quality", [50, 95, None])
def test_a_frayed_mask_is_the_clean_one(quality):
    levels = GASKET * np.uint8(255)
    levels[200, 200] = 1
    mask = levels if quality is None else encoded(levels, "JPEG", quality=quality)
    frayed, clean = GeneralizedDimensions().fit_transform([mask, GASKET])
    assert_array_equal(frayed, clean)
    assert np.isfinite(GeneralizedDimensions(edges="rescale").fit_transform([mask])).all()


def test_grey_images_on_black_and_maps_of_phases_are_weighed():
    images = [NOISE * DISC, NOISE * (NOISE > 200), np.uint8([0, 20, 255])[NOISE % 3]]
    found = GeneralizedDimensions().fit_transform(images)
    assert_array_equal(found, GeneralizedDimensions(edges="rescale").fit_transform(images))


@pytest.mark.parametrize(
    "region",
    [
        encoded(DISC * np.uint8(255), "JPEG"),
        encoded(with_palette(DISC, [255, 255, 255, 255, 0, 0]), "PNG"),
        encoded(with_palette(~DISC, [255, 255, 255, 0, 0, 0]), "PNG"),
        encoded(with_palette(DISC, [68, 1, 84, 253, 231, 37]), "TIFF"),
        with_palette(DISC, [68, 1, 84, 253, 231, 37]),
        white_is_zero(DISC * np.float32(255)),
    ],
    ids=["JPEG", "red on white", "white first", "colour map", "Pillow", "white is zero"],
)
def test_a_region_is_the_same_however_it_is_saved(region):
    pictures = [Picture(NOISE, region=region), Picture(NOISE, region=DISC)]
    assert_array_equal(*Lacunarity().fit_transform(pictures))


def test_a_mask_moves_with_the_image_that_preprocess_flips():
    image = np.ma.array(NOISE, mask=DISC)
    found = Lacunarity(preprocess=np.flipud).fit_transform([image])
    assert_array_equal(found, Lacunarity().fit_transform([image[::-1]]))
