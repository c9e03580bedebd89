"""Bars are found to the row, and pictures without one lose nothing."""

from functools import reduce
from io import BytesIO

import numpy as np
import pytest
import skimage.data
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from skfractal.io import find_data_bar, read_image
from skfractal.io._data_bar import locate

ROWS, WIDTH = 360, 480
RNG = np.random.default_rng(0)


def bar_height(image):
    bar = locate(image[..., np.newaxis])
    return bar.height if bar else 0


def relief(sigma):
    field = ndimage.gaussian_filter(RNG.normal(size=(ROWS, WIDTH)), sigma)
    return field / field.std()


PHOTO = (120 + 35 * relief(2) + 8 * relief(0)).clip(0, 255).astype(np.uint8)
PICTURES = {
    "photo": PHOTO,
    "dark": PHOTO // 20,
    "fading": (PHOTO * np.linspace(1, 0.04, ROWS)[:, np.newaxis]).astype(np.uint8),
    "bright": 255 - PHOTO // 8,
    "particles": PHOTO * (relief(12) > 0),
}


def with_bar(picture, style="plain", background=0, ink=255, height=44):
    bar = Image.new("L", (WIDTH, height), background)
    draw, font = ImageDraw.Draw(bar), ImageFont.load_default(15)
    top = 0 if style == "flush" else 6
    draw.rectangle([380, top + 1, 450, top + 4], ink)
    if style != "scale bar only":
        draw.text((12, top + 11), "15.0 kV   X 350   WD 11.2 mm   SE2", ink, font, anchor="ls")
        draw.text((12, height - 6), "HFW 25.6 um   2019-03-12", ink, font, anchor="ls")
    if style == "line":
        draw.rectangle([0, 0, WIDTH, 1], ink)
    if style in ("cells", "frame and strip"):
        draw.rectangle([1, 0, WIDTH - 2, height - 1], outline=ink)
    if style == "cells":
        draw.line([0, height // 2, 340, height // 2], ink)
        draw.line([340, 0, 340, height], ink)
    return np.vstack([picture, bar, picture[: 4 * (style == "frame and strip")]])


STYLES = ["plain", "flush", "line", "cells", "frame and strip"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("background", "ink"), [(0, 255), (255, 0), (90, 255)])
@pytest.mark.parametrize("picture", PICTURES)
def test_bars(picture, style, background, ink):
    image = with_bar(PICTURES[picture], style, background, ink)
    assert len(image) - bar_height(image) == ROWS


def test_thin_bar_under_a_mosaic():
    assert bar_height(with_bar(np.tile(PHOTO, (20, 1)))) == 44


@pytest.mark.parametrize("height", [24, 120])
def test_scale_bar_alone(height):
    assert bar_height(with_bar(PHOTO, "scale bar only", height=height)) == height


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("scale", [0.8, 1, 1.7])
def test_resized_jpeg(tmp_path, style, scale):
    image = Image.fromarray(with_bar(PHOTO[:-3], style))
    image.resize([round(side * scale) for side in image.size]).save(tmp_path / "a.jpg", quality=75)
    assert len(read_image(tmp_path / "a.jpg")) == pytest.approx((ROWS - 3) * scale, abs=1.5)


@pytest.mark.parametrize(("dtype", "factor"), [("u2", 257), ("u2", 16), ("i4", -9), ("f8", 1e-9)])
def test_any_depth(tmp_path, dtype, factor):
    tifffile.imwrite(tmp_path / "a.tif", with_bar(PHOTO).astype(dtype) * factor)
    assert len(read_image(tmp_path / "a.tif")) == ROWS


def test_bar_is_sought_after_orientation(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", with_bar(PHOTO)[::-1], extratags=[(274, "H", 1, 4)])
    assert np.array_equal(read_image(tmp_path / "a.tif"), PHOTO)


@pytest.mark.parametrize(("style", "slack"), [("cells", 0), ("line", 0), ("plain", 4)])
def test_picture_as_black_as_the_bar(style, slack):
    assert abs(bar_height(with_bar(0 * PHOTO, style)) - 44) <= slack


def with_foot(foot, rows=50):
    image = PHOTO.copy()
    image[-rows:] = np.broadcast_to(foot, PHOTO.shape)[-rows:]
    return image


def power(cell, times):
    image = reduce(np.kron, [np.array(cell, float)] * times)
    return (255 * image / image.max()).astype(np.uint8)


DUST = 255 * ndimage.binary_dilation(RNG.random(PHOTO.shape) < 0.002, iterations=2)
CARPET = power([[1, 1, 1], [1, 0, 1], [1, 1, 1]], 5)
NO_BAR = PICTURES | {
    "black band": with_foot(0),
    "black edge": with_foot(0, 2),
    "saturated band": with_foot(255),
    "noisy band": with_foot(RNG.integers(0, 9, PHOTO.shape)),
    "dusty band": with_foot(DUST),
    "hot pixels": with_foot(255 * (RNG.random(PHOTO.shape) < 0.02)),
    "band with a line": with_foot(255 * (np.arange(ROWS) == ROWS - 20)[:, np.newaxis]),
    "dropped scan lines": np.vstack([with_foot(0), PHOTO[:6]]),
    "letterbox": np.pad(PHOTO, ((60, 60), (0, 0))),
    **{
        f"specimen edge {sigma}": np.where(
            np.arange(ROWS)[:, np.newaxis] < 300 + 4 * relief(sigma)[0], PHOTO, DUST
        )
        for sigma in (1, 8, 40)
    },
    "carpet": CARPET,
    "negative carpet": 255 - CARPET,
    "carpet with a margin": np.pad(CARPET, 30),
    "triangle": power([[1, 0], [1, 1]], 8),
    "Cantor dust": power([[1, 0, 1], [0, 0, 0], [1, 0, 1]], 5),
    "cascade": power([[0.1, 0.2], [0.3, 0.4]], 8),
    "even cascade": power([[0.8, 0.9], [0.85, 1]], 8),
    "thresholded": 255 * (PHOTO > 150),
    "thresholded with a band": 255 * (with_foot(0) > 120),
    "flat": np.full_like(PHOTO, 7),
    "gradient": np.linspace(300, -60, ROWS).clip(0, 255)[:, np.newaxis] + 0 * PHOTO,
}


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize("name", NO_BAR)
def test_no_bar_no_loss(tmp_path, name, format):
    Image.fromarray(NO_BAR[name].astype(np.uint8)).save(tmp_path / "a", format)
    assert read_image(tmp_path / "a").shape == NO_BAR[name].shape


@pytest.mark.filterwarnings("error")
@given(
    st.sampled_from(["u1", "u2", "f4", "f8"]), st.integers(40, 90), st.integers(60, 140), st.data()
)
def test_any_content_keeps_most_rows(dtype, height, width, data):
    assert 0 <= bar_height(data.draw(arrays(dtype, (height, width)))) < height / 2


@pytest.mark.parametrize("style", ["plain", "line", "cells"])
@pytest.mark.parametrize(("background", "ink"), [(0, 255), (255, 0)])
def test_translucent_bar(style, background, ink):
    image = with_bar(PHOTO, style, background, ink)
    image[ROWS:] = 0.7 * image[ROWS:] + 0.3 * PHOTO[:44]
    assert bar_height(image) == 44


@pytest.mark.parametrize("border", [0, 128, 255])
def test_a_border_goes_with_the_bar_and_only_then(tmp_path, border):
    path = tmp_path / "a.png"
    Image.fromarray(np.pad(with_bar(PHOTO), 30, constant_values=border)).save(path)
    bar = find_data_bar(path)
    assert bar == ((30, 30 + ROWS, 30, 30 + WIDTH), 74, "a band with text or a scale bar")
    assert np.array_equal(read_image(path), PHOTO)
    assert np.array_equal(read_image(path, crop=bar.crop), PHOTO)
    Image.fromarray(np.pad(PHOTO, 30, constant_values=border)).save(path)
    assert find_data_bar(path) is None


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    ("ink", "other"), [("white", "black"), ("black", "white"), ("yellow", "blue")]
)
@pytest.mark.parametrize(("marks", "top"), [("panel", 294), ("ticks", 300), ("scale bar", 304)])
def test_print_on_the_picture(tmp_path, format, ink, other, marks, top):
    image = Image.fromarray(PHOTO // 2 + 60).convert("RGB")
    draw = ImageDraw.Draw(image)
    if marks == "panel":
        draw.rectangle([30, top, 400, 345], other)
    for left in range(300, 440, 14) if marks == "ticks" else ():
        draw.rectangle([left, top, left + 2, top + 7], ink)
    if marks == "scale bar":
        draw.rectangle([300, top, 440, top + 2], ink)
    draw.text((40, 312), "SU3500 15.0kV 9.1mm X3.50k BSE", ink, font_size=20)
    image.save(tmp_path / "a", format, quality=90)
    bar = find_data_bar(tmp_path / "a")
    assert (bar.crop[1], bar.reason) == (pytest.approx(top, abs=1), "print on the picture")


def test_a_page_of_text_is_all_picture():
    page = Image.fromarray(200 + PHOTO // 8)
    for top in range(10, ROWS - 20, 40):
        ImageDraw.Draw(page).text((20, top), "THE 25 QUICK BROWN FOXES JUMP", 0, font_size=20)
    assert bar_height(np.asarray(page)) == 0


def test_a_grey_picture_over_a_coloured_bar_is_grey(tmp_path):
    image = np.dstack([with_bar(PHOTO)] * 3)
    image[ROWS:, :, 1:] = 0
    Image.fromarray(image).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), PHOTO, strict=True)


def read_rows(image, format="PNG"):
    Image.fromarray(image).save(file := BytesIO(), format, quality=95)
    return len(read_image(file))


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize(("paper", "ink"), [(255, 0), (0, 255), (225, 40)])
@pytest.mark.parametrize(("size", "angle"), [(11, 0), (16, 0), (30, 0), (18, 0.7)])
def test_a_page_of_plain_text_is_whole(format, paper, ink, size, angle):
    page, rng = Image.new("L", (WIDTH, ROWS), paper), np.random.default_rng(size)
    for top in range(15, ROWS - 2 * size, size * 3 // 2):
        words = rng.choice(["The", "crack", "grew", "by", "fatigue", "in", "1964", "and"], 20)
        ImageDraw.Draw(page).text((15, top), " ".join(words), ink, font_size=size)
    page = page.rotate(angle, Image.Resampling.BICUBIC, fillcolor=paper)
    assert read_rows(np.asarray(page), format) == ROWS


def test_a_photograph_of_a_page_is_whole():
    assert bar_height(skimage.data.page()) == bar_height(skimage.data.text()) == 0


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize("pad", ["square", "disc", "ring", "finger", "strip", "unequal"])
def test_a_substrate_with_a_row_of_pads_is_picture(format, pad):
    image = Image.fromarray(with_foot(40, rows=70))
    draw, width = ImageDraw.Draw(image), {"finger": 3, "strip": 70}.get(pad, 20)
    for left in range(10, WIDTH, 2 * width):
        box = [left, ROWS - 45, left + width - (pad == "unequal") * (left % 13), ROWS - 25]
        shape = draw.ellipse if pad == "disc" else draw.rectangle
        shape(box, None if pad == "ring" else 240, outline=240, width=2)
    assert read_rows(np.asarray(image), format) == ROWS


@pytest.mark.parametrize(("bar", "ticks"), [(320, 304), (308, 298)])
def test_the_end_ticks_of_a_printed_scale_bar_go_too(bar, ticks):
    draw = ImageDraw.Draw(image := Image.fromarray(PHOTO // 2 + 60))
    draw.text((20, 312), "15.0kV 9.1mm X3.50k BSE", 255, font_size=20)
    draw.rectangle([340, bar, 440, bar + 2], 255)
    for left in (340, 439):
        draw.rectangle([left, ticks, left + 1, bar + 8], 255)
    assert ROWS - bar_height(np.asarray(image)) == ticks


def test_particles_above_thin_print_are_not_taken_for_ticks():
    draw = ImageDraw.Draw(image := Image.fromarray(PHOTO // 2 + 60))
    for left in range(30, 400, 50):
        draw.ellipse([left, 296, left + 9, 305], 238)
    draw.text((20, 312), "15.0kV 9.1mm X3.50k BSE", 255, font_size=20)
    assert ROWS - bar_height(np.asarray(image)) == pytest.approx(317, abs=1)


@pytest.mark.parametrize("style", [None, *STYLES, "scale bar only"])
@pytest.mark.parametrize("name", ["camera", "grass", "moon"])
def test_an_invisible_change_does_not_move_the_cut(name, style):
    image = getattr(skimage.data, name)()[:ROWS, :WIDTH]
    image = with_bar(image, style) if style else image
    nudged = image.copy()
    nudged[tuple(np.random.default_rng(0).integers(0, [len(image), WIDTH]))] ^= 1
    found = [read_rows(x) for x in (image, nudged, image[:, ::-1])]
    assert [*found, read_rows(image, "JPEG"), read_rows(image[1:]) + 1] == [ROWS] * 5
