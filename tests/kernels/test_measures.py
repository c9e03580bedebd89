import naive_measures
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skfractal._images.stacking import stack_of_one
from skfractal._kernels.stack import Stack
from skfractal._kernels.texture.blocks import FLOOR, SHAPES
from skfractal._kernels.texture.pixel_maps import CELL_MEASURES, cell_means, measure_maps
from skfractal._kernels.texture.pooling import Rectangles

Y, X = np.mgrid[-10:10, -10:10].astype(np.float32)


@pytest.mark.parametrize(
    ("surface", "contrast", "expected"),
    [
        (3 * X + 4 * Y, 5, {"edge": 5}),
        (-(X**2), 2, {"bright_ridge": 1, "convex": 1}),
        (Y**2, 2, {"dark_ridge": 1, "concave": 1}),
        (-(X**2) - Y**2, 2, {"bright_spot": 2, "convex": 2}),
        (X**2 + Y**2, 2, {"dark_spot": 2, "concave": 2}),
        (X * Y, 1, {"saddle": 1}),
        (9 * X - Y**2, 11, {"edge": 9, "bright_ridge": 1, "convex": 2}),
        (9 * X - X**2, 11, {"edge": 9, "bright_ridge": 1}),
    ],
)
def test_each_shape_answers_to_its_own_surface(surface, contrast, expected):
    maps = measure_maps(Stack(surface[np.newaxis]), 0)
    found = [maps[name][0, 10, 10] - FLOOR * contrast for name in SHAPES]
    assert_allclose(found, [expected.get(name, 0) for name in SHAPES], atol=1e-3)


def test_gaps_are_filled_exactly_on_a_slope_and_a_straight_edge_stays():
    visible = np.ones((1, 20, 20), np.uint8)
    visible[0, 15:] = visible[0, 5, 4:7] = 0
    edges = measure_maps(Stack((3 * X + 4 * Y) * visible, visible), 0)["edge"][0]
    expected = np.where(visible[0], 5 * (1 + FLOOR), np.nan)
    expected[14] = np.nan
    assert_allclose(edges[2:-2, 2:-2], expected[2:-2, 2:-2], rtol=1e-5)


def test_maps_lie_on_the_pixels_that_they_measure():
    image = np.ma.array(np.random.default_rng(0).normal(size=(44, 80)).cumsum(axis=0))
    image[30:], image[9, 9] = np.ma.masked, 99
    maps = measure_maps(stack_of_one(image, 2), 0, "gradual")
    expected, _ = naive_measures.shapes(naive_measures.without_hot_pixels(image)[1:-1, 1:-1])
    found = np.array([maps[name][0] for name in SHAPES])
    assert_allclose(found[:, 2:-2, 2:-2], expected, rtol=1e-3, atol=1e-4)
    assert np.isnan(found[:, [0, 1, -2, -1]]).all()


def test_a_dark_line_shows_in_the_coarse_map_of_dark_ridges():
    image = np.ones((101, 110))
    image[:, 60:64] = 0
    ridges = measure_maps(stack_of_one(image, 2), 3)["dark_ridge"][0]
    assert ridges.shape == image.shape
    assert_array_equal(np.flatnonzero(ridges[50] == np.nanmax(ridges)), range(60, 64))


def test_cells_have_the_means_of_their_pixels():
    images = 50 + 9 * np.random.default_rng(0).normal(size=(2, 60, 76))
    found = cell_means(Stack(images), [0, 3], Rectangles([0, 10], [2, 18, 70], (16, 8)))
    assert found.shape == (2, 2, len(CELL_MEASURES), 2, 3)
    maps = measure_maps(Stack(images), 0) | {"tone": images}
    maps |= {"absolute_relief": abs(maps["relief"]), "dark_spot_squared": maps["dark_spot"] ** 2}
    for name, values in maps.items():
        # Rectangles on the border are moved inside the margin of two pixels.
        means = [
            [values[:, y : y + 16, x : x + 8].mean((1, 2)) for x in (2, 18, 66)] for y in (2, 10)
        ]
        assert_allclose(
            found[:, 0, CELL_MEASURES.index(name)], np.moveaxis(means, -1, 0), atol=1e-3
        )
    assert np.isfinite(found).all()
