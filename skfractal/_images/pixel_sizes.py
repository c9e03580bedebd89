"""Features depend on magnification, so a model takes only the pixel sizes that it has seen."""

from collections.abc import Iterable

import numpy as np

from skfractal._raster import PixelSize

TOLERANCE = 0.02
"""Microscopes state one magnification's pixel size to about this share."""


def range_of(sizes: Iterable[PixelSize | None]) -> np.ndarray | None:
    """Return the least and the greatest stated size along the last axes, as two rows."""
    stated = {size for size in sizes if size is not None}
    if not stated:
        return None
    n_axes = min(map(len, stated))
    table = np.array([size[-n_axes:] for size in stated])
    return np.array([table.min(axis=0), table.max(axis=0)])


def check_usable(size: PixelSize, trained: tuple[PixelSize, PixelSize] | None) -> None:
    """Refuse a size that is to be measured as it is, if it would give wrong features."""
    if len(size) == 3 and max(size) > min(size) * (1 + TOLERANCE):
        raise ValueError(
            f"its voxels are {describe(size)}, and boxes need cubes; set the extractor's "
            f"pixel_size={max(size):g} to resample it"
        )
    if trained is None:
        return
    least, greatest = trained
    lengths = zip(size[::-1], least[::-1], greatest[::-1], strict=False)
    if not all(low / (1 + TOLERANCE) <= at <= high * (1 + TOLERANCE) for at, low, high in lengths):
        seen = " to ".join(dict.fromkeys(map(describe, (least, greatest))))
        raise ValueError(
            f"its pixel size is {describe(size)}, but that of the training images was {seen}. "
            "Features depend on magnification: set the extractor's pixel_size to the coarsest of "
            "them, and fit again"
        )


def zooms_to(target: float, size: PixelSize | None, ndim: int) -> tuple[float, ...]:
    """Return the zoom along each axis that gives square pixels of the target size."""
    if size is None or len(size) != ndim:
        raise ValueError(
            f"pixel_size={target:g} is set, but the picture does not state its own along every "
            "axis; pass it as Picture(image, pixel_size=...)"
        )
    if max(size) > target * (1 + TOLERANCE):
        raise ValueError(
            f"its pixel size, {describe(size)}, is too coarse for pixel_size={target:g}, which is "
            f"{describe((target,))}; finer detail cannot be made up"
        )
    return tuple(length / target for length in size)


def describe(size: PixelSize) -> str:
    lengths = [f"{length * 1e6:.4g}" for length in size]
    return f"{' × '.join(lengths) if len(set(lengths)) > 1 else lengths[0]} µm"
