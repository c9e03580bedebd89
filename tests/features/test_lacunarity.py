import naive
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import NOISE, images

from skfractal import Lacunarity


@given(images(most=24), st.lists(st.integers(1, 6), min_size=1, max_size=3, unique=True))
def test_lacunarity_follows_the_definition(image, r):
    assert_allclose(Lacunarity(r).fit_transform([image])[0], naive.lacunarity(image, r), rtol=1e-10)


def test_random_binary_noise_has_its_binomial_lacunarity():
    p, r = 0.2, np.array([1, 2, 4, 8])
    noise = np.random.default_rng(0).random((1024, 1024)) < p
    assert_allclose(Lacunarity(r).fit_transform([noise])[0] - 1, (1 - p) / (p * r**2), rtol=0.03)


def test_one_window_as_large_as_the_image():
    assert Lacunarity(r=9).fit_transform([np.eye(9) * 1e200]) == 1


def test_large_windows_of_16_bits_overflow_nothing():
    image = 60000 + NOISE.astype(np.uint16).repeat(2, axis=0)[:260]
    windows = [image[y : y + 256].sum(dtype=float) for y in range(5)]
    expected = np.mean(np.square(windows)) / np.mean(windows) ** 2
    assert_allclose(Lacunarity(r=256).fit_transform([image]), expected, rtol=1e-12)


def test_a_frayed_mask_is_cleaned_unless_that_is_switched_off():
    mask = np.where(np.median(NOISE) < NOISE, 255, 0).astype(np.uint8)
    frayed = mask.copy()
    frayed[5, 5] = 200 if mask[5, 5] else 60
    for clean, image in [(True, mask), (False, frayed)]:
        found = Lacunarity([1, 2], clean=clean).fit_transform([frayed])[0]
        assert_allclose(found, naive.lacunarity(image, [1, 2]), rtol=1e-10)
