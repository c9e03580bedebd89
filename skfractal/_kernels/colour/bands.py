"""Find the range of an image's bands, once any hot pixels in them are mended."""

import numpy as np

from skfractal._kernels.hot_pixels import without_hot_pixels
from skfractal._kernels.octaves.surfaces import Stretch
from skfractal._kernels.stack import Stack

_LEAST_RUNS, _RUN_LENGTH = 16, 2048
_WIDENING = 2.0001
"""Hot pixels are looked for only if a few values widen the range by more than this."""


def prepared_bands(bands: np.ndarray, visible: np.ndarray | None) -> tuple[np.ndarray, Stretch]:
    """Return the bands, and the one offset and unit that bring them all between 0 and 1."""
    values = bands.reshape(len(bands), -1)
    starts = np.arange(0, values.shape[1], min(values.shape[1] // _LEAST_RUNS, _RUN_LENGTH))
    lows, highs = (
        np.sort(extreme.reduceat(values, starts, axis=1).astype(float))
        for extreme in (np.minimum, np.maximum)
    )
    low, high, odd = lows[:, 0], highs[:, -1], len(starts) // 8
    with np.errstate(over="ignore"):
        suspect = high - low > _WIDENING * (highs[:, -1 - odd] - lows[:, odd])
    suspect |= visible is not None  # the zeros under a mask hide the range
    bands = bands.copy() if suspect.any() else bands
    for image in np.flatnonzero(suspect):
        planes = np.ascontiguousarray(np.moveaxis(bands[image], -1, 0))
        shown = None if visible is None else np.broadcast_to(visible[image], planes.shape)
        mended, least, greatest = without_hot_pixels(Stack(planes, shown))
        bands[image] = np.moveaxis(mended.pixels, 0, -1)
        low[image], high[image] = least.min(), greatest.max()
    return bands, Stretch.between(low, high)
