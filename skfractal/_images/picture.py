"""The record of an image and of what is known about it."""

import os
from copy import copy
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from skfractal._parameters import check_number
from skfractal._raster import Raster
from skfractal._storage import StoredByPublicName
from skfractal.io._read import as_source

ImageLike: TypeAlias = "ArrayLike | os.PathLike[str] | IO[bytes] | Image.Image | Picture | Raster"
"""One image: its pixels, its file's path or its file's bytes."""


class View(NamedTuple):
    """A change to a picture that should not change what it shows, for training on."""

    zoom: tuple[float, float] = (1.0, 1.0)
    """How many times taller and wider it becomes."""
    tile: tuple[float, float, float, float] = (0.0, 1.0, 0.0, 1.0)
    """The top, bottom, left and right of the part that is kept, as shares of its sides."""

    def tile_of(self, image: np.ndarray) -> np.ndarray:
        (top, bottom, left, right), (height, width) = self.tile, image.shape[:2]
        rows = slice(round(top * height), round(bottom * height))
        return image[rows, round(left * width) : round(right * width)]


class Picture(StoredByPublicName):
    """An image with its pixel size and the region to measure, accepted wherever an image is.

    Nothing is decoded or copied until it is measured. Pictures can be split, pickled and kept in a
    DataFrame column.

    Parameters
    ----------
    source : array, path, bytes or open file
        The pixels, or an image file. The bytes of an open file are taken at once,
        so that it may be closed.
    pixel_size : float or tuple of float, default=None
        The side of a pixel in metres, or its length along each axis. None is what the file states,
        if anything.
    region : array, path, bytes or open file, default=None
        Non-zero where to measure. It has the image's shape, with or without the data bar.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import Lacunarity, Picture
    >>> image = np.hstack([np.ones((8, 8)), np.eye(8)])
    >>> labels = np.repeat([[1, 2]], 8, axis=1).repeat(8, axis=0)
    >>> objects = [Picture(image, pixel_size=2e-6, region=labels == k) for k in (1, 2)]
    >>> Lacunarity(r=1).fit_transform(objects)
    array([[1.],
           [8.]])
    """

    source: ImageLike
    pixel_size: float | tuple[float, ...] | None
    region: "ImageLike | None"
    _view: View | None = None

    def __init__(
        self,
        source: ImageLike,
        *,
        pixel_size: float | tuple[float, ...] | None = None,
        region: "ImageLike | None" = None,
    ) -> None:
        if isinstance(source, Picture):
            pixel_size = source.pixel_size if pixel_size is None else pixel_size
            region = source.region if region is None else region
            source = source.source
        self.source = detach_from_file(source)
        self.pixel_size = _checked_size(pixel_size)
        self.region = detach_from_file(region)

    def __repr__(self) -> str:
        parts = [_describe(self.source)]
        if self.pixel_size is not None:
            parts.append(f"pixel_size={self.pixel_size}")
        if self.region is not None:
            parts.append(f"region={_describe(self.region)}")
        return f"Picture({', '.join(parts)})"


def viewed(image: ImageLike, view: View) -> Picture:
    """Return a picture that every extractor zooms and cuts before it measures it."""
    picture = copy(image) if isinstance(image, Picture) else Picture(image)
    picture._view = view
    return picture


def is_file(source: object) -> bool:
    """Tell a path, encoded bytes or an open file from pixels."""
    if isinstance(source, str | bytes | bytearray | os.PathLike):
        return True
    if isinstance(source, memoryview):
        return source.ndim == 1
    return hasattr(source, "read") and not hasattr(source, "shape")


def detach_from_file(source: Any) -> Any:
    """Replace an open file by all its bytes, and leave its position as it was."""
    return as_source(source) if hasattr(source, "read") and is_file(source) else source


def as_path_or_bytes(source: Any) -> str | bytes:
    """Return a file's absolute path, since workers may start elsewhere, or else its bytes."""
    # Bytes may come from anyone, so they never name a file. A cell of an array of paths is told
    # from content by having no zero byte, which the header of every image format has.
    is_path_cell = isinstance(source, np.bytes_) and b"\0" not in source
    if not (is_path_cell or isinstance(source, str | os.PathLike)):
        return bytes(detach_from_file(source))
    return os.path.abspath(os.path.expanduser(os.fsdecode(source)))  # noqa: PTH100, PTH111


def _checked_size(pixel_size: Any) -> float | tuple[float, ...] | None:
    if pixel_size is None:
        return None
    for length in np.ravel(np.array(pixel_size, dtype=object)):
        check_number(length, "pixel_size", 0, exclusive=True)
    return tuple(map(float, pixel_size)) if np.ndim(pixel_size) else float(pixel_size)


def _describe(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return repr(os.fspath(source))
    if isinstance(source, bytes | bytearray):
        return f"<{len(source):,} bytes>"
    return f"<{type(source).__name__} {tuple(getattr(source, 'shape', ())) or ''}".rstrip() + ">"
