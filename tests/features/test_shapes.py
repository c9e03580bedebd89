"""Two-valued images, in the extractors that have rules of their own for them."""

from fractions import Fraction

import naive
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from samples import CARPET, NOISE
from skimage import data

from skfractal import (
    BoxCountingFeatures,
    GeneralizedDimensions,
    Lacunarity,
    MultifractalFluctuations,
    Picture,
    SingularitySpectrum,
)

Y, X = np.indices((256, 256))
GASKET = (Y & X) == 0
Q = np.arange(-10, 11)


def box_dimension(image, **parameters):
    counter = BoxCountingFeatures(method="binary", output="dimension", **parameters)
    return counter.fit_transform([image])[0, 0]


@st.composite
def shapes(draw):
    """Shapes of any number of dimensions in an empty margin, some of them masked."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    ndim = draw(st.integers(1, 3))
    shape = rng.random(rng.integers(1, (60, 20, 8)[ndim - 1], ndim)) < rng.choice([0.1, 0.6])
    shape.flat[0] = True
    shape = np.pad(shape, rng.integers(1, 5, (ndim, 2)))
    hidden = (rng.random(shape.shape) < 0.15) & ~shape
    return np.ma.array(shape, mask=hidden) if draw(st.booleans()) else shape


@given(
    shapes(), st.lists(st.integers(1, 9), min_size=1, max_size=3, unique=True), st.integers(1, 3)
)
def test_counts_follow_the_definition(shape, r, n):
    counter = BoxCountingFeatures(r, output="counts", method="binary", n_offsets=n, ndim=shape.ndim)
    expected = [naive.counts_on_the_shape(shape, r, Fraction(k, n)) for k in range(n)]
    assert_allclose(counter.fit_transform([shape])[0], np.mean(expected, axis=0))


@given(shapes())
def test_centred_boxes_follow_the_definition(shape):
    q, r = [-40, -1, 0, 1, 2, 60], [1, 3, 4, 9]
    found = GeneralizedDimensions(q, r, "centred", ndim=shape.ndim).fit_transform([shape])[0]
    assert_allclose(found, naive.centred_dimensions(shape, q, r), atol=1e-9)


@pytest.mark.parametrize("r", [None, [3, 9, 27]])
@pytest.mark.parametrize(
    ("shape", "dimension"), [(Y == 250, 1), (X == 255, 1), (X == Y, 1), ((X > 40) & (Y < 201), 2)]
)
def test_lines_and_rectangles_are_exact_wherever_they_lie(shape, dimension, r):
    assert box_dimension(shape, r=r) == pytest.approx(dimension, abs=1e-9)
    assert_allclose(GeneralizedDimensions().fit_transform([shape]), dimension)


@pytest.mark.parametrize("margin", [(0, 1), (3, 0), (100, 93)])
@pytest.mark.parametrize(
    "extractor",
    [
        BoxCountingFeatures(method="binary"),
        BoxCountingFeatures(method="binary", output="dimension"),
        GeneralizedDimensions(),
        SingularitySpectrum(),
    ],
)
def test_an_empty_margin_changes_nothing(extractor, margin):
    small = GASKET[:64, :64]
    found = extractor.fit_transform([np.pad(small, margin)])
    assert_allclose(found, extractor.fit_transform([small]), rtol=1e-12)


@pytest.mark.parametrize(
    ("shape", "dimension"),
    [
        (GASKET, np.log2(3)),
        (np.pad(GASKET[::-1], ((37, 2), (5, 0))) * 0.3, np.log2(3)),
        (GASKET[:64, :64] * np.uint8(255), np.log2(3)),
        (np.pad(CARPET, (7, 1)), np.log(8) / np.log(3)),
        (np.abs(np.hypot(X - 120, Y - 130) - 100) < 0.5, 1),
    ],
)
def test_known_shapes_by_default(shape, dimension):
    assert box_dimension(shape) == pytest.approx(dimension, abs=0.05)
    assert_allclose(GeneralizedDimensions(Q).fit_transform([shape]), dimension, atol=0.07)
    alpha, f = np.split(SingularitySpectrum(Q).fit_transform([shape])[0], 2)
    assert_allclose(alpha, dimension, atol=0.1)
    assert_allclose(f[abs(Q) <= 2], dimension, atol=0.1)


def test_a_small_shape_among_large_ones_is_measured_at_its_own_sizes():
    small = np.pad(GASKET[:32, :32], (0, 224))
    rows = BoxCountingFeatures(method="binary", output="dimension").fit_transform([GASKET, small])
    assert_array_equal(rows[:, 0], [box_dimension(GASKET), box_dimension(GASKET[:32, :32])])


def test_either_side_can_be_the_shape():
    expected = box_dimension(GASKET)
    assert box_dimension(~GASKET, foreground="dark") == expected
    assert box_dimension(np.where(GASKET, -3.5, 7), foreground="dark") == expected
    assert box_dimension(NOISE // 4 + ~GASKET * 128, threshold=99, foreground="dark") == expected
    hidden = X + Y > 300
    dark = box_dimension(np.ma.array(~GASKET, mask=hidden), foreground="dark")
    assert dark == box_dimension(np.ma.array(GASKET, mask=hidden))


@pytest.mark.parametrize("stored", [GASKET, GASKET * np.uint8(255)])
def test_the_ink_of_a_white_is_zero_mask_is_the_shape(stored, tmp_path):
    path = tmp_path / "mask.tif"
    tifffile.imwrite(path, stored, photometric="miniswhite")
    assert box_dimension(path) == box_dimension(path, threshold=127) == box_dimension(GASKET)
    assert box_dimension(path, foreground="bright") == box_dimension(~GASKET)
    for extractor in (GeneralizedDimensions(), Lacunarity()):
        assert_allclose(*extractor.fit_transform([path, GASKET]))


@pytest.mark.parametrize("side", [64, 256])
@pytest.mark.parametrize(
    "extractor",
    [
        BoxCountingFeatures(method="binary"),
        GeneralizedDimensions(),
        GeneralizedDimensions(r=[3, 9], edges="centred"),
        SingularitySpectrum(r=[2.5, 7]),
        MultifractalFluctuations(),
        Lacunarity(),
    ],
)
def test_jpeg_or_a_stray_pixel_leaves_a_mask_the_same_shape(extractor, side, tmp_path):
    clean = np.pad(GASKET[:side, :side], (3, 2)) * np.uint8(255)
    forms = [clean, clean.copy(), clean.copy()]
    forms[1][0, 0], forms[2][3, 3] = 1, 254
    for mode, quality in ("L", 70), ("L", 95), ("RGB", 75):
        forms.append(tmp_path / f"{quality}.jpg")
        Image.fromarray(clean).convert(mode).save(forms[-1], quality=quality)
    rows = extractor.fit_transform(forms)
    assert_allclose(rows, rows[[0] * len(forms)], atol=1e-9)


def test_a_named_grid_weighs_every_pixel_as_it_is():
    image, q, r = GASKET[:64, :64] * np.uint8(255), [-5, 2], [2, 4, 8]
    image[40, 40] = 1
    found = GeneralizedDimensions(q, r, "rescale").fit_transform([image])[0]
    assert_allclose(found, naive.dimensions(image, q, r), atol=1e-9)


def test_a_grey_image_asks_for_a_threshold():
    with pytest.raises(ValueError, match=r"Image 1.*needs a threshold"):
        BoxCountingFeatures(method="binary").fit_transform([GASKET, NOISE])


def test_centred_boxes_refuse_a_grey_image():
    with pytest.raises(ValueError, match=r"Image 1.*is for shapes"):
        GeneralizedDimensions(edges="centred").fit_transform([GASKET, NOISE])


@pytest.mark.parametrize(
    "extractor",
    [BoxCountingFeatures(), GeneralizedDimensions(), SingularitySpectrum(), Lacunarity()],
)
def test_default_sizes_fit_a_small_visible_disc(extractor):
    disc = np.ma.array(np.tile(NOISE, (2, 2)), mask=np.hypot(*np.ogrid[-200:312, -301:211]) > 40)
    assert np.isfinite(extractor.fit_transform([disc])).all()
    assert 16 <= extractor.r_.max() <= 81 / 2


@pytest.mark.parametrize(
    "extractor", [BoxCountingFeatures(method="binary", output="r2"), GeneralizedDimensions()]
)
def test_an_empty_patch_is_named_among_many(extractor):
    patches = np.random.default_rng(0).random((90, 40, 40)) > 0.7
    patches[3, 9:] = patches[3, :, 9:] = patches[77] = False
    with pytest.raises(ValueError, match="Image 77"):
        extractor.fit_transform(patches)


@pytest.mark.parametrize("colour", [1, [1, 0, 0]])
def test_a_resampled_mask_is_the_same_shape_with_a_stray_pixel(colour):
    clean = np.multiply.outer(GASKET * 255, colour).astype(np.uint8)
    spoilt = clean.copy()
    spoilt[200, 200] = 3
    pictures = [Picture(image, pixel_size=1.0) for image in (clean, spoilt)]
    assert_allclose(*Lacunarity(pixel_size=1.7).fit_transform(pictures))


@pytest.mark.parametrize(("side", "sizes"), [(38, 3), (74, 4), (150, 5)])
def test_a_shapes_largest_size_fades_in(side, sizes):
    pores = data.gravel() < 100
    shapes = [pores[:n, :n] for n in (side, side - 1)]
    dimensions = GeneralizedDimensions(Q).fit([pores])
    whole, cut = dimensions.transform(shapes)
    given = GeneralizedDimensions(Q, [5, 9, 19, 37, 75][:sizes], "centred")
    assert_allclose(whole, given.fit_transform(shapes[:1])[0])

    state = dimensions.__getstate__() | {"_skfractal_version": "0.2.0"}
    del state["_size_fade"]
    stored = GeneralizedDimensions.__new__(GeneralizedDimensions)
    stored.__setstate__(state)
    stepped = stored.transform(shapes[1:])[0]
    fewer = range(1, 19) if side == 38 else given.r[:-1]
    assert_allclose(stepped, given.set_params(r=fewer).fit_transform(shapes[1:])[0])
    assert np.abs(cut - whole).max() < np.abs(stepped - whole).max() / 3
