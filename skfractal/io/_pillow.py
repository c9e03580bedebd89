"""PNG, JPEG, BMP and GIF. Pillow reads headers; imagecodecs, quicker and deeper, most pixels."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import SEEK_END, BufferedIOBase, BytesIO
from typing import Any

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, GifImagePlugin, JpegImagePlugin, PngImagePlugin

from skfractal._kernels.stack import MAX_PAGE_PIXELS, check_pixel_count
from skfractal.io._instruments import Notes, from_a_maker
from skfractal.io._page import CUT_SHORT, ORIENTATION_TAG, Page, from_inks, masked, stretched

# Each format's opener, and the bytes that end a whole file. `Image.open` would apply Pillow's own
# limit on the number of pixels, which is below ours.
_FORMATS: dict[str, tuple[Callable[..., Any], bytes]] = {
    "PNG": (PngImagePlugin.PngImageFile, b"IEND\xaeB`\x82"),
    "JPEG": (JpegImagePlugin.jpeg_factory, b"\xff\xd9"),
    "BMP": (BmpImagePlugin.BmpImageFile, b""),
    "GIF": (GifImagePlugin.GifImageFile, b"\0;"),
}
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # it warns of sound PNG files


class PillowReader:
    """An open PNG, JPEG, BMP or GIF file, whose first bytes are ``start``."""

    def __init__(self, file: BufferedIOBase, kind: str, start: bytes) -> None:
        self._file, self._kind = file, kind
        self._open, self._ending = _FORMATS[kind]
        self._texts = [b""]
        self._exif: Mapping[int, int] = {}
        self._is_os2 = start[14:15] == b"\x0c"  # an old kind of BMP
        bits_at = 24 if kind == "PNG" or self._is_os2 else 28
        self._bits = start[bits_at] if kind in ("PNG", "BMP") else 8

    def pages(self) -> list[Page]:
        """List the picture, or the frames of an animation or a multi-picture JPEG."""
        try:
            image = self._open(self._file)
        except SyntaxError as error:
            if "12-bit" not in str(error):
                raise
            height, width, *_ = imagecodecs.jpeg8_decode(self._read(0)).shape  # Pillow cannot
            return [Page(height, width, 2 * height * width, frame=0, is_lossy=True)]
        check_pixel_count(image.height, image.width, limit=MAX_PAGE_PIXELS)
        first_pixel = self._file.tell()
        size = self._file.seek(0, SEEK_END)
        tail, ending = self._read(max(first_pixel, size - 2**13)), self._ending
        if not tail.endswith(ending):  # some instruments append their notes
            _, ending, self._texts[0] = self._read(first_pixel).rpartition(ending)
        codec, _, offset, arguments = image.tile[0]
        is_short = codec == "raw" and offset + arguments[1] * image.height > size
        if is_short or ending != self._ending:
            raise ValueError(CUT_SHORT)
        self._texts += [segment for _, segment in getattr(image, "applist", ())]  # of a JPEG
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
            palette = None if self._kind == "GIF" else palette  # later frames have their own
        return pages

    def notes(self, page: Page) -> Notes:
        """Return what an instrument wrote in the file's segments, after its end or in EXIF."""
        texts = (text.decode("latin-1") for text in self._texts)
        return Notes(from_a_maker(*texts), self._exif.get, {})

    def pixels(self, page: Page) -> np.ndarray:
        """Decode a page to (H, W, bands), without alpha."""
        samples = self._samples(page)
        return samples[..., :-1] if samples.shape[2] in (2, 4) else samples

    def stored(self, page: Page) -> np.ndarray:
        """Decode a page's own numbers to (H, W, bands), masked where they are transparent."""
        samples = self._samples(page)
        if page.palette:
            opacity = self._open(BytesIO(self._read(0))).convert("RGBA").getchannel("A")
            samples = np.dstack([samples, opacity])
        has_alpha = samples.shape[2] in (2, 4)
        return masked(samples[..., :-1], samples[..., -1:] == 0) if has_alpha else samples

    def _samples(self, page: Page) -> np.ndarray:
        data, kind, bits = self._read(0), self._kind, self._bits
        if not (page.frame or page.palette):
            if kind == "PNG":
                return np.atleast_3d(imagecodecs.png_decode(data))
            if kind == "JPEG":
                return np.atleast_3d(_decode_jpeg(data))
            if kind == "BMP" and bits in (8, 24) and not (self._is_os2 or any(data[30:34])):
                return np.atleast_3d(imagecodecs.bmp_decode(data))  # which must be uncompressed
        if kind == "BMP" and not self._is_os2:  # Pillow takes two colours to mean 1-bit pixels
            data = data[:46] + bytes(4) + data[50:]
        image = self._open(BytesIO(data))
        image.seek(page.frame)
        if (kind, bits) == ("PNG", 16) and image.mode != "I;16":
            raise ValueError("only page=0 of a 16-bit colour animation keeps its depth")
        has_own_palette = not page.palette and (image.mode == "P" or (kind == "GIF" and page.frame))
        return np.atleast_3d(np.array(image.convert("RGB") if has_own_palette else image))

    def _read(self, offset: int) -> bytes:
        self._file.seek(offset)
        return self._file.read()


def _decode_jpeg(data: bytes) -> np.ndarray:
    samples, ending = imagecodecs.jpeg8_decode(data), _FORMATS["JPEG"][1]
    bits = 8 if samples.itemsize == 1 else 12
    # When the data runs out before the end marker, decoders silently paint the rest mid-grey.
    # Only then do extra bytes in front of the marker change the picture.
    if set(samples[-1, -4:].ravel().tolist()) == {1 << (bits - 1)}:
        padded = data[: data.rindex(ending)] + bytes(range(64)) + ending
        if not np.array_equal(samples, imagecodecs.jpeg8_decode(padded)):
            raise ValueError(CUT_SHORT)
    return from_inks(~samples) if samples.shape[2:] == (4,) else stretched(samples, bits)
