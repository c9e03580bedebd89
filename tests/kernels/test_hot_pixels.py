import naive_measures
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skfractal._kernels.hot_pixels import without_hot_pixels
from skfractal._kernels.stack import Stack


@given(st.integers(0, 2**32 - 1), st.sampled_from(["u1", "u2", "f4", "f8"]), st.booleans())
def test_mending_matches_the_definition(seed, dtype, masked):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(100, 140, (3, 9, 40)).astype(dtype)
    pixels.flat[rng.integers(pixels.size, size=9)] = rng.integers(60, 180, 9)
    visible = rng.random(pixels.shape) > 0.3 * masked
    given = pixels * visible
    mended, low, high = without_hot_pixels(Stack(given, visible.view("u1") if masked else None))
    expected = np.array(
        [*map(naive_measures.without_hot_pixels, np.ma.array(pixels, mask=~visible))]
    )
    assert_array_equal(mended.pixels, np.nan_to_num(expected))
    assert_array_equal([low, high], [np.nanmin(expected, (1, 2)), np.nanmax(expected, (1, 2))])
    assert_array_equal(given, pixels * visible)


@pytest.mark.parametrize(("noise", "speck"), [(1, np.s_[0, 9:11, 9]), (0, np.s_[0, 9, 9])])
def test_a_speck_of_two_pixels_and_a_point_on_flat_ground_are_kept(noise, speck):
    pixels = noise * np.random.default_rng(0).random((1, 32, 32))
    pixels[speck] = 50
    assert_array_equal(without_hot_pixels(Stack(pixels))[0].pixels, pixels)
