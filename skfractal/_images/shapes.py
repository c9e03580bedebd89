"""Masks as they are read, for the extractors that take one of two tones as a shape."""

from typing import Literal

import numpy as np

from skfractal._images.resampling import resample
from skfractal._kernels.brightness import brightness
from skfractal._kernels.two_tones import find_tones
from skfractal._raster import in_any_band

Foreground = Literal["auto", "bright", "dark"]


def as_stored(image: np.ndarray) -> np.ndarray:
    """Undo the reader's inversion of a white-is-zero file if it is a mask, so that ink is high."""
    return image if find_tones(image) is None else negative(image)


def negative(image: np.ndarray) -> np.ndarray:
    """Swap black and white, as the reader does for a white-is-zero file."""
    return max(image.max(), 1) - image if image.dtype.kind == "f" else ~image


def resample_shape(image: np.ndarray, zooms: tuple[float, ...], is_dark: bool) -> np.ndarray:
    """Resample an image, but leave one that has two tones with those two.

    A filter would fray the shape into grey. Here a pixel is in the shape if the shape touches it.
    """
    grey, ndim = image, len(zooms)
    if image.ndim > ndim:
        hidden = in_any_band(np.ma.getmaskarray(image), ndim)
        grey = np.ma.array(brightness(np.ma.filled(image, 0)), mask=hidden)
    if (tones := find_tones(grey)) is None:
        return resample(image, zooms)
    dark, bright = tones
    is_bright = grey > dark / 2 + bright / 2
    inside = resample(~is_bright if is_dark else is_bright, zooms)
    # Each tone, or colour, is that of the first pixel that has it.
    pixels = np.asarray(image).reshape(grey.size, *image.shape[ndim:])
    background, shape = (
        pixels[np.ma.filled(grey == tone, False).argmax()]
        for tone in tones[:: -1 if is_dark else 1]
    )
    inside = inside[..., np.newaxis] if image.ndim > ndim else inside
    return (np.ma.where if np.ma.is_masked(inside) else np.where)(inside, shape, background)
