"""The intervals, on errors whose distribution is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skfractal.fractography import cycles_to_grow
from skfractal.fractography._band import (
    CycleWeights,
    HeldOutRates,
    beyond_calibration,
    cycles_margin,
)
from skfractal.models._held_out import fit_spread, interval_around

LENGTH = np.linspace(5, 23, 20)
TREND = 1.5 * np.log(LENGTH / 12)


def rate_margin(held_out, coverage):
    spread = fit_spread(held_out.measured - held_out.predicted, held_out.specimen, by_specimen=True)
    return interval_around(0, spread, coverage)[1]


def campaign(rng, n_specimens, offset, drift, scatter):
    measured = np.tile(TREND, (n_specimens, 1))
    shared = rng.normal(0, [offset, drift], (n_specimens, 2)) @ [np.ones(20), TREND]
    predicted = rng.normal(measured + shared, scatter)
    return HeldOutRates(measured.ravel(), predicted.ravel(), np.arange(n_specimens).repeat(20))


@pytest.mark.parametrize("sizes", [(0.2, 0, 0.05), (0.02, 0.2, 0.05), (0.1, 0.1, 0.2)])
def test_coverage(sizes):
    rng, rates, lives = np.random.default_rng(0), [], []
    for _ in range(300):
        known, new = campaign(rng, 8, *sizes), campaign(rng, 1, *sizes)
        rates.append(np.abs(new.measured - new.predicted) < rate_margin(known, 0.9))
        true, estimated = (cycles_to_grow(LENGTH, np.exp(rate))[-1] for rate in new[:2])
        margin = cycles_margin(known, LENGTH, new.predicted, 0.9)[-1]
        lives.append(abs(np.log(true / estimated)) < margin)
    assert 0.85 < np.mean(rates) < 0.96
    assert 0.85 < np.mean(lives) < 0.96


@pytest.mark.parametrize("n_images", [1, 2, 20])
def test_a_purely_shared_error_gives_the_prediction_interval_of_three_values(n_images):
    offsets, specimen = np.array([0.1, -0.3, 0.5]), np.arange(3).repeat(n_images)
    against_the_others = offsets - (offsets.sum() - offsets) / 2
    measured = np.tile(TREND[:n_images], 3)
    held_out = HeldOutRates(measured, measured + against_the_others[specimen], specimen)
    expected = stats.t.ppf(0.95, 2) * offsets.std(ddof=1) * np.sqrt(1 + 1 / 3)  # the textbook's
    assert rate_margin(held_out, 0.9) == pytest.approx(expected)
    np.testing.assert_allclose(cycles_margin(held_out, LENGTH, TREND, 0.9), expected)


def test_scatter_averages_out_over_more_images():
    held_out = campaign(np.random.default_rng(0), 30, 0, 0, 0.1)
    few, many = (cycles_margin(held_out, LENGTH[::n], TREND[::n], 0.9)[-1] for n in (6, 1))
    assert many < 0.6 * few < 0.6 * rate_margin(held_out, 0.9)


def test_a_crack_that_slows_down_is_the_mirror_of_one_that_speeds_up():
    held_out = campaign(np.random.default_rng(0), 4, 0.1, 0.2, 0.05)
    forward, backward = (cycles_margin(held_out, LENGTH - 9, TREND[::n], 0.9)[-1] for n in (1, -1))
    assert forward == pytest.approx(backward)


@given(st.lists(st.tuples(st.integers(0, 6), st.floats(0.1, 9)), min_size=1, max_size=12))
def test_weights_against_nudging_one_image_at_a_time(images):
    length, slowness = np.transpose(images)
    cycles = cycles_to_grow(length, 1 / slowness)
    nudged = [
        cycles_to_grow(length, np.exp(-step) / slowness) for step in 1e-6 * np.eye(len(length))
    ]
    slopes = 1e6 * (nudged - cycles) / np.where(cycles > 0, cycles, 1)
    weights = CycleWeights(length, slowness)
    np.testing.assert_allclose(weights.summed_squares(), np.sum(slopes**2, axis=0), atol=1e-4)
    np.testing.assert_allclose(weights.mean(slowness), slowness @ slopes, atol=1e-4)


def test_a_narrow_calibration_cannot_vouch_for_a_level_crack():
    rng, level = np.random.default_rng(0), np.zeros(20)
    for reach, is_doubted in (0.5, True), (2, False):
        measured = np.tile(np.linspace(-reach, reach, 20), 5)
        predicted = rng.normal(0.5 * measured if is_doubted else measured, 0.2)
        known = HeldOutRates(measured, predicted, np.arange(100) // 20)
        widening, stretches = beyond_calibration(known, LENGTH, level)
        assert (bool(stretches) or widening[1, -1] > 0.5) == is_doubted
