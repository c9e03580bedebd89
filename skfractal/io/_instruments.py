"""The pixel size, bar height and stack axes that instruments note in tags or in a file beside.

Makers' notes are searched as text, since parsing a Zeiss file's would take eight times as long as
decoding its pixels. Only OME, which may describe many images, is parsed.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from math import inf, isclose, log2, nan, prod
from typing import Any, NamedTuple
from xml.etree import ElementTree

from skfractal.io._page import Page

_UNITS = {"pm|picomet..": 1e-12, "å|a°|angstrom|ångström": 1e-10, "nm|nanomet..": 1e-9}
_UNITS |= {"[µμu]m|micron|micromet..": 1e-6, "mm|millimet..": 1e-3, "cm|centimet..": 1e-2}
_UNITS |= {"m|met..": 1.0}
_X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT, _INCH, _CENTIMETRE = 282, 283, 296, 2, 3
# How ImageJ, Hitachi, JEOL, Tescan, FEI, Philips, Phenom and Zeiss begin their notes.
_MAKERS = "ImageJ=", "[SemImageFile]", "$CM_", "[MAIN]", "[Scan]", "[Vector]", "<FeiImage", "\nAP_"


class Notes(NamedTuple):
    """What a file says about one of its pages."""

    text: str
    tag: Callable[..., Any]  # looks a TIFF or EXIF tag up by its number, with an optional default
    ome: dict[str, str]  # the attributes of OME's Pixels element, if any


def from_a_maker(*texts: str) -> str:
    """Join the texts that a known maker wrote. In anyone else's, "PixelSize" may mean anything."""
    return "\n".join(text for text in texts if any(maker in text for maker in _MAKERS))


def ome_images(xml: str) -> dict[int, dict[str, str]]:
    """Map the TIFF directories where OME images begin to the attributes of those images."""
    if "OME" not in xml or "<!DOCTYPE" in xml:  # only a DOCTYPE can define entities to expand
        return {}
    images = {}
    with suppress(ElementTree.ParseError, ValueError):
        root, start = ElementTree.fromstring(xml), 0
        for pixels in root.iterfind("{*}Image/{*}Pixels"):
            bands = pixels.find("{*}Channel[@SamplesPerPixel]")  # those of RGB share one page
            n_bands = 1 if bands is None else max(int(bands.attrib["SamplesPerPixel"]), 1)
            pixels.set("SizeC", str(max(int(pixels.get("SizeC", 1)) // n_bands, 1)))
            for planes in pixels.findall("{*}TiffData") or [pixels]:
                file = planes.findtext("{*}UUID")  # a data set may span several
                if not file or file == root.get("UUID", file):
                    images[int(planes.get("IFD", start))] = pixels.attrib
            start += prod(int(pixels.get(f"Size{axis}", 1)) for axis in "CZT")
    return images


def stack_axes(notes: Notes) -> list[int]:
    """Return over how many channels, slices and times an OME or ImageJ file spreads its pages."""
    if notes.ome:
        return [int(notes.ome.get(f"Size{axis}", 1)) for axis in "CZT"]
    imagej = (_number(notes.text, f"\n{axis}=") for axis in ("channels", "slices", "frames"))
    return [int(max(1, count)) for count in imagej]


def pixel_size(notes: Notes, page: Page, beside: str = "") -> tuple[float, ...] | None:
    """Return the height and width of a pixel in metres, from the first notes that tell."""
    with suppress(TypeError, ValueError):  # other programs put other things in private tags
        for height, width in _stated_sizes(notes._replace(text=f"{notes.text}\n{beside}"), page):
            if 0 < width < inf:
                height = height if 0 < height < inf else width
                return (width, height) if page.orientation in (5, 6, 7, 8) else (height, width)
    return None


def slice_spacing(notes: Notes) -> float:
    """Return the distance between the slices of an OME or ImageJ volume in metres, or NaN."""
    unit = re.search("\nzunit=(.+)", notes.text) or re.search("\nunit=(.+)", notes.text)
    if "PhysicalSizeZ" in notes.ome or not unit or "\nframes=" in notes.text:
        return _ome_size(notes.ome, "Z")
    # ImageJ leaves out a spacing of 1, and a stack that was taken downwards has a negative one.
    return _metres(unit[1]) * _number(f"{notes.text}\nspacing=1", "\nspacing=-?")


def refuse_uneven_spacing(notes: Notes) -> None:
    """Refuse an ImageJ volume that has no unit of length, if its slices are not a pixel apart."""
    pixels, length = notes.tag(_X_RESOLUTION, (1, 1))
    spacing = _number(notes.text, "\nspacing=-?") * pixels / (length or nan)
    if spacing > 0 and not isclose(spacing, 1, rel_tol=0.02):
        raise ValueError(f"its slice spacing is {spacing:.3g} pixels; resample it to cubes")


def bar_height(text: str, page: Page, beside: str) -> int:
    """Return the rows of data bar, or 0 if the notes give no number that fits this picture."""
    # The scan's own size still holds after someone has cut the bar off.
    if "\nResolutionY=" in text:  # FEI
        width, height = _number(text, "\nResolutionX="), _number(text, "\nResolutionY=")
    elif "CM_FULL_SIZE" in beside:  # JEOL
        width, height = _number(beside, "CM_FULL_SIZE"), _number(beside, r"CM_FULL_SIZE\s+\d+\s")
    else:  # older FEI, Tescan and Phenom
        keys = [key for key in ("DatabarHeight=", "StripSize=", "<databarHeight>") if key in text]
        width, height = page.width, page.height - (_number(text, keys[0]) if keys else 0)
    fits = width == page.width and page.height / 2 <= height <= page.height
    return page.height - int(height) if fits and page.orientation == 1 else 0


def _stated_sizes(notes: Notes, page: Page) -> Iterator[tuple[float, float]]:
    """Yield a height and a width for each maker whose notes these are; NaN if they do not say."""
    text, tag, ome = notes
    number = partial(_number, text)
    if ome:
        yield _ome_size(ome, "Y"), _ome_size(ome, "X")
    if "ImageJ=" in text and (units := dict(re.findall("\n(y?)unit=(.+)", text))):
        y, x = (n / (length or nan) for n, length in map(tag, (_Y_RESOLUTION, _X_RESOLUTION)))
        y_unit, x_unit = (_metres(units.get(axis, units.get("", ""))) for axis in ("y", ""))
        if tag(_RESOLUTION_UNIT) == _CENTIMETRE and x_unit > 0:  # Micro-Manager, naming µm
            y_unit = x_unit = 1e-2
        # ImageJ takes a print resolution for a scale, and editors overwrite a scale with one.
        is_print = x_unit == 1e-2 and x < (1000 if units.get("") == "cm" else 125)
        if not (is_print or (tag(_RESOLUTION_UNIT) == _INCH and x in (72, 96, 150, 300))):
            yield y_unit / (y or nan), x_unit / (x or nan)
    if "Pixel Size =" in text:  # Zeiss
        # "Pixel Size", and with more digits the fourth unnamed number, are for a 1024-pixel
        # display. If "Image Pixel Size" disagrees, the file was cropped and its width misleads.
        shown = max(0, number(r"\n0\s+0\s+0\s")) or _length(text, "\nPixel Size =")
        scaled, stored = shown * 1024 / page.width, _length(text, "Image Pixel Size =")
        yield nan, stored if stored > 0 and not isclose(stored, scaled, rel_tol=1e-3) else scaled
    if "\nPixelWidth=" in text:  # FEI and Thermo Fisher
        yield number("\nPixelHeight="), number("\nPixelWidth=")
    if "PixelSizeX=" in text:  # Tescan
        yield number("PixelSizeY="), number("PixelSizeX=")
    if "[ImageDevice]" in text:  # Philips: the magnification is of a screen, SizeY mm high
        field = 1e-3 * number(r"(?s)ImageDevice.*?SizeY =") / (number("\nMagnification =") or nan)
        lines = 484 * 2 ** round(log2(page.height / 484))  # as scanned, were the bar cut off since
        yield field / lines, field * number("RatioXY =") / page.width
    if unit := re.search("<pixelWidth unit=.(.+?)['\"]", text):  # Phenom
        metres = _metres(unit[1])
        yield number("<pixelHeight [^>]*>") * metres, number("<pixelWidth [^>]*>") * metres
    # A text file stays behind when its image is shrunk or cropped, and then it misleads.
    if "MICRON_BAR" in text and not abs(number("CM_FULL_SIZE") - page.width) > 0:  # JEOL
        yield nan, _length(text, "MICRON_MARKER") / (number("MICRON_BAR") or nan)
    if "[SemImageFile]" in text and not abs(number("DataSize=") - page.width) > 0:  # Hitachi
        yield nan, 1e-9 * number(r"\bPixelSize=")
        # Older models give only the magnification of a print 127 mm wide.
        yield nan, 0.127 / (number("\nMagnification=") or nan) / page.width
    if olympus := tag(33560):
        yield olympus.get("pixelsizey", nan), olympus.get("pixelsizex", nan)
    if tag(65012):  # Gatan
        y, x = (tag(65009 + axis, nan) * _metres(tag(65003 + axis, "")) for axis in (1, 0))
        yield y, x


def _ome_size(ome: dict[str, str], axis: str) -> float:
    size, unit = ome.get(f"PhysicalSize{axis}", ""), ome.get(f"PhysicalSize{axis}Unit", "µm")
    return _number(size, "") * _metres(unit)


def _number(text: str, key: str) -> float:
    """Return the number that follows a regular expression, or NaN."""
    found = re.search(key + r"\s*(\d+[.,]?\d*(?:[eE][-+]?\d+)?)", text)
    return float(found[1].replace(",", ".")) if found else nan


def _length(text: str, key: str) -> float:
    """Return, in metres, the number and unit that follow a regular expression, or NaN."""
    found = re.search(key + r"\s*([\d.,]+) *([^\s\0]+)", text)
    return _number(found[1], "") * _metres(found[2]) if found else nan


def _metres(unit: str) -> float:
    # ImageJ writes µ as \u00B5, and µ in UTF-8 reads as Âµ in Latin-1.
    unit = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), unit)
    unit = unit.replace("Â", "").strip().lower().removesuffix("s")
    return next((metres for names, metres in _UNITS.items() if re.fullmatch(names, unit)), nan)
