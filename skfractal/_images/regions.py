"""The part of a picture that is to be measured."""

import numpy as np
from PIL import Image

from skfractal._images.arrays import as_array, with_bands_last, without_alpha
from skfractal._images.files import ImageFile
from skfractal._images.keys import array_key
from skfractal._images.shapes import negative
from skfractal._kernels.brightness import brightness
from skfractal._raster import Raster, in_any_band, with_mask
from skfractal._runtime.cache import Shelf


def region_key(region: object) -> bytes:
    return region.key() if isinstance(region, ImageFile) else array_key(as_array(region))


def within_region(raster: Raster, region: object, ndim: int) -> Raster:
    """Mask an image outside a region, which may have been drawn before its file was cropped."""
    inside, shape = raster.cropped_alike(_non_zero(region, ndim)), raster.pixels.shape[:ndim]
    if inside.shape != shape:
        raise ValueError(f"its region has shape {inside.shape}, but the image has {shape}")
    if not inside.any():
        raise ValueError("its region is empty")
    return raster.hiding(~inside)


def with_mask_of(given: np.ndarray, result: np.ndarray, ndim: int) -> np.ndarray:
    """Keep hidden what was hidden before preprocessing, as most functions return plain arrays."""
    if not np.ma.is_masked(given):
        return result
    hidden = _hidden(given, ndim)
    if result.shape[:ndim] != given.shape[:ndim]:
        if np.ma.isMaskedArray(result):
            return result
        raise ValueError("preprocess changed its shape and dropped its mask")
    # A flip or a turn takes the mask along.
    has_kept_mask = np.count_nonzero(_hidden(result, ndim)) == np.count_nonzero(hidden)
    return result if has_kept_mask else with_mask(result, hidden)


def _hidden(image: np.ndarray, ndim: int) -> np.ndarray:
    return in_any_band(np.ma.getmaskarray(image), ndim)


def _non_zero(region: object, ndim: int) -> np.ndarray:
    """Return where a region is not zero, as its file stores it or as the array has it."""
    is_lossy, first_colour = False, None
    if isinstance(region, ImageFile):
        values, page = region.decode(None, Shelf.PIXELS).pixels, region.header.pages[0]
        if region.header.inverted:  # the reader has turned stored zeros white
            values = negative(values)
        elif page.palette:
            first_colour = np.frombuffer(*page.palette)[:3]
        is_lossy = page.is_lossy
    else:
        values = as_array(region)
        if isinstance(region, Image.Image) and region.mode == "P":
            first_colour = np.array(region.getpalette()[:3])  # type: ignore[index]
    if values.ndim > ndim:
        values = without_alpha(with_bands_last(values, ndim, None), ndim)
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise ValueError("its region contains NaN")
    if is_lossy:  # JPEG leaves ripples around an outline
        grey = brightness(values) if values.ndim > ndim else values
        return np.asarray(grey > grey.max() / 2)
    bands = np.ma.filled(values, 0)
    bands = bands if bands.ndim > ndim else bands[..., np.newaxis]
    inside = bands.any(axis=-1)
    if first_colour is not None and inside.all():  # a palette of labels need not show 0 as black
        inside = (bands != first_colour).any(axis=-1)
    return np.asarray(inside)
