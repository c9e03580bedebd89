from functools import reduce
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skfractal import DetrendedFluctuations, NoScalingWarning
from skfractal.datasets import make_fbm_surface

Q = [-4, -1, 0, 0.5, 2, 5]
NOISE = np.random.default_rng(0).normal(size=2**15)


def residuals(values, degree, where):
    """What is left of ``values`` by a polynomial in each axis that is fitted to those ``where``."""
    axes = np.indices(values.shape).reshape(values.ndim, -1).T / len(values) - 0.5
    powers = product(range(degree + 1), repeat=values.ndim)
    design = np.transpose([(axes**power).prod(axis=1) for power in powers])
    fit = np.linalg.lstsq(design[where.ravel()], values[where], rcond=None)[0]
    return values - (design @ fit).reshape(values.shape)


def is_half_flat(values):
    r, ndim = len(values), values.ndim
    n_cells = np.clip(r // {1: 8, 2: 3, 3: 2}[ndim], 1, 4)
    cuts = [slice(r * i // n_cells, r * (i + 1) // n_cells) for i in range(n_cells)]
    return np.mean([np.ptp(values[cell]) == 0 for cell in product(cuts, repeat=ndim)]) >= 0.5


def literal_curve(data, r, order):
    """ln F_q(r) for each of Q, a segment at a time."""
    data = np.ma.array(data, dtype=float)
    starts = [[*range(0, n - r + 1, r), *range(n - r, -1, -r)] for n in data.shape]
    found = []
    for corner in product(*starts):
        segment = data[tuple(slice(start, start + r) for start in corner)]
        visible = ~np.ma.getmaskarray(segment)
        if visible.mean() >= 0.5:
            values = segment.filled(0) - data.mean()
            sums = (residuals(values, order - 1, visible) if order else values) * visible
            for axis in range(data.ndim):
                sums = sums.cumsum(axis)
            size = residuals(sums, order, np.ones_like(visible)).std() / np.sqrt(visible.mean())
            size *= size > 1e-10
            found.append((size, not size or is_half_flat(segment.filled(0))))
    sizes, is_flat = map(np.array, zip(*found, strict=True))
    curve = []
    for q in Q:
        weights = np.where(is_flat, np.clip(q, 0, 1) ** 2, 1)
        kept, weights = sizes[weights > 0], weights[weights > 0]
        curve.append(np.log(np.average(kept**q, weights=weights)) / q if q else np.log(kept).mean())
    return curve


@settings(max_examples=40)
@given(
    st.integers(0, 10_000),
    st.sampled_from([((150,), 9), ((160,), 16), ((26, 31), 6), ((24, 30), 12), ((11, 12, 15), 5)]),
    st.integers(0, 3),
    st.sampled_from(["plain", "flat", "hole", "speckle"]),
)
def test_the_curve_follows_the_definition(seed, layout, order, kind):
    (shape, r), rng = layout, np.random.default_rng(seed)
    data = rng.normal(size=shape).cumsum(axis=0) + 40
    stretch = np.indices(shape)[-1] < rng.integers(3, shape[-1] // 2)
    if kind == "flat":
        data[stretch] = 40.1
    elif kind != "plain":
        data = np.ma.array(data, mask=stretch if kind == "hole" else rng.random(shape) < 0.1)
    dfa = DetrendedFluctuations(Q, [r], order, len(shape), output="log_fluctuations")
    assert_allclose(dfa.fit_transform([data])[0], literal_curve(data, r, order), atol=1e-7)


@pytest.mark.parametrize(
    ("weights", "depth"),
    [
        ([0.25, 0.75], 14),
        ([0.03, 0.97], 14),  # its values span 21 decades
        ([[0.1, 0.2], [0.3, 0.4]], 8),
        (np.arange(1, 9).reshape(2, 2, 2) / 36, 6),
    ],
)
def test_a_cascade_has_the_closed_forms_differences(weights, depth):
    weights, q = np.array(weights), np.array([-5, -2, 1, 3])
    cascade = reduce(np.kron, [weights] * depth)
    expected = (weights.ndim - np.log2((weights.ravel() ** q[:, None]).sum(axis=1))) / q
    # Every segment is a scaled copy of one, so differences between orders are exact at any size.
    found = DetrendedFluctuations(q, [8, 16], ndim=weights.ndim).fit_transform([cascade])[0]
    assert_allclose(np.diff(found), np.diff(expected), atol=1e-6)


def test_a_long_cascade_approaches_it_in_level_too():
    cascade, q = reduce(np.kron, [np.array([0.25, 0.75])] * 16), np.array([-5, -2, 1, 3])
    found = DetrendedFluctuations(q, 2 ** np.arange(9, 15), ndim=1).fit_transform([cascade])[0]
    assert_allclose(found, (1 - np.log2(0.25**q + 0.75**q)) / q, atol=0.01)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (NOISE, 0.5),
        (NOISE.cumsum(), 1.5),
        (NOISE.reshape(128, 256), 1),
    ],
)
def test_known_exponents(data, expected):
    found = DetrendedFluctuations(2, ndim=data.ndim).fit_transform([data])
    assert_allclose(found, expected, atol=0.08)


@pytest.mark.parametrize("hurst", [0.3, 0.7])
def test_a_brownian_surface_has_its_hurst_exponent_plus_two(hurst):
    surfaces = [make_fbm_surface((256, 256), hurst, random_state=seed) for seed in range(6)]
    assert_allclose(DetrendedFluctuations(2).fit_transform(surfaces).mean(), hurst + 2, atol=0.08)


@pytest.mark.parametrize("length", [300, 4100, 9001])
@pytest.mark.parametrize("hidden", [False, True])
def test_a_flat_or_masked_stretch_changes_little(length, hidden):
    dfa = DetrendedFluctuations(ndim=1).fit([NOISE])
    stretch = (np.arange(len(NOISE)) - 5000) % len(NOISE) < length
    data = np.ma.array(NOISE + 1e9 * stretch, mask=stretch) if hidden else NOISE * ~stretch
    assert_allclose(dfa.transform([data]), dfa.transform([NOISE]), atol=0.06)


def test_a_saturated_patch_changes_little():
    image = (128 + 30 * NOISE).clip(0, 255).astype(np.uint8).reshape(128, 256)
    patched = image.copy()
    patched[10:75, 33:130] = 128
    clean, found = DetrendedFluctuations([-5, 0, 2]).fit_transform([image, patched])
    assert_allclose(found, clean, atol=0.1)


def test_sparse_events_are_uncorrelated_although_most_segments_are_flat():
    found = DetrendedFluctuations(2, ndim=1).fit_transform([NOISE > 2.5])
    assert_allclose(found, 0.5, atol=0.05)


def test_h_is_continuous_through_zero_even_with_a_flat_stretch():
    data = np.where(np.arange(len(NOISE)) < 3000, 0, NOISE)
    found = DetrendedFluctuations([-1e-6, -1e-14, 0, 1e-14, 1e-6], ndim=1).fit_transform([data])[0]
    assert_allclose(found, found[2], atol=1e-6)


def test_units_offsets_and_trends_below_the_order_do_not_matter():
    x, ramp = NOISE[:4000], np.arange(4000.0)
    holes = np.random.default_rng(1).random(4000) < 0.05
    signals = [x, x * 1e-200, x * 1e200, x + 1e6, x + 100 * ramp]
    dfa = DetrendedFluctuations([-128, 0, 128], order=2, ndim=1)
    for given_signals in (signals, [np.ma.array(signal, mask=holes) for signal in signals]):
        table = dfa.fit_transform(given_signals)
        assert_allclose(table, table[[0] * 5], atol=1e-6)


def test_a_row_does_not_depend_on_its_batch_mates():
    images = NOISE[: 4 * 40 * 45].reshape(4, 40, 45).copy()
    images[1, :20] = 0
    dfa = DetrendedFluctuations().fit(images)
    together = dfa.transform(images)
    # The preprocessing keeps these from being answered by the cache.
    dfa.set_params(preprocess=np.copy)
    assert_array_equal(together, [dfa.transform([image])[0] for image in images])


@pytest.mark.parametrize(
    ("parameters", "data", "cause"),
    [
        ({}, np.full(500, 0.1), "flat"),
        ({"order": 2}, 0.1 * np.arange(500), "pure trend"),
        ({}, NOISE[:20], "too small for segments of 32"),
        ({"r": [8, 600]}, NOISE[:500], "too small for segments of 600"),
        ({"r": [8, 400]}, np.ma.array(NOISE[:500], mask=np.arange(500) > 99), "half visible"),
        ({"r": [2, 8]}, NOISE, "from 3 to"),
        ({"r": [8, 9.5]}, NOISE, "whole"),
        ({"r": 8}, NOISE, "at least 2 sizes"),
        ({"order": 6}, NOISE, "order"),
        ({}, np.append(NOISE, np.nan), "NaN"),
        ({"ndim": 2}, NOISE, "shape"),
    ],
)
def test_what_cannot_be_measured_is_named(parameters, data, cause):
    with pytest.raises(ValueError, match=cause):
        DetrendedFluctuations(**{"ndim": 1, **parameters}).fit_transform([data])


def sine(n_periods):
    return np.sin(np.linspace(0, 2 * np.pi * n_periods, len(NOISE)))


@pytest.mark.parametrize("n_periods", [1, 5, 40])
def test_noise_on_a_slow_wave_is_warned_of_even_from_the_cache(n_periods):
    dfa = DetrendedFluctuations(q=[-2, 3], ndim=1)
    for _ in range(2):
        with pytest.warns(NoScalingWarning, match="no line for 1 of the 2 .* item 1"):
            assert dfa.fit_transform([NOISE, NOISE + 5 * sine(n_periods)]).shape == (2, 2)


@pytest.mark.filterwarnings("error")
def test_signals_that_scale_are_not_warned_of():
    heavy_tails = np.random.default_rng(0).standard_t(2, len(NOISE))
    cascade = reduce(np.kron, [np.array([0.25, 0.75])] * 15)
    for length in (300, 4096, len(NOISE)):
        signals = [NOISE, NOISE.cumsum(), heavy_tails, heavy_tails.cumsum(), cascade]
        DetrendedFluctuations(ndim=1).fit_transform([signal[:length] for signal in signals])
    DetrendedFluctuations(ndim=1).fit_transform([NOISE > 2.5])
    DetrendedFluctuations(ndim=1, output="log_fluctuations").fit_transform([NOISE + 5 * sine(5)])
