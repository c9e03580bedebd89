"""Read image files. Estimators take two steps: the header, which is cheap, and later the pixels."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOBase
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC

from skfractal._kernels.brightness import brightness, has_colour
from skfractal._kernels.stack import check_pixel_count
from skfractal._raster import PixelSize, Raster
from skfractal.io import _instruments
from skfractal.io._checks import Crop, check_options, kept_box
from skfractal.io._data_bar import DataBar, locate
from skfractal.io._page import Page, apply_palette
from skfractal.io._pillow import PillowReader
from skfractal.io._tiff import TiffReader

File = str | os.PathLike[str] | bytes | BinaryIO
Reader = TiffReader | PillowReader
_SIGNATURES = re.compile(
    rb"(?P<TIFF>II[*+]\0|MM\0[*+])|(?P<PNG>\x89PNG)|(?P<JPEG>\xff\xd8)|(?P<GIF>GIF8)"
    rb"|(?P<BMP>BM(?![ -~]{14}))"
)
_NOT_AN_IMAGE = "it is not a TIFF, PNG, JPEG, BMP or GIF"
_WHITE_TO_BLACK = bytes(level for level in range(255, -1, -1) for _ in "RGB"), "B"
_COMMENT_TAG = 40092  # in UTF-16, where Hitachi keeps its notes


class UnreadableFile(ValueError):
    """A file that cannot be read as an image: its ``name``, and the ``cause`` in words."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name = name
        self.cause = cause

    def __str__(self) -> str:
        return f"Cannot read '{self.name}': {self.cause}"


class Header(NamedTuple):
    """What a file tells before it is decoded."""

    nbytes: int
    pixel_size: PixelSize | None  # in metres: any spacing of slices, height and width
    inverted: bool  # bright is stored as low, as in ImageJ's masks
    bar_height: int  # if the instrument noted it
    pages: tuple[Page, ...]  # one, or the channels of one picture, or the slices of a volume
    volume: bool


def read_image(
    path: File,
    *,
    crop: Crop = "auto",
    page: int | None = None,
    channels: bool = False,
    volume: bool = False,
) -> np.ndarray:
    """Read the picture in a TIFF, PNG, JPEG, BMP or GIF file, at its full depth.

    Parameters
    ----------
    path : str, path-like, bytes or open binary file
        The file. Its content tells the format, whatever its name.
    crop : "auto", None, int or (top, bottom, left, right), default="auto"
        ``"auto"`` removes the instrument's data bar, and None keeps everything. An integer is the
        number of rows to remove from the bottom. A box keeps ``image[top:bottom, left:right]``.
    page : int, optional
        The page to read, from 0, if the file has several. Thumbnails are not counted.
    channels : bool, default=False
        Keep every band but alpha, on a last axis, which has length 1 for a grey picture.
    volume : bool, default=False
        Read all the pages as the grey slices of one volume, on a first axis.

    Returns
    -------
    ndarray of shape (height, width)
        Brightness, high for bright, turned as the orientation tag says, and masked where the file
        marks pixels as no data. The dtype is the file's, but colour made grey is float64.

    Examples
    --------
    >>> import io, numpy as np, tifffile
    >>> tifffile.imwrite(file := io.BytesIO(), np.uint16([[0, 535], [9, 9]]), photometric=0)
    >>> read_image(file, crop=1)  # white is zero in this file
    array([[65535, 65000]], dtype=uint16)
    """
    if volume and (channels or page is not None):
        raise ValueError("volume=True reads every page as grey, so it takes no page or channels")
    pixels = _read_at_once(path, crop, page, volume)[0].pixels
    return np.atleast_3d(pixels) if channels or volume else as_grey(pixels)


def read_pixel_size(
    path: File, *, side: Literal["width", "height"] = "width", page: int = 0
) -> float | None:
    """Read the size of a pixel on the specimen, in metres.

    Parameters
    ----------
    path : str, path-like, bytes or open binary file
        The file. Only by its path can the text file that some instruments put beside it be found.
    side : {"width", "height"}, default="width"
        Which side of a pixel, as some instruments' are not square.
    page : int, default=0
        The page, as the images in one OME file may differ in magnification.

    Returns
    -------
    float or None
        None if the file does not say. A print resolution, such as 72 dpi, is not a pixel size.

    Examples
    --------
    >>> import io, numpy as np, tifffile
    >>> scale = {"imagej": True, "resolution": (4, 2), "metadata": {"unit": "um"}}
    >>> tifffile.imwrite(file := io.BytesIO(), np.zeros((8, 8), np.uint8), **scale)
    >>> read_pixel_size(file), read_pixel_size(file, side="height")
    (2.5e-07, 5e-07)
    """
    if side not in ("width", "height"):
        raise ValueError(f"side must be 'width' or 'height'; got {side!r}")
    check_options(None, page)
    size = read_header(as_source(path), page or 0).pixel_size
    return size[-1 if side == "width" else -2] if size else None


def find_data_bar(path: File, *, page: int | None = None) -> DataBar | None:
    """Show what ``crop="auto"`` removes from a file, and why.

    Parameters
    ----------
    path, page
        As for :func:`read_image`.

    Returns
    -------
    DataBar or None
        None if nothing is removed.

    Examples
    --------
    >>> import io, numpy as np, tifffile
    >>> image = np.random.default_rng(0).integers(40, 220, (200, 300), dtype=np.uint8)
    >>> image[170:], image[180:185, 200:280] = 0, 255
    >>> tifffile.imwrite(file := io.BytesIO(), image)
    >>> find_data_bar(file)
    DataBar(crop=(0, 170, 0, 300), height=30, reason='a band with text or a scale bar')
    """
    return _read_at_once(path, "auto", page, volume=False)[1]


def as_source(file: File) -> str | bytes:
    """Return a path as a string, or else the whole content, leaving an open file where it was."""
    if isinstance(file, TextIOBase):
        raise ValueError('the file is open as text; open it with mode "rb"')
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file)
    if isinstance(file, str | os.PathLike):
        return os.fsdecode(file)
    if not hasattr(file, "read"):
        raise TypeError(f"expected a path, bytes or an open file, not {type(file).__name__}")
    if not file.seekable():
        return file.read()
    position = file.tell()
    file.seek(0)
    content = file.read()
    file.seek(position)
    return content


def read_header(source: str | bytes, page: int | None = None, volume: bool = False) -> Header:
    """Raise what `decode` would, as far as the file's header and length tell."""
    with _opened(source) as reader:
        header = _header_of(reader, source, page, volume)
        if volume and not header.pixel_size:  # the caller cannot see that voxels are no cubes
            _instruments.refuse_uneven_spacing(reader.notes(header.pages[0]))
        return header


def decode(source: str | bytes, header: Header, crop: Crop = "auto") -> Raster:
    """Decode the picture that ``header`` describes, and crop it."""
    with _opened(source) as reader:
        raster, _ = _pixels_of(reader, header, crop)
    # A view would keep the whole image alive in a cache that counts only the part.
    pixels, base = raster.pixels, raster.pixels.base
    is_whole = base is None or (type(pixels) is np.ndarray and base.nbytes == pixels.nbytes)
    return raster if is_whole else raster._replace(pixels=pixels.copy())


def read_stored(
    source: str | bytes, page: int | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the numbers in a label file as (H, W, bands), and its (n, 3) palette if it has one.

    They are turned as the picture would be, and masked where they are transparent or no data.
    """
    with _opened(source) as reader:
        first = _header_of(reader, source, page, volume=False).pages[0]
        if first.is_lossy:
            raise ValueError("its lossy compression (JPEG) has blended the labels; save as PNG")
        colours = np.frombuffer(*first.palette).reshape(-1, 3) if first.palette else None
        return _upright(reader.stored(first), first.orientation), colours


def sidecar_path(path: str) -> str | None:
    """Return the text file beside an image in which JEOL, Hitachi or Tescan keep their notes."""
    stem, suffix = os.path.splitext(path)  # noqa: PTH122 (a Path costs a tenth of a small read)
    names = (f"{stem}.txt", f"{stem}.TXT", f"{stem}-{suffix[1:]}.hdr")
    return next((name for name in names if os.access(name, os.R_OK)), None)


def _read_at_once(
    path: File, crop: Crop, page: int | None, volume: bool
) -> tuple[Raster, DataBar | None]:
    check_options(crop, page)
    with _opened(source := as_source(path)) as reader:
        return _pixels_of(reader, _header_of(reader, source, page, volume), crop)


@contextmanager
def _opened(source: str | bytes) -> Iterator[Reader]:
    """Open a file by its content. Errors name the file, also those raised in the block."""
    try:
        with open(source, "rb") if isinstance(source, str) else BytesIO(source) as file:  # noqa: PTH123
            start = file.read(30)
            file.seek(0)
            kind = getattr(_SIGNATURES.match(start), "lastgroup", None)
            if kind is None:
                raise ValueError(_NOT_AN_IMAGE if start else "it is empty")
            yield TiffReader(file) if kind == "TIFF" else PillowReader(file, kind, start)
    except (FileNotFoundError, MemoryError):
        raise
    except Exception as error:  # on a damaged file, decoders raise anything
        cause = getattr(error, "strerror", None) or error
        if not (type(error) is ValueError or getattr(error, "errno", None)):
            cause = f"the file is cut short, damaged or of an unsupported kind ({error})"
        name = source if isinstance(source, str) else f"<{len(source):,} bytes>"
        raise UnreadableFile(name, str(cause)) from None


def _header_of(reader: Reader, source: str | bytes, page: int | None, volume: bool) -> Header:
    """Choose among an open file's pages, and gather what is noted about them."""
    pages = reader.pages()
    height, width, *_ = max(pages, key=lambda each: each.height * each.width)
    if not height * width:
        raise ValueError("it has no pixels")
    # A thumbnail is at most half as high and half as wide as the largest page.
    least_height, least_width = min(height, height / 2 + 1), min(width, width / 2 + 1)
    pages = [each for each in pages if each.height >= least_height or each.width >= least_width]
    chosen = _choose(reader, pages, page, volume)
    first = chosen[0]
    notes = reader.notes(first)
    beside = _notes_beside(source, notes.tag(_COMMENT_TAG, b""))
    size = _instruments.pixel_size(notes, first, beside)
    # ImageJ describes a stack on its first page, and Olympus puts a display copy before the data.
    for other in pages[:2]:
        if not (size or notes.ome) and other is not first and other[:2] == first[:2]:
            size = _instruments.pixel_size(reader.notes(other), other)
    if volume and size and (spacing := _instruments.slice_spacing(notes)) > 0:
        size = spacing, *size
    bar_height = _instruments.bar_height(notes.text, first, beside)
    inverted = first.model == PHOTOMETRIC.MINISWHITE or first.palette == _WHITE_TO_BLACK
    return Header(first.nbytes * len(chosen), size, inverted, bar_height, chosen, volume)


def _pixels_of(reader: Reader, header: Header, crop: Crop) -> tuple[Raster, DataBar | None]:
    """Decode an open file and crop it. A volume's bar is that of its first slice."""
    planes = [_upright(reader.pixels(page), page.orientation) for page in header.pages]
    height, width, _ = planes[0].shape
    bar, rows = None, header.bar_height
    if isinstance(crop, str):  # "auto"
        if rows:
            bar = DataBar((0, height - rows, 0, width), rows, "the instrument noted its height")
        elif not np.ma.isMaskedArray(planes[0]):
            bar = locate(apply_palette(planes[0], header.pages[0], as_grey=True))
        crop = bar.crop if bar else None
    box = kept_box(crop, height, width)
    planes = list(map(apply_palette, (plane[box] for plane in planes), header.pages))
    join = np.ma if any(map(np.ma.isMaskedArray, planes)) else np
    if header.volume:
        pixels = join.stack([as_grey(_collapsed(plane)) for plane in planes])
    else:
        pixels = _collapsed(join.dstack(planes) if len(planes) > 1 else planes[0])
    pixels = np.require(pixels, requirements="C")
    return Raster(pixels, header.pixel_size, header.inverted, box, (height, width)), bar


def as_grey(pixels: np.ndarray) -> np.ndarray:
    """Weigh the bands, if there are any, and keep the mask."""
    grey = pixels if pixels.ndim == 2 else brightness(np.asarray(pixels))
    mask = np.ma.getmask(pixels)
    return np.ma.array(grey, mask=np.any(mask, axis=2)) if mask.ndim == 3 else grey


def _collapsed(pixels: np.ndarray) -> np.ndarray:
    """Drop the axis of bands if they are all equal."""
    return pixels if pixels.shape[2] > 1 and has_colour(np.asarray(pixels)) else pixels[..., 0]


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Turn a picture as a viewer shows it."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    pixels = pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def _notes_beside(source: str | bytes, comment: str | bytes) -> str:
    """Return what a known maker wrote in the comment tag, or in a text file beside the image."""
    texts = [comment.encode() if isinstance(comment, str) else bytes(comment)]
    if isinstance(source, str) and os.path.isfile(sidecar := sidecar_path(source) or ""):  # noqa: PTH113
        texts.append(np.fromfile(sidecar, np.uint8, count=2**16).tobytes())
    # Without its zeros, UTF-16 reads as ASCII.
    decoded = (text.replace(b"\0", b"").decode("latin-1") for text in texts)
    return _instruments.from_a_maker(*decoded)


def _choose(reader: Reader, pages: list[Page], page: int | None, volume: bool) -> tuple[Page, ...]:
    """Return the page that was asked for, the channels of one picture, or a volume's slices."""
    count = len(pages)
    if (page or 0) >= count:
        raise ValueError(f"there is no page={page}; its last full-size page is {count - 1}")
    if page is not None or count == 1:
        return (pages[page or 0],)
    notes = reader.notes(pages[0])
    axes = _instruments.stack_axes(notes)
    # tifffile, which signs as ImageJ 1.11a, calls the pages of any unlabelled stack channels.
    is_picture = axes[0] == count and not re.search(r"ImageJ=1\.11a|mode=grayscale", notes.text)
    is_volume = count in axes or max(axes) == 1  # the pages differ along one axis only
    is_alike = len({each[:3] for each in pages}) == 1
    if not (is_alike and (is_volume if volume else is_picture)):
        names = zip(axes, ("channels", "slices", "times"), strict=True)
        held = " × ".join(f"{n} {name}" for n, name in names if n > 1)
        detail = ". They are unlike in size" if not is_alike else held and f". They are {held}"
        raise ValueError(f"it has {count} pages; choose with page=0 to page={count - 1}{detail}")
    check_pixel_count(count, *pages[0][:2])
    return tuple(pages)
