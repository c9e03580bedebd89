import io
import warnings
from functools import reduce

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw
from samples import CARPET, NOISE
from scipy import ndimage

from skfractal import NoScalingWarning, fit_scaling, fractal_dimension
from skfractal.datasets import make_fbm_surface

pytestmark = pytest.mark.filterwarnings("error")

ROWS, COLUMNS = np.indices((256, 256))
GASKET = (ROWS & COLUMNS) == 0
MASK = GASKET.astype(np.uint8) * 255
RADII = np.hypot(*np.ogrid[-256:256, -256:256])
EXACT = pytest.approx(np.log2(3))


def encoded(image, kind, **options):
    file = io.BytesIO()
    Image.fromarray(image).save(file, kind, **options)
    return file.getvalue()


def drawn(points, fill):
    image = Image.new("1", (600, 600))
    pairs = [(300 + 280 * point.real, 300 + 280 * point.imag) for point in points]
    pen = ImageDraw.Draw(image)
    (pen.polygon if fill else pen.line)(pairs, fill=1)
    return np.array(image)


@pytest.mark.parametrize("margins", [(0, 1), (1, 0), (37, 100), ((3, 0), (0, 11))])
def test_margins_and_mirroring_change_nothing(margins):
    for gasket in (GASKET, GASKET[:64, :64], GASKET[::-1, ::-1]):
        assert fractal_dimension(np.pad(gasket, margins)) == EXACT
    assert fractal_dimension(np.pad(CARPET, margins)) == pytest.approx(np.log(8) / np.log(3))


def test_a_shape_may_be_wrapped_turned_or_enlarged():
    turned = ndimage.rotate(GASKET * 1.0, 30, order=1) > 0.3
    for gasket in (np.roll(GASKET, (37, 101), (0, 1)), turned, GASKET.repeat(4, 0).repeat(4, 1)):
        assert fractal_dimension(gasket) == pytest.approx(np.log2(3), abs=0.03)


@pytest.mark.parametrize("quality", [50, 75, 95])
def test_a_mask_saved_as_jpeg(quality):
    for mask in (MASK, np.pad(MASK, (5, 20))):
        found = fractal_dimension(encoded(mask, "jpeg", quality=quality))
        assert found == pytest.approx(np.log2(3), abs=0.005)


@pytest.mark.parametrize(("shape", "stray"), [(255, 1), (255, 100), (255, 255), (1, 255)])
def test_a_stray_pixel(shape, stray):
    mask = np.pad(GASKET, 9).astype(np.uint8) * shape
    mask[2, 200] = stray
    assert fractal_dimension(mask) == pytest.approx(np.log2(3), abs=0.01)


def test_scattered_strays_are_counted_and_a_dust_is_kept():
    salt = np.random.default_rng(0).random(GASKET.shape) < 0.002
    fit = fit_scaling(GASKET | salt)
    assert fit.dimension == pytest.approx(np.log2(3), abs=0.02)
    assert 0 < fit.n_strays <= salt.sum()
    cantor = reduce(np.kron, [np.array([1, 0, 1], bool)] * 5)
    assert fractal_dimension(cantor) == pytest.approx(np.log(2) / np.log(3))
    assert fractal_dimension(np.outer(cantor, cantor)) == pytest.approx(np.log(4) / np.log(3))


def test_a_noisy_mask_does_not_scale_as_heights_and_the_warning_says_what_to_pass():
    noisy = MASK + np.random.default_rng(0).normal(0, 10, MASK.shape)
    with pytest.warns(NoScalingWarning, match="pass threshold"):
        fractal_dimension(noisy)
    assert fractal_dimension(noisy, threshold=128) == EXACT


def test_the_dark_side(tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", MASK, photometric="miniswhite")
    assert fractal_dimension(tmp_path / "mask.tif") == EXACT
    assert fractal_dimension(tmp_path / "mask.tif", foreground="bright") > 1.85
    for image in (~GASKET, 255 - MASK, encoded(255 - MASK, "jpeg")):
        assert fractal_dimension(image, foreground="dark") == EXACT
    assert fractal_dimension(NOISE, threshold=99, foreground="dark") == fractal_dimension(
        NOISE < 100
    )


def test_solids_lines_and_points():
    line, point = np.zeros((2, 500, 500), bool)
    line[-1] = point[40, 7] = True
    assert fractal_dimension(np.ones((257, 300), bool)) == 2
    assert fractal_dimension(np.ma.array(np.ones((512, 512), bool), mask=RADII > 99)) == 2
    assert fractal_dimension(line) == 1
    assert fractal_dimension(point) == 0
    assert fractal_dimension(RADII < 240) == pytest.approx(2, abs=0.03)
    for width in (0.5, 1.5):
        assert fractal_dimension(np.abs(RADII - 200) < width) == pytest.approx(1, abs=0.05)
    for angle in (0.2, 0.4, 0.6):
        slanted = drawn(np.exp(1j * angle) * np.array([-1, 1]), fill=False)
        assert fractal_dimension(slanted) == pytest.approx(1, abs=0.04)


def test_outlines():
    points = np.exp(2j * np.pi * np.array([0, 2, 1, 0]) / 3 + 0.3j)
    for _ in range(5):
        start, step = points[:-1], np.diff(points) / 3
        bends = np.array([0, 1, 1 + np.exp(1j * np.pi / 3), 2])
        points = np.append(start[:, np.newaxis] + np.outer(step, bends), points[-1])
    fit = fit_scaling(drawn(points, fill=True), kind="outline")
    assert (fit.kind, fit.dimension) == ("outline", pytest.approx(np.log(4) / np.log(3), abs=0.06))
    assert fractal_dimension(RADII < 200, kind="outline") == pytest.approx(1, abs=0.02)
    specks = np.random.default_rng(0).random(RADII.shape) < 0.001
    assert fractal_dimension((RADII < 200) ^ specks, kind="outline") == pytest.approx(1, abs=0.03)
    coast = make_fbm_surface((256, 256), 0.8, random_state=0)
    assert fractal_dimension(coast > np.median(coast), kind="outline") == pytest.approx(
        1.2, abs=0.1
    )
    assert fractal_dimension(ROWS < 100, kind="outline") == 1


def test_the_menger_sponge_as_an_array_and_as_pages(tmp_path):
    cell = (np.indices((3, 3, 3)) == 1).sum(axis=0) < 2
    sponge = np.pad(reduce(np.kron, [cell] * 4), (2, 5))
    tifffile.imwrite(tmp_path / "sponge.tif", sponge.astype(np.uint8) * 255)
    for form in (sponge, tmp_path / "sponge.tif"):
        fit = fit_scaling(form, 2.0)
        assert fit.interval == pytest.approx([np.log(20) / np.log(3)] * 2)
        assert fit.scale_range == (2, 54)
    assert fractal_dimension(tmp_path / "sponge.tif", page=2) == pytest.approx(
        np.log(8) / np.log(3)
    )


def test_a_given_range_and_scattered_points():
    assert fit_scaling(GASKET, 0.5, scale_range=(2, 32)).scale_range == (2, 32)
    with pytest.warns(NoScalingWarning):
        assert fit_scaling(NOISE > 250).verdict == "no scaling"


@pytest.mark.parametrize("kind", ["shape", "outline"])
@pytest.mark.parametrize("radius", [3, 6, 12])
def test_equal_discs_do_not_scale(radius, kind):
    centres = np.zeros((512, 512), bool)
    centres[tuple(np.random.default_rng(0).integers(0, 512, (2, 300)))] = True
    with pytest.warns(NoScalingWarning):
        fit_scaling(ndimage.distance_transform_edt(~centres) < radius, kind=kind)


def test_only_exact_shapes_have_an_interval():
    assert fit_scaling(GASKET).interval == (EXACT, EXACT)
    cut = fit_scaling(GASKET[:-1])
    assert cut.dimension == pytest.approx(np.log2(3), abs=0.03)
    assert np.isnan(cut.interval).all()


def test_width_and_strays_show_and_can_be_switched_off():
    ring = np.abs(RADII - 200) < 2
    ring[3, 3] = True
    fit = fit_scaling(ring)
    assert (fit.n_strays, fit.width > 1) == (1, True)
    with warnings.catch_warnings(action="ignore", category=NoScalingWarning):
        assert fit_scaling(ring, correct=["width"]).n_strays == 0
        assert fit_scaling(ring, correct=["strays"]).width == 0
