"""Compiled lane kernels against the same bodies run by NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skfractal import FractalFeatures, clear_cache, feature_map
from skfractal._runtime.jit import Kernel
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
    every_operation.function(given, 11, None, literal)
    assert_allclose(compiled, literal, rtol=1e-5, atol=1e-6)


def test_with_bounds_checking_an_overrun_is_an_error(monkeypatch):
    @lane_kernel
    def copy_lanes(given, row, start, entry, out):
        held = scratch(2)
        held[entry] = given[row, lanes(start)]
        out[lanes(0)] = held[entry]

    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    monkeypatch.setattr("numba.core.config.BOUNDSCHECK", 1)
    given, out = np.ones((2, LANES + 1), np.float32), np.zeros(LANES, np.float32)
    copy_lanes(given, 1, 1, 1, out)
    assert out.all()
    for outside in [(2, 0, 0), (-1, 0, 0), (0, 2, 0), (1, -1, 0), (0, 0, 2)]:
        with pytest.raises(IndexError):
            copy_lanes(given, *outside, out)


@pytest.mark.usefixtures("cold_cache")
@pytest.mark.parametrize("hidden_share", [0, 0.03])
def test_the_kernels_of_fractal_features_stay_inside_their_arrays(hidden_share, monkeypatch):
    """NumPy checks every index. The image is in colour, so that the colour kernel runs too."""
    rng = np.random.default_rng(0)
    shape = 41, 4 * LANES + 8  # one block more than the lanes hold, so that they overrun the most
    hidden = np.repeat(rng.random((*shape, 1)) < hidden_share, 3, axis=2)
    image = np.ma.array(rng.random((*shape, 3)), mask=hidden)
    extractor = FractalFeatures(octaves=3, extended=True).fit([image])

    def measure():
        clear_cache()
        windows = feature_map(extractor, image, 40, step=32)
        return np.append(extractor.transform([image]), windows)

    def run_in_numpy(kernel, *arguments):
        called.add(kernel.__name__)
        with np.errstate(all="ignore"):
            return kernel.function(*arguments)

    compiled, called = measure(), set()
    monkeypatch.setattr(Kernel, "__call__", run_in_numpy)
    assert_allclose(measure(), compiled, atol=1e-3)
    assert "_add_products" in called
