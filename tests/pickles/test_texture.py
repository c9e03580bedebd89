"""Stored extractors keep their rows. The expected figures are those of the releases themselves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skfractal import FractalFeatures
from skfractal._kernels.texture.blocks import MEASURES

RNG = np.random.RandomState(0)
PLAIN = 100 + RNG.randint(20, size=(100, 100)) + np.arange(100) // 3
HOT = PLAIN.astype(np.uint8)
HOT[[20, 40, 60], [30, 50, 70]] = 255, 160, 153  # far out, just past a limit, and short of it
IMAGES = {
    "plain": PLAIN.astype(np.uint8),
    "hot": HOT,
    "hot band": np.uint8(np.dstack([PLAIN, PLAIN[::-1], np.where(HOT == 255, 255, PLAIN.T)])),
    "holed": np.ma.array(PLAIN.astype(np.uint8), mask=RNG.random_sample(PLAIN.shape) < 0.45),
}


def stored(release, octaves, n_bands=1):
    state = {"measures": None, "octaves": octaves, "directional": False, "data_range": None}
    state |= {"measures_": MEASURES, "octaves_": np.array(octaves)}
    state |= {"data_range_": 255.0, "data_range_from_dtype_": True}
    if release == "0.2.0":
        state |= {"n_bands_": n_bands, "_scale": None, "pixel_size_range_": None}
        state |= {"image_side_": 100, "_skfractal_version": release}
    extractor = FractalFeatures.__new__(FractalFeatures)
    extractor.__setstate__(state)
    return extractor


@pytest.mark.parametrize(
    ("release", "image", "octaves", "n_columns", "first", "total"),
    [
        ("0.1.0", "plain", [0, 1], 156, 1.68493, 203.1011),  # contrast is in grey levels
        ("0.1.0", "hot", [0, 1], 156, 1.69178, 199.3613),  # hot pixels are left in
        ("0.1.0", "holed", [3], 70, 0.35178, 61.1745),  # no finer octave is scanned
        ("0.2.0", "plain", [0, 1], 156, 0.54314, 201.9039),  # no column counts hot pixels
        ("0.2.0", "hot", [0, 1], 156, 0.54326, 201.7639),  # they are mended by the sharp rule
        ("0.2.0", "hot band", [0, 1], 197, 0.534, 227.2633),  # band by band
        ("0.2.0", "holed", [3], 70, 0, 60.6587),  # the finer octave is scanned
    ],
)
def test_rows_are_those_of_the_release(release, image, octaves, n_columns, first, total):
    extractor = stored(release, octaves, 3 if image == "hot band" else 1)
    (row,) = extractor.transform([IMAGES[image]])
    assert len(row) == len(extractor.get_feature_names_out()) == n_columns
    assert row[0] == pytest.approx(first, abs=2e-5)
    assert np.abs(row).sum() == pytest.approx(total, abs=5e-4)


def test_contrast_stays_in_grey_levels_on_any_plain_scale_until_a_new_fit():
    extractor = stored("0.1.0", [0, 1])
    ramp = np.add.outer(4 * np.arange(36), 3 * np.arange(36)).astype(np.uint8)
    rows = extractor.transform([ramp, ramp / 255, (ramp + 20.0) / 255])
    assert_allclose(rows[:, 0], np.log(5.05), atol=1e-4)
    assert_allclose(extractor.fit_transform([HOT]), clone(extractor).fit_transform([HOT]))
    assert extractor.transform([ramp])[0, 0] == pytest.approx(0, abs=1e-4)


def test_the_faintest_colour_is_kept():
    faint = np.dstack([PLAIN, PLAIN, PLAIN + 1e-5 * PLAIN.T])
    extractor = stored("0.2.0", [0, 1], n_bands=3)
    hue = extractor.transform([faint])[0, extractor.columns_.index("o1_red_blue_p50")]
    assert -0.005 < hue < -0.001
