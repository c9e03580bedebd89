"""PNG, JPEG and BMP. Pillow reads the headers; imagecodecs, quicker and deeper, most pixels."""

import logging
from collections.abc import Callable
from contextlib import suppress
from io import SEEK_END, BytesIO
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import jpeg_factory
from PIL.PngImagePlugin import PngImageFile

from skfractal._kernels.stack import check_pixel_count
from skfractal.io._page import CUT_SHORT, ORIENTATION_TAG, Page, from_inks, stretched

# `Image.open` would apply Pillow's own limit on the number of pixels, which is below ours.
_OPEN: dict[str, Any] = {"PNG": PngImageFile, "JPEG": jpeg_factory, "BMP": BmpImageFile}
_ENDINGS = {"PNG": b"IEND\xaeB`\x82", "JPEG": b"\xff\xd9", "BMP": b""}
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # it warns of sound PNG files


class PillowReader:
    """An open PNG, JPEG or BMP file."""

    def __init__(self, file: BinaryIO, kind: str, start: bytes) -> None:
        self._file, self._kind, self._appended = file, kind, b""
        self._exif: Any = {}
        self._is_os2 = start[14:15] == b"\x0c"
        self._bits = 8 if kind == "JPEG" else start[24 if kind == "PNG" or self._is_os2 else 28]

    def pages(self) -> list[Page]:
        """List the picture, or the frames of an animated PNG or a multi-picture JPEG."""
        try:
            image = _OPEN[self._kind](self._file)
        except SyntaxError as error:
            if "12-bit" not in str(error):
                raise
            height, width, *_ = imagecodecs.jpeg8_decode(self._read(0)).shape  # Pillow cannot
            return [Page(height, width, 2 * height * width, layout=0)]
        check_pixel_count(image.height, image.width)
        first_pixel = self._file.tell()
        size = self._file.seek(0, SEEK_END)
        tail, ending = self._read(max(first_pixel, size - 2**13)), _ENDINGS[self._kind]
        if not tail.endswith(ending):  # some instruments append their notes
            _, ending, self._appended = self._read(first_pixel).rpartition(ending)
        codec, _, offset, arguments = image.tile[0]
        is_short = codec == "raw" and offset + arguments[1] * image.height > size
        if is_short or ending != _ENDINGS[self._kind]:
            raise ValueError(CUT_SHORT)
        # Asking a PNG for its EXIF block decodes it, so look for a sign of one first.
        if "exif" in image.info or "xmp" in image.info or b"eXIf" in tail:
            with suppress(Exception):  # a damaged block does not spoil the picture
                self._exif = image.getexif()
        palette = None
        if image.mode == "P":  # `getpalette` on the image itself would decode it
            order, entries = image.palette.getdata()
            colours = np.frombuffer(entries, np.uint8).reshape(-1, len(order))
            palette = colours[:, [order.index(band) for band in "RGB"]].tobytes(), "B"
        turn, bits = self._exif.get(ORIENTATION_TAG, 1), self._bits
        pages, depth = [], len(image.getbands()) * (2 if bits == 16 else 1)
        for frame in range(getattr(image, "n_frames", 1)):
            if frame and self._kind == "JPEG":  # whose pictures may differ in size
                image.seek(frame)
            extent = image.height, image.width, image.height * image.width * depth
            pages.append(Page(*extent, frame, turn, bits, palette, is_lossy=self._kind == "JPEG"))
        return pages

    def notes(self, page: Page) -> tuple[str, Callable]:
        """Return what the instrument appended to the picture, and a look-up of the EXIF tags."""
        return self._appended.decode("latin-1"), self._exif.get

    def pixels(self, page: Page) -> np.ndarray:
        """Decode a page to (H, W) or (H, W, bands), without alpha."""
        data, kind, bits, frame = self._read(0), self._kind, self._bits, page.layout
        is_plain_bmp = bits in (8, 24) and not (self._is_os2 or any(data[30:34]))
        if frame or page.palette or (kind == "BMP" and not is_plain_bmp):
            if kind == "BMP" and not self._is_os2:  # Pillow takes two colours to mean 1-bit pixels
                data = data[:46] + bytes(4) + data[50:]
            image = _OPEN[kind](BytesIO(data))
            image.seek(frame)
            if (kind, bits) == ("PNG", 16) and image.mode != "I;16":
                raise ValueError("only page=0 of a 16-bit colour animation keeps its depth")
            samples = np.array(image if page.palette or image.mode != "P" else image.convert("L"))
        else:
            samples = _DECODE[kind](data)
        return samples[..., :-1] if samples.shape[2:] in ((2,), (4,)) else samples

    def _read(self, offset: int) -> bytes:
        self._file.seek(offset)
        return self._file.read()


def _decode_jpeg(data: bytes) -> np.ndarray:
    samples = imagecodecs.jpeg8_decode(data)
    bits = 8 if samples.itemsize == 1 else 12
    # When the data runs out before the end marker, decoders silently paint the rest mid-grey.
    # Only then do extra bytes in front of the marker change the picture.
    if set(samples[-1, -4:].ravel().tolist()) == {1 << (bits - 1)}:
        padded = data[: data.rindex(_ENDINGS["JPEG"])] + bytes(range(64)) + _ENDINGS["JPEG"]
        if not np.array_equal(samples, imagecodecs.jpeg8_decode(padded)):
            raise ValueError(CUT_SHORT)
    return from_inks(~samples) if samples.shape[2:] == (4,) else stretched(samples, bits)


_DECODE: Any = {"PNG": imagecodecs.png_decode, "JPEG": _decode_jpeg, "BMP": imagecodecs.bmp_decode}
