"""Two-valued pictures, for the extractors that take one of the values as a shape."""

from typing import Any, Literal

import numpy as np

from skfractal._images.resampling import resample

Foreground = Literal["auto", "bright", "dark"]


def as_stored(image: np.ndarray) -> np.ndarray:
    """Undo the reader's inversion of a white-is-zero file if it is a mask, so that ink is high."""
    return image if find_tones(image) is None else negative(image)


def negative(image: np.ndarray) -> np.ndarray:
    """Swap black and white, as the reader does for a white-is-zero file."""
    return max(image.max(), 1) - image if image.dtype.kind == "f" else ~image


def resample_shape(image: np.ndarray, zooms: tuple[float, ...], is_dark: bool) -> np.ndarray:
    """Resample a picture, but leave one that has two values with those two.

    A filter would fray the shape into grey. Here a pixel is in the shape if the shape touches it.
    """
    tones = find_tones(image, len(zooms))
    if tones is None:
        return resample(image, zooms)
    darker, brighter = tones[0], tones[1]
    shape, background = (darker, brighter) if is_dark else (brighter, darker)
    inside: Any = image == shape
    has_bands = image.ndim > len(zooms)
    inside = resample(inside.all(axis=-1) if has_bands else inside, zooms)
    inside = inside[..., np.newaxis] if has_bands else inside
    if np.ma.is_masked(inside):
        return np.ma.where(inside, shape, background)
    return np.asarray(np.where(inside, shape, background))


def find_tones(image: np.ndarray, ndim: int | None = None) -> np.ndarray | None:
    """Return the darker and the brighter of the visible values or colours, unless there are more.

    Any axis after the first ``ndim`` holds bands.
    """
    pixels = np.asarray(image).reshape(-1, *image.shape[ndim or image.ndim :])
    rows = pixels.reshape(len(pixels), -1)
    if np.ma.is_masked(image):
        rows = rows[~np.ma.getmaskarray(image).reshape(rows.shape).any(axis=1)]
    if not len(rows):
        return None
    for part in (rows[:: len(rows) // 97 + 1], rows):  # a sample rules out most pictures
        others = part[(part != rows[0]).any(axis=1)]
        if (others != others[:1]).any():
            return None
    tones = sorted([rows[0], others[0] if len(others) else rows[0]], key=np.sum)
    return np.reshape(tones, (2, *pixels.shape[1:]))
