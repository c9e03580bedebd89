import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import tifffile
from samples import CARPET, saved

from skfractal import Picture, feature_map, fit_scaling, fractal_dimension
from skfractal.datasets import make_fbm_surface
from skfractal.plot import ScalingDisplay

HEIGHTS = make_fbm_surface((96, 96), 0.4, random_state=0)
GREY = ((HEIGHTS - HEIGHTS.min()) / np.ptp(HEIGHTS) * 255).round().astype(np.uint8)


def test_every_form_of_an_image_gives_the_same(tmp_path):
    (path,) = saved([GREY], tmp_path)
    with path.open("rb") as file:
        forms = path, str(path), path.read_bytes(), file, Picture(path), GREY.tolist()
        layouts = np.dstack([GREY] * 3), np.asfortranarray(GREY), GREY.astype(">i4")
        for form in (*forms, *layouts):
            assert fractal_dimension(form) == pytest.approx(fractal_dimension(GREY))


def test_colour_is_measured_by_its_brightness():
    colour = np.dstack([GREY, GREY[::-1], GREY.T])
    expected = fractal_dimension(colour @ [0.299, 0.587, 0.114])
    assert fractal_dimension(colour) == pytest.approx(expected)


def test_a_picture_or_a_file_brings_its_pixel_size_and_region(tmp_path):
    region = np.tri(96, dtype=bool)
    fit = fit_scaling(Picture(GREY, pixel_size=2e-6, region=region))
    assert fit.dimension == fractal_dimension(np.ma.array(GREY, mask=~region))
    assert fit.scales[0] == fit.pixel_size == 2e-6
    path = tmp_path / "scaled.tif"
    tifffile.imwrite(path, GREY, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    assert fit_scaling(path).scale_range[0] == pytest.approx(0.25e-6)
    assert fit_scaling(path, 7).scale_range[0] == 7


def test_a_map_of_dimensions():
    halves = np.hstack([make_fbm_surface((64, 128), h, random_state=0) for h in (0.2, 0.8)])
    found = feature_map(fractal_dimension, halves, 64)
    assert found.ravel() == pytest.approx([2.8, 2.8, 2.2, 2.2], abs=0.06)


def test_inputs_are_unchanged_and_a_fit_pickles():
    shape = CARPET.copy()
    shape[121, 121] = True
    before = shape.copy()
    fit = fit_scaling(shape, kind="outline", foreground="bright")
    fractal_dimension(shape)
    assert np.array_equal(shape, before)
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros((32, 32), dtype=bool), {}, "no shape"),
        (np.ones((32, 32), dtype=bool), {"kind": "outline"}, "no outline"),
        (np.ones((4, 32)), {}, r"\(4, 32\) is under 8"),
        (np.arange(5), {}, "under 8"),
        (np.ones((1, 500)), {}, "1-D array"),
        (np.array([]), {}, "shape"),
        (np.where(GREY == 100, np.nan, HEIGHTS), {}, "NaN.*masked_invalid"),
        (np.ma.array(HEIGHTS, mask=np.arange(96 * 96) % 3 == 0), {}, "mask leaves"),
        (
            np.ma.array(HEIGHTS, mask=np.pad(np.zeros((3, 3)), (0, 93), constant_values=1)),
            {},
            "mask",
        ),
        (np.stack([GREY, GREY.T]), {}, "2 bands"),
        (np.stack([GREY] * 9), {}, "volume.*threshold"),
        (np.stack([CARPET] * 9), {"kind": "heights"}, "volume"),
        (np.ones((9, 9, 9, 9)), {}, "not one image"),
        (GREY, {"kind": "outline"}, "threshold"),
        (GREY, {"kind": "heights", "threshold": 9}, "for shapes"),
        (GREY, {"scale_range": (200, 900)}, "fewer than two"),
        (GREY, {"scale_range": (9, 3)}, "end of scale_range"),
        (GREY, {"scale_range": 9}, "scale_range must"),
        (GREY, {"pixel_size": -1}, "pixel_size"),
        (GREY, {"pixel_size": (1, 2, 3)}, "3 lengths"),
        (GREY, {"correct": "noise"}, "list of names"),
        (GREY, {"correct": ["tilt"]}, "each name in correct"),
        (GREY, {"axis": 2}, "axis"),
        (CARPET, {"axis": 0}, "axis is for height maps"),
    ],
)
def test_what_cannot_be_measured_says_why(data, options, message):
    with pytest.raises(ValueError, match=message):
        fit_scaling(data, **options)


@pytest.mark.filterwarnings("ignore:The data do not scale")
def test_the_display_names_every_curve():
    first = ScalingDisplay.from_data(
        HEIGHTS, 0.5, unit="$m$", label="$a^", height_unit="nm", scale_range=(1, 4), correct=False
    )
    points, _, law = first.ax_.lines[:3]
    assert points.get_xdata().tolist() == [1, 1.5, 2, 3, 4]
    assert np.polyfit(*np.log(law.get_data()), 1)[0] == pytest.approx(first.fit.hurst)
    bars = np.array(first.ax_.collections[0].get_segments())[:, :, 1]
    assert np.log(bars[:, 1] / bars[:, 0]) == pytest.approx(2 * first.fit.errors)
    assert first.ax_.get_ylabel().endswith("(nm)")
    ScalingDisplay.from_fit(fit_scaling(np.ones((9, 9))), label="flat", ax=first.ax_)
    first.figure_.canvas.draw()
    name, summary, *flat = (text.get_text() for text in first.ax_.get_legend().texts)
    assert name == "$a^"
    assert summary.startswith(f"H = {first.fit.hurst:.3f}, D = {first.fit.dimension:.3f} (95%")
    assert flat == ["flat", "smooth; slope 0.00"]
    assert ScalingDisplay.from_data(CARPET).ax_.get_xlabel() == "Side of a box (pixels)"
    plt.close("all")


@pytest.mark.filterwarnings("ignore:The data do not scale")
def test_the_display_draws_both_directions_where_they_differ():
    walks = np.random.default_rng(0).normal(size=(128, 128)).cumsum(axis=1)
    names = [text.get_text() for text in ScalingDisplay.from_data(walks).ax_.get_legend().texts]
    assert {"down the columns", "along the rows"} <= set(names)
    plt.close("all")


def test_a_stated_pixel_size_is_drawn_and_printed_in_round_figures():
    fit = fit_scaling(Picture(HEIGHTS, pixel_size=2e-8), scale_range=(6e-8, 2.4e-7))
    ax = ScalingDisplay.from_fit(fit).ax_
    assert ax.get_xlabel() == "Lag (nm)"
    assert {"20", "50", "100"} <= {tick.get_text() for tick in ax.get_xticklabels()}
    assert "scale_range=(6e-08, 2.4e-07), pixel_size=2e-08, unit='m'" in repr(fit)
    assert fit_scaling(HEIGHTS, 0.5).unit is None
    plt.close("all")
