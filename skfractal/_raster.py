"""The one record of an image in memory."""

from functools import reduce
from typing import NamedTuple

import numpy as np

PixelSize = tuple[float, ...]
"""In metres, along each axis."""


class Raster(NamedTuple):
    """An image's pixels, and what is known about them."""

    pixels: np.ndarray
    """With any bands last. It is a masked array if some pixels are not to be measured."""
    pixel_size: PixelSize | None = None
    inverted: bool = False
    """Whether its file stores dark as high, as ImageJ saves masks. Here, bright is high."""
    box: tuple[slice, slice] | None = None
    """The rows and columns of its file that were kept."""
    full_shape: tuple[int, int] | None = None
    """The height and width of its file, data bar and all."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width of a two-dimensional image."""
        return self.pixels.shape[:2]

    def hidden(self) -> np.ndarray:
        """Flag the pixels of a two-dimensional image that are masked in any band."""
        return in_any_band(np.ma.getmaskarray(self.pixels), 2)

    def hiding(self, hidden: np.ndarray) -> "Raster":
        """Return the same image with more pixels masked."""
        return self._replace(pixels=with_mask(self.pixels, hidden))

    def cropped_alike(self, other: np.ndarray) -> np.ndarray:
        """Crop a mask or labels that were drawn on the whole file, and leave any other as it is."""
        if self.box is not None and other.shape[-2:] == self.full_shape:
            return other[(..., *self.box)]
        return other


def in_any_band(flags: np.ndarray, ndim: int) -> np.ndarray:
    """Return a flag for each pixel, given one for each of its bands."""
    # Going band by band is many times faster than any(axis=-1).
    return reduce(np.logical_or, np.moveaxis(flags, -1, 0)) if flags.ndim > ndim else flags


def with_mask(values: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Hide more pixels, in every band."""
    hidden = hidden[..., np.newaxis] if hidden.ndim < values.ndim else hidden
    mask = np.broadcast_to(hidden, values.shape)
    return np.ma.array(
        values, mask=mask | np.ma.getmask(values) if np.ma.is_masked(values) else mask
    )
