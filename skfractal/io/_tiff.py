"""TIFF and BigTIFF, through tifffile."""

import math
from collections import namedtuple
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffTag

from skfractal._kernels.stack import MAX_PIXELS, check_pixel_count
from skfractal.io._page import CUT_SHORT, ORIENTATION_TAG, Page, from_inks, masked, stretched

_TEXT_TAGS = (34118, 34680, 34682, 34683, 50431)  # Zeiss; Philips, FEI and Phenom; Tescan
_PHOTOMETRIC_TAG, _NO_DATA_TAG, _REDUCED_OR_MASK = 262, 42113, 0b101

# `raw` is the offset, shape and dtype of uncompressed samples, which need no second parsing.
Layout = namedtuple("Layout", "directory raw plane model alpha no_data")


class TiffReader:
    """An open TIFF file."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._last: tuple[Any, Any] = None, None  # a volume may be all in one directory

    @cached_property
    def _tiff(self) -> Any:
        return TiffFile(self._file, is_scanimage=False, is_lsm=False)  # whose pages would lack tags

    def pages(self) -> list[Page]:
        """List the pictures, leaving out those marked as masks or as reduced copies."""
        tiff, chain = self._tiff, self._tiff.pages
        directories = [chain[index] for index in range(len(chain))]
        # tifffile stops at a directory that it cannot reach, where a whole file has an offset of 0.
        if not directories or self._integer(chain.next_page_offset, tiff.tiff.offsetsize):
            raise ValueError(CUT_SHORT)
        if directories[0].is_reduced:  # a preview may keep the picture itself in a subdirectory
            directories += directories[0].pages or []
        # ImageJ's largest stacks have one directory for all their pictures.
        is_stack = len(directories) == 1 and directories[0].is_imagej and directories[0].is_final
        stacked = tiff.imagej_metadata.get("images", 1) if is_stack else 1
        pictures = [ifd for ifd in directories if not ifd.subfiletype & _REDUCED_OR_MASK]
        return [page for ifd in pictures or directories for page in self._planes(ifd, stacked)]

    def notes(self, page: Page) -> tuple[str, Callable]:
        """Return the text in a page's tags, and a look-up of the others."""
        ifd = self._directory(page)
        texts = [ifd.description, ifd.description1]
        for tag in filter(None, map(ifd.tags.get, _TEXT_TAGS)):
            self._file.seek(tag.valueoffset)
            texts.append(self._file.read(tag.valuebytecount).decode("latin-1"))
        return "\n".join(texts), ifd.tags.valueof

    def pixels(self, page: Page) -> np.ndarray:
        """Decode a page to (H, W, bands), without alpha, and mask what is no data."""
        layout = page.layout
        if (layout.directory, layout.raw) == self._last[0]:
            samples = self._last[1]
        elif layout.raw:
            offset, shape, dtype = layout.raw
            samples = np.empty(shape, dtype)
            self._file.seek(offset)
            if self._file.readinto(samples) < samples.nbytes:
                raise ValueError(CUT_SHORT)
            samples = samples.astype(samples.dtype.char, copy=False)  # in this machine's byte order
        else:
            samples = self._directory(page).asarray(squeeze=False, maxworkers=1)
        self._last = (layout.directory, layout.raw), samples
        # tifffile's axes are separate bands, planes, rows, columns and interleaved bands.
        samples = samples.take(layout.plane, axis=1) if samples.shape[1] > 1 else samples[:, 0]
        samples = samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, -1)
        samples = np.delete(samples, layout.alpha, axis=2) if layout.alpha else samples
        pixels = samples if page.palette else _from_model(samples, layout.model, page.bits)
        if layout.no_data is None:
            return pixels
        # The tag often rounds the least float32. In 8-bit colour, one band at 0 is a vivid pixel.
        rounding = 6e-8 if samples.dtype.kind == "f" else 0
        tolerance = 1e-5 if abs(layout.no_data) > 1e38 else rounding
        matches = np.isclose(samples, layout.no_data, tolerance, 0, equal_nan=True)
        in_bands = np.all if samples.dtype == np.uint8 else np.any
        return masked(pixels, in_bands(matches, axis=2, keepdims=True))

    def _planes(self, ifd: Any, stacked: int) -> list[Page]:
        """List a directory's pictures: one, but for volumes and stacks."""
        self._check(ifd, stacked)
        model = int(ifd.photometric if _PHOTOMETRIC_TAG in ifd.tags else PHOTOMETRIC.MINISBLACK)
        is_jpeg = ifd.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and ifd.planarconfig == 1
        model = int(PHOTOMETRIC.RGB) if is_jpeg and model == PHOTOMETRIC.YCBCR else model
        palette = _palette(ifd.colormap) if model == PHOTOMETRIC.PALETTE else None
        is_negative, is_colour = model == PHOTOMETRIC.MINISWHITE, model > PHOTOMETRIC.MINISBLACK
        alpha = tuple(-1 - i for i, kind in enumerate(ifd.extrasamples[::-1]) if kind in (1, 2))
        no_data = ifd.tags.valueof(_NO_DATA_TAG, "").replace(",", ".")
        meaning = model, alpha, float(no_data) if no_data else None
        height, width, nbytes = ifd.imagelength, ifd.imagewidth, ifd.nbytes // ifd.imagedepth
        turn, pages = int(ifd.tags.valueof(ORIENTATION_TAG, 1)), []
        looks = turn, ifd.bitspersample, palette, is_negative, is_jpeg, is_colour
        for index in range(stacked * ifd.imagedepth):
            later, plane = divmod(index, ifd.imagedepth)
            offset = ifd.dataoffsets[0] + later * ifd.nbytes
            raw = ifd.is_final and (offset, ifd.shaped, self._tiff.byteorder + ifd.dtype.char)
            layout = Layout(ifd.treeindex, raw, plane, *meaning)
            pages.append(Page(height, width, nbytes, layout, *looks))
        return pages

    def _check(self, ifd: Any, stacked: int) -> None:
        check_pixel_count(ifd.imagelength, ifd.imagewidth)
        if ifd.dtype is None or ifd.dtype.kind not in "buif":
            raise ValueError(f"its pixels are {ifd.dtype or 'unknown'}, not real numbers")
        if ifd.size > 4 * MAX_PIXELS:  # a directory is decoded whole, with all its bands and planes
            raise ValueError(f"{ifd.size:,} samples is past the limit of {4 * MAX_PIXELS:,}")
        offsets, counts, form = ifd.dataoffsets, ifd.databytecounts, self._tiff.tiff
        end = max(offset + count for offset, count in zip(offsets, counts, strict=False))
        end = offsets[0] + stacked * ifd.nbytes if ifd.is_contiguous else end
        if len(ifd.tags) < (n_tags := self._integer(ifd.offset, form.tagnosize)):
            for index in range(n_tags):  # tifffile has skipped some: are they past the end?
                entry = ifd.offset + form.tagnosize + index * form.tagsize
                if 0 < self._integer(entry + 2, 2) < 14:  # a known type
                    tag = TiffTag.fromfile(self._tiff, offset=entry, validate=False)
                    end = max(end, tag.valueoffset + tag.valuebytecount)
        unwritten = not (any(counts) if ifd.is_tiled else all(counts))  # mosaics may skip tiles
        if end > self._tiff.filehandle.size or len(offsets) < math.prod(ifd.chunked) or unwritten:
            raise ValueError(CUT_SHORT)

    def _directory(self, page: Page) -> Any:
        return reduce(lambda parent, index: parent.pages[index], page.layout.directory, self._tiff)

    def _integer(self, offset: int, size: int) -> int:
        self._file.seek(offset)
        data = self._file.read(size).ljust(size, b"\xff")
        return int.from_bytes(data, "little" if self._tiff.byteorder == "<" else "big")


def _palette(colormap: np.ndarray) -> tuple[bytes, str]:
    """Return the colours and their dtype: uint8 if they are 8-bit values, times 1, 256 or 257."""
    high, low = (colormap >> 8).astype(np.uint8), colormap.astype(np.uint8)
    colours = low if not high.any() else high if ((low == high) | (low == 0)).all() else colormap
    return colours.T.tobytes(), colours.dtype.char


def _from_model(samples: np.ndarray, model: int, bits: Any) -> np.ndarray:
    if isinstance(bits, int):  # tifffile stretches channels of unequal depth itself
        samples = stretched(samples, bits)
    match model:
        case PHOTOMETRIC.RGB if (samples[..., 3:] == 255).all():  # OpenCV does not mark its alpha
            return samples[..., :3]
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.RGB:
            return samples
        case PHOTOMETRIC.MINISWHITE if samples.dtype.kind == "f":  # white is 1, or the greatest
            return np.max(samples, where=np.isfinite(samples), initial=1) - samples
        case PHOTOMETRIC.MINISWHITE:
            return ~samples
        case PHOTOMETRIC.SEPARATED if samples.shape[2] == 4:
            return from_inks(samples)
        case PHOTOMETRIC.YCBCR | PHOTOMETRIC.CIELAB:
            return samples[..., :1]
    raise ValueError(f"its colour model, {PHOTOMETRIC(model).name}, is not supported")
