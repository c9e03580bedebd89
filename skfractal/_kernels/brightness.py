"""The one rule by which colour becomes grey."""

import numpy as np

from skfractal._runtime.jit import kernel

RGB_WEIGHTS = (0.299, 0.587, 0.114)
"""From ITU-R 601."""

_PIXELS_AT_A_TIME = 2**14  # the products of so many stay in the processor's cache


def brightness(colour: np.ndarray) -> np.ndarray:
    """Weigh the bands on the last axis into float64: three as red, green and blue, others alike."""
    bands = colour.reshape(-1, colour.shape[-1])
    weights = RGB_WEIGHTS if bands.shape[1] == 3 else [1 / bands.shape[1]] * bands.shape[1]
    grey = np.zeros(len(bands))
    for start in range(0, len(bands), _PIXELS_AT_A_TIME):
        part = slice(start, start + _PIXELS_AT_A_TIME)
        for band, weight in zip(bands[part].T, weights, strict=True):
            grey[part] += np.multiply(band, weight, dtype=np.float64)
    return grey.reshape(colour.shape[:-1])


@kernel
def weigh_8_bit_rgb(colour: np.ndarray, grey: np.ndarray) -> None:
    """Give exactly what ``brightness`` does, several times faster, for flattened arrays."""
    red, green, blue = RGB_WEIGHTS
    for x in range(len(grey)):
        grey[x] = colour[3 * x] * red + colour[3 * x + 1] * green + colour[3 * x + 2] * blue


def has_colour(pixels: np.ndarray) -> bool:
    """Tell whether the bands of an (H, W, bands) image differ anywhere."""
    middle = pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist()
    if min(middle) < max(middle):  # settles nearly every colour image at once
        return True
    first, *others = np.moveaxis(pixels, -1, 0)
    return not all(np.array_equal(first, band, equal_nan=band.dtype.kind == "f") for band in others)
