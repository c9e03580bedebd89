import numpy as np
import pytest
from numpy.testing import assert_allclose

from skfractal._kernels.octaves.local_shapes import FLOOR, SHAPES
from skfractal._kernels.octaves.measure_maps import measure_maps
from skfractal._kernels.stack import Stack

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
