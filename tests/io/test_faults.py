"""A bad file or option gets one clear error."""

import pickle
import re
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from skfractal.io import read_image, read_pixel_size
from skfractal.io._checks import check_options
from skfractal.io._read import UnreadableFile, read_header

pytestmark = pytest.mark.filterwarnings("error")

GREY = np.random.default_rng(0).integers(0, 256, (24, 32), dtype=np.uint8)
READERS = [read_image, read_pixel_size, lambda path: read_header(str(path))]


def encoded(format, mode="L", **options):
    Image.fromarray(GREY).convert(mode).save(buffer := BytesIO(), format, **options)
    return buffer.getvalue()


FILES = {
    "PNG": encoded("PNG"),
    "palette PNG": encoded("PNG", "P"),
    "JPEG": encoded("JPEG"),
    "JPEG with thumbnail": encoded("JPEG", exif=b"Exif\0\0" + encoded("JPEG")),
    "progressive JPEG": encoded("JPEG", "RGB", progressive=True),
    "BMP": encoded("BMP"),
    "GIF": encoded("GIF"),
    "RGB BMP": encoded("BMP", "RGB"),
    "1-bit BMP": encoded("BMP", "1"),
    "TIFF": encoded("TIFF"),
    "LZW TIFF": encoded("TIFF", "RGB", compression="tiff_lzw"),
    "palette TIFF": encoded("TIFF", "P", compression="packbits"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "specimen 7.tif"


def refusal(path, cause=""):
    return pytest.raises(ValueError, match=f"{re.escape(str(path))}.*{cause}")


@pytest.mark.parametrize("read", READERS)
def test_what_is_not_an_image(path, read):
    with pytest.raises(FileNotFoundError, match="specimen 7"):
        read(path)
    with refusal(path.parent):
        read(path.parent)
    for content, cause in [(b"", "empty"), (b"x,y\n", "not a TIFF"), (b"BMW " * 20, "not a TIFF")]:
        path.write_bytes(content)
        with refusal(path, cause):
            read(path)


@pytest.mark.parametrize("kind", FILES)
def test_cut_short_is_known_from_the_header(path, kind):
    data = FILES[kind]
    for length in [*range(4, len(data) - 4, 23), len(data) - 4]:
        path.write_bytes(data[:length])
        for read in READERS:
            with refusal(path, "cut short"):
                read(path)


def test_a_stack_cut_after_its_first_page(path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(GREY)
        tiff.write(GREY)
    path.write_bytes(path.read_bytes()[: GREY.size + 280])
    with refusal(path, "cut short"):
        read_image(path)


@pytest.mark.parametrize(("kind", "ending"), [("JPEG", 2), ("JPEG with thumbnail", 2), ("PNG", 12)])
def test_cut_short_and_closed_again(path, kind, ending):
    path.write_bytes(FILES[kind][:-200] + FILES[kind][-ending:])
    with refusal(path):
        read_image(path)


@pytest.mark.parametrize("kind", FILES)
def test_damage_gives_a_picture_or_a_value_error(path, kind):
    rng = np.random.default_rng(0)
    for _ in range(100):
        data = np.frombuffer(FILES[kind], np.uint8).copy()
        data[rng.integers(-150, 150, 2)] = rng.integers(0, 256, 2)
        path.write_bytes(data)
        with suppress(ValueError):
            assert read_image(path).ndim == 2


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF"])
def test_too_many_pixels(path, kind):
    data = bytearray(FILES[kind])
    frame = data.find(b"\xff\xc0")
    layout, *offsets = {
        "PNG": (">I", 16, 20),
        "JPEG": (">H", frame + 5, frame + 7),
        "BMP": ("<i", 18, 22),
        "TIFF": ("<I", 18, 30),
    }[kind]
    for offset in offsets:
        struct.pack_into(layout, data, offset, 60_000)
    if kind == "PNG":
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    path.write_bytes(data)
    for read in READERS:
        with refusal(path, "60,000 × 60,000 pixels is past the limit"):
            read(path)


@pytest.mark.parametrize("kind", FILES)
def test_pillows_own_limit_plays_no_part(path, kind, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    path.write_bytes(FILES[kind])
    assert read_image(path).shape == GREY.shape
    assert Image.MAX_IMAGE_PIXELS == 10


def test_complex_pixels(path):
    tifffile.imwrite(path, GREY.astype(np.complex64))
    with refusal(path, "complex64"):
        read_image(path)


def test_one_threads_fault_is_not_anothers(tmp_path):
    data = FILES["LZW TIFF"]
    (tmp_path / "0").write_bytes(data)
    (tmp_path / "1").write_bytes(data[:-4])
    with ThreadPoolExecutor(4) as pool:
        reads = [pool.submit(read_image, tmp_path / str(i % 2)) for i in range(200)]
    assert all(isinstance(read.exception(), ValueError) for read in reads[1::2])
    assert all(np.array_equal(read.result(), GREY) for read in reads[::2])


@pytest.mark.parametrize(
    ("crop", "expected"),
    [
        (0, GREY),
        (np.uint8(4), GREY[:-4]),
        ((2, 20, 3, 32), GREY[2:20, 3:]),
        ([None, -4, -10, None], GREY[:-4, -10:]),
        (np.array([0, 24, 0, 1]), GREY[:, :1]),
    ],
)
def test_crop(path, crop, expected):
    path.write_bytes(FILES["PNG"])
    assert_array_equal(read_image(path, crop=crop), expected)


@pytest.mark.parametrize("crop", [24, (0, 25, 0, 9), (0, 9, -33, None), (20, -10, 0, 9)])
def test_crop_that_does_not_fit(path, crop):
    path.write_bytes(FILES["PNG"])
    with refusal(path, "crop=.*24 rows"):
        read_image(path, crop=crop)


@pytest.mark.parametrize(
    "crop", ["Auto", "abcd", True, -1, 2.0, (1, 2), (5, 5, 0, 9), (0, 9, 0, 0), (0, 1.5, 0, 9), {}]
)
def test_bad_crop(crop):
    with pytest.raises(ValueError, match="crop must be 'auto', None"):
        check_options(crop, None)


@pytest.mark.parametrize("page", [-1, 0.0, "0", False])
def test_bad_page(page):
    with pytest.raises(ValueError, match="page must be None or an integer"):
        read_image("never opened", page=page)


def test_an_unreadable_file_has_a_name_and_a_cause_after_pickling(tmp_path):
    path = tmp_path / "empty.png"
    path.touch()
    with pytest.raises(UnreadableFile) as caught:
        read_image(path)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.name, error.cause) == (str(path), "it is empty")
    assert str(error) == f"Cannot read '{path}': it is empty"
