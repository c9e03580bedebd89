"""TIFF and BigTIFF, through tifffile."""

import math
from collections.abc import Iterator
from functools import cached_property, reduce
from io import BufferedReader, BytesIO
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffTag

from skfractal._kernels.stack import MAX_PAGE_PIXELS, MAX_PIXELS, check_pixel_count
from skfractal.io._instruments import Notes, from_a_maker, ome_images
from skfractal.io._page import CUT_SHORT, ORIENTATION_TAG, Page, from_inks, masked, stretched

_TEXT_TAGS = (34118, 34680, 34682, 34683, 50431)  # Zeiss; Philips, FEI and Phenom; Tescan
_PHOTOMETRIC_TAG, _NO_DATA_TAG, _PARK_TAG, _REDUCED_OR_MASK = 262, 42113, 50432, 0b101


class TiffReader:
    """An open TIFF file. Each of its directories (IFDs) holds one picture, or a volume."""

    def __init__(self, file: BufferedReader | BytesIO) -> None:
        self._file = file
        self._decoded: dict[object, np.ndarray] = {}  # the last directory, for its other frames

    @cached_property
    def _tiff(self) -> Any:
        return TiffFile(self._file, is_scanimage=False, is_lsm=False)  # whose pages would lack tags

    @cached_property
    def _ome(self) -> dict[int, dict[str, str]]:
        return ome_images(self._tiff.pages.first.description)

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

    def notes(self, page: Page) -> Notes:
        """Return what the tags say about a page."""
        ifd = self._directory(page)
        texts = [from_a_maker(ifd.description, ifd.description1)]
        for tag in filter(None, map(ifd.tags.get, _TEXT_TAGS)):
            self._file.seek(tag.valueoffset)
            texts.append(self._file.read(tag.valuebytecount).decode("latin-1"))
        start = max((index for index in self._ome if index <= page.directory[0]), default=-1)
        return Notes("\n".join(texts), ifd.tags.valueof, self._ome.get(start, {}))

    def pixels(self, page: Page) -> np.ndarray:
        """Decode a page to (H, W, bands), without alpha, and mask what is no data."""
        samples, alpha = self._samples(page), page.alpha
        if page.model == PHOTOMETRIC.RGB and samples.shape[2] == 4:
            # The mark cannot be trusted: OpenCV leaves it off, tifffile and GDAL put it on unasked.
            if _is_opacity(samples[::3, ::3], is_marked=bool(alpha)):
                alpha = (3,)
            elif alpha:
                raise ValueError(
                    "its fourth band is marked as alpha, but is seldom opaque. If it is infrared, "
                    'save it with extrasamples=["unspecified"] (tifffile) or ALPHA=NO (GDAL); or '
                    "pass an array of the bands to measure"
                )
        samples = np.delete(samples, alpha, axis=2) if alpha else samples
        pixels = samples if page.palette else _from_model(samples, page)
        return masked(pixels, _is_no_data(samples, page.no_data))

    def stored(self, page: Page) -> np.ndarray:
        """Decode a page's own numbers to (H, W, bands), masked where transparent or no data."""
        samples = self._samples(page)
        is_clear = (samples[..., page.alpha] == 0).any(axis=2, keepdims=True)
        samples = np.delete(samples, page.alpha, axis=2)
        return masked(samples, is_clear | _is_no_data(samples, page.no_data))

    def _samples(self, page: Page) -> np.ndarray:
        if (samples := self._decoded.get((page.directory, page.raw))) is None:
            if page.raw:  # uncompressed samples need no second parsing of the file
                offset, shape, dtype = page.raw
                samples = np.empty(shape, dtype)
                self._file.seek(offset)
                if self._file.readinto(samples.data) < samples.nbytes:
                    raise ValueError(CUT_SHORT)
                samples = samples.astype(samples.dtype.char, copy=False)  # in native byte order
            else:
                samples = self._directory(page).asarray(squeeze=False, maxworkers=1)
            self._decoded = {(page.directory, page.raw): samples}
        # tifffile's axes are separate bands, frames, rows, columns and interleaved bands.
        samples = samples.take(page.frame, axis=1) if samples.shape[1] > 1 else samples[:, 0]
        return samples[0] if len(samples) == 1 else np.moveaxis(samples[..., 0], 0, -1)

    def _planes(self, ifd: Any, stacked: int) -> Iterator[Page]:
        """Yield a directory's pictures: one, but for volumes and stacks."""
        self._check(ifd, stacked)
        model = int(ifd.photometric if _PHOTOMETRIC_TAG in ifd.tags else PHOTOMETRIC.MINISBLACK)
        is_jpeg = ifd.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG) and ifd.planarconfig == 1
        model = int(PHOTOMETRIC.RGB) if is_jpeg and model == PHOTOMETRIC.YCBCR else model
        palette = _palette(ifd.colormap) if model == PHOTOMETRIC.PALETTE else None
        alpha = tuple(-1 - i for i, kind in enumerate(ifd.extrasamples[::-1]) if kind in (1, 2))
        stated = ifd.tags.valueof(_NO_DATA_TAG)
        no_data = float(stated.replace(",", ".")) if stated else None
        height, width, nbytes = ifd.imagelength, ifd.imagewidth, ifd.nbytes // ifd.imagedepth
        turn = int(ifd.tags.valueof(ORIENTATION_TAG, 1))
        looks = turn, ifd.bitspersample, palette, is_jpeg, model, alpha, no_data, ifd.treeindex
        for index in range(stacked * ifd.imagedepth):
            later, frame = divmod(index, ifd.imagedepth)
            offset = ifd.dataoffsets[0] + later * ifd.nbytes
            raw = (offset, ifd.shaped, self._tiff.byteorder + ifd.dtype.char)
            yield Page(height, width, nbytes, frame, *looks, raw if ifd.is_final else None)

    def _check(self, ifd: Any, stacked: int) -> None:
        """Refuse a directory that is too large, holds no measurements, or is cut short."""
        if _PARK_TAG in ifd.tags:
            raise ValueError(
                "it is a Park Systems AFM file, whose picture is only a preview. Use the "
                "instrument's reader, or Gwyddion, and pass the heights as an array"
            )
        check_pixel_count(ifd.imagelength, ifd.imagewidth, limit=MAX_PAGE_PIXELS)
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
        return reduce(lambda parent, index: parent.pages[index], page.directory, self._tiff)

    def _integer(self, offset: int, size: int) -> int:
        self._file.seek(offset)
        data = self._file.read(size).ljust(size, b"\xff")
        return int.from_bytes(data, "little" if self._tiff.byteorder == "<" else "big")


def _palette(colormap: np.ndarray) -> tuple[bytes, str]:
    """Return the colours and their dtype: uint8 if they are 8-bit values, times 1, 256 or 257."""
    high, low = (colormap >> 8).astype(np.uint8), colormap.astype(np.uint8)
    colours = low if not high.any() else high if ((low == high) | (low == 0)).all() else colormap
    return colours.T.tobytes(), colours.dtype.char


def _is_opacity(samples: np.ndarray, is_marked: bool) -> bool:
    """Tell alpha from a measured fourth band: of the pixels that show, most are fully opaque."""
    band, darkest = samples[..., 3], reduce(np.minimum, np.moveaxis(samples, 2, 0))
    opaque = band.max() if is_marked else 65535 if band.dtype == np.uint16 else 255
    # Clouds and white margins are saturated in every band, so they tell nothing.
    shown = band[(band != 0) & (darkest != opaque)]
    return opaque in band and 2 * np.count_nonzero(shown == opaque) >= shown.size


def _is_no_data(samples: np.ndarray, no_data: float | None) -> np.ndarray | np.bool_:
    if no_data is None:
        return np.False_
    # The tag often rounds the least float32. In 8-bit colour, one band at 0 is a vivid pixel.
    tolerance = 1e-5 if abs(no_data) > 1e38 else 6e-8 if samples.dtype.kind == "f" else 0
    matches = np.isclose(samples, no_data, tolerance, 0, equal_nan=True)
    return (np.all if samples.dtype == np.uint8 else np.any)(matches, axis=2, keepdims=True)


def _from_model(samples: np.ndarray, page: Page) -> np.ndarray:
    """Turn the samples of any colour model into grey or RGB in which bright is high."""
    if isinstance(page.bits, int):  # tifffile stretches channels of unequal depth itself
        samples = stretched(samples, page.bits)
    match page.model:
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
    raise ValueError(f"its colour model, {PHOTOMETRIC(page.model).name}, is not supported")
