import naive_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skfractal._kernels.stack import Stack
from skfractal._kernels.texture.hot_pixels import REPAIRS, find_hot_pixels, mended_range


def mended(pixels, visible=None, repair="gradual"):
    hot = find_hot_pixels(Stack(pixels, visible), REPAIRS[repair])
    low, high = mended_range(Stack(pixels, visible), hot)
    values = pixels.astype(float)
    values[hot.places] = hot.values
    return values, low, high


@pytest.mark.parametrize("repair", REPAIRS)
@given(st.integers(0, 2**32 - 1), st.sampled_from(["u1", "u2", "f4", "f8"]), st.booleans())
def test_mending_matches_the_definition(repair, seed, dtype, masked):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(100, 140, (3, 9, 40)).astype(dtype)
    pixels.flat[rng.integers(pixels.size, size=9)] = rng.integers(60, 180, 9)
    pixels[0, :, : rng.integers(36)] = 120
    visible = rng.random(pixels.shape) > 0.3 * masked
    visible[1, :, :3] = not masked
    given = pixels * visible
    found, low, high = mended(given, visible.view("u1") if masked else None, repair)
    images = np.ma.array(pixels, mask=~visible)
    expected = np.array([naive_measures.without_hot_pixels(x, repair == "sharp") for x in images])
    assert_allclose(found, np.nan_to_num(expected))
    assert_allclose(
        [low, high], [np.nanmin(expected, (1, 2)), np.nanmax(expected, (1, 2))], atol=0.5
    )
    assert_array_equal(given, pixels * visible)


def test_a_speck_of_two_pixels_is_kept():
    pixels = np.random.default_rng(0).random((1, 32, 32))
    pixels[0, 9:11, 9] = 50
    assert_array_equal(mended(pixels)[0][0, 9:11, 9], 50)


@pytest.mark.parametrize("n_points", [1, 3, 6, 9, 12, 20, 40, 200])
def test_points_on_flat_ground_are_kept(n_points):
    pixels = np.zeros((1, 64, 64))
    pixels.flat[np.random.default_rng(0).choice(pixels.size, n_points, replace=False)] = 1
    assert_array_equal(mended(pixels)[0], pixels)


def test_a_pixel_that_grows_hot_is_mended_by_degrees():
    pixels = np.random.default_rng(0).integers(50, 150, (1, 40, 40)).repeat(150, axis=0)
    pixels[:, 19:22, 19:22] = 110
    pixels[:, 20, 20] = np.arange(100, 250)
    found = mended(pixels.astype(np.uint8))[0][:, 20, 20]
    assert_array_equal(found[[0, 45, -1]], [100, 145, 110])
    assert abs(np.diff(found)).max() < 8  # the sharp rule falls by 45 at once
