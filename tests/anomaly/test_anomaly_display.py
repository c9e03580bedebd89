import matplotlib.pyplot as plt
import numpy as np
import pytest

from skfractal import FractalAnomalyDetector, FractalFeatures, Picture
from skfractal.plot import AnomalyMapDisplay

IMAGES = np.random.default_rng(0).normal(size=(32, 96, 128))
IMAGES[31, 24:40, 80] -= 4


@pytest.fixture(scope="module")
def detector():
    yield FractalAnomalyDetector().fit(IMAGES[:30])
    plt.close("all")


@pytest.mark.parametrize(("pixel_size", "scale"), [(None, 1), (2e-6, 2)])
def test_the_outline_lies_around_the_defect(detector, pixel_size, scale):
    display = AnomalyMapDisplay.from_estimator(detector, Picture(IMAGES[31], pixel_size=pixel_size))
    np.testing.assert_array_equal(display.values, detector.anomaly_map(IMAGES[31:])[0])
    (outline,) = display.ax_.collections
    on_it, mirrored = outline.get_paths()[0].contains_points(scale * np.array([(80, 32), (80, 64)]))
    assert on_it
    assert not mirrored
    assert display.ax_.yaxis_inverted()


def test_a_good_image_has_no_outline_and_styles_are_passed_on(detector):
    display = AnomalyMapDisplay.from_estimator(detector, IMAGES[0], vmax=9)
    assert not display.ax_.collections
    assert display.ax_.images[0].get_clim()[1] == 9


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="must be a FractalAnomalyDetector"):
        AnomalyMapDisplay.from_estimator(FractalFeatures(), IMAGES[0])
    with pytest.raises(ValueError, match=r"values must have shape \(96, 128\)"):
        AnomalyMapDisplay(np.ones((3, 3)), IMAGES[0], 1.5).plot()
