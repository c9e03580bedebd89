"""A change that nobody can see must not move a dimension or its verdict."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from skimage import data
from skimage.morphology import skeletonize

from skfractal import fit_scaling
from skfractal.datasets import make_fbm_surface

pytestmark = pytest.mark.filterwarnings("ignore:The data do not scale")


def eight_bit(z):
    return ((z - z.min()) / np.ptp(z) * 255).round().astype(np.uint8)


def simulated(seed):
    """A Brownian surface with some of the flaws of a scan."""
    rng = np.random.default_rng(seed)
    z = make_fbm_surface((160, 200), rng.uniform(0.2, 0.6), random_state=rng)
    z = ndimage.gaussian_filter(z, rng.choice([0, 0.7]))
    z += rng.choice([0, 0.1]) * z.std() * rng.normal(size=z.shape)
    return eight_bit(z + rng.choice([0, 0.1]) * z.std() * rng.normal(size=(160, 1)))


def as_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "jpeg", quality=95)
    return np.asarray(Image.open(file))


PHOTOGRAPHS = [data.brick(), data.camera(), data.coins(), data.grass(), data.gravel(), data.text()]
HEIGHTS = [*PHOTOGRAPHS, *map(simulated, range(8))]
SHAPES = [
    *(image > np.median(image) for image in HEIGHTS[2:8]),
    *(skeletonize(image < np.median(image)) for image in (data.gravel(), simulated(0))),
    ~data.horse(),
]
IMAGES = [*HEIGHTS, *(shape * np.uint8(255) for shape in SHAPES)]


@pytest.mark.parametrize("index", range(len(IMAGES)))
def test_invisible_changes(index):
    image = IMAGES[index]
    nudged = image.copy()
    nudged.flat[np.random.default_rng(index).integers(image.size)] ^= 1
    fit = fit_scaling(image)
    # JPEG adds noise of a level or two, which shows at the finest lag of a faint texture.
    is_jpeg_invisible = fit.kind == "shape" or fit.values[0] > 40
    for changed, tolerance in [
        (image[::-1], 1e-6),
        (image[:, ::-1], 1e-6),
        (image.T, 1e-6),
        (nudged, 0.001),
        (image[1:], 0.02),
        (image[:-3, 2:], 0.03),
        (as_jpeg(image), 0.01 if is_jpeg_invisible else 0.1),
    ]:
        found = fit_scaling(changed)
        assert (found.kind, found.verdict) == (fit.kind, fit.verdict)
        assert found.dimension == pytest.approx(fit.dimension, abs=tolerance)


Z = make_fbm_surface((128, 128), 0.7, random_state=0)
NOISE = np.random.default_rng(0).normal(size=Z.shape)
GRAINS = ndimage.gaussian_filter(NOISE, 2)
RING = np.abs(np.hypot(*np.ogrid[-128:128, -128:128]) - 100)
SALT = np.random.default_rng(1).random(RING.shape)


@pytest.mark.parametrize(
    "blend",
    [
        lambda t: Z + 30 * t**2 * NOISE,
        lambda t: Z + 100 * t**2 * GRAINS,
        lambda t: Z + 10 * t**2 * NOISE[:, :1],
        lambda t: Z + 100 * t * (NOISE > 3.3),
        lambda t: Z + 100 * t**2 * (GRAINS > 0.2),
        lambda t: ndimage.gaussian_filter(Z, 3 * t),
        lambda t: 0.5 + 8 * t > RING,
        lambda t: (RING < 0.5) | (0.004 * t > SALT),
    ],
    ids=["noise", "grains", "offsets", "spikes", "jumps", "blur", "width", "strays"],
)
def test_a_dimension_moves_smoothly_as_a_flaw_grows(blend):
    dimensions = [fit_scaling(blend(t)).dimension for t in np.linspace(0, 1, 301)]
    assert np.abs(np.diff(dimensions)).max() < 0.05
