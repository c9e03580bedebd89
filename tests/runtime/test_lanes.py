"""Compiled lane kernels against the same bodies run by NumPy, which also checks their indices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skfractal import FractalFeatures, clear_cache
from skfractal._images.stacking import stack_of_one
from skfractal._runtime import lanes as lanes_module
from skfractal._runtime.lanes import LANE_NUMBERS, LANES, lane_kernel, lanes, loop, scratch


@lane_kernel
def every_operation(given, count, absent, out):
    total = scratch(2)
    total[0] = 0
    for row in loop(given.shape[0]):
        wide = given[row, lanes(1, 2 * LANES)]
        a, b = wide[::2], wide[1::2]
        total[0] += np.where(np.isnan(a), 1, np.sqrt(abs(a)))
        out[0, row, lanes(0)] = (a + 1) * (2 - b) / -given[row, 0] + row * (row + 1) // 2
        out[1, row, lanes(0)] = np.minimum(b, 0.5) + np.maximum(b, given[np.minimum(row, 1), 2])
        out[2, row, lanes(0)] = np.where((count > LANE_NUMBERS) & (b >= 0), b, np.nan)
        out[3, row, lanes(0)] = np.where(row != 1, total[0], b if absent is None else a)


def test_each_operation_gives_what_numpy_does():
    given = np.random.default_rng(0).normal(size=(3, 33)).astype(np.float32)
    given[1, 5] = np.nan
    compiled, literal = np.zeros((2, 4, 3, LANES), np.float32)
    every_operation(given, 11, None, compiled)
    every_operation.__wrapped__(given, 11, None, literal)
    assert_allclose(compiled, literal, rtol=1e-5, atol=1e-6)


@pytest.mark.usefixtures("cold_cache")
@pytest.mark.parametrize("hidden_share", [0, 0.03])
def test_the_kernels_of_fractal_features_stay_inside_their_arrays(hidden_share, monkeypatch):
    rng = np.random.default_rng(0)
    shape = 41, 4 * LANES + 8  # one block more than the lanes hold, so that they overrun the most
    image = np.ma.array(rng.random(shape), mask=rng.random(shape) < hidden_share)
    extractor = FractalFeatures(octaves=3).fit([image])

    def measure():
        clear_cache()
        batch = stack_of_one(image, 2)
        (windows,) = extractor._window_rows(batch, (40, 40), np.array([0]), np.array([0, 32]))
        return np.vstack([extractor.transform([image]), windows[0]])

    compiled = measure()
    monkeypatch.setattr(lanes_module, "_compiled", lambda body: body)
    with np.errstate(all="ignore"):
        assert_allclose(measure(), compiled, atol=1e-4)
