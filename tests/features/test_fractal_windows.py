import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from skfractal import FractalFeatures
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.texture import pooling

IMAGE = np.tanh(8 * gaussian_filter(np.random.default_rng(0).normal(size=(150, 211)), 1.5))


def window_rows(extractor, image, window, tops, lefts):
    windows = pooling.Windows(np.int32(tops), np.int32(lefts), window)
    return np.concatenate([*extractor.region_rows(stack_of_one(image, 2), windows)])


@pytest.mark.parametrize(
    ("window", "octaves", "step"), [((64, 50), 3, 24), ((96, 99), 4, 16), ((20, 22), 2, 28)]
)
def test_windows_are_their_cut_outs(window, octaves, step):
    height, width = window
    tops, lefts = range(0, 151 - height, step), range(0, 212 - width, step)
    cut = [IMAGE[y : y + height, x : x + width] for y in tops for x in lefts]
    extractor = FractalFeatures(octaves=octaves, directional=True, brightness=True).fit(cut)
    found = window_rows(extractor, IMAGE, window, tops, lefts)
    assert_allclose(found.reshape(len(cut), -1), extractor.transform(cut), rtol=1e-4, atol=1e-4)


def test_a_window_that_is_the_whole_image_gives_its_row():
    image = np.ma.masked_greater(IMAGE, 0.999)
    extractor = FractalFeatures().fit([image])
    found = window_rows(extractor, image, image.shape, [0], [0])
    assert_allclose(found[0], extractor.transform([image]), atol=1e-4)


def test_a_window_off_the_grid_takes_the_nearest_blocks():
    extractor = FractalFeatures(octaves=2).fit([IMAGE])
    rows = window_rows(extractor, IMAGE, (32, 32), [7, 8, 9, 116, 118], [0, 1, 176, 179])
    assert_allclose(rows[[0, 2, 4]], rows[[1, 1, 3]], atol=1e-5)
    assert_allclose(rows[:, [1, 3]], rows[:, [0, 2]], atol=1e-5)


def test_strips_and_tiles_leave_no_seam(monkeypatch):
    image = np.ma.masked_greater(IMAGE, 0.99)
    given = FractalFeatures(octaves=3).fit([image]), image, (48, 48), range(0, 102, 5), range(163)
    whole = window_rows(*given)
    monkeypatch.setattr(pooling, "_WINDOWS_IN_A_STRIP", 700)
    monkeypatch.setattr(pooling, "_MOST_ALONG_A_TILE", 30)
    assert_allclose(window_rows(*given), whole, atol=1e-4)


def test_hidden_windows_are_nan_and_flat_ones_are_finite():
    image = np.ma.array(IMAGE, mask=False, copy=True)
    image[:, :70] = np.ma.masked
    image[20:120, 80:150] = 0.3
    rows = window_rows(
        FractalFeatures(octaves=2).fit([IMAGE]), image, (32, 32), [40], [0, 100, 160]
    )
    assert np.isnan(rows[0, 0]).all()
    assert_array_equal(np.isfinite(rows[0, 1:]), True)


def test_a_window_too_small_for_the_octaves_is_refused():
    with pytest.raises(ValueError, match=r"window is \(32, 64\), and octave 3 needs at least 48"):
        window_rows(FractalFeatures().fit([IMAGE]), IMAGE, (32, 64), [0], [0])
