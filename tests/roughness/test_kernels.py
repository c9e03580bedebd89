"""The kernels behind fit_scaling, against slow and literal versions."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import images
from scipy import ndimage, optimize, special

from skfractal._kernels.roughness.covers import cover
from skfractal._kernels.roughness.differences import lags_up_to, third_differences
from skfractal._kernels.roughness.neighbours import (
    clear_lone_pixels,
    count_lone_pixels,
    trace_outline,
)
from skfractal._kernels.roughness.power_law import _kummer, blur_table, find_power_law
from skfractal._kernels.roughness.sampling import log_covariance
from skfractal._kernels.roughness.scan_lines import level_lines
from skfractal._kernels.stack import frozen


@st.composite
def shapes(draw):
    sides = draw(st.lists(st.integers(2, 30), min_size=1, max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    shape = rng.random(sides) < draw(st.sampled_from([0.02, 0.3, 0.9]))
    shape.flat[0] = True
    shape = np.pad(shape, draw(st.tuples(st.integers(0, 4), st.integers(0, 4))))
    return shape.astype(np.uint8)[(np.newaxis,) * (3 - len(sides))]


def split(image):
    visible = frozen(~image.mask, np.uint8) if np.ma.is_masked(image) else None
    return frozen(np.ma.filled(image, 0)), visible


@given(images(["uint8", "float64"], least=16, most=70), st.sampled_from([(0,), (1,), (0, 1)]))
def test_mean_square_third_differences(image, axes):
    z = np.ma.asarray(image).astype(float)
    expected = [
        np.mean(
            [
                np.mean((b[3 * h :] - 3 * b[2 * h : -h] + 3 * b[h : -2 * h] - b[: -3 * h]) ** 2)
                for b in (np.moveaxis(z, axis, 0) for axis in axes)
            ]
        )
        for h in (1, 2, 3, 4)
    ]
    curve = third_differences(*split(image), 0.5, lags_up_to(4), axes)
    assert curve.mean_squares * 4 == pytest.approx(expected, rel=1e-9, abs=1e-24)


@given(images(["uint8", "float64"]), st.sampled_from([0, 1]))
def test_lines_are_levelled_by_their_first_halves(image, axis):
    z = np.moveaxis(np.ma.asarray(image).astype(float), axis, 0)
    rises = [np.ma.compressed(after - before) for before, after in pairwise(z)]
    levels = np.cumsum(
        [0] + [rise[: len(rise) // 2].sum() / max(len(rise) // 2, 1) for rise in rises]
    )
    found = np.moveaxis(level_lines(*split(image), axis), axis, 0)
    assert np.ma.allclose(found, z - levels[:, np.newaxis])


@pytest.mark.parametrize("shape", [(1, 4000), (96, 96)])
def test_the_covariance_is_that_of_repeated_draws(shape):
    rng, axes = np.random.default_rng(0), (1,) if shape[0] == 1 else (0, 1)
    curves = []
    for _ in range(400):
        z = ndimage.gaussian_filter(rng.normal(size=shape), 2) + 0.1 * rng.normal(size=shape)
        curves.append(third_differences(frozen(z), None, 1.0, lags_up_to(6), axes))
    seen = np.cov(np.log([curve.mean_squares for curve in curves]).T)
    expected = np.mean([log_covariance(curve) for curve in curves], axis=0)
    deviations = np.sqrt(seen.diagonal())
    assert np.abs((expected - seen) / np.outer(deviations, deviations)).max() < 0.3


@given(st.floats(0.4, 1.8), st.floats(1, 30), st.integers(0, 1000))
def test_a_law_above_a_floor_is_that_of_a_general_optimiser(exponent, floor, seed):
    x = lags_up_to(256).astype(float)
    covariance = 4e-6 * 0.5 ** np.abs(np.subtract.outer(*[np.arange(len(x))] * 2))
    root = np.linalg.cholesky(covariance + 1e-6 * np.eye(len(x)))
    y = np.log(2 * x**exponent + floor) + np.random.default_rng(seed).normal(0, 0.001, len(x))

    def residuals(p):
        return np.linalg.solve(root, y - np.log(np.exp(p[0]) * x ** p[1] + p[2]))

    expected = optimize.least_squares(residuals, [np.log(2), exponent, floor]).x
    law = find_power_law(
        x, np.exp(y), covariance, within=(0, len(x)), search=True, blur=blur_table(2)
    )
    assert (law.start, law.stop, law.has_blur) == (0, len(x), False)
    assert law.parameters[:3] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("b", [0.5, 1.0])
def test_the_asymptotic_series_joins_the_hypergeometric_function(b):
    a, z = np.array([[-1.525], [-0.475], [0.025], [1.025]]), np.geomspace(1e-3, 1e4, 50)
    assert _kummer(a, b, z) == pytest.approx(special.hyp1f1(a, b, -z), rel=1e-11)


def test_the_blurred_curve_is_that_of_a_blurred_spectrum():
    x, k = lags_up_to(48).astype(float), np.linspace(1e-6, 4, 100_000)
    spectrum = k**-2.4 * np.exp(-((1.5 * k) ** 2))
    values = np.sin(np.outer(x, k) / 2) ** 6 @ spectrum
    covariance = 1e-6 * np.eye(len(x))
    law = find_power_law(x, values, covariance, within=(0, len(x)), search=True, blur=blur_table(1))
    assert (law.parameters[1], law.blur) == pytest.approx((1.4, 1.5), abs=0.01)


@given(shapes(), st.sampled_from([2, 3]))
def test_covers_join_boxes_at_the_best_offsets(shape, base):
    (inside,) = ndimage.find_objects(shape)
    bounds = np.array([[part.start for part in inside], [part.stop for part in inside]])
    boxes = shape[inside] > 0
    for count in cover(shape, bounds, base).counts:
        assert count == boxes.sum()
        for _ in range(3):
            widths = [[(o, -(len(boxes) + o) % base), (0, 0), (0, 0)] for o in range(base)]
            joined = [
                np.pad(boxes, width).reshape(-1, base, *boxes.shape[1:]).any(1) for width in widths
            ]
            boxes = np.moveaxis(min(joined, key=np.sum), 0, -1)


@given(shapes())
def test_lone_pixels(shape):
    lone = shape & (ndimage.convolve(shape, np.ones((3, 3, 3)), mode="constant") == 1)
    assert count_lone_pixels(shape) == lone.sum()
    expected = shape - lone
    clear_lone_pixels(shape)
    assert np.array_equal(shape, expected)


@given(shapes(), st.booleans())
def test_outlines(shape, masked):
    visible = np.random.default_rng(0).random(shape.shape) < (0.8 if masked else 1)
    near = [
        ndimage.maximum_filter(side & visible, 2, mode="nearest", origin=-1)
        for side in (shape == 1, shape == 0)
    ]
    trace_outline(shape, visible.view(np.uint8) if masked else None)
    assert np.array_equal(shape, near[0] & near[1])
