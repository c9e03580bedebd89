"""Bands, volumes and no-data survive reading, from any kind of source."""

import pickle
from io import BytesIO

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from skfractal._kernels.brightness import brightness
from skfractal.io import read_image
from skfractal.io._read import decode, read_header, read_stored

BANDS = np.random.default_rng(0).integers(0, 256, (20, 30, 8), dtype=np.uint8)
PLANES = np.moveaxis(BANDS, 2, 0)
GREY = PLANES[0].copy()
CUT_OUT = (8 * (GREY.astype(int) - 100)).clip(0, 255).astype(np.uint8)  # with a soft edge


def tiff(pixels, **options):
    tifffile.imwrite(file := BytesIO(), pixels, **options)
    return file.getvalue()


def saved(image, format, **options):
    image.save(file := BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP"])
def test_every_kind_of_source(tmp_path, format):
    (path := tmp_path / "a").write_bytes(data := saved(Image.fromarray(GREY), format))
    with path.open("rb") as file:
        file.seek(5)
        for source in (data, bytearray(data), memoryview(data), BytesIO(data), file, file):
            assert_array_equal(read_image(source), GREY, strict=True)
        assert file.tell() == 5
    with path.open() as text, pytest.raises(ValueError, match='mode "rb"'):
        read_image(text)
    with pytest.raises(ValueError, match=r"^Cannot read '<99 bytes>': .{1,150}$"):
        read_image(data[:99])


COMPOSITE = tiff(PLANES[:2], imagej=True, metadata={"axes": "CYX", "mode": "composite"})


def test_pages_that_only_tifffile_calls_channels_are_not_taken_for_bands():
    with pytest.raises(ValueError, match=r"2 pages; choose with page=0.*2 channels"):
        read_image(COMPOSITE)


@pytest.mark.parametrize(
    ("n", "data"),
    [
        (
            2,
            tiff(BANDS[..., :2], photometric="minisblack", planarconfig="contig", extrasamples=[0]),
        ),
        (3, saved(Image.fromarray(BANDS[..., :4].copy()), "PNG")),
        (3, tiff(np.dstack([BANDS[..., :3], CUT_OUT]), photometric="rgb", extrasamples=[2])),
        (3, tiff(np.dstack([BANDS[..., :3], CUT_OUT]), photometric="rgb", extrasamples=[0])),
        (3, tiff(np.dstack([BANDS[..., :3], GREY & 0]))),
        (3, tiff(np.dstack([BANDS[..., :3], GREY & 0 | 128]))),
        (3, tiff(np.dstack([BANDS[..., :3], GREY | 255]), photometric="rgb", extrasamples=[0])),
        (4, tiff(BANDS[..., :4], photometric="rgb", extrasamples=[0])),
        (4, tiff(BANDS[..., :5], photometric="rgb", planarconfig="contig", extrasamples=[0, 1])),
        (8, tiff(BANDS, photometric="minisblack", planarconfig="contig")),
        (8, tiff(PLANES, photometric="minisblack", planarconfig="separate", compression="zlib")),
        (2, COMPOSITE.replace(b"ImageJ=1.11a", b"ImageJ=1.54f")),
        (5, tiff(PLANES[:5], ome=True, metadata={"axes": "CYX"})),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value),
)
def test_every_band_but_alpha_counts(n, data):
    assert_array_equal(read_image(data, channels=True), BANDS[..., :n], strict=True)
    assert_array_equal(read_image(data), brightness(BANDS[..., :n]), strict=True)


def test_grey_has_one_channel():
    assert read_image(tiff(np.dstack([GREY] * 3)), channels=True).shape == (20, 30, 1)


def test_channels_are_not_taken_for_slices():
    data = tiff(PLANES.reshape(4, 2, 20, 30), imagej=True, metadata={"axes": "ZCYX"})
    for volume in (False, True):
        with pytest.raises(ValueError, match=r"8 pages.*2 channels"):
            read_image(data, volume=volume)
    assert_array_equal(read_image(data, page=3), PLANES[3])


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zlib"},
        {"byteorder": ">"},
        {"imagej": True, "truncate": True},
        {"volumetric": True},
        {"volumetric": True, "tile": (2, 16, 16), "compression": "zlib"},
    ],
    ids=str,
)
def test_volume(options):
    volume = PLANES * np.uint16(200)
    data = tiff(volume, **options)
    assert_array_equal(read_image(data, volume=True), volume, strict=True)
    assert_array_equal(read_image(data, volume=True, crop=(2, -2, 0, 9)), volume[:, 2:-2, :9])


def test_unlike_pages_are_no_volume():
    others = [Image.fromarray(GREY[:18])]
    data = saved(Image.fromarray(GREY), "TIFF", save_all=True, append_images=others)
    with pytest.raises(ValueError, match="unlike in size"):
        read_image(data, volume=True)
    with pytest.raises(ValueError, match="takes no page"):
        read_image(data, volume=True, page=0)


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(
    ("dtype", "value", "text"),
    [
        ("f4", -9999, "-9999"),
        ("f4", -99.9, "-99.9"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.nan, "nan"),
        ("i2", -32768, "-32768"),
    ],
)
def test_no_data_is_masked(dtype, value, text, bands):
    heights, hole = BANDS[..., :bands].astype(dtype).squeeze(), np.zeros(GREY.shape, bool)
    options = {"extratags": [(42113, "s", 0, text)], "photometric": 2 if bands == 3 else 1}
    assert not np.ma.isMaskedArray(read_image(tiff(heights, **options)))
    expected = read_image(tiff(heights, **options), crop=2)
    heights[4:8, 5:9], hole[4:8, 5:9] = value, True
    found = read_image(tiff(heights, **options), crop=2)
    assert_array_equal(found.mask, hole[:-2])
    assert_array_equal(found.compressed(), expected[~hole[:-2]])


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("inverted", [False, True])
def test_header_knows_an_inverting_palette(format, inverted):
    levels, image = np.arange(256, dtype=np.uint8)[:: -1 if inverted else 1], Image.fromarray(GREY)
    image.putpalette(levels.repeat(3).tobytes())
    data = saved(image, format)
    assert read_header(data).inverted is inverted
    assert_array_equal(read_image(data), levels[GREY])


def test_header_knows_white_is_zero():
    assert read_header(tiff(GREY, photometric="miniswhite")).inverted


def test_two_colours_stay_colours():
    image = Image.fromarray(GREY % 2)
    image.putpalette([0, 0, 0, 255, 0, 0])
    expected = np.uint8([[0, 0, 0], [255, 0, 0]])[GREY % 2]
    assert_array_equal(read_image(saved(image, "PNG"), channels=True), expected, strict=True)


@pytest.mark.parametrize(("crop", "rows"), [(None, 20), (15, 5)])
@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"volumetric": True}], ids=str)
def test_two_steps_hold_only_what_is_kept(options, crop, rows):
    header = pickle.loads(pickle.dumps(read_header(data := tiff(PLANES, **options), page=2)))
    pixels, _, _, box, full_shape = decode(data, header, crop)
    assert_array_equal(pixels, PLANES[2, :rows])
    assert (box, full_shape, header.nbytes) == (np.s_[0:rows, 0:30], (20, 30), 600)
    assert pixels.base is None or pixels.base.nbytes == pixels.nbytes


def test_no_data_in_a_palette():
    colours = np.tile(np.arange(256, dtype=np.uint16)[::-1] * 257, (3, 1))
    found = read_image(tiff(GREY % 9, colormap=colours, extratags=[(42113, "s", 0, "0")]))
    assert_array_equal(found.mask, GREY % 9 == 0)
    assert_array_equal(found.data, 255 - GREY % 9)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("flaw", [None, "saturated pixels", "a wide black margin", "clouds"])
def test_infrared_that_is_marked_as_alpha_is_never_dropped(dtype, flaw):
    bands = BANDS[..., :4] // 2
    if flaw == "saturated pixels":
        bands[:4] = 255
    if flaw == "a wide black margin":
        bands[:14] = 0
    if flaw == "clouds":
        bands[:14] = 255
    with pytest.raises(ValueError, match=r"fourth band is marked as alpha.*infrared"):
        read_image(tiff(bands.astype(dtype), photometric="rgb"))


@pytest.mark.parametrize("kind", ["ome", "imagej"])
def test_times_are_not_taken_for_slices(kind):
    data = tiff(np.zeros((3, 5, 8, 8), np.uint8), metadata={"axes": "TZYX"}, **{kind: True})
    with pytest.raises(ValueError, match=r"15 pages.*5 slices × 3 times"):
        read_image(data, volume=True)


def test_two_ome_volumes_are_not_one():
    with tifffile.TiffWriter(file := BytesIO(), ome=True) as writer:
        for _ in range(2):
            writer.write(PLANES, metadata={"axes": "ZYX"})
    with pytest.raises(ValueError, match=r"16 pages.*8 slices"):
        read_image(file, volume=True)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", "GIF"])
def test_labels_are_indices_beside_their_colours(format):
    image = Image.fromarray(GREY % 3)
    image.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    values, colours = read_stored(saved(image, format))
    assert_array_equal(values[..., 0], GREY % 3)
    assert colours[:3].tolist() == [[0, 0, 0], [255, 0, 0], [0, 0, 255]]


def test_labels_are_turned_and_masked_but_not_inverted():
    tags = [(274, "H", 1, 3), (42113, "s", 0, "2")]
    values, colours = read_stored(tiff(GREY % 3, photometric="miniswhite", extratags=tags))
    assert colours is None
    assert_array_equal(values.data[::-1, ::-1, 0], GREY % 3)
    assert_array_equal(values.mask, values.data == 2)
    with pytest.raises(ValueError, match="blended the labels"):
        read_stored(saved(Image.fromarray(GREY), "JPEG"))


@pytest.mark.parametrize(
    ("format", "mode"), [("PNG", "P"), ("GIF", "P"), ("PNG", "LA"), ("TIFF", "LA")]
)
def test_transparent_labels_are_masked(format, mode):
    image = Image.fromarray(GREY % 3)
    image.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    image.info["transparency"] = 1
    values, _ = read_stored(
        saved(image.convert("RGBA").convert(mode) if mode == "LA" else image, format)
    )
    assert_array_equal(values.mask[..., 0], GREY % 3 == 1)
