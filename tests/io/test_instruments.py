"""Pixel sizes and bar heights from tags."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from skfractal.io import find_data_bar, read_image, read_pixel_size
from skfractal.io._read import read_header

FEI, OLD_FEI, ZEISS, TESCAN, PHENOM = 34682, 34680, 34118, 50431, 34683
BLANK = np.zeros((8, 8), np.uint8)


def write(folder, code, text, shape=(100, 128)):
    data = text.replace("\n", "\r\n").encode("latin-1")
    noise = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    tifffile.imwrite(folder / "a.tif", noise, extratags=[(code, "B", len(data), data)])
    return folder / "a.tif"


def close_to(size):
    return size and pytest.approx(size, rel=1e-9, abs=0)


def fei(width=128, height=90):
    return (
        "[Scan]\nPixelWidth=3.3724e-006\n"
        f"[Image]\nResolutionX={width}\nResolutionY={height}\n[PrivateFei]\nDatabarHeight=10\n"
    )


@pytest.mark.parametrize(
    ("code", "text", "rows", "size"),
    [
        (FEI, fei(), 90, 3.3724e-6),
        (OLD_FEI, fei(), 90, 3.3724e-6),
        (FEI, fei(height=100), 100, 3.3724e-6),  # already cropped
        (FEI, fei(width=256), 100, 3.3724e-6),  # no longer the scan that the tag describes
        (FEI, "[PrivateFei]\nDatabarHeight=12\n", 88, None),
        (FEI, "[Scan]\nPixelWidth=0\n[PrivateFei]\nDatabarHeight=100\n", 100, None),
        (TESCAN, "\0\xff\xd9ImageStripSize=20\nPixelSizeX=135.0e-9\n", 80, 135e-9),
        (PHENOM, '<databarHeight>8</databarHeight><pixelWidth unit="nm">26.5<', 92, 26.5e-9),
        (ZEISS, "AP_IMAGE_PIXEL_SIZE\nImage Pixel Size = 2.615 µm\n", 100, 2.615e-6),
        (ZEISS, "0\n0\n0\n4e-7\nImage Pixel Size = 200.0 nm\n", 100, 2e-7),  # cropped
        (ZEISS, "AP_WD\nWD = 14.8 mm\n", 100, None),
    ],
)
def test_tags(tmp_path, code, text, rows, size):
    path = write(tmp_path, code, text)
    assert len(read_image(path)) == rows
    assert len(read_image(path, crop=None)) == 100
    assert read_pixel_size(path) == close_to(size)


@pytest.mark.parametrize("width", [512, 1024, 3072])
@pytest.mark.parametrize("unnamed", ["0\n0\n0\n4.466000e-007\n250.0\n", ""])
def test_zeiss_size_follows_the_stored_width(tmp_path, width, unnamed):
    path = write(tmp_path, ZEISS, f"{unnamed}AP_PIXEL_SIZE\nPixel Size = 446.6 nm\n", (8, width))
    assert read_pixel_size(path) == close_to(446.6e-9 * 1024 / width)


@pytest.mark.parametrize(
    ("unit", "metres"),
    [
        *((unit, 1e-6) for unit in [b"micron", b"microns", b"um", rb"\u00B5m", b"\xb5m"]),
        *((unit.encode(), 1e-6) for unit in ["\N{MICRO SIGN}m", "\N{GREEK SMALL LETTER MU}m"]),
        (b"nm", 1e-9),
        (rb"\u00C5", 1e-10),
        (b"mm", 1e-3),
        (b"pixel", None),
        (b"inch", None),
        (b"1/nm", None),
    ],
)
def test_imagej_units(tmp_path, unit, metres):
    path, description = tmp_path / "a.tif", b"ImageJ=1.54f\nunit=" + unit + b"\n"
    stack = np.zeros((2, 8, 8), np.uint8)
    tifffile.imwrite(path, stack, description=description, resolution=(4, 4), metadata=None)
    assert read_pixel_size(path) == close_to(metres and metres / 4)


@pytest.mark.parametrize("format", ["TIFF", "PNG", "JPEG", "BMP"])
def test_print_resolution_is_no_pixel_size(tmp_path, format):
    Image.new("L", (8, 8)).save(tmp_path / "a", format, dpi=(72, 72))
    assert read_pixel_size(tmp_path / "a") is None


def sizes(path):
    return read_pixel_size(path, side="height"), read_pixel_size(path)


def philips(magnification):
    return (
        "\n[DatabarData]\nflMagn = 0.01175\n[ImageDevice]\nSizeY = 235.00000\nRatioXY = 1.33300\n"
        f"[Vector]\nMagnification = {magnification}\n[Vector.Sysscan]\nSizeY = 16.59751\n"
    )


@pytest.mark.parametrize(("shape", "zoom"), [((484, 712), 1), ((423, 712), 1), ((968, 1424), 2)])
def test_philips_pixels_are_not_square(tmp_path, shape, zoom):
    found = sizes(write(tmp_path, OLD_FEI, philips(10000), shape))
    assert found == pytest.approx((48.55e-9 / zoom, 44.0e-9 / zoom), rel=1e-3, abs=0)
    assert read_pixel_size(write(tmp_path, OLD_FEI, philips(0), shape)) is None


@pytest.mark.parametrize(
    ("code", "text"),
    [
        (FEI, "[Scan]\nPixelWidth=1e-008\nPixelHeight=2e-008\n"),
        (TESCAN, "PixelSizeX=10,0e-9\nPixelSizeY=20,0e-9\n"),
        (PHENOM, '<pixelWidth unit="nm">10</pixelWidth><pixelHeight unit="nm">20</pixelHeight>'),
    ],
)
def test_height_of_a_pixel(tmp_path, code, text):
    assert sizes(write(tmp_path, code, text)) == close_to((2e-8, 1e-8))


def test_a_turned_picture_has_turned_pixels(tmp_path):
    scale = {"imagej": True, "resolution": (4, 2), "metadata": {"unit": "um", "yunit": "nm"}}
    tifffile.imwrite(tmp_path / "a", BLANK, extratags=[(274, "H", 1, 6)], **scale)
    assert sizes(tmp_path / "a") == close_to((0.25e-6, 0.5e-9))
    with pytest.raises(ValueError, match="side must be"):
        read_pixel_size(tmp_path / "a", side="x")


@pytest.mark.parametrize(
    ("unit", "tag_unit", "resolution", "size"),
    [
        ("um", "CENTIMETER", 1911, 1e-2 / 1911),  # Micro-Manager
        ("um", "CENTIMETER", 1, None),
        ("cm", "CENTIMETER", 89 / 3, None),  # a print resolution, saved again by ImageJ
        ("cm", "NONE", 118, None),
        ("cm", "CENTIMETER", 20000, 5e-7),
        ("um", "INCH", 72, None),  # a scale, overwritten by a photo editor
        ("um", "NONE", 72, 1e-6 / 72),
    ],
)
def test_imagej_with_a_resolution_unit(tmp_path, unit, tag_unit, resolution, size):
    tags = {"resolution": (resolution, resolution), "resolutionunit": tag_unit, "metadata": None}
    tifffile.imwrite(tmp_path / "a", BLANK, description=f"ImageJ=1.51\nunit={unit}\n", **tags)
    assert read_pixel_size(tmp_path / "a") == close_to(size)


@pytest.mark.parametrize(("unit", "metres"), [(None, 1e-6), ("µm", 1e-6), ("nm", 1e-9)])
def test_ome(tmp_path, unit, metres):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    metadata |= {"PhysicalSizeXUnit": unit, "PhysicalSizeYUnit": unit} if unit else {}
    tifffile.imwrite(tmp_path / "a", np.stack([BLANK] * 5), ome=True, metadata=metadata)
    assert sizes(tmp_path / "a") == close_to((0.5 * metres, 0.25 * metres))
    assert read_header(str(tmp_path / "a"), page=4).pixel_size == sizes(tmp_path / "a")


def test_gatan_and_others_who_use_its_tags(tmp_path):
    units = [(65003, "s", 0, "nm"), (65004, "s", 0, "nm"), (65012, "s", 0, "nanometer")]
    steps = [(65009, "d", 1, 2.0), (65010, "d", 1, 3.0)]
    tifffile.imwrite(tmp_path / "a", BLANK, extratags=units + steps)
    assert sizes(tmp_path / "a") == close_to((3e-9, 2e-9))
    others = [(code, "s", 0, "Gain:2") for code in (65003, 65004, 65009, 65010, 65012)]
    tifffile.imwrite(tmp_path / "a", BLANK, extratags=others, description="PixelSize=6.5")
    assert sizes(tmp_path / "a") == (None, None)


HITACHI = "[SemImageFile]\nDataSize=128x100\nPixelSize=9.921875\nMagnification=10000\n"
JEOL = "$CM_MAG 50000\n$$SM_MICRON_BAR 53\n$$SM_MICRON_MARKER 100nm\n$CM_FULL_SIZE 128 90\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "rows", "size"),
    [
        ("a.txt", HITACHI, 100, 9.921875e-9),
        ("a.TXT", HITACHI.replace("PixelSize", "Other"), 100, 0.127 / 10000 / 128),
        ("a.txt", HITACHI.replace("128x", "256x"), 100, None),  # the image has been shrunk since
        ("a.txt", JEOL, 90, 100e-9 / 53),
        ("a.txt", JEOL.replace("100nm", "5um"), 90, 5e-6 / 53),
        ("a.txt", JEOL.replace("128 90", "256 90"), 100, None),
        ("a-png.hdr", "[MAIN]\nImageStripSize=20\nPixelSizeX=4.1e-008\n", 100, 4.1e-8),
        ("a.txt", "0 0.5 0.5 0.2 0.2\n", 100, None),
    ],
)
def test_text_file_beside(tmp_path, encoding, name, text, rows, size):
    Image.new("L", (128, 100)).save(tmp_path / "a.png")
    (tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert read_pixel_size(tmp_path / "a.png") == close_to(size)
    assert len(read_image(tmp_path / "a.png")) == rows


@pytest.mark.parametrize("format", ["TIFF", "JPEG"])
def test_hitachi_comment_tag(tmp_path, format):
    (exif := Image.Exif())[40092] = HITACHI.encode("utf-16-le")
    Image.new("L", (128, 100)).save(tmp_path / "a", format, exif=exif)
    assert read_pixel_size(tmp_path / "a") == close_to(9.921875e-9)


def test_a_noted_bar_is_reported(tmp_path):
    bar = find_data_bar(write(tmp_path, FEI, fei()))
    assert bar == ((0, 90, 0, 128), 10, "the instrument noted its height")


@pytest.mark.parametrize(
    "text",
    [
        "PixelSize=6.5 um",
        "PixelSizeX=6.5",
        "x\nPixel Size = 6.5 um",
        "x\nPixelWidth=6.5",
        "StripSize=9",
    ],
)
def test_only_a_known_makers_text_is_believed(tmp_path, text):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((40, 40), np.uint8), description=text)
    (tmp_path / "a.txt").write_text(text)
    assert read_pixel_size(tmp_path / "a.tif") is None
    assert find_data_bar(tmp_path / "a.tif") is None


def test_phenom_notes_in_a_jpeg_segment(tmp_path):
    xml = b'<FeiImage><databarHeight>8</databarHeight><pixelWidth unit="um">0.131</pixelWidth>'
    segment = b"\xff\xe7" + (len(xml) + 2).to_bytes(2, "big") + xml
    Image.new("L", (128, 100)).save(tmp_path / "a.jpg", extra=segment)
    assert read_pixel_size(tmp_path / "a.jpg") == close_to(131e-9)
    assert len(read_image(tmp_path / "a.jpg")) == 92


@pytest.mark.parametrize(
    ("lines", "spacing"),
    [
        ("slices=2\n", [1e-6]),
        ("slices=2\nspacing=-2.5\n", [2.5e-6]),
        ("slices=2\nzunit=nm\nspacing=50\n", [50e-9]),
        ("slices=2\nspacing=0\n", []),
        ("frames=2\n", []),
    ],
)
def test_imagej_slice_spacing(tmp_path, lines, spacing):
    notes = {"description": f"ImageJ=1.54f\nimages=2\nunit=um\n{lines}", "metadata": None}
    tifffile.imwrite(tmp_path / "a", np.stack([BLANK] * 2), resolution=(4, 4), **notes)
    found = read_header(str(tmp_path / "a"), volume=True).pixel_size
    assert found == close_to((*spacing, 0.25e-6, 0.25e-6))


@pytest.mark.parametrize("quote", [b'"', b"'"])
@pytest.mark.parametrize("microns", [(0.25, 8), (0.25, None), (None, 8)])
def test_each_ome_image_has_its_own_size(tmp_path, microns, quote):
    with tifffile.TiffWriter(path := tmp_path / "a", ome=True) as writer:
        for size in microns:
            scale = {"PhysicalSizeX": size} if size else {}
            writer.write(np.stack([BLANK] * 2), metadata={"axes": "ZYX", **scale})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).encode().replace(b'"', quote))
    for page in range(4):
        size = microns[page // 2]
        assert read_pixel_size(path, page=page) == close_to(size and size * 1e-6)


def test_an_ome_overview_does_not_hide_the_size(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a", ome=True) as writer:
        writer.write(BLANK, metadata={"PhysicalSizeX": 8})
        writer.write(np.zeros((64, 64), np.uint8), metadata={"PhysicalSizeX": 0.25})
    assert read_pixel_size(tmp_path / "a") == close_to(0.25e-6)


@pytest.mark.parametrize(
    ("start", "size", "expected"),
    [("", "2", 2e-6), ('<!DOCTYPE OME [<!ENTITY a "2">]>', "&a;", None), ("<", "2", None)],
)
def test_ome_with_entities_or_damage_is_ignored(tmp_path, start, size, expected):
    xml = f'{start}<OME><Image><Pixels PhysicalSizeX="{size}"/></Image></OME>'
    tifffile.imwrite(tmp_path / "a", BLANK, description=xml, metadata=None)
    assert read_pixel_size(tmp_path / "a") == close_to(expected)


def test_the_preview_in_an_afm_file_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a", BLANK, extratags=[(50432, "I", 1, 0x0E031301)])
    with pytest.raises(ValueError, match=r"Park Systems.*instrument's reader"):
        read_image(tmp_path / "a")


def test_a_spacing_without_a_unit_must_be_one_pixel(tmp_path):
    path, stack = str(tmp_path / "a"), np.stack([BLANK] * 2)
    notes = {"imagej": True, "metadata": {"axes": "ZYX", "spacing": 4}}
    tifffile.imwrite(path, stack, resolution=(0.25, 0.25), **notes)
    assert read_header(path, volume=True).pixel_size is None
    tifffile.imwrite(path, stack, **notes)
    assert read_image(path, volume=True).shape == stack.shape
    with pytest.raises(ValueError, match="slice spacing is 4 pixels"):
        read_header(path, volume=True)
