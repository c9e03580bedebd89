"""A change that nobody can see changes no answer, on real textures and on simulated ones."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data

from skfractal import FractalClassifier, FractalRegressor
from skfractal.datasets import make_fatigue_specimens

SIDE = 128
RNG = np.random.default_rng(0)
pytestmark = pytest.mark.filterwarnings("ignore::skfractal.UnfamiliarImageWarning")


def one_level(image):
    changed = image.copy()
    changed[0, 0] ^= 1
    changed[tuple(np.random.default_rng(int(image.sum())).integers(SIDE, size=2))] ^= 1
    return changed


def jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


CHANGES = {"one level": one_level, "JPEG": jpeg, "flip": np.fliplr, "row less": lambda x: x[:-1]}
FRAMINGS = {
    "plain": lambda images: images,
    "disc": lambda images: images * (np.hypot(*np.ogrid[-63.5:64, -63.5:64]) < 62),
    "white top": lambda images: np.where(np.arange(SIDE)[:, None] < 21, 255, images).astype("u1"),
}


def tiles(photograph):
    return photograph.reshape(4, SIDE, 4, SIDE).swapaxes(1, 2).reshape(16, SIDE, SIDE)


TEXTURES = np.vstack([tiles(texture()) for texture in (data.brick, data.grass, data.gravel)])
BLURS = RNG.uniform(0, 1, len(TEXTURES))
BLURRED = np.array([gaussian_filter(*pair) for pair in zip(TEXTURES, 0.3 + BLURS, strict=True)])
SIMULATED = make_fatigue_specimens(4, 12, (SIDE, SIDE), random_state=0)


@pytest.mark.parametrize("framing", FRAMINGS)
def test_no_label_changes(framing):
    images, labels = FRAMINGS[framing](TEXTURES), np.arange(48) // 16
    model = FractalClassifier().fit(images[::2], labels[::2])
    assert_array_equal(model.predict(images[1::2]), labels[1::2])
    for name, change in CHANGES.items():
        assert_array_equal(model.predict(list(map(change, images[1::2]))), labels[1::2], name)


@pytest.mark.parametrize("framing", FRAMINGS)
@pytest.mark.parametrize(
    ("images", "y"),
    [(BLURRED, BLURS), (SIMULATED.images, np.log(SIMULATED.rate))],
    ids=["real", "simulated"],
)
def test_a_prediction_moves_by_far_less_than_its_error(images, y, framing):
    images = FRAMINGS[framing](images)
    model = FractalRegressor().fit(images[::2], y[::2])
    before = model.predict(images[1::2])
    for name, change in CHANGES.items():
        moved = np.abs(model.predict(list(map(change, images[1::2]))) - before)
        if name in ("one level", "flip"):
            assert moved.max() < 0.01 * y.std(), name
        else:  # these do change the finest octave, from which blur is read
            assert np.median(moved) < 0.4 * model.held_out_error_, name
