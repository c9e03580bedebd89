"""Every way of storing a picture gives that picture back."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from skfractal._kernels.brightness import brightness
from skfractal.io import read_image
from skfractal.io._page import from_palette

RNG = np.random.default_rng(0)
GREY = RNG.integers(0, 256, (40, 51), dtype=np.uint8)
DEEP = RNG.integers(0, 65536, GREY.shape, dtype=np.uint16)
COLOUR = RNG.integers(0, 256, (*GREY.shape, 3), dtype=np.uint8)
SMOOTH = np.asarray(Image.fromarray(COLOUR[:3, :4]).resize((64, 48), Image.Resampling.BICUBIC))
LOSSLESS = ["PNG", "TIFF", "BMP"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "Brüche é 1.JPG"  # the suffix must not matter


def assert_reads(path, expected, **options):
    picture = read_image(path, **options)
    assert_array_equal(picture, expected, strict=True)
    assert picture.flags.writeable
    assert picture.flags.c_contiguous


def weighed(colour):
    return colour[..., 0] if colour.shape[2] < 3 else brightness(colour[..., :3])


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize("format", LOSSLESS)
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_grey_in_any_mode(path, format, mode):
    Image.fromarray(GREY).convert(mode).save(path, format)
    assert_reads(path, GREY)
    assert_reads(str(path), GREY)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_alpha_is_ignored_and_16_bits_are_kept(path, format):
    Image.fromarray(np.dstack([GREY, GREY[::-1]])).save(path, format)
    assert_reads(path, GREY)
    Image.fromarray(DEEP).save(path, format)
    assert_reads(path, DEEP)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_16_bit_png_with_channels(path, channels):
    samples = RNG.integers(0, 65536, (9, 11, channels), dtype=np.uint16)
    path.write_bytes(imagecodecs.png_encode(samples))
    assert_reads(path, weighed(samples))


@pytest.mark.parametrize("format", LOSSLESS)
def test_true_colour(path, format):
    Image.fromarray(COLOUR).save(path, format)
    assert_reads(path, weighed(COLOUR))


@pytest.mark.parametrize("format", [*LOSSLESS, "GIF"])
@pytest.mark.parametrize("colours", [3, 16, 256])
def test_palette_gives_brightness(path, format, colours):
    palette = RNG.integers(0, 256, (colours, 3), dtype=np.uint8)
    indices = (GREY.astype(int) % colours).astype(np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes())
    image.save(path, format)
    assert_reads(path, weighed(palette[indices]))


@pytest.mark.parametrize("format", [*LOSSLESS, "GIF"])
@pytest.mark.parametrize("levels", [(0, 255), (255, 0), (40, 200)])
def test_palette_of_two_colours(path, format, levels):
    indices = GREY % 2
    image = Image.fromarray(indices)
    image.putpalette(np.uint8(levels).repeat(3).tobytes())
    image.save(path, format)
    expected = np.uint8(levels)[indices]
    assert_reads(path, expected > 0 if format == "PNG" and 0 in levels else expected)


@given(st.dictionaries(st.integers(0, 255), st.integers(0, 255), max_size=3))
def test_palette_that_is_nearly_a_ramp(changes):
    levels = np.arange(256, dtype=np.uint8)
    levels[list(changes)] = list(changes.values())
    indices = np.sort(GREY, axis=None).reshape(*GREY.shape, 1)
    palette = levels.repeat(3).tobytes(), "B"
    assert_array_equal(from_palette(indices, palette, as_grey=False), levels[indices])


@pytest.mark.parametrize("factor", [1, 256, 257])
def test_tiff_palette_of_8_bit_values(path, factor):
    levels = np.arange(255, -1, -1, dtype=np.uint16) * factor
    tifffile.imwrite(path, GREY, photometric="palette", colormap=np.tile(levels, (3, 1)))
    assert_reads(path, 255 - GREY)


@pytest.mark.parametrize("indices", [GREY, DEEP], ids=["8-bit", "16-bit"])
def test_tiff_palette_of_16_bit_values(path, indices):
    levels = RNG.integers(0, 65536, 256**indices.itemsize, dtype=np.uint16)
    tifffile.imwrite(path, indices, photometric="palette", colormap=np.tile(levels, (3, 1)))
    assert_reads(path, levels[indices])


@pytest.mark.parametrize(
    ("format", "options"), [*((name, {}) for name in LOSSLESS), ("TIFF", {"compression": "group4"})]
)
def test_one_bit_is_bool(path, format, options):
    if options and tifffile.COMPRESSION.CCITT_T6 not in tifffile.TIFF.DECOMPRESSORS:
        pytest.skip("this tifffile cannot decode fax compression")
    Image.fromarray(GREY > 99).save(path, format, **options)
    assert_reads(path, GREY > 99)


@pytest.mark.parametrize("bits", [2, 4, 12])
def test_odd_tiff_depths_fill_the_dtype(path, bits):
    values = np.tile(np.arange(2**bits), (2, 2))
    digits = values[..., np.newaxis] >> np.arange(bits)[::-1] & 1
    tifffile.imwrite(path, np.packbits(digits.reshape(2, -1), axis=1), rowsperstrip=2)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["BitsPerSample"].overwrite(bits)
        tiff.pages[0].tags["ImageWidth"].overwrite(values.shape[1])
    dtype = np.uint8 if bits < 8 else np.uint16
    assert_reads(path, (values / (2**bits - 1) * np.iinfo(dtype).max).round().astype(dtype))


def test_two_bit_png_fills_the_dtype(path):
    header = chunk(b"IHDR", struct.pack(">IIB4x", 4, 1, 2))
    pixels = chunk(b"IDAT", zlib.compress(bytes([0, 0b00011011])))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))
    assert_reads(path, np.uint8([[0, 85, 170, 255]]))


@pytest.mark.parametrize(
    ("bits", "coding", "height", "pixels"),
    [
        (4, 0, 2, b"\x01\x10\0\0\x11\x00\0\0"),
        (8, 0, -2, b"\1\1\0\0\0\1\1\0"),
        (8, 1, 2, b"\1\0\2\1\1\0\0\0\2\1\2\0\0\1"),
    ],
    ids=["4-bit", "top row first", "run lengths"],
)
def test_rarer_bmps(path, bits, coding, height, pixels):
    start = struct.pack("<2sI4xI", b"BM", 62 + len(pixels), 62)
    header = struct.pack("<IiiHHII8xI4x", 40, 4, height, 1, bits, coding, len(pixels), 2)
    path.write_bytes(start + header + b"\0\0\0\0\xff\xff\xff\0" + pixels)
    assert_reads(path, np.uint8([[255, 255, 0, 0], [0, 255, 255, 0]]))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (GREY, 255 - GREY),
        (DEEP, 65535 - DEEP),
        (GREY > 99, GREY <= 99),
        (np.float32([[0.25, 0.5]]), np.float32([[0.75, 0.5]])),
    ],
)
def test_white_is_zero(path, stored, expected):
    tifffile.imwrite(path, stored, photometric="miniswhite")
    assert_reads(path, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw"},
        {"compression": "zlib", "predictor": True},
        {"compression": "packbits"},
        {"tile": (16, 16)},
        {"bigtiff": True},
        {"byteorder": ">"},
        {"byteorder": ">", "bigtiff": True, "rowsperstrip": 7, "compression": "lzw"},
    ],
    ids=str,
)
def test_tiff_layouts(path, options):
    tifffile.imwrite(path, DEEP, **options)
    assert_reads(path, DEEP)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "u4", "f2", "f4", "f8"])
def test_other_numbers_are_as_stored(path, dtype):
    picture = np.tile(GREY // 2, (2, 2)).astype(dtype)
    tifffile.imwrite(path, picture)
    assert_reads(path, picture)


def test_planar_tiff(path):
    tifffile.imwrite(path, np.moveaxis(COLOUR, 2, 0), photometric="rgb", planarconfig="separate")
    assert_reads(path, weighed(COLOUR))


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "L", {}),
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "CMYK", {}),
        ("TIFF", "CMYK", {}),
        ("TIFF", "YCbCr", {}),
        ("TIFF", "RGB", {"compression": "jpeg"}),
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        ("TIFF", "CMYK", {"compression": "jpeg"}),
    ],
    ids=str,
)
def test_colour_models(path, format, mode, options):
    quality = {"quality": 98} if format == "JPEG" or options else {}
    Image.fromarray(SMOOTH).convert(mode).save(path, format, **options, **quality)
    assert_allclose(read_image(path), brightness(SMOOTH), atol=4)


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_black_ink_darkens(path, format):
    Image.new("CMYK", (16, 16), (0, 0, 0, 55)).save(path, format)
    assert_allclose(read_image(path), 200, atol=1)


def test_12_bit_jpeg_fills_the_dtype(path):
    path.write_bytes(imagecodecs.jpeg8_encode(np.full((8, 8), 4095, "u2"), 100, bitspersample=12))
    assert_reads(path, np.full((8, 8), 65535, np.uint16))


@pytest.mark.parametrize("progressive", [False, True])
def test_mid_grey_jpeg_is_not_taken_for_cut_short(path, progressive):
    Image.new("L", (64, 64), 128).save(path, "JPEG", progressive=progressive, comment=b"\xff\xd9")
    assert_reads(path, np.full((64, 64), 128, np.uint8))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "BMP", "TIFF"])
def test_notes_after_the_picture(path, format):
    Image.fromarray(GREY).save(path, format)
    expected = read_image(path)
    path.write_bytes(path.read_bytes() + b"$CM_MAG 350\r\n" * 9)
    assert_reads(path, expected)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation_is_applied_once(path, format, orientation):
    image = Image.fromarray(GREY)
    image.save(path, format)
    stored = Image.fromarray(read_image(path))
    stored.getexif()[274] = orientation
    if format == "TIFF":
        tifffile.imwrite(path, GREY, extratags=[(274, "H", 1, orientation)])
    else:
        image.save(path, format, exif=stored.getexif())
    assert_reads(path, np.asarray(ImageOps.exif_transpose(stored)))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_exif_is_ignored(path):
    Image.fromarray(GREY).save(path, "PNG", exif=b"Exif\0\0II*\0\xff\xff\0\0")
    assert_reads(path, GREY)


FRAMES = [GREY, GREY[::-1], np.where(np.arange(51) < 20, 0, GREY[::-1]).astype(np.uint8)]


def save_frames(path, format, frames, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, format, save_all=True, append_images=rest, **options)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: save_frames(path, "TIFF", FRAMES),
        lambda path: save_frames(path, "PNG", FRAMES),
        lambda path: save_frames(path, "GIF", FRAMES),
        lambda path: save_frames(path, "PNG", [np.dstack([frame] * 3) for frame in FRAMES]),
        lambda path: tifffile.imwrite(path, np.stack(FRAMES), imagej=True),
        lambda path: tifffile.imwrite(path, np.stack(FRAMES), imagej=True, truncate=True),
        lambda path: tifffile.imwrite(
            path, np.stack(FRAMES), volumetric=True, photometric="minisblack", tile=(1, 16, 16)
        ),
    ],
    ids=["TIFF", "APNG", "GIF", "RGB APNG", "ImageJ", "ImageJ with one directory", "volume"],
)
def test_several_pages(path, write):
    write(path)
    with pytest.raises(ValueError, match="3 pages; choose with page=0 to page=2"):
        read_image(path)
    for page, frame in enumerate(FRAMES):
        assert_reads(path, frame, page=page)
    with pytest.raises(ValueError, match="no page=3"):
        read_image(path, page=3)


def test_16_bit_animation(path):
    path.write_bytes(imagecodecs.apng_encode(np.stack([DEEP, ~DEEP]), photometric="gray"))
    assert_reads(path, ~DEEP, page=1)


def test_mpo(path):
    light, dark = np.full((32, 32), 200, np.uint8), np.full((32, 32), 50, np.uint8)
    save_frames(path, "MPO", [light, dark[:8, :8]])
    assert_reads(path, light)
    save_frames(path, "MPO", [light, dark])
    with pytest.raises(ValueError, match="2 pages"):
        read_image(path)
    assert_reads(path, dark, page=1)


@pytest.mark.parametrize("marked", [0, 1])
@pytest.mark.parametrize("steps", [(1, 2, 4), (8, 1)], ids=["pyramid", "thumbnail first"])
def test_thumbnails_do_not_count(path, steps, marked):
    with tifffile.TiffWriter(path) as tiff:
        for step in steps:
            tiff.write(GREY[::step, ::step], subfiletype=marked * (step > 1))
    assert_reads(path, GREY)
    assert_reads(path, GREY, page=0)


def test_picture_in_a_subdirectory_of_its_preview(path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(GREY[::4, ::4], subfiletype=1, subifds=1)
        tiff.write(DEEP)
    assert_reads(path, DEEP)


def test_a_slightly_smaller_page_counts(path):
    save_frames(path, "TIFF", [GREY, GREY[:30, :30]])
    assert_reads(path, GREY[:30, :30], page=1)
