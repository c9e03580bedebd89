"""The kernels behind fit_scaling, against slow and literal versions."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import images
from scipy import ndimage, optimize

from skfractal._kernels.roughness import gliding_boxes, power_law
from skfractal._kernels.roughness.differences import SQUARE, Curve, Heights, pool
from skfractal._kernels.roughness.power_law import SCALES
from skfractal._kernels.stack import frozen
from skfractal.datasets import make_fbm_surface


@st.composite
def shapes(draw, least_axes=1):
    sides = [*draw(st.lists(st.integers(1, 9), min_size=least_axes - 1, max_size=2))]
    sides.append(draw(st.sampled_from([2, 9, 57, 64, 65, 130])))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    shape = rng.random(sides) < draw(st.sampled_from([0.005, 0.03, 0.3, 0.9]))
    shape.flat[rng.integers(shape.size)] = True
    return shape


def as_heights(image):
    visible = frozen(~image.mask, np.uint8) if np.ma.is_masked(image) else None
    return Heights(frozen(np.ma.filled(image, 0)), visible)


def third_differences(z, h):
    return z[3 * h :] - 3 * z[2 * h : -h] + 3 * z[h : -2 * h] - z[: -3 * h]


@given(images(["uint8", "float64"], least=16, most=70), st.sampled_from([0, 1]))
def test_sums_of_powers_of_third_differences(image, axis):
    z = np.moveaxis(np.ma.asarray(image).astype(float), axis, 0)
    sizes = [np.abs(third_differences(z, h).compressed()) for h in SCALES[:4]]
    expected = [[(size**power).sum() for power in (0, 1, 2, 4)] for size in sizes]
    found = as_heights(image).sum_powers(SCALES[:4], (axis,))[0, 0]
    assert found == pytest.approx(np.array(expected), rel=1e-9, abs=1e-11)


def test_the_average_lines_of_the_two_sides():
    z = np.random.default_rng(0).normal(size=(50, 16))
    left, right = z[:, :8].mean(axis=1), z[:, 8:].mean(axis=1)
    found = as_heights(z).sum_powers(SCALES[:5], (0,))[0, 1:, :, SQUARE]
    for sums, line in zip(found, [(left + right) / 2, (left - right) / 2], strict=True):
        assert sums == pytest.approx(
            [np.square(third_differences(line, h)).sum() for h in SCALES[:5]]
        )


def test_a_long_profile_is_thinned_at_long_lags():
    z = np.random.default_rng(0).normal(size=40_001).cumsum()
    found = as_heights(z[np.newaxis]).sum_powers(SCALES[:8], (1,))[0, 0, :, SQUARE]
    for total, lag, step in zip(found, SCALES[:8], [1, 1, 1, 2, 2, 4, 4, 8], strict=True):
        assert total == pytest.approx(np.square(third_differences(z[::step], lag // step)).sum())


def test_skipping_lines_favours_no_side_of_a_large_map():
    z = np.random.default_rng(0).normal(size=(700, 901))
    sums = as_heights(z).sum_powers(SCALES[:13], (0, 1))
    assert as_heights(z[::-1, ::-1]).sum_powers(SCALES[:13], (0, 1)) == pytest.approx(sums)
    assert as_heights(z.T).sum_powers(SCALES[:13], (1, 0)) == pytest.approx(sums)


@pytest.mark.parametrize("deviation", [0, 2])
@pytest.mark.parametrize("axes", [(1,), (0, 1)])
def test_the_variances_are_those_of_repeated_draws(axes, deviation):
    rng, curves = np.random.default_rng(0), []
    for _ in range(200):
        if len(axes) == 1:
            z = rng.normal(size=(1, 2000)).cumsum(axis=1)
        else:
            z = make_fbm_surface((48, 48), 0.5, random_state=rng)
        heights = as_heights(z + deviation * rng.normal(size=z.shape))
        curves.append(pool(heights, heights.sum_powers(SCALES[:6], axes), SCALES[:6], z.shape[1]))
    seen = np.log([curve.mean_squares for curve in curves]).std(axis=0)
    expected = np.sqrt(np.mean([curve.variances for curve in curves], axis=0))
    assert seen == pytest.approx(expected, rel=0.25)
    assert np.mean([curve.spreads for curve in curves]) == pytest.approx(1, abs=0.02)


def test_the_blurred_curve_is_that_of_a_blurred_spectrum():
    lags, k = SCALES[:11].astype(float), np.linspace(1e-6, 4, 100_000)
    expected = np.sin(np.outer(lags, k) / 2) ** 6 @ (k**-2.4 * np.exp(-((1.5 * k) ** 2)))
    (found,) = power_law._blurred(np.array([0.7]), lags, 1.5, 1)
    assert found / found[0] == pytest.approx(expected / expected[0], rel=1e-3)


@settings(max_examples=8)
@given(st.floats(0.2, 0.9), st.floats(0, 3), st.integers(0, 1000))
def test_the_weights_are_those_of_a_least_squares_fit_of_each_law(hurst, floor, seed):
    lags, variances = SCALES[:9], np.full(9, 4e-4)
    errors = np.random.default_rng(seed).normal(0, 0.02, 9)
    values = (lags ** (2 * hurst) + floor) * np.exp(errors)
    laws, expected = power_law.tabulate_laws(2, 0, 9, True), []
    for curve, scatter, effects, _, blur, odds in zip(*laws, strict=True):
        by_blur = effects * curve / values * (values[6] / curve[6])
        covariance = np.diag(2 * variances + scatter) + np.outer(by_blur, by_blur)
        whiten = np.linalg.inv(np.linalg.cholesky(covariance))
        design = whiten @ (np.column_stack([curve, np.ones(9)]) * values[0] / values[:, np.newaxis])
        ones = whiten.sum(axis=1)
        plain = np.linalg.lstsq(design[:, :1], ones, rcond=None)[1][0]
        noisy = 2 * optimize.lsq_linear(design, ones, (0, np.inf), method="bvls").cost
        spread = np.sqrt(2 * np.pi * np.linalg.pinv(design.T @ design)[1, 1])
        noise_odds = (0.5 if blur else 0.1) * min(spread, 1)
        both = np.exp(-plain / 2) + noise_odds * np.exp(-noisy / 2)
        expected.append(odds * both * np.linalg.det(whiten) / np.linalg.norm(ones))
    found = power_law.weigh(
        Curve(2, lags, values, variances, variances, 1), slice(0, 9), laws, 0.1, False
    )
    assert found.weights / found.weights.sum() == pytest.approx(
        expected / np.sum(expected), abs=0.005
    )


def test_a_line_and_its_width():
    sizes, weights = SCALES[1:10], np.linspace(1, 0.1, 9)
    values = 3 * (sizes + 1.5) ** 0.7
    expected = np.polyfit(np.log(sizes), np.log(values), 1, w=np.sqrt(weights))
    assert power_law.fit_lines(sizes, values, weights, np.zeros(1))[:2] == pytest.approx(expected)
    found = power_law.fit_lines(sizes, values, weights, np.arange(0, 4, 0.5))
    assert found[:3] == pytest.approx([0.7, np.log(3), 1.5])


@given(shapes())
def test_dilation_counts_the_boxes_at_every_offset(shape):
    sizes, areas = SCALES[:5], np.empty(5)
    gliding_boxes.dilate(*gliding_boxes.pack(shape, 6), sizes, areas)
    places = np.argwhere(shape)
    for size, area in zip(sizes, areas, strict=True):
        offsets = product(range(size), repeat=shape.ndim)
        boxes = ((places + offset) // size @ 1000 ** np.arange(shape.ndim) for offset in offsets)
        assert area == sum(len(np.unique(numbers)) for numbers in boxes)


@given(shapes(least_axes=2))
def test_strays(shape):
    neighbours = ndimage.convolve(shape.astype(int), np.ones((5,) * shape.ndim), mode="constant")
    bitmap, expected = gliding_boxes.pack(shape, 2), shape & (neighbours == 1)
    strays, *counts = gliding_boxes.find_strays(*bitmap)
    assert np.array_equal(strays, gliding_boxes.pack(expected, 2).words)
    assert counts == [expected.sum(), shape.sum()]


@given(shapes())
def test_bounds(shape):
    bitmap, bounds = gliding_boxes.pack(shape, 3), np.empty((2, shape.ndim), np.int64)
    gliding_boxes.find_bounds(*bitmap, bounds)
    (inside,) = ndimage.find_objects(shape.astype(int))
    assert np.array_equal(gliding_boxes.unpack(bitmap, *bounds), shape[inside])


@pytest.mark.parametrize("sides", [(40, 57), (1, 90), (33, 50, 41)])
def test_the_edges_of_a_solid_or_a_line_add_nothing(sides):
    sizes, areas = SCALES[:6], np.empty(6)
    gliding_boxes.dilate(*gliding_boxes.pack(np.ones(sides, bool), 8), sizes, areas)
    gliding_boxes.allow_for_edges(sizes, np.array(sides), 0.0, areas, np.zeros(6))
    assert areas == pytest.approx(np.prod(sides) * sizes ** sides.count(1))
