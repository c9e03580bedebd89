"""The public readers."""

import os
from io import TextIOBase
from typing import Any, BinaryIO, Literal

import numpy as np

from skfractal.io import _read
from skfractal.io._checks import Crop, check_options
from skfractal.io._data_bar import DataBar

File = str | os.PathLike[str] | bytes | BinaryIO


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
    pixels = _decoded(path, crop, page, volume).pixels
    return np.atleast_3d(pixels) if channels or volume else _read.as_grey(pixels)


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
    size = _read.read_header(as_source(path), page or 0).pixel_size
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
    return _decoded(path, "auto", page, volume=False).bar


def as_source(file: Any) -> str | bytes:
    """Return a path as a string, or else the whole content, leaving an open file where it was."""
    if isinstance(file, TextIOBase):
        raise ValueError('the file is open as text; open it with mode "rb"')
    if hasattr(file, "read"):
        if not file.seekable():
            return file.read()
        position = file.tell()
        file.seek(0)
        content = file.read()
        file.seek(position)
        return content
    return bytes(file) if isinstance(file, bytes | bytearray | memoryview) else os.fsdecode(file)


def _decoded(path: File, crop: Crop, page: int | None, volume: bool) -> _read.Decoded:
    check_options(crop, page)
    source = as_source(path)
    with _read.opened(source) as reader:
        return _read.pixels_of(reader, _read.header_of(reader, source, page, volume), crop)
